//! A last line that shows a text file to be as these programs wrote it, and for which input.
//!
//! It tells a file that may be replaced from one that holds somebody's work. It is in the file, so
//! it holds wherever that is moved, and no cache has to outlive it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{At, Digest, Result};

const LABEL: &str = "spack-agent seal";
/// How much of a file's end is read, which is more than the longest seal.
const TAIL: u64 = 128;

/// How a format writes a comment.
#[derive(Clone, Copy)]
pub enum Comment {
    Hash,
    /// XML, HTML and Markdown.
    Markup,
}

/// Why a file may not be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("this program did not write it, or it has been changed since")]
    NotOurs,
    #[error("it was written for another input")]
    OtherInput,
}

impl Comment {
    fn seal(self, content: Digest, input: Option<Digest>) -> String {
        let input = input.map(|input| format!(" for {}", input.short()));
        let words = format!("{LABEL} {}{}", content.short(), input.unwrap_or_default());
        match self {
            Self::Hash => format!("# {words}\n"),
            Self::Markup => format!("<!-- {words} -->\n"),
        }
    }
}

/// The text, with a seal.
pub fn sealed(mut text: String, comment: Comment, input: Option<Digest>) -> String {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let seal = comment.seal(Digest::of_bytes(&text), input);
    text + &seal
}

/// Seals a file that is open for reading and writing, and ends with a whole line.
pub fn append(file: &mut File, comment: Comment, input: Option<Digest>) -> io::Result<()> {
    file.rewind()?;
    let content = Digest::of_stream(&*file)?;
    file.write_all(comment.seal(content, input).as_bytes())
}

/// Whether writing here destroys nothing: there is no file, an empty one, a pipe or a device.
pub fn is_vacant(path: &Path) -> bool {
    !path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
}

/// Why a file may not be replaced. `None` if the path is vacant, or its file has an unbroken seal,
/// for `input` if one is given.
pub fn objection(path: &Path, input: Option<Digest>) -> Result<Option<Objection>> {
    if is_vacant(path) {
        return Ok(None);
    }
    let examine = || -> io::Result<_> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut tail = vec![0; usize::try_from(length.min(TAIL)).unwrap_or_default()];
        file.read_exact_at(&mut tail, length.saturating_sub(TAIL))?;
        let last = tail.split_inclusive(|byte| *byte == b'\n').next_back();
        let last = str::from_utf8(last.unwrap_or_default()).unwrap_or_default();
        let Some((_, words)) = last.split_once(LABEL) else {
            return Ok(Some(Objection::NotOurs));
        };
        let words: Vec<_> = words.split_whitespace().collect();
        let content = Digest::of_stream(file.take(length - last.len() as u64))?;
        let has = |index, digest: Digest| words.get(index) == Some(&&*digest.short());
        Ok(match input {
            _ if !has(0, content) => Some(Objection::NotOurs),
            Some(input) if !has(2, input) => Some(Objection::OtherInput),
            _ => None,
        })
    };
    examine().at("read", path)
}

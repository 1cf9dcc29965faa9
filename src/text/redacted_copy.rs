//! Copies logs of any size without their secrets, for whoever they are passed on to.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use memchr::memmem;

use super::redact::{has_a_shape, redact_lines};
use super::{known_secrets, plain};
use crate::files::background::Cancellable;
use crate::files::{self, At, tree};

/// About how much is searched at once. As much again may follow, up to the end of a line.
const BLOCK: u64 = 1 << 20;
/// The length from which a file is searched only once, for as long as it does not change.
const WORTH_NOTING: u64 = 16 << 10;

/// The files that held no secret, each with the number of values that were known at the time.
static CLEAN: Mutex<BTreeSet<(tree::Stamp, usize)>> = Mutex::new(BTreeSet::new());

/// Splits a stream into blocks that end with a line, or else with a word, so as to cut no secret.
pub fn blocks(stream: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut reader = BufReader::new(stream);
    let mut next = move || {
        let mut block = Vec::new();
        reader.by_ref().take(BLOCK).read_to_end(&mut block)?;
        for end in [b'\n', b' '] {
            if !block.ends_with(b"\n") {
                reader.by_ref().take(BLOCK).read_until(end, &mut block)?;
            }
        }
        Ok((!block.is_empty()).then_some(block))
    };
    std::iter::from_fn(move || next().transpose())
}

/// Copies a log without its secrets. Lines keep their numbers, and a log with none its bytes.
pub fn copy_redacted(log: impl Read, to: &mut impl Write) -> io::Result<()> {
    for block in blocks(log) {
        let block = block?;
        let text = String::from_utf8_lossy(&block);
        let safe = without_secrets(&text);
        to.write_all(if safe == text {
            &block
        } else {
            safe.as_bytes()
        })?;
    }
    Ok(())
}

fn without_secrets(text: &str) -> String {
    let safe = redact_lines(text);
    // A colour code inside a secret hides it from the search, and not from a reader.
    if safe.contains('\x1b') {
        let shown = plain(&safe);
        let safer = redact_lines(&shown);
        if safer != shown {
            return safer;
        }
    }
    safe
}

/// What a file was found to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    NoSecret,
    SecretInText,
    SecretInBinary,
}

/// Searches a file for secrets. A binary is searched for known values only, since a program's
/// format strings have the shapes of secrets.
pub fn holding(path: &Path) -> io::Result<Holding> {
    let known = known_secrets::all().clone();
    let stamp = tree::stamp(path).filter(|(.., length)| *length >= WORTH_NOTING);
    let note = stamp.map(|it| (it, known.len()));
    let clean = || CLEAN.lock().unwrap_or_else(PoisonError::into_inner);
    if note.is_some_and(|it| clean().contains(&it)) {
        return Ok(Holding::NoSecret);
    }
    let found = search(Cancellable(File::open(path)?), &known)?;
    if found == Holding::NoSecret {
        clean().extend(note);
    }
    Ok(found)
}

fn search(file: impl Read, known: &BTreeSet<String>) -> io::Result<Holding> {
    let mut is_binary = None;
    for block in blocks(file) {
        let block = block?;
        let is_there = |value: &String| memmem::find(&block, value.as_bytes()).is_some();
        let has_a_value = known.iter().any(is_there);
        if *is_binary.get_or_insert_with(|| memchr::memchr(0, &block).is_some()) {
            if has_a_value {
                return Ok(Holding::SecretInBinary);
            }
            if known.is_empty() {
                break;
            }
        } else {
            let text = String::from_utf8_lossy(&block);
            let is_suspect = has_a_value || text.contains('\x1b') || has_a_shape(&text);
            if is_suspect && without_secrets(&text) != text {
                return Ok(Holding::SecretInText);
            }
        }
    }
    Ok(Holding::NoSecret)
}

/// Makes `to` a redacted copy of a directory's regular files.
pub fn copy_dir_redacted(dir: &Path, to: &Path) -> files::Result<()> {
    files::fresh_dir(to)?;
    for (name, found) in tree::entries(dir, &[])? {
        if found.is_file() {
            let path = dir.join(&name);
            let log = File::open(&path).at("read", &path)?;
            files::write_with(&to.join(name), |copy| copy_redacted(log, copy))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copied(log: &[u8]) -> Vec<u8> {
        let mut copy = Vec::new();
        copy_redacted(log, &mut copy).unwrap();
        copy
    }

    #[test]
    fn a_clean_file_is_searched_again_once_it_changes_or_another_secret_is_known() {
        let dir = tempfile::tempdir().unwrap();
        let (path, filler) = (dir.path().join("a.h"), "int a;\n".repeat(4000));
        for (line, expected) in [
            ("\x1b[1mbold", Holding::NoSecret),
            ("A_TOKEN=made-up", Holding::SecretInText),
            ("A_TOKEN\x1b[0m=made-up", Holding::SecretInText),
            ("A_TOKEN=[redacted]", Holding::NoSecret),
            ("made-up-and-only-known-later", Holding::NoSecret),
        ] {
            files::write(&path, format!("{filler}{line}")).unwrap();
            assert_eq!(holding(&path).unwrap(), expected, "{line}");
        }
        known_secrets::keep_secret("made-up-and-only-known-later");
        assert_eq!(holding(&path).unwrap(), Holding::SecretInText);
    }

    #[test]
    fn a_secret_is_found_across_blocks_and_through_colours_and_other_bytes_stay() {
        let block = usize::try_from(BLOCK).unwrap();
        for length in [block - 20, 2 * block - 20] {
            let filler = "x".repeat(length);
            let copy = copied(format!("{filler} http://me:made-up@example.org\nend").as_bytes());
            assert_eq!(&copy[length..], b" http://[redacted]@example.org\nend");
        }
        assert_eq!(copied(b"A_TOKEN\x1b[0m=made-up\n"), b"A_TOKEN=[redacted]\n");
        let harmless = b"\x1b[1m10%\r99%\xff\r\n";
        assert_eq!(copied(harmless), harmless);
    }
}

//! Files that people write: any editor's encoding and line endings, and a bound on their size.

pub mod forms;
pub mod toml;
pub mod yaml;

use std::fs::{self, File};
use std::path::Path;

use encoding_rs::UTF_8;

use super::untrusted::{self, refused};
use super::{At, Result};

#[derive(Debug, thiserror::Error)]
#[error("line {} is not UTF-8 text", unix(before).matches('\n').count() + 1)]
pub struct NotText {
    /// All that could be read.
    pub before: String,
}

/// Opens a regular file of at most `limit` bytes. A pipe or a device might never end.
pub fn open(path: &Path, limit: u64) -> Result<File> {
    let found = fs::metadata(path).at("read", path)?;
    if found.is_dir() {
        Err(refused(path, "it is a directory"))
    } else if !found.is_file() {
        Err(refused(path, "it is a pipe or a device, not a file"))
    } else if found.len() > limit {
        Err(refused(path, &untrusted::too_large(limit)))
    } else {
        File::open(path).at("read", path)
    }
}

pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    untrusted::whole(open(path, limit)?, path, limit)
}

/// A file's text, with its own line endings, so that an edit can keep them.
pub fn read(path: &Path, limit: u64) -> Result<String> {
    decode(&bytes(path, limit)?).map_err(|error| refused(path, &error.to_string()))
}

/// Decodes UTF-8, or the UTF-16 with a mark that PowerShell's `>` and Notepad's "Unicode" write.
pub fn decode(bytes: &[u8]) -> std::result::Result<String, NotText> {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    // A NUL is valid UTF-8, but no text has one, and a parser may take it for the end.
    match text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(NotText {
            before: text[..at].to_owned(),
        }),
        None => Ok(text.into_owned()),
    }
}

/// The text with Unix line endings.
pub fn unix(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Advice on a line that does not parse, if it has what a web page or a word processor leaves.
fn pasted(line: &str) -> Option<String> {
    let is_invisible =
        |c: &char| !c.is_ascii() && (c.is_whitespace() || "\u{200b}\u{feff}".contains(*c));
    if let Some(odd) = line.chars().find(is_invisible) {
        Some(format!(
            "the line holds the invisible character U+{:04X}; type it again",
            u32::from(odd)
        ))
    } else if line.contains(['“', '”', '‘', '’', '„']) {
        Some("use straight quotes (\"), not typographic ones".into())
    } else if line.starts_with("```") {
        Some("remove the Markdown fence at the top and the bottom".into())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_file_of_text_is_read() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        let utf16 = "\u{feff}é\r\n🙂".encode_utf16().flat_map(u16::to_le_bytes);
        fs::write(path("utf-16"), utf16.collect::<Vec<_>>()).unwrap();
        assert_eq!(unix(&read(&path("utf-16"), 1024).unwrap()), "é\n🙂");

        fs::write(path("latin-1"), b"a\r\nb\rna\xefve").unwrap();
        fs::write(path("large"), [b'#'; 1025]).unwrap();
        nix::unistd::mkfifo(&path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        for (name, reason) in [
            ("latin-1", "line 3 is not UTF-8 text"),
            ("large", "it is larger than 1 KiB"),
            ("pipe", "it is a pipe or a device, not a file"),
            ("/dev/zero", "it is a pipe or a device, not a file"),
            (".", "it is a directory"),
        ] {
            let error = read(&path(name), 1024).unwrap_err().to_string();
            assert!(error.ends_with(reason), "{error}");
        }
    }
}

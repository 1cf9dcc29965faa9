//! Copies logs of any size without their secrets, for whoever they are passed on to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use memchr::memmem;

use super::redact::redact_lines;
use super::{known_secrets, plain};
use crate::files::{self, At, tree};

/// About how much is searched at once. As much again may follow, up to the end of a line.
const BLOCK: u64 = 1 << 20;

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
pub enum Holding {
    NoSecret,
    SecretInText,
    SecretInBinary,
}

/// Searches a file for secrets. A binary is searched for known values only, since a program's
/// format strings have the shapes of secrets.
pub fn holding(file: impl Read) -> io::Result<Holding> {
    let mut is_binary = None;
    for block in blocks(file) {
        let block = block?;
        if *is_binary.get_or_insert_with(|| memchr::memchr(0, &block).is_some()) {
            let is_there = |value: &String| memmem::find(&block, value.as_bytes()).is_some();
            if known_secrets::all().iter().any(is_there) {
                return Ok(Holding::SecretInBinary);
            }
        } else {
            let text = String::from_utf8_lossy(&block);
            if without_secrets(&text) != text {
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

//! A stretch of a log, as lines that are safe to show. What it costs does not depend on the log's
//! size.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::{memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use super::lines;
use super::stream::{CHUNK, ends_lines_with_return};
use crate::text::redact_lines;

const PAGE: u64 = 32 << 10;
/// How far back a page looks for the start of its first line, and of a private key.
const CONTEXT: u64 = 8 << 10;
/// How far from a line of known number the others are counted, in bytes.
const COUNTED: u64 = 16 << 20;

/// The start of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub line: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// Around the cause, or else the end.
    Opening,
    From(u64),
    Before(u64),
}

#[derive(Debug, Serialize)]
pub struct Page {
    pub size: u64,
    /// The bytes that `lines` stand for.
    pub start: u64,
    pub end: u64,
    pub first_line: Option<u64>,
    /// The lines in view. One that is longer than a page comes in pieces.
    pub lines: Vec<String>,
    /// What follows the log's last newline.
    pub rest: Option<String>,
    /// The cause's index in `lines`, where `rest` counts as one more.
    pub cause: Option<usize>,
}

pub struct Pages {
    pub file: File,
    pub cause: Option<Place>,
    /// Whether the log is still being written, so that its last word may be half a secret.
    pub is_growing: bool,
}

impl Place {
    const FIRST: Self = Self { line: 1, offset: 0 };

    /// Finds a line by reading the log up to it, so the result is worth storing. Pages divide at
    /// newlines only, so a line that follows a lone CR has no place.
    pub fn of(log: &Path, line: u64) -> Option<Self> {
        let (mut file, mut buffer) = (File::open(log).ok()?, vec![0; CHUNK]);
        let (mut passed, mut left) = (0, usize::try_from(line.checked_sub(1)?).ok()?);
        while left > 0 {
            let length = file.read(&mut buffer).ok().filter(|length| *length > 0)?;
            let chunk = &buffer[..length];
            if passed == 0 && ends_lines_with_return(chunk) {
                return None;
            }
            match memchr_iter(b'\n', chunk).count() {
                all if all < left => (passed, left) = (passed + length, left - all),
                _ => (passed, left) = (passed + memchr_iter(b'\n', chunk).nth(left - 1)? + 1, 0),
            }
        }
        let offset = passed as u64;
        Some(Self { line, offset })
    }
}

impl Pages {
    pub fn page(&self, position: Position) -> io::Result<Page> {
        let size = self.file.metadata()?.len();
        let cause = self.cause.filter(|cause| cause.offset < size);
        let (wanted, is_exact) = match (position, cause) {
            (Position::From(start), _) => (start.min(size)..start.saturating_add(PAGE), false),
            (Position::Before(end), _) => (end.min(size).saturating_sub(PAGE)..end, end < size),
            (Position::Opening, Some(Place { offset, .. })) => {
                (offset.saturating_sub(PAGE / 2)..offset + PAGE / 2, false)
            }
            (Position::Opening, None) => (size.saturating_sub(PAGE)..size, false),
        };
        let (base, limit) = (wanted.start.saturating_sub(CONTEXT), wanted.end.min(size));
        let bytes = self.bytes(base..limit)?;
        let index = |offset: u64| usize::try_from(offset - base).unwrap_or(usize::MAX);
        let after_newline = |part: &[u8]| memrchr(b'\n', part).map(|at| at + 1);

        let line_start = after_newline(&bytes[..index(wanted.start)]).or((base == 0).then_some(0));
        let start = line_start.unwrap_or(index(wanted.start));
        let end = match after_newline(&bytes[start..]) {
            Some(length) if !is_exact => start + length,
            None if limit == size => start,
            _ => bytes.len(),
        };
        let shown = if limit == size { bytes.len() } else { end };

        let from = if line_start.is_some() { 0 } else { start };
        let cuts = (base > 0, limit < size || self.is_growing);
        let mut lines = safe_lines(&bytes[from..shown], cuts);
        lines.drain(..memchr_iter(b'\n', &bytes[from..start]).count());
        let rest = (end < shown).then(|| lines.pop()).flatten();

        let (start_offset, end_offset) = (base + start as u64, base + end as u64);
        let in_view = cause.filter(|it| (start_offset..base + shown as u64).contains(&it.offset));
        Ok(Page {
            size,
            start: start_offset,
            end: end_offset,
            first_line: self.number(start_offset, cause)?,
            lines,
            rest,
            cause: in_view.map(|it| memchr_iter(b'\n', &bytes[start..index(it.offset)]).count()),
        })
    }

    /// The number of the line at `offset`, if one that is known is near enough.
    fn number(&self, offset: u64, cause: Option<Place>) -> io::Result<Option<u64>> {
        let known = cause.into_iter().chain([Place::FIRST]);
        let nearest = known.min_by_key(|known| known.offset.abs_diff(offset));
        let Some(known) = nearest.filter(|known| known.offset.abs_diff(offset) <= COUNTED) else {
            return Ok(None);
        };
        let between = self.bytes(known.offset.min(offset)..known.offset.max(offset))?;
        let count = memchr_iter(b'\n', &between).count() as u64;
        Ok(if known.offset <= offset {
            known.line.checked_add(count)
        } else {
            known.line.checked_sub(count)
        })
    }

    fn bytes(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let length = usize::try_from(range.end - range.start).map_err(io::Error::other)?;
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

/// The lines of `bytes`, plain and redacted. The first and the last may have been cut.
fn safe_lines(bytes: &[u8], (cut_start, cut_end): (bool, bool)) -> Vec<String> {
    let mut text = String::new();
    for (index, piece) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
        // As a terminal would leave what a progress meter wrote over.
        let line = piece.strip_suffix(b"\n").unwrap_or(piece);
        let mut versions = line.rsplit(|&byte| byte == b'\r');
        let line = versions.find(|it| !it.is_empty()).unwrap_or_default();
        let cuts = (cut_start && index == 0, cut_end && !piece.ends_with(b"\n"));
        text += &lines::decode(line, cuts);
        text.push('\n');
    }
    redact_lines(&text).lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::tests::{file, numbered};

    const KEY: &str = "Zq7made0up1value2for3tests4only5Zq7x";

    fn pages(text: &str, cause: Option<u64>) -> Pages {
        let log = file(text);
        Pages {
            cause: cause.map(|line| Place::of(log.path(), line).unwrap()),
            file: log.into_file(),
            is_growing: false,
        }
    }

    fn coloured(count: usize) -> String {
        numbered(count, |number| format!("\x1b[31mline\x1b[0m {number}"))
    }

    /// Every page, read from the start and read from the end.
    fn both_ways(pages: &Pages) -> [Vec<Page>; 2] {
        let mut forward = vec![pages.page(Position::From(0)).unwrap()];
        while let Some(last) = (forward.last()).filter(|it| it.end < it.size && it.rest.is_none()) {
            forward.push(pages.page(Position::From(last.end)).unwrap());
        }
        let mut backward = vec![pages.page(Position::Before(u64::MAX)).unwrap()];
        while backward[0].start > 0 {
            let earlier = pages.page(Position::Before(backward[0].start));
            backward.insert(0, earlier.unwrap());
        }
        [forward, backward]
    }

    #[test]
    fn pages_join_up_and_number_their_lines() {
        for all in both_ways(&pages(&coloured(9000), None)) {
            let mut next = 1;
            for page in &all {
                assert_eq!(page.first_line, Some(next));
                for line in &page.lines {
                    assert_eq!(*line, format!("line {next}"));
                    next += 1;
                }
            }
            assert_eq!((next, all.len() > 4), (9001, true));
        }
    }

    #[test]
    fn a_log_opens_at_its_cause_or_else_at_its_end() {
        let text = coloured(40_000);
        for line in [1, 2, 20_000, 40_000] {
            let page = pages(&text, Some(line)).page(Position::Opening).unwrap();
            assert_eq!(page.lines[page.cause.unwrap()], format!("line {line}"));
        }
        let page = pages(&text, None).page(Position::Opening).unwrap();
        assert_eq!(page.lines.last().unwrap(), "line 40000");
        let beyond = pages(&text, None).page(Position::From(u64::MAX)).unwrap();
        assert_eq!((beyond.lines.len(), beyond.end), (0, beyond.size));
        assert!(pages("", None).page(Position::Opening).is_ok());
    }

    #[test]
    fn a_line_counted_by_returns_is_not_sought_by_newlines() {
        let log = file(format!("{}\nother\n", "line\r".repeat(CHUNK)));
        assert_eq!(Place::of(log.path(), 2), None);
    }

    #[test]
    fn no_boundary_shows_a_secret_or_loses_count() {
        let [begin, end] = ["BEGIN", "END"].map(|end| format!("-----{end} RSA PRIVATE KEY-----\n"));
        let key = format!("{begin}{}{end}", format!("{KEY}\n").repeat(50));
        let keys = pages(&format!("{key}next\n").repeat(60), None);
        let one_line = pages(&format!("ghp_{KEY} ").repeat(5000), None);
        for all in both_ways(&keys) {
            let lines: Vec<_> = all.iter().flat_map(|page| &page.lines).collect();
            assert_eq!((lines.len(), lines[52].as_str()), (60 * 53, "next"));
        }
        for all in [both_ways(&keys), both_ways(&one_line)].iter().flatten() {
            assert!(all.windows(2).all(|pair| pair[0].end == pair[1].start));
            let text = serde_json::to_string(all).unwrap();
            assert!(text.contains("[redacted]") && !text.contains("Zq7"));
        }
    }

    #[test]
    fn an_unfinished_line_is_kept_apart() {
        let mut log = pages("10%\r99%\r\ngot ghp_Zq7", None);
        let page = log.page(Position::Opening).unwrap();
        assert_eq!((page.lines, page.end), (vec!["99%".to_owned()], 9));
        assert_eq!(page.rest.unwrap(), "got ghp_Zq7");
        log.is_growing = true;
        assert_eq!(log.page(Position::From(9)).unwrap().rest.unwrap(), "got …");
    }
}

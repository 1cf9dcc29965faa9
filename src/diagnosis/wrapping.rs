//! Mends the lines that Spack's summaries, before 1.2, wrapped at the terminal's width.
//!
//! The cut falls anywhere, even inside a word, so no pattern could match the pieces.

use std::cmp::Reverse;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

use super::lines::{indentation, unstamped};
use crate::text::built_in;

/// How many lines of one log are mended. Each costs memory, and no summary has as many.
const MOST_MENDED: usize = 100_000;
/// The most blanks that a copy is taken to have lost from the end of a piece.
const LOST_BLANKS: usize = 2;

/// A summary's margin, up to the least column at which its text begins.
static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?-u)^(?: *(>> )| {2,})\d+(?: {3}|$)"));

/// The lines that were mended, each with how many line ends have been removed up to its own.
#[derive(Clone, Default)]
pub struct Mends(Vec<(u64, u64)>);

/// A line with the pieces that continue it.
struct Entry<'a> {
    line: &'a str,
    /// The width of its margin, if it has a summary's.
    margin: Option<usize>,
    is_marked: bool,
    pieces: Vec<&'a str>,
}

impl Mends {
    /// The number that a line of the mended text has in the file.
    pub fn in_file(&self, line: u64) -> u64 {
        let above = self.0.partition_point(|(mended, _)| *mended < line);
        line + self.0[..above].last().map_or(0, |(_, removed)| *removed)
    }

    /// Mends whole lines, the first of which has this number. `None` if they hold no summary.
    pub fn mend(&mut self, bytes: &[u8], first: impl FnOnce() -> u64) -> Option<String> {
        if self.0.len() >= MOST_MENDED || !has_mark(bytes) {
            return None;
        }
        let text = String::from_utf8_lossy(bytes);
        let mut mended = String::with_capacity(text.len());
        let mut number = first();
        for summary in entries(&text).chunk_by(|a, b| a.margin.and(b.margin).is_some()) {
            let shape = Shape::of(summary);
            for entry in summary {
                if let Some(shape) = shape.as_ref().filter(|_| !entry.pieces.is_empty()) {
                    shape.join(entry, &mut mended);
                    let removed = self.0.last().map_or(0, |(_, removed)| *removed);
                    self.0.push((number, removed + entry.pieces.len() as u64));
                    number += 1;
                } else {
                    mended.extend(entry.lines().flat_map(|line| [line, "\n"]));
                    number += 1 + entry.pieces.len() as u64;
                }
            }
        }
        Some(mended)
    }
}

/// Whether a line has Spack's `>>` and a number in its margin.
fn has_mark(bytes: &[u8]) -> bool {
    const WIDEST_MARGIN: usize = 64;
    memmem::find_iter(bytes, b">> ").any(|at| {
        let before = &bytes[at.saturating_sub(WIDEST_MARGIN)..at];
        let lead = before
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or(before);
        bytes.get(at + 3).is_some_and(u8::is_ascii_digit)
            && unstamped(&String::from_utf8_lossy(lead)).trim().is_empty()
    })
}

fn entries(text: &str) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    for line in text.split_terminator('\n') {
        let bare = unstamped(line);
        let continues = |margin| indentation(bare) >= margin && !bare.trim().is_empty();
        match entries.last_mut() {
            Some(last) if last.margin.is_some_and(continues) => last.pieces.push(line),
            _ => {
                let margin = NUMBERED.captures(bare);
                entries.push(Entry {
                    line,
                    is_marked: margin.as_ref().is_some_and(|it| it.get(1).is_some()),
                    margin: margin.map(|it| it[0].len()),
                    pieces: Vec::new(),
                });
            }
        }
    }
    entries
}

impl<'a> Entry<'a> {
    fn lines(&self) -> impl Iterator<Item = &'a str> {
        [self.line].into_iter().chain(self.pieces.iter().copied())
    }
}

/// Where a summary's text begins and ends.
struct Shape {
    column: usize,
    width: usize,
}

impl Shape {
    fn of(summary: &[Entry]) -> Option<Self> {
        summary.iter().find(|entry| entry.is_marked)?;
        let starts = summary.iter().flat_map(|entry| {
            let margin = entry.margin.unwrap_or(0);
            let text = &unstamped(entry.line)[margin..];
            let own = (!text.trim().is_empty()).then(|| margin + indentation(text));
            let pieces = entry.pieces.iter();
            pieces.map(|it| indentation(unstamped(it))).chain(own)
        });
        let full = |entry: &Entry<'_>| -> Vec<usize> {
            entry.lines().take(entry.pieces.len()).map(width).collect()
        };
        let mut widths: Vec<usize> = summary.iter().flat_map(full).collect();
        widths.sort_unstable_by_key(|width| Reverse(*width));
        // People edit the paths in a report, so the widest piece may be wider than the terminal.
        let usual = widths
            .chunk_by(usize::eq)
            .min_by_key(|it| Reverse(it.len()))?[0];
        let all = summary.iter().flat_map(Entry::lines).map(width);
        Some(Self {
            column: starts.min()?,
            width: all.filter(|width| *width <= usual + 1).max()?,
        })
    }

    fn join(&self, entry: &Entry, text: &mut String) {
        // Some copies pad every line, and others strip them all.
        let is_padded = entry.pieces.last().is_some_and(|it| it.ends_with(' '));
        let mut previous = entry.line;
        text.push_str(previous.trim_end());
        for piece in &entry.pieces {
            let is_short = (1..=LOST_BLANKS).contains(&self.width.saturating_sub(width(previous)));
            let bare = unstamped(piece);
            if is_short || previous.ends_with(' ') && !is_padded || indentation(bare) > self.column
            {
                text.push(' ');
            }
            text.push_str(bare.trim());
            previous = piece;
        }
        text.push('\n');
    }
}

/// The column in which a line's text ends.
fn width(line: &str) -> usize {
    let line = unstamped(line);
    indentation(line) + line.trim().chars().count()
}

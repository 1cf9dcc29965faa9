//! Turns a log's bytes into lines that can be matched and shown.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::{CUT, built_in, plain};

/// The most bytes that a cause takes.
pub const CAUSE_WIDTH: usize = 600;

/// How many of a log's last lines are shown.
pub const TAIL_LINES: usize = 80;

/// What CI systems put before each line: GitHub, GitLab, Jenkins, Docker.
static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?-u)^(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z\]?|\[\d\d:\d\d:\d\d\]|#\d+ \d+\.\d+)(?: \d\d[OE][ +]| |$)(?:##\[error\])?",
    )
});

/// How Spack quotes a build log: with a mark in the margin, and formerly with line numbers.
/// npm and rustc quote other programs in a like way.
static MARGIN: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?-u)^(?:> | *>> \d+(?: |$)| {3,9}\d+(?: {3}|$)|npm (?:ERR!|error) | *= note: )")
});

/// Decodes a line that may have been cut at its start or end. A word that a cut went through is
/// dropped, since half a secret is no longer recognised as one.
pub fn decode(bytes: &[u8], (cut_start, cut_end): (bool, bool)) -> Cow<'_, str> {
    // Most lines are valid, which is far quicker to check than to mend.
    let mut text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
    if cut_start {
        text = format!("{CUT}{}", text.trim_start_matches(in_word)).into();
    }
    if cut_end {
        text = format!("{}{CUT}", text.trim_end_matches(in_word)).into();
    }
    let is_odd = |odd, byte| odd | !matches!(byte, b' '..=b'~' | b'\t');
    if text.bytes().fold(false, is_odd) {
        text = plain(&text).into();
    }
    text
}

fn in_word(c: char) -> bool {
    !c.is_whitespace()
}

pub fn unstamped(line: &str) -> &str {
    (TIMESTAMP.find(line)).map_or(line, |stamp| &line[stamp.end()..])
}

/// The line as the build printed it. A margin becomes spaces, so that indentation still compares.
pub fn unquoted(line: &str) -> Cow<'_, str> {
    let line = unstamped(line);
    match MARGIN.find(line) {
        Some(margin) => (" ".repeat(margin.end()) + &line[margin.end()..]).into(),
        None => line.into(),
    }
}

/// The number that a line has in the log from which Spack quotes it.
pub fn quoted_number(line: &str) -> Option<u64> {
    let margin = MARGIN.find(unstamped(line))?.as_str();
    margin.trim_matches([' ', '>']).parse().ok()
}

/// The first lines of these bytes, within `limit` bytes.
pub fn first(bytes: &[u8], limit: usize) -> impl Iterator<Item = String> {
    let kept = &bytes[..bytes.len().min(limit)];
    kept.split_inclusive(|&byte| byte == b'\n')
        .map(move |line| shown(line, (false, bytes.len() > limit && !line.ends_with(b"\n"))))
}

/// The last `count` lines of these bytes, within `limit` bytes.
pub fn last(bytes: &[u8], count: usize, limit: usize) -> Vec<String> {
    let kept = &bytes[bytes.len().saturating_sub(limit)..];
    let mut pieces = kept.split_inclusive(|&byte| byte == b'\n').rev().peekable();
    let mut lines = Vec::new();
    while lines.len() < count
        && let Some(line) = pieces.next()
    {
        let cut = pieces.peek().is_none() && bytes.len() > limit;
        lines.push(shown(line, (cut, false)));
    }
    lines.reverse();
    lines
}

/// What a terminal would leave of a line that a progress meter wrote over.
fn shown(line: &[u8], (cut_start, cut_end): (bool, bool)) -> String {
    let line = line.trim_ascii_end();
    let start = memchr::memrchr(b'\r', line).map_or(0, |at| at + 1);
    unquoted(&decode(&line[start..], (cut_start && start == 0, cut_end))).into_owned()
}

/// The width of a line's leading blanks, in a terminal's columns.
pub fn indentation(line: &str) -> usize {
    let blanks = line.chars().take_while(|c| c.is_whitespace());
    blanks.fold(
        0,
        |column, c| if c == '\t' { column | 7 } else { column } + 1,
    )
}

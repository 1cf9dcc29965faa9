//! Shortens text to a number of bytes, with a mark where something is left out.

use super::plain::plain;
use super::redact::redact;

/// Stands for what is left out.
pub const CUT: &str = "…";

/// Cuts text at its end.
pub fn truncate(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(bytes.saturating_sub(CUT.len()));
    format!("{}{CUT}", &text[..end])
}

/// Puts text on one line, and cuts that at its end.
pub fn clip(text: &str, bytes: usize) -> String {
    let words = text.split_whitespace().take(bytes.saturating_add(1));
    truncate(&words.collect::<Vec<_>>().join(" "), bytes)
}

/// Cuts a line in its middle: a message has its place at the start and its point at the end.
pub fn cut_middle(line: &str, bytes: usize) -> String {
    if line.len() <= bytes {
        return line.to_owned();
    }
    let Some(room) = bytes.checked_sub(CUT.len()) else {
        return String::new();
    };
    let head = line.floor_char_boundary(room / 2);
    let tail = line.ceil_char_boundary(line.len() - (room - head));
    format!("{}{CUT}{}", &line[..head], &line[tail..])
}

/// Makes untrusted text plain and redacted, puts it on one line, and cuts that in its middle.
pub fn one_line(text: &str, bytes: usize) -> String {
    cut_middle(&clip(&redact(&plain(text)), usize::MAX), bytes)
}

/// Cuts a long text in its middle, and says by how much. `bytes` must leave room for saying so.
pub fn head_and_tail(text: &str, bytes: usize) -> String {
    const MARK: usize = 48;
    if text.len() <= bytes {
        return text.to_owned();
    }
    let half = bytes.saturating_sub(MARK) / 2;
    let head = &text[..text.floor_char_boundary(half)];
    let tail = &text[text.ceil_char_boundary(text.len() - half)..];
    let left_out = text.len() - head.len() - tail.len();
    format!("{head}\n[… {left_out} bytes left out …]\n{tail}")
}

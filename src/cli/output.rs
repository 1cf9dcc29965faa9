//! Results and errors: text for people, or one JSON document.

use std::fmt::Write as _;
use std::io::{self, Write};

use console::style;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Fault, inert};
use crate::{files, text};

#[derive(Clone, Copy, Debug)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    /// Prints a command's one result.
    pub fn report(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json {
            print(&inert::json(&json!(value)));
        } else {
            print(&inert::text(&text(), console::colors_enabled()));
        }
    }

    /// Prints an error that left no result.
    pub fn fault(self, fault: &Fault) {
        explain(fault);
        self.report(&json!({"error": fault_json(fault)}), String::new);
    }
}

/// A closed pipe or a lost terminal is the reader's business, and no reason to stop a build.
pub fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

pub fn eprint(text: &str) {
    command(&inert::text(text, console::colors_enabled_stderr()));
}

/// Writes what the terminal or the CI runner is meant to obey, on standard error.
pub fn command(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// `error:`, the causes, then `hint:`.
pub fn explain(fault: &Fault) {
    let label = |text| style(text).for_stderr().bold();
    let mut text = format!("{} {}\n", label("error:").red(), message(fault));
    if let Some(hint) = hint(fault) {
        let hint = text::plain(&hint);
        let _ = writeln!(text, "{} {hint}", label("hint:").cyan());
    }
    eprint(&text);
}

pub fn fault_json(fault: &Fault) -> Value {
    json!({"message": message(fault), "hint": hint(fault)})
}

/// Any write can meet a full disk, and the remedy is always the same.
fn hint(fault: &Fault) -> Option<String> {
    if fault.source().is_some_and(files::is_disk_full) {
        return Some(files::MAKE_ROOM.into());
    }
    fault.help().map(|hint| hint.to_string())
}

/// An error and its causes, in one sentence.
pub fn message(fault: &Fault) -> String {
    text::plain(&text::sentence(&**fault))
}

/// Lines up cells in columns. A row's last cell may be as long as it likes.
pub fn table(indent: usize, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let inner = rows.iter().filter(|row| column + 1 < row.len());
        let widths = inner.map(|row| console::measure_text_width(&row[column]));
        widths.max().unwrap_or(0)
    };
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(|column| width(column) + 2).collect();
    let mut text = String::new();
    for row in rows {
        let mut line = " ".repeat(indent);
        for (cell, &width) in row.iter().zip(&widths) {
            line += &console::pad_str(cell, width, console::Alignment::Left, None);
        }
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

/// `1 attempt`, `2 attempts`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_last_cell_does_not_widen_its_column() {
        let row = |cells: &[&str]| cells.iter().map(ToString::to_string).collect();
        let rows = [row(&["a", "bb", "c"]), row(&["ddd", "a long remark"])];
        assert_eq!(table(1, &rows), " a    bb  c\n ddd  a long remark\n");
    }
}

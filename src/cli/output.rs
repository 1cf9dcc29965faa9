//! Results and errors: text for people, or one JSON document.

use std::fmt::Write as _;
use std::io::{self, Write};

use console::style;
use miette::Diagnostic;
use serde_json::{Value, json};

use super::inert;
use crate::commands::{ErrorReport, Exit, Report};
use crate::text;

// The flags of both programs that choose the form of their output.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Output {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,

    /// Keep all that jobs print on the screen, as is the default off a terminal
    #[arg(long, short, global = true, conflicts_with = "quiet")]
    verbose: bool,

    /// Leave out what jobs print
    #[arg(long, short, global = true)]
    quiet: bool,
}

/// How much of what jobs print is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

impl Output {
    pub fn verbosity(self) -> Verbosity {
        match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        }
    }

    /// Prints a command's report, as JSON or with `describe`, and returns its exit status.
    pub fn report<R: Report>(self, report: &R, describe: impl FnOnce(&R) -> String) -> Exit {
        self.either(|| report.document(), || describe(report));
        report.exit()
    }

    /// Prints an error that left no report.
    pub fn fault(self, fault: &dyn Diagnostic) -> Exit {
        let error = ErrorReport::of(fault);
        print_error(&error);
        self.either(|| json!({"error": error}), String::new);
        Exit::CouldNotWork
    }

    /// Prints whichever form was asked for, on standard output.
    pub fn either(self, document: impl FnOnce() -> Value, text: impl FnOnce() -> String) {
        if self.json {
            print(&inert::json(&document()));
        } else {
            print(&inert::text(&text(), console::colors_enabled()));
        }
    }
}

/// Writes to standard output. A closed pipe or a lost terminal is no reason to stop a build.
pub fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// Writes to standard error, without anything that a terminal or a CI runner would obey.
pub fn eprint(text: &str) {
    command(&inert::text(text, console::colors_enabled_stderr()));
}

/// Writes what the terminal or the CI runner is meant to obey, on standard error.
pub fn command(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints `error:` with the causes, then `hint:`, on standard error.
pub fn print_error(error: &ErrorReport) {
    let label = |text| style(text).for_stderr().bold();
    let mut text = format!("{} {}\n", label("error:").red(), error.message);
    if let Some(hint) = &error.hint {
        let _ = writeln!(text, "{} {}", label("hint:").cyan(), text::plain(hint));
    }
    eprint(&text);
}

/// [`print_error`], for an error that does not take the place of a report.
pub fn explain(error: &dyn Diagnostic) {
    print_error(&ErrorReport::of(error));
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

/// An indented table of labels and values, without the rows that have no value.
pub fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let row = |(label, value): (&str, Option<String>)| Some(vec![label.to_owned(), value?]);
    table(2, &rows.into_iter().filter_map(row).collect::<Vec<_>>())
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

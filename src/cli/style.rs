//! The marks, colours and spinners of progress on standard error.

use std::time::Duration;

use console::{StyledObject, style};
use indicatif::ProgressStyle;

/// How often a spinner is drawn.
pub const TICK: Duration = Duration::from_millis(125);

pub fn look(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_spinner())
}

/// The line that ends an activity. `ok` is `None` if it was skipped.
pub fn ending(what: &str, ok: Option<bool>, elapsed: Duration, detail: &str) -> String {
    let mark = match ok {
        Some(true) => paint("✓").green(),
        Some(false) => paint("✗").red(),
        None => paint("-").yellow(),
    };
    let elapsed = paint(format!("({})", duration(elapsed))).dim();
    format!("  {mark} {what} {elapsed} {detail}")
        .trim_end()
        .to_owned()
}

pub fn diff_line(line: &str) -> StyledObject<&str> {
    match line.as_bytes().first() {
        Some(b'+') => paint(line).green(),
        Some(b'-') => paint(line).red(),
        _ => paint(line).dim(),
    }
}

/// Styles text that goes to standard error.
pub fn paint<T>(text: T) -> StyledObject<T> {
    style(text).for_stderr()
}

pub fn duration(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        0..60 => format!("{:.1} s", elapsed.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

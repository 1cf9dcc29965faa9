//! Makes text safe to show or pass on: quoting, escaping, shortening and redaction.

mod known_secrets;
pub mod markdown;
mod plain;
mod redact;
mod redacted_copy;
mod shell;
mod shorten;
mod veil;
mod wording;

pub use known_secrets::{keep_secret, keep_secrets_of, names_secret, unescaped};
pub use plain::plain;
pub use redact::{HIDDEN, redact, redact_json, redact_lines};
pub use redacted_copy::{Holding, blocks, copy_dir_redacted, copy_redacted, holding};
pub use shell::{shell_line, shell_path, shell_word};
pub use shorten::{CUT, clip, cut_middle, head_and_tail, one_line, truncate};
pub use veil::Veil;
pub use wording::{count, is_path, misspelt, sentence, suggest};

/// Compiles a pattern that is part of the program, and that its tests therefore reach.
pub fn built_in(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a built-in pattern is valid")
}

/// The lines of a built-in table, without its comments and blank lines.
pub fn entries(table: &str) -> impl Iterator<Item = &str> {
    (table.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The [`entries`] of a table, each split at its first tab.
pub fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    entries(table).filter_map(|line| line.split_once('\t'))
}

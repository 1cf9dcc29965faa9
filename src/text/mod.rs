//! Makes text safe to show or pass on: quoting, escaping, shortening and redaction.

mod known_secrets;
pub mod lines;
pub mod markdown;
mod plain;
pub mod redact;
mod redacted_copy;
mod sentence;
mod shell;
mod shorten;
mod veil;

pub use known_secrets::{keep_secret, keep_secrets_of, names_secret};
pub use lines::one_line;
pub use plain::plain;
pub use redact::{HIDDEN, redact, redact_json};
pub use redacted_copy::{blocks, copy_dir_redacted, copy_redacted};
pub use sentence::sentence;
pub use shell::{shell_path, shell_word};
pub use shorten::{clip, head_and_tail, is_path, suggest};
pub use veil::Veil;

/// Compiles a pattern that is part of the program, and that its tests therefore reach.
pub fn built_in(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a built-in pattern is valid")
}

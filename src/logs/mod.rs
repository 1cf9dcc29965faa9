//! Reads build logs: the cause of a failure, a script's verdict, and text that is safe to show.
//!
//! `scanner` and `stream` know nothing of Spack; `table` holds what is known about it.

mod category;
mod diagnosis;
mod evidence;
mod excerpt;
mod known_secrets;
mod lines;
pub mod markdown;
mod page;
mod plain;
mod redact;
mod redacted_copy;
mod saved;
pub mod scanner;
mod sentence;
mod shell;
mod signature;
mod stream;
mod table;
#[cfg(test)]
pub mod tests;
mod veil;
mod verdict;

pub use category::{Category, Missing};
pub use diagnosis::{Diagnosis, diagnose, diagnose_packages};
pub use excerpt::tail;
pub use known_secrets::{keep_secret, keep_secrets_of, names_secret};
pub use lines::one_line;
pub use page::{Page, Pages, Place, Position};
pub use plain::plain;
pub use redact::{HIDDEN, redact, redact_json};
pub use redacted_copy::{blocks, copy_folder_redacted, copy_redacted};
pub use sentence::sentence;
pub use shell::{shell_path, shell_word};
pub use signature::Signature;
pub use veil::Veil;
pub use verdict::{Verdict, verdict};

/// Compiles a pattern that is part of the program, and that its tests therefore reach.
pub fn built_in(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a built-in pattern is valid")
}

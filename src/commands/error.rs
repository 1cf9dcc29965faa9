//! Why a command left no report.

use miette::Diagnostic;
use serde::Serialize;

use crate::{files, text};

/// Any of the library's errors. Each has a message, causes and a hint.
pub type Error = Box<dyn Diagnostic + Send + Sync>;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("interrupted")]
pub struct Interrupted;

/// The error of a request that a command itself turns down.
pub fn refusal(problem: impl Into<String>, hint: impl Into<String>) -> Error {
    miette::MietteDiagnostic::new(problem)
        .with_help(hint)
        .into()
}

/// Any error as the front ends show it: its causes in one sentence, and what to do next.
#[derive(Debug, Serialize)]
pub struct ErrorReport {
    pub message: String,
    pub hint: Option<String>,
}

impl ErrorReport {
    pub fn of(error: &dyn Diagnostic) -> Self {
        // Any write can meet a full disk, and the remedy is always the same.
        let hint = match error.source() {
            Some(cause) if files::is_disk_full(cause) => Some(files::MAKE_ROOM.into()),
            _ => error.help().map(|hint| hint.to_string()),
        };
        let message = text::plain(&text::sentence(error));
        Self { message, hint }
    }
}

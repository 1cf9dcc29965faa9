//! Why a command left no report.

use miette::Diagnostic;

/// Any error as the front ends show it. It is what a tool fails with, too.
pub use crate::harness::tool::Failure as ErrorReport;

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

//! How a git command fails.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;

use crate::text;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot run git")]
    #[diagnostic(help("install git"))]
    NoGit(#[source] io::Error),
    #[error("git {command} failed in {}: {reason}", dir.display())]
    Failed {
        command: String,
        dir: PathBuf,
        /// What git said, plain and redacted.
        reason: String,
        code: Option<i32>,
        #[help]
        hint: Option<&'static str>,
    },
    #[error("interrupted")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Why `command` did not start, or did not succeed.
    pub fn of(command: String, dir: &Path, ended: io::Result<Output>) -> Self {
        let (reason, code) = match ended {
            Ok(Output { status, stderr, .. }) => (
                complaint(&stderr).unwrap_or_else(|| status.to_string()),
                status.code(),
            ),
            Err(error) if dir.is_dir() => return Self::NoGit(error),
            Err(error) => (error.to_string(), None),
        };
        Self::Failed {
            command,
            dir: dir.to_owned(),
            reason,
            code,
            hint: None,
        }
    }

    /// Whether git ended with status 1, which is how `check-ignore` and `merge-base` say no.
    pub fn is_no(&self) -> bool {
        matches!(self, Self::Failed { code: Some(1), .. })
    }

    /// Adds advice to a command that ran and failed.
    #[must_use]
    pub fn hinted(mut self, advice: &'static str) -> Self {
        if let Self::Failed { hint, .. } = &mut self {
            *hint = Some(advice);
        }
        self
    }
}

/// The line that says most: why a push was rejected, or else git's first error.
fn complaint(stderr: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(stderr);
    let starting = |starts: &[&str]| {
        let mut lines = text.lines();
        lines.find_map(|line| starts.iter().find_map(|start| line.strip_prefix(start)))
    };
    let line = starting(&[" ! "]).or(starting(&["fatal: ", "error: "]));
    Some(text::redact(&text::plain(line.or(text.lines().next())?)))
}

//! What the latest `run` or `test` says of itself in its lock file.
//!
//! Until a command has saved a record, the one in the workspace is an earlier command's. The notice
//! keeps the dashboard from taking that for the new one's, also after a refusal or a kill.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::{HeldDir, RunDir};
use crate::skill::error::Error;
use crate::text;

#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub started: Timestamp,
    pub input: PathBuf,
    /// Whether the record is this command's.
    pub has_begun: bool,
    /// The error that ended it, unless that was an interruption.
    pub cause: Option<String>,
    pub hint: Option<String>,
}

/// A notice, and the directory whose lock file holds it.
pub(super) struct HeldNotice {
    notice: Notice,
    dir: HeldDir,
}

impl Notice {
    pub fn read(dir: &RunDir) -> Option<Self> {
        serde_json::from_str(&dir.signature()?).ok()
    }
}

impl HeldNotice {
    pub fn on(dir: HeldDir, input: &Path) -> Self {
        let notice = Notice {
            started: Timestamp::now(),
            input: std::path::absolute(input).unwrap_or_else(|_| input.to_owned()),
            has_begun: false,
            cause: None,
            hint: None,
        };
        let mut posted = Self { notice, dir };
        posted.sign();
        posted
    }

    pub fn begin(&mut self) {
        self.notice.has_begun = true;
        self.sign();
    }

    pub fn fail(&mut self, error: &Error) {
        self.notice.cause = Some(text::sentence(error));
        self.notice.hint = miette::Diagnostic::help(error).map(|hint| hint.to_string());
        self.sign();
    }

    /// Writes the notice. A failure is no reason to stop, or to hide another error.
    fn sign(&mut self) {
        if let Ok(text) = serde_json::to_string(&self.notice) {
            let _ = self.dir.sign(&text);
        }
    }
}

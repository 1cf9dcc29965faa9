//! One thing that `doctor` has to say about this host.

use std::path::Path;

use miette::Diagnostic;
use serde::Serialize;

use super::Error;
use crate::hardware::{self, Bytes};

const GIB: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub topic: String,
    pub level: Level,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Jobs run, but something is slow, weaker or at risk.
    Warning,
    /// Jobs will not run.
    Problem,
}

impl Finding {
    pub fn ok(topic: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            topic: topic.into(),
            level: Level::Ok,
            detail: detail.into(),
            remedy: None,
        }
    }

    pub fn warning(
        topic: impl Into<String>,
        detail: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            level: Level::Warning,
            remedy: Some(remedy.into()),
            ..Self::ok(topic, detail)
        }
    }

    pub fn problem(
        topic: impl Into<String>,
        detail: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            level: Level::Problem,
            ..Self::warning(topic, detail, remedy)
        }
    }

    pub(super) fn of(topic: &str, error: &Error) -> Self {
        // `doctor` is what those errors recommend.
        let help = error
            .help()
            .filter(|_| !matches!(error, Error::Podman { .. }));
        let remedy = help.map_or("`podman info` has to work".into(), |help| help.to_string());
        Self::problem(topic, error.to_string(), remedy)
    }

    /// This finding as no more than a warning, where jobs can do without what it concerns.
    pub(super) fn tolerated(self) -> Self {
        let level = self.level.min(Level::Warning);
        Self { level, ..self }
    }

    /// The room that builds have in `dir`, which need not exist yet.
    pub(super) fn disk(dir: &Path) -> Self {
        let place = dir.display();
        let Some(Bytes(free)) = hardware::free_disk(dir) else {
            let detail = format!("cannot tell how much room {place} has");
            return Self::warning("disk", detail, "check that it can be read");
        };
        let detail = format!("{} free in {place}", Bytes(free));
        let remedy = "make room, for example with `spack-agent cache prune`";
        if free < 2 * GIB {
            Self::problem("disk", detail, remedy)
        } else if free < 10 * GIB {
            Self::warning("disk", detail, remedy)
        } else {
            Self::ok("disk", detail)
        }
    }
}

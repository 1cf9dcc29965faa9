//! Why a task left no result.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::commands::Listed;

#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum Loss {
    #[error("its Slurm task timed out")]
    #[diagnostic(help("give a longer --time, and add --resume"))]
    TimedOut,
    #[error("Slurm killed its task for lack of memory")]
    #[diagnostic(help("give more --memory"))]
    OutOfMemory,
    #[error("its Slurm task was lost: {how}")]
    #[diagnostic(help("--resume submits only what is missing; the task's log is {}", log.display()))]
    Lost { how: String, log: PathBuf },
    #[error("its Slurm task was lost before it could write in {}", .0.display())]
    #[diagnostic(help("every node has to see that directory, at the same path"))]
    Unseen(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Fault(Fault),
}

/// Why a node could not do the work.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, miette::Diagnostic)]
#[error("on {node}: {message}")]
pub struct Fault {
    pub(super) node: String,
    pub(super) message: String,
    #[help]
    pub(super) hint: Option<String>,
}

impl Loss {
    /// Reads the cause from the queue, or else from the task's log, since Slurm forgets a job
    /// within minutes.
    pub(super) fn of(listed: Option<&Listed>, log: &Path) -> Self {
        let text = std::fs::read(log).ok();
        let text = text.as_deref().map(String::from_utf8_lossy);
        let says = |words| text.as_ref().is_some_and(|text| text.contains(words));
        let lost = |how: &str| Self::Lost {
            how: how.to_owned(),
            log: log.to_owned(),
        };
        match listed.map_or("", |listed| &listed.state) {
            "TIMEOUT" | "DEADLINE" => Self::TimedOut,
            "OUT_OF_MEMORY" => Self::OutOfMemory,
            "" if says("DUE TO TIME LIMIT") => Self::TimedOut,
            "" if says("oom-kill event") || says("oom_kill event") => Self::OutOfMemory,
            "NODE_FAIL" | "BOOT_FAIL" => lost("its node failed"),
            "" if says("DUE TO NODE FAILURE") => lost("its node failed"),
            "PREEMPTED" => lost("it was preempted"),
            "" if says("DUE TO PREEMPTION") => lost("it was preempted"),
            "CANCELLED" => lost("it was cancelled"),
            "" if says("CANCELLED AT") => lost("it was cancelled"),
            "" if text.is_none() => lost("it never started"),
            _ if text.is_none() => Self::Unseen(log.parent().unwrap_or(log).to_owned()),
            _ => lost("it ended without a result"),
        }
    }

    /// Whether the same task might end better another time.
    pub(super) fn may_pass(&self) -> bool {
        !matches!(self, Self::OutOfMemory | Self::Fault(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn why(state: &str, said: Option<&str>) -> String {
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("log");
        said.inspect(|text| std::fs::write(&log, text).unwrap());
        let listed = Listed {
            state: state.into(),
            reason: String::new(),
        };
        Loss::of(Some(&listed).filter(|_| !state.is_empty()), &log).to_string()
    }

    #[test]
    fn the_queue_or_else_the_log_says_what_happened() {
        let ended = "slurmstepd-a: error: *** JOB 7 ON a CANCELLED AT 2026-01-01T00:00:00";
        let late = format!("{ended} DUE TO TIME LIMIT ***");
        for (state, said, expected) in [
            ("TIMEOUT", Some(""), "timed out"),
            ("", Some(&*late), "timed out"),
            ("", Some(ended), "it was cancelled"),
            (
                "",
                Some("Detected 1 oom_kill event in StepId=7.batch"),
                "lack of memory",
            ),
            ("NODE_FAIL", None, "its node failed"),
            ("FAILED", Some(""), "without a result"),
            ("FAILED", None, "before it could write in"),
            ("", None, "it never started"),
        ] {
            assert!(why(state, said).contains(expected), "{state} {said:?}");
        }
    }
}

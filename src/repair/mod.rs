//! The plan → verify loop: its session, its planners, and the guard on their edits.

pub mod agent;
mod controller;
mod decision;
pub mod guard;
mod outside;
pub mod release;
pub mod rules;
pub mod session;
pub mod update;

use std::path::PathBuf;

pub use controller::{Mode, Options, concretize, run};
pub use outside::{Judgement, judge_log, reset};

use crate::{files, runner, spack};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the session in {} is in use by {holder}", dir.display())]
    #[diagnostic(help("wait for it or stop it; `spack-agent status` shows how far it is"))]
    Busy { dir: PathBuf, holder: String },
    #[error("there is no session in {}", .0.display())]
    #[diagnostic(help("`spack-agent run` starts one"))]
    NoSession(PathBuf),
    #[error("cannot open the session")]
    #[diagnostic(help("`spack-agent run` starts a fresh one, and keeps this one's files"))]
    DamagedSession(#[source] files::Error),
    #[error("the session in {} was not written by this program, or is damaged", .0.display())]
    #[diagnostic(help("`spack-agent run` starts a fresh one, and keeps this one for good"))]
    ForeignSession(PathBuf),
    #[error("cannot resume: {setting} was {was}, and is now {now}")]
    #[diagnostic(help("change it back, or start a fresh session with `spack-agent run`"))]
    SettingChanged {
        setting: String,
        was: String,
        now: String,
    },
    #[error("the agent changed what it may not: {files}")]
    #[diagnostic(help(
        "the host backend cannot prevent that, and nothing there was reverted; \
         look at these files, then continue with `spack-agent run --resume`"
    ))]
    Breach { files: String },
    #[error("the agent would get the GitHub token, from {0}, along with strangers' text")]
    #[diagnostic(help("give the agent a token of its own, which cannot push"))]
    TokenAtRisk(String),
    #[error("the agent failed: {reason}")]
    AgentFailed {
        reason: String,
        #[help]
        hint: String,
    },
    #[error("the host, not the recipe, stopped the {phase} phase ({category}): {cause}")]
    HostFault {
        phase: spack::Phase,
        category: crate::diagnosis::Category,
        cause: String,
        #[help]
        hint: String,
    },
    /// There is no release of the kind that was asked for, or it is not known which is meant.
    #[error("{problem}")]
    NoVersion {
        problem: String,
        #[help]
        hint: String,
    },
    #[error("{0} is being updated by another command")]
    #[diagnostic(help("wait for it or stop it; `spack-agent status {0}` shows how far it is"))]
    BeingUpdated(String),
    #[error("the task on Slurm came to no verdict: {cause}")]
    Task {
        cause: String,
        #[help]
        hint: Option<String>,
    },
    #[error("the last attempt has no one log to judge")]
    #[diagnostic(help("name one: `spack-agent result LOG`"))]
    NoLog,
    #[error("job {0} of this session is still running, so its log is not finished")]
    #[diagnostic(help("`spack-agent run --resume` adopts it"))]
    StillRunning(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Agent(#[from] agent::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Spack(#[from] spack::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(#[from] runner::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

impl Error {
    fn damaged(path: PathBuf, reason: &str) -> Self {
        let reason = reason.to_owned();
        Self::DamagedSession(files::Error::Damaged { path, reason })
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Appends those of `items` that `list` does not have yet.
fn add_new(list: &mut Vec<String>, items: impl IntoIterator<Item = String>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

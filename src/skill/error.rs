//! Why a command on a skill could not do its work. Missing events are a result, not an error.

use std::path::{Path, PathBuf};

use super::Field;
use crate::files;
use crate::git::upstream;
use crate::runner::{self, slurm};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(#[from] runner::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Upstream(#[from] upstream::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Slurm(#[from] slurm::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Task(#[from] slurm::Loss),
    #[error("this run's shards are with Slurm")]
    #[diagnostic(help("add `--executor slurm` to go on with them, or --fresh to cancel them"))]
    OnSlurm,
    #[error("interrupted")]
    #[diagnostic(help("to go on, give the same command again"))]
    Cancelled,
    #[error("interrupted")]
    #[diagnostic(help(
        "{done} of {total} shards have finished, and are kept; to go on, give the same command \
         again{}",
        if *was_fresh { ", without --fresh" } else { "" }
    ))]
    Interrupted {
        done: usize,
        total: usize,
        was_fresh: bool,
    },
    #[error("{} is left alone, since {reason}", path.display())]
    #[diagnostic(help("name another file with {flag}, or add --force to replace it"))]
    Occupied {
        path: PathBuf,
        flag: &'static str,
        reason: String,
    },
    #[error("{} holds no setting, so the defaults would decide the physics", .0.display())]
    #[diagnostic(help(
        "write your settings into it; `plan` without --base-config takes the defaults"
    ))]
    Empty(PathBuf),
    #[error("the last run may be unfinished, and its record cannot be read")]
    #[diagnostic(help("--fresh discards it"))]
    DamagedRun(#[source] files::Error),
    #[error("the skill {skill} is broken:{}", list(problems))]
    #[diagnostic(help(
        "`pkg-assistant skill schema` describes skill.yaml, and docs/skill-format.md the rest"
    ))]
    Broken {
        skill: String,
        problems: Vec<String>,
    },
    #[error("the package cannot use the GPU: {cause}")]
    #[diagnostic(help(
        "install a driver that is recent enough for the CUDA in the skill's image, and give \
         the command again; or add `--gpus none --fresh`. The log is {}",
        log.display()
    ))]
    GpuUnusable { cause: String, log: PathBuf },
    #[error("cannot use {}: {reason}", path.display())]
    Unusable { path: PathBuf, reason: String },
    #[error("the {helper} failed: {reason}")]
    #[diagnostic(help("its whole output is in {}", log.display()))]
    Helper {
        helper: &'static str,
        reason: String,
        log: PathBuf,
    },
    #[error("{} cannot be run with this configuration:{}", input.display(), list(problems))]
    Input {
        input: PathBuf,
        problems: Vec<String>,
    },
    #[error("cannot start {program}: {reason}")]
    #[diagnostic(help(
        "check the skill's `command`, and that its image or this host has that program"
    ))]
    Start { program: String, reason: String },
    #[error("cannot change `{field}`: {reason}")]
    Edit { field: Field, reason: String },
    #[error("there is no run to resume in {}", .0.display())]
    #[diagnostic(help("leave out --resume, or name the run's --workspace"))]
    NoRun(PathBuf),
    #[error("cannot continue the last run, since it began with something else:{}", list(.0))]
    #[diagnostic(help(
        "undo the change to go on with it, use another --workspace, or discard it with --fresh"
    ))]
    Changed(Vec<String>),
    #[error("{} changed while shards were running, so their results are not used", .0.display())]
    #[diagnostic(help(
        "undo the change and give the command again, which keeps the shards that had finished; or \
         discard them with --fresh"
    ))]
    SourceChanged(PathBuf),
    /// Any other reason why a command cannot be done as it was given.
    #[error("{problem}")]
    #[diagnostic(help("{hint}"))]
    Refused { problem: String, hint: String },
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn refused(problem: String, hint: impl Into<String>) -> Self {
        let hint = hint.into();
        Self::Refused { problem, hint }
    }

    pub(super) fn occupied(path: &Path, flag: &'static str, reason: &impl ToString) -> Self {
        Self::Occupied {
            path: path.to_owned(),
            flag,
            reason: reason.to_string(),
        }
    }

    pub(super) fn edit(field: &Field, reason: String) -> Self {
        let field = field.clone();
        Self::Edit { field, reason }
    }

    pub(super) fn unusable(path: impl Into<PathBuf>, reason: impl Into<String>) -> Self {
        Self::Unusable {
            path: path.into(),
            reason: reason.into(),
        }
    }
}

/// The end of a message: one item continues the sentence, and several get a line each.
fn list(items: &[String]) -> String {
    match items {
        [one] => format!(" {one}"),
        _ => format!("\n  - {}", items.join("\n  - ")),
    }
}

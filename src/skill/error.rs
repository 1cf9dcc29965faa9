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
    #[error("{} is left alone, since {reason}", path.display())]
    #[diagnostic(help(
        "name it as --base-config to keep its values, name another file with --config-out, or add \
         --force to replace it"
    ))]
    Configured { path: PathBuf, reason: String },
    #[error("{} holds no setting, so the defaults would decide the physics", .0.display())]
    #[diagnostic(help(
        "write your settings into it; `plan` without --base-config takes the defaults"
    ))]
    Empty(PathBuf),
    #[error("the last run may be unfinished, and its record cannot be read")]
    #[diagnostic(help("--fresh discards it"))]
    DamagedRun(#[source] files::Error),
    #[error("there is no skill named {name:?}")]
    #[diagnostic(help("the skills are {}; --skills-dir adds a directory of others", known.join(", ")))]
    UnknownSkill { name: String, known: Vec<String> },
    #[error("the skill {skill} is broken:{}", list(problems))]
    #[diagnostic(help(
        "`pkg-assistant skill schema` describes skill.yaml, and docs/skill-format.md the rest"
    ))]
    Broken {
        skill: String,
        problems: Vec<String>,
    },
    #[error("{0:?} cannot be the name of a skill")]
    #[diagnostic(help("use lower-case letters, digits, `-` and `_`, and begin with a letter"))]
    BadName(String),
    #[error("{} exists already", .0.display())]
    #[diagnostic(help("remove it, or choose another place"))]
    Exists(PathBuf),
    #[error("the skill {skill} has no {what}")]
    #[diagnostic(help("{remedy}"))]
    Lacks {
        skill: String,
        what: &'static str,
        remedy: &'static str,
    },
    #[error("a sample cannot have {0} events")]
    #[diagnostic(help("ask for {} at most", super::events::MOST))]
    LargeSample(u64),
    #[error("the skill {0} needs a GPU, and none is to be used")]
    #[diagnostic(help("`--gpus all` says why none can be"))]
    NeedsGpu(String),
    #[error("the package cannot use the GPU: {cause}")]
    #[diagnostic(help(
        "install a driver that is recent enough for the CUDA in the skill's image, and give \
         the command again; or add `--gpus none --fresh`. The log is {}",
        log.display()
    ))]
    GpuUnusable { cause: String, log: PathBuf },
    #[error("{} is for {}, but {} was made from {other}", expected.display(), input.display(), result.display())]
    #[diagnostic(help("name the expected events of that input, or a plain list of ids"))]
    OtherInput {
        expected: PathBuf,
        input: PathBuf,
        result: PathBuf,
        other: String,
    },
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
    #[error("{0}")]
    #[diagnostic(help(
        "allow more memory, or leave that event out of the configuration's event list"
    ))]
    TooLarge(String),
    #[error("`{field}` may not be changed")]
    #[diagnostic(help(
        "the skill allows only these fields: {}",
        super::field::listed(allowed)
    ))]
    Forbidden { field: Field, allowed: Vec<Field> },
    #[error("cannot change `{field}`: {reason}")]
    Edit { field: Field, reason: String },
    #[error("there is nothing to apply: {0}")]
    #[diagnostic(help("name a change with --set FIELD=VALUE"))]
    NothingToApply(String),
    #[error("another `{activity}` is at work in {}", dir.display())]
    #[diagnostic(help("wait for it, or give this one another --workspace"))]
    Busy {
        activity: &'static str,
        dir: PathBuf,
    },
    #[error("{} does not hold the events of this log's run", .0.display())]
    #[diagnostic(help("`plan` writes it for an input; --expected names another file"))]
    OtherEvents(PathBuf),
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
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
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

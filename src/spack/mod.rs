//! One verification of a spec: check, solve, build, inspect, expect and script.

pub mod catalog;
mod changes;
mod checkouts;
mod cluster;
pub mod downloads;
pub mod draft;
mod failed_build;
mod graph;
mod inputs;
mod inspection;
mod kit;
mod layout;
mod ledger;
mod locate;
pub mod matrix;
pub mod metadata;
mod origins;
mod outline;
mod paths;
mod private;
mod project;
pub mod proof;
pub mod recipe;
mod repository;
pub mod review;
mod run_folder;
mod spec;
mod stages;
mod tools;
mod verdict;
mod verification;
mod workbench;

use std::path::PathBuf;

pub use changes::{Affected, Changes};
pub use cluster::{Cluster, Submission, perform};
pub use failed_build::FailedBuild;
pub use layout::{Layout, Role};
pub use ledger::forget_store;
pub use locate::locate;
pub use outline::Outline;
pub use project::{Choices, Project, SOLVE_TIMEOUT};
pub use repository::Repository;
pub use run_folder::{RunFolder, remove_abandoned_jobs};
pub use spec::Spec;
pub use stages::{Extras, Preview, Request, WorkFolder, effects, preview, verify};
pub use verdict::judge_script;
pub use verification::{Check, Checks, Failure, Stage, Tests, Verification};
pub use workbench::{Workbench, pull_request_store_volume, store_volume};

use crate::{runner, store};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("interrupted")]
    Cancelled,
    #[error("cannot start the {activity} job: {reason}")]
    #[diagnostic(help("`spack-agent doctor` checks this host"))]
    CouldNotStart { activity: String, reason: String },
    #[error("Spack does not work as it is set up:\n{}", output.trim_end())]
    #[diagnostic(help("check runner.spack_config and the Spack checkout"))]
    Unusable { output: String },
    #[error("the {0} job was stopped from outside, by signal {1}")]
    #[diagnostic(help("nothing is known about the recipe; try again"))]
    Stopped(Stage, i32),
    #[error("Spack finds no {package}, which the {toolchain} toolchain needs")]
    #[diagnostic(help("install it, or choose another runner.toolchain"))]
    NoCompiler {
        package: &'static str,
        toolchain: runner::Toolchain,
    },
    #[error("cannot use {} from the {stage} stage: {reason}", file.display())]
    #[diagnostic(help("this Spack may be too old or too new; see runner.spack_ref"))]
    Report {
        stage: Stage,
        file: PathBuf,
        reason: String,
    },
    #[error("Spack's database in {volume} is damaged: {reason}")]
    #[diagnostic(help("`spack-agent cache prune --stores` removes the stores, to be built again"))]
    DamagedStore { volume: String, reason: String },
    #[error("{} changed during each of {times} verifications in a row", path.display())]
    #[diagnostic(help("it is an input of the build; keep logs and other output outside it"))]
    Restless { path: PathBuf, times: u32 },
    #[error("{} holds no `builtin` package repository", .0.display())]
    #[diagnostic(help("set runner.packages_checkout to a clone of spack-packages"))]
    NoBuiltin(PathBuf),
    #[error("{} is not a Spack checkout: it has no bin/spack", .0.display())]
    #[diagnostic(help("set runner.spack_checkout to a clone of Spack"))]
    NotSpack(PathBuf),
    #[error("the host backend needs {0}, which is not on PATH")]
    #[diagnostic(help("install it, or use runner.backend = \"podman\""))]
    HostTool(&'static str),
    #[error("no command with these specs, options and commits has submitted tasks")]
    #[diagnostic(help("repeat that command exactly, or leave out --resume"))]
    NothingToResume,
    #[error("cannot resume, since something in {} has changed", .0.display())]
    #[diagnostic(help("undo the change, or leave out --resume to start afresh"))]
    CannotResume(PathBuf),
    #[error("{} has changed since the task was submitted", .0.display())]
    #[diagnostic(help("undo the change and add --resume, or run the command afresh"))]
    Outdated(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Path(#[from] paths::PathError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Slurm(#[from] runner::slurm::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Upstream(#[from] store::upstream::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(runner::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

impl From<runner::Error> for Error {
    fn from(error: runner::Error) -> Self {
        if error.is_cancelled() {
            Self::Cancelled
        } else {
            Self::Runner(error)
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

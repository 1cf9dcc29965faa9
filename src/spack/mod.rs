//! Recipes, and a spec's verification: check, concretize, build, inspect, test, expect, script.
//!
//! The modules follow a packager's day, and each imports only those before it: `spec`, `dag_hash`,
//! `result`, `recipe`, `release`, `project`, `scripts`, `toolchain`, `effects`, `environment`,
//! `phase`, `concretize`, `install`, `newer`, `inspect`, `build_cache`, `verify`, `cluster`, `matrix`,
//! `proof`, `task`. Start at [`verify()`].

pub mod build_cache;
mod cluster;
pub mod concretize;
mod dag_hash;
pub mod effects;
pub mod environment;
mod inspect;
pub mod install;
pub mod matrix;
pub mod newer;
mod phase;
mod project;
pub mod proof;
pub mod recipe;
pub mod release;
mod result;
mod scripts;
pub mod spec;
mod task;
#[cfg(test)]
mod tests;
pub mod toolchain;
mod verify;

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

pub use cluster::{Cluster, Submission};
pub use concretize::outline::Outline;
pub use concretize::preview::Preview;
pub use dag_hash::DagHash;
pub use install::failed_build::FailedBuild;
pub use phase::request::{Extras, Request, Until};
pub use project::abandoned::remove_abandoned_jobs;
pub use project::build_cache::{BuildCache, BuildCacheError, Place};
pub use project::{Builtin, Project, Reach, SOLVE_TIMEOUT};
pub use recipe::changes::{Affected, Changes};
pub use recipe::locate::locate;
pub use recipe::repository::Repository;
pub use release::Release;
pub use result::{Check, Checks, Failure, Outcome, Phase, Tests, Verification};
pub use spec::Spec;
pub use task::perform;
pub use toolchain::builder::Builder;
pub use toolchain::layout::{Layout, Role};
pub use toolchain::store::{STORE_PREFIX, forget_store, store_volume};
pub use toolchain::work_dir::WorkDir;
pub use verify::script::judge_script;
pub use verify::{preview, verify};

use crate::git::upstream;
use crate::{diagnosis, files, runner};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    OtherToolchain(#[from] spec::OtherToolchain),
    #[error("interrupted")]
    Cancelled,
    #[error("cannot start the {activity} job: {reason}")]
    #[diagnostic(help("`spack-agent doctor` checks this host"))]
    CouldNotStart { activity: String, reason: String },
    #[error("{spack} does not work as it is set up:\n{}", output.trim_end())]
    #[diagnostic(help("check runner.spack_config and the Spack checkout"))]
    Unusable { spack: String, output: String },
    /// The site lacks what a spec needs, or has it in a form that does not fit.
    #[error("{fault}")]
    #[diagnostic(help("{hint}"))]
    Site { fault: String, hint: String },
    #[error("the {0} job was stopped from outside, by signal {1}")]
    #[diagnostic(help("nothing is known about the recipe; try again"))]
    Stopped(Phase, i32),
    #[error("Spack finds no {package}, which the {toolchain} toolchain needs")]
    #[diagnostic(help("install it, or choose another runner.toolchain"))]
    NoCompiler {
        package: &'static str,
        toolchain: runner::Toolchain,
    },
    #[error("the spec needs a compiler for {language}, and the {toolchain} toolchain has none")]
    #[diagnostic(help("install it, as with image.system_packages in the toolchain's file"))]
    NoLanguage {
        language: &'static str,
        toolchain: runner::Toolchain,
    },
    #[error("the {toolchain} toolchain does not say which {package} it means, of {versions}")]
    #[diagnostic(help("write \"{package}@VERSION\" under [compilers] in the toolchain's file"))]
    SeveralCompilers {
        package: &'static str,
        toolchain: runner::Toolchain,
        versions: String,
    },
    #[error("cannot use {} from the {phase} phase: {reason}", file.display())]
    #[diagnostic(help("this Spack may be too old or too new; see runner.spack_ref"))]
    Report {
        phase: Phase,
        file: PathBuf,
        reason: String,
    },
    #[error("{problem}")]
    Unobtainable {
        problem: String,
        #[help]
        hint: String,
    },
    #[error("{problem}")]
    NoSuchRelease {
        problem: String,
        #[help]
        hint: String,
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
    #[diagnostic(help("install it, or use --backend podman or apptainer"))]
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
    #[error("cannot use {}: its path is not valid UTF-8", .0.display())]
    #[diagnostic(help("rename it; Podman and Spack take paths as text"))]
    NotText(PathBuf),
    #[error("the host backend cannot use {}: {reason} {character:?}", path.display())]
    #[diagnostic(help("{remedy}, or use --backend podman or apptainer"))]
    OnHost {
        path: PathBuf,
        character: char,
        reason: &'static str,
        remedy: &'static str,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Release(#[from] release::Error),
    #[error("cannot verify {}: {problem}", file.display())]
    #[diagnostic(help("correct the environment, or verify a copy without that"))]
    Environment { file: PathBuf, problem: String },
    #[error("the root does not get the graph that it has with the others: {0}")]
    #[diagnostic(help("a recipe may have changed meanwhile; run the command again"))]
    NotShared(String),
    #[error("the binary of {node} in a build cache cannot be installed: {cause}")]
    #[diagnostic(help("push it again with `verify --push`, or do without that cache"))]
    BadBinary { node: String, cause: String },
    #[error("cannot pack it for the build cache: {0}")]
    Unpacked(String),
    #[error("cannot sign with {}: {reason}", key.display())]
    #[diagnostic(help(
        "name a file that `gpg --export-secret-keys KEY` wrote, and put its passphrase in \
         SPACK_AGENT_KEY_PASSPHRASE"
    ))]
    Unsigned { key: PathBuf, reason: String },
    #[error("the build cache in {} is signed, and this push would not be", .0.display())]
    #[diagnostic(help("name a key with --signing-key, or push to another directory"))]
    SignedCache(PathBuf),
    #[error("the packages are in the build cache, but Spack cannot make its index: {0}")]
    Unindexed(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    BuildCache(#[from] BuildCacheError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Slurm(#[from] runner::slurm::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Upstream(#[from] upstream::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(runner::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

impl Error {
    /// For a fault of the site, whose words may come from a job.
    fn site(fault: &str, hint: &str) -> Self {
        let [fault, hint] = [fault, hint].map(|it| crate::text::redact(&crate::text::plain(it)));
        Self::Site { fault, hint }
    }

    /// For a job that failed before it came to any recipe, with the end of its `log`.
    fn unusable(log: &Path) -> Self {
        let output = diagnosis::tail(log, 2000);
        let spack = "Spack".into();
        output.map_or_else(Self::from, |output| Self::Unusable { spack, output })
    }

    /// For a `file` that a phase's job left, and that cannot be used.
    fn report(phase: Phase, file: impl Into<PathBuf>, reason: impl std::fmt::Display) -> Self {
        Self::Report {
            phase,
            file: file.into(),
            reason: reason.to_string(),
        }
    }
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

/// Digests, walks or copies files while the caller's task goes on driving the other verifications.
pub async fn background<T: Send + 'static, E: Into<Error> + Send + 'static>(
    cancel: &CancellationToken,
    work: impl FnOnce() -> std::result::Result<T, E> + Send + 'static,
) -> Result<T> {
    let done = files::background::run(cancel, work).await;
    done.ok_or(Error::Cancelled)?.map_err(Into::into)
}

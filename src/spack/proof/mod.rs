//! Offline proofs: evidence that a spec builds from listed inputs, with no network.
//!
//! A spec is concretized once and its sources are fetched. All that the build may read is then
//! copied into one directory, the [`materials`], and digested. The build sees that directory, an
//! image and an empty store, and nothing else. A bundle is that same directory, so checking one is
//! the same build.

mod check;
mod failure;
pub(super) mod fetch;
mod leftovers;
mod materials;
pub(super) mod offline;
mod prove;
mod record;
mod remote;
mod resource;
mod statement;
mod variation;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use failure::{Failure, Kind};
pub use offline::Isolation;
pub use prove::Order;
pub use record::ProofRecord;
pub use remote::ProofWork;
pub use statement::Statement;

use super::{Builder, Checks, DagHash, Extras, Layout, Request, Spec, WorkDir, matrix};
use crate::files::archive::Difference;
use crate::files::{self, RunDir};
use crate::progress::Progress;
use crate::runner::{self, Backend, ImageId, Limits, Runner, Toolchain, Volume};

/// What a bundle is called in its manifest, and the names of its parts.
const BUNDLE: &str = "proof bundle";
const PROOF: &str = "proof.json";
const LOG: &str = "build.log";
const INPUTS: &str = "inputs";
const IMAGE: &str = "image.tar";
/// Only in a bundle whose toolchain is a user's own.
const TOOLCHAIN: &str = "toolchain.json";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the host backend cannot make or check a proof: it cannot take the network away")]
    #[diagnostic(help("use --backend podman or apptainer"))]
    HostBackend,
    #[error("the build was not isolated: {0}")]
    #[diagnostic(help("look for a setting in containers.conf that adds networks or mounts"))]
    NotIsolated(String),
    #[error("{} changed while the proof was being made", .0.display())]
    #[diagnostic(help("run the command again"))]
    InputChanged(PathBuf),
    #[error("{} cannot be an input of a proof: {reason}", path.display())]
    #[diagnostic(help("a proof takes only files that lie in the checkouts that it is given"))]
    Foreign { path: PathBuf, reason: &'static str },
    #[error("the graph cannot be built: {0}")]
    #[diagnostic(help("make the proof again"))]
    Unusable(String),
    #[error("the proof's image, {0}, is not on this host")]
    #[diagnostic(help(
        "bring it with `spack-agent image export` and `image import`, or make the proof again with \
         --bundle, which carries the image"
    ))]
    NoImage(String),
    #[error("its image was not built or imported here, and Apptainer cannot confine it as root")]
    #[diagnostic(help("check it as an ordinary user, or with --backend podman"))]
    ImageAsRoot,
    #[error("the proof's toolchain, {0}, is not defined on this host")]
    #[diagnostic(help(
        "copy its files into ~/.config/spack-agent/toolchains, or make the proof again with \
         --bundle, which carries the toolchain"
    ))]
    NoToolchain(Toolchain),
    #[error("{} is a proof of type {found}, which this program does not know", path.display())]
    #[diagnostic(help("if spack-agent made it, upgrade spack-agent"))]
    OtherType { path: PathBuf, found: String },
    #[error("{name}: {loss}")]
    #[diagnostic(forward(loss))]
    Lost {
        name: String,
        loss: runner::slurm::Loss,
    },
    #[error("a node wrote {}, and this machine does not see it", .0.display())]
    #[diagnostic(help("name a file on a shared file system"))]
    Unseen(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Spack(super::Error),
}

impl<E: Into<super::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Spack(error.into())
    }
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Verdict {
    Proven {
        #[serde(flatten)]
        facts: Facts,
        proof: PathBuf,
        log: PathBuf,
        bundle: Option<PathBuf>,
        /// Between two builds, if there were two.
        differences: Option<Vec<Difference>>,
        /// What the proof does not show, such as that a URL works.
        #[serde(default)]
        warnings: Vec<String>,
    },
    Failed(Failure),
    /// The proof or an input is not what it was, so nothing was built.
    Altered {
        differences: Vec<Difference>,
    },
    Confirmed {
        #[serde(flatten)]
        facts: Facts,
        /// Files that differ, as the proof says, and as two builds of the check did too.
        unconfirmed: Vec<Difference>,
    },
    /// It builds offline, but does not install the files that the proof lists.
    NotReproduced {
        #[serde(flatten)]
        facts: Facts,
        differences: Vec<Difference>,
    },
}

/// The gist of a statement.
#[derive(Debug, Serialize, Deserialize)]
pub struct Facts {
    pub spec: Spec,
    pub toolchain: Toolchain,
    pub dag_hash: DagHash,
    pub built: Vec<String>,
    pub compilers: BTreeMap<String, String>,
    pub externals: Vec<String>,
    pub sources: usize,
    pub checkouts: Vec<String>,
    pub files: usize,
    #[serde(default)]
    pub checks: Checks,
    pub isolation: Isolation,
}

/// Why the work did not reach its end.
enum Stop {
    NotMet(Box<Verdict>),
    Fault(Error),
}

type Step<T> = std::result::Result<T, Stop>;

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl Verdict {
    fn stop<T>(self) -> Step<T> {
        Err(Stop::NotMet(Box::new(self)))
    }
}

/// Makes and checks proofs. It leaves no job and no volume behind, however it ends.
pub struct Prover<'a> {
    pub runner: &'a Runner,
    /// The run's own directory, where the logs stay.
    pub dir: &'a Path,
    pub limits: Limits,
    pub progress: &'a Progress,
    pub cancel: &'a CancellationToken,
}

impl Prover<'_> {
    /// Fails unless the backend can isolate a build. A command asks before it starts anything.
    pub fn accepts(backend: Backend) -> Result<()> {
        backend.isolates().then_some(()).ok_or(Error::HostBackend)
    }

    /// Does the work, and then removes its jobs, volumes and scratch files.
    async fn tidily(&self, work: impl Future<Output = Step<Verdict>>) -> Result<Verdict> {
        Self::accepts(self.runner.backend())?;
        let ended = work.await;
        let removed = self.remove_jobs_and_volumes().await;
        let tidied = removed.and(files::remove(&self.scratch()).map_err(Error::from));
        match ended {
            Ok(verdict) => tidied.map(|()| verdict),
            Err(Stop::NotMet(verdict)) => tidied.map(|()| *verdict),
            Err(Stop::Fault(error)) => Err(error),
        }
    }

    async fn remove_jobs_and_volumes(&self) -> Result<()> {
        self.runner.remove_own().await?;
        for (owner, volume) in self.runner.scratch_volumes().await? {
            if owner == self.runner.owner() {
                self.runner.remove_volume(&volume).await?;
            }
        }
        Ok(())
    }

    fn scratch(&self) -> PathBuf {
        self.dir.join(RunDir::SCRATCH)
    }

    fn builder(&self, layout: Layout, image: &ImageId, store: Volume) -> Builder {
        Builder {
            runner: self.runner.clone(),
            layout,
            image: image.clone(),
            store,
            gpus: Vec::new(),
            progress: self.progress.clone(),
            cancel: self.cancel.clone(),
        }
    }

    /// A builder on the user's checkouts and downloads, for the concretization and the fetch.
    async fn open(
        &self,
        project: &super::Project,
        toolchain: Toolchain,
        image: &ImageId,
    ) -> std::result::Result<Builder, runner::Error> {
        let store = self.runner.scratch_volume().await?;
        let downloads = self.runner.volume(&project.download_volume).await?;
        let backend = self.runner.backend();
        let layout = Layout::new(
            project.clone(),
            toolchain,
            backend,
            store.clone(),
            downloads,
        );
        Ok(self.builder(layout, image, store))
    }

    /// A request with no recipe to check, no expectations and no script.
    fn request<'a>(&self, spec: &'a Spec, name: &str) -> Request<'a> {
        Request {
            spec,
            recipe: Path::new(""),
            dirs: &[],
            root: None,
            uses: None,
            build_local_source: false,
            expect_files: &[],
            expect_commands: &[],
            script: None,
            extras: Extras::default(),
            comparison: None,
            jobs: matrix::usable_cpus(self.limits),
            work: WorkDir::new(self.dir, name),
            transcript: self.dir.join(format!("{name}.log")),
        }
    }

    /// Does a piece of the host's own work as an activity. `work` also says how it went.
    async fn doing<T>(
        &self,
        activity: &str,
        work: impl Future<Output = Step<(T, String)>>,
    ) -> Step<T> {
        if self.cancel.is_cancelled() {
            return Err(super::Error::Cancelled.into());
        }
        let activity = self.progress.start(activity);
        let done = work.await;
        let detail = done.as_ref().map_or("", |(_, detail)| detail);
        activity.finish(done.is_ok(), detail);
        done.map(|(value, _)| value)
    }

    /// [`super::background`], for work on a `subject` that can fail as a proof does.
    async fn background<S: Clone + Send + 'static, T: Send + 'static>(
        &self,
        subject: &S,
        work: impl FnOnce(&S) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let subject = subject.clone();
        super::background(self.cancel, move || super::Result::Ok(work(&subject))).await?
    }
}

pub fn default_name(package: &str, toolchain: Toolchain) -> PathBuf {
    format!("{package}-{toolchain}.proof.json").into()
}

/// Where the log of a proof's build is kept.
pub fn log_of(proof: &Path) -> PathBuf {
    let name = proof.file_name().unwrap_or_default().to_string_lossy();
    proof.with_file_name(format!("{}.log", name.trim_end_matches(".json")))
}

/// The names of the regular files below a directory.
fn files_in(dir: &Path) -> files::Result<Vec<String>> {
    let entries = files::tree::entries(dir, &[])?.into_iter();
    let files = entries.filter(|(_, found)| found.is_file());
    Ok(files.map(|(path, _)| path.display().to_string()).collect())
}

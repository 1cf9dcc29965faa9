//! What verifications share, and how it is found: the checkouts, the volumes and the limits.

pub mod abandoned;
pub mod paths;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Error, Repository, Result};
use crate::files::{self, Cache};
use crate::git::upstream::{Checkout, Upstream};
use crate::hardware::Bytes;
use crate::progress::Progress;
use crate::runner::{Gpus, Limits, Network};

/// The programs that the phases call on the host, where no image supplies it.
const HOST_TOOLS: [&str; 5] = ["bash", "ruff", "readelf", "ldd", "gcc"];

/// The default time for a check and a concretization: ample for the largest graphs, with the first
/// index of a repository on top.
pub const SOLVE_TIMEOUT: Duration = Duration::from_mins(15);

/// What a verification without a memory limit is taken to need.
pub const MEMORY_PER_CELL: Bytes = Bytes(2 << 30);

/// What the user chose, in a file or with flags. Paths are canonical.
#[derive(Clone, Debug)]
pub struct Choices {
    pub source: PathBuf,
    /// The checkout that holds `repository`.
    pub packages: PathBuf,
    pub repository: Repository,
    /// Set with the host backend only.
    pub host_spack: Option<PathBuf>,
    pub spack_ref: Option<String>,
    pub spack_checkout: Option<PathBuf>,
    pub packages_checkout: Option<PathBuf>,
    pub site: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub download_volume: String,
    pub network: Network,
    pub limits: Limits,
    pub gpus: Gpus,
    /// The time limit for the check and the concretization together.
    pub solve_timeout: Duration,
}

/// The checkouts and settings that verifications share. Paths are the host's, and canonical.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    pub source: PathBuf,
    pub packages: Checkout,
    pub repository: Repository,
    /// `None` when `repository` is `builtin` itself.
    pub builtin: Option<Builtin>,
    pub spack: Checkout,
    /// With the host backend, the launcher that the user named.
    pub host_spack: Option<PathBuf>,
    pub compiler_wrapper: Option<Checkout>,
    /// The recipes are a stranger's, so all that their jobs write is thrown away.
    pub is_pull_request: bool,
    /// The commit that a change to the recipes is measured from, in place of `HEAD`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    pub site: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub cache: Cache,
    pub download_volume: String,
    pub network: Network,
    pub limits: Limits,
    pub gpus: Gpus,
    /// The time limit for the check and the concretization together.
    pub solve_timeout: Duration,
}

/// The spack-packages checkout behind a repository of the user's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Builtin {
    pub checkout: Checkout,
    pub repository: Repository,
}

impl Project {
    /// Finds the checkouts, and clones those that are missing if that is allowed.
    pub async fn obtain(
        choices: Choices,
        cache: &Cache,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let spack = if let Some(launcher) = &choices.host_spack {
            if let Some(tool) = HOST_TOOLS.iter().find(|tool| which::which(tool).is_err()) {
                return Err(Error::HostTool(tool));
            }
            if choices.spack_ref.is_some() {
                progress.warn("the host backend runs its own Spack, and ignores runner.spack_ref");
            }
            Checkout::open(launcher.ancestors().nth(2).unwrap_or(launcher))?
        } else {
            let own = choices.spack_checkout.as_deref();
            let reference = choices.spack_ref.as_deref();
            let spack = Upstream::Spack.obtain(cache, own, reference, progress, cancel);
            let spack = spack.await?;
            if !spack.path.join("bin/spack").is_file() {
                return Err(Error::NotSpack(spack.path));
            }
            spack
        };
        let builtin = if choices.repository.needs_builtin() {
            let own = choices.packages_checkout.as_deref();
            let checkout = Upstream::SpackPackages.obtain(cache, own, None, progress, cancel);
            Some(Builtin::find_in(checkout.await?)?)
        } else {
            None
        };
        let project = Self {
            source: choices.source,
            packages: Checkout::open(&choices.packages)?,
            repository: choices.repository,
            builtin,
            spack,
            host_spack: choices.host_spack,
            compiler_wrapper: Upstream::CompilerWrapper.cached(cache),
            is_pull_request: false,
            base: None,
            site: choices.site,
            state_dir: choices.state_dir,
            cache: cache.clone(),
            download_volume: choices.download_volume,
            network: choices.network,
            limits: choices.limits,
            gpus: choices.gpus,
            solve_timeout: choices.solve_timeout,
        };
        let (spack, recipes) = (&project.spack, project.repository.root.display());
        tracing::debug!(spack = %spack.path.display(), commit = ?spack.commit, %recipes, "project");
        paths::check(&project)?;
        Ok(project)
    }

    /// Whether jobs have a network, and the user has not forbidden downloads.
    pub fn is_online(&self) -> bool {
        self.network != Network::None && !files::offline()
    }

    pub fn builtin_repository(&self) -> &Repository {
        let behind = self.builtin.as_ref();
        behind.map_or(&self.repository, |builtin| &builtin.repository)
    }
}

impl Builtin {
    fn find_in(checkout: Checkout) -> Result<Self> {
        let roots = Repository::find_in(&checkout.path);
        let mut repositories = roots.iter().filter_map(|root| Repository::open(root).ok());
        match repositories.find(|repository| !repository.needs_builtin()) {
            Some(repository) => Ok(Self {
                checkout,
                repository,
            }),
            None => Err(Error::NoBuiltin(checkout.path)),
        }
    }
}

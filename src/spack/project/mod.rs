//! What verifications share: the checkouts, the volumes and the limits.

pub mod abandoned;
pub mod build_cache;
pub mod paths;

use std::ops::Not;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::build_cache::BuildCache;
use super::{Error, Release, Repository, Result};
use crate::files::{self, Cache, Digest};
use crate::git::upstream::Checkout;
use crate::hardware::Bytes;
use crate::runner::{Gpus, Limits, Network, ReadyMade};

/// The programs that the phases call on the host, where no image supplies it.
const HOST_TOOLS: [&str; 5] = ["bash", "ruff", "readelf", "ldd", "gcc"];

/// The default time for a check and a concretization: ample for the largest graphs, with the first
/// index of a repository on top.
pub const SOLVE_TIMEOUT: Duration = Duration::from_mins(15);

/// What a verification without a memory limit is taken to need.
pub const MEMORY_PER_CELL: Bytes = Bytes(2 << 30);

/// The checkouts and settings that verifications share. Paths are the host's, and canonical.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    pub source: PathBuf,
    pub packages: Checkout,
    pub repository: Repository,
    /// `None` when `repository` is `builtin` itself.
    pub builtin: Option<Builtin>,
    pub spack: Checkout,
    /// `None` if that Spack does not say which it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// With the host backend, the launcher that the user named.
    pub host_spack: Option<PathBuf>,
    pub compiler_wrapper: Option<Checkout>,
    /// The recipes are a stranger's, so all that their jobs write is thrown away.
    pub is_pull_request: bool,
    /// The commit that a change to the recipes is measured from, in place of `HEAD`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    pub site: Option<PathBuf>,
    /// The site's trees, as the user named them. [`Self::trees`] gives those that jobs get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub externals: Vec<ReadyMade>,
    #[serde(default, skip_serializing_if = "Reach::is_empty")]
    pub environment: Reach,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build_cache: Option<BuildCache>,
    /// What passes is packed for a build cache, and so is built with long prefixes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_for_push: bool,
    /// The file of the secret key that signs a push. It stays on the submitter's side.
    #[serde(skip)]
    pub signing_key: Option<PathBuf>,
    /// In a campaign, the records of the nodes that have failed, and are not built again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken_nodes: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub cache: Cache,
    pub download_volume: String,
    pub network: Network,
    pub limits: Limits,
    pub gpus: Gpus,
    /// The time limit for the check and the concretization together.
    pub solve_timeout: Duration,
}

/// The directories that an environment adds to what jobs see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reach {
    /// From the highest priority to the lowest.
    pub repositories: Vec<Repository>,
    pub mirrors: Vec<PathBuf>,
    /// A digest of all that it says of mirrors, which decides whose binaries are trusted.
    #[serde(default)]
    pub mirror_settings: Option<Digest>,
}

impl Reach {
    fn is_empty(&self) -> bool {
        self.repositories.is_empty() && self.mirror_settings.is_none()
    }
}

/// The spack-packages checkout behind a repository of the user's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Builtin {
    pub checkout: Checkout,
    pub repository: Repository,
}

impl Project {
    /// Fails if its Spack is none or unsupported, or if the host lacks a program that phases call.
    pub fn check_spack(&self) -> Result<()> {
        let (spack, recipes) = (&self.spack, self.repository.root.display());
        tracing::debug!(spack = %spack.path.display(), commit = ?spack.commit, version = self.spack_version(), %recipes, "project");
        if self.host_spack.is_some() {
            if let Some(tool) = HOST_TOOLS.iter().find(|tool| which::which(tool).is_err()) {
                return Err(Error::HostTool(tool));
            }
        } else if !spack.path.join("bin/spack").is_file() {
            return Err(Error::NotSpack(spack.path.clone()));
        }
        if let Some(release) = &self.release {
            release.check()?;
            release.check_reads(&self.repository)?;
            release.check_reads(self.builtin_repository())?;
        }
        Ok(())
    }

    pub fn spack_version(&self) -> Option<&str> {
        self.release.as_ref().map(|it| it.version.as_str())
    }

    /// What tells its Spack from another at the same path. An unpacked release has no commit.
    pub fn spack_identity(&self) -> Option<&str> {
        self.spack.commit.as_deref().or(self.spack_version())
    }

    /// Its Spack, if the scripts are not tested with that one.
    pub fn untested_release(&self) -> Option<&Release> {
        (self.release.as_ref()).filter(|it| !it.is_tested(self.spack.commit.as_deref()))
    }

    /// The trees that jobs see. A site's software may be licensed, so a stranger's recipe sees none.
    pub fn trees(&self) -> &[PathBuf] {
        if self.is_pull_request {
            &[]
        } else {
            &self.mounts
        }
    }

    /// Whether jobs have a network, and the user has not forbidden downloads.
    pub fn is_online(&self) -> bool {
        self.network != Network::None && !files::offline()
    }

    /// The package repositories, in the order that Spack searches them.
    pub fn repositories(&self) -> Vec<Repository> {
        let mut repositories = vec![self.repository.clone()];
        repositories.extend(self.builtin.iter().map(|it| it.repository.clone()));
        repositories
    }

    pub fn builtin_repository(&self) -> &Repository {
        let behind = self.builtin.as_ref();
        behind.map_or(&self.repository, |builtin| &builtin.repository)
    }
}

impl Builtin {
    pub fn find_in(checkout: Checkout) -> Result<Self> {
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

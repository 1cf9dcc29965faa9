//! What to run, and how it ended. Plain data that every backend understands.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::gpus::{self, Gpu};
use crate::files::Digest;
use crate::hardware::Bytes;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// What progress calls it, such as `build`.
    pub activity: String,
    /// A name that is unique among its owner's jobs, such as `03/gcc/build`.
    pub name: String,
    /// A digest of whatever the job reads that its other fields do not show.
    pub inputs: Option<Digest>,
    /// Facts for other processes that find the job running.
    pub labels: BTreeMap<String, String>,
    pub image: ImageId,
    pub argv: Vec<String>,
    /// The working directory, as the job sees it; see [`Mount::path_in`].
    pub workdir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Variables that are never written to a file, a label or a log.
    #[serde(skip)]
    pub secrets: BTreeMap<String, secrecy::SecretString>,
    pub mounts: Vec<Mount>,
    /// With a read-only root, only the mounts and `/tmp` can be written.
    pub read_only_root: bool,
    pub network: Network,
    pub limits: Limits,
    /// The only GPUs that the job sees.
    #[serde(serialize_with = "gpus::identify", skip_deserializing)]
    pub gpus: Vec<Gpu>,
    pub timeout: Option<Duration>,
    /// A file on the host to read as standard input.
    pub stdin: Option<PathBuf>,
    /// The file on the host that gets both output streams. Keep it outside writable mounts.
    pub log: PathBuf,
}

impl Job {
    /// A job with no command, mount, network, variable or limit.
    pub fn new(activity: &str, name: String, image: ImageId, log: PathBuf) -> Self {
        Self {
            activity: activity.into(),
            name,
            inputs: None,
            labels: BTreeMap::new(),
            image,
            argv: Vec::new(),
            workdir: "/".into(),
            env: BTreeMap::new(),
            secrets: BTreeMap::new(),
            mounts: Vec::new(),
            read_only_root: false,
            network: Network::None,
            limits: Limits::default(),
            gpus: Vec::new(),
            timeout: None,
            stdin: None,
            log,
        }
    }

    /// The volumes that it mounts.
    pub(super) fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.mounts.iter().filter_map(|mount| match &mount.source {
            Source::Volume(volume) => Some(volume),
            _ => None,
        })
    }
}

/// An image's id. The host backend has the single image [`ImageId::host`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageId(pub(super) String);

impl ImageId {
    pub fn host() -> Self {
        Self("host".into())
    }

    /// The digest of the image's configuration, which is what an id is.
    pub(super) fn digest(&self) -> Option<Digest> {
        Digest::try_from(self.0.clone()).ok()
    }
}

impl fmt::Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: Source,
    /// The role's path in a container, such as `/workspace/source`.
    pub target: PathBuf,
    pub access: Access,
}

impl Mount {
    pub fn new(source: Source, target: impl Into<PathBuf>, access: Access) -> Self {
        let target = target.into();
        Self {
            source,
            target,
            access,
        }
    }

    pub fn path(source: impl Into<PathBuf>, target: impl Into<PathBuf>, access: Access) -> Self {
        Self::new(Source::Path(source.into()), target, access)
    }

    /// Where a job finds this mount. A backend that does not isolate mounts nothing.
    pub fn path_in(&self, backend: Backend) -> PathBuf {
        if backend.isolates() {
            self.target.clone()
        } else {
            self.host_path()
        }
    }

    /// Where its files are on this machine.
    pub fn host_path(&self) -> PathBuf {
        match &self.source {
            Source::Path(path) | Source::Hidden(path) => path.clone(),
            Source::Volume(volume) => volume.dir.clone(),
            Source::Empty => self.target.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A directory, file or socket on the host.
    Path(PathBuf),
    Volume(Volume),
    /// An empty directory that hides what is below it, and vanishes with the job.
    Empty,
    /// A file or directory on the host, which lies in another mount and is covered there.
    Hidden(PathBuf),
}

impl Source {
    /// Whether it only keeps something from sight.
    pub fn is_cover(&self) -> bool {
        matches!(self, Self::Empty | Self::Hidden(_))
    }
}

/// A named volume that exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    /// Its name, with `SPACK_AGENT_VOLUME_PREFIX` already in front.
    pub name: String,
    /// Where its files are on the host.
    #[serde(rename = "folder")]
    pub dir: PathBuf,
}

/// What a job may do to a mount. The host backend enforces none of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadOnly,
    ReadWrite,
    /// Writable, but the changes are thrown away.
    Overlay,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    /// Podman's own choice, or `slirp4netns` where that does not work. Apptainer has the host's.
    #[default]
    Default,
    None,
    Host,
    Bridge,
    Slirp4netns,
    Pasta,
    /// A bridge network made with `podman network create`.
    #[serde(untagged)]
    #[strum(serialize = "bridge")]
    Named(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub cpus: Option<f64>,
    pub memory: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    pub wall_time: Duration,
    pub peak_memory: Option<Bytes>,
    /// Limits that the host ignored, and the like. They have been shown already.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    /// The job failed, and the kernel had killed one of its processes for memory.
    OutOfMemory,
    TimedOut,
    Cancelled,
    CouldNotStart(String),
}

/// What is known outside a container about its network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkRecord {
    /// The backend that made the container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backend: Backend,
    pub mode: String,
    /// The addresses that the container was given.
    pub addresses: Vec<String>,
}

impl NetworkRecord {
    /// Who has made the record. Apptainer keeps none, so the runner asks the kernel.
    pub fn witness(&self) -> &'static str {
        match self.backend {
            Backend::Podman => "Podman",
            Backend::Apptainer | Backend::Host => "the host",
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

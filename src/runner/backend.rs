//! The backends, and what each can do. Other modules ask these questions and name no backend.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::files::Cache;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Backend {
    #[default]
    Podman,
    /// Runs the images that Podman built, with no root, service or subuid range.
    Apptainer,
    /// A process group on this machine, with no isolation.
    Host,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Podman, Self::Apptainer, Self::Host];

    /// The backend of containers that is installed, for work whose user has named none.
    pub fn at_hand() -> Self {
        if Self::Podman.is_installed() {
            return Self::Podman;
        }
        Self::Apptainer
    }

    /// The backend for work that has to be isolated, when the user's jobs run on this one.
    #[must_use]
    pub fn for_isolation(self) -> Self {
        match self {
            Self::Apptainer => self,
            Self::Podman | Self::Host => Self::at_hand(),
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether a job sees only its mounts, each at its target, and has its own home and network.
    pub fn isolates(self) -> bool {
        self != Self::Host
    }

    /// Whether jobs run in images, so that the compilers and tools of an image id never change.
    pub fn uses_images(self) -> bool {
        self != Self::Host
    }

    /// Whether jobs run this machine's own Spack, and not a checkout that is mounted for them.
    pub fn uses_host_spack(self) -> bool {
        self == Self::Host
    }

    /// Whether it applies a job's CPU and memory limits, where the machine lets it.
    pub fn enforces_limits(self) -> bool {
        self != Self::Host
    }

    /// Whether what a job writes to an overlay mount is thrown away.
    pub fn has_overlays(self) -> bool {
        self != Self::Host
    }

    /// Whether its volumes are directories in the cache, which a cluster's nodes see too.
    pub fn keeps_volumes_in_cache(self) -> bool {
        self != Self::Podman
    }

    /// Whether a job that has a network can have one of its own, apart from the host's loopback.
    pub fn has_networks(self) -> bool {
        self == Self::Podman
    }

    /// Whether this machine may have jobs of it, which is known without starting it.
    pub fn may_have_jobs(self, cache: &Cache) -> bool {
        fs::read_dir(self.jobs_in(cache)).is_ok_and(|mut all| all.next().is_some())
    }

    /// The directory that has one for each of its jobs.
    pub(super) fn jobs_in(self, cache: &Cache) -> PathBuf {
        // Machines that share a home directory do not share process ids.
        let machine = nix::unistd::gethostname().unwrap_or_default();
        match self {
            Self::Podman => cache.join("jobs/podman"),
            Self::Apptainer => cache.join("apptainer/jobs").join(machine),
            Self::Host => cache.join("jobs/host").join(machine),
        }
    }

    /// Whether the program that it needs is on this machine.
    pub fn is_installed(self) -> bool {
        match self {
            Self::Podman | Self::Apptainer => which::which(self.name()).is_ok(),
            Self::Host => true,
        }
    }

    /// Where its jobs ran, as the end of a sentence in a report.
    pub fn place(self) -> &'static str {
        if self.isolates() {
            "in fresh containers"
        } else {
            "on the author's machine, without isolation"
        }
    }
}

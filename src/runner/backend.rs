//! The backends, and what each can do. Other modules ask these questions and name no backend.

use serde::{Deserialize, Serialize};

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
    /// A process group on this machine, with no isolation.
    Host,
}

impl Backend {
    pub const ALL: [Self; 2] = [Self::Podman, Self::Host];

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
        self == Self::Podman
    }

    /// Whether what a job writes to an overlay mount is thrown away.
    pub fn has_overlays(self) -> bool {
        self == Self::Podman
    }

    /// Whether its volumes are directories in the cache, which a cluster's nodes see too.
    pub fn keeps_volumes_in_cache(self) -> bool {
        self == Self::Host
    }

    /// Whether the program that it needs is on this machine.
    pub fn is_installed(self) -> bool {
        match self {
            Self::Podman => which::which("podman").is_ok(),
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

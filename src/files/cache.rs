//! The user's cache directory, and the switch that keeps the tool from filling it over the network.

use std::env;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Error, Result};

/// `$XDG_CACHE_HOME/spack-agent`. Nothing is created until it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cache(PathBuf);

impl Cache {
    pub fn from_env() -> Result<Self> {
        let root = super::paths::xdg_dir("XDG_CACHE_HOME", ".cache");
        root.map(Self).ok_or(Error::NoCache)
    }

    pub fn at(root: PathBuf) -> Self {
        Self(root)
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }
}

/// Whether `SPACK_AGENT_OFFLINE` forbids clones and image pulls.
pub fn offline() -> bool {
    switch("SPACK_AGENT_OFFLINE")
}

/// Whether an environment variable is set to anything that does not mean "no".
pub fn switch(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| {
        !matches!(
            value.trim().to_ascii_lowercase().as_str(),
            "" | "0" | "false" | "no" | "off"
        )
    })
}

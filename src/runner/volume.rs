//! The names of volumes.

use std::env;

use super::error::{Error, Result};

pub(super) fn prefix() -> String {
    env::var("SPACK_AGENT_VOLUME_PREFIX").unwrap_or_default()
}

/// The name with `SPACK_AGENT_VOLUME_PREFIX` in front.
pub fn volume_name(name: &str) -> String {
    format!("{}{name}", prefix())
}

/// Checks a name by Podman's rule, on every backend. That also keeps it from being a path.
pub(super) fn check(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    if name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.chars().all(allowed) {
        Ok(())
    } else {
        Err(Error::VolumeName(name.to_owned()))
    }
}

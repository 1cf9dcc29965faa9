//! The private `podman system service`, which lives as long as this value.

use std::env;
use std::io::{Read, Seek};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::process::Child;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::tether::{self, Tether};
use crate::files::At;
use crate::runner::error::{Error, Result};
use crate::runner::{secrets, tail};
use crate::text;

const PATIENCE: Duration = Duration::from_mins(2);

pub(super) const SUBUID_REMEDY: &str = "ask an administrator to install uidmap and give you a \
    range in /etc/subuid and /etc/subgid, then run `podman system migrate`";
pub(super) const STORAGE_REMEDY: &str =
    "set graphroot in ~/.config/containers/storage.conf to a directory on a local disk";

/// Words in Podman's complaint, and what helps.
const REMEDIES: [(&str, &str); 5] = [
    ("uidmap", SUBUID_REMEDY),
    ("subuid", SUBUID_REMEDY),
    ("backing file system", STORAGE_REMEDY),
    (
        "/run/user",
        "set XDG_RUNTIME_DIR to a directory of your own on a local disk",
    ),
    (
        "namespace",
        "ask an administrator to allow user namespaces, or use the host backend",
    ),
];

pub(super) struct Service {
    /// Its private directory, which holds the socket and is removed when the service stops.
    pub dir: PathBuf,
    tether: Mutex<Child>,
}

impl Service {
    pub async fn start(podman: &[&str], cancel: &CancellationToken) -> Result<Self> {
        which::which("podman").map_err(|_| Error::NoPodman)?;
        let private = tether::private_dir()?;
        let dir = private.path().to_owned();
        let mut output = tempfile::tempfile_in(&dir).at("write in", &dir)?;
        let mut tether = Tether::new(private);
        tether
            .command
            .args(podman)
            .args(["system", "service", "--time=0"])
            .arg(format!("unix://{}/socket", dir.display()));
        // Each container's monitor would inherit them, and keep them for as long as it runs.
        for (name, _) in env::vars_os() {
            if secrets::looks_secret(&name.to_string_lossy()) {
                tether.command.env_remove(name);
            }
        }
        tether::log_command(tether.words());
        let tether = Mutex::new(tether.spawn(&output)?);
        let service = Self { dir, tether };

        let start = Instant::now();
        while !service.is_listening() {
            if cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            if !service.is_running() || start.elapsed() > PATIENCE {
                let mut text = String::new();
                // Without its words, the failure is still worth reporting.
                let _ = output
                    .rewind()
                    .and_then(|()| output.read_to_string(&mut text));
                return Err(start_failure(&text));
            }
            sleep(tail::pause(start.elapsed())).await;
        }
        tracing::debug!(took = ?start.elapsed(), "the Podman service listens");
        Ok(service)
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.join("socket")
    }

    pub fn is_listening(&self) -> bool {
        UnixStream::connect(self.socket()).is_ok()
    }

    pub fn is_running(&self) -> bool {
        let mut tether = self.tether.lock().unwrap_or_else(PoisonError::into_inner);
        matches!(tether.try_wait(), Ok(None))
    }
}

fn start_failure(output: &str) -> Error {
    let output = text::plain(output);
    let last = output.lines().rfind(|line| !line.trim().is_empty());
    let reason = last.unwrap_or("its service does not answer");
    let remedy = REMEDIES.iter().find(|(sign, _)| output.contains(sign));
    Error::ServiceStart {
        reason: reason.trim_start_matches("Error: ").to_owned(),
        remedy: remedy.map_or("`podman info` has to work first", |(_, remedy)| remedy),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_to_start_gives_podmans_reason_and_a_remedy() {
        let error = start_failure("a warning\nError: exec: \"newuidmap\": not found\n\n");
        assert!(matches!(error, Error::ServiceStart { reason, remedy }
            if reason == "exec: \"newuidmap\": not found" && remedy == SUBUID_REMEDY));
    }
}

//! What is asked of a job's container with Podman's own command, since neither client can do it.

use std::process::Stdio;
use std::time::Instant;

use serde_json::Value;
use tokio::process::Command;

use super::{Podman, tether};
use crate::files::At;
use crate::runner::error::{Error, Result};
use crate::runner::{Backend, JobInfo, NetworkRecord, container};
use crate::text;

impl Podman {
    /// Podman's record of a job's network. bollard cannot read a container that has ended and is
    /// not yet cleaned up.
    pub async fn network_record(&self, job: &JobInfo) -> Result<NetworkRecord> {
        let mut command = self.podman(&["container", "inspect", &job.id]);
        let start = Instant::now();
        // Its own group keeps Ctrl+C from it.
        let output = command.stdin(Stdio::null()).process_group(0).output().await;
        let output = output.at("run", "podman")?;
        tracing::debug!(result = %output.status, took = ?start.elapsed(), "Podman command ended");
        let listed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        network_record(&listed[0]).ok_or_else(|| Error::Podman {
            action: "show a container's network",
            reason: text::plain(String::from_utf8_lossy(&output.stderr).trim()),
        })
    }

    /// Runs the arguments that are added to it in a running job, as confined as the job itself.
    pub fn exec(&self, job: &JobInfo, terminal: bool) -> Command {
        // The default keys would take Ctrl+P from a shell.
        let mut command = self.podman(&["exec", "--interactive", "--detach-keys="]);
        command
            .args(terminal.then_some("--tty"))
            .args([&job.id, "/usr/bin/setpriv", "--no-new-privs", "/bin/sh"])
            .args(["-c", r#". "$0" && exec "$@""#, container::SECRETS]);
        command
    }

    fn podman(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.command[0]);
        tether::keep_local(&mut command);
        command.args(&self.command[1..]).args(arguments);
        command.current_dir(self.private_dir());
        tether::log_command(self.command.iter().chain(arguments).map(AsRef::as_ref));
        command
    }
}

fn network_record(container: &Value) -> Option<NetworkRecord> {
    let networks = container["NetworkSettings"]["Networks"].as_object();
    let joined = networks.into_iter().flat_map(|all| all.values());
    let addresses = joined.flat_map(|one| [&one["IPAddress"], &one["GlobalIPv6Address"]]);
    let addresses = addresses
        .filter_map(Value::as_str)
        .filter(|it| !it.is_empty());
    Some(NetworkRecord {
        backend: Backend::Podman,
        mode: container["HostConfig"]["NetworkMode"].as_str()?.to_owned(),
        addresses: addresses.map(str::to_owned).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_needs_a_mode_and_keeps_real_addresses() {
        let container = serde_json::json!({
            "State": {"Status": "stopped"},
            "HostConfig": {"NetworkMode": "bridge"},
            "NetworkSettings": {"Networks": {"a": {"IPAddress": "192.0.2.2", "GlobalIPv6Address": ""}}},
        });
        let record = network_record(&container).unwrap();
        assert_eq!(record.mode, "bridge");
        assert_eq!(record.addresses, ["192.0.2.2"]);
        assert_eq!(network_record(&Value::Null), None);
    }
}

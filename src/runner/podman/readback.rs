//! Compares the container that Podman made with the job that asked for it.

use std::path::Path;

use bollard::models::{ContainerInspectResponse, HostConfig};

use crate::runner::container::{CAPABILITIES, ignored_limit};
use crate::runner::{Access, Job, Network, Source};

/// The first way in which the container is less isolated than the job asks.
pub(super) fn breach(job: &Job, container: &ContainerInspectResponse) -> Option<String> {
    let Some(config) = &container.host_config else {
        return Some("it does not show the container's settings".into());
    };
    let network = config.network_mode.as_deref().unwrap_or_default();
    let network_differs = match job.network {
        Network::None => network != "none",
        // The user's `containers.conf` decides what the default is.
        Network::Default | Network::Host => false,
        _ => network == "host",
    };
    if network_differs {
        return Some(format!("its network is {network:?}"));
    }
    if config.privileged == Some(true) {
        return Some("it is privileged".into());
    }
    if config.pid_mode.as_deref() == Some("host") {
        return Some("it sees the host's processes".into());
    }
    if job.read_only_root && config.readonly_rootfs != Some(true) {
        return Some("its root is writable".into());
    }
    let mut added = config.cap_add.iter().flatten();
    if let Some(extra) = added.find(|cap| !CAPABILITIES.contains(&cap.trim_start_matches("CAP_"))) {
        return Some(format!("it has {extra}"));
    }
    job.mounts.iter().find_map(|mount| {
        let target = mount.target.display();
        let is_target = |path: &str| Path::new(path) == mount.target;
        let mut listed = container.mounts.iter().flatten();
        let found = listed.find(|point| point.destination.as_deref().is_some_and(is_target));
        let is_emptied = || config.tmpfs.iter().flatten().any(|(at, _)| is_target(at));
        let holds = match (&mount.source, mount.access) {
            (Source::Empty, _) => is_emptied(),
            (Source::Hidden(path), _) => found.is_some() || is_emptied() || !path.exists(),
            (_, Access::ReadWrite) => true,
            (_, Access::ReadOnly) => found.is_some_and(|point| point.rw == Some(false)),
            // Podman lists a directory that is mounted directly, and not one behind an overlay.
            (Source::Path(_), Access::Overlay) => found.is_none(),
            (Source::Volume(volume), Access::Overlay) => {
                has_overlay(config, &format!("{}:{target}:", volume.name))
            }
        };
        (!holds).then(|| format!("{target} is not protected"))
    })
}

fn has_overlay(config: &HostConfig, bind: &str) -> bool {
    let binds = config.binds.iter().flatten();
    let mut options = binds.filter_map(|listed| listed.strip_prefix(bind));
    options.any(|options| options.split(',').any(|option| option == "O"))
}

/// A warning for each limit that the container does not have.
pub(super) fn ignored_limits(job: &Job, config: &HostConfig) -> Vec<String> {
    let is_set = |value: Option<i64>| value.is_some_and(|value| value > 0);
    let limits = [
        ("memory", job.limits.memory.is_some(), config.memory),
        ("CPU", job.limits.cpus.is_some(), config.cpu_quota),
    ];
    limits
        .into_iter()
        .filter(|(_, asked, found)| *asked && !is_set(*found))
        .map(|(kind, ..)| ignored_limit(kind))
        .collect()
}

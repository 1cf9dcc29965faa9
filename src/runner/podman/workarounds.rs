//! What a restricted host needs that Podman does not do by default.
//!
//! Each goes into our own requests, so the user's `containers.conf` stays in force.

use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};
use podman_api::models::HostInfo;

/// What Podman asks for when nobody tells it otherwise.
const PODMAN_ULIMIT: u64 = 1 << 20;

/// The first Podman that has no slirp4netns.
pub(super) const WITHOUT_SLIRP: (u32, u32) = (6, 0);

const NETWORK_WORDS: [&str; 6] = ["netavark", "cni", "pasta", "iptables", "nft", "network"];

/// Whether a container did not start for want of a network.
pub(super) fn blames_network(failure: &str) -> bool {
    let failure = failure.to_ascii_lowercase();
    let mut words = failure.split([' ', ':', '"']);
    words.any(|word| NETWORK_WORDS.contains(&word))
}

/// The cgroup controllers that an ordinary user's containers get. Without a systemd user session,
/// as in a batch job, Podman lists some and can use none: runc then starts no container that has a
/// limit, and crun ignores it.
pub(super) fn delegated(host: &HostInfo) -> &[String] {
    let has_session = host.cgroup_manager.as_deref() == Some("systemd");
    let listed = host.cgroup_controllers.as_deref();
    listed.filter(|_| has_session).unwrap_or_default()
}

/// Whether runc could stand in for a crun that cannot work. Far quicker than asking Podman.
pub(super) fn may_need_runc() -> bool {
    // An ordinary user's `PATH` often lacks the directory that Debian keeps runc in.
    let installed = |name| which::which(name).is_ok() || Path::new("/usr/sbin").join(name).exists();
    has_hybrid_cgroups() && installed("crun") && installed("runc")
}

/// Whether Podman's runtime is crun on hybrid cgroups, which crun refuses.
pub(super) fn needs_runc(host: &HostInfo) -> bool {
    let runtime = host.oci_runtime.as_ref().and_then(|r| r.name.as_deref());
    runtime.is_some_and(|name| name.ends_with("crun")) && has_hybrid_cgroups()
}

fn has_hybrid_cgroups() -> bool {
    Path::new("/sys/fs/cgroup/unified/cgroup.procs").exists()
}

/// The most that can be asked for without `CAP_SYS_RESOURCE`.
pub(super) fn ulimits() -> [(&'static str, u64); 2] {
    let hard = |resource| getrlimit(resource).map_or(PODMAN_ULIMIT, |(_, hard)| hard);
    // Podman lowers its own process limit to this.
    let pid_max = procfs::sys::kernel::pid_max().map(|it| it.unsigned_abs().into());
    let processes = hard(Resource::RLIMIT_NPROC).min(pid_max.unwrap_or(PODMAN_ULIMIT));
    [
        ("nofile", hard(Resource::RLIMIT_NOFILE).min(PODMAN_ULIMIT)),
        ("nproc", processes.min(PODMAN_ULIMIT)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_count_only_with_a_systemd_session() {
        for (manager, expected) in [("systemd", 2), ("cgroupfs", 0)] {
            let host = serde_json::json!({
                "cgroupManager": manager,
                "cgroupControllers": ["cpu", "memory"],
            });
            let host: HostInfo = serde_json::from_value(host).unwrap();
            assert_eq!(delegated(&host).len(), expected);
        }
    }

    #[test]
    fn only_a_network_fault_is_blamed_on_the_network() {
        for failure in [
            "netavark: No such file or directory (os error 2)",
            "netavark (exit code 1): nftables error",
            "could not find pasta, the network namespace can't be configured",
            "CNI network \"podman\" not found",
        ] {
            assert!(blames_network(failure), "{failure}");
        }
        assert!(!blames_network(
            "error mounting \"/home/me/network\" to rootfs"
        ));
    }
}

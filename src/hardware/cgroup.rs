//! The memory that this process's control group allows, in version 1 or 2.

use std::fs;
use std::path::Path;

use procfs::process::MountInfo;
use procfs::{FromBufRead, ProcessCGroups};

use super::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub limit: Bytes,
    /// What the group's processes leave of it. Cached files give way, so they count as free.
    pub free: Bytes,
}

/// The names of a cgroup version's files.
struct Names {
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` that count cached files.
    cached: [&'static str; 2],
}

const VERSION_1: Names = Names {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};
const VERSION_2: Names = Names {
    limit: "memory.max",
    usage: "memory.current",
    cached: ["active_file", "inactive_file"],
};

/// The tightest allowance on the way to the root, since Slurm and systemd limit an ancestor.
///
/// The arguments are the text of `/proc/self/cgroup` and `/proc/self/mountinfo`.
pub fn allowance(groups: &str, mounts: &str) -> Option<Allowance> {
    let groups = ProcessCGroups::from_buf_read(groups.as_bytes()).ok()?;
    (mounts.lines().flat_map(MountInfo::from_line))
        .filter_map(|mount| allowance_under(&mount, &groups))
        .reduce(Allowance::tighter)
}

impl Allowance {
    fn of(group: &Path, names: &Names) -> Option<Self> {
        let read = |file| fs::read_to_string(group.join(file)).unwrap_or_default();
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let limit = number(&read(names.limit))?;
        let cached = |line: &str| {
            let (key, value) = line.split_once(' ')?;
            number(value).filter(|_| names.cached.contains(&key))
        };
        let cached = read("memory.stat").lines().filter_map(cached).sum();
        let held = number(&read(names.usage)).map_or(0, |usage| usage.saturating_sub(cached));
        Some(Self {
            limit: Bytes(limit),
            free: Bytes(limit.saturating_sub(held)),
        })
    }

    fn tighter(self, other: Self) -> Self {
        Self {
            limit: self.limit.min(other.limit),
            free: self.free.min(other.free),
        }
    }
}

fn allowance_under(mount: &MountInfo, groups: &ProcessCGroups) -> Option<Allowance> {
    let mut groups = groups.0.iter();
    let (names, group) = match mount.fs_type.as_str() {
        "cgroup2" => (VERSION_2, groups.find(|it| it.controllers.is_empty())?),
        "cgroup" if mount.super_options.contains_key("memory") => {
            let group = groups.find(|it| it.controllers.contains(&"memory".into()))?;
            (VERSION_1, group)
        }
        _ => return None,
    };
    // A container mounts only its own part of the hierarchy.
    Path::new(&group.pathname)
        .strip_prefix(&mount.root)
        .ok()?
        .ancestors()
        .filter_map(|group| Allowance::of(&mount.mount_point.join(group), &names))
        .reduce(Allowance::tighter)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    fn limit(groups: &str, subtree: &str, kind: &str, limits: &[(&str, &str)]) -> Option<Bytes> {
        found(groups, subtree, kind, limits).map(|found| found.limit)
    }

    fn found(
        groups: &str,
        subtree: &str,
        kind: &str,
        limits: &[(&str, &str)],
    ) -> Option<Allowance> {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in limits {
            files::write(&dir.path().join(path), text).unwrap();
        }
        let mount_point = dir.path().display();
        allowance(
            groups,
            &format!("40 36 0:36 {subtree} {mount_point} rw shared:9 - {kind}\n"),
        )
    }

    #[test]
    fn an_ancestor_can_be_the_tightest() {
        let limits = [
            ("job/memory.max", "1024\n"),
            ("job/step/memory.max", "4096\n"),
            ("job/step/task/memory.max", "max\n"),
            ("other/memory.max", "1\n"),
        ];
        let found = limit("0::/job/step/task\n", "/", "cgroup2 cgroup2 rw", &limits);
        assert_eq!(found, Some(Bytes(1024)));
    }

    #[test]
    fn version_1_is_found_inside_a_container() {
        let groups = "5:cpu,cpuacct:/\n4:memory:/pod/abc\n0::/\n";
        let limits = [("memory.limit_in_bytes", "2048\n")];
        let found = limit(groups, "/pod/abc", "cgroup cgroup rw,memory", &limits);
        assert_eq!(found, Some(Bytes(2048)));
    }

    #[test]
    fn what_a_group_holds_is_not_free_but_its_cached_files_are() {
        let files = [
            ("job/memory.max", "4000\n"),
            ("job/memory.current", "3900\n"),
            (
                "job/memory.stat",
                "file 900\nactive_file 100\ninactive_file 200\n",
            ),
            ("job/task/memory.max", "1000\n"),
            ("job/task/memory.current", "10\n"),
        ];
        let room = found("0::/job/task\n", "/", "cgroup2 cgroup2 rw", &files).unwrap();
        assert_eq!((room.limit, room.free), (Bytes(1000), Bytes(400)));

        let files = [
            ("memory.limit_in_bytes", "1000\n"),
            ("memory.usage_in_bytes", "700\n"),
            ("memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
        ];
        let room = found("4:memory:/\n", "/", "cgroup cgroup rw,memory", &files).unwrap();
        assert_eq!(room.free, Bytes(350));
    }

    #[test]
    fn max_is_no_limit() {
        let limits = [("memory.max", "max\n")];
        assert_eq!(limit("0::/\n", "/", "cgroup2 cgroup2 rw", &limits), None);
    }
}

//! Processes as `/proc` shows them: whether one still runs, and which ones a job has started.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{self as proc, Stat};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

static BOOT: LazyLock<Uuid> = LazyLock::new(|| {
    let id = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    id.trim().parse().unwrap_or_default()
});

/// One process. An id is used again, so the start time and the boot are part of the identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Process {
    pid: i32,
    /// Clock ticks since boot.
    started: u64,
    boot: Uuid,
}

/// A live process, with the ids of its parent, its group's leader and its session's leader.
type Member = (Process, [i32; 3]);

impl Process {
    /// The live process with this id.
    pub fn with_id(pid: i32) -> Option<Self> {
        Some(member(&proc::Process::new(pid).ok()?.stat().ok()?)?.0)
    }

    pub fn id(self) -> i32 {
        self.pid
    }

    /// This process or the one below it that has the id `inner` in its own process namespace.
    pub fn descendant_known_as(self, inner: i32) -> Option<Self> {
        let process = proc::Process::new(self.pid).ok()?;
        let ids = process.status().ok()?.nspid.unwrap_or(vec![self.pid]);
        let tasks = process.tasks().ok()?.flatten();
        let mut children = tasks.flat_map(|task| task.children().unwrap_or_default());
        // The innermost comes first, since one outside may have that id by chance.
        let below =
            children.find_map(|id| Self::with_id(id.cast_signed())?.descendant_known_as(inner));
        below.or((ids.last() == Some(&inner)).then_some(self))
    }

    pub fn is_alive(self) -> bool {
        Self::with_id(self.pid) == Some(self)
    }

    pub fn signal(self, signal: Signal) {
        if self.is_alive() {
            // It may have ended since, and callers check the effect.
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    /// How many process namespaces it is in: a container's process has one more than its starter.
    pub fn nesting(self) -> usize {
        let status = proc::Process::new(self.pid).and_then(|it| it.status());
        status
            .ok()
            .and_then(|it| it.nspid)
            .map_or(0, |ids| ids.len())
    }

    /// Whether the process started with this variable in its environment.
    pub fn has_variable(self, name: &str, value: &str) -> bool {
        let all = proc::Process::new(self.pid).and_then(|it| it.environ());
        all.is_ok_and(|all| all.get(OsStr::new(name)).is_some_and(|it| it == value))
    }
}

/// A running process, or `None` for one that has ended and only waits for its parent.
fn member(stat: &Stat) -> Option<Member> {
    let process = Process {
        pid: stat.pid,
        started: stat.starttime,
        boot: *BOOT,
    };
    (!matches!(stat.state, 'Z' | 'X')).then_some((process, [stat.ppid, stat.pgrp, stat.session]))
}

/// The processes that `is_root` picks, with their descendants and the groups that they lead.
pub(super) fn family(is_root: impl Fn(Process) -> bool) -> BTreeSet<Process> {
    let all = proc::all_processes().into_iter().flatten();
    let all = all.filter_map(|process| member(&process.ok()?.stat().ok()?));
    family_among(all.collect(), is_root)
}

fn family_among(all: Vec<Member>, is_root: impl Fn(Process) -> bool) -> BTreeSet<Process> {
    let (mut joined, mut others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(process, _)| is_root(*process));
    let mut members = BTreeSet::new();
    while !joined.is_empty() {
        let ids: BTreeSet<i32> = joined.iter().map(|(process, _)| process.pid).collect();
        members.extend(joined.iter().map(|(process, _)| process));
        (joined, others) = others
            .into_iter()
            .partition(|(_, leaders)| leaders.iter().any(|id| ids.contains(id)));
    }
    members
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;

    use super::*;

    fn stat(pid: i32, leaders: [i32; 3]) -> Member {
        let process = Process {
            pid,
            started: 77,
            boot: *BOOT,
        };
        (process, leaders)
    }

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let rest = format!("1 2 3 {}77{}", "0 ".repeat(15), " 0".repeat(30));
        let read = |start| member(&Stat::from_read(format!("{start} {rest}").as_bytes()).unwrap());
        assert_eq!(read("9 (a) Z 8 (b) S"), Some(stat(9, [1, 2, 3])));
        assert_eq!(read("9 (a) Z"), None);
    }

    #[test]
    fn a_reused_id_is_another_process() {
        let this = Process::with_id(nix::unistd::getpid().as_raw()).unwrap();
        let started = this.started + 1;
        let boot = Uuid::new_v4();
        assert!(this.is_alive());
        assert!(!Process { boot, ..this }.is_alive());
        assert!(!Process { started, ..this }.is_alive());
    }

    #[test]
    fn a_family_has_orphans_of_its_sessions_but_no_siblings() {
        let all = vec![
            stat(5, [1, 5, 5]),
            stat(10, [5, 10, 5]),
            stat(11, [5, 11, 5]),
            stat(20, [10, 20, 20]),
            stat(30, [1, 29, 20]),
            stat(31, [30, 31, 31]),
        ];
        let members = family_among(all, |process| process.pid == 10);
        let ids: Vec<_> = members.iter().map(|process| process.pid).collect();
        assert_eq!(ids, [10, 20, 30, 31]);
    }
}

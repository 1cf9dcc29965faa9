//! The CPUs, memory, disk and GPUs that this process may really use.

mod bytes;
mod cgroup;
mod gpu;
mod slurm;

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use nix::sys::statfs::{FsType, NFS_SUPER_MAGIC, statfs};
use nix::sys::statvfs::statvfs;
use procfs::process::MountInfo;
use serde::Serialize;
use sysinfo::{MemoryRefreshKind, System};

pub use bytes::Bytes;
pub use gpu::{Card, Cards, VISIBLE_GPUS, cards};
use slurm::Allocation;

const NETWORK_FILE_SYSTEMS: [(FsType, &str); 5] = [
    (NFS_SUPER_MAGIC, "NFS"),
    (FsType(0x0bd0_0bd0), "Lustre"),
    (FsType(0x4750_4653), "GPFS"),
    (FsType(0x1983_0326), "BeeGFS"),
    (FsType(0x00c3_6400), "Ceph"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hardware {
    pub cpus: usize,
    pub memory: Bytes,
    /// The part of `memory` that the machine and the control group can spare now.
    pub free_memory: Bytes,
    pub free_disk: Option<Bytes>,
    #[serde(flatten)]
    pub cards: Cards,
}

impl Hardware {
    /// What there is, and how much of it, as rows for people.
    pub fn facts(&self) -> Vec<(String, String)> {
        let memory = format!("{} of {} free", self.free_memory, self.memory);
        let mut facts = vec![
            ("CPUs".to_owned(), self.cpus.to_string()),
            ("memory".into(), memory),
        ];
        let disk = self.free_disk.iter();
        facts.extend(disk.map(|free| ("disk".into(), format!("{free} free for the workspace"))));
        facts.extend(self.cards.gpus.iter().map(|gpu| {
            let size = format!("{}, {} of {} free", gpu.name, gpu.free_memory, gpu.memory);
            (format!("GPU {}", gpu.index), size)
        }));
        let faults = self.cards.gpu_faults.iter();
        facts.extend(faults.map(|fault| ("GPUs".into(), fault.clone())));
        if self.cards == Cards::default() {
            facts.push(("GPUs".into(), "none".into()));
        }
        facts
    }
}

/// Measures this machine. The disk is that of `dir`, which need not exist yet.
pub fn probe(dir: &Path) -> Hardware {
    let memory = memory();
    Hardware {
        cpus: cpus(),
        memory,
        free_memory: Bytes(system().available_memory())
            .min(allowance_of("self").map_or(memory, |group| group.free))
            .min(memory),
        free_disk: free_disk(dir),
        cards: cards(),
    }
}

/// How many CPUs this process may use, which is at least 1.
pub fn cpus() -> usize {
    // The standard library allows for CPU affinity and for quotas in both cgroup versions.
    let usable = thread::available_parallelism().map_or(1, NonZero::get);
    allocation().cpus.map_or(usable, |cpus| cpus.min(usable))
}

/// The most memory that this process and its children may hold, whatever is in use now.
pub fn memory() -> Bytes {
    allowance_of("self")
        .map(|group| group.limit)
        .into_iter()
        .chain(allocation().memory)
        .fold(Bytes(system().total_memory()), Bytes::min)
}

/// What an ordinary user may still write in `dir`, which need not exist yet.
pub fn free_disk(dir: &Path) -> Option<Bytes> {
    let dir = std::path::absolute(dir).ok()?;
    let disk = dir.ancestors().find_map(|path| statvfs(path).ok())?;
    Some(Bytes(
        disk.blocks_available().saturating_mul(disk.fragment_size()),
    ))
}

/// The name of the network file system that `dir` is on, if any. `dir` need not exist yet.
pub fn network_file_system(dir: &Path) -> Option<&'static str> {
    let disk = dir.ancestors().find_map(|path| statfs(path).ok())?;
    let mut known = NETWORK_FILE_SYSTEMS.into_iter();
    known.find_map(|(kind, name)| (kind == disk.filesystem_type()).then_some(name))
}

/// Where this machine has file systems mounted, each once.
pub fn mount_points() -> Vec<PathBuf> {
    let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let mounts = table.lines().flat_map(MountInfo::from_line);
    let points = mounts.map(|it| mount_point(&it.mount_point.to_string_lossy()));
    Vec::from_iter(points.collect::<BTreeSet<_>>())
}

/// The path that a field of `mountinfo` spells with escapes.
pub fn mount_point(field: &str) -> PathBuf {
    let escapes = [
        (r"\040", " "),
        (r"\011", "\t"),
        (r"\012", "\n"),
        (r"\134", r"\"),
    ];
    let unescape = |text: String, (from, to): &(&str, &str)| text.replace(from, to);
    escapes.iter().fold(field.to_owned(), unescape).into()
}

/// The tightest limit on the memory of a process's control groups.
pub fn memory_limit_of(process: i32) -> Option<Bytes> {
    allowance_of(&process.to_string()).map(|group| group.limit)
}

fn system() -> System {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system
}

fn allowance_of(process: &str) -> Option<cgroup::Allowance> {
    // The name of any mount may be in another encoding.
    let read =
        |path: &str| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let groups = read(&format!("/proc/{process}/cgroup"));
    cgroup::allowance(&groups, &read("/proc/self/mountinfo"))
}

fn allocation() -> Allocation {
    Allocation::from_variables(|name| env::var(name).ok())
}

//! Asks Apptainer for CPU and memory limits, and finds out from the kernel which a container has.

use std::path::Path;
use std::{env, fs, thread};

use crate::hardware::{self, Bytes};
use crate::runner::Limits;
use crate::runner::container::ignored_limit;
use crate::runner::process::Process;
use crate::runner::slurm::Size;
use crate::runner::status::Accounting;

/// The microseconds in which a quota of CPU time is counted.
const CPU_PERIOD: f64 = 100_000.0;

/// Apptainer's options for the limits. A Slurm task gets none, since a cgroup of the container's
/// own would take it out of the task's.
pub(super) fn options(limits: Limits) -> Vec<String> {
    if is_in_slurm_task() {
        return Vec::new();
    }
    let memory = limits.memory.into_iter();
    // The second counts memory and swap together, so this allows no swap.
    let memory =
        memory.flat_map(|it| ["memory", "memory-swap"].map(|key| format!("--{key}={}", it.0)));
    let cpus = cpus(limits).map(|cpus| format!("--cpus={cpus:.2}"));
    memory.chain(cpus).collect()
}

fn is_in_slurm_task() -> bool {
    env::var_os("SLURM_JOB_ID").is_some()
}

/// The limit on CPUs, unless it is all that this process has. Apptainer refuses a higher one.
fn cpus(limits: Limits) -> Option<f64> {
    let all = thread::available_parallelism().ok();
    let all = all.and_then(|it| u32::try_from(it.get()).ok());
    (limits.cpus).filter(|cpus| all.is_none_or(|all| *cpus < f64::from(all)))
}

/// Whose memory the container's cgroup counts, and a warning for each limit that it lacks.
pub(super) fn found(limits: Limits, wrapper: Process) -> (Accounting, Vec<String>) {
    let groups = |of: &str| fs::read_to_string(format!("/proc/{of}/cgroup")).unwrap_or_default();
    let (its, ours) = (groups(&wrapper.id().to_string()), groups("self"));
    // A task's limit is its job's, with room for the program that runs the job.
    let room = if is_in_slurm_task() {
        Size::OVERHEAD.0
    } else {
        0
    };
    let has_memory = |limit: Bytes| {
        let held = hardware::memory_limit_of(wrapper.id());
        held.is_some_and(|it| it.0 <= limit.0.saturating_add(room))
    };
    let has_cpus =
        |cpus: f64| quota(&its).is_some_and(|it| it > 0.0 && it <= (cpus + 0.01) * CPU_PERIOD);
    let (memory, cpus) = (limits.memory.map(has_memory), cpus(limits).map(has_cpus));
    let accounting = match memory {
        Some(true) if its != ours => Accounting::Limited,
        _ => Accounting::Shared,
    };
    let lacking = [("memory", memory), ("CPU", cpus)].into_iter();
    let lacking = lacking.filter(|(_, holds)| *holds == Some(false));
    (accounting, lacking.map(|it| ignored_limit(it.0)).collect())
}

/// The microseconds of CPU time that a process with these control groups gets in each period.
fn quota(groups: &str) -> Option<f64> {
    groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let root = Path::new("/sys/fs/cgroup");
        let file = match controllers {
            "" => root.join(group).join("cpu.max"),
            _ if controllers.split(',').any(|it| it == "cpu") => {
                root.join("cpu").join(group).join("cpu.cfs_quota_us")
            }
            _ => return None,
        };
        let text = fs::read_to_string(file).ok()?;
        text.split_whitespace().next()?.parse().ok()
    })
}

//! Slurm's commands, and what they print.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::process::Stdio;
use std::time::Instant;

use tokio::process::Command;

use super::{Error, Options, Size};
use crate::hardware::Bytes;
use crate::runner::secrets;
use crate::text;

type Result<T> = std::result::Result<T, Error>;

/// Variables that would filter a listing, change a command, or describe the submitter's own job.
const MISLEADING: [&str; 9] = [
    "SQUEUE_",
    "SCANCEL_",
    "SINFO_",
    "SBATCH_WAIT",
    "SBATCH_ARRAY_INX",
    "SBATCH_ERROR",
    "SLURM_ARRAY_",
    "SLURM_CPUS_",
    "SLURM_MEM_PER_",
];

/// The states of a task that has ended. Any other may still lead to a running task.
const ENDED: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

/// A task as `squeue` shows it, which is until a few minutes after its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Listed {
    pub state: String,
    pub reason: String,
}

/// Slurm's tasks, by the array's name and the index in it.
pub(super) type Queue = BTreeMap<(String, usize), Listed>;

impl Listed {
    pub fn has_ended(&self) -> bool {
        ENDED.contains(&self.state.as_str())
    }

    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }
}

/// What Slurm's commands get of these variables.
fn environment(all: impl Iterator<Item = (OsString, OsString)>) -> BTreeMap<OsString, OsString> {
    let is_kept = |(name, _): &(OsString, _)| {
        let text = name.to_string_lossy();
        // Slurm keeps a job's environment on its own disks, and no task needs a secret.
        let is_secret = secrets::looks_secret(&text) && !text.starts_with("SLURM_");
        !is_secret && !MISLEADING.iter().any(|start| text.starts_with(start))
    };
    let mut kept: BTreeMap<_, _> = all.filter(is_kept).collect();
    // Only `sbatch` reads the first, and all read the second.
    if let Some(clusters) = kept.remove(&OsString::from("SBATCH_CLUSTERS")) {
        kept.entry("SLURM_CLUSTERS".into()).or_insert(clusters);
    }
    kept
}

/// Runs one of Slurm's commands, logs it, and gives what it printed.
async fn call(program: &'static str, arguments: &[impl AsRef<str>]) -> Result<String> {
    let arguments: Vec<_> = arguments.iter().map(AsRef::as_ref).collect();
    let start = Instant::now();
    let answer = output_of(program, &arguments).await;
    let result = answer
        .as_ref()
        .map_or_else(ToString::to_string, |_| "ok".into());
    let arguments = arguments.join(" ");
    tracing::debug!(program, %arguments, %result, took = ?start.elapsed(), "Slurm command");
    answer
}

async fn output_of(program: &'static str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(which::which(program).map_err(|_| Error::NoCommand(program))?);
    command.env_clear().envs(environment(env::vars_os()));
    // Its own group keeps Ctrl+C from it, so no submission is left half known.
    command.stdin(Stdio::null()).process_group(0);
    let refused = |reason| Error::Refused { program, reason };
    let output = command.args(arguments).output().await;
    let output = output.map_err(|error| refused(error.to_string()))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let prefix = format!("{program}: error: ");
    let lines = complaint.lines().map(|it| it.trim_start_matches(&prefix));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    Err(refused(text::one_line(&lines.join("; "), 600)))
}

/// Submits a job, and returns its id.
pub(super) async fn sbatch(arguments: &[String]) -> Result<String> {
    let answer = call("sbatch", &[&["--parsable".into()], arguments].concat()).await?;
    let last = answer.lines().next_back().unwrap_or_default();
    Ok(text::plain(last.split(';').next().unwrap_or(last).trim()))
}

fn own_jobs() -> String {
    format!("--user={}", nix::unistd::getuid())
}

/// The tasks of the arrays with these names. `squeue` fails on an id that it has forgotten.
pub(super) async fn squeue(names: &[&str]) -> Result<Queue> {
    let (user, names) = (own_jobs(), format!("--name={}", names.join(",")));
    let all = ["--all", "--array", "--states=all", "--noheader"];
    let choice = [&user, &names, "--format=%j|%K|%T|%r"];
    Ok(queue(&call("squeue", &[&all[..], &choice].concat()).await?))
}

/// Whether no task of the arrays with these names can run any more.
pub(super) async fn have_ended(names: &[String]) -> Result<bool> {
    let queue = squeue(&names.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    Ok(queue.values().all(Listed::has_ended))
}

fn queue(listing: &str) -> Queue {
    let mut queue = Queue::new();
    for line in text::plain(listing).lines() {
        let [name, index, state, reason] = line.trim().splitn(4, '|').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let [state, reason] = [state, reason].map(str::to_owned);
        let listed = Listed { state, reason };
        match index.parse() {
            Ok(index) => drop(queue.insert((name.to_owned(), index), listed)),
            // A job that is no array has no index, and nor have tasks cancelled as they waited.
            Err(_) => drop(queue.entry((name.to_owned(), 0)).or_insert(listed)),
        }
    }
    queue
}

pub(super) async fn scancel(name: &str) -> Result<()> {
    let arguments = ["--quiet".into(), own_jobs(), format!("--name={name}")];
    call("scancel", &arguments).await.map(drop)
}

/// How many tasks an array may have. It is 0 where arrays are switched off.
pub(super) async fn array_limit() -> Result<usize> {
    Ok(limit_in(&call("scontrol", &["show", "config"]).await?))
}

fn limit_in(config: &str) -> usize {
    let setting = |name| {
        let mut settings = config.lines().filter_map(|line| line.split_once('='));
        settings.find_map(|(key, value)| (key.trim() == name).then_some(value.trim()))
    };
    let parameters = setting("SchedulerParameters").unwrap_or_default();
    let tasks = (parameters.split(',')).find_map(|it| it.strip_prefix("max_array_tasks="));
    let limits = [setting("MaxArraySize"), tasks].into_iter().flatten();
    limits.filter_map(|it| it.parse().ok()).min().unwrap_or(0)
}

/// The most CPUs and the most memory that a node has, in the partition if one is named.
pub async fn largest_node(options: &Options) -> Result<Size> {
    let partition = options.partition.as_ref();
    let choice = partition.map_or("--all".into(), |it| format!("--partition={it}"));
    let arguments = [&choice, "--exact", "--noheader", "--format=%c %m"];
    largest_in(&call("sinfo", &arguments).await?).ok_or_else(|| Error::Refused {
        program: "sinfo",
        reason: match &options.partition {
            Some(partition) => format!("it lists no node in the partition {partition}"),
            None => "it lists no node".into(),
        },
    })
}

fn largest_in(listing: &str) -> Option<Size> {
    let column = |number| {
        let words = (listing.lines()).filter_map(move |line| line.split_whitespace().nth(number));
        words.filter_map(|word| word.parse::<u32>().ok()).max()
    };
    // A node whose memory was never configured has 1 MiB.
    let mebibytes = column(1).filter(|mebibytes| *mebibytes > 1);
    Some(Size {
        cpus: column(0).filter(|cpus| *cpus > 0)?.try_into().ok()?,
        memory: mebibytes.map(|mebibytes| Bytes(u64::from(mebibytes) << 20)),
        has_gpu: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_commands_go_to_the_same_cluster() {
        let given = |all: &[(&str, &str)]| {
            Vec::from_iter(environment(all.iter().map(|it| (it.0.into(), it.1.into()))))
        };
        let expected: [(OsString, OsString); 1] = [("SLURM_CLUSTERS".into(), "a".into())];
        let filtered = [("SBATCH_CLUSTERS", "a"), ("SQUEUE_STATES", "R")];
        assert_eq!(given(&filtered), expected);
        let both = [("SBATCH_CLUSTERS", "b"), ("SLURM_CLUSTERS", "a")];
        assert_eq!(given(&both), expected);
    }

    #[test]
    fn the_smaller_of_a_sites_two_limits_counts() {
        let size = "MaxArraySize            = 1001\n";
        let tasks = "SchedulerParameters     = bf_continue,max_array_tasks=200\n";
        assert_eq!(limit_in(size), 1001);
        assert_eq!(limit_in(&format!("{size}{tasks}")), 200);
        assert_eq!(
            limit_in("MaxArraySize = 0\nSchedulerParameters = (null)"),
            0
        );
    }

    #[test]
    fn only_a_known_end_is_an_end() {
        let listed = queue(
            "CLUSTER: a\nx|0|COMPLETING|None\nx|N/A|CANCELLED|None\nx|1|TIMEOUT|TimeLimit\ny|N/A|NEW|a|b\n",
        );
        let ended: Vec<_> = listed
            .iter()
            .map(|((name, index), it)| (&**name, *index, it.has_ended()))
            .collect();
        assert_eq!(ended, [("x", 0, false), ("x", 1, true), ("y", 0, false)]);
    }

    #[test]
    fn a_cluster_may_not_count_memory() {
        let largest = |listing| largest_in(listing).map(|size| (size.cpus, size.memory));
        assert_eq!(
            largest("64 1024\n8 2048\n"),
            Some((64, Some(Bytes(2 << 30))))
        );
        assert_eq!(largest("2 1\n"), Some((2, None)));
        assert_eq!(largest("0 0\n"), None);
    }
}

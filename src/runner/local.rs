//! The jobs and volumes of a backend that has no service to keep them: a job is a record and a
//! process of this machine, and a volume is a directory in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep};

use super::error::{Error, Result};
use super::job::{Job, Volume};
use super::job_dir::{Dir, JobInfo, Record};
use super::process::{self, Process};
use super::{Backend, volume};
use crate::files::{self, At, Cache};

/// The variable that holds the job's id, by which a process is known after its parent has gone.
pub(super) const MARKER: &str = "SPACK_AGENT_JOB";
const KILL_PATIENCE: Duration = Duration::from_secs(10);
/// Starts the name of the file that says whose a scratch volume is. No volume's name can.
const OWNER: &str = ".owner-of-";

pub(super) struct Local {
    pub jobs: PathBuf,
    pub volumes: PathBuf,
}

/// A job that runs on another machine which shares the cache. It cannot be ended from here.
#[derive(Debug)]
pub struct RemoteJob {
    pub machine: String,
    pub owner: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

impl Local {
    /// Its volumes are in a directory below `parent`.
    pub fn new(backend: Backend, cache: &Cache, parent: &Path) -> Self {
        Self {
            jobs: backend.jobs_in(cache),
            volumes: parent.join(format!("{}volumes", volume::prefix())),
        }
    }

    pub fn jobs(&self) -> Vec<JobInfo> {
        let all = records(&self.jobs);
        all.map(|(record, dir)| describe(dir, &record)).collect()
    }

    /// The records of the jobs that run now, here or on a machine that shares the cache.
    pub fn running(&self) -> Vec<Record> {
        let here = records(&self.jobs).map(|(record, _)| record);
        let here = here.filter(|it| it.process.is_some_and(Process::is_alive));
        let elsewhere = self.elsewhere().into_iter().map(|(_, record)| record);
        here.chain(elsewhere).collect()
    }

    pub fn remote_jobs(&self) -> Vec<RemoteJob> {
        let remote = |(machine, record): (String, Record)| RemoteJob {
            machine,
            owner: record.owner,
            name: record.name,
            labels: record.labels,
        };
        self.elsewhere().into_iter().map(remote).collect()
    }

    /// The records of the jobs that run on other machines, each with its machine's name.
    fn elsewhere(&self) -> Vec<(String, Record)> {
        let machines = self.jobs.parent().into_iter().flat_map(fs::read_dir);
        let machines = machines.flatten().flatten();
        let mut running = Vec::new();
        for machine in machines.filter(|it| it.path() != self.jobs) {
            let name = machine.file_name().to_string_lossy().into_owned();
            for (record, dir) in records(&machine.path()) {
                if record.process.is_some_and(Process::is_alive) || dir.is_held() {
                    running.push((name.clone(), record));
                }
            }
        }
        running
    }

    /// The volume, created if it is missing. With an `owner`, it is that one's to remove.
    pub fn volume(&self, name: String, owner: Option<&str>) -> Result<Volume> {
        if let Some(owner) = owner {
            files::write(&self.owner_file(&name), owner)?;
        }
        let volume = self.named(name);
        files::create_dir(&volume.dir)?;
        Ok(volume)
    }

    pub fn volumes(&self) -> Result<Vec<Volume>> {
        let names = self.names()?.into_iter();
        let names = names.filter(|name| !name.starts_with('.'));
        Ok(names.map(|name| self.named(name)).collect())
    }

    pub fn scratch_volumes(&self) -> Result<Vec<(String, Volume)>> {
        let owned = |file: String| {
            let name = file.strip_prefix(OWNER)?;
            let owner = fs::read_to_string(self.owner_file(name)).ok()?;
            Some((owner, self.named(name.to_owned())))
        };
        Ok(self.names()?.into_iter().filter_map(owned).collect())
    }

    pub fn remove_volume(&self, volume: &Volume) -> Result<()> {
        let mut running = self.running().into_iter();
        if let Some(user) = running.find(|it| it.volumes.contains(&volume.name)) {
            return Err(Error::VolumeInUse {
                volume: volume.name.clone(),
                user: format!("job {}", user.name),
            });
        }
        files::remove(&self.volumes.join(&volume.name))?;
        Ok(files::remove(&self.owner_file(&volume.name))?)
    }

    fn named(&self, name: String) -> Volume {
        let dir = self.volumes.join(&name);
        Volume { name, dir }
    }

    fn owner_file(&self, name: &str) -> PathBuf {
        self.volumes.join(format!("{OWNER}{name}"))
    }

    fn names(&self) -> Result<BTreeSet<String>> {
        let entries = files::if_exists(fs::read_dir(&self.volumes)).at("read", &self.volumes)?;
        let entries = entries.into_iter().flatten().flatten();
        Ok(entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect())
    }
}

fn records(jobs: &Path) -> impl Iterator<Item = (Record, Dir)> {
    Dir::all(jobs).filter_map(|dir| Some((dir.record()?, dir)))
}

/// Fails if one of the job's volumes has been removed.
pub(super) fn check_volumes(job: &Job) -> Result<()> {
    match job.volumes().find(|it| !it.dir.is_dir()) {
        Some(volume) => Err(Error::VolumeGone(volume.name.clone())),
        None => Ok(()),
    }
}

pub(super) fn describe(dir: Dir, record: &Record) -> JobInfo {
    JobInfo {
        id: dir.id.to_string(),
        owner: record.owner.clone(),
        name: record.name.clone(),
        running: record.process.is_some_and(Process::is_alive),
        labels: record.labels.clone(),
        dir,
        process: record.process,
    }
}

/// Ends every process that a job has started.
pub(super) async fn kill(job: &JobInfo) -> Result<()> {
    let id = job.dir.id.to_string();
    let mut known: BTreeSet<Process> = job.process.into_iter().collect();
    // All are stopped before any is killed: a stopped parent neither forks nor orphans a child.
    let mut stopped = BTreeSet::new();
    loop {
        known = process::family(|one| known.contains(&one) || one.has_variable(MARKER, &id));
        if known.is_subset(&stopped) {
            break;
        }
        for process in &known {
            process.signal(Signal::SIGSTOP);
        }
        stopped.extend(&known);
    }
    for process in &known {
        process.signal(Signal::SIGKILL);
    }
    let start = Instant::now();
    loop {
        known.retain(|process| process.is_alive());
        if known.is_empty() {
            return Ok(());
        }
        if start.elapsed() > KILL_PATIENCE {
            return Err(Error::Unkillable {
                name: job.name.clone(),
                count: known.len(),
            });
        }
        sleep(Duration::from_millis(5)).await;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::files::Digest;
    use crate::runner::status::Accounting;

    #[test]
    fn a_job_on_another_machine_is_seen_while_it_has_its_lock() {
        let cache = tempfile::tempdir().unwrap();
        let on = |machine: &str| Local {
            jobs: cache.path().join("jobs").join(machine),
            volumes: cache.path().join("volumes"),
        };
        let (here, there) = (on("login1"), on("login2"));
        let record = Record {
            owner: "session".into(),
            name: "build".into(),
            labels: BTreeMap::from([("store".into(), "gcc".into())]),
            volumes: Vec::new(),
            digest: Digest::of(["job"]),
            log_inode: 0,
            started: Timestamp::now(),
            accounting: Accounting::Shared,
            warnings: Vec::new(),
            process: None,
            container: None,
        };
        let dir = Dir::create(&there.jobs).unwrap();
        dir.save(&record).unwrap();
        fs::write(dir.complaints_file(), "").unwrap();
        assert!(here.remote_jobs().is_empty());

        let _held = dir.hold().unwrap();
        let found = here.remote_jobs();
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].machine, "login2");
        assert_eq!(found[0].labels, record.labels);
        assert!(there.remote_jobs().is_empty());
    }
}

//! The directory in the cache that outlives a controller: a job's wrapper, record and status.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::error::{Error, Result};
use super::job::{ImageId, Job, NetworkRecord, Source};
use super::process::Process;
use super::status::{Accounting, Status};
use crate::files::{self, At, Digest, Versioned};

const CONTAINER: &str = "container";
const RECORD: &str = "job.json";
/// The name of a job's scratch directory, or of a link to it.
const SCRATCH: &str = "scratch";

/// A job that was started and has not been removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobInfo {
    /// The container's id, or that of the job's directory.
    pub id: String,
    pub owner: String,
    pub name: String,
    pub running: bool,
    pub labels: BTreeMap<String, String>,
    pub(super) dir: Dir,
    /// The process whose end is the job's end.
    pub(super) process: Option<Process>,
}

impl JobInfo {
    /// The exit status that the wrapper recorded. `None` while it runs, and if it was killed.
    pub fn exit_status(&self) -> Option<i32> {
        self.dir.status().map(|(status, _)| status.exit)
    }
}

/// What is known about a job before it starts.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub owner: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub volumes: Vec<String>,
    pub digest: Digest,
    /// The identity of its log. A job keeps writing to the file that it opened, whatever has that
    /// name now.
    pub log_inode: u64,
    pub started: Timestamp,
    pub accounting: Accounting,
    pub warnings: Vec<String>,
    /// The wrapper on the host backend, and the shell that waits for Apptainer.
    pub process: Option<Process>,
    pub container: Option<Container>,
}

/// What the runner keeps of a container of Apptainer's, which keeps nothing itself.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Container {
    pub image: ImageId,
    pub wrapper: Process,
    pub network: NetworkRecord,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
}

impl Record {
    /// Describes a job whose log exists.
    pub fn new(owner: &str, job: &Job) -> Result<Self> {
        // Ignored files come and go, and a job that does not see them is the same job.
        let mut seen = job.clone();
        (seen.mounts).retain(|mount| !matches!(mount.source, Source::Hidden(_)));
        let json = serde_json::to_vec(&seen).map_err(|error| Error::Start(error.to_string()))?;
        Ok(Self {
            owner: owner.to_owned(),
            name: job.name.clone(),
            labels: job.labels.clone(),
            volumes: job.volumes().map(|it| it.name.clone()).collect(),
            digest: Digest::of([json]),
            log_inode: fs::symlink_metadata(&job.log).at("read", &job.log)?.ino(),
            started: Timestamp::now(),
            accounting: Accounting::Shared,
            warnings: Vec::new(),
            process: None,
            container: None,
        })
    }

    pub fn describes(&self, job: &Job) -> bool {
        Self::new(&self.owner, job)
            .is_ok_and(|new| (new.digest, new.log_inode) == (self.digest, self.log_inode))
    }

    pub fn age_at(&self, time: Timestamp) -> Duration {
        Duration::try_from(time.duration_since(self.started)).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dir {
    pub id: Uuid,
    pub path: PathBuf,
}

impl Dir {
    pub fn at(jobs: &Path, id: Uuid) -> Self {
        let path = jobs.join(id.to_string());
        Self { id, path }
    }

    pub fn create(jobs: &Path) -> Result<Self> {
        let dir = Self::at(jobs, Uuid::new_v4());
        files::create_dir(&dir.path)?;
        let (wrapper, status) = (dir.wrapper(), dir.status_file());
        fs::write(&wrapper, include_str!("wrapper.sh")).at("write", &wrapper)?;
        fs::write(&status, "").at("write", &status)?;
        Ok(dir)
    }

    /// Every job's directory, with or without a job.
    pub fn all(jobs: &Path) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(jobs).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(Self::at(jobs, entry.file_name().to_str()?.parse().ok()?)))
    }

    /// Says whose container is about to be made. It need not outlast a loss of power.
    pub fn announce(&self, owner: &str, container: &str) -> Result<()> {
        let path = self.path.join(CONTAINER);
        Ok(fs::write(&path, format!("{container}\n{owner}")).at("write", &path)?)
    }

    /// The owner and the container that were announced.
    pub fn announced(&self) -> Option<(String, String)> {
        let text = fs::read_to_string(self.path.join(CONTAINER)).ok()?;
        let (container, owner) = text.split_once('\n')?;
        Some((owner.to_owned(), container.to_owned()))
    }

    pub fn wrapper(&self) -> PathBuf {
        self.path.join("wrapper.sh")
    }

    pub fn status_file(&self) -> PathBuf {
        self.path.join("status.json")
    }

    /// Where Apptainer's own output goes.
    pub fn complaints_file(&self) -> PathBuf {
        self.path.join("complaints")
    }

    /// A new, locked [`Self::complaints_file`]. The job's first process keeps it open, which shows
    /// other machines that the job runs.
    pub fn hold(&self) -> Result<fs::File> {
        let path = self.complaints_file();
        files::remove(&path)?;
        let file = fs::File::create(&path).at("create", &path)?;
        // Where there are no locks, only this machine can tell.
        let _ = file.try_lock();
        Ok(file)
    }

    /// Whether a process still has the lock of [`Self::hold`].
    pub fn is_held(&self) -> bool {
        let file = fs::File::open(self.complaints_file());
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Where Apptainer's exit code is written, out of the job's reach.
    pub fn exit_file(&self) -> PathBuf {
        self.path.join("exit")
    }

    /// The code in [`Self::exit_file`].
    pub fn exit_code(&self) -> Option<i32> {
        let text = fs::read_to_string(self.exit_file()).ok()?;
        text.trim().parse().ok()
    }

    /// The directory for what the job writes and what is thrown away. It may be a link to one on
    /// another disk, which goes with the job too.
    pub fn scratch(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        Ok(files::save(&self.path.join(RECORD), record)?)
    }

    /// The job's record, if it can be read. Without one a job is never adopted, whatever the
    /// reason.
    pub fn record(&self) -> Option<Record> {
        files::load(&self.path.join(RECORD)).ok().flatten()
    }

    /// What the wrapper wrote, and when. `None` if it did not get that far.
    pub fn status(&self) -> Option<(Status, Timestamp)> {
        let file = fs::File::open(self.status_file()).ok()?;
        let written = file.metadata().ok()?.modified().ok()?.try_into().ok()?;
        Some((Status::read(file)?, written))
    }

    /// Keeps a job that has ended from being adopted. It works on a full disk too.
    pub fn void_status(&self) {
        let mut options = fs::File::options();
        // With no such file there is no status either.
        let _ = options.write(true).truncate(true).open(self.status_file());
    }

    pub fn remove(&self) -> Result<()> {
        // Without its record the job is in no list, however long the rest takes.
        let _ = fs::remove_file(self.path.join(RECORD));
        let elsewhere = fs::read_link(self.scratch());
        let removed = elsewhere.map_or(Ok(()), |dir| files::remove(&dir));
        match removed.and(files::remove(&self.path)) {
            // Another process was removing it too.
            Err(_) if !self.path.exists() => Ok(()),
            removed => Ok(removed?),
        }
    }
}

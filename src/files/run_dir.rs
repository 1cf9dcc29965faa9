//! A directory that one command works in at a time, and the user's cache of such directories.
//!
//! The command holds a lock in its directory, and the kernel releases it when the command dies. So
//! any process can tell whether the directory is in use, or has been abandoned.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use jiff::Timestamp;
use uuid::Uuid;

use super::{At, Cache, Lock, LockMode, Result};

/// Where the cache keeps the directories of commands that have no session, such as `verify`.
const RUNS: &str = "runs";
/// Has a lock for each visitor, such as a shell in one of the run's failed builds.
const VISITS: &str = "visits";
/// How many ended runs are kept, with their logs and their failed builds' stages.
const KEPT: usize = 10;
/// How often, and how far apart, [`RunDir::hold`] tries the lock.
const TRIES: (usize, Duration) = (10, Duration::from_millis(20));

/// A directory and its lock file. Neither need exist.
#[derive(Clone, Debug)]
pub struct RunDir {
    path: PathBuf,
    lock: PathBuf,
}

/// A [`RunDir`] that this process alone works in, until the value is dropped.
#[derive(Debug)]
pub struct HeldDir {
    dir: RunDir,
    lock: Lock,
}

impl RunDir {
    /// The subdirectory for what is large, and of no use once the command has ended.
    pub const SCRATCH: &str = "scratch";

    /// The directory at `path`, whose lock file is `lock`, relative to it.
    pub fn at(path: impl Into<PathBuf>, lock: &str) -> Self {
        let path = path.into();
        let lock = path.join(lock);
        Self { path, lock }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn lock_file(&self) -> &Path {
        &self.lock
    }

    /// Creates the directory and takes its lock. `None` if another command holds it.
    pub fn hold(&self) -> Result<Option<HeldDir>> {
        // One refusal proves nothing, since `is_held` takes the lock for an instant.
        for _ in 0..TRIES.0 {
            if let Some(lock) = Lock::try_take(&self.lock, LockMode::Exclusive)? {
                let dir = self.clone();
                return Ok(Some(HeldDir { dir, lock }));
            }
            thread::sleep(TRIES.1);
        }
        tracing::debug!(dir = %self.path.display(), "another command holds the directory");
        Ok(None)
    }

    /// Whether its command is still running. Creates nothing.
    pub fn is_held(&self) -> bool {
        Lock::is_held(&self.lock)
    }

    /// What the present or last holder wrote with [`HeldDir::sign`].
    pub fn signature(&self) -> Option<String> {
        let text = fs::read_to_string(&self.lock).ok();
        text.filter(|text| !text.is_empty())
    }

    /// Keeps the directory from counting as ended while the returned lock lives.
    pub fn visit(&self) -> Result<Lock> {
        loop {
            let path = self.path.join(format!("{VISITS}/{}", Uuid::new_v4()));
            if let Some(lock) = Lock::try_take(&path, LockMode::Exclusive)? {
                return Ok(lock);
            }
        }
    }

    /// Whether its command is over, by exit or by kill, and nobody is visiting.
    pub fn has_ended(&self) -> bool {
        let visits = fs::read_dir(self.path.join(VISITS)).into_iter().flatten();
        !self.is_held() && !visits.flatten().any(|it| Lock::is_held(&it.path()))
    }

    /// The directories in `root` whose commands have ended, in reverse order of their names.
    pub fn ended_in(root: &Path, lock: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(root).into_iter().flatten();
        let mut dirs: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        dirs.retain(|dir| Self::at(dir, lock).has_ended());
        dirs.sort_by(|a, b| b.cmp(a));
        dirs
    }

    /// Of ended directories, newest first, removes all but ten, and the scratch space of those.
    pub fn keep_newest(ended: &[PathBuf]) {
        for (newer, dir) in ended.iter().enumerate() {
            let unwanted = if newer < KEPT {
                dir.join(Self::SCRATCH)
            } else {
                tracing::debug!(dir = %dir.display(), newer, "removing an old run");
                dir.clone()
            };
            // Another process may be removing it too, and the next run tries again.
            let _ = super::remove(&unwanted);
        }
    }
}

impl std::ops::Deref for HeldDir {
    type Target = RunDir;

    fn deref(&self) -> &RunDir {
        &self.dir
    }
}

impl HeldDir {
    /// Writes who holds the directory into its lock file, for those who are turned away or look on.
    pub fn sign(&mut self, holder: &str) -> Result<()> {
        self.lock.sign(holder)
    }
}

/// The cache's run directories, named `DATE-TIME-COMMAND-ID`. Each path is the owner of its jobs.
pub struct Runs;

impl Runs {
    const LOCK: &str = "run.lock";

    /// Makes a new one for `command`, and removes the oldest.
    pub fn create(cache: &Cache, command: &str) -> Result<HeldDir> {
        RunDir::keep_newest(&Self::ended(cache));
        loop {
            let now = Timestamp::now().strftime("%Y%m%d-%H%M%S%3f");
            let id = Uuid::new_v4().to_string();
            let path = Self::root(cache).join(format!("{now}-{command}-{}", &id[..4]));
            if let Some(lock) = Lock::try_take(&path.join(Self::LOCK), LockMode::Exclusive)? {
                let dir = Self::at(&fs::canonicalize(&path).at("open", &path)?);
                return Ok(HeldDir { dir, lock });
            }
        }
    }

    pub fn root(cache: &Cache) -> PathBuf {
        cache.join(RUNS)
    }

    pub fn at(dir: &Path) -> RunDir {
        RunDir::at(dir, Self::LOCK)
    }

    /// Those whose commands have ended, newest first.
    pub fn ended(cache: &Cache) -> Vec<PathBuf> {
        RunDir::ended_in(&Self::root(cache), Self::LOCK)
    }

    /// The run that a job's owner names. `None` for any other owner, such as a session.
    pub fn of_owner(owner: &Path) -> Option<RunDir> {
        let is_run = owner.parent()?.ends_with(RUNS) && !owner.ends_with(super::tree::STATE_DIR);
        is_run.then(|| Self::at(owner))
    }

    /// Whether a job's owner is a run that has ended, so that nobody will adopt the job.
    pub fn has_abandoned(owner: &str) -> bool {
        Self::of_owner(Path::new(owner)).is_some_and(|run| run.has_ended())
    }

    pub fn command(dir: &Path) -> Option<&str> {
        dir.file_name()?.to_str()?.split('-').nth(2)
    }

    pub fn started(dir: &Path) -> Option<Timestamp> {
        let stamp = dir.file_name()?.to_str()?.get(.."YYYYMMDD-HHMMSS".len())?;
        Timestamp::strptime("%Y%m%d-%H%M%S %z", format!("{stamp} +0000")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_runs_make_room_and_live_ones_stay() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().to_owned());
        let live = Runs::create(&cache, "verify").unwrap();
        for _ in 0..KEPT + 3 {
            Runs::create(&cache, "verify").unwrap();
        }
        assert!(live.is_held());
        assert_eq!(Runs::command(live.path()), Some("verify"));
        assert!(Runs::started(live.path()).unwrap() <= Timestamp::now());
        assert_eq!(Runs::ended(&cache).len(), KEPT + 1);
    }
}

//! The directory of a command that has no session, such as `verify`, in the user's cache.
//!
//! Its path is the owner of the command's jobs, and the command holds a lock in it. So any later
//! process can tell that a job has been abandoned, and that nobody will ever adopt it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files::{self, At, Cache, Lock, LockMode};
use crate::runner::{JobInfo, Runner};
use crate::spack::Result;

const RUNS: &str = "runs";
/// Has a lock for each shell that was opened in one of the run's failed builds.
const VISITS: &str = "visits";
const LOCK: &str = "run.lock";
/// For what is large, and of no use once the command has ended.
pub const SCRATCH: &str = "scratch";
/// How many finished runs are kept, with their logs and their failed builds' stages.
const KEPT: usize = 10;

pub struct RunDir {
    path: PathBuf,
    _lock: Lock,
}

impl RunDir {
    /// Makes a new one, and removes the oldest, and the scratch directories of those that were
    /// killed.
    pub fn create(cache: &Cache, command: &str) -> files::Result<Self> {
        for (newer, old) in Self::finished(cache).iter().enumerate() {
            // Another process may be removing it too, and the next run tries again.
            let _ = files::remove(&if newer < KEPT {
                old.join(SCRATCH)
            } else {
                old.clone()
            });
        }
        loop {
            let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%3f");
            let id = uuid::Uuid::new_v4().to_string();
            let path = cache.join(format!("{RUNS}/{now}-{command}-{}", &id[..4]));
            if let Some(lock) = Lock::try_take(&path.join(LOCK), LockMode::Exclusive)? {
                return Ok(Self {
                    path: fs::canonicalize(&path).at("open", &path)?,
                    _lock: lock,
                });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(cache: &Cache) -> PathBuf {
        cache.join(RUNS)
    }

    /// Whether the directory's command is still running.
    pub fn is_held(dir: &Path) -> bool {
        Lock::is_held(&dir.join(LOCK))
    }

    /// While the lock lives, the run and the jobs that it owns are not cleaned up.
    /// `None` if `owner` is no run.
    pub fn visit(owner: &Path) -> files::Result<Option<Lock>> {
        while is_a_run(owner) {
            let path = owner.join(format!("{VISITS}/{}", uuid::Uuid::new_v4()));
            if let Some(lock) = Lock::try_take(&path, LockMode::Exclusive)? {
                return Ok(Some(lock));
            }
        }
        Ok(None)
    }

    fn is_in_use(dir: &Path) -> bool {
        let visits = fs::read_dir(dir.join(VISITS)).into_iter().flatten();
        Self::is_held(dir) || visits.flatten().any(|it| Lock::is_held(&it.path()))
    }

    pub fn command(dir: &Path) -> Option<&str> {
        dir.file_name()?.to_str()?.split('-').nth(2)
    }

    pub fn started(dir: &Path) -> Option<jiff::Timestamp> {
        let stamp = dir.file_name()?.to_str()?.get(.."YYYYMMDD-HHMMSS".len())?;
        jiff::Timestamp::strptime("%Y%m%d-%H%M%S %z", format!("{stamp} +0000")).ok()
    }

    /// The directories whose commands have ended, newest first.
    pub fn finished(cache: &Cache) -> Vec<PathBuf> {
        let entries = fs::read_dir(Self::root(cache)).into_iter().flatten();
        let mut dirs: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        dirs.retain(|dir| !Self::is_in_use(dir));
        dirs.sort_by(|a, b| b.cmp(a));
        dirs
    }
}

/// Whether a job belongs to a run that was killed. A session's jobs wait to be adopted instead.
pub fn is_abandoned(job: &JobInfo) -> bool {
    is_an_ended_run(Path::new(&job.owner))
}

fn is_an_ended_run(owner: &Path) -> bool {
    is_a_run(owner) && !RunDir::is_in_use(owner)
}

fn is_a_run(owner: &Path) -> bool {
    owner.parent().is_some_and(|parent| parent.ends_with(RUNS))
        && !owner.ends_with(files::tree::STATE_DIR)
}

/// Removes the jobs and scratch volumes of runs that were killed, and counts the jobs.
pub async fn remove_abandoned_jobs(runner: &Runner) -> Result<usize> {
    // Chosen first, so that none of them has a job that is not removed below.
    let mut volumes = runner.scratch_volumes().await?;
    volumes.retain(|(owner, _)| is_an_ended_run(Path::new(owner)));
    let jobs = runner.remove_all(|owner| is_an_ended_run(Path::new(owner)));
    let jobs = jobs.await?;
    for (_, volume) in &volumes {
        runner.remove_volume(volume).await?;
    }
    Ok(jobs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_runs_make_room_and_live_ones_stay() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().to_owned());
        let live = RunDir::create(&cache, "verify").unwrap();
        for _ in 0..KEPT + 3 {
            RunDir::create(&cache, "verify").unwrap();
        }
        assert!(RunDir::is_held(live.path()));
        assert_eq!(RunDir::command(live.path()), Some("verify"));
        assert!(RunDir::started(live.path()).unwrap() <= jiff::Timestamp::now());
        assert_eq!(RunDir::finished(&cache).len(), KEPT + 1);
    }
}

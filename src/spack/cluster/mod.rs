//! A project's work on Slurm: what a node needs of it, and which earlier command it continues.

pub mod checkouts;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::install::downloads;
use super::matrix::{CellWork, MEMORY_PER_CELL};
use super::proof::ProofWork;
use super::{Error, Project, Result};
use crate::files::{self, Cache, Digest, Lock, LockMode, Versioned};
use crate::hardware::Bytes;
use crate::progress::{Event, Progress};
use crate::runner::slurm::{self, Batch, Loss, Node, Options, Size, Task, Unit, Work};
use crate::runner::{Backend, Gpus, Limits, Runner};
use checkouts::Checkouts;

/// What a task gets unless the user says. A small job starts sooner, and few builds use more well.
const CPUS: usize = 4;
/// How many finished commands are kept, with their logs.
const KEPT: usize = 10;
const SUBMITTER: &str = "submitter.json";

/// A command, as far as it decides what its tasks do.
pub struct Submission<'a> {
    pub options: &'a Options,
    pub resume: bool,
    /// Its name and its own arguments.
    pub identity: Value,
    /// If it builds the project's source, the names of the files that it may write there.
    pub results_in_source: Option<&'a [&'a str]>,
}

pub struct Cluster {
    batch: Batch,
    dir: PathBuf,
    submitter: Submitter,
    size: Size,
    /// Whether the last units that were run have all ended.
    is_at_rest: AtomicBool,
    pub(super) parcel: Parcel,
}

/// A project, as it travels to a node.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parcel {
    /// Without the directories that belong to one process.
    project: Project,
    downloads: PathBuf,
    checkouts: Checkouts,
}

/// The command that last worked in a directory. The same command, given again, takes the directory
/// over.
#[derive(Serialize, Deserialize)]
struct Submitter {
    #[serde(rename = "run_folder")]
    run_dir: PathBuf,
    /// It has not seen all of its tasks end, so the same command goes on from there.
    #[serde(default)]
    is_midway: bool,
}

impl Versioned for Submitter {
    const VERSION: u64 = 1;
}

/// The units that ended, by position, and why the others did not.
pub(super) type Ended<W> = (
    BTreeMap<usize, std::result::Result<<W as Work>::Output, Loss>>,
    Result<()>,
);

/// Does a task's work on its node.
pub async fn perform(task: &Task, cancel: &CancellationToken) -> Result<()> {
    if task.is::<ProofWork>() {
        Ok(task.run::<ProofWork>(cancel).await?)
    } else {
        Ok(task.run::<CellWork>(cancel).await?)
    }
}

impl Cluster {
    /// The project's GPUs go to the tasks, and leave none to look for here.
    pub async fn open(
        project: &mut Project,
        runner: &Runner,
        submission: &Submission<'_>,
    ) -> Result<Self> {
        let (options, cache) = (submission.options, project.cache.clone());
        let has_gpu = Size::wants_gpu(&std::mem::take(&mut project.gpus))?;
        let node = slurm::largest_node(options).await?;
        let size = size(project.limits, node, has_gpu);
        node.holds(size.cpus)?;
        let mut sent = Project {
            state_dir: PathBuf::new(),
            gpus: if has_gpu { Gpus::All } else { Gpus::None },
            ..project.clone()
        };
        if sent.source.starts_with(&project.state_dir) {
            sent.source.clear();
        }
        let key = json!([submission.identity, sent, runner.backend()]).to_string();
        let dir = root(&cache).join(Digest::of([key]).short());
        let record = dir.join("checkouts.json");
        let last = files::load::<Submitter>(&dir.join(SUBMITTER))?;
        let is_midway = last.is_some_and(|it| it.is_midway) || slurm::is_unfinished(&dir);
        let is_unchanged = |it: Checkouts| it.changed().is_ok_and(|path| path.is_none());
        let resume =
            submission.resume || (is_midway && files::load(&record)?.is_some_and(is_unchanged));
        let checkouts = if resume {
            let earlier: Checkouts = files::load(&record)?.ok_or(Error::NothingToResume)?;
            if let Some(path) = earlier.changed()? {
                return Err(Error::CannotResume(path));
            }
            earlier
        } else {
            files::refuse_newer::<Checkouts>(&record)?;
            Checkouts::of(&sent, submission.results_in_source)?
        };

        let batch = Batch::open(&dir, options, runner)?;
        if !resume {
            batch.clear().await?;
            files::save(&record, &checkouts)?;
        }
        let submitter = Submitter {
            run_dir: project.state_dir.clone(),
            is_midway: true,
        };
        files::save(&dir.join(SUBMITTER), &submitter)?;
        for old in Self::finished(&cache).iter().skip(KEPT) {
            // Another process may be removing it too, and the next run tries again.
            let _ = files::remove(old);
        }
        let parcel = Parcel {
            project: sent,
            downloads: dir.join("downloads"),
            checkouts,
        };
        // The host backend's volumes are in the cache, which the nodes see.
        if runner.backend() == Backend::Podman && !parcel.downloads.exists() {
            let volume = runner.volume(&project.download_volume).await?;
            downloads::hand_over(&volume, &parcel.downloads)?;
        }
        Ok(Self {
            batch,
            dir,
            submitter,
            size,
            is_at_rest: false.into(),
            parcel,
        })
    }

    /// Holds the tasks' logs.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The directory with the logs of a command's tasks, if it had tasks and they are still there.
    pub fn dir_of(cache: &Cache, run_dir: &Path) -> Option<PathBuf> {
        let is_its = |dir: &PathBuf| {
            let submitter = files::load::<Submitter>(&dir.join(SUBMITTER));
            let submitter = submitter.ok().flatten();
            submitter.is_some_and(|it| it.run_dir.file_name() == run_dir.file_name())
        };
        let entries = fs::read_dir(root(cache)).ok()?.flatten();
        entries.map(|entry| entry.path()).find(is_its)
    }

    /// The directories of commands that have no task left, newest first.
    pub fn finished(cache: &Cache) -> Vec<PathBuf> {
        let entries = fs::read_dir(root(cache)).into_iter().flatten().flatten();
        let mut dirs: Vec<_> = entries.map(|entry| entry.path()).collect();
        let is_free = |it: &Path| {
            matches!(
                Lock::try_take(&it.join("lock"), LockMode::Shared),
                Ok(Some(_))
            )
        };
        dirs.retain(|dir| !slurm::is_unfinished(dir) && is_free(dir));
        let changed = |dir: &PathBuf| fs::metadata(dir).and_then(|it| it.modified()).ok();
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(changed(dir)));
        dirs
    }

    /// Each unit's progress is a lane of its name, which `is_ok` ends.
    pub(super) async fn run<W: Work>(
        &self,
        units: &[Unit<W>],
        at_once: Option<usize>,
        progress: &Progress,
        is_ok: fn(&W::Output) -> Option<bool>,
    ) -> Ended<W> {
        let end_lane = |position: usize, ok| {
            let name = units[position].name.clone();
            progress.emit(Event::LaneEnded { name, ok });
        };
        progress.emit(Event::Lanes(units.len()));
        let mut ended = BTreeMap::new();
        let watched = async {
            let mut watch = self.batch.start(units, self.size, at_once).await?;
            while let Some((position, result)) = watch.next().await? {
                end_lane(position, result.as_ref().map_or(Some(false), is_ok));
                ended.insert(position, result);
            }
            Ok(())
        };
        self.is_at_rest.store(false, Ordering::Relaxed);
        // After these units come others, whose tasks an earlier command may have submitted.
        let mut watched = watched.await;
        if watched.is_err() {
            watched = self.batch.close(watched).await;
        }
        self.is_at_rest.store(watched.is_ok(), Ordering::Relaxed);
        for position in (0..units.len()).filter(|it| !ended.contains_key(it)) {
            end_lane(position, Some(false));
        }
        (ended, watched)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if *self.is_at_rest.get_mut() {
            // At worst, `cache prune` passes the directory over.
            let _ = self.batch.finish();
            self.submitter.is_midway = false;
            let _ = files::save(&self.dir.join(SUBMITTER), &self.submitter);
        }
        if !slurm::is_unfinished(&self.dir) {
            // It is large, and a resume writes it again.
            let _ = files::remove(&self.parcel.downloads);
        }
    }
}

impl Parcel {
    /// Gives `work` the project as it was submitted, or else fails.
    pub async fn unpack<T>(self, node: &Node, work: impl AsyncFnOnce(&Project) -> T) -> Result<T> {
        let mut project = self.project;
        project.state_dir.clone_from(&node.dir);
        if project.source.as_os_str().is_empty() {
            project.source = node.dir.join("source");
            files::create_dir(&project.source)?;
        }
        if node.runner.backend() == Backend::Podman {
            let volume = node.runner.volume(&project.download_volume).await?;
            downloads::take_over(&volume, &self.downloads)?;
        }
        self.checkouts.guard(async || work(&project).await).await
    }
}

fn root(cache: &Cache) -> PathBuf {
    slurm::root(cache).join("commands")
}

/// What the user gave is asked for as it is, and a default never exceeds the largest node.
fn size(limits: Limits, node: Size, has_gpu: bool) -> Size {
    let covering = |limit: f64| {
        (1..u32::MAX)
            .zip(1..)
            .find(|(cpus, _)| f64::from(*cpus) >= limit)
    };
    let asked = limits.cpus.and_then(covering).map(|(_, cpus)| cpus);
    let cpus = asked.unwrap_or(CPUS.min(node.cpus));
    let memory = |most: Bytes| match limits.memory {
        Some(limit) => Bytes(limit.0.saturating_add(Size::OVERHEAD.0)),
        None => Bytes(MEMORY_PER_CELL.0 * cpus as u64).min(most),
    };
    Size {
        cpus,
        memory: node.memory.map(memory),
        has_gpu,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_gets_what_was_asked_or_a_default_that_fits() {
        let mib = |count: u64| Bytes(count << 20);
        for (asked, node, expected) in [
            ((None, None), (64, Some(256_000)), (4, Some(8192))),
            ((None, None), (2, Some(3000)), (2, Some(3000))),
            (
                (Some(1.5), Some(1024)),
                (64, Some(256_000)),
                (2, Some(1280)),
            ),
            ((Some(8.0), Some(1024)), (4, None), (8, None)),
        ] {
            let limits = Limits {
                cpus: asked.0,
                memory: asked.1.map(mib),
            };
            let node = Size {
                cpus: node.0,
                memory: node.1.map(mib),
                has_gpu: false,
            };
            let size = size(limits, node, false);
            assert_eq!((size.cpus, size.memory), (expected.0, expected.1.map(mib)));
        }
    }
}

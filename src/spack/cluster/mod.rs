//! A project's work on Slurm: what a node needs of it, and which earlier command it continues.

pub mod checkouts;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::install::{cluster_cache, downloads};
use super::project::MEMORY_PER_CELL;
use super::{Project, Result, background};
use crate::files::{self, Cache, Digest, RunDir, Versioned};
use crate::hardware::Bytes;
use crate::progress::Progress;
use crate::runner::slurm::{self, Batch, Loss, Node, Options, Size, Unit, Work};
use crate::runner::{Gpus, Limits, Runner};
use checkouts::Checkouts;

/// The CPUs of a task, unless the user says. A small job starts sooner, and few builds need more.
const CPUS: usize = 4;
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

/// One command's tasks, and the shared directory that holds their orders and logs.
pub struct Cluster {
    batch: Batch,
    dir: PathBuf,
    submitter: Submitter,
    size: Size,
    /// Whether the last units that were run have all ended.
    is_at_rest: AtomicBool,
    pub(super) submitted: Submitted,
}

/// A project as it was submitted, which each task takes to its node.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Submitted {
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

impl Cluster {
    /// Starts afresh, or continues the same earlier command. The project's GPUs move to the tasks.
    pub async fn open(
        project: &mut Project,
        runner: &Runner,
        submission: &Submission<'_>,
    ) -> Result<Self> {
        let (options, cache) = (submission.options, project.cache.clone());
        let has_gpu = options.wants_gpu(&std::mem::take(&mut project.gpus))?;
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
        let (cancel, asked) = (runner.cancellation(), submission.resume);
        let mut earlier = None;
        if asked || is_midway {
            let record = record.clone();
            earlier = background(cancel, move || Checkouts::resumable(&record, asked)).await?;
        }
        let resume = earlier.is_some();
        tracing::debug!(dir = %dir.display(), asked, is_midway, resume, "opened a batch");
        let checkouts = if let Some(earlier) = earlier {
            earlier
        } else {
            files::refuse_newer::<Checkouts>(&record)?;
            let results = submission.results_in_source;
            let results = results.map(|names| names.iter().map(|&it| it.to_owned()).collect());
            let project = sent.clone();
            background(cancel, move || Checkouts::of(&project, results)).await?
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
        RunDir::keep_newest(&Self::finished(&cache));
        cluster_cache::remove_unused(&cache);
        let shared = Submitted {
            project: sent,
            downloads: dir.join("downloads"),
            checkouts,
        };
        // The nodes see the cache, and no other volume.
        if !runner.backend().keeps_volumes_in_cache() && !shared.downloads.exists() {
            let volume = runner.volume(&project.download_volume).await?;
            let to = shared.downloads.clone();
            background(cancel, move || downloads::hand_over(&volume, &to)).await?;
        }
        Ok(Self {
            batch,
            dir,
            submitter,
            size,
            is_at_rest: false.into(),
            submitted: shared,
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
        let mut dirs = RunDir::ended_in(&root(cache), "lock");
        dirs.retain(|dir| !slurm::is_unfinished(dir));
        let changed = |dir: &PathBuf| fs::metadata(dir).and_then(|it| it.modified()).ok();
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(changed(dir)));
        dirs
    }

    /// Runs the units as tasks. Each is a part of the progress, which ends as `is_ok` says.
    pub(super) async fn run<W: Work>(
        &self,
        units: &[Unit<W>],
        at_once: Option<usize>,
        progress: &Progress,
        is_ok: fn(&W::Output) -> Option<bool>,
    ) -> Ended<W> {
        let end_part = |position: usize, ok| progress.end_part(&units[position].name, ok);
        progress.parallel(units.len());
        let mut ended = BTreeMap::new();
        let watched = async {
            let mut watch = self.batch.start(units, self.size, at_once).await?;
            while let Some((position, result)) = watch.next().await? {
                end_part(position, result.as_ref().map_or(Some(false), is_ok));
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
            end_part(position, Some(false));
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
            let _ = files::remove(&self.submitted.downloads);
        }
    }
}

impl Submitted {
    /// Gives `work` the project as it was submitted, or else fails.
    pub async fn unpack<T>(self, node: &Node, work: impl AsyncFnOnce(&Project) -> T) -> Result<T> {
        let mut project = self.project;
        project.state_dir.clone_from(&node.dir);
        if project.source.as_os_str().is_empty() {
            project.source = node.dir.join("source");
            files::create_dir(&project.source)?;
        }
        if !node.runner.backend().keeps_volumes_in_cache() {
            let volume = node.runner.volume(&project.download_volume).await?;
            let take_over = move || downloads::take_over(&volume, &self.downloads);
            background(&node.cancel, take_over).await?;
        }
        let work = async || work(&project).await;
        self.checkouts.guard(&node.cancel, work).await
    }
}

fn root(cache: &Cache) -> PathBuf {
    slurm::root(cache).join("commands")
}

/// The size of a task: what the user gave, or a default that fits the largest node.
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

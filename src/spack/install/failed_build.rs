//! Remembers the job of each build that failed, so that a shell can be opened in its place.

use std::env;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::{self, Cache, Digest, Versioned};
use crate::runner::{Access, Backend, Job, Mount, Source, Toolchain};
use crate::spack::{Builder, Spec};

#[derive(Debug, Serialize, Deserialize)]
pub struct FailedBuild {
    pub spec: Spec,
    pub toolchain: Toolchain,
    pub backend: Backend,
    /// The directory of its session or run.
    pub owner: PathBuf,
    /// Where its command was given.
    pub directory: PathBuf,
    /// The host's name for the directory that holds its stage.
    pub state: PathBuf,
    ended: Timestamp,
    job: Job,
}

impl Versioned for FailedBuild {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

/// The records' directory, which no job and no checkout can write: they decide what is mounted.
fn dir(cache: &Cache) -> PathBuf {
    cache.join("records/failed-builds")
}

fn path(cache: &Cache, state: &Path) -> PathBuf {
    let key = Digest::of([state.as_os_str().as_bytes()]);
    dir(cache).join(format!("{}.json", key.short()))
}

impl FailedBuild {
    pub fn save(builder: &Builder, spec: &Spec, state: &Path, job: &Job) -> files::Result<()> {
        let cache = &builder.layout.project.cache;
        // Listing them drops those whose directories have gone.
        Self::all(cache);
        let record = Self {
            spec: spec.clone(),
            toolchain: builder.layout.toolchain,
            backend: builder.layout.backend,
            owner: builder.runner.owner().into(),
            directory: env::current_dir().unwrap_or_default(),
            state: state.to_owned(),
            ended: Timestamp::now(),
            job: job.clone(),
        };
        files::save(&path(cache, state), &record)
    }

    /// Drops the record, when another build is about to use the directory.
    pub fn forget(cache: &Cache, state: &Path) -> files::Result<()> {
        files::remove(&path(cache, state))
    }

    /// Those whose directories are still there, newest first.
    pub fn all(cache: &Cache) -> Vec<Self> {
        let mut builds = Vec::new();
        for entry in fs::read_dir(dir(cache)).into_iter().flatten().flatten() {
            match files::load::<Self>(&entry.path()) {
                Ok(Some(build)) if build.is_whole() => builds.push(build),
                Ok(Some(_)) => drop(fs::remove_file(entry.path())),
                // Another process is writing it, or another version wrote it.
                _ => {}
            }
        }
        builds.sort_by_key(|build| std::cmp::Reverse(build.ended));
        builds
    }

    /// Whether the verification's directory still has all that the job mounts from it. A campaign
    /// keeps only the logs.
    fn is_whole(&self) -> bool {
        let work = self.state.parent().unwrap_or(&self.state);
        let mut sources = self.job.mounts.iter().map(Mount::host_path);
        self.state.is_dir() && sources.all(|it| !it.starts_with(work) || it.exists())
    }

    /// The build's own job, with `command` or a shell in Spack's place. Only its stage is kept.
    pub fn shell(&self, command: &[String]) -> Job {
        let mut job = self.job.clone();
        let script = ["bash", "-c", include_str!("shell.sh"), "shell"];
        job.argv = script.map(str::to_owned).into();
        job.argv.extend_from_slice(command);
        job.labels.clear();
        let stage = Source::Path(self.state.clone());
        for mount in &mut job.mounts {
            let is_shared = mount.source != stage && mount.source != Source::Empty;
            if is_shared && mount.access == Access::ReadWrite {
                mount.access = Access::Overlay;
            }
        }
        job
    }
}

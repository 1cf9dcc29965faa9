//! The one way to execute anything: a [`Job`] goes to a backend, and an [`Outcome`] comes back.

mod addition;
mod apptainer;
mod backend;
pub mod broker;
mod build_scripts;
mod container;
mod disk;
mod error;
mod export;
mod finding;
mod gpu_trials;
mod gpus;
mod hidden;
mod host;
mod image;
mod image_names;
mod interactive;
mod job;
mod job_dir;
mod local;
mod mask;
mod podman;
mod process;
mod ready_made;
mod run;
mod saved;
mod secrets;
mod site;
pub mod slurm;
mod status;
mod supply;
mod tail;
#[cfg(test)]
mod tests;
mod tether;
mod toolchain;
mod trial;
mod volume;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

pub use addition::Addition;
use apptainer::Apptainer;
pub use backend::Backend;
pub use error::Error;
use error::Result;
pub use export::NamedImage;
pub use finding::{Finding, Level};
pub use gpus::{Gpu, Gpus};
pub use image::{Customization, Image, ImageInfo, ImageState};
pub use job::*;
pub use job_dir::JobInfo;
use local::Local;
pub use local::RemoteJob;
pub use mask::Mask;
use podman::Podman;
pub use ready_made::ReadyMade;
pub use toolchain::{Compiler, Toolchain, is_image_name};
pub use volume::volume_name;

use crate::files::{Cache, background};
use crate::progress::Progress;

#[derive(Clone, Debug)]
pub struct Settings {
    pub backend: Backend,
    /// The session or command that the jobs belong to. Only its own jobs are adopted.
    pub owner: String,
    pub cache: Cache,
    pub heartbeat: Duration,
    pub images: Customization,
}

/// A handle on a backend. Podman's service stops when the last clone is dropped; jobs do not.
#[derive(Clone)]
pub struct Runner {
    shared: Arc<Shared>,
    progress: Progress,
}

struct Shared {
    settings: Settings,
    engine: Engine,
    cancel: CancellationToken,
    warned: Mutex<BTreeSet<String>>,
    /// The one image of a Slurm task, which its submitter built.
    given_image: OnceLock<ImageId>,
}

enum Engine {
    Podman(Box<Podman>),
    Apptainer(Local, Box<Apptainer>),
    Host(Local),
}

impl Runner {
    /// Connects to the backend. `cancel` ends jobs and image builds. Listing and removing still
    /// work afterwards.
    pub async fn start(
        settings: Settings,
        progress: Progress,
        cancel: CancellationToken,
    ) -> Result<Self> {
        tracing::debug!(backend = %settings.backend, owner = settings.owner, "starting a runner");
        let (backend, cache) = (settings.backend, &settings.cache);
        let engine = match backend {
            Backend::Podman => Engine::Podman(Box::new(Podman::connect(&settings, &cancel).await?)),
            Backend::Apptainer => {
                let local = Local::new(backend, cache, &apptainer::root(cache));
                Engine::Apptainer(local, Box::new(Apptainer::new(cache)?))
            }
            Backend::Host => Engine::Host(Local::new(backend, cache, &cache.join(""))),
        };
        let shared = Arc::new(Shared {
            settings,
            engine,
            cancel,
            warned: Mutex::default(),
            given_image: OnceLock::new(),
        });
        Ok(Self { shared, progress })
    }

    /// The same runner, with its events going elsewhere.
    #[must_use]
    pub fn with_progress(&self, progress: Progress) -> Self {
        let shared = Arc::clone(&self.shared);
        Self { shared, progress }
    }

    pub fn backend(&self) -> Backend {
        self.shared.settings.backend
    }

    /// The token that ends its jobs.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.shared.cancel
    }

    pub fn owner(&self) -> &str {
        &self.shared.settings.owner
    }

    /// A directory with a short path, which goes when this process does, however that ends.
    pub fn private_dir(&self) -> Option<&Path> {
        match self.engine() {
            Engine::Podman(podman) => Some(podman.private_dir()),
            Engine::Apptainer(_, apptainer) => Some(apptainer.private_dir()),
            Engine::Host(_) => None,
        }
    }

    /// What the settings change in the images, and so in the names of their tags and stores.
    pub fn customization(&self) -> &Customization {
        &self.shared.settings.images
    }

    /// The network of a job that has not been removed.
    pub async fn network_record(&self, name: &str) -> Result<NetworkRecord> {
        let mut jobs = self.own_jobs().await?.into_iter();
        let info = jobs.find(|job| job.name == name);
        let info = info.ok_or_else(|| Error::JobGone(name.to_owned()))?;
        match info.dir.record().and_then(|record| record.container) {
            Some(container) => Ok(container.network),
            None => self.podman()?.network_record(&info).await,
        }
    }

    /// The volume of this name under the current prefix, created if it is missing.
    pub async fn volume(&self, name: &str) -> Result<Volume> {
        self.create_volume(name, None).await
    }

    /// A new and empty volume, which is labelled as this owner's to remove.
    pub async fn scratch_volume(&self) -> Result<Volume> {
        let name = format!("spack-agent-scratch-{}", uuid::Uuid::new_v4().simple());
        self.create_volume(&name, Some(self.owner())).await
    }

    async fn create_volume(&self, name: &str, owner: Option<&str>) -> Result<Volume> {
        let name = volume_name(name);
        volume::check(&name)?;
        match self.engine() {
            Engine::Podman(podman) => podman.volume(&name, owner).await,
            Engine::Apptainer(local, _) | Engine::Host(local) => local.volume(name, owner),
        }
    }

    /// Every scratch volume, with its owner. Podman also has those of other prefixes.
    pub async fn scratch_volumes(&self) -> Result<Vec<(String, Volume)>> {
        match self.engine() {
            Engine::Podman(podman) => podman.scratch_volumes().await,
            Engine::Apptainer(local, _) | Engine::Host(local) => local.scratch_volumes(),
        }
    }

    /// This tool's volumes under the current prefix, by name.
    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        match self.engine() {
            Engine::Podman(podman) => podman.volumes().await,
            Engine::Apptainer(local, _) | Engine::Host(local) => local.volumes(),
        }
    }

    pub async fn remove_volume(&self, volume: &Volume) -> Result<()> {
        volume::check(&volume.name)?;
        match self.engine() {
            Engine::Podman(podman) => podman.remove_volume(&volume.name).await,
            Engine::Apptainer(local, _) | Engine::Host(local) => local.remove_volume(volume),
        }
    }

    /// Every owner's jobs, running or not.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        match self.engine() {
            Engine::Podman(podman) => podman.jobs().await,
            Engine::Apptainer(local, _) | Engine::Host(local) => Ok(local.jobs()),
        }
    }

    /// The jobs that run now on other machines, with the same volumes as this one's.
    pub fn remote_jobs(&self) -> Vec<RemoteJob> {
        match self.engine() {
            Engine::Podman(_) => Vec::new(),
            Engine::Apptainer(local, _) | Engine::Host(local) => local.remote_jobs(),
        }
    }

    /// Kills and removes a job, keeping its log. It is no error if it has gone already.
    pub async fn remove(&self, job: &JobInfo) -> Result<()> {
        tracing::debug!(
            job = job.name,
            owner = job.owner,
            job.running,
            "removing a job"
        );
        // Should this be cut short, what is left must not be adopted.
        job.dir.void_status();
        match self.engine() {
            Engine::Podman(podman) => podman.remove(job).await?,
            Engine::Apptainer(..) => {
                apptainer::stop(job).await?;
                // All that the job wrote to its root and its overlays is in there.
                let (dir, to_the_end) = (job.dir.clone(), CancellationToken::new());
                let removed = background::run(&to_the_end, move || dir.remove()).await;
                return removed.ok_or(Error::Cancelled)?;
            }
            Engine::Host(_) => local::kill(job).await?,
        }
        job.dir.remove()
    }

    /// Removes every job of this owner, and says how many there were.
    pub async fn remove_own(&self) -> Result<usize> {
        self.remove_all(|owner| owner == self.owner()).await
    }

    /// Removes the jobs of each owner that `is_chosen`, none of whom may be starting a job.
    pub async fn remove_all(&self, is_chosen: impl Fn(&str) -> bool) -> Result<usize> {
        let mut jobs = self.jobs().await?;
        jobs.retain(|job| is_chosen(&job.owner));
        let removals = join_all(jobs.iter().map(|job| self.remove(job))).await;
        removals.into_iter().collect::<Result<()>>()?;
        match self.engine() {
            Engine::Podman(podman) => podman.remove_remains(is_chosen).await?,
            Engine::Apptainer(local, _) => apptainer::remove_remains(&local.jobs, is_chosen)?,
            Engine::Host(_) => {}
        }
        Ok(jobs.len())
    }

    /// What this backend can and cannot do on this host. Builds and pulls nothing.
    pub async fn findings(&self) -> Vec<Finding> {
        match self.engine() {
            Engine::Podman(podman) => podman.findings(self).await,
            Engine::Apptainer(_, apptainer) => apptainer.findings(self).await,
            Engine::Host(local) => host::findings(local),
        }
    }

    fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    fn podman(&self) -> Result<&Podman> {
        match self.engine() {
            Engine::Podman(podman) => Ok(podman),
            Engine::Apptainer(..) | Engine::Host(_) => Err(Error::NeedsPodman),
        }
    }

    pub async fn own_jobs(&self) -> Result<Vec<JobInfo>> {
        let mut jobs = self.jobs().await?;
        jobs.retain(|job| job.owner == self.shared.settings.owner);
        Ok(jobs)
    }

    fn warn_once(&self, warning: &str) {
        let warned = self.shared.warned.lock();
        let first = warned
            .unwrap_or_else(PoisonError::into_inner)
            .insert(warning.to_owned());
        if first {
            self.progress.warn(warning);
        }
    }
}

//! The one way to execute anything: a [`Job`] goes to a backend, and an [`Outcome`] comes back.

mod addition;
mod backend;
pub mod broker;
mod build_scripts;
mod disk;
mod error;
mod finding;
mod gpu_trials;
mod gpus;
mod hidden;
mod host;
mod image;
mod interactive;
mod job;
mod job_dir;
mod mask;
mod podman;
mod process;
mod ready_made;
mod run;
mod secrets;
mod site;
pub mod slurm;
mod status;
mod tail;
#[cfg(test)]
mod tests;
mod toolchain;
mod volume;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

pub use addition::Addition;
pub use backend::Backend;
pub use error::Error;
use error::Result;
pub use finding::{Finding, Level};
pub use gpus::{Gpu, Gpus};
use host::Host;
use image::Definition;
pub use image::{Customization, Image, ImageInfo, ImageState};
pub use job::*;
pub use job_dir::JobInfo;
pub use mask::Mask;
use podman::Podman;
pub use ready_made::ReadyMade;
pub use toolchain::{Compiler, Toolchain, is_image_name};
pub use volume::volume_name;

use crate::files::{Cache, Digest};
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
    Host(Host),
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
        let engine = match settings.backend {
            Backend::Podman => Engine::Podman(Box::new(Podman::connect(&settings, &cancel).await?)),
            Backend::Host => Engine::Host(Host::new(&settings.cache)),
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
        self.podman().ok().map(Podman::private_dir)
    }

    /// What the settings change in the images, and so in the names of their tags and stores.
    pub fn customization(&self) -> &Customization {
        &self.shared.settings.images
    }

    /// The image's id, after building it if it is missing or outdated.
    pub async fn image(&self, image: Image) -> Result<ImageId> {
        // A stored session or proof may name a toolchain whose file has gone.
        let (Image::Builder(toolchain) | Image::Agent(toolchain)) = image;
        toolchain.name().parse::<Toolchain>()?;
        if let Some(given) = self.shared.given_image.get() {
            return Ok(given.clone());
        }
        self.build(self.customization().definition(image)).await
    }

    /// [`image`](Self::image) for one that a skill defines, which is named
    /// `spack-agent-skill:<tag>`.
    pub async fn skill_image(&self, tag: &str, containerfile: &str) -> Result<ImageId> {
        let definition = self.customization().definition_of_skill(tag, containerfile);
        self.build(definition).await
    }

    async fn build(&self, definition: Definition) -> Result<ImageId> {
        match self.engine() {
            Engine::Podman(podman) => podman.image(&definition, self).await,
            Engine::Host(_) => Ok(ImageId::host()),
        }
    }

    pub async fn image_state(&self, image: Image) -> Result<ImageState> {
        match self.engine() {
            Engine::Podman(podman) => podman.image_state(image).await,
            Engine::Host(_) => Ok(ImageState::Current(ImageId::host())),
        }
    }

    /// The images that this tool has built, and what their builds left in Podman's cache.
    pub async fn images(&self) -> Result<Vec<ImageInfo>> {
        match self.engine() {
            Engine::Podman(podman) => podman.images().await,
            Engine::Host(_) => Ok(Vec::new()),
        }
    }

    pub async fn remove_image(&self, id: &ImageId) -> Result<()> {
        match self.engine() {
            Engine::Podman(podman) => podman.remove_image(id).await,
            Engine::Host(_) => Ok(()),
        }
    }

    /// The image with this id, if it is on this host.
    pub async fn find_image(&self, id: Digest) -> Result<Option<ImageId>> {
        self.podman()?.image_id(&id.to_string()).await
    }

    /// Writes an image, without its names, to a new file.
    pub async fn save_image(&self, id: &ImageId, file: &Path) -> Result<()> {
        self.podman()?.save(id, file, self).await
    }

    /// Takes in an image that was saved. The file need not be trusted: it must hold the image
    /// with this id, and cannot take a name from another.
    pub async fn load_image(&self, id: Digest, file: &Path) -> Result<ImageId> {
        self.podman()?.load(id, file, self).await
    }

    /// The network of a job that has not been removed.
    pub async fn network_record(&self, name: &str) -> Result<NetworkRecord> {
        let mut jobs = self.own_jobs().await?.into_iter();
        let info = jobs.find(|job| job.name == name);
        let info = info.ok_or_else(|| Error::JobGone(name.to_owned()))?;
        self.podman()?.network_record(&info).await
    }

    /// The volume of this name under the current prefix, created if it is missing.
    pub async fn volume(&self, name: &str) -> Result<Volume> {
        let name = volume_name(name);
        volume::check(&name)?;
        match self.engine() {
            Engine::Podman(podman) => podman.volume(&name, None).await,
            Engine::Host(host) => host.volume(name),
        }
    }

    /// A new and empty volume, which is labelled as this owner's to remove.
    pub async fn scratch_volume(&self) -> Result<Volume> {
        let id = uuid::Uuid::new_v4().simple();
        let name = volume_name(&format!("spack-agent-scratch-{id}"));
        volume::check(&name)?;
        self.podman()?.volume(&name, Some(self.owner())).await
    }

    /// Every scratch volume, under any prefix, with its owner.
    pub async fn scratch_volumes(&self) -> Result<Vec<(String, Volume)>> {
        match self.engine() {
            Engine::Podman(podman) => podman.scratch_volumes().await,
            Engine::Host(_) => Ok(Vec::new()),
        }
    }

    /// This tool's volumes under the current prefix, by name.
    pub async fn volumes(&self) -> Result<Vec<Volume>> {
        match self.engine() {
            Engine::Podman(podman) => podman.volumes().await,
            Engine::Host(host) => host.volumes(),
        }
    }

    pub async fn remove_volume(&self, volume: &Volume) -> Result<()> {
        volume::check(&volume.name)?;
        match self.engine() {
            Engine::Podman(podman) => podman.remove_volume(&volume.name).await,
            Engine::Host(host) => host.remove_volume(volume),
        }
    }

    /// Every owner's jobs, running or not.
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        match self.engine() {
            Engine::Podman(podman) => podman.jobs().await,
            Engine::Host(host) => host.jobs(),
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
            Engine::Host(_) => host::kill(job).await?,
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
        if let Engine::Podman(podman) = self.engine() {
            podman.remove_remains(is_chosen).await?;
        }
        Ok(jobs.len())
    }

    /// What this backend can and cannot do on this host. Builds and pulls nothing.
    pub async fn findings(&self) -> Vec<Finding> {
        match self.engine() {
            Engine::Podman(podman) => podman.findings(self).await,
            Engine::Host(host) => host.findings(),
        }
    }

    fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    fn podman(&self) -> Result<&Podman> {
        match self.engine() {
            Engine::Podman(podman) => Ok(podman),
            Engine::Host(_) => Err(Error::NeedsPodman),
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

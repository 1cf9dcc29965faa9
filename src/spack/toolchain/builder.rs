//! One toolchain's image and volumes, and the jobs that run with them.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::layout::{Layout, Role, shared_memory};
use super::work_dir::WorkDir;
use super::{metadata, padding, store};
use crate::files::{self, Digest, Lock, LockMode};
use crate::progress::Progress;
use crate::runner::broker::{Broker, Policy, Site};
use crate::runner::{
    End, Gpu, Image, ImageId, Job, Mount, Network, Outcome, Runner, Source, Toolchain, Volume,
};
use crate::spack::release::misfit::Misfit;
use crate::spack::{Error, Phase, Project, Result};
use crate::text;

/// One toolchain, ready for jobs: its image is built and its volumes exist.
#[derive(Clone)]
pub struct Builder {
    pub runner: Runner,
    pub layout: Layout,
    pub image: ImageId,
    pub store: Volume,
    pub gpus: Vec<Gpu>,
    pub progress: Progress,
    pub cancel: CancellationToken,
}

impl Builder {
    pub async fn open(
        runner: &Runner,
        project: &Project,
        toolchain: Toolchain,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let image = runner.image(Image::Builder(toolchain)).await?;
        let gpus = runner.usable_gpus(&project.gpus, &image).await?;
        let mut name = store::store_volume(toolchain, runner.customization());
        name.extend(project.is_for_push.then_some(padding::VOLUME_SUFFIX));
        let store = match metadata::throwaway(project) {
            Some(dir) => store::throwaway(&dir, toolchain)?,
            None => runner.volume(&name).await?,
        };
        let downloads = runner.volume(&project.download_volume).await?;
        let mut layout = Layout::new(
            project.clone(),
            toolchain,
            runner.backend(),
            store.clone(),
            downloads,
        );
        if project.is_pull_request {
            layout.store.source = Source::Path(store.dir.clone());
        }
        project.check_signing_key(&layout.mounts(Role::Build))?;
        tracing::debug!(%toolchain, %image, store = store.name, "opened a builder");
        Ok(Self {
            runner: runner.clone(),
            layout,
            image,
            store,
            gpus,
            progress: progress.clone(),
            cancel: cancel.clone(),
        })
    }

    /// Throws away all that a pull request's jobs have written. With `keeps_files`, they stay until
    /// the next command, for a shell in a failed build, and nothing is built on them again.
    pub fn close(&self, keeps_files: bool) -> Result<()> {
        let project = &self.layout.project;
        if let Some(dir) = metadata::throwaway(project) {
            store::forget_store(&project.cache, &self.store)?;
            if !keeps_files {
                files::remove(&dir)?;
            }
        }
        Ok(())
    }

    /// The same builder, with its events going elsewhere.
    pub fn with_progress(&self, progress: Progress) -> Self {
        Self {
            runner: self.runner.with_progress(progress.clone()),
            progress,
            ..self.clone()
        }
    }

    /// A job that lacks only its `argv`. Its directory in `work` is neither made nor emptied.
    pub fn job(&self, role: Role, phase: &str, work: &WorkDir) -> Result<Job> {
        let layout = &self.layout;
        let recipes = [layout.seen(&layout.packages), layout.builtin_root()];
        let recipes: Vec<_> = recipes
            .into_iter()
            .chain(layout.project.site.clone())
            .chain((layout.project.environment.repositories.iter()).map(|it| it.root.clone()))
            .collect();
        layout.metadata.prepare(&recipes)?;

        let dir = work.state(phase);
        let mut mounts = layout.mounts(role);
        mounts.extend([work.scripts(), work.spack_command(), dir.clone()]);
        mounts.extend(matches!(role, Role::Build | Role::Use).then(shared_memory));
        // What the agent's script prints goes to the model too.
        let is_models = role == Role::Agent || phase == Phase::Script.key();
        // First, since of two mounts of one path the last counts.
        mounts.splice(..0, layout.hidden(&mounts, is_models)?);
        let name = work.job_name(phase);
        Ok(Job {
            workdir: layout.seen(&layout.packages),
            env: layout.environment(&layout.seen(&dir), work),
            mounts,
            network: layout.project.network.clone(),
            limits: layout.project.limits,
            gpus: match role {
                Role::Build | Role::Use => self.gpus.clone(),
                Role::Concretize | Role::Agent => Vec::new(),
            },
            ..Job::new(phase, name, self.image.clone(), work.log(phase))
        })
    }

    /// Waits for a lock, and calls `on_wait` once if it is not free.
    pub async fn lock(&self, path: &Path, mode: LockMode, on_wait: impl FnOnce()) -> Result<Lock> {
        let lock = Lock::wait(path, mode, &self.cancel, on_wait).await?;
        lock.ok_or(Error::Cancelled)
    }

    /// Removes the jobs of one verification, whether they are running or not.
    pub async fn remove_jobs(&self, work: &WorkDir) -> Result<()> {
        for job in self.runner.own_jobs().await? {
            if work.owns(&job.name) {
                self.runner.remove(&job).await?;
            }
        }
        Ok(())
    }

    /// Runs or adopts a job, and leaves it in place for a later process to adopt.
    pub async fn run(&self, job: &Job) -> Result<Outcome> {
        let outcome = self.run_without_password(job).await?;
        match outcome.end {
            End::Cancelled => Err(Error::Cancelled),
            End::CouldNotStart(reason) => Err(Error::CouldNotStart {
                activity: job.activity.clone(),
                reason,
            }),
            _ => self.check_fit(job).map(|()| outcome),
        }
    }

    /// Fails if the job ran one of our scripts, and this Spack broke that.
    fn check_fit(&self, job: &Job) -> Result<()> {
        let path = |variable: &str| job.env.get(variable).map(Path::new);
        let scripts = path("SPACK_PYTHON").and_then(Path::parent);
        let is_script = |word: &Path| {
            scripts.is_some_and(|it| word.starts_with(it))
                && word.extension() == Some("py".as_ref())
        };
        let is_state = |it: &&Mount| Some(&*self.layout.seen(it)) == path("SPACK_AGENT_STATE");
        if job.argv.iter().map(Path::new).any(is_script)
            && let Some(state) = job.mounts.iter().rfind(is_state)
        {
            let is_tested = self.layout.project.untested_release().is_none();
            Misfit::check(&state.host_path(), is_tested)?;
        }
        Ok(())
    }

    /// Runs a job. A stranger's recipe gets no proxy's password: the broker signs in for it.
    async fn run_without_password(&self, job: &Job) -> Result<Outcome> {
        let site = Site::from_env();
        let is_online = job.network != Network::None;
        if !(self.layout.project.is_pull_request && is_online && site.has_password()) {
            return Ok(self.runner.run(job).await?);
        }
        let policy = Policy {
            open: true,
            site,
            ..Policy::default()
        };
        let broker = Broker::start(&policy, self.runner.private_dir());
        let broker = broker.map_err(|error| Error::CouldNotStart {
            activity: job.activity.clone(),
            reason: text::sentence(&error),
        })?;
        let mut connected = job.clone();
        broker.connect(&mut connected);
        connected.network.clone_from(&job.network);
        Ok(Box::pin(self.runner.run(&connected)).await?)
    }

    /// Runs a job, and never adopts one: for what is cheaper to repeat than to trust.
    pub async fn run_once(&self, job: &Job) -> Result<Outcome> {
        let mut job = job.clone();
        job.inputs = Some(Digest::of([uuid::Uuid::new_v4()]));
        self.run(&job).await
    }
}

//! Starts one command's jobs, with its runner, image, checkout and scratch directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use minijinja::{Value, context};

use super::config::Config;
use super::error::{Error, Result};
use super::{Context, Device, Skill, template};
use crate::files::{self, Lock, LockMode};
use crate::git::upstream::{Checkout, Origin};
use crate::runner::{self, Access, ImageId, Job, Mount, NamedImage, Runner};

const HEARTBEAT: Duration = Duration::from_secs(10);
const THREAD_VARIABLES: [&str; 3] = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"];

/// The names, in a job's directory, of the one part that it can write, and of what it printed.
pub const WORK: &str = "work";
pub const LOG: &str = "log";

pub struct Launcher<'a> {
    pub skill: &'a Skill,
    pub context: &'a Context,
    pub runner: Runner,
    /// This command's own directory, below `tmp/`.
    pub scratch: PathBuf,
    pub upstream: Option<Checkout>,
    /// The helpers' image.
    pub image: ImageId,
    unpacked: PathBuf,
    _lock: Option<Lock>,
}

/// Collects a job's mounts, and says where the job will find each.
pub struct JobBuilder<'a> {
    pub launcher: &'a Launcher<'a>,
    name: String,
    dir: PathBuf,
    mounts: Vec<Mount>,
    pub skill: String,
    pub work: String,
    upstream: Option<String>,
}

/// The variables of a command that are not files.
#[derive(Clone, Copy)]
pub struct Setting {
    pub device: Device,
    pub threads: usize,
    pub seed: u64,
}

impl<'a> Launcher<'a> {
    /// Waits until no other command of this kind is at work in the workspace, and then opens.
    pub async fn open(skill: &'a Skill, context: &'a Context, activity: &str) -> Result<Self> {
        let dir = context.workspace.run_dir(skill.name(), activity);
        let lock = Lock::wait(dir.lock_file(), LockMode::Exclusive, &context.cancel, || ());
        Ok(Self {
            _lock: Some(lock.await?.ok_or(Error::Cancelled)?),
            ..Self::open_held(skill, context, activity).await?
        })
    }

    /// Obtains the checkout and the image, for a command that holds its lock already.
    pub async fn open_held(skill: &'a Skill, context: &'a Context, activity: &str) -> Result<Self> {
        let (workspace, cache) = (&context.workspace, &context.cache);
        let (progress, cancel) = (&context.progress, &context.cancel);
        let scratch = workspace.runs(skill).join("tmp").join(activity);
        let upstream = match &skill.manifest.upstream {
            None => None,
            Some(source) => match Checkout::if_present(&workspace.checkout(skill)) {
                own @ Some(_) => own,
                None => Some(
                    Origin::new(skill.name(), &source.url, &source.pin, cache)
                        .obtain(None, None, progress, cancel)
                        .await?,
                ),
            },
        };
        let settings = runner::Settings {
            backend: context.backend,
            owner: scratch.display().to_string(),
            cache: cache.clone(),
            heartbeat: HEARTBEAT,
            images: runner::Customization::new(None, Vec::new()),
        };
        let runner = Runner::start(settings, progress.clone(), cancel.clone()).await?;
        let image = image(&runner, skill, Device::Cpu).await?;
        let unpacked = skill.unpack(cache)?;
        Ok(Self {
            skill,
            context,
            runner,
            scratch,
            upstream,
            image,
            unpacked,
            _lock: None,
        })
    }

    /// Removes this command's jobs, and any that a killed one left. Passes `result` on.
    pub async fn close<T>(&self, result: Result<T>) -> Result<T> {
        let removed = self.runner.remove_own().await;
        let value = result?;
        removed?;
        Ok(value)
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        for info in self.runner.own_jobs().await? {
            if info.name == name {
                self.runner.remove(&info).await?;
            }
        }
        Ok(())
    }

    /// Begins a job whose files are in the directory `name` below the scratch directory.
    pub fn builder(&self, name: &str) -> Result<JobBuilder<'_>> {
        let dir = self.scratch.join(name);
        files::create_dir(&dir.join(WORK))?;
        let mut builder = JobBuilder {
            launcher: self,
            name: name.to_owned(),
            mounts: Vec::new(),
            skill: String::new(),
            work: String::new(),
            upstream: None,
            dir,
        };
        builder.work = builder.mount(&builder.dir.join(WORK), Path::new(WORK), Access::ReadWrite);
        builder.skill = builder.mount(&self.unpacked, Path::new("skill"), Access::ReadOnly);
        if let Some(checkout) = &self.upstream {
            builder.upstream =
                Some(builder.mount(&checkout.path, Path::new("upstream"), Access::ReadOnly));
        }
        Ok(builder)
    }
}

pub async fn image(runner: &Runner, skill: &Skill, device: Device) -> Result<ImageId> {
    let (tag, containerfile) = (tag(skill, device), skill.containerfile(device));
    Ok(runner.skill_image(&tag, containerfile).await?)
}

/// The skill's image, to be exported.
pub async fn named_image(runner: &Runner, skill: &Skill, device: Device) -> Result<NamedImage> {
    let (tag, containerfile) = (tag(skill, device), skill.containerfile(device));
    Ok(runner.named_skill_image(&tag, containerfile).await?)
}

fn tag(skill: &Skill, device: Device) -> String {
    format!("{}-{}", skill.name(), device.name())
}

impl JobBuilder<'_> {
    fn mount(&mut self, source: &Path, place: &Path, access: Access) -> String {
        let mount = Mount::path(source, Path::new("/workspace").join(place), access);
        let seen = mount.path_in(self.launcher.context.backend);
        self.mounts.push(mount);
        seen.to_string_lossy().into_owned()
    }

    /// Lets the job read a file or directory under its own name, and says where it will find it.
    pub fn show(&mut self, path: &Path) -> String {
        let place = Path::new("files").join(self.mounts.len().to_string());
        self.mount(
            path,
            &place.join(path.file_name().unwrap_or_default()),
            Access::ReadOnly,
        )
    }

    /// Writes a file for the job to read.
    pub fn give(&mut self, name: &str, text: &str) -> Result<String> {
        let path = self.dir.join(name);
        files::write(&path, text)?;
        Ok(self.show(&path))
    }

    /// The configuration as the job is to see it, with the files that it names shown.
    pub fn show_config(&mut self, config: &Config) -> Result<Config> {
        let mut seen = config.clone();
        seen.map_paths(self.launcher.skill, |path| Ok(self.show(path).into()))?;
        Ok(seen)
    }

    pub fn variables(&self, setting: Setting) -> Value {
        let (device, threads, seed) = (setting.device.name(), setting.threads, setting.seed);
        let (skill, upstream) = (self.skill.as_str(), self.upstream.as_deref());
        context! { skill, upstream, device, threads, seed }
    }

    /// Refuses a directory with a colon on a search path, where the job would find some other copy.
    fn check_search_path(&self, name: &str, value: &str) -> Result<()> {
        let mut dirs = self.upstream.iter().chain([&self.skill]);
        match dirs.find(|dir| dir.contains(':') && value.contains(*dir)) {
            Some(dir) if name.ends_with("PATH") => Err(Error::unusable(
                dir,
                format!(
                    "the skill puts it on {name}, where no name can have a colon; \
                     move it, or use --backend podman or apptainer"
                ),
            )),
            _ => Ok(()),
        }
    }

    pub fn finish(self, argv: Vec<String>, setting: Setting) -> Result<Job> {
        let Launcher { skill, context, .. } = self.launcher;
        let threads = THREAD_VARIABLES.map(|name| (name.to_owned(), setting.threads.to_string()));
        let mut env = BTreeMap::from(threads);
        // Lines have to reach the log before a kill does, and the checkout has to stay as it is.
        env.extend(
            ["PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"].map(|name| (name.into(), "1".into())),
        );
        // The files that a job is given are in UTF-8, whatever the host's locale is.
        env.insert("PYTHONUTF8".into(), "1".into());
        if context.backend.isolates() {
            env.insert("HOME".into(), "/tmp".into());
        }
        for (name, source) in &skill.manifest.env {
            let value = template::render(source, &self.variables(setting));
            let value = value.map_err(|problem| skill.broken(&format!("env.{name}"), &problem))?;
            self.check_search_path(name, &value)?;
            env.insert(name.clone(), value);
        }
        let image = self.launcher.image.clone();
        Ok(Job {
            argv,
            workdir: self.work.into(),
            env,
            mounts: self.mounts,
            read_only_root: true,
            ..Job::new(&self.name, self.name.clone(), image, self.dir.join(LOG))
        })
    }
}

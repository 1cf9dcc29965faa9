//! The submitter's side: puts what tasks need into the shared directory, submits, and cancels.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::shared::{Array, Attempt, Dir, Order, Reply, Ticket};
use super::{Error, Options, Size, Unit, Work, claims, commands};
use crate::files::{self, At, HeldDir};
use crate::runner::error::Result;
use crate::runner::{ImageId, Runner, Toolchain};

/// How long cancelled tasks are waited for. Slurm's own default before SIGKILL is half of it.
const CANCEL_PATIENCE: Duration = Duration::from_mins(1);
const CANCEL_PAUSE: Duration = Duration::from_millis(250);

/// A limit on the tasks that run at once. Slurm limits the running tasks of one array only, so each
/// array waits for the one before.
#[derive(Clone, Copy)]
pub(super) struct Throttle<'a> {
    pub at_once: usize,
    pub after: Option<&'a str>,
}

/// One command's tasks, which outlive it if it is killed.
pub struct Batch {
    pub(super) dir: Dir,
    pub(super) options: Options,
    pub(super) runner: Runner,
    claim: PathBuf,
    _held: HeldDir,
}

impl Drop for Batch {
    fn drop(&mut self) {
        if !super::is_unfinished(self.dir.path()) {
            // A claim that is left holds nothing up.
            let _ = files::remove(&self.claim);
        }
    }
}

impl Batch {
    /// Takes the directory for this command. Every node has to see `dir` and the runner's cache, at
    /// the same paths.
    pub fn open(dir: &Path, options: &Options, runner: &Runner) -> Result<Self> {
        // Slurm drops it from a log's path, and then puts no task's index there.
        if dir.to_string_lossy().contains('\\') {
            return Err(Error::Backslash(dir.to_owned()).into());
        }
        let held = Dir::at(dir).run_dir().hold()?;
        Ok(Self {
            _held: held.ok_or_else(|| Error::Busy(dir.to_owned()))?,
            claim: claims::make(&runner.shared.settings.cache, dir)?,
            dir: Dir::at(dir),
            options: options.clone(),
            runner: runner.clone(),
        })
    }

    /// What a task is told about a unit.
    pub(super) fn order<W: Work>(&self, unit: &Unit<W>) -> Result<Order> {
        let settings = &self.runner.shared.settings;
        Ok(Order {
            kind: W::KIND.into(),
            name: unit.name.clone(),
            work: serde_json::to_value(&unit.work).at("write in", self.dir.path())?,
            backend: settings.backend,
            cache: settings.cache.clone(),
            image: unit.image.clone(),
            customization: settings.images.clone(),
        })
    }

    /// Whether a task has left a result for this unit, even one that cannot be read just now.
    pub fn has_result<W: Work>(&self, unit: &Unit<W>) -> Result<bool> {
        let attempt = self.dir.last_attempt(&self.order(unit)?, W::INCIDENTAL);
        Ok(match attempt.read_reply() {
            Ok(Some(Reply::Done { output })) => {
                W::Output::deserialize(output).is_ok_and(|output| W::is_settled(&output))
            }
            Ok(_) => false,
            Err(_) => true,
        })
    }

    /// Writes an image where nodes look for it, once for all commands.
    pub(super) async fn hand_over(&self, image: &ImageId) -> Result<()> {
        let dir = super::images(&self.runner.shared.settings.cache);
        let file = dir.join(format!("{image}.tar"));
        // The other backends have no images, or keep them in the cache.
        if self.runner.podman().is_err() || file.exists() {
            return Ok(());
        }
        files::create_dir(&dir)?;
        let partial = tempfile::tempdir_in(&dir).at("write in", &dir)?;
        let saved = partial.path().join("image.tar");
        self.runner.save_image(image, &saved).await?;
        Ok(fs::rename(saved, &file).at("write", &file)?)
    }

    /// Copies this program into the batch. Nodes may not see it, and it may be replaced while tasks
    /// wait.
    fn provide_program(&self) -> Result<()> {
        let copy = self.dir.program();
        if copy.exists() {
            return Ok(());
        }
        files::write(&self.dir.script(), include_str!("task.sh"))?;
        let (own, partial) = (Path::new("/proc/self/exe"), copy.with_extension("part"));
        files::remove(&partial)?;
        fs::read_link(own)
            .and_then(|path| fs::hard_link(path, &partial))
            .or_else(|_| fs::copy(own, &partial).map(drop))
            .and_then(|()| fs::rename(&partial, &copy))
            .at("write", &copy)?;
        Ok(())
    }

    /// Submits these attempts as one job, and gives their tickets and its id.
    /// Even after an error they may run, so they must not be submitted again.
    pub(super) async fn submit(
        &self,
        attempts: Vec<Attempt>,
        is_array: bool,
        size: Size,
        throttle: Option<Throttle<'_>>,
    ) -> Result<(Vec<Ticket>, String)> {
        self.provide_program()?;
        let name = format!("spack-agent-{:.12}", Uuid::new_v4().simple().to_string());
        let mut tickets = Vec::new();
        for (index, attempt) in attempts.iter().enumerate() {
            let array = name.clone();
            let ticket = Ticket { array, index };
            files::save(&attempt.ticket(), &ticket)?;
            tickets.push(ticket);
        }
        let array = self.dir.array(&name);
        Toolchain::copy_user_files(&array.with_extension("toolchains"))?;
        files::save(&array, &Array { attempts })?;

        let mut arguments = self.options.for_sbatch(size);
        // If the user's last option lacks its value, it takes this one, which is given twice.
        arguments.push("--parsable".into());
        if is_array {
            let most = throttle.map(|it| format!("%{}", it.at_once));
            let last = tickets.len() - 1;
            arguments.push(format!("--array=0-{last}{}", most.unwrap_or_default()));
        }
        let before = throttle.and_then(|it| it.after);
        arguments.extend(before.map(|job| format!("--dependency=afterany:{job}")));
        arguments.extend(self.own_arguments(&name, is_array));
        match commands::sbatch(&arguments).await {
            Ok(job) => Ok((tickets, job)),
            Err(error) => {
                // A request that timed out may have been granted all the same.
                let _ = commands::scancel(&name).await;
                Err(error.into())
            }
        }
    }

    fn own_arguments(&self, name: &str, is_array: bool) -> [String; 8] {
        let text = |path: &Path| path.display().to_string();
        let escaped = text(self.dir.path()).replace('%', "%%");
        let log = Dir::at(escaped.as_ref()).log(name, if is_array { "%a" } else { "0" });
        [
            // Each attempt has a directory of its own, so none may run twice.
            "--no-requeue".into(),
            format!("--job-name={name}"),
            format!("--chdir={}", text(self.dir.path())),
            format!("--output={}", text(&log)),
            text(&self.dir.script()),
            text(&self.dir.program()),
            text(&self.dir.array(name)),
            self.runner.backend().to_string(),
        ]
    }

    /// Ends every task, and waits until each has removed its containers. Results are kept.
    async fn cancel(&self) -> Result<()> {
        let names = self.dir.arrays();
        if names.is_empty() || !super::is_unfinished(self.dir.path()) {
            return Ok(());
        }
        for name in &names {
            commands::scancel(name).await?;
        }
        let start = Instant::now();
        while !commands::have_ended(&names).await? {
            if start.elapsed() > CANCEL_PATIENCE {
                let warning = "Slurm is still ending the tasks; `squeue --me` shows them";
                self.runner.progress.warn(warning);
                break;
            }
            sleep(CANCEL_PAUSE).await;
        }
        Ok(())
    }

    /// Cancels, and forgets every result.
    pub async fn clear(&self) -> Result<()> {
        self.cancel().await?;
        for entry in fs::read_dir(self.dir.path()).at("list", self.dir.path())? {
            let path = entry.at("list", self.dir.path())?.path();
            if !path.ends_with("lock") {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// Records that no task is left.
    pub fn finish(&self) -> Result<()> {
        Ok(files::remove(&self.dir.program())?)
    }

    /// Passes on the result of watching. After an error, no task is left running.
    pub async fn close<T, E>(
        &self,
        result: std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let cancelled = match result {
            Ok(_) => Ok(()),
            Err(_) => self.cancel().await,
        };
        let closed = cancelled.and_then(|()| self.finish());
        if let Err(error) = closed {
            let warning = format!("{error}; `squeue --me` shows whether tasks are left");
            self.runner.progress.warn(warning);
        }
        result
    }
}

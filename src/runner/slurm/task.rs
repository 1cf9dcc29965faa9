//! The node's side: does one unit, replies, and leaves no container however it ends.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Work;
use super::loss::Fault;
use super::shared::{Array, Attempt, Order, Reply};
use crate::files::{self, At, Digest, Lock, LockMode};
use crate::progress::Progress;
use crate::runner::error::{Error, Result};
use crate::runner::{Engine, Runner, Settings};
use crate::text;

const HEARTBEAT: Duration = Duration::from_mins(1);

/// How long a task waits for a signal of its own before it replies. Slurm signals a job's processes
/// one by one, and a job that it has killed did not fail.
const SIGNAL_SPREAD: Duration = Duration::from_millis(200);

/// How often a task looks for a later attempt, and how long that one waits for it to stop.
const LOOK_PAUSE: Duration = Duration::from_secs(2);
const HANDOVER_PATIENCE: Duration = Duration::from_mins(2);

/// One task of an array, as the program on its node finds it.
pub struct Task {
    array: PathBuf,
    index: usize,
    attempt: Attempt,
    order: Order,
}

/// What work finds on its node.
pub struct Node {
    pub name: String,
    /// A runner that has the unit's image, and builds none.
    pub runner: Runner,
    /// The task's own directory, which the submitter sees too.
    pub dir: PathBuf,
    pub progress: Progress,
    pub cancel: CancellationToken,
}

impl Task {
    pub fn open(array: &Path, index: usize) -> Result<Self> {
        let missing = || super::Error::NoTask(array.to_owned());
        let attempts = files::load::<Array>(array)?.ok_or_else(missing)?.attempts;
        let attempt = attempts.into_iter().nth(index).ok_or_else(missing)?;
        Ok(Self {
            order: files::load(&attempt.order())?.ok_or_else(missing)?,
            array: array.to_owned(),
            index,
            attempt,
        })
    }

    pub fn is<W: Work>(&self) -> bool {
        self.order.kind == W::KIND
    }

    /// Does the work, unless a later attempt takes its place. Slurm may start a task that its
    /// submitter has given up.
    pub async fn run<W: Work>(&self, cancel: &CancellationToken) -> Result<()> {
        let stop = cancel.child_token();
        let mut work = Box::pin(self.work_in_order::<W>(&stop));
        while !self.attempt.is_superseded() {
            if let Ok(result) = timeout(LOOK_PAUSE, &mut work).await {
                return result;
            }
        }
        stop.cancel();
        work.await.or(Err(super::Error::Superseded.into()))
    }

    /// Works once earlier attempts have stopped.
    async fn work_in_order<W: Work>(&self, cancel: &CancellationToken) -> Result<()> {
        // It does without the lock where there are none, or where a dead node holds it.
        let path = self.attempt.lock();
        let lock = Lock::wait(&path, LockMode::Exclusive, cancel, || ());
        let _lock = timeout(HANDOVER_PATIENCE, lock).await;
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        if self.attempt.is_superseded() {
            return Err(super::Error::Superseded.into());
        }
        self.work::<W>(cancel).await
    }

    /// Does the work and writes the reply. An interrupted task leaves no reply, and so counts as
    /// lost.
    async fn work<W: Work>(&self, cancel: &CancellationToken) -> Result<()> {
        if !self.is::<W>() {
            return Err(super::Error::NoTask(self.array.clone()).into());
        }
        let work = W::deserialize(&self.order.work).at("read", self.attempt.order())?;
        let mut sweeper = self.start_sweeper()?;
        let mut is_clean = false;
        let reply = match self.prepare(cancel).await {
            Ok(node) => {
                let result = work.perform(&node).await;
                is_clean = self.sweep_with(&node.runner).await.is_ok();
                match result.map(serde_json::to_value) {
                    Ok(output) => Reply::Done {
                        output: output.at("write", self.attempt.reply())?,
                    },
                    Err(error) => fault(&error),
                }
            }
            Err(error) => fault(&error),
        };
        sleep(SIGNAL_SPREAD).await;
        // Slurm's SIGTERM has ended the Podman service too.
        if is_clean || self.sweep().await.is_ok() {
            let _ = sweeper.write_all(b"clean\n").await;
        }
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        Ok(files::save(&self.attempt.reply(), &reply)?)
    }

    /// Removes what this task, or an earlier attempt at its unit, has left on this node.
    pub async fn sweep(&self) -> Result<()> {
        let runner = self.runner(Progress::new(drop), CancellationToken::new());
        self.sweep_with(&runner.await?).await
    }

    async fn sweep_with(&self, runner: &Runner) -> Result<()> {
        let is_left = |owner: &str| self.attempt.follows_or_is(Path::new(owner));
        for job in runner.jobs().await? {
            if is_left(&job.owner) {
                runner.remove(&job).await?;
            }
        }
        for (owner, volume) in runner.scratch_volumes().await? {
            if is_left(&owner) {
                runner.remove_volume(&volume).await?;
            }
        }
        Ok(())
    }

    /// A process that sweeps if this pipe closes before a line has been written to it.
    fn start_sweeper(&self) -> Result<ChildStdin> {
        let spawned = Command::new("/bin/sh")
            .args(["-c", include_str!("sweeper.sh"), "sweeper.sh"])
            .arg(std::env::current_exe().at("find", "this program")?)
            .args(["task", "--sweep"])
            .arg(&self.array)
            .arg(self.index.to_string())
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn();
        let pipe =
            spawned.and_then(|child| child.stdin.ok_or(std::io::ErrorKind::BrokenPipe.into()));
        Ok(pipe.at("run", "/bin/sh")?)
    }

    async fn runner(&self, progress: Progress, cancel: CancellationToken) -> Result<Runner> {
        let settings = Settings {
            backend: self.order.backend,
            owner: self.attempt.0.display().to_string(),
            cache: self.order.cache.clone(),
            heartbeat: HEARTBEAT,
            images: self.order.customization.clone(),
        };
        Runner::start(settings, progress, cancel).await
    }

    async fn prepare(&self, cancel: &CancellationToken) -> Result<Node> {
        let path = self.attempt.events();
        let events = File::create(&path).at("create", &path)?;
        let progress = Progress::new(move |event| {
            // Losing sight of the work is no reason to stop it.
            let line = serde_json::to_string(&event).unwrap_or_default() + "\n";
            let _ = (&events).write_all(line.as_bytes());
        });
        let runner = self.runner(progress.clone(), cancel.clone()).await?;
        self.sweep_with(&runner).await?;
        let image = &self.order.image;
        if let Engine::Podman(podman) = runner.engine() {
            let file = super::images(&self.order.cache).join(format!("{image}.tar"));
            let id = Digest::try_from(image.to_string());
            let id = id.map_err(|error| Error::ImageRefused(error.to_string()))?;
            podman.load_once(id, &file, &runner).await?;
        }
        runner.shared.given_image.get_or_init(|| image.clone());
        Ok(Node {
            name: node_name(),
            runner,
            dir: self.attempt.0.clone(),
            progress,
            cancel: cancel.clone(),
        })
    }
}

impl Runner {
    /// Whether it is a Slurm task's, on a node.
    pub fn is_in_task(&self) -> bool {
        self.shared.given_image.get().is_some()
    }
}

/// This machine's name, as Slurm has it.
pub fn node_name() -> String {
    let name = std::env::var_os("SLURMD_NODENAME");
    let name = name.unwrap_or_else(|| nix::unistd::gethostname().unwrap_or_default());
    name.to_string_lossy().into_owned()
}

fn fault(error: &dyn miette::Diagnostic) -> Reply {
    let message = text::sentence(error);
    Reply::Fault(Fault {
        node: node_name(),
        message: text::redact(&text::plain(&message)),
        hint: error.help().map(|hint| hint.to_string()),
    })
}

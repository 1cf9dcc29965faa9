//! Containers: start one for a job, run a command in one, and end one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, io};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use nix::sys::statfs::{FUSE_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, statfs};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use super::readback::Seen;
use super::setup::{self, Places, Setup};
use super::store::Unpacked;
use super::{Apptainer, limits, make_own, mounts};
use crate::files::{self, At};
use crate::runner::error::{ApptainerError, Error, Result};
use crate::runner::job_dir::{Container, Dir, Record};
use crate::runner::local::{self, MARKER};
use crate::runner::process::Process;
use crate::runner::status::KILLED;
use crate::runner::{ImageId, Job, JobInfo, Network, Runner, container, secrets, tether};
use crate::{hardware, text};

/// How long Apptainer gets to clear up after its container has been killed.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// From how long a start that made copies is worth a warning.
const SLOW_START: Duration = Duration::from_secs(10);
/// How long a FUSE mount may take to answer its first question.
const FUSE_PATIENCE: Duration = Duration::from_secs(5);

/// Bash that closes what this process was left with, such as its shell's or Make's descriptors.
const CLOSE_INHERITED: &str =
    "for fd in /proc/self/fd/*; do fd=${fd##*/}; ((fd < 3)) || exec {fd}>&-; done";

const SHARED_NETWORK: &str = "Apptainer gives a job this host's own network, with its loopback; \
    choose the network \"none\" to cut that off, or \"host\" to accept it";
const SLOW_COPIES: &str = "each job copies the directories that it may change, since the kernel has \
    no overlay for them; ask an administrator for access to /dev/fuse, or keep them on a local disk \
    and in your own group";

pub(super) const USER_NAMESPACES: &str = "ask an administrator to allow unprivileged user \
    namespaces, with `sysctl user.max_user_namespaces=15000` and on Ubuntu an AppArmor profile for \
    Apptainer; no subuid range is needed";
pub(super) const NETWORK_NAMESPACES: &str = "ask an administrator to allow network namespaces, \
    with `sysctl user.max_net_namespaces=15000`, since only they can take a job's network away";

/// Words in Apptainer's complaint, and what helps.
const REMEDIES: [(&str, &str); 4] = [
    ("network namespace", NETWORK_NAMESPACES),
    ("namespace", USER_NAMESPACES),
    ("unknown flag", "ask an administrator for a newer Apptainer"),
    (
        "",
        "`spack-agent doctor --backend apptainer` checks this host; apptainer.conf has to allow \
         directories as images, a user's binds, and overlays",
    ),
];

/// What a container is started with if Apptainer allows it, and else without.
#[derive(Clone, Copy)]
struct Extras {
    limits: bool,
    fuse: bool,
}

/// How far `enter.sh` has come.
enum Stage {
    /// Apptainer did not run it.
    Unborn,
    Failed,
    /// It waits for an answer from a FUSE mount.
    Probing,
    /// It waits for the runner's word. The id is that in the container.
    Ready {
        id: i32,
        has_copied: bool,
    },
}

impl Apptainer {
    pub async fn start(
        &self,
        job: &Job,
        dir: &Dir,
        record: &mut Record,
        runner: &Runner,
    ) -> Result<JobInfo> {
        match &job.network {
            Network::None | Network::Host | Network::Default => {}
            Network::Named(name) => return Err(ApptainerError::Network(name.clone()).into()),
            mode => return Err(ApptainerError::Network(<&str>::from(mode).into()).into()),
        }
        local::check_volumes(job)?;
        dir.announce(&record.owner, "")?;
        let mut extras = Extras {
            limits: !self.refuses_limits.load(Relaxed),
            fuse: !self.refuses_fuse.load(Relaxed),
        };
        loop {
            if let Some(info) = self.launch(job, dir, record, &mut extras, runner).await? {
                self.refuses_limits.fetch_or(!extras.limits, Relaxed);
                self.refuses_fuse.fetch_or(!extras.fuse, Relaxed);
                return Ok(info);
            }
            tracing::debug!(why = complaint(dir), "trying again with less");
        }
    }

    /// Starts the job, or gives up one of the `extras` if Apptainer failed with it.
    async fn launch(
        &self,
        job: &Job,
        dir: &Dir,
        record: &mut Record,
        extras: &mut Extras,
        runner: &Runner,
    ) -> Result<Option<JobInfo>> {
        let program = self.program()?;
        // Mounts keep what they need of this directory, so the secrets have no name for long.
        let links = tether::private_dir_in(self.private_dir())?;
        make_scratch(dir)?;
        let image = if job.image == ImageId::host() {
            Unpacked::empty(dir.scratch().join("image"))?
        } else {
            self.store.unpacked(&job.image)?
        };
        let places = Places {
            dir,
            links: links.path(),
            fuse_overlayfs: (extras.fuse.then(|| mounts::fuse_overlayfs(program))).flatten(),
        };
        let setup = Setup::new(job, &image, places)?;
        let limits = extras.limits.then(|| limits::options(job.limits));
        let limits = limits.unwrap_or_default();

        let start = Instant::now();
        let mut child = spawn(program, &[&limits[..], &setup.options].concat(), dir)?;
        record.process = (child.id()).and_then(|id| Process::with_id(id.cast_signed()));
        let info = local::describe(dir.clone(), record);
        let entered = runner
            .shared
            .cancel
            .run_until_cancelled(enter(&mut child, &setup.script));
        let started = match entered.await {
            None => Err(Error::Cancelled),
            Some(Stage::Ready { id, has_copied }) => {
                if has_copied && start.elapsed() > SLOW_START {
                    runner.warn_once(SLOW_COPIES);
                }
                release(job, &setup, &mut child, id, dir, record).await
            }
            Some(Stage::Failed) => Err(Error::Start(complaint(dir))),
            Some(Stage::Unborn) if !limits.is_empty() => {
                extras.limits = false;
                return Ok(None);
            }
            Some(Stage::Unborn | Stage::Probing) if setup.uses_fuse => {
                local::kill(&info).await?;
                extras.fuse = false;
                return Ok(None);
            }
            Some(Stage::Unborn | Stage::Probing) => Err(refusal(complaint(dir))),
        };
        if started.is_err() {
            local::kill(&info).await?;
        }
        started.map(|()| Some(info))
    }
}

/// Starts Apptainer below a shell that outlives this process, and that writes down its exit code.
fn spawn(program: &Path, options: &[String], dir: &Dir) -> Result<Child> {
    let argv = text::shell_line(options);
    tracing::debug!(argv, "apptainer exec");
    files::remove(&dir.exit_file())?;
    let is_passed_on = |name: &str| {
        let steers = ["APPTAINER", "SINGULARITY", "NVIDIA_"].map(|it| name.starts_with(it));
        !steers.contains(&true) && !secrets::looks_secret(name)
    };
    let inherited = env::vars_os().filter(|(name, _)| is_passed_on(&name.to_string_lossy()));
    // A session of its own keeps the terminal, and its signals, from the container.
    let spawned = Command::new("setsid")
        .args([
            "bash",
            "-pc",
            &format!(r#"{CLOSE_INHERITED}; "$@"; echo $? >"$0""#),
        ])
        .args([&dir.exit_file(), program])
        .args(["--quiet", "exec"])
        .args(options)
        .args(["/bin/sh", "-s"])
        .current_dir("/")
        .env_clear()
        .envs(inherited)
        // Apptainer would collect garbage while it starts, which costs a short job 4%.
        .env("GOGC", "400")
        .env(MARKER, dir.id.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(dir.hold()?)
        .spawn();
    Ok(spawned.at("run", "setsid")?)
}

/// Sends the script to the container's shell, and reads its answers.
async fn enter(child: &mut Child, script: &str) -> Stage {
    let (Some(input), Some(output)) = (&mut child.stdin, &mut child.stdout) else {
        return Stage::Unborn;
    };
    // If it cannot be written, the answers say why.
    let _ = input.write_all(script.as_bytes()).await;
    let (mut stage, mut has_copied) = (Stage::Unborn, false);
    let mut lines = BufReader::new(output).split(b'\n');
    loop {
        let patience = match stage {
            Stage::Probing => FUSE_PATIENCE,
            _ => Duration::MAX,
        };
        let Ok(Ok(Some(line))) = timeout(patience, lines.next_segment()).await else {
            return stage;
        };
        let line = String::from_utf8_lossy(&line);
        if let Some(id) = line.strip_prefix("ready ").and_then(|id| id.parse().ok()) {
            return Stage::Ready { id, has_copied };
        }
        match &*line {
            "entered" | "answered" => stage = Stage::Failed,
            "probing" => stage = Stage::Probing,
            "copied" => has_copied = true,
            _ => {}
        }
    }
}

/// Reads the container back, records it, and only then lets the job run.
async fn release(
    job: &Job,
    setup: &Setup<'_>,
    child: &mut Child,
    id: i32,
    dir: &Dir,
    record: &mut Record,
) -> Result<()> {
    let breach = |what: String| Error::from(ApptainerError::Isolation(what));
    let unseen = |error: io::Error| breach(format!("its container cannot be looked at: {error}"));
    let wrapper = record.process.and_then(|it| it.descendant_known_as(id));
    let wrapper = wrapper.ok_or_else(|| unseen(io::ErrorKind::NotFound.into()))?;
    let seen = Seen::of(wrapper);
    if let Some(what) = seen.breach(job, &setup.mounts).map_err(unseen)? {
        return Err(breach(what));
    }
    (record.accounting, record.warnings) = limits::found(job.limits, wrapper);
    (record.warnings).extend((job.network == Network::Default).then(|| SHARED_NETWORK.into()));
    record.container = Some(Container {
        image: job.image.clone(),
        wrapper,
        network: seen.network().map_err(unseen)?,
    });
    record.started = Timestamp::now();
    dir.save(record)?;
    let input = child.stdin.as_mut();
    let input = input.ok_or_else(|| Error::JobGone(job.name.clone()))?;
    (input.write_all(b"go\n").await).map_err(|_| Error::Start(complaint(dir)))
}

/// Gives a job an empty scratch directory, on a file system that can take an overlay's changes.
fn make_scratch(dir: &Dir) -> Result<()> {
    let scratch = dir.scratch();
    if let Ok(elsewhere) = fs::read_link(&scratch) {
        files::remove(&elsewhere)?;
    }
    files::remove(&scratch)?;
    let is_local = |path: &PathBuf| {
        let kind = statfs(path).map(|it| it.filesystem_type());
        kind.is_ok_and(|it| ![OVERLAYFS_SUPER_MAGIC, FUSE_SUPER_MAGIC].contains(&it))
            && hardware::network_file_system(path).is_none()
    };
    let named = |variable| env::var_os(variable).map(PathBuf::from);
    let own = Some(dir.path.clone());
    let places = [named("SPACK_AGENT_NODE_DIR"), own, named("TMPDIR")].into_iter();
    let places = places.flatten().chain(["/tmp".into(), "/dev/shm".into()]);
    match places.filter(|it| it.is_absolute()).find(is_local) {
        Some(place) if place != dir.path => {
            let elsewhere = place.join(format!("spack-agent-job-{}", dir.id));
            symlink(&elsewhere, &scratch).at("create", &scratch)?;
            make_own(&elsewhere)
        }
        _ => make_own(&scratch),
    }
}

/// The last thing that Apptainer or `enter.sh` complained of.
fn complaint(dir: &Dir) -> String {
    let said = fs::read(dir.complaints_file()).unwrap_or_default();
    let said = text::plain(&String::from_utf8_lossy(&said));
    // `mount` indents its advice to read the kernel's log.
    let is_cause = |line: &&str| line.starts_with(|c: char| !c.is_whitespace());
    let line = said.lines().rfind(is_cause).unwrap_or("it printed nothing");
    let line = line
        .trim_start_matches("FATAL:")
        .trim_start_matches("ERROR");
    let line = line.trim_start_matches([' ', ':']);
    text::one_line(&text::redact(line), 400)
}

fn refusal(reason: String) -> Error {
    let mut remedies = REMEDIES.into_iter();
    let found = remedies.find(|(sign, _)| reason.to_lowercase().contains(sign));
    let remedy = found.map_or("", |(_, remedy)| remedy);
    ApptainerError::Refused { reason, remedy }.into()
}

/// Runs the arguments that are added to it in a running job, as confined as the job itself.
pub fn exec(running: &Container, job: &Job) -> Command {
    let mut command = Command::new("bash");
    command
        .args([
            "-pc",
            &format!(r#"{CLOSE_INHERITED}; exec nsenter "$@""#),
            "shell",
        ])
        .arg(format!("--target={}", running.wrapper.id()))
        .args([
            "--preserve-credentials",
            "--user",
            "--mount",
            "--pid",
            "--ipc",
        ])
        .args((job.network == Network::None).then_some("--net"))
        .args([
            "--root",
            "--wd",
            "/usr/bin/setpriv",
            "--no-new-privs",
            "--inh-caps=-all",
        ])
        .arg(format!("--bounding-set={}", setup::capabilities()))
        .args([
            "/bin/sh",
            "-c",
            r#"umask 022; . "$0" && exec "$@""#,
            container::SECRETS,
        ])
        .env_clear()
        .envs(
            ["TERM", "PATH"]
                .into_iter()
                .filter_map(|it| Some((it, env::var_os(it)?))),
        );
    command
}

/// Ends a job's container, and waits until Apptainer has cleared up after it.
pub async fn stop(job: &JobInfo) -> Result<()> {
    let container = job.dir.record().and_then(|record| record.container);
    let wrapper = container.map(|it| it.wrapper);
    // The container's first process ends with the wrapper, and the kernel then kills all others.
    wrapper.inspect(|it| it.signal(Signal::SIGKILL));
    let start = Instant::now();
    while wrapper
        .into_iter()
        .chain(job.process)
        .any(Process::is_alive)
    {
        if start.elapsed() > STOP_PATIENCE {
            return local::kill(job).await;
        }
        sleep(Duration::from_millis(3)).await;
    }
    Ok(())
}

/// The exit code of a job whose Apptainer has gone.
pub async fn exit_code(job: &JobInfo) -> Result<i32> {
    // If only the shell around it was killed, the container is still there.
    stop(job).await?;
    Ok(job.dir.exit_code().unwrap_or(KILLED))
}

/// Removes what no list shows: the directories of jobs that never started.
pub fn remove_remains(jobs: &Path, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    let is_left = |dir: &Dir| dir.announced().is_some_and(|(owner, _)| is_chosen(&owner));
    Dir::all(jobs)
        .filter(is_left)
        .try_for_each(|dir| dir.remove())
}

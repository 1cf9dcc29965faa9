//! The host backend: a job is a group of processes on this machine, with no isolation.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::Signal;
use secrecy::ExposeSecret;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::error::{Error, Result};
use super::job::{Job, Limits, Network, Volume};
use super::job_dir::{Dir, JobInfo, Record};
use super::process::{self, Process};
use super::status::KILLED;
use super::{Finding, gpus, hidden, secrets, volume};
use crate::files::{self, At, Cache};
use crate::hardware::VISIBLE_GPUS;

/// The variable that holds the job's id, by which a process is known after its parent has gone.
const MARKER: &str = "SPACK_AGENT_JOB";
const NO_ISOLATION: &str = "the host backend has no isolation: recipes, scripts and agents can \
                            read and change whatever you can";
const KILL_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Host {
    pub jobs: PathBuf,
    volumes: PathBuf,
}

impl Host {
    pub fn new(cache: &Cache) -> Self {
        // Machines that share a home directory do not share process ids.
        let machine = nix::unistd::gethostname().unwrap_or_default();
        Self {
            jobs: cache.join("jobs/host").join(machine),
            volumes: cache.join(format!("{}volumes", volume::prefix())),
        }
    }

    pub async fn start(job: &Job, dir: &Dir, record: &mut Record) -> Result<JobInfo> {
        if !job.workdir.is_dir() {
            let workdir = job.workdir.display();
            return Err(Error::Start(format!("{workdir} is not a directory")));
        }
        if let Some(volume) = job.volumes().find(|it| !it.dir.is_dir()) {
            return Err(Error::VolumeGone(volume.name.clone()));
        }
        record.warnings = warnings(job);
        let launcher = hidden::launcher(job, &dir.path).await?;
        let launcher = launcher.map_err(|warning| record.warnings.push(warning));
        // Saved before the start as well, so that no job ever runs unrecorded.
        dir.save(record)?;

        let inherited = env::vars_os().filter(|(name, _)| is_inherited(name));
        let secrets = job.secrets.iter();
        let nothing = Path::new("/dev/null");
        let child = Command::new("/bin/sh")
            .args([&dir.wrapper(), &job.log, &dir.status_file()])
            .args([job.stdin.as_deref().unwrap_or(nothing), nothing])
            .arg(dir.path.join("pipe"))
            .args(launcher.unwrap_or_default())
            .args(&job.argv)
            .current_dir(&job.workdir)
            .env_clear()
            .envs(inherited)
            .env(VISIBLE_GPUS, gpus::visible(&job.gpus))
            .envs(&job.env)
            .envs(secrets.map(|(name, value)| (name, value.expose_secret())))
            .env(MARKER, dir.id.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| Error::Start(error.to_string()))?;
        record.process = child
            .id()
            .and_then(|pid| Process::with_id(pid.try_into().ok()?));
        let info = describe(dir.clone(), record);
        if let Err(error) = dir.save(record) {
            kill(&info).await?;
            return Err(error);
        }
        Ok(info)
    }

    /// The exit code of a job whose wrapper has gone.
    pub async fn exit_code(job: &JobInfo) -> Result<i32> {
        // A container takes its daemons with it, and so does a job here.
        kill(job).await?;
        Ok(job.exit_status().unwrap_or(KILLED))
    }

    pub fn jobs(&self) -> Result<Vec<JobInfo>> {
        let all = self.records()?.into_iter();
        Ok(all.map(|(record, dir)| describe(dir, &record)).collect())
    }

    fn records(&self) -> Result<Vec<(Record, Dir)>> {
        let names = names_in(&self.jobs)?.into_iter();
        let dirs = names.filter_map(|name| Some(Dir::at(&self.jobs, name.parse().ok()?)));
        Ok(dirs.filter_map(|dir| Some((dir.record()?, dir))).collect())
    }

    pub fn volume(&self, name: String) -> Result<Volume> {
        let dir = self.volumes.join(&name);
        files::create_dir(&dir)?;
        Ok(Volume { name, dir })
    }

    pub fn volumes(&self) -> Result<Vec<Volume>> {
        let volume = |name: String| Volume {
            dir: self.volumes.join(&name),
            name,
        };
        Ok(names_in(&self.volumes)?.into_iter().map(volume).collect())
    }

    pub fn remove_volume(&self, volume: &Volume) -> Result<()> {
        for (record, _) in self.records()? {
            let running = record.process.is_some_and(Process::is_alive);
            if running && record.volumes.contains(&volume.name) {
                return Err(Error::VolumeInUse {
                    volume: volume.name.clone(),
                    user: format!("job {}", record.name),
                });
            }
        }
        Ok(files::remove(&self.volumes.join(&volume.name))?)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let remedy = "set runner.backend = \"podman\" to run jobs in containers";
        vec![
            Finding::warning("isolation", NO_ISOLATION, remedy),
            Finding::disk(&self.volumes),
        ]
    }
}

/// Ends every process that a job has started.
pub(super) async fn kill(job: &JobInfo) -> Result<()> {
    let id = job.dir.id.to_string();
    let mut known: BTreeSet<Process> = job.process.into_iter().collect();
    // All are stopped before any is killed: a stopped parent neither forks nor orphans a child.
    let mut stopped = BTreeSet::new();
    loop {
        known = process::family(|one| known.contains(&one) || one.has_variable(MARKER, &id));
        if known.is_subset(&stopped) {
            break;
        }
        for process in &known {
            process.signal(Signal::SIGSTOP);
        }
        stopped.extend(&known);
    }
    for process in &known {
        process.signal(Signal::SIGKILL);
    }
    let start = Instant::now();
    loop {
        known.retain(|process| process.is_alive());
        if known.is_empty() {
            return Ok(());
        }
        if start.elapsed() > KILL_PATIENCE {
            return Err(Error::Unkillable {
                name: job.name.clone(),
                count: known.len(),
            });
        }
        sleep(Duration::from_millis(5)).await;
    }
}

fn describe(dir: Dir, record: &Record) -> JobInfo {
    JobInfo {
        id: dir.id.to_string(),
        owner: record.owner.clone(),
        name: record.name.clone(),
        running: record.process.is_some_and(Process::is_alive),
        labels: record.labels.clone(),
        dir,
        process: record.process,
    }
}

/// Whether a job gets this variable of ours. The user's own Spack settings would steer its Spack.
fn is_inherited(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    !name.starts_with("SPACK_") && !secrets::looks_secret(&name)
}

fn warnings(job: &Job) -> Vec<String> {
    let mut warnings = vec![NO_ISOLATION.to_owned()];
    if job.limits != Limits::default() {
        warnings.push("the host backend does not enforce CPU or memory limits".into());
    }
    if !matches!(job.network, Network::Default | Network::Host) {
        warnings.push("the host backend does not restrict the network".into());
    }
    warnings
}

fn names_in(dir: &Path) -> Result<BTreeSet<String>> {
    let entries = files::if_exists(fs::read_dir(dir)).at("read", dir)?;
    let entries = entries.into_iter().flatten().flatten();
    Ok(entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect())
}

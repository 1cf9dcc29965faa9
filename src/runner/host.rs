//! The host backend: a job is a group of processes on this machine, with no isolation.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use secrecy::ExposeSecret;
use tokio::process::Command;

use super::error::{Error, Result};
use super::job::{Job, Limits, Network};
use super::job_dir::{Dir, JobInfo, Record};
use super::local::{self, Local, MARKER};
use super::process::Process;
use super::status::KILLED;
use super::{Finding, gpus, hidden, secrets};
use crate::hardware::VISIBLE_GPUS;

const NO_ISOLATION: &str = "the host backend has no isolation: recipes, scripts and agents can \
                            read and change whatever you can";

pub(super) async fn start(job: &Job, dir: &Dir, record: &mut Record) -> Result<JobInfo> {
    if !job.workdir.is_dir() {
        let workdir = job.workdir.display();
        return Err(Error::Start(format!("{workdir} is not a directory")));
    }
    local::check_volumes(job)?;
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
        .stdin(dir.hold()?)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(|error| Error::Start(error.to_string()))?;
    record.process = child
        .id()
        .and_then(|pid| Process::with_id(pid.try_into().ok()?));
    let info = local::describe(dir.clone(), record);
    if let Err(error) = dir.save(record) {
        local::kill(&info).await?;
        return Err(error);
    }
    Ok(info)
}

/// The exit code of a job whose wrapper has gone.
pub(super) async fn exit_code(job: &JobInfo) -> Result<i32> {
    // A container takes its daemons with it, and so does a job here.
    local::kill(job).await?;
    Ok(job.exit_status().unwrap_or(KILLED))
}

pub(super) fn findings(local: &Local) -> Vec<Finding> {
    let remedy = "use --backend podman or apptainer to run jobs in containers";
    vec![
        Finding::warning("isolation", NO_ISOLATION, remedy),
        Finding::disk(&local.volumes),
    ]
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

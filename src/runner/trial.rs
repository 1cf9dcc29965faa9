//! Short jobs by which a backend finds out what works on this host.

use std::fs;
use std::path::Path;
use std::time::Duration;

use uuid::Uuid;

use super::error::{Error, Result};
use super::{End, Finding, Gpu, ImageId, Job, Limits, Outcome, Runner};
use crate::hardware::Bytes;
use crate::progress::Progress;
use crate::text;

/// Limits that any host could enforce.
pub(super) const LIMITS: Limits = Limits {
    cpus: Some(0.5),
    memory: Some(Bytes(256 << 20)),
};

/// A job whose log goes below `dir`.
pub(super) fn job(dir: &Path, image: &ImageId, argv: &[&str]) -> Job {
    let name = format!("trial/{}", Uuid::new_v4());
    let log = dir.join(&name);
    Job {
        argv: argv.iter().map(ToString::to_string).collect(),
        read_only_root: true,
        timeout: Some(Duration::from_mins(1)),
        ..Job::new("trial", name, image.clone(), log)
    }
}

/// Runs a job in silence, and removes it.
pub(super) async fn run(job: &Job, runner: &Runner) -> Result<Outcome> {
    let outcome = runner.with_progress(Progress::new(|_| {})).run(job).await;
    for trial in runner.same_named(job).await? {
        runner.remove(&trial).await?;
    }
    outcome
}

/// The problem of a trial that did not succeed.
pub(super) fn failed(topic: &str, ended: Result<Outcome>, remedy: &str) -> Finding {
    match ended.map(|outcome| outcome.end) {
        Err(error) => Finding::of(topic, &error),
        Ok(End::CouldNotStart(reason)) => Finding::problem(topic, reason, remedy),
        Ok(end) => Finding::problem(topic, format!("a trial job failed: {end:?}"), remedy),
    }
}

/// Why a container cannot use this GPU, if it cannot.
pub(super) async fn gpu_fault(
    gpu: &Gpu,
    dir: &Path,
    image: &ImageId,
    runner: &Runner,
) -> Result<Option<String>> {
    let mut job = job(dir, image, &["nvidia-smi", "-L"]);
    job.gpus = vec![gpu.clone()];
    let end = run(&job, runner).await?.end;
    let said = text::plain(&fs::read_to_string(&job.log).unwrap_or_default());
    Ok(Some(match end {
        End::Exited(0) if said.contains(&gpu.card.uuid) => return Ok(None),
        End::Cancelled => return Err(Error::Cancelled),
        End::CouldNotStart(why) => why,
        End::Exited(0) => "`nvidia-smi` in the container does not list it".into(),
        End::TimedOut => "`nvidia-smi` in the container does not answer".into(),
        End::Exited(_) | End::OutOfMemory => {
            let line = said.lines().next().unwrap_or("it printed nothing");
            format!("`nvidia-smi` in the container fails: {line}")
        }
    }))
}

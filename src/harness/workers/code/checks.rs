//! Runs an attempt's fixed checks, each in a container with no network, on a throwaway overlay.

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use serde::Serialize;

use super::branch::Branch;
use super::mounts::Change;
use super::{CodeSettings, Worker};
use crate::diagnosis;
use crate::files::{self, At, Cache, Digest};
use crate::harness::tool::{Call, Failure};
use crate::runner::{self, Access, End, Image, Job, Mount, Runner, Toolchain};

/// Where the worker and the checks find the repository.
pub const ROOT: &str = "/workspace/repository";
pub const SYNTAX: &str = "syntax";
const OUTPUT_BUDGET: usize = 6000;

#[derive(Clone, Serialize)]
pub struct Checked {
    name: String,
    passed: bool,
    output: String,
}

pub fn failed(checks: &[Checked]) -> Option<String> {
    let failed = checks.iter().filter(|it| !it.passed);
    let names: Vec<_> = failed.map(|it| it.name.as_str()).collect();
    (!names.is_empty()).then(|| format!("these checks failed: {}", names.join(", ")))
}

pub async fn run(
    worker: &Worker,
    branch: &Branch,
    changes: &[Change],
    call: &Call,
) -> Result<Vec<Checked>, Failure> {
    let for_runner = runner::Settings {
        backend: worker.backend,
        owner: branch.private().display().to_string(),
        cache: Cache::from_env()?,
        heartbeat: Duration::from_secs(10),
        images: runner::Customization::new(None, Vec::new()),
    };
    let runner = Runner::start(for_runner, call.progress.clone(), call.cancel.clone()).await?;
    let checks = all(&runner, &worker.settings, branch, changes).await;
    runner.remove_own().await?;
    checks
}

async fn all(
    runner: &Runner,
    settings: &CodeSettings,
    branch: &Branch,
    changes: &[Change],
) -> Result<Vec<Checked>, Failure> {
    let listing = branch.private().join("changed");
    let names = changes.iter().map(|it| it.path.as_os_str().as_bytes());
    files::write(&listing, names.collect::<Vec<_>>().join(&0))?;
    let image = runner.image(Image::Builder(Toolchain::default())).await?;
    let seconds = settings.check_timeout_seconds.get();
    let log = branch.private().join("check.log");
    let mut job = Job {
        // Isolated, so that no file of the repository stands in for a module of the check.
        argv: (["python3", "-I", "-c", include_str!("syntax.py")].map(String::from)).into(),
        workdir: ROOT.into(),
        env: [("HOME".into(), "/tmp".into())].into(),
        mounts: vec![Mount::path(branch.tree(), ROOT, Access::Overlay)],
        read_only_root: true,
        timeout: Some(Duration::from_secs(seconds.into())),
        stdin: Some(listing),
        ..Job::new("check", SYNTAX.into(), image, log)
    };
    let mut checks = vec![one(runner, &job).await?];
    job.stdin = None;
    if let Some(path) = &settings.containerfile_path {
        let text = std::fs::read_to_string(path).at("read", path)?;
        let tag = format!("checks-{}", Digest::of_bytes(&text).short());
        job.image = runner.skill_image(&tag, &text).await?;
    }
    for (name, argv) in &settings.checks {
        (job.name, job.argv) = (name.clone(), argv.clone());
        checks.push(one(runner, &job).await?);
    }
    Ok(checks)
}

async fn one(runner: &Runner, job: &Job) -> Result<Checked, Failure> {
    let end = runner.run(job).await?.end;
    let ending = match &end {
        End::Exited(0) => String::new(),
        End::Exited(code) => format!("[exit status {code}]"),
        End::OutOfMemory => "[out of memory]".into(),
        End::TimedOut => "[timed out]".into(),
        End::CouldNotStart(reason) => format!("[could not start: {reason}]"),
        End::Cancelled => return Err(Failure::new("the checks were cancelled")),
    };
    let tail = diagnosis::tail(&job.log, OUTPUT_BUDGET)?;
    let output = format!("{}\n{ending}", tail.trim_end());
    Ok(Checked {
        name: job.name.clone(),
        passed: end == End::Exited(0),
        output: output.trim().to_owned(),
    })
}

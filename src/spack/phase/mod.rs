//! What every phase of a verification works with: a way to run its job, to report its progress,
//! and to fail.

pub mod request;
mod transcript;

use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::result::JobRecord;
use super::scripts::{self, Scripts};
use super::toolchain::externals::Tools;
use super::toolchain::scopes;
use super::{Builder, Error, Failure, Phase, Result, Verification, WorkDir};
use crate::diagnosis::{self, Category, Diagnosis};
use crate::progress::Activity;
use crate::runner::{self, End, Job};
use crate::text;
use request::Request;
use transcript::Transcript;

/// Why the phases did not all run.
pub enum Halt {
    /// The recipe is wrong, which is a result.
    Failed(Box<Failure>),
    /// The host or the tool is, so nothing is known about the recipe.
    Fault(Error),
}

pub type PhaseResult<T> = std::result::Result<T, Halt>;

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl Halt {
    pub fn failed(phase: Phase, diagnosis: Diagnosis) -> Self {
        Self::Failed(Box::new(Failure { phase, diagnosis }))
    }

    /// A failure whose cause is in these logs.
    pub fn diagnosed(phase: Phase, logs: &[PathBuf]) -> Self {
        diagnosis::diagnose(logs).map_or_else(Self::from, |found| Self::failed(phase, found))
    }

    /// Changes the diagnosis, if this is a failure.
    pub fn amended(mut self, amend: impl FnOnce(&mut Diagnosis)) -> Self {
        if let Self::Failed(failure) = &mut self {
            amend(&mut failure.diagnosis);
        }
        self
    }
}

/// One pass through the phases. Each adds what it finds to `result`.
pub struct Run<'a> {
    pub builder: &'a Builder,
    pub request: &'a Request<'a>,
    /// The verification's directory: short for `request.work`.
    pub work: &'a WorkDir,
    pub tools: Tools,
    pub scripts: Scripts,
    pub transcript: Transcript,
    pub result: Verification,
    /// The activity that has been announced and not yet finished.
    activity: Option<Activity>,
}

impl<'a> Run<'a> {
    pub fn new(builder: &'a Builder, request: &'a Request<'a>, tools: Tools) -> Result<Self> {
        let work = &request.work;
        let (layout, project) = (&builder.layout, &builder.layout.project);
        let [spack, packages] = [&project.spack, &project.packages].map(|it| it.commit.clone());
        let scripts = scopes::write(layout, work, &tools, &[])?;
        (request.root.iter()).try_for_each(|root| root.configure(&scripts))?;
        Ok(Self {
            builder,
            request,
            work,
            scripts,
            tools,
            transcript: Transcript::append_to(&request.transcript, layout.toolchain)?,
            result: Verification::new(layout.toolchain, builder.image.clone(), spack, packages),
            activity: None,
        })
    }

    /// Turns the way in which the phases ended into the result.
    pub fn end(mut self, ended: PhaseResult<()>) -> Result<Verification> {
        let store = &self.builder.store;
        let error = match ended {
            Ok(()) => return Ok(self.result),
            Err(Halt::Fault(error)) => error,
            Err(Halt::Failed(_)) if !store.dir.exists() => {
                runner::Error::VolumeGone(store.name.clone()).into()
            }
            Err(Halt::Failed(mut failure)) => {
                failure.diagnosis = failure.diagnosis.located();
                let (phase, found) = (failure.phase, &failure.diagnosis);
                let (category, cause) = (found.category, &found.cause);
                tracing::debug!(dir = %self.work.path().display(), %phase, %category, "failed");
                (self.transcript).line(&format!("--- {phase} failed ({category}): {cause}"))?;
                self.finish(false, &format!("{category}: {cause}"));
                self.result.failure = Some(*failure);
                return Ok(self.result);
            }
        };
        self.finish(false, "stopped");
        Err(error)
    }

    /// Announces a phase, in the progress and in the transcript.
    pub fn start(&mut self, activity: &str) -> PhaseResult<()> {
        let toolchain = self.result.toolchain;
        (self.transcript).line(&format!("--- {activity} ({toolchain})"))?;
        self.activity = Some(self.builder.progress.start(activity));
        Ok(())
    }

    pub fn finish(&mut self, ok: bool, detail: &str) {
        if let Some(activity) = self.activity.take() {
            activity.finish(ok, text::plain(detail));
        }
    }

    /// Shows a warning and adds it to the result, unless it is there already.
    pub fn warn(&mut self, warning: String) {
        if !self.result.warnings.contains(&warning) {
            self.builder.progress.warn(&warning);
            self.result.warnings.push(warning);
        }
    }

    /// Runs a phase's job, and returns its exit status. A job with `inputs` may be adopted.
    pub async fn job(&mut self, phase: Phase, job: &Job) -> PhaseResult<i32> {
        self.job_with(self.builder, phase, job).await
    }

    /// [`Self::job`], with a `builder` whose events go elsewhere.
    pub async fn job_with(
        &mut self,
        builder: &Builder,
        phase: Phase,
        job: &Job,
    ) -> PhaseResult<i32> {
        let running = async {
            match job.inputs {
                Some(_) => builder.run(job).await,
                None => builder.run_once(job).await,
            }
        };
        let outcome = self.transcript.follow(&job.log, running).await??;
        self.result.jobs.push(JobRecord {
            phase,
            seconds: (outcome.wall_time.as_secs_f64() * 100.0).round() / 100.0,
            peak_memory: outcome.peak_memory,
        });
        for warning in outcome.warnings {
            if !self.result.warnings.contains(&warning) {
                self.result.warnings.push(warning);
            }
        }
        match (outcome.end, job.timeout) {
            (End::Exited(status @ (129 | 130 | 137 | 143)), _) if phase < Phase::Expect => {
                self.builder.remove_jobs(self.work).await?;
                Err(Error::Stopped(phase, status - 128).into())
            }
            // Other people's commands may end themselves like this, but then that is on record.
            (End::Exited(status @ (129 | 130 | 137 | 143)), _) => {
                let jobs = self.builder.runner.own_jobs().await?;
                if (jobs.iter()).any(|it| it.name == job.name && it.exit_status().is_some()) {
                    return Ok(status);
                }
                Err(Error::Stopped(phase, status - 128).into())
            }
            (End::Exited(status), _) => Ok(status),
            (End::TimedOut, Some(limit)) => {
                let cause = format!(
                    "concretization took more than runner.solve_timeout_seconds, {} s",
                    limit.as_secs_f64()
                );
                Err(self.stated(phase, Category::Concretization, &cause))
            }
            _ => {
                let limit = job.limits.memory.map(|it| format!(" (the limit is {it})"));
                let limit = limit.unwrap_or_default();
                let cause = format!("the kernel killed a process for lack of memory{limit}");
                Err(self.stated(phase, Category::OutOfMemory, &cause))
            }
        }
    }

    /// A failure whose cause the controller knows. The phase's log is the context.
    pub fn stated(&self, phase: Phase, category: Category, cause: &str) -> Halt {
        let log = self.work.log(phase.max(Phase::Concretize).key());
        let log = log.exists().then_some(log);
        match diagnosis::diagnose(log.as_slice()) {
            Ok(found) => Halt::failed(phase, found.stated(category, cause)),
            Err(error) => error.into(),
        }
    }

    /// Reads a file that a phase's script left, if it got that far.
    pub fn report<T: DeserializeOwned>(&self, phase: Phase, name: &str) -> Result<Option<T>> {
        scripts::report(&self.work.phase(phase.key()), name, phase)
    }
}

/// The last line that a job printed.
pub fn last_line(job: &Job) -> Result<String> {
    let tail = diagnosis::tail(&job.log, 400)?;
    let last = tail.lines().rev().find(|line| !line.trim().is_empty());
    Ok(last.unwrap_or_default().trim().to_owned())
}

//! Runs the phases in order. The first failure ends a verification, and a pass needs them all.

mod build;
mod concretize;
mod inspect;
mod own_tests;
mod sealed;
mod sources;
mod transcript;
mod usage;
pub mod verdict;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use serde::de::DeserializeOwned;

use super::concretize::effects;
pub use super::toolchain::work_dir::WorkDir;
pub use concretize::Preview;
use inspect::Installed;
pub use sealed::install;
use transcript::Transcript;

use super::concretize::graph::Graph;
use super::install::inputs::Inputs;
use super::install::ledger::Ledger;
use super::result::JobRecord;
use super::scripts::{self, Scripts};
use super::toolchain::externals::Tools;
use super::{Builder, Check, Error, Failure, Phase, Result, Spec, Verification};
use crate::diagnosis::{self, Category, Diagnosis};
use crate::progress::Activity;
use crate::runner::{self, End, Job};
use crate::{files, text};

/// How often a verification is begun before inputs that keep changing become an error.
const TRIES: u32 = 3;
pub const REPORT_LIMIT: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub spec: &'a Spec,
    pub recipe: &'a Path,
    /// The recipe directories that are linted and audited.
    pub dirs: &'a [PathBuf],
    pub build_local_source: bool,
    pub expect_files: &'a [String],
    pub expect_commands: &'a [String],
    pub script: Option<PathBuf>,
    pub extras: Extras,
    pub comparison: Option<effects::Comparison<'a>>,
    /// Build jobs at once.
    pub jobs: usize,
    pub work: WorkDir,
    /// Every phase's output is appended to this file.
    pub transcript: PathBuf,
}

/// What a verification does only when it is asked to.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Build the root although a record vouches for it.
    pub rebuild: bool,
    /// Run the root's own tests. Most run during its build, so this rebuilds it too.
    pub test: bool,
    /// Find out whether a declared conflict made the concretization fail, which takes more
    /// concretizations.
    pub name_conflicts: bool,
    pub target: Target,
}

/// The processor to concretize for, where the spec names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    #[default]
    Host,
    /// The host's family, such as `x86_64`, so that other hosts can run what is built.
    Generic,
}

/// Verifies a spec with one toolchain. A build or script that an earlier process left running
/// from the same inputs is adopted. The caller removes the jobs once it has saved the result.
pub async fn verify(builder: &Builder, request: &Request<'_>) -> Result<Verification> {
    let mut tries = 1;
    loop {
        let mut run = Run::begin(builder, request).await?;
        let ended = run.all_phases().await;
        let changed = run.changed_input.take();
        let verification = run.end(ended)?;
        let Some(path) = changed else {
            return Ok(verification);
        };
        remove_jobs(builder, &request.work).await?;
        if tries == TRIES {
            return Err(Error::Restless { path, times: tries });
        }
        let note = format!("{} changed meanwhile; verifying again", path.display());
        builder.progress.note(note);
        tries += 1;
    }
}

/// Checks and concretizes only, which builds nothing and proves nothing.
pub async fn preview(builder: &Builder, request: &Request<'_>) -> Result<Preview> {
    let mut run = Run::begin(builder, request).await?;
    let ended = run.concretize().await.map(drop);
    let failure = run.end(ended)?.failure;
    remove_jobs(builder, &request.work).await?;
    Ok(Preview::read(&request.work, failure)?)
}

pub async fn remove_jobs(builder: &Builder, work: &WorkDir) -> Result<()> {
    for job in builder.runner.own_jobs().await? {
        if work.owns(&job.name) {
            builder.runner.remove(&job).await?;
        }
    }
    Ok(())
}

/// Why the phases did not all run.
enum Halt {
    Failed(Box<Failure>),
    Fault(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

type PhaseResult<T> = std::result::Result<T, Halt>;

/// One pass through the phases.
struct Run<'a> {
    builder: &'a Builder,
    request: &'a Request<'a>,
    tools: Tools,
    scripts: Scripts,
    transcript: Transcript,
    /// The activity that has been announced and not yet finished.
    activity: Option<Activity>,
    changed_input: Option<PathBuf>,
    result: Verification,
}

impl<'a> Run<'a> {
    async fn begin(builder: &'a Builder, request: &'a Request<'a>) -> Result<Self> {
        let tools = Tools::detect(builder, request.spec.name(), &request.work).await?;
        Self::with(builder, request, tools)
    }

    fn with(builder: &'a Builder, request: &'a Request<'a>, tools: Tools) -> Result<Self> {
        let project = &builder.layout.project;
        Ok(Self {
            builder,
            request,
            scripts: Scripts::write(&builder.layout, &request.work, &tools, None)?,
            tools,
            transcript: Transcript::append_to(&request.transcript, builder.layout.toolchain)?,
            activity: None,
            changed_input: None,
            result: Verification::new(
                builder.layout.toolchain,
                builder.image.clone(),
                project.spack.commit.clone(),
                project.packages.commit.clone(),
            ),
        })
    }

    async fn all_phases(&mut self) -> PhaseResult<()> {
        let began = SystemTime::now();
        let graph = self.concretize().await?;
        self.result
            .checks
            .extend([Check::Recipe, Check::Concretization]);
        let inputs = Inputs::take(self.builder, &graph, began)?;
        let rebuild = self.request.extras.rebuild || self.request.extras.test;
        let mut ledger = Ledger::lock(self.builder, &graph, &inputs, rebuild).await?;
        self.salvage(&graph, &inputs, &mut ledger).await?;
        let ended = self.build_and_use(&graph, &inputs, &ledger).await;
        if !matches!(ended, Err(Halt::Fault(_))) {
            self.changed_input = inputs.changed()?;
        }
        ended
    }

    async fn build_and_use(
        &mut self,
        graph: &Graph,
        inputs: &Inputs,
        ledger: &Ledger<'_>,
    ) -> PhaseResult<()> {
        let installed = Installed {
            graph,
            inputs,
            ledger,
        };
        self.result.checks.insert(Check::Build);
        if let Err(halt) = self.build(graph, inputs, ledger).await {
            return self.blame(installed, halt).await;
        }
        self.inspect(installed).await?;
        if inputs.changed()?.is_some() {
            return Ok(());
        }
        if ledger.stale().next().is_some() {
            ledger.record(graph.root())?;
        }
        self.own_tests(graph, ledger).await?;
        self.expect(graph, ledger).await?;
        self.script(graph, inputs, ledger).await?;
        self.inspect_again(graph, ledger)
    }

    fn end(mut self, ended: PhaseResult<()>) -> Result<Verification> {
        match ended {
            Ok(()) => {}
            Err(Halt::Failed(_)) if !self.builder.store.dir.exists() => {
                self.finish(false, "stopped");
                return Err(runner::Error::VolumeGone(self.builder.store.name.clone()).into());
            }
            Err(Halt::Failed(mut failure)) => {
                failure.diagnosis = failure.diagnosis.located();
                let Diagnosis {
                    category, cause, ..
                } = &failure.diagnosis;
                let phase = failure.phase;
                self.transcript
                    .line(&format!("--- {phase} failed ({category}): {cause}"))?;
                self.finish(false, &format!("{category}: {cause}"));
                self.result.failure = Some(*failure);
            }
            Err(Halt::Fault(error)) => {
                self.finish(false, "stopped");
                return Err(error);
            }
        }
        Ok(self.result)
    }

    fn start(&mut self, activity: &str) -> PhaseResult<()> {
        let toolchain = self.result.toolchain;
        self.transcript
            .line(&format!("--- {activity} ({toolchain})"))?;
        self.activity = Some(self.builder.progress.start(activity));
        Ok(())
    }

    fn finish(&mut self, ok: bool, detail: &str) {
        if let Some(activity) = self.activity.take() {
            activity.finish(ok, text::plain(detail));
        }
    }

    /// Runs a phase's job, and returns its exit status. A job with `inputs` may be adopted.
    async fn run(&mut self, phase: Phase, job: &Job) -> PhaseResult<i32> {
        let running = async {
            match job.inputs {
                Some(_) => self.builder.run(job).await,
                None => self.builder.run_once(job).await,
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
        if let End::Exited(status @ (129 | 130 | 137 | 143)) = outcome.end {
            if phase < Phase::Expect {
                remove_jobs(self.builder, &self.request.work).await?;
                return Err(Error::Stopped(phase, status - 128).into());
            }
            // Other people's commands may end themselves like this, but then that is on record.
            let jobs = self.builder.runner.own_jobs().await?;
            if !(jobs.iter()).any(|it| it.name == job.name && it.exit_status().is_some()) {
                return Err(Error::Stopped(phase, status - 128).into());
            }
        }
        if let End::Exited(status) = outcome.end {
            return Ok(status);
        }
        if let (End::TimedOut, Some(limit)) = (&outcome.end, job.timeout) {
            let cause = format!(
                "concretization took more than runner.solve_timeout_seconds, {} s",
                limit.as_secs_f64()
            );
            return Err(self.stated(phase, Category::Concretization, &cause));
        }
        let limit = job
            .limits
            .memory
            .map(|limit| format!(" (the limit is {limit})"));
        let cause = format!(
            "the kernel killed a process for lack of memory{}",
            limit.unwrap_or_default()
        );
        Err(self.stated(phase, Category::OutOfMemory, &cause))
    }

    /// A failure whose cause is in these logs.
    fn diagnosed(phase: Phase, logs: &[PathBuf]) -> Halt {
        Self::failed(phase, diagnosis::diagnose(logs))
    }

    /// A failure whose cause the controller knows. The phase's log is the context.
    fn stated(&self, phase: Phase, category: Category, cause: &str) -> Halt {
        let job = phase.max(Phase::Concretize).key();
        let log: Vec<_> = Some(self.request.work.log(job))
            .filter(|log| log.exists())
            .into_iter()
            .collect();
        let diagnosis = diagnosis::diagnose(&log).map(|found| found.stated(category, cause));
        Self::failed(phase, diagnosis)
    }

    fn failed(phase: Phase, diagnosis: files::Result<Diagnosis>) -> Halt {
        match diagnosis {
            Ok(diagnosis) => Halt::Failed(Box::new(Failure { phase, diagnosis })),
            Err(error) => error.into(),
        }
    }

    /// Reads a file that a phase's script left, if it got that far.
    fn report<T: DeserializeOwned>(&self, phase: Phase, name: &str) -> Result<Option<T>> {
        let dir = self.request.work.phase(phase.key());
        scripts::report(&dir, name, phase, REPORT_LIMIT)
    }
}

//! Runs the stages in order. The first failure ends a verification, and a pass needs them all.

mod build;
mod concretize;
mod inspect;
mod own_tests;
pub mod result;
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
pub use super::toolchain::work_dir::WorkFolder;
pub use concretize::Preview;
use inspect::Installed;
pub use sealed::install;
use transcript::Transcript;

use super::concretize::graph::Graph;
use super::install::inputs::Inputs;
use super::install::ledger::Ledger;
use super::scripts::{self, Kit};
use super::toolchain::externals::Tools;
use super::{Check, Checks, Error, Failure, Result, Spec, Stage, Verification, Workbench};
use crate::diagnosis::{self, Category, Diagnosis};
use crate::progress::Activity;
use crate::runner::{self, End, Job};
use crate::{files, text};
use result::JobRecord;

/// How often a verification is begun before inputs that keep changing become an error.
const TRIES: u32 = 3;
pub const REPORT_LIMIT: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub spec: &'a Spec,
    pub recipe: &'a Path,
    /// The recipe folders that are linted and audited.
    pub folders: &'a [PathBuf],
    pub build_local_source: bool,
    pub expect_files: &'a [String],
    pub expect_commands: &'a [String],
    pub script: Option<PathBuf>,
    pub extras: Extras,
    pub comparison: Option<effects::Comparison<'a>>,
    /// Build jobs at once.
    pub jobs: usize,
    pub work: WorkFolder,
    /// Every stage's output is appended to this file.
    pub transcript: PathBuf,
}

/// What a verification does only when it is asked to.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Build the root although a record vouches for it.
    pub rebuild: bool,
    /// Run the root's own tests. Most run during its build, so this rebuilds it too.
    pub test: bool,
    /// Find out whether a declared conflict made the solve fail, which takes more solves.
    pub name_conflicts: bool,
    pub target: Target,
}

/// The processor to solve for, where the spec names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    #[default]
    Host,
    /// The host's family, such as `x86_64`, so that other hosts can run what is built.
    Generic,
}

/// Verifies a spec with one toolchain. A build or script that an earlier process left running
/// from the same inputs is adopted. The caller removes the jobs once it has saved the result.
pub async fn verify(bench: &Workbench, request: &Request<'_>) -> Result<Verification> {
    let mut tries = 1;
    loop {
        let mut run = Run::begin(bench, request).await?;
        let ended = run.all_stages().await;
        let changed = run.changed_input.take();
        let verification = run.end(ended)?;
        let Some(path) = changed else {
            return Ok(verification);
        };
        remove_jobs(bench, &request.work).await?;
        if tries == TRIES {
            return Err(Error::Restless { path, times: tries });
        }
        let note = format!("{} changed meanwhile; verifying again", path.display());
        bench.progress.note(note);
        tries += 1;
    }
}

/// Checks and solves only, which builds nothing and proves nothing.
pub async fn preview(bench: &Workbench, request: &Request<'_>) -> Result<Preview> {
    let mut run = Run::begin(bench, request).await?;
    let ended = run.solve().await.map(drop);
    let failure = run.end(ended)?.failure;
    remove_jobs(bench, &request.work).await?;
    Ok(Preview::read(&request.work, failure)?)
}

pub async fn remove_jobs(bench: &Workbench, work: &WorkFolder) -> Result<()> {
    for job in bench.runner.own_jobs().await? {
        if work.owns(&job.name) {
            bench.runner.remove(&job).await?;
        }
    }
    Ok(())
}

/// Why the stages did not all run.
enum Halt {
    Failed(Box<Failure>),
    Fault(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

type Staged<T> = std::result::Result<T, Halt>;

/// One pass through the stages.
struct Run<'a> {
    bench: &'a Workbench,
    request: &'a Request<'a>,
    tools: Tools,
    kit: Kit,
    transcript: Transcript,
    /// The activity that has been announced and not yet finished.
    activity: Option<Activity>,
    changed_input: Option<PathBuf>,
    result: Verification,
}

impl<'a> Run<'a> {
    async fn begin(bench: &'a Workbench, request: &'a Request<'a>) -> Result<Self> {
        let tools = Tools::detect(bench, request.spec.name(), &request.work).await?;
        Self::with(bench, request, tools)
    }

    fn with(bench: &'a Workbench, request: &'a Request<'a>, tools: Tools) -> Result<Self> {
        let project = &bench.layout.project;
        Ok(Self {
            bench,
            request,
            kit: Kit::write(&bench.layout, &request.work, &tools, None)?,
            tools,
            transcript: Transcript::append_to(&request.transcript, bench.layout.toolchain)?,
            activity: None,
            changed_input: None,
            result: Verification {
                toolchain: bench.layout.toolchain,
                image: bench.image.clone(),
                spack_commit: project.spack.commit.clone(),
                packages_commit: project.packages.commit.clone(),
                dag_hash: None,
                compilers: std::collections::BTreeMap::new(),
                producers: Vec::new(),
                variants: std::collections::BTreeMap::new(),
                checks: Checks::default(),
                tests: None,
                conflict: None,
                built: Vec::new(),
                from_binary_cache: Vec::new(),
                jobs: Vec::new(),
                warnings: Vec::new(),
                failure: None,
            },
        })
    }

    async fn all_stages(&mut self) -> Staged<()> {
        let began = SystemTime::now();
        let graph = self.solve().await?;
        self.result
            .checks
            .extend([Check::Recipe, Check::Concretization]);
        let inputs = Inputs::take(self.bench, &graph, began)?;
        let rebuild = self.request.extras.rebuild || self.request.extras.test;
        let mut ledger = Ledger::lock(self.bench, &graph, &inputs, rebuild).await?;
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
    ) -> Staged<()> {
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

    fn end(mut self, ended: Staged<()>) -> Result<Verification> {
        match ended {
            Ok(()) => {}
            Err(Halt::Failed(_)) if !self.bench.store.folder.exists() => {
                self.finish(false, "stopped");
                return Err(runner::Error::VolumeGone(self.bench.store.name.clone()).into());
            }
            Err(Halt::Failed(mut failure)) => {
                failure.diagnosis = failure.diagnosis.located();
                let Diagnosis {
                    category, cause, ..
                } = &failure.diagnosis;
                let stage = failure.stage;
                self.transcript
                    .line(&format!("--- {stage} failed ({category}): {cause}"))?;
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

    fn start(&mut self, activity: &str) -> Staged<()> {
        let toolchain = self.result.toolchain;
        self.transcript
            .line(&format!("--- {activity} ({toolchain})"))?;
        self.activity = Some(self.bench.progress.start(activity));
        Ok(())
    }

    fn finish(&mut self, ok: bool, detail: &str) {
        if let Some(activity) = self.activity.take() {
            activity.finish(ok, text::plain(detail));
        }
    }

    /// Runs a stage's job, and returns its exit status. A job with `inputs` may be adopted.
    async fn run(&mut self, stage: Stage, job: &Job) -> Staged<i32> {
        let running = async {
            match job.inputs {
                Some(_) => self.bench.run(job).await,
                None => self.bench.run_once(job).await,
            }
        };
        let outcome = self.transcript.follow(&job.log, running).await??;
        self.result.jobs.push(JobRecord {
            stage,
            seconds: (outcome.wall_time.as_secs_f64() * 100.0).round() / 100.0,
            peak_memory: outcome.peak_memory,
        });
        for warning in outcome.warnings {
            if !self.result.warnings.contains(&warning) {
                self.result.warnings.push(warning);
            }
        }
        if let End::Exited(status @ (129 | 130 | 137 | 143)) = outcome.end {
            if stage < Stage::Expect {
                remove_jobs(self.bench, &self.request.work).await?;
                return Err(Error::Stopped(stage, status - 128).into());
            }
            // Other people's commands may end themselves like this, but then that is on record.
            let jobs = self.bench.runner.own_jobs().await?;
            if !(jobs.iter()).any(|it| it.name == job.name && it.exit_status().is_some()) {
                return Err(Error::Stopped(stage, status - 128).into());
            }
        }
        if let End::Exited(status) = outcome.end {
            return Ok(status);
        }
        if let (End::TimedOut, Some(limit)) = (&outcome.end, job.timeout) {
            let cause = format!(
                "the solve took more than runner.solve_timeout_seconds, {} s",
                limit.as_secs_f64()
            );
            return Err(self.stated(stage, Category::Concretization, &cause));
        }
        let limit = job
            .limits
            .memory
            .map(|limit| format!(" (the limit is {limit})"));
        let cause = format!(
            "the kernel killed a process for lack of memory{}",
            limit.unwrap_or_default()
        );
        Err(self.stated(stage, Category::OutOfMemory, &cause))
    }

    /// A failure whose cause is in these logs.
    fn diagnosed(stage: Stage, logs: &[PathBuf]) -> Halt {
        Self::failed(stage, diagnosis::diagnose(logs))
    }

    /// A failure whose cause the controller knows. The stage's log is the context.
    fn stated(&self, stage: Stage, category: Category, cause: &str) -> Halt {
        let job = stage.max(Stage::Solve).to_string();
        let log: Vec<_> = Some(self.request.work.log(&job))
            .filter(|log| log.exists())
            .into_iter()
            .collect();
        let diagnosis = diagnosis::diagnose(&log).map(|found| found.stated(category, cause));
        Self::failed(stage, diagnosis)
    }

    fn failed(stage: Stage, diagnosis: files::Result<Diagnosis>) -> Halt {
        match diagnosis {
            Ok(diagnosis) => Halt::Failed(Box::new(Failure { stage, diagnosis })),
            Err(error) => error.into(),
        }
    }

    /// Reads a file that a stage's script left, if it got that far.
    fn report<T: DeserializeOwned>(&self, stage: Stage, name: &str) -> Result<Option<T>> {
        let folder = self.request.work.stage(&stage.to_string());
        scripts::report(&folder, name, stage, REPORT_LIMIT)
    }
}

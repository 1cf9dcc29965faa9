//! Runs the phases in order. The first failure ends a verification, and a pass needs them all.
//!
//! `concretize`, `install` and `inspect` have directories of their own. The three phases that use
//! what was installed are here: the package's own tests, the user's expectations and a script.

mod expect;
pub mod own_tests;
pub mod script;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::concretize::effects::Comparison;
use super::concretize::graph::Graph;
use super::concretize::{self, Target};
use super::install::inputs::Inputs;
use super::install::ledger::Ledger;
use super::phase::{Halt, PhaseResult, Run};
use super::toolchain::detect;
use super::toolchain::externals::Tools;
use super::{
    Builder, Check, Error, Preview, Result, Spec, Verification, WorkDir, inspect, install,
};
use crate::files;

/// How often a verification is begun before inputs that keep changing become an error.
const TRIES: u32 = 3;

/// What to verify, and where.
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
    pub comparison: Option<Comparison<'a>>,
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

/// Verifies a spec with one toolchain. A build or script that an earlier process left running
/// from the same inputs is adopted. The caller removes the jobs once it has saved the result.
pub async fn verify(builder: &Builder, request: &Request<'_>) -> Result<Verification> {
    let mut tries = 1;
    loop {
        let (mut run, mut changed) = (begin(builder, request).await?, None);
        let ended = Box::pin(all_phases(&mut run, request, &mut changed)).await;
        let verification = run.end(ended)?;
        let Some(path) = changed else {
            return Ok(verification);
        };
        tracing::debug!(path = %path.display(), tries, "an input changed, so the result is void");
        builder.remove_jobs(&request.work).await?;
        if tries == TRIES {
            return Err(Error::Restless { path, times: tries });
        }
        let note = format!("{} changed meanwhile; verifying again", path.display());
        builder.progress.note(note);
        tries += 1;
    }
}

/// `changed` gets an input that was written meanwhile, and so voids a pass or a failure.
async fn all_phases(
    run: &mut Run<'_>,
    request: &Request<'_>,
    changed: &mut Option<PathBuf>,
) -> PhaseResult<()> {
    let began = SystemTime::now();
    let graph = concretize::run(run, &request.concretization()).await?;
    (run.result.checks).extend([Check::Recipe, Check::Concretization]);

    let inputs = Inputs::take(run.builder, &graph, began).await?;
    let rebuild_root = request.extras.rebuild || request.extras.test;
    let mut ledger = Ledger::lock(run.builder, &graph, &inputs, rebuild_root).await?;
    install::build::salvage(run, &mut ledger).await?;

    let ended = install_and_use(run, request, &ledger).await;
    if !matches!(ended, Err(Halt::Fault(_))) {
        *changed = inputs.changed().await?;
    }
    ended
}

/// The phases after the concretization, under the ledger's locks.
async fn install_and_use(
    run: &mut Run<'_>,
    request: &Request<'_>,
    ledger: &Ledger<'_>,
) -> PhaseResult<()> {
    let order = install::build::Order {
        build_local_source: request.build_local_source,
        test: request.extras.test,
        jobs: request.jobs,
    };
    if let Err(halt) = install::build::run(run, ledger, &order).await {
        return inspect::phase::blame(run, ledger, request.jobs, halt).await;
    }
    inspect::phase::run(run, ledger, request.jobs).await?;
    if ledger.inputs.changed().await?.is_some() {
        return Ok(());
    }
    if ledger.stale().next().is_some() {
        ledger.record(ledger.graph.root()).await?;
    }
    if request.extras.test {
        own_tests::run(run, ledger).await?;
    }
    expect::run(run, ledger, request.expect_files, request.expect_commands).await?;
    if let Some(script) = &request.script {
        script::run(run, ledger, script).await?;
    }
    inspect::phase::again(run, ledger).await
}

/// Checks and concretizes only, which builds nothing and proves nothing.
pub async fn preview(builder: &Builder, request: &Request<'_>) -> Result<Preview> {
    let mut run = begin(builder, request).await?;
    let ended = concretize::run(&mut run, &request.concretization()).await;
    let failure = run.end(ended.map(drop))?.failure;
    builder.remove_jobs(&request.work).await?;
    Ok(Preview::read(&request.work, failure)?)
}

/// Installs and inspects a graph that was concretized earlier, and perhaps on another host. The
/// caller removes the jobs.
pub async fn concretized(
    builder: &Builder,
    request: &Request<'_>,
    graph: &Graph,
    spec_file: &str,
) -> Result<Verification> {
    files::write(&request.work.spec_file(), spec_file)?;
    let inputs = Inputs::take(builder, graph, SystemTime::now()).await?;
    let ledger = Ledger::lock(builder, graph, &inputs, false).await?;
    // The spec file names its externals itself.
    let mut run = request.run(builder, Tools::default())?;
    let ended = Box::pin(install_and_use(&mut run, request, &ledger)).await;
    run.end(ended)
}

async fn begin<'a>(builder: &'a Builder, request: &'a Request<'_>) -> Result<Run<'a>> {
    let tools = detect::tools(builder, request.spec.name(), &request.work).await?;
    Ok(request.run(builder, tools)?)
}

impl Request<'_> {
    fn run<'a>(&'a self, builder: &'a Builder, tools: Tools) -> files::Result<Run<'a>> {
        Run::new(builder, self.spec, &self.work, &self.transcript, tools)
    }

    fn concretization(&self) -> concretize::Order<'_> {
        concretize::Order {
            recipe: self.recipe,
            dirs: self.dirs,
            build_local_source: self.build_local_source,
            test: self.extras.test,
            name_conflicts: self.extras.name_conflicts,
            target: self.extras.target,
            comparison: self.comparison,
        }
    }
}

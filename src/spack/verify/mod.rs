//! Runs the phases in order. The first failure ends a verification, and a pass needs them all.
//!
//! `concretize`, `install` and `inspect` have directories of their own. The three phases that use
//! what was installed are here: the package's own tests, the user's expectations and a script.

mod blame;
mod expect;
mod hints;
pub mod own_tests;
pub mod script;

use std::path::PathBuf;
use std::time::SystemTime;

use super::build_cache::pack;
use super::concretize;
use super::concretize::graph::Graph;
use super::install::inputs::Inputs;
use super::install::ledger::Ledger;
use super::phase::{Halt, PhaseResult, Run};
use super::toolchain::detect;
use super::toolchain::externals::Tools;
use super::{
    Builder, Check, Error, Preview, Request, Result, Until, Verification, inspect, install,
};
use crate::files;

/// How often a verification is begun before inputs that keep changing become an error.
const TRIES: u32 = 3;

/// Verifies a spec with one toolchain. A build or script that an earlier process left running
/// from the same inputs is adopted. The caller removes the jobs once it has saved the result.
pub async fn verify(builder: &Builder, request: &Request<'_>) -> Result<Verification> {
    let mut tries = 1;
    loop {
        let (mut run, mut changed) = (begin(builder, request).await?, None);
        let ended = Box::pin(all_phases(&mut run, &mut changed)).await;
        let verification = end(run, ended)?;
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

/// Runs every phase once. `changed` gets an input that was written meanwhile, voiding the result.
async fn all_phases(run: &mut Run<'_>, changed: &mut Option<PathBuf>) -> PhaseResult<()> {
    let began = SystemTime::now();
    let graph = concretize::run(run).await?;
    (run.result.checks).extend([Check::Recipe, Check::Concretization]);
    if run.request.extras.until == Some(Until::Concretize) {
        run.result.unbuilt = Some(graph.summary());
        return Ok(());
    }

    let inputs = Inputs::take(run.builder, &graph, began).await?;
    let rebuild_root = run.request.extras.rebuild || run.request.extras.test;
    let mut ledger = Ledger::lock(run.builder, &graph, &inputs, rebuild_root).await?;
    install::build::salvage(run, &mut ledger).await?;

    let ended = install_and_use(run, &ledger).await;
    let ended = ended.map_err(|halt| inspect::gpu::excuse(run, &graph, halt));
    if !matches!(ended, Err(Halt::Fault(_))) {
        *changed = inputs.changed().await?;
    }
    if ended.is_ok() && changed.is_none() {
        Box::pin(pack::run(run, &ledger)).await?;
    }
    ended
}

/// The phases after the concretization, under the ledger's locks.
async fn install_and_use(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    let ended = Box::pin(later_phases(run, ledger)).await;
    ended.map_err(|halt| hints::fit(halt, ledger.graph, &run.builder.layout))
}

async fn later_phases(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    if let Err(halt) = install::build::run(run, ledger).await {
        return Box::pin(inspect::phase::blame(run, ledger, halt)).await;
    }
    inspect::phase::run(run, ledger).await?;
    inspect::gpu::disclaim(run, ledger.graph);
    if ledger.inputs.changed().await?.is_some() {
        return Ok(());
    }
    if ledger.stale().next().is_some() {
        ledger.record(ledger.graph.root()).await?;
    }
    own_tests::run(run, ledger).await?;
    expect::run(run, ledger).await?;
    script::run(run, ledger).await?;
    inspect::phase::again(run, ledger).await
}

/// Checks and concretizes only, which builds nothing and proves nothing.
pub async fn preview(builder: &Builder, request: &Request<'_>) -> Result<Preview> {
    let mut run = Box::pin(begin(builder, request)).await?;
    let ended = Box::pin(concretize::run(&mut run)).await;
    let failure = end(run, ended.map(drop))?.failure;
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
    let mut run = Run::new(builder, request, Tools::default())?;
    let ended = Box::pin(install_and_use(&mut run, &ledger)).await;
    end(run, ended)
}

async fn begin<'a>(builder: &'a Builder, request: &'a Request<'a>) -> Result<Run<'a>> {
    let tools = detect::tools(builder, &request.goals(), &request.work).await;
    let tools = tools.map_err(|error| blame::naming_spack(error, &builder.layout.project))?;
    Run::new(builder, request, tools)
}

fn end(mut run: Run<'_>, ended: PhaseResult<()>) -> Result<Verification> {
    let project = &run.builder.layout.project;
    run.result.spack_version = project.spack_version().map(str::to_owned);
    run.end(ended.map_err(|halt| blame::spack_or_recipe(halt, project)))
}

//! The build phase: installs the stale nodes of the spec file, or adopts the job that is doing so.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::binaries::Offers;
use super::broken;
use super::cluster_cache::ClusterCache;
use super::failed_build::FailedBuild;
use super::fetch::{self, Source};
use super::ledger::Ledger;
use super::origins::{Examination, Finding};
use super::steps;
use crate::diagnosis::{Category, Diagnosis, diagnose_packages};
use crate::files::{self, Digest, background, untrusted, watch};
use crate::runner::{Access, Job, Network};
use crate::spack::concretize::graph::Node;
use crate::spack::phase::{Halt, PhaseResult, Run};
use crate::spack::{Builder, Check, DagHash, Error, Phase, Result, Role, WorkDir};
use crate::text;

const PHASE: Phase = Phase::Build;
const ACTIVITY: &str = "build";
/// How `build.py` exits if it built nothing, for want of sources.
const NO_SOURCES: i32 = 75;
/// How long an interrupt waits for the digests of finished dependencies.
const GRACE: Duration = Duration::from_millis(400);

/// What `build.py` is to do.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    /// The nodes to install, whatever Spack's database says of them.
    rebuild: Vec<DagHash>,
    /// The nodes whose prefixes the controller has put in place, which the database is to list.
    taken: Vec<DagHash>,
    /// Those of either kind that may not come from a binary cache.
    from_source: Vec<DagHash>,
    local_source: Option<PathBuf>,
    jobs: usize,
    test: bool,
    may_download: bool,
    /// For a proof, which has fetched them all and can write none.
    has_sources: bool,
}

/// Examines the sources, and builds what the ledger does not vouch for.
pub async fn run(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    run.result.checks.insert(Check::Build);
    run.start(ACTIVITY)?;
    // Even when nothing is to be built, since a record of a build says nothing of a URL.
    let mut sources = Examination::of(run.builder, run.work, &run.scripts)?;
    sources.tell_apart(ledger.graph);
    let is_built = ledger.stale().next().is_none();
    if is_built {
        sources.do_without_archive(ledger.graph.root());
    }
    accept(run, sources.before_the_build().await?)?;
    let detail = if is_built {
        "already built from the same inputs".into()
    } else {
        let installed = install(run, ledger).await;
        // A wrong source is the cause of whatever else went wrong.
        if !matches!(installed, Err(Halt::Fault(_)))
            && let Some(finding) = sources.after_the_build().await?
        {
            accept(run, finding)?;
        }
        installed?;
        format!("built {}", summary(&run.result.built))
    };
    let cached = (ledger.graph.installable()).filter(|node| ledger.is_from_binary_cache(node));
    run.result.from_binary_cache = cached.map(Node::to_string).collect();
    run.finish(true, &detail);
    Ok(())
}

fn accept(run: &mut Run<'_>, finding: Finding) -> PhaseResult<()> {
    for warning in finding.map_err(|found| Halt::failed(PHASE, *found))? {
        run.warn(warning);
    }
    Ok(())
}

/// Keeps the finished dependencies of a build that was interrupted or killed, unless that build can
/// be adopted.
pub async fn salvage(run: &Run<'_>, ledger: &mut Ledger<'_>) -> Result<()> {
    if !ledger.leftovers()?.is_empty() && !can_adopt(run, ledger).await? {
        run.builder.remove_jobs(run.work).await?;
        ledger.take_over_leftovers().await?;
    }
    Ok(())
}

async fn can_adopt(run: &Run<'_>, ledger: &Ledger<'_>) -> Result<bool> {
    let job = job(run, ledger)?;
    let is_claimed = ledger.is_claimed_by(claim(run, ledger));
    let can_adopt = is_claimed && run.builder.runner.can_adopt(&job).await?;
    tracing::debug!(
        job = job.name,
        is_claimed,
        can_adopt,
        "looked for a build to adopt"
    );
    Ok(can_adopt)
}

/// The build's name on the records. The stamps keep one that read an undone edit from adoption.
fn claim(run: &Run<'_>, ledger: &Ledger<'_>) -> Digest {
    let (inputs, root) = (ledger.inputs, ledger.graph.root());
    let name = run.work.job_name(PHASE.key());
    let identity = Digest::of([run.builder.runner.owner(), &name]);
    Digest::of([
        identity,
        ledger.inputs_and_caches(root),
        inputs.stamps_of(root),
    ])
}

async fn install(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    let (builder, job) = (run.builder, job(run, ledger)?);
    let dependencies = ledger.stale_dependencies();
    let mut shared = ClusterCache::of(builder, ledger);
    shared.wait_for_turn().await?;
    // None of them could be kept, and the verification is repeated in any case.
    if let Some(path) = ledger.inputs.changed_for(&dependencies).await? {
        let cause = format!("{} changed before the build", path.display());
        return Err(run.stated(PHASE, Category::Unknown, &cause));
    }
    if let Some(found) = broken::known(run, ledger)? {
        return Err(Halt::failed(PHASE, found));
    }
    let attempt = async {
        if can_adopt(run, ledger).await? {
            let note = "adopting the build that an earlier run started";
            builder.progress.note(note);
        } else {
            prepare(run, ledger, &mut shared).await?;
        }
        let dir = run.work.phase(PHASE.key());
        let running = async |builder: &Builder| run.job_with(builder, PHASE, &job).await;
        let building = steps::during(builder, dir, ACTIVITY, running);
        Result::Ok(shared.give_during(building).await)
    };
    let watched = ledger.inputs.contents_for(&dependencies);
    let grace = CancellationToken::new();
    let _end_its_timer = grace.clone().drop_guard();
    let attempt = attempt.inspect(|_| background::cancel_after(&builder.cancel, GRACE, &grace));
    let (began, edits) = watch::during(watched, &grace, Box::pin(attempt)).await;
    let status = began?;

    // Dependencies can take hours, so they are kept whatever became of the rest. After a fault of
    // the runner the job may still be going, and its claims must stand.
    let mut built = ledger.finished()?;
    if !matches!(status, Err(Halt::Fault(Error::Runner(_)))) {
        ledger.record_dependencies(edits.as_ref(), &grace).await?;
    }
    built.retain(|node| !ledger.is_from_binary_cache(node) && !shared.taken.contains(node));
    run.result.built = built.iter().map(ToString::to_string).collect();

    let offers = Offers::announce(run, ledger)?;
    if matches!(status, Ok(NO_SOURCES))
        && let Some(gaps) = run.report::<Vec<Source>>(PHASE, fetch::REPORT)?
    {
        // A resume must try them again, and not adopt this job.
        builder.remove_jobs(run.work).await?;
        return Err(without_sources(run, ledger, &gaps));
    }
    if matches!(status, Ok(1..) | Err(Halt::Failed(_))) {
        FailedBuild::save(
            builder,
            run.request.spec,
            &run.work.phase(PHASE.key()),
            &job,
        )?;
    }
    if status? != 0 {
        let own = keep_failure_logs(run.work, ledger)?;
        let found = diagnose_packages(&own, &[job.log])?;
        if let Err(error) = offers.rule_out(&found, ledger) {
            builder.remove_jobs(run.work).await?;
            return Err(error.into());
        }
        if !builder.layout.is_sealed && is_late_outage(&found, ledger) {
            builder.remove_jobs(run.work).await?;
            return Err(fetch::lost(&found).into());
        }
        shared.mark_failed(|node| found.package.as_ref() == Some(&node.name));
        shared.mark_failed(|node| own.iter().any(|(name, _)| *name == node.name));
        broken::record(run, ledger, &own, &found)?;
        return Err(Halt::failed(PHASE, found));
    }
    if let Some(node) = ledger.settle()? {
        let cause = format!("Spack reported success, but did not install {node}");
        return Err(run.stated(PHASE, Category::Install, &cause));
    }
    Ok(())
}

/// The failure or the error of a build that did not begin, since it lacks these sources.
fn without_sources(run: &mut Run<'_>, ledger: &Ledger<'_>, gaps: &[Source]) -> Halt {
    let is_own =
        |gap: &Source| (ledger.stale()).any(|it| it.hash == gap.node && it.needs_source_build);
    let blamed = fetch::blame(gaps, is_own);
    tracing::debug!(
        gaps = gaps.len(),
        is_recipes = blamed.is_some(),
        "sources are lacking"
    );
    let Some((source, (category, cause))) = blamed else {
        run.finish(
            false,
            &format!("lacks {}", text::count(gaps.len(), "source")),
        );
        return fetch::unobtainable(gaps, run.builder.layout.backend).into();
    };
    for other in gaps.iter().filter(|it| !std::ptr::eq(*it, source)) {
        run.warn(format!("also lacking: {}", other.line()));
    }
    let package = Some(fetch::shown(&source.package));
    (run.stated(PHASE, category, &cause)).amended(|it| it.package = package)
}

/// Whether the install itself could not fetch the source of a recipe that nobody is working on, as
/// when a binary cache fails to give what it lists.
fn is_late_outage(found: &Diagnosis, ledger: &Ledger<'_>) -> bool {
    let is_it = |node: &Node| found.package.as_ref() == Some(&node.name);
    found.category == Category::Fetch
        && found.cause.contains("All fetchers failed")
        && (ledger.stale()).any(|node| is_it(node) && !node.needs_source_build)
}

fn job(run: &Run<'_>, ledger: &Ledger<'_>) -> Result<Job> {
    let (layout, scripts) = (&run.builder.layout, &run.scripts);
    let mut job = super::job(run, ledger, Role::Build, PHASE)?;
    job.inputs = Some(ledger.inputs.of(ledger.graph.root()));
    if layout.is_sealed {
        let store = layout.seen(&layout.store).display().to_string();
        let check = scripts.path("isolation.py");
        job.argv = vec!["python3".into(), "-I".into(), check, store];
    }
    (job.argv).extend(scripts.spack_python("build.py", [scripts.path("build.json")]));
    // Spack writes into a source that it builds in place.
    for node in ledger.graph.nodes() {
        let source = node.dev_path.as_ref().and_then(|it| layout.built_from(it));
        for mount in job.mounts.iter_mut().filter(|it| Some(&**it) == source) {
            mount.access = Access::Overlay;
        }
    }
    Ok(job)
}

/// Clears away the last build and the stale nodes, and writes the request.
async fn prepare(run: &Run<'_>, ledger: &Ledger<'_>, shared: &mut ClusterCache<'_>) -> Result<()> {
    let (builder, layout, work) = (run.builder, &run.builder.layout, run.work);
    builder.remove_jobs(work).await?;
    FailedBuild::forget(&layout.project.cache, &work.phase(PHASE.key()))?;
    work.clear(PHASE.key())?;
    layout.link_stages(work)?;
    ledger.claim(claim(run, ledger)).await?;
    shared.take().await?;
    for source in (ledger.stale()).filter_map(|it| layout.built_from(it.dev_path.as_ref()?)) {
        layout.refresh_build_dir(source, &builder.cancel).await?;
    }
    let from_source = ledger.stale().filter(|node| node.needs_source_build);
    let rebuild = ledger.stale().filter(|node| !shared.taken.contains(node));
    let request = Request {
        rebuild: rebuild.map(|node| node.hash.clone()).collect(),
        taken: shared.taken.iter().map(|node| node.hash.clone()).collect(),
        from_source: from_source.map(|node| node.hash.clone()).collect(),
        local_source: (run.request.build_local_source).then(|| layout.build_dir(&layout.source)),
        jobs: run.request.jobs,
        test: run.request.extras.test,
        may_download: layout.project.network != Network::None,
        has_sources: layout.is_sealed,
    };
    run.scripts.request("build.json", &request).map(drop)
}

/// Copies the failed nodes' logs beside the others, and returns those that show a cause.
fn keep_failure_logs(work: &WorkDir, ledger: &Ledger<'_>) -> files::Result<Vec<(String, PathBuf)>> {
    let mut telling = Vec::new();
    for node in ledger.stale() {
        for kind in ["build", "test", "configure"] {
            let left = format!("failure/{}/{kind}.log", node.name);
            let copy = work.log(&format!("{}-{kind}", node.name));
            // A configure log is full of probes that are meant to fail.
            if untrusted::copy(&work.phase(PHASE.key()), left, &copy)? && kind != "configure" {
                telling.push((node.name.clone(), copy));
            }
        }
    }
    Ok(telling)
}

/// Names what was built: the root, which is last, and how many others.
fn summary(built: &[String]) -> String {
    match built {
        [] => "nothing".into(),
        [root] => root.clone(),
        [dependency, root] => format!("{root} and {dependency}"),
        [dependencies @ .., root] => format!("{root} and {} dependencies", dependencies.len()),
    }
}

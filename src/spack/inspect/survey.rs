//! The job that surveys prefixes, and the surveys of dependencies that are kept for next time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::Survey;
use crate::diagnosis::Category;
use crate::files::{self, Digest};
use crate::runner::Network;
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::install::ledger::Ledger;
use crate::spack::phase::{PhaseResult, Run, last_line};
use crate::spack::{DagHash, Layout, Phase, Role, install, scripts};

const PHASE: Phase = Phase::Inspect;

/// What `survey.py` is to do.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    nodes: Vec<NodeToSurvey>,
    /// The command that answers what only Spack knows.
    spack: Vec<String>,
    /// The store, if the script itself has to keep programs from writing to it.
    confine: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
struct NodeToSurvey {
    name: String,
    hash: DagHash,
    prefix: PathBuf,
    store: PathBuf,
    externals: BTreeMap<String, UsedExternal>,
    /// Try every program and module, and not a sample.
    is_thorough: bool,
    /// List the C and C++ files that the binaries were made of.
    c_sources: bool,
    jobs: usize,
}

#[derive(Serialize, JsonSchema)]
struct UsedExternal {
    hash: DagHash,
    prefix: PathBuf,
    /// It is needed at run time, and not only as a compiler.
    is_linked: bool,
}

/// Surveys these nodes, in their order. A dependency's survey is kept until it is rebuilt.
pub(super) async fn of<'a>(
    run: &mut Run<'_>,
    ledger: &Ledger<'_>,
    nodes: Vec<&'a Node>,
) -> PhaseResult<Vec<(&'a Node, Survey)>> {
    let builder = run.builder;
    let store = Digest::of([builder.store.dir.as_os_str().as_encoded_bytes()]);
    let scripts = scripts::inspection_digest();
    let key = |node| Digest::of([ledger.inputs.of(node), store, scripts]);
    let kept = |node| builder.layout.metadata.survey(key(node));

    let (mut surveys, mut new) = (BTreeMap::new(), Vec::new());
    for &node in &nodes {
        let may_reuse = !node.needs_source_build && !ledger.is_stale(node);
        let survey = may_reuse.then(|| files::load(&kept(node)).ok()?).flatten();
        tracing::debug!(%node, is_reused = survey.is_some(), "survey");
        match survey {
            Some(survey) => drop(surveys.insert(node.hash.clone(), survey)),
            None => new.push(node),
        }
    }
    if !new.is_empty() {
        surveys.append(&mut run_job(run, ledger, &new).await?);
    }
    let mut found = Vec::new();
    for node in nodes {
        let Some(survey) = surveys.remove(&node.hash) else {
            let cause = format!("the prefix of {node} was not surveyed");
            return Err(run.stated(PHASE, Category::Install, &cause));
        };
        if node != ledger.graph.root() && new.contains(&node) {
            files::save(&kept(node), &survey)?;
        }
        found.push((node, survey));
    }
    Ok(found)
}

async fn run_job(
    run: &mut Run<'_>,
    ledger: &Ledger<'_>,
    nodes: &[&Node],
) -> PhaseResult<BTreeMap<DagHash, Survey>> {
    let layout = &run.builder.layout;
    run.work.clear(PHASE.key())?;
    let mut job = install::job(run, ledger, Role::Use, PHASE)?;
    let is_isolated = layout.backend.isolates();
    if is_isolated {
        job.network = Network::None;
    }
    let nodes = nodes.iter();
    let request = Request {
        nodes: (nodes.map(|it| describe(layout, ledger.graph, it, run.request.jobs))).collect(),
        spack: run.scripts.spack_python("inspection/loaded.py", []),
        confine: (!is_isolated).then(|| layout.seen(&layout.store)),
    };
    let python = job.env.get("SPACK_AGENT_PYTHON");
    job.argv = vec![
        python.map_or("python3", String::as_str).into(),
        "-IB".into(),
        run.scripts.path("inspection/survey.py"),
        run.scripts.request("survey.json", &request)?,
    ];
    let status = run.job(PHASE, &job).await?;
    if let (0, Some(surveys)) = (status, run.report(PHASE, "survey.json")?) {
        return Ok(surveys);
    }
    let cause = format!("the prefix cannot be read: {}", last_line(&job)?);
    Err(run.stated(PHASE, Category::Install, &cause))
}

fn describe(layout: &Layout, graph: &Graph, node: &Node, jobs: usize) -> NodeToSurvey {
    let compilers = graph.compilers_of(node).map(|(_, it)| (it, false));
    let needed = graph.run_time_of(node).into_iter().map(|it| (it, true));
    let externals = compilers.chain(needed).filter_map(|(it, is_linked)| {
        let external = UsedExternal {
            hash: it.hash.clone(),
            prefix: it.external_prefix.clone()?,
            is_linked,
        };
        Some((it.name.clone(), external))
    });
    // Fortran may be the system compiler's in any toolchain, so there its mark alone tells nothing.
    let has_fortran = graph.compilers_of(node).any(|(it, _)| it == "fortran");
    NodeToSurvey {
        name: node.name.clone(),
        hash: node.hash.clone(),
        prefix: node.prefix_in(layout),
        store: layout.seen(&layout.store),
        externals: externals.collect(),
        is_thorough: node.needs_source_build,
        c_sources: has_fortran && !layout.toolchain.is_system(),
        jobs: jobs.max(2),
    }
}

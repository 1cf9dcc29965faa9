//! The check and the concretization, which share a job because each must load the same recipes.

pub mod effects;
pub mod graph;
pub mod outline;
pub mod preview;
pub mod spec_file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::phase::{Halt, PhaseResult, Run};
use super::result::Conflict;
use super::toolchain::scopes;
use super::{DagHash, Error, Phase, Result, Role, WorkDir, scripts};
use crate::diagnosis::{self, Category};
use crate::files::{self, untrusted};
use crate::git::upstream::Upstream;
use crate::runner::{Access, Job, Mount};
use crate::text;
use effects::{Comparison, Concretized, Effects};
use graph::{Graph, NodeReport};

const PHASE: Phase = Phase::Concretize;
const ACTIVITY: &str = "check and concretize";
/// Parts the check's output from the concretization's.
const HEADING: &str = "==> Concretizing";

/// What is to be checked, and how the spec is to be concretized.
pub struct Order<'a> {
    pub recipe: &'a Path,
    /// The recipe directories that are linted and audited. Their packages are built from source.
    pub dirs: &'a [PathBuf],
    pub build_local_source: bool,
    /// Include the root's test dependencies.
    pub test: bool,
    pub name_conflicts: bool,
    pub target: Target,
    pub comparison: Option<Comparison<'a>>,
}

/// The processor to concretize for, where the spec names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    #[default]
    Host,
    /// The host's family, such as `x86_64`, so that other hosts can run what is built.
    Generic,
}

/// An [`Order`] as `concretize.py` gets it, with the paths that its job sees.
#[derive(Serialize, JsonSchema)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent options"
)]
pub struct Request {
    spec: String,
    name: String,
    recipe: PathBuf,
    dirs: Vec<PathBuf>,
    checkout: PathBuf,
    /// Each edited directory, and the one with its earlier state. Empty unless they are compared.
    earlier: BTreeMap<PathBuf, PathBuf>,
    local_source: Option<PathBuf>,
    wrapper: Option<Wrapper>,
    /// Hide from the concretizer what only a build of an external would need.
    prune: bool,
    test: bool,
    name_conflicts: bool,
    generic: bool,
    heading: &'static str,
}

/// The checkout of `compiler-wrapper`, which stands in for an archive that cannot be had.
#[derive(Serialize, JsonSchema)]
struct Wrapper {
    version: &'static str,
    path: PathBuf,
    may_download: bool,
}

/// How far `concretize.py` got, and what it found.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Report {
    checked: bool,
    objection: Option<FailedCheck>,
    conflict: Option<Conflict>,
    /// Empty unless the spec was concretized.
    pub nodes: BTreeMap<DagHash, NodeReport>,
    effects: Vec<Effects>,
}

#[derive(Deserialize, JsonSchema)]
struct FailedCheck {
    #[schemars(with = "String")]
    category: Category,
    cause: String,
}

impl Report {
    /// `None` if Spack did not get as far as loading its settings.
    pub fn read(work: &WorkDir) -> Result<Option<Self>> {
        scripts::report(&work.phase(PHASE.key()), "report.json", PHASE)
    }
}

/// Checks the recipes and concretizes the spec. Later jobs find the result as the spec file.
pub async fn run(run: &mut Run<'_>, order: &Order<'_>) -> PhaseResult<Graph> {
    let (layout, work) = (&run.builder.layout, run.work);
    run.start(ACTIVITY)?;
    work.clear(PHASE.key())?;
    if let Err(other) = run.spec.allows(layout.toolchain) {
        let conflict = Conflict {
            reason: other.to_string(),
            with_compiler: true,
        };
        return Err(ruled_out(run, conflict));
    }
    let mut graph = keep_spec_file(work, ask_spack(run, order).await?)?;
    let edited = order.dirs.iter().map(|it| layout.seen_in_packages(it));
    graph.require_source_builds(&edited.collect::<Vec<_>>());

    let (root, count) = (graph.root(), graph.nodes().len());
    tracing::debug!(%root, hash = %root.hash, nodes = count, "concretized");
    run.result.dag_hash = Some(root.hash.clone());
    run.result.variants.clone_from(&root.variants);
    if let Some(cause) = graph.objection(run.spec.name(), layout.toolchain, &run.tools) {
        return Err(run.stated(PHASE, Category::Concretization, &cause));
    }
    if let Some(comparison) = order.comparison {
        compare(run, comparison)?;
    }
    run.result.compilers = graph.compiler_names();
    // So that a script which concretizes the spec again gets the same graph.
    run.scripts = scopes::write(layout, work, &run.tools, &graph.local_sources())?;
    run.finish(
        true,
        &format!("{root}/{}, {count} nodes", root.hash.short()),
    );
    Ok(graph)
}

/// Runs the job, and returns what it says of each node, unless the check or the concretizer failed.
async fn ask_spack(
    run: &mut Run<'_>,
    order: &Order<'_>,
) -> PhaseResult<BTreeMap<DagHash, NodeReport>> {
    let job = job(run, order)?;
    let status = run.job(PHASE, &job).await?;
    let Some(report) = Report::read(run.work)? else {
        let output = diagnosis::tail(&job.log, 2000)?;
        return Err(Error::Unusable { output }.into());
    };
    if let Some(FailedCheck { category, cause }) = report.objection {
        Err(run.stated(Phase::Check, category, &cause))
    } else if !report.checked {
        Err(Halt::diagnosed(Phase::Check, &[job.log]))
    } else if let Some(conflict) = report.conflict {
        Err(ruled_out(run, conflict))
    } else if status != 0 {
        Err(Halt::diagnosed(PHASE, &[job.log]))
    } else {
        Ok(report.nodes)
    }
}

fn job(run: &Run<'_>, order: &Order<'_>) -> Result<Job> {
    let layout = &run.builder.layout;
    let mut job = run.builder.job(Role::Concretize, PHASE.key(), run.work)?;
    job.activity = ACTIVITY.into();
    job.timeout = Some(layout.project.solve_timeout);

    let seen = |path: &PathBuf| layout.seen_in_packages(path);
    let mut earlier = BTreeMap::new();
    if let Some(comparison) = order.comparison {
        let mount = Mount::path(comparison.earlier, "/opt/earlier-recipes", Access::ReadOnly);
        let copy = |dir: &Path| (layout.seen(&mount)).join(dir.file_name().unwrap_or_default());
        earlier.extend(order.dirs.iter().map(|dir| (seen(dir), copy(dir))));
        job.mounts.push(mount);
    }
    let request = Request {
        spec: run.spec.to_string(),
        name: run.spec.name().to_owned(),
        recipe: layout.seen_in_packages(order.recipe),
        dirs: order.dirs.iter().map(seen).collect(),
        checkout: layout.seen(&layout.packages),
        earlier,
        local_source: (order.build_local_source).then(|| layout.build_dir(&layout.source)),
        wrapper: layout.wrapper.as_ref().map(|checkout| Wrapper {
            version: Upstream::CompilerWrapper.pin().trim_start_matches('v'),
            path: layout.build_dir(checkout),
            may_download: layout.project.is_online(),
        }),
        prune: !scopes::stock_concretizer(),
        test: order.test,
        name_conflicts: order.name_conflicts,
        generic: order.target == Target::Generic,
        heading: HEADING,
    };
    let request = run.scripts.request("concretize.json", &request)?;
    job.argv = run.scripts.spack_python("concretize.py", [request]);
    Ok(job)
}

/// Copies the spec file out of the reach of later jobs, and reads it.
fn keep_spec_file(work: &WorkDir, nodes: BTreeMap<DagHash, NodeReport>) -> Result<Graph> {
    let unusable = |reason: String| Error::report(PHASE, "spec.json", reason);
    let bytes = untrusted::read(&work.phase(PHASE.key()), "spec.json", scripts::REPORT_LIMIT)?;
    let bytes = bytes.ok_or_else(|| unusable("it was not written".into()))?;
    let file = serde_json::from_slice(&bytes).map_err(|error| unusable(error.to_string()))?;
    files::write(&work.spec_file(), bytes)?;
    Graph::new(file, nodes).map_err(unusable)
}

/// Fails if the caller objects to what the edited recipes would do.
fn compare(run: &Run<'_>, comparison: Comparison<'_>) -> PhaseResult<()> {
    let concretized = Concretized::read(run.work)?;
    let Some(cause) = concretized.and_then(|it| (comparison.objection)(run.result.toolchain, &it))
    else {
        return Ok(());
    };
    let hint = "take that edit back; agent.allow_weakening would let it through";
    let halt = run.stated(PHASE, Category::Verification, &cause);
    Err(halt.amended(|it| it.hint = Some(hint.into())))
}

/// The failure of a spec that a recipe declares impossible.
fn ruled_out(run: &mut Run<'_>, mut conflict: Conflict) -> Halt {
    conflict.reason = text::redact(&text::plain(&conflict.reason));
    let halt = run.stated(PHASE, Category::Concretization, &conflict.reason);
    run.result.conflict = Some(conflict);
    halt
}

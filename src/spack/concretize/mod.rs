//! The check and the concretization, which share a job because each must load the same recipes.

mod aim;
pub mod graph;
pub mod outline;
pub mod preview;
pub mod shape;
pub mod site;
pub mod spec_file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::effects::{Choice, Concretized, Effects};
use super::phase::request::Target;
use super::phase::{Halt, PhaseResult, Run};
use super::result::Conflict;
use super::toolchain::externals::Externals;
use super::toolchain::layout::READY_MADE_SCOPES;
use super::toolchain::scopes;
use super::{DagHash, Error, Phase, Result, Role, WorkDir, scripts};
use crate::diagnosis::Category;
use crate::files;
use crate::git::upstream::Upstream;
use crate::runner::{Access, Job, Mount};
use crate::text;
use graph::{Graph, NodeReport};
use spec_file::SpecFile;

const PHASE: Phase = Phase::Concretize;
const ACTIVITY: &str = "check and concretize";
/// Parts the check's output from the concretization's.
const HEADING: &str = "==> Concretizing";

/// The parameters of a node that no user chooses as a feature.
const NOT_FEATURES: &str =
    "patches dev_path generator commit cflags cppflags cxxflags fflags ldflags ldlibs";

/// What `concretize.py` is to do, with the paths that its job sees.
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
    /// The image's libraries, for a graph that only runs their programs.
    libraries: Externals,
    /// Give the concretizer only the directives that matter.
    narrow: bool,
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
    /// Reads the report in `work`. `None` if Spack did not get as far as loading its settings.
    pub fn read(work: &WorkDir) -> Result<Option<Self>> {
        scripts::report(&work.phase(PHASE.key()), "report.json", PHASE)
    }
}

impl Concretized {
    /// Reads what the concretization in `work` left. `None` if it did not succeed.
    pub fn read(work: &WorkDir) -> Result<Option<Self>> {
        let Some(report) = Report::read(work)?.filter(|it| !it.nodes.is_empty()) else {
            return Ok(None);
        };
        let file = scripts::report::<SpecFile>(&work.phase(PHASE.key()), "spec.json", PHASE)?;
        let root = file.and_then(|file| file.spec.nodes.into_iter().next());
        Ok(root.map(|root| {
            let (version, mut variants) = (root.version, root.parameters);
            variants.retain(|name, _| NOT_FEATURES.split(' ').all(|it| it != name));
            Self {
                choice: Choice { version, variants },
                effects: report.effects,
                files: report.nodes.into_values().flat_map(|it| it.files).collect(),
            }
        }))
    }
}

/// Checks the recipes and concretizes the spec. Later jobs find the result as the spec file.
pub async fn run(run: &mut Run<'_>) -> PhaseResult<Graph> {
    let (layout, work) = (&run.builder.layout, run.work);
    run.start(ACTIVITY)?;
    work.clear(PHASE.key())?;
    // A site or an environment may declare versions of the compiler that were not detected.
    let other = if layout.project.site.is_some() || run.request.root.is_some() {
        run.request.spec.allows(layout.toolchain).err()
    } else {
        run.tools.allow(run.request.spec, layout.toolchain).err()
    };
    if let Some(reason) = other.map(|it| it.to_string()).or(aim::skip(run)) {
        let conflict = Conflict {
            reason,
            with_compiler: true,
        };
        return Err(ruled_out(run, conflict));
    }
    site::check_trees(run)?;
    let mut graph = keep_spec_file(work, Box::pin(solve(run)).await?)?;
    graph.pad(&layout.padding());
    aim::hold(run)?;
    let edited = run
        .request
        .dirs
        .iter()
        .map(|it| layout.seen_in_packages(it));
    graph.require_source_builds(&edited.collect::<Vec<_>>());

    let (root, count) = (graph.root(), graph.nodes().len());
    tracing::debug!(%root, hash = %root.hash, nodes = count, "concretized");
    run.result.dag_hash = Some(root.hash.clone());
    run.result.variants.clone_from(&root.variants);
    if let Some(cause) = graph.objection(run.request.spec.name(), layout.toolchain, &run.tools) {
        return Err(run.stated(PHASE, Category::Concretization, &cause));
    }
    let is_its = |node: &&graph::Node| Some(node.name.as_str()) == run.request.uses;
    if let Some(used) = (graph.nodes().iter().find(is_its)).filter(|it| it.prefix.is_none()) {
        let fault = format!("{root} takes {used} as an external, so it would not try the recipe");
        return Err(Error::site(&fault, "leave that external out of the site's settings").into());
    }
    site::check(run, &graph)?;
    compare(run)?;
    run.result.compilers = graph.compiler_names();
    for node in graph.installable().filter(|node| *node != root) {
        if let Some(own) = run.tools.misfit(&node.name) {
            let note = format!("{own} does not fit this graph, so it has {node}");
            run.builder.progress.note(note);
        }
    }
    // So that a script which concretizes the spec again gets the same graph.
    let externals = graph.nodes().iter().filter(|node| node.prefix.is_none());
    run.tools.unlinked = externals.map(|node| node.name.clone()).collect();
    run.scripts = scopes::write(layout, work, &run.tools, &graph.local_sources())?;
    run.finish(
        true,
        &format!("{root}/{}, {count} nodes", root.hash.short()),
    );
    Ok(graph)
}

/// Asks Spack. If a ready-made external may be why that fails, a second try without them tells.
async fn solve(run: &mut Run<'_>) -> PhaseResult<BTreeMap<DagHash, NodeReport>> {
    let mut job = job(run)?;
    if let Some(scopes) = job.env.get_mut(READY_MADE_SCOPES) {
        *scopes = (run.builder.layout).ready_made_scopes(&run.request.goals());
    }
    let halt = match ask_spack(run, job.clone()).await {
        Ok(nodes) => return Ok(nodes),
        Err(halt) => site::blame(run, halt)?,
    };
    let suspects = site::suspects(run, &halt)?;
    if suspects.is_empty() {
        return Err(halt);
    }
    tracing::debug!(?suspects, "concretizing without the ready-made externals");
    run.result.conflict = None;
    run.builder.remove_jobs(run.work).await?;
    run.work.clear(PHASE.key())?;
    job.env.remove(READY_MADE_SCOPES);
    ask_spack(run, job).await?;
    Err(site::misfit(run, &suspects, halt))
}

/// Runs the job, and returns what it says of each node, unless the check or the concretizer failed.
async fn ask_spack(run: &mut Run<'_>, job: Job) -> PhaseResult<BTreeMap<DagHash, NodeReport>> {
    let status = run.job(PHASE, &job).await?;
    let Some(report) = Report::read(run.work)? else {
        return Err(Error::unusable(&job.log).into());
    };
    if let Some(FailedCheck { category, cause }) = report.objection {
        Err(run.stated(Phase::Check, category, &cause))
    } else if !report.checked {
        Err(Halt::diagnosed(Phase::Check, &[job.log]))
    } else if let Some(conflict) = report.conflict {
        Err(ruled_out(run, conflict))
    } else if status != 0 {
        (run.tools).check_languages(run.builder.layout.toolchain, &job.log)?;
        Err(Halt::diagnosed(PHASE, &[job.log]))
    } else {
        Ok(report.nodes)
    }
}

fn job(run: &Run<'_>) -> Result<Job> {
    let (layout, asked) = (&run.builder.layout, run.request);
    let mut job = run.builder.job(Role::Concretize, PHASE.key(), run.work)?;
    job.activity = ACTIVITY.into();
    job.timeout = Some(layout.project.solve_timeout);

    let seen = |path: &PathBuf| layout.seen_in_packages(path);
    let mut earlier = BTreeMap::new();
    if let Some(comparison) = asked.comparison {
        let mount = Mount::path(comparison.earlier, "/opt/earlier-recipes", Access::ReadOnly);
        let copy = |dir: &Path| (layout.seen(&mount)).join(dir.file_name().unwrap_or_default());
        earlier.extend(asked.dirs.iter().map(|dir| (seen(dir), copy(dir))));
        job.mounts.push(mount);
    }
    let request = Request {
        spec: asked.spec.to_string(),
        name: asked.spec.name().to_owned(),
        recipe: layout.seen_in_packages(asked.recipe),
        dirs: asked.dirs.iter().map(seen).collect(),
        checkout: layout.seen(&layout.packages),
        earlier,
        local_source: (asked.build_local_source).then(|| layout.build_dir(&layout.source)),
        wrapper: layout.wrapper.as_ref().map(|checkout| Wrapper {
            version: Upstream::CompilerWrapper.pin().trim_start_matches('v'),
            path: layout.build_dir(checkout),
            may_download: layout.project.is_online(),
        }),
        libraries: aim::libraries(run),
        narrow: !scopes::stock_concretizer(),
        test: asked.extras.test,
        name_conflicts: asked.extras.name_conflicts,
        generic: asked.extras.target == Target::Generic,
        heading: HEADING,
    };
    let request = run.scripts.request("concretize.json", &request)?;
    job.argv = run.scripts.spack_python("concretize.py", [request]);
    Ok(job)
}

/// Copies the spec file out of the reach of later jobs, and reads it.
fn keep_spec_file(work: &WorkDir, nodes: BTreeMap<DagHash, NodeReport>) -> Result<Graph> {
    let unusable = |reason: String| Error::report(PHASE, "spec.json", reason);
    let bytes = scripts::read(&work.phase(PHASE.key()), "spec.json")?;
    let bytes = bytes.ok_or_else(|| unusable("it was not written".into()))?;
    let file = serde_json::from_slice(&bytes).map_err(|error| unusable(error.to_string()))?;
    files::write(&work.spec_file(), bytes)?;
    Graph::new(file, nodes).map_err(unusable)
}

/// Fails if the caller objects to what the edited recipes would do.
fn compare(run: &Run<'_>) -> PhaseResult<()> {
    let Some(comparison) = run.request.comparison else {
        return Ok(());
    };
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

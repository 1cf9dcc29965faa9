//! Has Spack list an environment's roots for each toolchain, and concretize them together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::manifest::unusable;
use super::read::Environment;
use super::root::{Aim, Root, Scope, shown, write_scopes};
use crate::files::{Digest, written};
use crate::runner::{End, Toolchain};
use crate::spack::toolchain::externals::Externals;
use crate::spack::toolchain::{detect, scopes};
use crate::spack::{Builder, Error, Layout, Phase, Result, Role, Spec, WorkDir, scripts};
use crate::text;

const JOB: &str = "roots";
const LARGEST_LOCK: u64 = 256 << 20;

/// What `roots.py` is to work on, with the paths that its job sees.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    specs: Vec<Value>,
    definitions: Vec<Value>,
    locks: Vec<String>,
    /// The packages that the image offers as externals, and the environment does not.
    tools: Vec<String>,
    /// Those that it offers only where nothing links to them.
    libraries: Externals,
    narrow: bool,
    test: bool,
    may_concretize: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Report {
    problem: Option<String>,
    roots: Vec<RootReport>,
}

#[derive(Deserialize, JsonSchema)]
struct RootReport {
    spec: String,
    recipe: Option<PathBuf>,
    /// The settings of its group, and those that hold it to its graph.
    scopes: Vec<Scope>,
    /// A spec file's text.
    graph: Option<String>,
    is_locked: bool,
    skip: Option<String>,
    failure: Option<String>,
    notes: Vec<String>,
}

/// An environment's roots with each toolchain.
#[derive(Default)]
pub struct Roots {
    /// In the environment's order, and none twice.
    pub specs: Vec<Spec>,
    by_cell: HashMap<(Spec, Toolchain), Root>,
}

impl Roots {
    /// `None` if the toolchain has no such root, as when it chose another provider of a virtual.
    pub fn get(&self, spec: &Spec, toolchain: Toolchain) -> Option<&Root> {
        self.by_cell.get(&(spec.clone(), toolchain))
    }

    /// A root's recipe, which is the same with every toolchain. `None` if no repository has one.
    pub fn recipe(&self, spec: &Spec) -> Option<&Path> {
        let mut cells = self.by_cell.iter().filter(|((it, _), _)| it == spec);
        cells.next()?.1.recipe.as_deref()
    }

    /// A digest of all that decides what is built.
    pub fn digest(&self) -> Digest {
        let cell = |((spec, toolchain), root)| json!([spec, toolchain, root]).to_string();
        let cells = self
            .by_cell
            .iter()
            .map(|((spec, it), root)| ((spec, it), root));
        let mut cells: Vec<_> = cells.map(cell).collect();
        cells.sort();
        Digest::of(cells)
    }

    /// Adds the roots that the environment has with the builder's toolchain.
    pub async fn add(
        &mut self,
        from: &mut Environment,
        builder: &Builder,
        test: bool,
    ) -> Result<()> {
        let (layout, toolchain) = (&builder.layout, builder.layout.toolchain);
        let work = WorkDir::new(
            &layout.project.state_dir,
            &format!("environment-{toolchain}"),
        );
        let report = ask_spack(from, builder, &work, Some(test)).await;
        builder.remove_jobs(&work).await?;
        for found in report? {
            let spec = found.parsed(from)?;
            let root = found.into_root(&from.found.scopes, layout);
            tracing::debug!(%spec, %toolchain, recipe = ?root.recipe, "a root of the environment");
            if !self.specs.contains(&spec) {
                self.specs.push(spec.clone());
            }
            let first = self.by_cell.entry((spec.clone(), toolchain));
            if first.or_insert_with(|| root.clone()).scopes != root.scopes {
                let spec = text::markdown::code(spec.as_str());
                let warning = format!(
                    "only the first of the roots {spec} is verified; they differ in their \
                     build tools, flags or targets"
                );
                if !from.warnings.contains(&warning) {
                    from.warnings.push(warning);
                }
            }
        }
        Ok(())
    }
}

/// An environment's roots in its order, each with why this toolchain cannot build it, if so.
/// Nothing is concretized.
pub async fn listed(
    environment: &Environment,
    builder: &Builder,
) -> Result<Vec<(Spec, Option<String>)>> {
    let work = WorkDir::new(&builder.layout.project.state_dir, "environment-packages");
    let report = ask_spack(environment, builder, &work, None).await;
    builder.remove_jobs(&work).await?;
    let root = |it: RootReport| Ok((it.parsed(environment)?, it.skip.as_deref().map(shown)));
    report?.into_iter().map(root).collect()
}

impl RootReport {
    fn parsed(&self, environment: &Environment) -> Result<Spec> {
        let unreadable = |why| unusable(&environment.file, format!("{}: {why}", self.spec));
        self.spec.parse().map_err(unreadable)
    }

    fn into_root(self, shared: &[Scope], layout: &Layout) -> Root {
        let aim = match (self.skip, self.failure, self.graph) {
            (Some(reason), ..) => Aim::Skipped(shown(&reason)),
            (_, Some(reason), _) => Aim::Impossible(shown(&reason)),
            (.., Some(graph)) if self.is_locked => Aim::Locked(graph),
            (.., Some(graph)) => Aim::Shared(graph),
            (.., None) => Aim::Alone,
        };
        Root {
            recipe: self.recipe.and_then(|seen| layout.recipe_on_host(&seen)),
            scopes: [shared, &self.scopes].concat(),
            aim,
            notes: self.notes.iter().map(|it| shown(it)).collect(),
        }
    }
}

/// `test` says whether the roots are concretized with their tests, and `None` that they are not at
/// all.
async fn ask_spack(
    environment: &Environment,
    builder: &Builder,
    work: &WorkDir,
    test: Option<bool>,
) -> Result<Vec<RootReport>> {
    let (layout, found) = (&builder.layout, &environment.found);
    let tools = detect::tools(builder, &[], work).await?;
    let scripts = scopes::write(layout, work, &tools, &[])?;
    write_scopes(&found.scopes, &scripts)?;
    let mut locks = Vec::new();
    for (number, lock) in found.locks.iter().enumerate() {
        let name = format!("{number}.lock");
        scripts.put(&name, &written::bytes(lock, LARGEST_LOCK)?)?;
        locks.push(scripts.path(&name));
    }
    let request = Request {
        specs: found.specs.clone(),
        definitions: found.definitions.clone(),
        locks,
        tools: (tools
            .externals
            .keys()
            .filter(|it| !environment.declares(it))
            .cloned())
        .collect(),
        libraries: tools.offered_and_held_back().1,
        narrow: !scopes::stock_concretizer(),
        test: test == Some(true),
        may_concretize: test.is_some(),
    };
    let mut job = builder.job(Role::Concretize, JOB, work)?;
    work.clear(JOB)?;
    job.activity = format!("find the roots ({})", layout.toolchain);
    job.timeout = Some(layout.project.solve_timeout);
    job.argv = scripts.spack_python("roots.py", [scripts.request("roots.json", &request)?]);

    let activity = builder.progress.start(&job.activity);
    let end = builder.run_once(&job).await?.end;
    let report = scripts::report::<Report>(&work.phase(JOB), "roots.json", Phase::Concretize)?;
    let problem = match (report, end) {
        (
            Some(Report {
                problem: Some(problem),
                ..
            }),
            _,
        ) => problem,
        (Some(Report { roots, .. }), _) if roots.is_empty() => "it has no specs".into(),
        (Some(Report { roots, .. }), _) => {
            activity.finish(true, text::count(roots.len(), "root"));
            return Ok(roots);
        }
        (None, End::TimedOut) => "it took more than runner.solve_timeout_seconds".into(),
        (None, _) => return Err(Error::unusable(&job.log)),
    };
    activity.finish(false, "");
    Err(unusable(&environment.file, problem))
}

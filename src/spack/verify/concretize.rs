//! The check and the solve, which share a job because each must load the same recipes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::result::Conflict;
use super::{Halt, REPORT_LIMIT, Run, Staged, Target};
use crate::diagnosis::{self, Category};
use crate::files::{self, untrusted};
use crate::git::upstream::Upstream;
use crate::runner::{Access, Mount, Network};
use crate::spack::concretize::effects::Solved;
use crate::spack::concretize::graph::{DagHash, Graph, NodeReport};
use crate::spack::scripts::{Kit, stock_solver};
use crate::spack::{Error, Failure, Role, Stage, WorkFolder};
use crate::text;

/// Parts the check's output from the solve's.
const HEADING: &str = "==> Solving";
const OUTPUT_BUDGET: usize = 6000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    checked: bool,
    objection: Option<Objection>,
    conflict: Option<Conflict>,
    nodes: BTreeMap<DagHash, NodeReport>,
}

#[derive(Deserialize)]
struct Objection {
    category: Category,
    cause: String,
}

/// What a check and a solve printed, bounded and redacted.
#[derive(Debug, Default)]
pub struct Preview {
    pub check_output: String,
    pub solve_output: String,
    pub failure: Option<Failure>,
}

impl Preview {
    pub fn read(work: &WorkFolder, failure: Option<Failure>) -> files::Result<Self> {
        let bytes = match untrusted::read(&work.logs(), "solve.log", 16 << 20) {
            Err(files::Error::Refused { .. }) => None,
            read => read?,
        };
        let text = text::plain(&String::from_utf8_lossy(&bytes.unwrap_or_default()));
        let (check, solve) = text.split_once(HEADING).unwrap_or((&text, ""));
        Ok(Self {
            check_output: text::redact(check.trim()),
            solve_output: text::redact(solve.trim()),
            failure,
        })
    }

    /// The beginning of each output, which is where the root and the first objection are.
    pub fn bounded(mut self) -> Self {
        for text in [&mut self.check_output, &mut self.solve_output] {
            if text.len() > OUTPUT_BUDGET {
                text.truncate(text.floor_char_boundary(OUTPUT_BUDGET));
                text.push_str("\n[cut]");
            }
        }
        self
    }
}

impl Run<'_> {
    pub(super) async fn solve(&mut self) -> Staged<Graph> {
        let (layout, work) = (&self.bench.layout, &self.request.work);
        self.start("check and solve")?;
        work.clear("solve")?;
        if let Err(other) = self.request.spec.allows(layout.toolchain) {
            return Err(self.ruled_out(Conflict {
                reason: other.to_string(),
                with_compiler: true,
            }));
        }
        let mut job = self.bench.job(Role::Solve, "solve", work)?;
        job.activity = "check and solve".into();
        job.timeout = Some(layout.project.solve_timeout);
        job.mounts.extend(self.earlier_recipes());
        let request = self.kit.request("solve.json", &self.solve_request())?;
        job.argv = self.kit.spack_python("solve.py", [request]);
        let status = self.run(Stage::Solve, &job).await?;

        let Some::<Report>(report) = self.report(Stage::Solve, "report.json")? else {
            let output = diagnosis::tail(&job.log, 2000)?;
            return Err(Error::Unusable { output }.into());
        };
        if let Some(Objection { category, cause }) = report.objection {
            return Err(self.stated(Stage::Check, category, &cause));
        }
        if !report.checked {
            return Err(Self::diagnosed(Stage::Check, &[job.log]));
        }
        if let Some(conflict) = report.conflict {
            return Err(self.ruled_out(conflict));
        }
        if status != 0 {
            return Err(Self::diagnosed(Stage::Solve, &[job.log]));
        }

        let mut graph = self.keep_spec_file(report.nodes)?;
        let edited = self.request.folders.iter();
        graph.require_source_builds(
            &edited
                .map(|it| layout.seen_in_packages(it))
                .collect::<Vec<_>>(),
        );
        let root = graph.root();
        self.result.dag_hash = Some(root.hash.clone());
        self.result.variants.clone_from(&root.variants);
        if let Some(cause) =
            graph.objection(self.request.spec.name(), layout.toolchain, &self.tools)
        {
            return Err(self.stated(Stage::Solve, Category::Concretization, &cause));
        }
        self.compare()?;
        let named = |(language, compiler): (&str, _)| (language.to_owned(), format!("{compiler}"));
        self.result.compilers = graph.compilers_of(root).map(named).collect();
        self.kit = Kit::write(layout, work, &self.tools, Some(&graph))?;
        let (hash, count) = (root.hash.short(), graph.nodes().len());
        self.finish(true, &format!("{root}/{hash}, {count} nodes"));
        Ok(graph)
    }

    fn earlier_recipes(&self) -> Option<Mount> {
        let earlier = self.request.comparison?.earlier;
        Some(Mount::path(
            earlier,
            "/opt/earlier-recipes",
            Access::ReadOnly,
        ))
    }

    /// Stops before the build if the caller objects to what the edited recipes would do.
    fn compare(&self) -> Staged<()> {
        let Some(comparison) = self.request.comparison else {
            return Ok(());
        };
        let solved = Solved::read(&self.request.work)?;
        let Some(cause) = solved.and_then(|it| (comparison.objection)(self.result.toolchain, &it))
        else {
            return Ok(());
        };
        let mut halt = self.stated(Stage::Solve, Category::Verification, &cause);
        if let Halt::Failed(failure) = &mut halt {
            let hint = "take that edit back; agent.allow_weakening would let it through";
            failure.diagnosis.hint = Some(hint.into());
        }
        Err(halt)
    }

    fn ruled_out(&mut self, mut conflict: Conflict) -> Halt {
        conflict.reason = text::redact(&text::plain(&conflict.reason));
        let halt = self.stated(Stage::Solve, Category::Concretization, &conflict.reason);
        self.result.conflict = Some(conflict);
        halt
    }

    fn solve_request(&self) -> serde_json::Value {
        let (layout, request) = (&self.bench.layout, self.request);
        let seen = |path: &Path| layout.seen_in_packages(path);
        let wrapper = layout.wrapper.as_ref().map(|checkout| {
            json!({
                "version": Upstream::CompilerWrapper.pin().trim_start_matches('v'),
                "path": layout.build_folder(checkout),
                "may_download": layout.project.network != Network::None && !files::offline(),
            })
        });
        let earlier = self.earlier_recipes().map(|mount| {
            let copy = |folder: &Path| {
                layout
                    .seen(&mount)
                    .join(folder.file_name().unwrap_or_default())
            };
            let pairs = request.folders.iter().map(|it| (seen(it), copy(it)));
            pairs.collect::<BTreeMap<_, _>>()
        });
        json!({
            "earlier": earlier,
            "spec": request.spec,
            "name": request.spec.name(),
            "recipe": seen(request.recipe),
            "folders": request.folders.iter().map(|folder| seen(folder)).collect::<Vec<_>>(),
            "checkout": layout.seen(&layout.packages),
            "local_source": request.build_local_source.then(|| layout.build_folder(&layout.source)),
            "wrapper": wrapper,
            "prune": !stock_solver(),
            "test": request.extras.test,
            "name_conflicts": request.extras.name_conflicts,
            "generic": request.extras.target == Target::Generic,
            "heading": HEADING,
        })
    }

    /// Moves the spec file out of the reach of later jobs, and reads it.
    fn keep_spec_file(&self, nodes: BTreeMap<DagHash, NodeReport>) -> Result<Graph, Error> {
        let work = &self.request.work;
        let unusable = |reason: String| Error::Report {
            stage: Stage::Solve,
            file: "spec.json".into(),
            reason,
        };
        let bytes = untrusted::read(&work.stage("solve"), "spec.json", REPORT_LIMIT)?;
        let bytes = bytes.ok_or_else(|| unusable("it was not written".into()))?;
        let file = serde_json::from_slice(&bytes).map_err(|error| unusable(error.to_string()))?;
        files::write(&work.spec_file(), bytes)?;
        Graph::new(file, nodes).map_err(unusable)
    }
}

//! The check and the concretization, which share a job because each must load the same recipes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::{Halt, PhaseResult, REPORT_LIMIT, Run, Target};
use crate::diagnosis::{self, Category};
use crate::files::{self, untrusted};
use crate::git::upstream::Upstream;
use crate::runner::{Access, Mount, Network};
use crate::spack::concretize::effects::Concretized;
use crate::spack::concretize::graph::{DagHash, Graph, NodeReport};
use crate::spack::result::Conflict;
use crate::spack::scripts::{Scripts, stock_solver};
use crate::spack::{Error, Failure, Phase, Role, WorkDir};
use crate::text;

/// Parts the check's output from the concretization's.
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

/// What a check and a concretization printed, bounded and redacted.
#[derive(Debug, Default)]
pub struct Preview {
    pub check_output: String,
    pub concretizer_output: String,
    pub failure: Option<Failure>,
}

impl Preview {
    pub fn read(work: &WorkDir, failure: Option<Failure>) -> files::Result<Self> {
        let bytes = match untrusted::read(&work.logs(), "solve.log", 16 << 20) {
            Err(files::Error::Refused { .. }) => None,
            read => read?,
        };
        let text = text::plain(&String::from_utf8_lossy(&bytes.unwrap_or_default()));
        let (check, concretize) = text.split_once(HEADING).unwrap_or((&text, ""));
        Ok(Self {
            check_output: text::redact(check.trim()),
            concretizer_output: text::redact(concretize.trim()),
            failure,
        })
    }

    /// The beginning of each output, which is where the root and the first objection are.
    pub fn bounded(mut self) -> Self {
        for text in [&mut self.check_output, &mut self.concretizer_output] {
            if text.len() > OUTPUT_BUDGET {
                text.truncate(text.floor_char_boundary(OUTPUT_BUDGET));
                text.push_str("\n[cut]");
            }
        }
        self
    }
}

impl Run<'_> {
    pub(super) async fn concretize(&mut self) -> PhaseResult<Graph> {
        let (layout, work) = (&self.builder.layout, &self.request.work);
        self.start("check and concretize")?;
        work.clear("solve")?;
        if let Err(other) = self.request.spec.allows(layout.toolchain) {
            return Err(self.ruled_out(Conflict {
                reason: other.to_string(),
                with_compiler: true,
            }));
        }
        let mut job = self.builder.job(Role::Concretize, "solve", work)?;
        job.activity = "check and concretize".into();
        job.timeout = Some(layout.project.solve_timeout);
        job.mounts.extend(self.earlier_recipes());
        let request = self
            .scripts
            .request("solve.json", &self.concretize_request())?;
        job.argv = self.scripts.spack_python("solve.py", [request]);
        let status = self.run(Phase::Concretize, &job).await?;

        let Some::<Report>(report) = self.report(Phase::Concretize, "report.json")? else {
            let output = diagnosis::tail(&job.log, 2000)?;
            return Err(Error::Unusable { output }.into());
        };
        if let Some(Objection { category, cause }) = report.objection {
            return Err(self.stated(Phase::Check, category, &cause));
        }
        if !report.checked {
            return Err(Self::diagnosed(Phase::Check, &[job.log]));
        }
        if let Some(conflict) = report.conflict {
            return Err(self.ruled_out(conflict));
        }
        if status != 0 {
            return Err(Self::diagnosed(Phase::Concretize, &[job.log]));
        }

        let mut graph = self.keep_spec_file(report.nodes)?;
        let edited = self.request.dirs.iter();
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
            return Err(self.stated(Phase::Concretize, Category::Concretization, &cause));
        }
        self.compare()?;
        let named = |(language, compiler): (&str, _)| (language.to_owned(), format!("{compiler}"));
        self.result.compilers = graph.compilers_of(root).map(named).collect();
        self.scripts = Scripts::write(layout, work, &self.tools, Some(&graph))?;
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
    fn compare(&self) -> PhaseResult<()> {
        let Some(comparison) = self.request.comparison else {
            return Ok(());
        };
        let concretized = Concretized::read(&self.request.work)?;
        let Some(cause) =
            concretized.and_then(|it| (comparison.objection)(self.result.toolchain, &it))
        else {
            return Ok(());
        };
        let mut halt = self.stated(Phase::Concretize, Category::Verification, &cause);
        if let Halt::Failed(failure) = &mut halt {
            let hint = "take that edit back; agent.allow_weakening would let it through";
            failure.diagnosis.hint = Some(hint.into());
        }
        Err(halt)
    }

    fn ruled_out(&mut self, mut conflict: Conflict) -> Halt {
        conflict.reason = text::redact(&text::plain(&conflict.reason));
        let halt = self.stated(
            Phase::Concretize,
            Category::Concretization,
            &conflict.reason,
        );
        self.result.conflict = Some(conflict);
        halt
    }

    fn concretize_request(&self) -> serde_json::Value {
        let (layout, request) = (&self.builder.layout, self.request);
        let seen = |path: &Path| layout.seen_in_packages(path);
        let wrapper = layout.wrapper.as_ref().map(|checkout| {
            json!({
                "version": Upstream::CompilerWrapper.pin().trim_start_matches('v'),
                "path": layout.build_dir(checkout),
                "may_download": layout.project.network != Network::None && !files::offline(),
            })
        });
        let earlier = self.earlier_recipes().map(|mount| {
            let copy = |dir: &Path| {
                layout
                    .seen(&mount)
                    .join(dir.file_name().unwrap_or_default())
            };
            let pairs = request.dirs.iter().map(|it| (seen(it), copy(it)));
            pairs.collect::<BTreeMap<_, _>>()
        });
        json!({
            "earlier": earlier,
            "spec": request.spec,
            "name": request.spec.name(),
            "recipe": seen(request.recipe),
            "folders": request.dirs.iter().map(|dir| seen(dir)).collect::<Vec<_>>(),
            "checkout": layout.seen(&layout.packages),
            "local_source": request.build_local_source.then(|| layout.build_dir(&layout.source)),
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
            phase: Phase::Concretize,
            file: "spec.json".into(),
            reason,
        };
        let bytes = untrusted::read(&work.phase("solve"), "spec.json", REPORT_LIMIT)?;
        let bytes = bytes.ok_or_else(|| unusable("it was not written".into()))?;
        let file = serde_json::from_slice(&bytes).map_err(|error| unusable(error.to_string()))?;
        files::write(&work.spec_file(), bytes)?;
        Graph::new(file, nodes).map_err(unusable)
    }
}

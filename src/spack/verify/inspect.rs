//! The inspection of the root's prefix, and of the prefixes that it depends on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::usage::last_line;
use super::{Halt, PhaseResult, Run};
use crate::diagnosis::Category;
use crate::files::{self, Digest};
use crate::runner::{Backend, Network, Toolchain};
use crate::spack::concretize::graph::{DagHash, Graph, Node};
use crate::spack::inspect::{self, Findings, Objection, Promise, Survey, blame};
use crate::spack::install::inputs::Inputs;
use crate::spack::install::ledger::Ledger;
use crate::spack::{Check, Phase, Role, scripts};
use crate::text;

/// What the phases know about the nodes of one graph.
#[derive(Clone, Copy)]
pub(super) struct Installed<'a> {
    pub graph: &'a Graph,
    pub inputs: &'a Inputs,
    pub ledger: &'a Ledger<'a>,
}

impl Run<'_> {
    /// Inspects the root, what it needs at run time, and each recipe that is being edited.
    pub(super) async fn inspect(&mut self, installed: Installed<'_>) -> PhaseResult<()> {
        let (graph, root) = (installed.graph, installed.graph.root());
        self.start("inspect")?;
        let needed = graph.run_time_of(root);
        let is_needed = |node: &Node| needed.iter().any(|it| it.hash == node.hash);
        let nodes = graph
            .installable()
            .filter(|it| it.needs_source_build || (is_needed(it) && !it.is_plumbing()));
        let mut surveys = self.survey(installed, nodes.collect()).await?;
        let Some((_, survey)) = surveys.pop() else {
            return Ok(());
        };

        let store = self.builder.layout.seen(&self.builder.layout.store);
        let promise = self.promise(graph, root, &store);
        let origins = &survey.origins;
        self.result.producers = origins.producers.iter().map(|it| text::plain(it)).collect();
        if origins.is_by_another_compiler(&promise) {
            self.result.compilers.clear();
        }
        (self.result.compilers).retain(|_, compiler| origins.bears_out(compiler));
        self.result.checks.extend(survey.checks());
        self.result
            .checks
            .extend((!surveys.is_empty()).then_some(Check::Dependencies));

        let Findings {
            objections,
            mut warnings,
        } = inspect::judge(&survey, &promise);
        let own = objections.first();
        for (node, survey) in &surveys {
            let findings = inspect::judge(survey, &self.promise(graph, node, &store));
            let fault = if node.needs_source_build {
                findings.objections.first()
            } else {
                blame::fatal(&findings).or_else(|| blame::named(&findings, &own?.cause))
            };
            if let Some(fault) = fault {
                return Err(self.objected(fault, Some(node)));
            }
            let flaw = findings.objections.first();
            warnings.extend(flaw.map(|it| format!("in the dependency {node}: {}", it.cause)));
        }
        if let Some(objection) = own {
            for other in objections.iter().skip(1).take(20) {
                let cause = text::plain(&other.cause);
                self.transcript.line(&format!("also: {cause}"))?;
            }
            return Err(self.objected(objection, None));
        }
        self.finish(true, &survey.summary());
        for warning in warnings.iter().map(|it| text::redact(&text::plain(it))) {
            self.builder.progress.warn(&warning);
            self.result.warnings.push(warning);
        }
        Ok(())
    }

    /// Lays a failed build at the door of a dependency that was installed badly, if one was.
    pub(super) async fn blame(&mut self, installed: Installed<'_>, halt: Halt) -> PhaseResult<()> {
        let graph = installed.graph;
        let diagnosis = match &halt {
            Halt::Failed(it) if blame::is_possible(it.diagnosis.category) => &it.diagnosis,
            _ => return Err(halt),
        };
        let is_named = |node: &&Node| diagnosis.package.as_ref() == Some(&node.name);
        let failed = graph.installable().find(is_named).unwrap_or(graph.root());
        let finished = installed.ledger.finished()?;
        let unfinished = |node: &Node| {
            let is_it = |other: &Node| other.hash == node.hash;
            installed.ledger.stale().any(is_it) && !finished.iter().any(|it| is_it(it))
        };
        let direct = graph
            .nodes()
            .iter()
            .filter(|it| failed.dependencies.contains(&it.hash));
        let used: Vec<_> = direct
            .flat_map(|it| graph.run_time_of(it).into_iter().chain([it]))
            .collect();
        let is_suspect = |node: &&Node| {
            used.iter().any(|it| it.hash == node.hash) && !unfinished(node) && !node.is_plumbing()
        };
        let suspects = graph.installable().filter(is_suspect).collect();
        let surveys = match self.survey(installed, suspects).await {
            Err(Halt::Failed(_)) => return Err(halt),
            surveys => surveys?,
        };
        let store = self.builder.layout.seen(&self.builder.layout.store);
        for (node, survey) in surveys {
            let promise = self.promise(graph, node, &store);
            let findings = inspect::judge(&survey, &promise);
            let fault = blame::fatal(&findings).or(blame::named(&findings, &diagnosis.cause));
            let omission = || {
                blame::omission(&survey, &promise, diagnosis)
                    .filter(|_| failed.run_time.contains(&node.hash))
            };
            if let Some(fault) = fault.cloned().or_else(omission) {
                return Err(self.objected(&fault, Some(node)));
            }
        }
        Err(halt)
    }

    /// Surveys these nodes, in their order. A dependency's survey is kept until it is rebuilt.
    async fn survey<'a>(
        &mut self,
        installed: Installed<'a>,
        nodes: Vec<&'a Node>,
    ) -> PhaseResult<Vec<(&'a Node, Survey)>> {
        let mut surveys = BTreeMap::new();
        for node in nodes.iter().filter(|node| !node.needs_source_build) {
            if !installed.ledger.stale().any(|it| it.hash == node.hash) {
                let kept = files::load(&self.kept_survey(installed, node))
                    .ok()
                    .flatten();
                surveys.extend(kept.map(|survey| (node.hash.clone(), survey)));
            }
        }
        let mut new = nodes.clone();
        new.retain(|node| !surveys.contains_key(&node.hash));
        if !new.is_empty() {
            surveys.append(&mut self.run_survey(installed, &new).await?);
        }
        let mut found = Vec::new();
        for node in nodes {
            let Some(survey) = surveys.remove(&node.hash) else {
                let cause = format!("the prefix of {node} was not surveyed");
                return Err(self.stated(Phase::Inspect, Category::Install, &cause));
            };
            if node.hash != installed.graph.root().hash && new.iter().any(|it| it.hash == node.hash)
            {
                files::save(&self.kept_survey(installed, node), &survey)?;
            }
            found.push((node, survey));
        }
        Ok(found)
    }

    fn kept_survey(&self, installed: Installed<'_>, node: &Node) -> PathBuf {
        let store = Digest::of([self.builder.store.dir.as_os_str().as_encoded_bytes()]);
        let key = Digest::of([
            installed.inputs.of(node),
            store,
            scripts::inspection_digest(),
        ]);
        self.builder.layout.metadata.survey(key)
    }

    async fn run_survey(
        &mut self,
        installed: Installed<'_>,
        nodes: &[&Node],
    ) -> PhaseResult<BTreeMap<DagHash, Survey>> {
        let Installed { graph, ledger, .. } = installed;
        let layout = &self.builder.layout;
        self.request.work.clear("inspect")?;
        let mut job = self.job_on_spec(Role::Use, Phase::Inspect, graph, ledger)?;
        let is_contained = layout.backend == Backend::Podman;
        if is_contained {
            job.network = Network::None;
        }
        let request = json!({
            "nodes": nodes.iter().map(|node| self.order(graph, node)).collect::<Vec<_>>(),
            "spack": self.scripts.spack_python("inspection/loaded.py", []),
            "confine": (!is_contained).then(|| layout.seen(&layout.store)),
        });
        let python = job.env.get("SPACK_AGENT_PYTHON");
        job.argv = vec![
            python.map_or("python3", String::as_str).into(),
            "-IB".into(),
            self.scripts.path("inspection/survey.py"),
            self.scripts.request("survey.json", &request)?,
        ];
        let status = self.run(Phase::Inspect, &job).await?;
        if let (0, Some(surveys)) = (status, self.report(Phase::Inspect, "survey.json")?) {
            return Ok(surveys);
        }
        let cause = format!("the prefix cannot be read: {}", last_line(&job)?);
        Err(self.stated(Phase::Inspect, Category::Install, &cause))
    }

    /// What `survey.py` needs to know about a node.
    fn order(&self, graph: &Graph, node: &Node) -> Value {
        let layout = &self.builder.layout;
        let compilers = graph.compilers_of(node).map(|(_, it)| (it, false));
        let needed = graph.run_time_of(node).into_iter().map(|it| (it, true));
        let externals = compilers.chain(needed).filter_map(|(it, is_linked)| {
            let prefix = it.external_prefix.as_ref()?;
            Some((
                &it.name,
                json!({"hash": it.hash, "prefix": prefix, "is_linked": is_linked}),
            ))
        });
        // Fortran may be gcc's in any toolchain, so there gcc's mark alone tells nothing.
        let has_fortran = graph.compilers_of(node).any(|(it, _)| it == "fortran");
        json!({
            "name": node.name,
            "hash": node.hash,
            "prefix": self.prefix(node),
            "store": layout.seen(&layout.store),
            "externals": externals.collect::<BTreeMap<_, _>>(),
            "is_thorough": node.needs_source_build,
            "c_sources": has_fortran && layout.toolchain != Toolchain::Gcc,
            "jobs": self.request.jobs.max(2),
        })
    }

    fn promise<'a>(&self, graph: &'a Graph, node: &'a Node, store: &'a Path) -> Promise<'a> {
        let needed = graph.run_time_of(node).into_iter();
        let is_dependency = node.hash != graph.root().hash;
        Promise {
            toolchain: self.builder.layout.toolchain,
            name: &node.name,
            version: &node.version,
            languages: graph.compilers_of(node).map(|(it, _)| it).collect(),
            build_system: &node.build_system,
            is_bundle: node.build_system == "bundle"
                && (is_dependency || !node.dependencies.is_empty())
                && node.dev_path.is_none(),
            needs_source_build: node.needs_source_build,
            run_time: needed
                .map(|it| (it.name.as_str(), it.version.as_str()))
                .collect(),
            unresolved_libraries: &node.unresolved_libraries,
            store,
        }
    }

    fn objected(&self, objection: &Objection, dependency: Option<&Node>) -> Halt {
        let mut halt = self.stated(Phase::Inspect, objection.category, &objection.cause);
        if let Halt::Failed(failure) = &mut halt {
            let diagnosis = &mut failure.diagnosis;
            diagnosis.package = dependency.map(|node| node.name.clone());
            diagnosis.missing.clone_from(&objection.missing);
            if let Some(hint) = objection.hint {
                diagnosis.hint = Some(hint.to_owned());
            }
        }
        halt
    }
}

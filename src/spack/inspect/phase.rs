//! The inspect phase: judges the root's prefix, and the prefixes that it depends on.

use std::path::Path;

use super::{Findings, Objection, Promise, blame, gpu, judge, survey};
use crate::diagnosis::Category;
use crate::spack::concretize::graph::Node;
use crate::spack::install::ledger::Ledger;
use crate::spack::phase::{Halt, PhaseResult, Run};
use crate::spack::{Check, Phase};
use crate::text;

/// Inspects the root, what it needs at run time, and each recipe that is being edited.
pub async fn run(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    let (graph, root, layout) = (ledger.graph, ledger.graph.root(), &run.builder.layout);
    run.start("inspect")?;
    let needed = graph.run_time_of(root);
    let is_needed = |node: &Node| needed.contains(&node) && !node.is_plumbing();
    let nodes = (graph.installable()).filter(|it| it.needs_source_build || is_needed(it));
    let nodes = nodes.collect();
    let mut surveys = survey::of(run, ledger, nodes).await?;
    let Some((_, survey)) = surveys.pop() else {
        return Ok(());
    };

    let store = layout.seen(&layout.store);
    let (promised, marks) = (promise(run, ledger, root, &store), &survey.marks);
    let result = &mut run.result;
    result.producers = marks.producers.iter().map(|it| text::plain(it)).collect();
    let is_by_another = marks.is_by_another_compiler(&promised);
    (result.compilers).retain(|_, compiler| !is_by_another && marks.bears_out(compiler));
    result.checks.extend(survey.checks(&promised));
    (result.checks).extend((!surveys.is_empty()).then_some(Check::Dependencies));

    let Findings {
        objections,
        mut warnings,
    } = judge(&survey, &promised);
    let own = objections.first();
    for (node, survey) in &surveys {
        let findings = judge(survey, &promise(run, ledger, node, &store));
        let fault = if node.needs_source_build {
            findings.objections.first()
        } else {
            blame::fatal(&findings).or_else(|| blame::named(&findings, &own?.cause))
        };
        if let Some(fault) = fault {
            return Err(objected(run, fault, Some(node)));
        }
        let flaw = findings.objections.first();
        warnings.extend(flaw.map(|it| format!("in the dependency {node}: {}", it.cause)));
    }
    if let Some(objection) = own {
        let mut others = String::new();
        for other in objections.iter().skip(1).take(20) {
            let line = format!("also: {}", text::plain(&other.cause));
            run.transcript.line(&line)?;
            others.extend([&text::one_line(&line, 300), "\n"]);
        }
        // A planner can then mend them all before the next build.
        return Err(objected(run, objection, None).amended(|it| it.excerpt += &others));
    }
    run.finish(true, &survey.summary());
    for warning in warnings {
        run.warn(text::redact(&text::plain(&warning)));
    }
    Ok(())
}

/// Fails with `halt`, a failed build, or else with the badly installed dependency that explains it.
pub async fn blame(run: &mut Run<'_>, ledger: &Ledger<'_>, halt: Halt) -> PhaseResult<()> {
    let (graph, layout) = (ledger.graph, &run.builder.layout);
    let diagnosis = match &halt {
        Halt::Failed(it) if blame::is_possible(it.diagnosis.category) => &it.diagnosis,
        _ => return Err(halt),
    };
    let is_named = |node: &&Node| diagnosis.package.as_ref() == Some(&node.name);
    let failed = graph.installable().find(is_named).unwrap_or(graph.root());
    let mut used = Vec::new();
    for direct in (graph.nodes().iter()).filter(|it| failed.dependencies.contains(&it.hash)) {
        used.extend(graph.run_time_of(direct).into_iter().chain([direct]));
    }
    let finished = ledger.finished()?;
    let is_installed = |node| !ledger.is_stale(node) || finished.contains(&node);
    let mut suspects: Vec<_> = graph.installable().collect();
    suspects.retain(|node| used.contains(node) && is_installed(node) && !node.is_plumbing());
    let surveys = match survey::of(run, ledger, suspects).await {
        Err(Halt::Failed(_)) => return Err(halt),
        surveys => surveys?,
    };
    let store = layout.seen(&layout.store);
    for (node, survey) in surveys {
        let promise = promise(run, ledger, node, &store);
        let findings = judge(&survey, &promise);
        let fault = blame::fatal(&findings).or(blame::named(&findings, &diagnosis.cause));
        let omission = || {
            blame::omission(&survey, &promise, diagnosis)
                .filter(|_| failed.run_time.contains(&node.hash))
        };
        if let Some(fault) = fault.cloned().or_else(omission) {
            tracing::debug!(%failed, dependency = %node, "a dependency explains the failed build");
            return Err(objected(run, &fault, Some(node)));
        }
    }
    Err(halt)
}

/// Checks that the prefixes are still as recorded, where no overlay kept a command or a script from
/// changing them.
pub async fn again(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    let was_used = run.result.jobs.iter().any(|job| job.phase > Phase::Inspect);
    if run.builder.layout.backend.has_overlays() || !was_used {
        return Ok(());
    }
    run.start("inspect again")?;
    for node in ledger.graph.installable() {
        if !ledger.is_as_recorded(node).await? {
            let cause = format!("the prefix of {node} was changed after it had been built");
            return Err(run.stated(Phase::Inspect, Category::Install, &cause));
        }
    }
    run.finish(true, "unchanged");
    Ok(())
}

fn promise<'a>(run: &Run<'_>, ledger: &Ledger<'a>, node: &'a Node, store: &'a Path) -> Promise<'a> {
    let graph = ledger.graph;
    let needed = graph.run_time_of(node).into_iter();
    let toolchain = run.builder.layout.toolchain;
    let versioned = graph.compilers_of(node).find(|(language, _)| {
        let own = |language| toolchain.compiler(language, |_| true);
        // Fortran counts only where it is the same compiler's, and so has the same mark.
        (*language != "fortran" || own(language).0 == own("c").0)
            && own(language).versions().is_some()
    });
    Promise {
        toolchain,
        compiler_version: versioned.map(|(_, compiler)| &*compiler.version),
        name: &node.name,
        version: &node.version,
        languages: graph.compilers_of(node).map(|(it, _)| it).collect(),
        build_system: &node.build_system,
        is_bundle: node.build_system == "bundle"
            && (node != graph.root() || !node.dependencies.is_empty())
            && node.dev_path.is_none(),
        needs_source_build: node.needs_source_build,
        run_time: needed.map(|it| (&*it.name, &*it.version)).collect(),
        lacks_gpu: gpu::is_lacking(run, graph, node),
        unresolved_libraries: &node.unresolved_libraries,
        store,
    }
}

/// The failure for an objection to the root, or to a `dependency`.
fn objected(run: &Run<'_>, objection: &Objection, dependency: Option<&Node>) -> Halt {
    let halt = run.stated(Phase::Inspect, objection.category, &objection.cause);
    halt.amended(|diagnosis| {
        diagnosis.package = dependency.map(|node| node.name.clone());
        diagnosis.missing.clone_from(&objection.missing);
        diagnosis.hint = objection.hint.map(str::to_owned).or(diagnosis.hint.take());
    })
}

//! `prove`: makes an offline proof, or checks one.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::executor::Resumable;
use super::overwrite::Force;
use super::parsers::dir;
use super::selection::{self, Setup};
use super::{Exit, Report, Result, Selection, refusal};
use crate::context::Context;
use crate::files::archive::{self, Difference};
use crate::files::{self, At, HeldDir, Runs};
use crate::progress::Event;
use crate::runner::{Limits, Runner, slurm};
use crate::spack::proof::{self, Order, ProofRecord, Prover, Statement, Verdict};
use crate::spack::{Cluster, Project, Spec, Submission};

#[derive(Debug, Default, clap::Args)]
pub struct Request {
    /// What to build, such as zlib-ng@2.2
    #[arg(required_unless_present = "check")]
    pub spec: Option<Spec>,

    /// Where the proof goes; its log goes beside it [default: NAME-TOOLCHAIN.proof.json]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,

    /// Build twice, and list the files that differ
    #[arg(long)]
    pub twice: bool,

    /// Also write one archive with the proof, the sources, the image, Spack and the recipes
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,

    /// Check the digests of a proof or a bundle, and repeat its build
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["spec", "out", "twice", "bundle", "toolchain", "executor"])]
    pub check: Option<PathBuf>,

    /// Build the spec's own package from this directory, not from a download
    #[arg(long, value_name = "DIR", value_parser = dir)]
    pub source: Option<PathBuf>,

    #[command(flatten)]
    pub force: Force,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub executor: Resumable,
}

#[derive(Serialize)]
pub struct Verdicts {
    pub results: Vec<Verdict>,
}

impl Report for Verdicts {
    fn exit(&self) -> Exit {
        let is_host_fault =
            |it: &Verdict| matches!(it, Verdict::Failed(f) if f.category.is_host_fault());
        let is_met = |it: &_| matches!(it, Verdict::Proven { .. } | Verdict::Confirmed { .. });
        if self.results.iter().any(is_host_fault) {
            return Exit::CouldNotWork;
        }
        Exit::met_if(self.results.iter().all(is_met))
    }
}

/// Makes a proof with each toolchain, or checks one.
pub async fn prove(file: &Path, request: &Request, context: &Context) -> Result<Verdicts> {
    Prover::accepts(request.selection.settings(file)?.0.backend)?;
    if request.selection.build_cache.is_some() {
        let problem = "a proof builds every node from source, and so takes no --build-cache";
        return Err(refusal(problem, "leave the flag out"));
    }
    let (slurm, mut results) = (request.executor.slurm()?, Vec::new());
    if let Some(spec) = &request.spec {
        results = Box::pin(make(file, spec, request, slurm.as_ref(), context)).await?;
    } else if let Some(checked) = &request.check {
        results.push(Box::pin(check(file, checked, request, context)).await?);
    }
    Ok(Verdicts { results })
}

async fn make(
    file: &Path,
    spec: &Spec,
    request: &Request,
    slurm: Option<&slurm::Options>,
    context: &Context,
) -> Result<Vec<Verdict>> {
    let mut setup = set_up(file, spec, request, context).await?;
    let (toolchains, local_source) = (&setup.toolchains, request.source.is_some());
    let count = toolchains.len();
    if count > 1 && (request.out.is_some() || request.bundle.is_some()) {
        return Err(refusal(
            format!("--out and --bundle name one file each, and there are {count} toolchains"),
            "choose one with --toolchain, or leave both out for a proof of each",
        ));
    }
    let defaults = (toolchains.iter()).map(|it| proof::default_name(spec.name(), *it));
    let defaults: Vec<_> = (defaults.map(|name| [name.clone(), proof::log_of(&name)])).collect();
    let mut orders = Vec::new();
    for (&toolchain, default) in toolchains.iter().zip(&defaults) {
        spec.allows(toolchain)?;
        let out = request.out.as_ref().unwrap_or(&default[0]);
        let mut targets = vec![out.clone(), proof::log_of(out)];
        targets.extend(request.bundle.clone());
        check_outside_inputs(&targets, default, &setup.project)?;
        check_targets(targets)?;
        orders.push(Order {
            spec: spec.clone(),
            toolchain,
            local_source,
            twice: request.twice,
            out: out.clone(),
            bundle: request.bundle.clone(),
        });
    }

    (orders.iter()).try_for_each(|order| request.force.check_proof(order))?;
    let prover = prover(&setup.runner, &setup.dir, setup.project.limits, context);
    let mut record = ProofRecord::begin(&setup.dir, spec.to_string(), orders.len())?;
    let mut results = Vec::new();
    if let Some(options) = slurm {
        let here = std::env::current_dir().at("find", ".")?;
        let files = [Some(&here), request.out.as_ref(), request.bundle.as_ref()];
        let files = files.map(|path| path.map(|path| path.to_string_lossy()));
        let names = defaults.iter().flatten().filter_map(|name| name.to_str());
        let names: Vec<_> = names.collect();
        let twice = request.twice;
        let submission = Submission {
            options,
            resume: request.executor.resume,
            identity: json!(["prove", spec, toolchains, local_source, twice, files]),
            results_in_source: local_source.then_some(&names[..]),
        };
        let cluster = Cluster::open(&mut setup.project, &setup.runner, &submission).await?;
        for verdict in prover.prove_on(&cluster, &orders).await? {
            results.push(record.keep(verdict)?);
        }
    } else {
        for order in &orders {
            let heading = format!("{spec} with {}", order.toolchain);
            context.progress.emit(Event::Section(heading));
            results.push(record.keep(prover.prove(&setup.project, order).await?)?);
        }
    }
    Ok(results)
}

/// Checks the digests of a proof or a bundle, and repeats its build.
async fn check(
    file: &Path,
    checked: &Path,
    request: &Request,
    context: &Context,
) -> Result<Verdict> {
    let begin = |dir: &HeldDir| ProofRecord::begin(dir, checked.display().to_string(), 1);
    let is_bundle = archive::is_archive(checked)?;
    tracing::debug!(checked = %checked.display(), is_bundle, "checking a proof");
    Ok(if is_bundle {
        let (settings, _) = request.selection.settings(file)?;
        let dir = Runs::create(&context.cache, "prove")?;
        let runner = selection::start_runner(&settings, &dir, context).await?;
        let prover = prover(&runner, &dir, settings.limits, context);
        begin(&dir)?.keep(prover.check_bundle(checked).await?)?
    } else {
        match Statement::read(checked)? {
            Ok(proof) => {
                let setup = set_up(file, proof.spec(), request, context).await?;
                let prover = prover(&setup.runner, &setup.dir, setup.project.limits, context);
                begin(&setup.dir)?.keep(prover.check(&setup.project, &proof, checked).await?)?
            }
            Err(why) => {
                let differences = vec![Difference::new(checked.display().to_string(), why)];
                let dir = Runs::create(&context.cache, "prove")?;
                begin(&dir)?.keep(Verdict::Altered { differences })?
            }
        }
    })
}

async fn set_up(file: &Path, spec: &Spec, request: &Request, context: &Context) -> Result<Setup> {
    let setup = request
        .selection
        .resolve(file, Some(spec), "prove", context);
    let mut setup = setup.await?;
    if let Some(source) = &request.source {
        setup.project.source.clone_from(source);
    }
    Ok(setup)
}

fn prover<'a>(
    runner: &'a Runner,
    dir: &'a HeldDir,
    limits: Limits,
    context: &'a Context,
) -> Prover<'a> {
    Prover {
        runner,
        dir: dir.path(),
        limits,
        progress: &context.progress,
        cancel: &context.cancel,
    }
}

/// Refuses a result among the inputs, since writing it would alter them and spoil the proof.
/// A local source is digested without the files that have a name in `left_out`.
fn check_outside_inputs(
    targets: &[PathBuf],
    left_out: &[PathBuf],
    project: &Project,
) -> Result<()> {
    for path in targets {
        let is_left_out = left_out.iter().any(|name| path.ends_with(name));
        let place = if files::is_within(path, &project.repository.packages_dir()) {
            "among the recipes"
        } else if files::is_within(path, &project.source) && !is_left_out {
            "in the source"
        } else {
            continue;
        };
        let path = path.display();
        return Err(refusal(
            format!("cannot write {path}: it would be {place}, which the proof digests"),
            "name a file elsewhere with --out or --bundle",
        ));
    }
    Ok(())
}

/// Finds out before a long build that its results could not be written.
fn check_targets(targets: Vec<PathBuf>) -> Result<()> {
    let mut seen = Vec::new();
    for path in targets {
        let whole = std::path::absolute(&path).at("write", &path)?;
        let reason = if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            "it is there already, and is not a regular file"
        } else if seen.contains(&whole) {
            "the proof, its log and the bundle each need a file of their own"
        } else {
            Statement::refuse_to_replace(&path)?;
            let dir = whole.parent().unwrap_or(&whole);
            files::create_dir(dir)?;
            tempfile::tempfile_in(dir).at("write", &path)?;
            seen.push(whole);
            continue;
        };
        let problem = format!("cannot write {}: {reason}", path.display());
        return Err(refusal(problem, "name another file"));
    }
    Ok(())
}

//! `prove`: makes an offline proof, or checks one.

mod summary;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::executor::Resumable;
use super::output::{self, Output};
use super::selection::{self, Selection, Setup};
use super::{Exit, Result};
use crate::context::Context;
use crate::files::Runs;
use crate::files::archive::{self, Difference};
use crate::files::{self, At};
use crate::progress::Event;
use crate::runner::{Limits, Runner, slurm};
use crate::spack::proof::{self, Order, ProofRecord, Prover, Statement, Verdict};
use crate::spack::{Cluster, Project, Spec, Submission};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to build, such as zlib-ng@2.2
    #[arg(required_unless_present = "check")]
    spec: Option<Spec>,

    /// Where the proof goes; its log goes beside it [default: NAME-TOOLCHAIN.proof.json]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Build twice, and list the files that differ
    #[arg(long)]
    twice: bool,

    /// Also write one archive with the proof, the sources, the image, Spack and the recipes
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,

    /// Check the digests of a proof or a bundle, and repeat its build
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["spec", "out", "twice", "bundle", "toolchain", "executor"])]
    check: Option<PathBuf>,

    /// Build the spec's own package from this directory, not from a download
    #[arg(long, value_name = "DIR", value_parser = selection::dir)]
    source: Option<PathBuf>,

    #[command(flatten)]
    force: super::overwrite::Force,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    executor: Resumable,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum Error {
    #[error("--out and --bundle name one file each, and there are {0} toolchains")]
    #[diagnostic(help("choose one with --toolchain, or leave both out for a proof of each"))]
    Several(usize),
    #[error("cannot write {}: {reason}", path.display())]
    #[diagnostic(help("name another file"))]
    Target { path: PathBuf, reason: &'static str },
    #[error("cannot write {}: it would be {place}, which the proof digests", path.display())]
    #[diagnostic(help("name a file elsewhere with --out or --bundle"))]
    AmongInputs { path: PathBuf, place: &'static str },
}

pub async fn run(file: &Path, args: &Args, output: Output, context: &Context) -> Result<Exit> {
    Prover::accepts(args.selection.settings(file)?.0.backend)?;
    let slurm = args.executor.slurm()?;
    let mut verdicts = Vec::new();
    if let Some(spec) = &args.spec {
        verdicts = prove(file, spec, args, slurm.as_ref(), context).await?;
    } else if let Some(checked) = &args.check {
        verdicts.push(check(file, checked, args, context).await?);
    }
    output::eprint("\n");
    output.report(&json!({"results": verdicts}), || {
        verdicts.iter().map(summary::describe).collect()
    });
    let is_host_fault =
        |it: &Verdict| matches!(it, Verdict::Failed(f) if f.category.is_host_fault());
    let is_met = |it: &Verdict| matches!(it, Verdict::Proven { .. } | Verdict::Confirmed { .. });
    Ok(if verdicts.iter().any(is_host_fault) {
        Exit::CouldNotWork
    } else if verdicts.iter().all(is_met) {
        Exit::Met
    } else {
        Exit::NotMet
    })
}

async fn prove(
    file: &Path,
    spec: &Spec,
    args: &Args,
    slurm: Option<&slurm::Options>,
    context: &Context,
) -> Result<Vec<Verdict>> {
    let mut setup = set_up(file, spec, args, context).await?;
    let toolchains = &setup.toolchains;
    if toolchains.len() > 1 && (args.out.is_some() || args.bundle.is_some()) {
        return Err(Error::Several(toolchains.len()).into());
    }
    let defaults = toolchains
        .iter()
        .map(|it| proof::default_name(spec.name(), *it));
    let defaults: Vec<_> = defaults
        .map(|name| [name.clone(), proof::log_of(&name)])
        .collect();
    let mut orders = Vec::new();
    for (&toolchain, default) in toolchains.iter().zip(&defaults) {
        spec.allows(toolchain)?;
        let out = args.out.as_ref().unwrap_or(&default[0]);
        let mut targets = vec![out.clone(), proof::log_of(out)];
        targets.extend(args.bundle.clone());
        check_outside_inputs(&targets, default, &setup.project)?;
        check_targets(targets)?;
        orders.push(Order {
            spec,
            toolchain,
            local_source: args.source.is_some(),
            twice: args.twice,
            out,
            bundle: args.bundle.as_deref(),
        });
    }

    (orders.iter()).try_for_each(|order| args.force.spare_proof(order))?;
    let prover = prover(&setup.runner, &setup.dir, setup.project.limits, context);
    let mut record = ProofRecord::begin(&setup.dir, spec.to_string(), orders.len())?;
    if let Some(options) = slurm {
        let here = std::env::current_dir().at("find", ".")?;
        let files = [Some(&here), args.out.as_ref(), args.bundle.as_ref()];
        let files = files.map(|path| path.map(|path| path.to_string_lossy()));
        let results = defaults.iter().flatten().filter_map(|name| name.to_str());
        let results: Vec<_> = results.collect();
        let local_source = args.source.is_some();
        let submission = Submission {
            options,
            resume: args.executor.resume,
            identity: json!(["prove", spec, toolchains, local_source, args.twice, files]),
            results_in_source: local_source.then_some(&results[..]),
        };
        let cluster = Cluster::open(&mut setup.project, &setup.runner, &submission).await?;
        let verdicts = prover.prove_on(&cluster, &orders).await?.into_iter();
        return verdicts.map(|verdict| Ok(record.keep(verdict)?)).collect();
    }
    let mut verdicts = Vec::new();
    for order in &orders {
        let heading = format!("{spec} with {}", order.toolchain);
        context.progress.emit(Event::Section(heading));
        verdicts.push(record.keep(prover.prove(&setup.project, order).await?)?);
    }
    Ok(verdicts)
}

async fn check(file: &Path, checked: &Path, args: &Args, context: &Context) -> Result<Verdict> {
    if archive::is_archive(checked)? {
        let (settings, _) = args.selection.settings(file)?;
        let dir = Runs::create(&context.cache, "prove")?;
        let runner = selection::start_runner(&settings, &dir, context).await?;
        let prover = prover(&runner, &dir, settings.limits, context);
        let mut record = ProofRecord::begin(&dir, checked.display().to_string(), 1)?;
        return Ok(record.keep(prover.check_bundle(checked).await?)?);
    }
    let proof = match Statement::read(checked)? {
        Ok(proof) => proof,
        Err(why) => {
            let differences = vec![Difference::new(checked.display().to_string(), why)];
            let dir = Runs::create(&context.cache, "prove")?;
            let mut record = ProofRecord::begin(&dir, checked.display().to_string(), 1)?;
            return Ok(record.keep(Verdict::Altered { differences })?);
        }
    };
    let setup = set_up(file, proof.spec(), args, context).await?;
    let prover = prover(&setup.runner, &setup.dir, setup.project.limits, context);
    let mut record = ProofRecord::begin(&setup.dir, checked.display().to_string(), 1)?;
    Ok(record.keep(prover.check(&setup.project, &proof, checked).await?)?)
}

async fn set_up(file: &Path, spec: &Spec, args: &Args, context: &Context) -> Result<Setup> {
    let setup = args.selection.resolve(file, Some(spec), "prove", context);
    let mut setup = setup.await?;
    if let Some(source) = &args.source {
        setup.project.source.clone_from(source);
    }
    Ok(setup)
}

fn prover<'a>(
    runner: &'a Runner,
    dir: &'a crate::files::HeldDir,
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

/// A result among the inputs would alter them, and its proof could never be checked.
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
        let path = path.clone();
        return Err(Error::AmongInputs { path, place }.into());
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
        return Err(Error::Target { path, reason }.into());
    }
    Ok(())
}

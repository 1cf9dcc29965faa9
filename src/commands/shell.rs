//! `shell`: the stage of a failed build, in the same image and with the same environment.

use std::io::{self, IsTerminal};
use std::path::Path;

use super::parsers::AnyToolchain;
use super::{Error, Exit, Result, refusal};
use crate::config::{self, project};
use crate::context::Context;
use crate::files::{At, Runs};
use crate::runner::{Backend, Toolchain};
use crate::spack::FailedBuild;

#[derive(Debug, clap::Args)]
pub struct Request {
    /// The package that was asked for [default: that of the latest failure]
    name: Option<String>,

    /// The toolchain that it failed with
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = AnyToolchain)]
    toolchain: Option<Toolchain>,

    /// Run this there, in place of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

/// Enters the latest matching failure of a command that was given in this directory. The shell
/// has this process's standard streams.
pub async fn shell(
    file: &Path,
    backend: Option<Backend>,
    request: &Request,
    context: &Context,
) -> Result<Exit> {
    let here = std::env::current_dir().at("find", ".")?;
    let session = config::state_dir(file).canonicalize().ok();
    let mut builds = FailedBuild::all(&context.cache);
    builds.retain(|build| build.directory == here || Some(&build.owner) == session.as_ref());
    let is_wanted = |build: &&FailedBuild| {
        (request.name.as_ref())
            .is_none_or(|it| it == build.spec.name() || it == build.spec.as_str())
            && request.toolchain.is_none_or(|it| it == build.toolchain)
            && backend.is_none_or(|it| it == build.backend)
    };
    let build = (builds.iter().find(is_wanted)).ok_or_else(|| not_among(&builds))?;
    tracing::debug!(owner = %build.owner.display(), candidates = builds.len(), "chose a failed build");
    let run = Runs::of_owner(&build.owner);
    let _visit = run.map(|run| run.visit()).transpose()?;

    let progress = &context.progress;
    progress.note(format!("the failed build of {}", label(build)));
    progress.note(format!("its stage is kept in {}", build.state.display()));
    if build.backend.isolates() {
        progress.note("changes to anything else are thrown away");
    } else {
        progress.warn(format!("the {} backend protects nothing", build.backend));
    }
    let runner = project::start_bare_runner(build.backend, &build.owner, context).await?;
    let status = runner.interact(&build.shell(&request.command)).await?;
    // A person's last command says nothing about the session as a whole.
    let is_by_hand = request.command.is_empty() && io::stdin().is_terminal();
    Ok(Exit::met_if(status == 0 || is_by_hand))
}

fn not_among(builds: &[FailedBuild]) -> Error {
    let mut labels: Vec<_> = builds.iter().map(label).collect();
    labels.sort();
    labels.dedup();
    if labels.is_empty() {
        return refusal(
            "no failed build is left from a command in this directory",
            "give `shell` where you gave `run` or `verify`; a failed check or concretization \
             leaves no stage",
        );
    }
    let hint = format!("these have: {}", labels.join(", "));
    refusal("no such build has failed here", hint)
}

fn label(build: &FailedBuild) -> String {
    let label = format!("{} with {}", build.spec, build.toolchain);
    if build.backend == Backend::default() || !build.backend.isolates() {
        return label;
    }
    format!("{label} under {}", build.backend)
}

//! `shell`: the stage of a failed build, in the same image and with the same environment.

use std::io::{self, IsTerminal};
use std::path::Path;

use super::{Exit, Result};
use crate::config::{self, project};
use crate::context::Context;
use crate::files::At;
use crate::files::Runs;
use crate::runner::{Backend, Toolchain};
use crate::spack::FailedBuild;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The package that was asked for [default: that of the latest failure]
    name: Option<String>,

    /// The toolchain that it failed with
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = super::selection::toolchain())]
    toolchain: Option<Toolchain>,

    /// Run this there, in place of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum Error {
    #[error("no failed build is left from a command in this directory")]
    #[diagnostic(help(
        "give `shell` where you gave `run` or `verify`; a failed check or concretization leaves no stage"
    ))]
    Nothing,
    #[error("no such build has failed here")]
    #[diagnostic(help("these have: {0}"))]
    NoMatch(String),
}

pub async fn run(file: &Path, args: &Args, context: &Context) -> Result<Exit> {
    let here = std::env::current_dir().at("find", ".")?;
    let session = config::state_dir(file).canonicalize().ok();
    let mut builds = FailedBuild::all(&context.cache);
    builds.retain(|build| build.directory == here || Some(&build.owner) == session.as_ref());
    let build = choose(&builds, args)?;
    let _visit = Runs::of_owner(&build.owner)
        .map(|it| it.visit())
        .transpose()?;

    let note = |text: String| context.progress.note(text);
    note(format!("the failed build of {}", label(build)));
    note(format!("its stage is kept in {}", build.state.display()));
    match build.backend {
        Backend::Podman => note("changes to anything else are thrown away".into()),
        Backend::Host => context.progress.warn("the host backend protects nothing"),
    }
    let runner = project::start_caretaker(build.backend, &build.owner, context).await?;
    let status = runner.interact(&build.shell(&args.command)).await?;
    // A person's last command says nothing about the session as a whole.
    let is_by_hand = args.command.is_empty() && io::stdin().is_terminal();
    Ok(if status == 0 || is_by_hand {
        Exit::Met
    } else {
        Exit::NotMet
    })
}

fn choose<'a>(
    builds: &'a [FailedBuild],
    args: &Args,
) -> std::result::Result<&'a FailedBuild, Error> {
    let is_wanted = |build: &&FailedBuild| {
        let names = [build.spec.name(), build.spec.as_str()];
        args.name.as_deref().is_none_or(|it| names.contains(&it))
            && args.toolchain.is_none_or(|it| it == build.toolchain)
    };
    builds.iter().find(is_wanted).ok_or_else(|| {
        let mut others: Vec<_> = builds.iter().map(label).collect();
        others.sort();
        others.dedup();
        if others.is_empty() {
            Error::Nothing
        } else {
            Error::NoMatch(others.join(", "))
        }
    })
}

fn label(build: &FailedBuild) -> String {
    format!("{} with {}", build.spec, build.toolchain)
}

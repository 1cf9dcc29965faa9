//! `mcp`, for both programs.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args as _, Command};
use tokio_util::sync::CancellationToken;

use crate::commands::{Exit, Result, Selection};
use crate::harness::{Catalogue, Layers, Toolbox};
use crate::mcp;
use crate::tools::Recipes;

#[derive(Debug, clap::Args)]
pub struct Gate {
    /// A profile's name or file, whose gate applies
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,

    /// A file of settings that is laid over the profile; may be repeated
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    gate: Gate,

    #[command(flatten)]
    selection: Selection,
}

/// Serves the tools of `spack-agent`. `matches` is its whole command line.
pub async fn recipes(
    file: &Path,
    args: &Args,
    matches: &ArgMatches,
    cancel: &CancellationToken,
) -> Result<Exit> {
    let recipes = Recipes {
        config: file.to_owned(),
        selection: args.selection.clone(),
        flags: (matches.subcommand()).map_or(Vec::new(), |(_, own)| as_written(own)),
    };
    let mut catalogue = Catalogue::standard();
    catalogue.add(recipes.offer());
    serve("spack-agent", &catalogue, &args.gate, cancel).await
}

pub async fn serve(
    program: &'static str,
    catalogue: &Catalogue,
    gate: &Gate,
    cancel: &CancellationToken,
) -> Result<Exit> {
    let config = catalogue.configure(&Layers {
        profile: gate.profile.clone(),
        patches: gate.patch.clone(),
        ..Layers::default()
    })?;
    mcp::serve(program, Toolbox::open(&config)?, cancel).await?;
    Ok(if cancel.is_cancelled() {
        Exit::Interrupted
    } else {
        Exit::Met
    })
}

/// The [`Selection`]'s flags that were given, each as `--NAME=VALUE`.
fn as_written(matches: &ArgMatches) -> Vec<String> {
    let mut words = Vec::new();
    for flag in Selection::augment_args(Command::new("")).get_arguments() {
        let name = flag.get_long().unwrap_or_default();
        let values = matches.get_raw(flag.get_id().as_str()).unwrap_or_default();
        words.extend(values.map(|value| format!("--{name}={}", value.display())));
    }
    words
}

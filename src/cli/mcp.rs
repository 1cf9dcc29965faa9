//! `mcp`, for both programs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};
use tokio_util::sync::CancellationToken;

use super::selection::Selection;
use super::{Exit, Result};
use crate::config::{self, Config};
use crate::harness::{Catalogue, Layers, Toolbox};
use crate::mcp;
use crate::runner::Backend;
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
    selection: Forwarded,
}

pub async fn recipes(file: &Path, args: &Args, cancel: &CancellationToken) -> Result<Exit> {
    let recipes = Recipes {
        config: file.to_owned(),
        selection: args.selection.0.clone(),
        is_on_host: |file| match Config::load(file) {
            Err(config::Error::NotFound(_)) => Ok(false),
            loaded => Ok(loaded?.runner.backend == Backend::Host),
        },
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

/// The flags of a [`Selection`], checked, and kept as they were written.
#[derive(Debug)]
struct Forwarded(Vec<OsString>);

impl clap::Args for Forwarded {
    fn augment_args(command: Command) -> Command {
        Selection::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Selection::augment_args_for_update(command)
    }
}

impl FromArgMatches for Forwarded {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let mut flags = Vec::new();
        for flag in <Self as clap::Args>::augment_args(Command::new("")).get_arguments() {
            let (id, name) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
            for value in matches
                .get_raw(id)
                .filter(|_| is_given)
                .into_iter()
                .flatten()
            {
                let mut word = OsString::from(format!("--{name}"));
                if flag.get_action().takes_values() {
                    word.extend(["=".as_ref(), value]);
                }
                flags.push(word);
            }
        }
        Ok(Self(flags))
    }

    fn update_from_arg_matches(
        &mut self,
        matches: &ArgMatches,
    ) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

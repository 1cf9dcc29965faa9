//! The flags that `update` and `create` share: how a new version is verified, where, and with what.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use crate::commands::executor::Resumable;
use crate::commands::selection::Setup;
use crate::commands::verify::{self, Comparing, Destinations, Pushing};
use crate::commands::{Result, Selection};
use crate::context::Context;
use crate::spack::Spec;

#[derive(Clone, Debug, clap::Args)]
pub struct Flags {
    /// Also build the new version with each of its boolean variants flipped
    #[arg(long)]
    pub variants: bool,

    /// Run the new version's own tests
    #[arg(long)]
    pub test: bool,

    /// Build the new version again, although an earlier try has built it
    #[arg(long)]
    pub rebuild: bool,

    /// How many cells, or a campaign's packages, run at once [default: by the CPUs and the memory]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZero<usize>>,

    #[command(flatten)]
    pub comparing: Comparing,

    #[command(flatten)]
    pub destinations: Destinations,

    #[command(flatten)]
    pub pushing: Pushing,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub executor: Resumable,
}

impl Flags {
    /// Resolves the selection, and empties the reports. Gives the directory for the logs too.
    pub(in crate::commands) async fn set_up(
        &self,
        file: &Path,
        spec: Option<&Spec>,
        command: &str,
        context: &Context,
    ) -> Result<(Setup, Option<PathBuf>)> {
        let set_up = Box::pin(self.selection.resolve(file, spec, command, context)).await;
        let repository = set_up.as_ref().ok().map(|it| &it.project.repository);
        let logs = self.destinations.prepare(repository);
        let (mut setup, logs) = (set_up?, logs?);
        self.pushing.configure(&mut setup)?;
        self.comparing.check(&setup, context).await?;
        Ok((setup, logs))
    }

    /// Whether a flag asks for what only `verify` does.
    pub fn asks_for_more(&self) -> bool {
        let Comparing {
            dependents,
            compare,
        } = &self.comparing;
        self.variants || dependents.is_some() || compare.is_some() || self.pushing.push.is_some()
    }

    pub(super) fn verification(&self, spec: &Spec) -> verify::Request {
        let mut executor = self.executor.clone();
        // A submission that was cut short goes on by itself, and this one may be the first.
        executor.resume = false;
        verify::Request {
            specs: vec![spec.clone()],
            variants: self.variants,
            test: self.test,
            parallel: self.parallel,
            comparing: self.comparing.clone(),
            destinations: self.destinations.clone(),
            pushing: self.pushing.clone(),
            selection: self.selection.clone(),
            executor,
            ..verify::Request::default()
        }
    }
}

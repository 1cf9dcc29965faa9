//! `verify --pr`: the same verification, of a pull request's tree.

use std::path::Path;

use crate::commands::{Result, Selection, refusal};
use crate::context::Context;
use crate::github::{Checkout, Reference, Slug};
use crate::runner::Network;
use crate::spack::Spec;

#[derive(Debug, Default, clap::Args)]
pub struct Pull {
    /// Build what this pull request touches: its number, OWNER/NAME#NUMBER or its URL
    #[arg(long, value_name = "PR", conflicts_with = "changed")]
    pr: Option<Reference>,

    /// Where it is [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME", requires = "pr")]
    repo: Option<Slug>,

    /// Keep one comment on it up to date with the report
    #[arg(long, requires = "pr")]
    pub comment: bool,
}

impl Pull {
    pub(super) fn is_named(&self) -> bool {
        self.pr.is_some()
    }

    /// Checks it out, if one is named. With no `spec`, its changes are all there is to build, so
    /// it must not have been merged.
    pub(super) async fn check_out(
        &self,
        file: &Path,
        selection: &Selection,
        spec: Option<&Spec>,
        context: &Context,
    ) -> Result<Option<Checkout>> {
        let Some(pull) = &self.pr else {
            return Ok(None);
        };
        let (settings, workspace) = selection.settings(file)?;
        if !settings.backend.isolates() {
            return Err(refusal(
                "a pull request is a stranger's code, and the host backend would run it without \
                 isolation",
                "use --backend podman or apptainer",
            ));
        }
        if settings.network == Network::Default && !settings.backend.has_networks() {
            return Err(refusal(
                "a pull request is a stranger's code, and this backend would let it reach the \
                 services on this host's loopback",
                "add --network none, with its sources in the cache, or accept that with --network host",
            ));
        }
        let unseen = "a pull request's recipes are a stranger's, and see none of the site's trees";
        if !selection.mounts.is_empty() {
            let hint =
                "leave out --mount; once you have read the change, verify your own checkout of it";
            return Err(refusal(unseen, hint));
        }
        if !settings.mounts.is_empty() {
            context.progress.note(format!("{unseen} in runner.mounts"));
        }
        let unseen = "a pull request's recipes are a stranger's, and see no build cache";
        if selection.build_cache.is_some() {
            return Err(refusal(unseen, "leave out --build-cache"));
        }
        if settings.build_cache.is_some() {
            context.progress.note(unseen);
        }
        let (_, own) = selection.recipes(workspace, spec)?;
        let checkout =
            Checkout::of(pull, self.repo.as_ref(), &own.root, self.comment, context).await?;
        if spec.is_none() {
            checkout.check_unmerged()?;
        }
        Ok(Some(checkout))
    }
}

//! `verify --pr`: the same verification, of a pull request's tree.

use std::path::Path;

use super::markdown;
use super::report::Report;
use crate::cli::Result;
use crate::cli::output::count;
use crate::cli::selection::Selection;
use crate::context::Context;
use crate::github::{Checkout, Reference, Slug};
use crate::runner::Backend;
use crate::spack::Spec;

#[derive(Debug, clap::Args)]
#[group(id = "pull")]
pub struct Args {
    /// Build what this pull request touches: its number, OWNER/NAME#NUMBER or its URL
    #[arg(long, value_name = "PR", conflicts_with = "changed")]
    pr: Option<Reference>,

    /// Where it is [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME", requires = "pr")]
    repo: Option<Slug>,

    /// Keep one comment on it up to date with the report
    #[arg(long, requires = "pr")]
    comment: bool,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("a pull request is a stranger's code, and the host backend would run it without isolation")]
#[diagnostic(help("set runner.backend = \"podman\""))]
struct NeedsPodman;

pub struct Pull {
    /// The user's, with the pull request's recipes in place of the clone's.
    pub selection: Selection,
    pub checkout: Checkout,
    comments: bool,
}

impl Args {
    pub async fn check_out(
        &self,
        selection: &Selection,
        file: &Path,
        spec: Option<&Spec>,
        context: &Context,
    ) -> Result<Option<Pull>> {
        let Some(pull) = &self.pr else {
            return Ok(None);
        };
        let (settings, workspace) = selection.settings(file)?;
        if settings.backend == Backend::Host {
            return Err(NeedsPodman.into());
        }
        let (_, own) = selection.recipes(workspace, spec)?;
        let checkout =
            Checkout::of(pull, self.repo.as_ref(), &own.root, self.comment, context).await?;
        if spec.is_none() {
            checkout.check_unmerged()?;
        }
        let selection = Selection {
            packages: Some(checkout.root.clone()),
            is_pull_request: true,
            ..selection.clone()
        };
        Ok(Some(Pull {
            selection,
            checkout,
            comments: self.comment,
        }))
    }
}

impl Pull {
    pub fn warning(&self) -> Option<String> {
        let links = Some(self.checkout.cut_links).filter(|links| *links > 0)?;
        Some(format!(
            "built without {} to outside the pull request",
            count(links, "link")
        ))
    }

    /// An interrupted run leaves the last comment as it is.
    pub async fn comment(&self, report: &Report, context: &Context) -> Result<()> {
        if self.comments && !context.cancel.is_cancelled() {
            let url = self.checkout.comment(&markdown::render(report)).await?;
            context
                .progress
                .note(format!("the report is at {}", crate::text::plain(&url)));
        }
        Ok(())
    }
}

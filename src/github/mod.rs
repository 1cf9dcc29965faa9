//! Pull requests: opening one for a verified recipe, reading its review, and checking one out.

mod api;
mod checkout;
mod commit;
mod description;
mod proposal;
mod repository;
mod review;
mod verified;

use std::path::{Path, PathBuf};

pub use api::{Reference, Slug, token};
pub use checkout::Checkout;
pub use proposal::{Proposal, Wishes};
pub use review::review;

use crate::context::Context;
use crate::{files, spack};
use api::{GitHub, Repository};
use repository::Git;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{problem}")]
    Unready {
        problem: String,
        #[help]
        hint: String,
    },
    #[error("git {command} failed in {}: {reason}", dir.display())]
    Git {
        command: String,
        dir: PathBuf,
        reason: String,
        #[help]
        hint: Option<&'static str>,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    GitHub(#[from] api::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Session(#[from] crate::repair::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Proof(#[from] spack::proof::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// What the user must see to before the command can do its work.
fn unready(problem: impl Into<String>, hint: impl Into<String>) -> Error {
    let (problem, hint) = (problem.into(), hint.into());
    Error::Unready { problem, hint }
}

/// The user's clone around `dir`, and the repository that its pull requests go to.
///
/// That is the one that was `named`, or the remote `upstream`, or `origin`, or what it is a fork
/// of.
async fn locate(
    github: &GitHub,
    dir: &Path,
    named: Option<&Slug>,
    context: &Context,
) -> Result<(Git, Repository)> {
    let clone = Git::around(dir, &context.cancel).await?;
    if let Some(slug) = named {
        return Ok((clone, github.repository(slug).await?));
    }
    for remote in ["upstream", "origin"] {
        let url = clone.text(&["remote", "get-url", remote]).await.ok();
        if let Some(slug) = url.and_then(|url| github.address.repository_at(&url)) {
            let mut repository = github.repository(&slug).await?;
            let parent = repository.parent.take().filter(|_| remote == "origin");
            return Ok((clone, parent.map_or(repository, |parent| *parent)));
        }
    }
    let (top, host) = (clone.top.display(), github.address.host());
    Err(unready(
        format!("{top} has no remote named upstream or origin on {host}"),
        "name the repository with --repo OWNER/NAME; for another server, set GITHUB_API_URL",
    ))
}

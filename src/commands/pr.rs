//! `pr open`: prepares a pull request for the verified recipe, and sends it once the user agrees.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Exit, Report, Result};
use crate::config::Config;
use crate::context::Context;
use crate::git::is_reference;
use crate::github::{Proposal, Slug, Wishes};
use crate::text;

#[derive(Debug, clap::Args)]
pub struct Open {
    /// Where it goes [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<Slug>,

    /// The branch to merge into [default: the repository's default branch]
    #[arg(long, value_name = "BRANCH", value_parser = branch)]
    base: Option<String>,

    /// The branch in your fork [default: spack-agent/PACKAGE]
    #[arg(long, value_name = "BRANCH", value_parser = branch)]
    branch: Option<String>,

    /// Its title [default: "PACKAGE: " and the change]
    #[arg(long, value_name = "TEXT", value_parser = title)]
    title: Option<String>,

    /// An offline proof to mention [default: those with `prove`'s default names]
    #[arg(long, value_name = "FILE")]
    proof: Vec<PathBuf>,

    #[command(flatten)]
    commit: Commit,

    /// Show everything, and send nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Send it without asking
    #[arg(long, short, conflicts_with = "dry_run")]
    pub yes: bool,
}

#[derive(Debug, clap::Args)]
struct Commit {
    /// Add a Signed-off-by line to the commit
    #[arg(long)]
    signoff: bool,

    /// Replace the recipe's directory on the branch, although someone else has changed it
    #[arg(long)]
    overwrite: bool,

    /// Send the recipe although a new line of it looks like a token or a password
    #[arg(long)]
    allow_secrets: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    DryRun,
    Declined,
    Opened,
    Updated,
}

#[derive(Serialize)]
pub struct PullRequest {
    #[serde(flatten)]
    pub proposal: Proposal,
    pub outcome: Outcome,
    /// `None` until it is sent.
    pub url: Option<String>,
}

impl Report for PullRequest {
    fn exit(&self) -> Exit {
        Exit::met_if(self.outcome != Outcome::Declined)
    }
}

/// Works out all that would be sent, and sends nothing.
pub async fn prepare(file: &Path, request: &Open, context: &Context) -> Result<PullRequest> {
    let wishes = Wishes {
        repository: request.repo.as_ref(),
        base: request.base.as_deref(),
        branch: request.branch.as_deref(),
        title: request.title.as_deref(),
        proofs: &request.proof,
        signs_off: request.commit.signoff,
        overwrites: request.commit.overwrite,
        allows_secrets: request.commit.allow_secrets,
    };
    Ok(PullRequest {
        proposal: Proposal::prepare(&Config::load(file)?, &wishes, context).await?,
        outcome: Outcome::DryRun,
        url: None,
    })
}

/// Pushes the commit, and opens or updates the pull request.
pub async fn send(pull: &mut PullRequest, context: &Context) -> Result<()> {
    pull.outcome = (pull.proposal.number).map_or(Outcome::Opened, |_| Outcome::Updated);
    pull.url = Some(text::plain(&pull.proposal.publish(context).await?));
    Ok(())
}

fn branch(text: &str) -> std::result::Result<String, &'static str> {
    let is_part = |it: &str| !it.is_empty() && !it.starts_with('.') && !it.ends_with('.');
    let is_valid = is_reference(text) && text.split('/').all(is_part);
    is_valid
        .then(|| text.to_owned())
        .ok_or("that cannot be the name of a branch")
}

fn title(text: &str) -> std::result::Result<String, &'static str> {
    let text = text.trim();
    let is_valid = (1..=256).contains(&text.chars().count()) && !text.contains(char::is_control);
    is_valid
        .then(|| text.to_owned())
        .ok_or("give one line of at most 256 characters")
}

//! The flags of `pr open`.

use std::path::PathBuf;

use super::Slug;
use crate::git::is_reference;

#[derive(Debug, clap::Args)]
pub struct Request {
    /// Where it goes [default: the remote upstream, or origin, or what that is a fork of]
    #[arg(long, value_name = "OWNER/NAME")]
    pub repo: Option<Slug>,

    /// The branch to merge into [default: the repository's default branch]
    #[arg(long, value_name = "BRANCH", value_parser = branch)]
    pub base: Option<String>,

    /// The branch in your fork [default: spack-agent/PACKAGE]
    #[arg(long, value_name = "BRANCH", value_parser = branch)]
    pub branch: Option<String>,

    /// Its title [default: "PACKAGE: " and the change]
    #[arg(long, value_name = "TEXT", value_parser = title)]
    pub title: Option<String>,

    /// An offline proof to mention [default: those with `prove`'s default names]
    #[arg(long, value_name = "FILE")]
    pub proof: Vec<PathBuf>,

    #[command(flatten)]
    pub commit: Commit,

    /// Show everything, and send nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Send it without asking
    #[arg(long, short, conflicts_with = "dry_run")]
    pub yes: bool,
}

#[derive(Debug, clap::Args)]
pub struct Commit {
    /// Add a Signed-off-by line to the commit
    #[arg(long)]
    pub signoff: bool,

    /// Replace the recipe's directory on the branch, although someone else has changed it
    #[arg(long)]
    pub overwrite: bool,

    /// Send the recipe although a new line of it looks like a token or a password
    #[arg(long)]
    pub allow_secrets: bool,
}

fn branch(text: &str) -> Result<String, &'static str> {
    let is_part = |it: &str| !it.is_empty() && !it.starts_with('.') && !it.ends_with('.');
    let is_valid = is_reference(text) && text.split('/').all(is_part);
    is_valid
        .then(|| text.to_owned())
        .ok_or("that cannot be the name of a branch")
}

fn title(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_valid = (1..=256).contains(&text.chars().count()) && !text.contains(char::is_control);
    is_valid
        .then(|| text.to_owned())
        .ok_or("give one line of at most 256 characters")
}

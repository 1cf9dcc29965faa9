//! `pr open`: shows what would be sent to GitHub, asks, and sends it.

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use console::style;
use serde_json::json;

use super::output::{self, Output, table};
use super::{Exit, Result};
use crate::config::Config;
use crate::context::Context;
use crate::git::is_reference;
use crate::github::{Proposal, Slug, Wishes};
use crate::text;

/// How many of the files that are left out are named.
const SHOWN: usize = 20;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Open a draft pull request for the verified recipe, or update the one that is open
    Open(Open),
}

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
    dry_run: bool,

    /// Send it without asking
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,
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

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("nothing was sent, since there is no terminal to ask at")]
#[diagnostic(help("add --yes to send it, or --dry-run only to see it"))]
struct CannotAsk;

pub async fn run(
    file: &Path,
    command: &Command,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let Command::Open(args) = command;
    let wishes = Wishes {
        repository: args.repo.as_ref(),
        base: args.base.as_deref(),
        branch: args.branch.as_deref(),
        title: args.title.as_deref(),
        proofs: &args.proof,
        signs_off: args.commit.signoff,
        overwrites: args.commit.overwrite,
        allows_secrets: args.commit.allow_secrets,
    };
    let mut proposal = Proposal::prepare(&Config::load(file)?, &wishes, context).await?;
    let document = |proposal: &Proposal, outcome: &str, url: Option<&str>| {
        let mut document = json!(proposal);
        (document["outcome"], document["url"]) = (json!(outcome), json!(url));
        document
    };
    if args.dry_run {
        let text = || describe(&proposal);
        output.report(&document(&proposal, "dry-run", None), text);
        return Ok(Exit::Met);
    }
    output::eprint(&describe(&proposal));
    if !args.yes && !ask(context).await? {
        output.report(&document(&proposal, "declined", None), || {
            "nothing was sent\n".into()
        });
        return Ok(Exit::NotMet);
    }
    let outcome = proposal.number.map_or("opened", |_| "updated");
    let url = text::plain(&proposal.publish(context).await?);
    output.report(&document(&proposal, outcome, Some(&url)), || {
        format!("{}: {url}\n", style(outcome).green().bold())
    });
    Ok(Exit::Met)
}

async fn ask(context: &Context) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Err(CannotAsk.into());
    }
    output::eprint("Send this to GitHub? [y/N] ");
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok());
    let answer = context
        .cancel
        .run_until_cancelled(answer)
        .await
        .ok_or("interrupted")?;
    let answer = answer.ok().flatten().unwrap_or_default().to_lowercase();
    Ok(matches!(answer.trim(), "y" | "yes"))
}

fn describe(proposal: &Proposal) -> String {
    let Proposal {
        repository,
        base,
        fork,
        branch,
        ..
    } = proposal;
    let action = match proposal.number {
        Some(number) => format!("update {repository}#{number}"),
        None => format!("open a draft against {base} of {repository}"),
    };
    let push = match (&proposal.message, proposal.creates_fork) {
        (None, _) => format!("nothing; {branch} of {fork} has this recipe"),
        (Some(_), false) => format!("one commit to {branch} of {fork}"),
        (Some(_), true) => format!("one commit to {branch} of {fork}, a fork that will be made"),
    };
    let rows = [
        ["action", &action],
        ["push", &push],
        ["title", &proposal.title],
    ];
    let mut text = text::plain(&table(0, &rows.map(|row| row.map(str::to_owned).into())));

    let mut left_out: Vec<_> = proposal.left_out.iter().take(SHOWN).cloned().collect();
    if let more @ 1.. = proposal.left_out.len().saturating_sub(SHOWN) {
        left_out.push(format!("and {more} more; --json lists them all"));
    }
    let findings = proposal.findings.iter();
    let findings = findings.map(|it| format!("{}:{}: {}", it.file.display(), it.line, it.message));
    for (heading, content) in [
        ("Description", proposal.body.as_str()),
        ("Commit", proposal.message.as_deref().unwrap_or_default()),
        ("Changes", &proposal.diff),
        (
            "In the clone that was verified, and not in the pull request",
            &left_out.join("\n"),
        ),
        (
            "What reviewers are likely to ask for",
            &findings.collect::<Vec<_>>().join("\n"),
        ),
    ] {
        if !content.is_empty() {
            let _ = writeln!(text, "\n{}", style(heading).bold());
        }
        for line in text::plain(content).lines() {
            let line = match (heading, line.chars().next()) {
                ("Changes", Some('+')) => style(line).green(),
                ("Changes", Some('-')) => style(line).red(),
                _ => style(line),
            };
            let _ = writeln!(text, "  {line}");
        }
    }
    text + "\n"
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

//! `pr open`: shows what would be sent to GitHub, asks, and sends it.

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::path::Path;

use console::style;

use super::output::{self, Output, table};
use crate::commands::pr::{self, Outcome};
use crate::commands::{Exit, Interrupted, Result, refusal};
use crate::context::Context;
use crate::github::Proposal;
use crate::runner::Backend;
use crate::text;

/// How many of the files that are left out are named.
const SHOWN: usize = 20;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Open a draft pull request for the verified recipe, or update the one that is open
    Open {
        /// The package whose update it is [default: the configuration's session, or the last update]
        package: Option<String>,

        #[command(flatten)]
        request: pr::Request,
    },
}

pub async fn run(
    file: &Path,
    backend: Option<Backend>,
    command: &Command,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let Command::Open {
        package,
        request: args,
    } = command;
    let mut pull = pr::prepare(file, backend, package.as_deref(), args, context).await?;
    if args.dry_run {
        return Ok(output.report(&pull, |it| describe(&it.proposal)));
    }
    output::eprint(&describe(&pull.proposal));
    if args.yes || ask(context).await? {
        pr::send(&mut pull, context).await?;
    } else {
        pull.outcome = Outcome::Declined;
    }
    Ok(output.report(&pull, |it| match &it.url {
        Some(url) => format!("{}: {url}\n", style(it.outcome).green().bold()),
        None => "nothing was sent\n".into(),
    }))
}

async fn ask(context: &Context) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Err(refusal(
            "nothing was sent, since there is no terminal to ask at",
            "add --yes to send it, or --dry-run only to see it",
        ));
    }
    output::eprint("Send this to GitHub? [y/N] ");
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok());
    let answer = context.cancel.run_until_cancelled(answer).await;
    let answer = answer.ok_or(Interrupted)?;
    let answer = answer.ok().flatten().unwrap_or_default().to_lowercase();
    Ok(matches!(answer.trim(), "y" | "yes"))
}

fn describe(proposal: &Proposal) -> String {
    let (repository, base) = (&proposal.repository, &proposal.base);
    let (fork, branch) = (&proposal.fork, &proposal.branch);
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

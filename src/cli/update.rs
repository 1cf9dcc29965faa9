//! The report of `update`, as text: the changes and their reasons, the diff, and the verdict.

use std::fmt::Write;
use std::path::Path;

use console::{StyledObject, style};

use super::output::{self, Output};
use super::{campaign, verify};
use crate::commands::update::{Flags, Request, Updated, many, update};
use crate::commands::{Exit, Result};
use crate::context::Context;
use crate::repair::session::{Previous, Verdict};
use crate::repair::update::{Outcome, Report};
use crate::spack::recipe::update::{Fate, Revision};
use crate::text;

pub async fn run(
    file: &Path,
    request: &Request,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    if request.is_campaign() {
        let summary = Box::pin(many(file, request, context)).await?;
        return Ok(campaign::conclude(&summary, output));
    }
    let mut updated = Box::pin(update(file, request, context)).await?;
    output::eprint("\n");
    let exit = output.report(&updated, describe);
    write_reports(&mut updated, &request.flags, context);
    Ok(exit)
}

/// The exit status says what became of the recipe, so it stays if only a report is lost.
pub fn write_reports(updated: &mut Updated, flags: &Flags, context: &Context) {
    if let Err(error) = verify::write_reports(&mut updated.verified, &flags.destinations, context) {
        output::explain(&*error);
    }
}

fn describe(updated: &Updated) -> String {
    let (update, mut parts) = (&updated.update, Vec::new());
    if !updated.had_version {
        parts.extend(updated.dependencies.iter().chain([update]).map(edits));
    }
    parts.extend([diff(updated), cells(updated)]);
    parts.push(previous(&update.previous) + &verdict(updated) + &next(updated));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

pub fn diff(updated: &Updated) -> String {
    updated.diff().lines().map(diff_line).collect()
}

pub fn cells(updated: &Updated) -> String {
    let update = &updated.update;
    if !update.results.is_empty() && update.outcome != Outcome::Error || has_more(updated) {
        return verify::grid::render(&updated.verified.report);
    }
    String::new()
}

/// Whether the cells are more than the session's own.
fn has_more(updated: &Updated) -> bool {
    let report = &updated.verified.report;
    report.push.is_some() || report.results.len() > report.toolchains.len()
}

fn diff_line(line: &str) -> String {
    match line.as_bytes().first() {
        _ if line.starts_with("diff --git ") || line.starts_with("new file mode ") => String::new(),
        Some(b'+') => format!("{}\n", style(line).green()),
        Some(b'-') => format!("{}\n", style(line).red()),
        _ => format!("{line}\n"),
    }
}

/// What was done to one recipe, by the update and by the repairs after it.
fn edits(report: &Report) -> String {
    let Some(revision) = &report.revision else {
        return String::new();
    };
    changes(revision) + &repairs(report)
}

/// The plans after the first, and what they leave to review.
pub fn repairs(report: &Report) -> String {
    let mut text = String::new();
    for repair in &report.repairs {
        let summary = repair.summary.lines().next().unwrap_or("no summary");
        let _ = writeln!(text, "  repaired by {}: {summary}", repair.planner.name());
    }
    for point in &report.to_review {
        let _ = writeln!(text, "  {} {point}", style("to review:").yellow().bold());
    }
    text
}

/// A revision's changes with their reasons, its patches, and its open points.
pub fn changes(revision: &Revision) -> String {
    let from = revision.previous.as_ref().map(|it| format!("{it} → "));
    let (package, from, to) = (
        &revision.package,
        from.unwrap_or_default(),
        &revision.version,
    );
    let mut text = format!("{}\n", style(format!("{package} {from}{to}")).bold());
    for change in &revision.changes {
        let file = change.file.as_ref().map(|it| format!(" ({it})"));
        let why = style(format!("{}{}", change.why, file.unwrap_or_default())).dim();
        let _ = writeln!(text, "  {}\n      {why}", change.written);
    }
    let patches = revision.patches.iter();
    let unsettled = patches.filter(|it| !matches!(it.fate, Fate::Applies | Fate::Absorbed));
    let label = style("to settle:").yellow().bold();
    for patch in unsettled {
        let _ = writeln!(text, "  {label} {patch}");
        for line in patch.hunk().unwrap_or_default().lines() {
            let _ = writeln!(text, "      {line}");
        }
    }
    for point in &revision.open_points {
        let _ = writeln!(text, "  {label} {point}");
    }
    text
}

/// What became of the previous version, as far as that is known.
pub fn previous(all: &[Previous]) -> String {
    let known = all.iter().filter(|it| it.verdict != Verdict::Pending);
    known.fold(String::new(), |text, it| format!("{text}{it}\n"))
}

pub fn verdict(updated: &Updated) -> String {
    let update = &updated.update;
    let outcome = match update.outcome {
        Outcome::Verified => style(update.outcome).green(),
        Outcome::Failed | Outcome::Error => style(update.outcome).red(),
        Outcome::Blocked | Outcome::Interrupted => style(update.outcome).yellow(),
    };
    let mut text = format!("{}: {}", outcome.bold(), update.spec);
    if updated.had_version {
        text += ", which the recipe had already; nothing was edited";
    } else if update.model_calls > 0 {
        let _ = write!(
            text,
            ", with {}",
            text::count(update.model_calls, "model call")
        );
    } else if update.outcome == Outcome::Verified {
        text += ", with no model";
    }
    text.push('\n');
    if let Some(reason) = &update.reason {
        let _ = writeln!(text, "  {reason}");
    }
    // A failed cell has shown its own.
    if let Some(hint) = update
        .hint
        .as_ref()
        .filter(|_| update.outcome != Outcome::Failed || update.results.is_empty())
    {
        let _ = writeln!(text, "{} {hint}", label("hint:"));
    }
    text
}

fn label(word: &str) -> StyledObject<&str> {
    style(word).cyan().bold()
}

/// How to open the pull requests, in their order.
pub fn proposing(updated: &Updated) -> String {
    let all = updated.dependencies.iter().chain([&updated.update]);
    let commands = all.map(|it| format!("`spack-agent pr open {}`", it.spec.name()));
    format!(
        "{} proposes it",
        commands.collect::<Vec<_>>().join(", then ")
    )
}

/// What has become of the recipe, and what to do with it.
fn next(updated: &Updated) -> String {
    let (update, mut text) = (&updated.update, String::new());
    match (&updated.kept, update.outcome) {
        (_, Outcome::Verified) if update.revision.is_none() => {}
        (_, Outcome::Verified) => {
            let _ = writeln!(text, "{} {}", label("next:"), proposing(updated));
        }
        (Some(kept), _) => {
            let file = kept.file.display();
            let _ = writeln!(
                text,
                "the recipe is as it was, and the diff is kept in {file}"
            );
            let _ = writeln!(
                text,
                "{} `{}` makes those edits",
                label("next:"),
                kept.command()
            );
        }
        (None, _) if updated.had_version => {}
        (None, _) => text += "the recipe is as it was\n",
    }
    text
}

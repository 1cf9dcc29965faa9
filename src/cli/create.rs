//! The report of `create`, as text: the drafts with their open points, and the verdict.

use std::fmt::Write;
use std::path::Path;

use console::style;

use super::output::{self, Output};
use super::update;
use crate::commands::create::{Created, Drafted, Request, create};
use crate::commands::{Exit, Result};
use crate::context::Context;
use crate::repair::update::{Outcome, Report};
use crate::text;

pub async fn run(
    file: &Path,
    request: &Request,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let mut created = Box::pin(create(file, request, context)).await?;
    output::eprint("\n");
    let exit = output.report(&created, describe);
    update::write_reports(&mut created.sessions, &request.flags, context);
    Ok(exit)
}

fn describe(created: &Created) -> String {
    let sessions = &created.sessions;
    let mut parts = vec![update::diff(sessions)];
    let reports = sessions.dependencies.iter().chain([&sessions.update]);
    parts.extend(reports.zip(&created.drafts).map(|(it, own)| draft(it, own)));
    parts.push(update::cells(sessions));
    parts.push(update::verdict(sessions) + &next(created));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn draft(report: &Report, drafted: &Drafted) -> String {
    let Some(recipe) = &drafted.recipe else {
        return String::new();
    };
    let mut text = format!("{}  {}\n", style(&report.spec).bold(), recipe.display());
    text += &update::repairs(report);
    for point in &drafted.open_points {
        let _ = writeln!(text, "  {} {point}", style("to settle:").yellow().bold());
    }
    text
}

/// What has become of the drafts, and what to do with them.
fn next(created: &Created) -> String {
    let (sessions, label) = (&created.sessions, style("next:").cyan().bold());
    if let Some(kept) = &sessions.kept {
        let command = kept.command();
        return format!("the drafts are taken back\n{label} `{command}` writes them again\n");
    }
    let reports = sessions.dependencies.iter().chain([&sessions.update]);
    let written = reports
        .zip(&created.drafts)
        .filter_map(|(it, own)| Some((it, own.recipe.as_ref()?)));
    let mut text = String::new();
    if sessions.update.outcome != Outcome::Verified {
        let Some((_, recipe)) = written.last() else {
            return "no recipe was written\n".into();
        };
        let _ = writeln!(
            text,
            "the draft stays in {}, and is not verified",
            recipe.display()
        );
        let _ = writeln!(
            text,
            "{label} the same command goes on, and keeps your edits to it"
        );
        return text;
    }
    if let Some(own) = created.drafts.last().filter(|it| !it.lacking.is_empty()) {
        let (lacking, label) = (own.lacking.join(", "), style("hint:").cyan().bold());
        let _ = writeln!(
            text,
            "{label} it does not depend on {lacking}, which Spack lacks; give the command again with --recursive"
        );
    }
    let step = match &created.new_repository {
        Some(root) => {
            let command = text::shell_line(["spack", "repo", "add", &root.to_string_lossy()]);
            format!("`{command}` shows it to your own Spack")
        }
        None if created.is_in_a_clone => update::proposing(sessions),
        None => return text,
    };
    let _ = writeln!(text, "{label} {step}");
    text
}

//! The report for a pull request. Whatever a recipe or a build wrote stands in code, where it can
//! neither format, link nor mention.

use std::fmt::Write;

use super::{comparison, remarks};
use crate::commands::verify::Report;
use crate::spack::Outcome;
use crate::spack::matrix::Cell;
use crate::text::markdown::{block, code, row};

/// The most bytes of a report. GitHub refuses a comment of more than 65,536 characters.
const BUDGET: usize = 60_000;
/// How much of an excerpt is shown. The cause and its context come first in it.
const EXCERPT_LINES: usize = 30;

pub fn render(report: &Report) -> String {
    let mut parts = vec![format!("### spack-agent verify: {}\n", report.totals())];
    parts.extend(report.changes().map(|it| format!("\n{}\n", code(&it))));
    parts.extend((report.warnings.iter()).map(|it| format!("\n**Warning:** {it}.\n")));
    if !report.results.is_empty() {
        let mut head = "\n| Spec |".to_owned();
        for toolchain in &report.toolchains {
            let _ = write!(head, " {toolchain} |");
        }
        parts.push(format!(
            "{head}\n|---|{}\n",
            "---|".repeat(report.toolchains.len())
        ));
    }
    for (spec, cells) in report.rows() {
        let entries = cells
            .into_iter()
            .map(|cell| cell.map(entry).unwrap_or_default());
        parts.push(row([code(spec.as_str())].into_iter().chain(entries)));
    }
    parts.extend(report.checks().iter().map(|it| format!("\n{}\n", code(it))));
    if let Some(push) = &report.push {
        parts.extend((push.errors.iter()).map(|it| format!("\n**error** {}\n", code(it))));
        parts.push(format!("\n{}\n", code(&push.line())));
    }
    parts.extend(report.with_cause().map(explanation));

    let mut remarks = Vec::new();
    for finding in &report.findings {
        let place = code(&format!("{}:{}", finding.file.display(), finding.line));
        remarks.push(format!(
            "- {place}: {}\n",
            code(&finding.message.replace('`', ""))
        ));
    }
    for cell in &report.results {
        let name = code(&cell.name());
        remarks.extend(
            cell.warnings
                .iter()
                .map(|it| format!("- {name}: {}\n", code(it))),
        );
    }
    if !remarks.is_empty() {
        parts.push("\n#### For review\n\n".into());
        parts.extend(remarks);
    }

    let mut text = String::new();
    for part in parts {
        if text.len() + part.len() > BUDGET {
            text += "\nThe rest is left out for its length; it is in the JSON report.\n";
            break;
        }
        text += &part;
    }
    let at = |commit: &Option<String>| Some(format!(" at `{:.12}`", commit.as_ref()?));
    let version = report.spack_version.as_ref().map(|it| format!(" {it}"));
    let spack = version
        .into_iter()
        .chain(at(&report.spack_commit))
        .collect();
    let checkouts: [(_, String); 2] = [
        ("Spack", spack),
        ("recipes", at(&report.packages_commit).unwrap_or_default()),
    ];
    let known = checkouts.iter().filter(|(_, which)| !which.is_empty());
    let known: Vec<_> = known
        .map(|(name, which)| format!("{name}{which}"))
        .collect();
    if !known.is_empty() {
        let _ = write!(text, "\n<sub>{}</sub>\n", known.join(", "));
    }
    text
}

fn entry(cell: &Cell) -> String {
    let mark = match cell.outcome() {
        Outcome::Passed => "✅",
        Outcome::Concretized => "🔹",
        Outcome::Failed if cell.was_broken_already() => "🔸",
        Outcome::Failed => "❌",
        Outcome::Skipped => "➖",
        Outcome::Error => "⚠️",
    };
    let remarks = remarks(cell).into_iter().map(|remark| code(&remark));
    let words: Vec<_> = [format!("{mark} {}", cell.outcome())]
        .into_iter()
        .chain(remarks)
        .collect();
    words.join(" ")
}

fn explanation(cell: &Cell) -> String {
    let (name, cause) = (code(&cell.name()), code(&cell.full_cause()));
    let mut text = format!("\n**{}** {name}: {cause}\n", cell.outcome());
    text.extend(comparison(cell).map(|it| format!("\n{}\n", code(&it))));
    let lines = cell.excerpt().unwrap_or_default().lines();
    let context = lines.take(EXCERPT_LINES).collect::<Vec<_>>().join("\n");
    if !context.is_empty() {
        let log = block(&context);
        let _ = write!(
            text,
            "\n<details><summary>Log</summary>\n\n{log}\n</details>\n"
        );
    }
    text
}

//! The report for a terminal or a CI log: the causes, the findings, then the grid.

use std::fmt::Write;

use console::{StyledObject, style};

use super::{comparison, remarks};
use crate::cli::output::table;
use crate::commands::verify::Report;
use crate::spack::Outcome;
use crate::spack::matrix::Cell;
use crate::text;

pub fn render(report: &Report) -> String {
    let mut text = String::new();
    for cell in report.with_cause() {
        let _ = writeln!(text, "{}: {}", outcome(cell).bold(), cell.name());
        for line in cell.full_cause().lines() {
            let _ = writeln!(text, "  | {line}");
        }
        if let Some(comparison) = comparison(cell) {
            let _ = writeln!(text, "  {comparison}");
        }
        if let Some(log) = cell
            .log
            .as_ref()
            .filter(|_| cell.outcome() != Outcome::Skipped)
        {
            let _ = writeln!(text, "  log: {}", log.display());
        }
        if let Some(hint) = cell.hint() {
            let _ = writeln!(text, "  {} {hint}", style("hint:").cyan().bold());
        }
        text.push('\n');
    }
    for finding in &report.findings {
        let place = text::plain(&format!("{}:{}", finding.file.display(), finding.line));
        let label = style("review:").yellow().bold();
        let _ = writeln!(
            text,
            "{label} {place}: {} [{}]",
            finding.message, finding.rule
        );
    }
    let of_cells = report.results.iter().flat_map(|cell| {
        let warnings = cell.warnings.iter();
        warnings.map(|warning| format!("{}: {warning}", cell.name()))
    });
    for warning in report.warnings.iter().cloned().chain(of_cells) {
        let _ = writeln!(text, "{} {warning}", style("warning:").yellow().bold());
    }
    if !text.is_empty() && !text.ends_with("\n\n") {
        text.push('\n');
    }

    if report.results.is_empty() {
        return format!("{text}{}\n", report.totals());
    }
    let names = report
        .toolchains
        .iter()
        .map(|it| style(it).bold().to_string());
    let mut rows = vec![[String::new()].into_iter().chain(names).collect()];
    for (spec, cells) in report.rows() {
        let cells = cells
            .into_iter()
            .map(|cell| cell.map(entry).unwrap_or_default());
        rows.push([spec.to_string()].into_iter().chain(cells).collect());
    }
    text += &table(0, &rows);
    text.push('\n');
    let spack = report
        .spack_version
        .iter()
        .map(|it| format!("with Spack {it}"));
    for line in report.checks().into_iter().chain(spack) {
        let _ = writeln!(text, "{line}");
    }
    if let Some(changes) = report.changes() {
        let _ = writeln!(text, "{changes}");
    }
    if let Some(push) = &report.push {
        for error in &push.errors {
            let _ = writeln!(text, "{} {error}", style("error:").red().bold());
        }
        let _ = writeln!(text, "{}", push.line());
    }
    let _ = writeln!(
        text,
        "{}; logs in {}",
        report.totals(),
        report.logs.display()
    );
    text
}

fn entry(cell: &Cell) -> String {
    match &remarks(cell)[..] {
        [] => outcome(cell).to_string(),
        remarks => format!("{} {}", outcome(cell), style(remarks.join(", ")).dim()),
    }
}

fn outcome(cell: &Cell) -> StyledObject<Outcome> {
    match cell.outcome() {
        Outcome::Passed => style(cell.outcome()).green(),
        Outcome::Concretized => style(cell.outcome()).cyan(),
        Outcome::Skipped => style(cell.outcome()).yellow(),
        _ if cell.was_broken_already() => style(cell.outcome()).yellow(),
        Outcome::Failed | Outcome::Error => style(cell.outcome()).red(),
    }
}

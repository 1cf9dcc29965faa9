//! The report of `outdated`, as text.

use std::fmt::Write;

use console::style;

use super::output::table;
use crate::commands::outdated::Report;
use crate::spack::newer::{Standing, Status};
use crate::text;

/// Up to so many packages, those that need nothing are listed too.
const FEW: usize = 20;
/// How many of the releases before the newest are named.
const NAMED: usize = 3;

pub fn describe(report: &Report) -> String {
    let mut order = vec![Status::Outdated, Status::Unknown];
    if report.results.len() <= FEW {
        order.extend([Status::UpToDate, Status::Skipped]);
    }
    let listed = order.into_iter().flat_map(|it| report.with(it));
    let mut text = table(0, &listed.map(row).collect::<Vec<_>>());
    if !text.is_empty() {
        text.push('\n');
    }

    let counts = [
        (Status::Outdated, "outdated"),
        (Status::UpToDate, "up to date"),
        (Status::Unknown, "unknown"),
        (Status::Skipped, "skipped"),
    ];
    let counts = counts.map(|(status, word)| (report.with(status).count(), word));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts
        .map(|(count, word)| format!("{count} {word}"))
        .collect();
    let all = text::count(report.results.len(), "package");
    let _ = writeln!(text, "{all}: {}", counts.join(", "));
    for hint in hints(report) {
        let _ = writeln!(text, "{} {hint}", style("hint:").cyan());
    }
    text
}

fn row(standing: &Standing) -> Vec<String> {
    let reason = standing.reason.as_deref().unwrap_or_default();
    let (mark, remark) = match standing.status {
        Status::Outdated => (style("↑").yellow(), releases(&standing.newer)),
        Status::UpToDate => (style("✓").green(), "up to date".into()),
        Status::Unknown => (style("?").red(), format!("unknown: {reason}")),
        Status::Skipped => (style("-").dim(), format!("skipped: {reason}")),
    };
    let current = standing.current.as_deref().unwrap_or("-");
    vec![
        format!("{mark} {}", standing.package),
        current.into(),
        remark,
    ]
}

/// Such as `→ 2.0  (also 1.9, 1.8, 1.7 and 2 more)`.
fn releases(newer: &[String]) -> String {
    let Some((newest, rest)) = newer.split_first() else {
        return String::new();
    };
    let (named, more) = rest.split_at(rest.len().min(NAMED));
    let also = match (named.join(", "), more.len()) {
        (named, _) if named.is_empty() => named,
        (named, 0) => format!("(also {named})"),
        (named, more) => format!("(also {named} and {more} more)"),
    };
    format!("→ {}  {}", style(newest).bold(), style(also).dim())
}

fn hints(report: &Report) -> Vec<String> {
    let mut hints = Vec::new();
    for hint in report.results.iter().filter_map(|it| it.hint.clone()) {
        if !hints.contains(&hint) {
            hints.push(hint);
        }
    }
    let oldest = report.results.iter().filter_map(|it| it.checked_at).min();
    let age = oldest.map_or(0, |it| report.began.duration_since(it).as_secs());
    if age > 0 {
        let minutes = age / 60 + 1;
        hints.push(format!(
            "cached answers were used, up to {minutes} min old; --refresh asks again"
        ));
    }
    if let Some(first) = report.with(Status::Outdated).next() {
        let package = &first.package;
        hints.push(format!(
            "`spack-agent update {package}` adds its newest release"
        ));
    }
    hints
}

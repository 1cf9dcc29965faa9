//! The report of `doctor`, as text.

use console::style;

use super::output::table;
use crate::commands::doctor::Checkup;
use crate::runner::{Finding, Level};

pub fn describe(checkup: &Checkup) -> String {
    let rows: Vec<_> = checkup.findings.iter().flat_map(rows).collect();
    table(0, &rows)
}

fn rows(finding: &Finding) -> Vec<Vec<String>> {
    let mark = match finding.level {
        Level::Ok => style("✓").green(),
        Level::Warning => style("!").yellow(),
        Level::Problem => style("✗").red(),
    };
    let remedy = finding
        .remedy
        .iter()
        .map(|it| format!("{} {it}", style("hint:").cyan()));
    let lines = finding.detail.lines().map(str::to_owned).chain(remedy);
    let mut head = Some(format!("{mark} {}", finding.topic));
    lines
        .map(|line| vec![head.take().unwrap_or_default(), line])
        .collect()
}

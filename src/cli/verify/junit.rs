//! The report as `JUnit` XML: a test case for each cell, whose class is the toolchain.

use std::fmt::Write;

use super::remarks;
use crate::commands::verify::Report;
use crate::spack::Outcome;
use crate::spack::matrix::Cell;
use crate::text;

pub fn render(report: &Report) -> String {
    let excused = (report.results.iter().filter(|it| it.was_broken_already())).count();
    let counts = format!(
        r#"name="spack-agent verify" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.2}""#,
        report.results.len(),
        report.count(Outcome::Failed) - excused,
        report.count(Outcome::Error),
        report.count(Outcome::Skipped) + report.count(Outcome::Concretized) + excused,
        report
            .results
            .iter()
            .fold(0.0, |sum, cell| sum + cell.seconds),
    );
    let cases: String = report.results.iter().map(|it| case(it, report)).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  \
         <testsuite {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn case(cell: &Cell, report: &Report) -> String {
    let recipe = report.recipes.get(cell.spec.name());
    let mut text = format!(
        "    <testcase classname=\"{}\" name=\"{}\" file=\"{}\" time=\"{:.2}\">\n",
        cell.toolchain,
        attribute(cell.spec.as_str()),
        attribute(
            &recipe
                .map(|it| it.display().to_string())
                .unwrap_or_default()
        ),
        cell.seconds,
    );
    let message = attribute(&cell.full_cause());
    let kind = cell.category().map_or("error".into(), |it| it.to_string());
    let body = escaped(cell.excerpt().unwrap_or(&cell.full_cause()));
    let element = |tag| format!("<{tag} type=\"{kind}\" message=\"{message}\">{body}</{tag}>");
    let inner = match cell.outcome() {
        Outcome::Passed => {
            let lines = [
                remarks(cell),
                Vec::from_iter(cell.checks.line()),
                cell.warnings.clone(),
            ]
            .concat();
            format!("<system-out>{}</system-out>", escaped(&lines.join("\n")))
        }
        // A reader shows every case that has no such element as a pass.
        Outcome::Concretized => {
            let found = attribute(&remarks(cell).join(", "));
            format!("<skipped message=\"concretized but not built: {found}\"/>")
        }
        Outcome::Skipped => format!("<skipped message=\"{message}\"/>"),
        Outcome::Failed if cell.was_broken_already() => {
            format!("<skipped message=\"fails at the base too: {message}\"/>")
        }
        Outcome::Failed => element("failure"),
        Outcome::Error => element("error"),
    };
    let _ = write!(text, "      {inner}\n    </testcase>\n");
    text
}

/// Escapes an attribute's value, also its line ends and tabs, which a reader would make spaces.
fn attribute(text: &str) -> String {
    escaped(text).replace('\n', "&#10;").replace('\t', "&#9;")
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text::redact(text).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\n' | '\t' => escaped.push(character),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

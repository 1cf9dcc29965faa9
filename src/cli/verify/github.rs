//! The report under GitHub Actions: annotations, and the step's summary.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::markdown;
use crate::cli::output;
use crate::commands::verify::Report;
use crate::files::{self, At};
use crate::spack::Outcome;
use crate::text;

/// Prints the annotations and appends the step's summary. The annotations go to standard error,
/// which the runner reads too, since standard output may be one JSON document.
pub fn publish(report: &Report) -> files::Result<()> {
    output::command(&annotations(report));
    let Some(path) = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let file = File::options().append(true).create(true).open(&path);
    file.and_then(|mut file| file.write_all(markdown::render(report).as_bytes()))
        .at("write", &path)
}

pub fn annotations(report: &Report) -> String {
    let mut text = String::new();
    for cell in report.with_cause() {
        let level = match cell.outcome() {
            Outcome::Skipped => "notice",
            _ if cell.was_broken_already() => "warning",
            _ => "error",
        };
        let recipe = report.recipes.get(cell.spec.name());
        let recipe = recipe.map_or(Path::new(""), |recipe| recipe);
        let change = cell.change.map(|it| format!(" ({it})")).unwrap_or_default();
        let title = format!("{} {}{change}", cell.name(), cell.outcome());
        text += &annotation(level, recipe, 1, &title, &cell.full_cause());
    }
    for it in &report.findings {
        text += &annotation("warning", &it.file, it.line, &it.rule, &it.message);
    }
    text
}

fn annotation(level: &str, file: &Path, line: usize, title: &str, message: &str) -> String {
    let data = |text: &str| {
        let text = text::redact(&text::plain(text)).replace("##[", "## [");
        text.replace('%', "%25").replace('\n', "%0A")
    };
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let (file, title) = (property(&file.to_string_lossy()), property(title));
    format!(
        "::{level} file={file},line={line},title={title}::{}\n",
        data(message)
    )
}

//! The report of `explain`, as text.

use std::fmt::Write;
use std::path::Path;

use console::style;

use super::output::facts;
use crate::diagnosis::Diagnosis;
use crate::text;

pub fn describe(diagnosis: &Diagnosis, excerpt: bool) -> String {
    let place = |log: &Path| {
        let line = diagnosis.line.map(|line| format!(":{line}"));
        text::plain(&format!("{}{}", log.display(), line.unwrap_or_default()))
    };
    let rows = [
        ("package", diagnosis.package.clone()),
        ("at", diagnosis.log.as_deref().map(place)),
        ("signature", Some(diagnosis.signature.to_string())),
    ];
    let category = style(format!("{}:", diagnosis.category)).red().bold();
    let mut text = format!("{category} {}\n{}", diagnosis.cause, facts(rows));
    if let Some(hint) = &diagnosis.hint {
        let _ = writeln!(text, "{} {hint}", style("hint:").cyan().bold());
    }
    if excerpt {
        let _ = writeln!(text, "\n{}", diagnosis.excerpt.trim_end());
    }
    text
}

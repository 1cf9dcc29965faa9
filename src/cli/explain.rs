//! `explain`: the diagnosis of any Spack build's logs.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use console::style;

use super::output::{Output, table};
use super::{Exit, Result};
use crate::diagnosis::{self, Diagnosis};
use crate::text;

pub fn run(files: &[PathBuf], excerpt: bool, output: Output) -> Result<Exit> {
    let resolve = |file: &PathBuf| match file.to_str() {
        Some("-") => PathBuf::from("/dev/stdin"),
        _ => file.clone(),
    };
    let diagnosis = diagnosis::diagnose(&files.iter().map(resolve).collect::<Vec<_>>())?;
    output.report(&diagnosis, || describe(&diagnosis, excerpt));
    Ok(Exit::Met)
}

fn describe(diagnosis: &Diagnosis, excerpt: bool) -> String {
    let place = |log: &Path| {
        let line = diagnosis.line.map(|line| format!(":{line}"));
        text::plain(&format!("{}{}", log.display(), line.unwrap_or_default()))
    };
    let rows = [
        ("package", diagnosis.package.clone()),
        ("at", diagnosis.log.as_deref().map(place)),
        ("signature", Some(diagnosis.signature.to_string())),
    ];
    let rows = rows.into_iter();
    let rows: Vec<_> = rows
        .filter_map(|(name, value)| Some(vec![name.to_owned(), value?]))
        .collect();
    let category = style(format!("{}:", diagnosis.category)).red().bold();
    let mut text = format!("{category} {}\n{}", diagnosis.cause, table(2, &rows));
    if let Some(hint) = &diagnosis.hint {
        let _ = writeln!(text, "{} {hint}", style("hint:").cyan().bold());
    }
    if excerpt {
        let _ = writeln!(text, "\n{}", diagnosis.excerpt.trim_end());
    }
    text
}

//! The reports of `cache`, as text.

use std::fmt::Write;

use super::output::table;
use crate::commands::cache::{Done, Item};
use crate::commands::sources::{Archive, Report};
use crate::text::count;

pub fn describe(done: &Done) -> String {
    match done {
        Done::Listed { items } => list(items, "nothing is cached"),
        Done::Added { volume, added } => {
            let mut text = String::new();
            for archive in added {
                let _ = writeln!(text, "{}  {}", archive.sha256, archive.file.display());
            }
            format!("{text}added {} to {volume}\n", count(added.len(), "file"))
        }
        Done::Sources(report) => sources(report),
        Done::Exported { exported, file, .. } => {
            let sources = count(*exported, "source");
            format!("wrote {sources} to {}\n", file.display())
        }
        Done::Imported { volume, sources } => {
            let (added, kept) = (count(sources.added, "source"), sources.already_there);
            format!("added {added} to {volume}; it had {kept} already\n")
        }
        Done::Pruned { removed } => list(removed, "nothing to remove"),
    }
}

fn sources(report: &Report) -> String {
    let row = |it: &Archive| {
        let reason = it.reason.as_ref().map(|reason| format!(": {reason}"));
        let name = format!("{}{}@{}", it.kind.of(), it.package, it.version);
        vec![name, format!("{}{}", it.url, reason.unwrap_or_default())]
    };
    let rows = |archives: &[Archive]| table(2, &archives.iter().map(row).collect::<Vec<_>>());
    let (volume, mut text) = (&report.volume, String::new());
    if let Some(fetched) = report.fetched.as_ref().filter(|it| !it.is_empty()) {
        let sources = count(fetched.len(), "source");
        let _ = write!(text, "added {sources} to {volume}:\n{}", rows(fetched));
    }
    if !report.archives.is_empty() {
        let sources = count(report.archives.len(), "source");
        let _ = write!(
            text,
            "{volume} lacks {sources}:\n{}",
            rows(&report.archives)
        );
    } else if report.failures.is_empty() {
        text += "no source is missing\n";
    }
    if let Some(hint) = &report.hint {
        let _ = writeln!(text, "hint: {hint}");
    }
    for it in &report.failures {
        let (spec, toolchain, cause) = (&it.spec, it.toolchain, &it.cause);
        let _ = writeln!(
            text,
            "the sources of {spec} ({toolchain}) are not known: {cause}"
        );
        if let Some(log) = &it.log {
            let _ = writeln!(text, "  log: {}", log.display());
        }
    }
    text
}

fn list(items: &[Item], when_empty: &str) -> String {
    if items.is_empty() {
        return format!("{when_empty}\n");
    }
    let row = |item: &Item| {
        let note = item.note.as_ref().map(|note| format!(" ({note})"));
        let name = format!("{}{}", item.name, note.unwrap_or_default());
        vec![item.kind.to_owned(), item.size.to_string(), name]
    };
    table(0, &items.iter().map(row).collect::<Vec<_>>())
}

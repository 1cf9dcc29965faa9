//! The reports of `cache`, as text.

use std::fmt::Write;

use super::output::table;
use crate::commands::cache::{Done, Item};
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

//! The file as written, and the words for what is wrong in it.

use serde::Deserialize;
use serde_json::json;

use super::{Mistake, Source, agent, goal, runner, workspace};
use crate::files::written::forms::{self, Fault, Problem};
use crate::files::written::toml::Document;

pub const TABLES: [&str; 4] = ["workspace", "goal", "agent", "runner"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub workspace: workspace::Table,
    pub goal: goal::Table,
    pub agent: agent::Table,
    pub runner: runner::Table,
}

/// The keys of a table. serde lists them when it meets one that is not among them.
pub fn keys_of(table: &str) -> &'static [&'static str] {
    match forms::read::<File>(json!({table: {"": ""}})).map_err(|fault| fault.problem) {
        Err(Problem::UnknownKey(_, known)) => known,
        _ => &[],
    }
}

/// Words a fault, and points at its line.
pub fn mistake(source: &Source, document: &Document, fault: &Fault) -> Mistake {
    let key = fault.key[..fault.key.len().min(2)].join(".");
    let hint = match &fault.problem {
        Problem::UnknownKey(name, _) => {
            let at = document.name_at(&fault.key, name);
            let is_table = document.value[name].is_object();
            let name: String = name.chars().take(64).collect();
            let (message, hint) = match &*key {
                "" if is_table => (format!("unknown table [{name}]"), table_advice(&name)),
                "" => (
                    format!("unknown key {name} outside any table"),
                    key_advice("", &name),
                ),
                _ => (
                    format!("unknown key {name} in [{key}]"),
                    key_advice(&key, &name),
                ),
            };
            return source.mistake(at, message, hint);
        }
        Problem::UnknownChoice(word, choices) => {
            let guess = nearest(word, choices.iter().copied(), |name| name);
            let guess = guess.map_or(String::new(), |name| format!("did you mean {name:?}? "));
            format!("{guess}the choices are {}", choices.join(", "))
        }
        Problem::NotTable => {
            format!("write [{key}] once, on a line of its own, with its keys below it")
        }
        Problem::Value { hint, .. } => hint.clone(),
    };
    let message = format!("{key} {fault}");
    source.mistake(document.value_at(&fault.key), message.trim_start(), hint)
}

/// What to do about a key that `table` does not have. The top level is the table `""`.
fn key_advice(table: &str, name: &str) -> String {
    let mut tables = TABLES;
    // A table's own keys come first, so that they win a tie.
    tables.sort_by_key(|it| *it != table);
    let keys = tables.map(|home| keys_of(home).iter().map(move |key| (home, *key)));
    let bare = name.rsplit('.').next().unwrap_or(name);
    match nearest(bare, keys.into_iter().flatten(), |key| key.1) {
        Some((home, known)) if home == table => format!("did you mean {known}?"),
        Some((home, known)) => format!("{known} belongs under [{home}]"),
        None if table.is_empty() => table_advice(name),
        None => format!("the keys of [{table}] are {}", keys_of(table).join(", ")),
    }
}

fn table_advice(name: &str) -> String {
    match nearest(name, TABLES, |table| table) {
        Some(table) => format!("did you mean [{table}]?"),
        None => format!("the tables are [{}]", TABLES.join("], [")),
    }
}

/// The first of the candidates that are most like `written`, if any is like it at all.
fn nearest<T: Copy>(
    written: &str,
    candidates: impl IntoIterator<Item = T>,
    name: impl Fn(T) -> &'static str,
) -> Option<T> {
    let written: String = written.chars().take(64).collect();
    let written = written.to_lowercase().replace(['-', ' '], "_");
    let likeness = |known: &str| {
        let spelling = strsim::normalized_damerau_levenshtein(&written, known);
        // `timeout` is far from `agent_timeout_seconds` by spelling alone.
        let is_part = written.len() > 2 && (known.contains(&written) || written.contains(known));
        if is_part {
            spelling.midpoint(1.0)
        } else {
            spelling
        }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(name(candidate)), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, candidate)| candidate)
}

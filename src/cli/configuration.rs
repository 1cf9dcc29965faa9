//! The reports of `init` and `config`, as text.

use std::fmt::Write;

use console::style;
use serde_json::{Value, json};

use super::output::table;
use crate::commands::Report;
use crate::commands::configuration::{Mount, Resolved, Written};

pub fn describe_init(written: &Written) -> String {
    let file = written.file.display();
    format!("wrote {file}; `spack-agent run` starts a session\n")
}

pub fn describe(shown: &Resolved) -> String {
    let document = shown.document();
    let mut text = String::new();
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            let _ = write!(text, "{}\n{body}\n", style(title).bold());
        }
    };
    let session = json!({"file": document["file"], "folder": document["state_dir"]});
    section("session", settings(&session));
    for name in ["workspace", "goal", "agent", "runner", "checkouts"] {
        section(name, settings(&document[name]));
    }
    for name in ["missing_checkouts", "images", "volumes"] {
        let items = document[name].as_array().into_iter().flatten();
        let rows: Vec<_> = items.map(|item| vec![cell(item)]).collect();
        section(&name.replace('_', " "), table(2, &rows));
    }
    let row = |it: &Mount| {
        let target = it.target.display().to_string();
        vec![target, cell(&json!(it.access)), it.source.clone()]
    };
    let mounts: Vec<_> = shown.mounts.iter().map(row).collect();
    section("mounts of a build", table(2, &mounts));
    for dag in &shown.dag {
        let body = dag.cause.as_ref().unwrap_or(&dag.graph);
        let rows: Vec<_> = body.lines().map(|line| vec![line.to_owned()]).collect();
        section(&format!("graph with {}", dag.toolchain), table(2, &rows));
    }
    text.pop();
    text
}

/// The values that are set, with nested keys joined by dots.
fn settings(object: &Value) -> String {
    fn collect(prefix: &str, object: &Value, rows: &mut Vec<Vec<String>>) {
        for (key, value) in object.as_object().into_iter().flatten() {
            if value.is_object() {
                collect(&format!("{prefix}{key}."), value, rows);
            } else if !cell(value).is_empty() {
                rows.push(vec![format!("{prefix}{key}"), cell(value)]);
            }
        }
    }
    let mut rows = Vec::new();
    collect("", object, &mut rows);
    table(2, &rows)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace('\n', " "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

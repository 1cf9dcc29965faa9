//! For tests: tables of cases, and the samples of each format in `tests/fixtures/formats`.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::Versioned;
use crate::files;

/// The rows of a table with one `input -> result` to a line. In an input, `; ` is a line break.
pub fn rows(table: &str) -> impl Iterator<Item = (String, &str)> {
    let rows = table
        .trim()
        .lines()
        .map(|row| row.split_once(" -> ").unwrap());
    rows.map(|(input, result)| (input.trim().replace("; ", "\n"), result))
}

pub fn path(version: u64, name: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats");
    dir.join(format!("v{version}/{name}"))
}

pub fn stored(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Asserts that every version up to today's has this sample, and that opening it loses nothing.
#[track_caller]
pub fn assert_opens_whole<T: Versioned>(name: &str) {
    for version in 1..=T::VERSION {
        let path = path(version, name);
        let opened: T = files::load(&path).unwrap().expect("a sample");
        let lost = lost(&stored(&path), &opened);
        assert_eq!(lost, ["/schema_version"], "{}", path.display());
    }
}

/// Where `opened` lacks or has changed a value of `stored`. It may have more keys.
pub fn lost(stored: &Value, opened: &impl Serialize) -> Vec<String> {
    fn below(at: &str, old: &Value, new: Option<&Value>) -> Vec<String> {
        match (old, new) {
            (Value::Object(old), Some(Value::Object(new))) => (old.iter())
                .flat_map(|(key, old)| below(&format!("{at}/{key}"), old, new.get(key)))
                .collect(),
            (Value::Array(old), Some(Value::Array(new))) if old.len() == new.len() => (0..)
                .zip(old.iter().zip(new))
                .flat_map(|(index, (old, new))| below(&format!("{at}/{index}"), old, Some(new)))
                .collect(),
            _ if Some(old) == new => Vec::new(),
            _ => vec![at.to_owned()],
        }
    }
    below("", stored, Some(&json!(opened)))
}

#[test]
fn a_dropped_renamed_or_changed_value_is_lost_and_a_new_key_is_not() {
    let stored = json!({"a": [{"b": 1, "c": null}], "d": [1, 2], "e": "x"});
    let opened = json!({"a": [{"b": 2, "renamed": null}], "d": [1], "e": "x", "new": 0});
    assert_eq!(lost(&stored, &opened), ["/a/0/b", "/a/0/c", "/d"]);
}

//! Compiler flags and pragmas that let a wrong program through. `leniency.toml` lists them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::changes::Change;
use crate::logs::built_in;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    unsound: Kind,
    doubtful: Kind,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kind {
    warnings: Vec<String>,
    flags: Vec<String>,
}

/// The patterns of the unsound ones, and of the doubtful ones.
static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let table: Table = toml::from_str(include_str!("leniency.toml")).expect("a valid table");
    [table.unsound, table.doubtful].map(|kind| {
        let (warnings, flags) = (kind.warnings.join("|"), kind.flags.join("|"));
        let switch = r#"-Wno-(?:error=)?|diagnostic\s+(?:ignored|warning)\s+\\?"-W"#;
        built_in(&format!(
            r"((?:{switch})(?:{warnings})|{flags})(?:[^\w-]|$)"
        ))
    })
});

/// Whether a flag can let a pointer be cut short.
pub fn is_unsound(flag: &str) -> bool {
    PATTERNS[0].is_match(flag)
}

/// Whether a flag hides what is often, but not always, a real fault.
pub fn is_doubtful(flag: &str) -> bool {
    PATTERNS[1].is_match(flag)
}

/// For each such flag that only `after` has: whether it is unsound, and words after "The plan".
pub(super) fn added(before: &str, after: &str) -> Vec<(bool, String)> {
    let mut found = Vec::new();
    for (pattern, is_unsound) in PATTERNS.iter().zip([true, false]) {
        let [before, after] = [before, after].map(|text| {
            let flags = pattern.captures_iter(text).map(|it| it[1].to_owned());
            flags.collect::<BTreeSet<_>>()
        });
        let why = if is_unsound {
            "which lets a pointer be cut to an int; declare the function or mend the type instead"
        } else {
            "which can hide a real fault"
        };
        let new = after.difference(&before);
        found.extend(new.map(|flag| (is_unsound, format!("added `{flag}`, {why}"))));
    }
    found
}

/// The unsound flags that a file gained, under any condition: one may be for another compiler.
pub(super) fn unsound_in(change: &Change) -> Vec<String> {
    let [before, after] = [&change.before, &change.after]
        .map(|bytes| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()));
    let is_patch = after.contains("\n+++ ");
    let lines = |text: &str, counts: &dyn Fn(&str) -> bool| {
        let lines: Vec<_> = text.lines().filter(|line| counts(line)).collect();
        lines.join("\n") + "\n"
    };
    let is_in_force = |line: &str| {
        // Code that takes a flag out has to name it. Its effect is judged after the solve.
        let takes_out = ["filter", "remove", "replace", " in "]
            .iter()
            .any(|it| line.contains(it));
        let is_idle = line.trim_start().starts_with("# ") || change.is_recipe() && takes_out;
        !is_idle && (!is_patch || line.starts_with('+'))
    };
    // A patch may rewrite a line that has the flag already.
    let had = lines(&before, &is_in_force) + &lines(&after, &|it| is_patch && it.starts_with('-'));
    let added = added(&had, &lines(&after, &is_in_force)).into_iter();
    added
        .filter_map(|(is_unsound, what)| is_unsound.then_some(what))
        .collect()
}

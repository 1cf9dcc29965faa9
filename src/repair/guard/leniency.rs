//! Compiler flags and pragmas that let a wrong program through. `leniency.toml` lists them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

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
            r#"((?:{switch})(?:{warnings})|{flags})(?:[^\w-]|$)"#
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

//! Compiler flags and pragmas that let a wrong program through. `leniency.toml` lists them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::changes::Change;
use crate::text::built_in;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    unsound: Kind,
    doubtful: Kind,
    for_c: ForC,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ForC {
    flags: Vec<String>,
    c: String,
    cxx: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Kind {
    warnings: Vec<String>,
    flags: Vec<String>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("leniency.toml")).expect("a valid table"));
/// The names that stand for C's compiler or flags, and for those of C++.
static LANGUAGES: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [&TABLE.for_c.c, &TABLE.for_c.cxx].map(|it| built_in(it)));
/// The patterns of the unsound ones, and of the doubtful ones.
static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [&TABLE.unsound, &TABLE.doubtful].map(|kind| {
        let (warnings, flags) = (kind.warnings.join("|"), kind.flags.join("|"));
        let switch = r#"-Wno-(?:error=)?|diagnostic\s+(?:ignored|warning)\s+\\?"-W"#;
        built_in(&format!(
            r"((?:{switch})(?:{warnings})|{flags})(?:[^\w-]|$)"
        ))
    })
});

/// What follows a flag that goes only to a configure script's probe, which is never installed.
static FOR_A_PROBE: LazyLock<Regex> = LazyLock::new(|| built_in(r"^(?: -W[\w=-]+)* conftest\."));
static SOURCE: LazyLock<Regex> = LazyLock::new(|| built_in(r"[\w*]+\.(?:c|cc|cpp|cxx)\b"));

/// Whether a flag can let a pointer be cut short.
pub fn is_unsound(flag: &str) -> bool {
    PATTERNS[0].is_match(flag)
}

/// Whether a flag hides what is often, but not always, a real fault.
pub fn is_doubtful(flag: &str) -> bool {
    PATTERNS[1].is_match(flag)
}

/// For each such flag that only `after` has: whether it is unsound, and words after "The plan".
///
/// With `is_c_alone`, a flag is for C unless the text names another language.
pub(super) fn added(before: &str, after: &str, is_c_alone: bool) -> Vec<(bool, String)> {
    let [before, after] = [before, after].map(|text| flags_in(text, is_c_alone));
    let new = after.difference(&before).map(|&(flag, is_unsound)| {
        let why = if is_unsound {
            "which lets a pointer be cut to an int; declare the function or mend the type instead"
        } else {
            "which can hide a real fault"
        };
        (is_unsound, format!("added `{flag}`, {why}"))
    });
    new.collect()
}

/// Each such flag, and whether it is unsound where it stands.
fn flags_in(text: &str, is_c_alone: bool) -> BTreeSet<(&str, bool)> {
    let mut found = BTreeSet::new();
    for (pattern, is_unsound) in PATTERNS.iter().zip([true, false]) {
        for flag in pattern.captures_iter(text).filter_map(|it| it.get(1)) {
            if is_for_a_probe(&text[..flag.start()], &text[flag.end()..]) {
                continue;
            }
            let is_unsound = is_unsound
                || TABLE.for_c.flags.iter().any(|it| it == flag.as_str())
                    && is_for_c(&text[..flag.start()]).unwrap_or(is_c_alone);
            found.insert((flag.as_str(), is_unsound));
        }
    }
    found
}

/// Whether the flag between these texts is in a command that compiles a probe and nothing else.
fn is_for_a_probe(before: &str, after: &str) -> bool {
    let line = before.rsplit('\n').take(1).chain(after.lines().take(1));
    let mut sources = line.flat_map(|it| SOURCE.find_iter(it));
    FOR_A_PROBE.is_match(after) && sources.all(|it| it.as_str().starts_with("conftest."))
}

/// Whether the last language that is named before a flag is C: in its line, or in those that lead
/// into that line.
fn is_for_c(before: &str) -> Option<bool> {
    let mut lines = before.rsplit('\n');
    let own = lines.next();
    let leading = lines.take_while(|line| line.ends_with([':', '(', '[', '\\']));
    own.into_iter().chain(leading).find_map(|line| {
        let last = |names: &Regex| names.find_iter(line).last().map(|it| it.start());
        let [c, cxx] = LANGUAGES.each_ref().map(last);
        c.or(cxx).map(|_| c > cxx)
    })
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
        // Code that takes a flag out has to name it. Its effect is judged after the concretization.
        let takes_out = ["filter", "remove", "replace", " in "]
            .iter()
            .any(|it| line.contains(it));
        let is_idle = line.trim_start().starts_with("# ") || change.is_recipe() && takes_out;
        !is_idle && (!is_patch || line.starts_with('+'))
    };
    // A patch may rewrite a line that has the flag already.
    let had = lines(&before, &is_in_force) + &lines(&after, &|it| is_patch && it.starts_with('-'));
    let added = added(&had, &lines(&after, &is_in_force), false).into_iter();
    added
        .filter_map(|(is_unsound, what)| is_unsound.then_some(what))
        .collect()
}

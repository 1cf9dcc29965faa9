//! Whether a build still covers as much: its targets, its tests, and its stopping at an error.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::spack::effects::{Call, CallKind, Rehearsal};
use crate::text::{self, built_in};

/// Make's short options that take a value, which may follow in the same word.
const MAKES_VALUED: &str = "CEfIjloOW";
/// The options of Make and Ninja whose value is always there, and so may be the next word.
const BEFORE_A_VALUE: &str = "-C -E -f -I -o -W -d -t --directory --file --makefile --include-dir";

/// The programs or variables, and their options that filter tests.
static FILTERS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let rows = text::rows(include_str!("test_filters.tsv"));
    rows.map(|(names, options)| (built_in(&format!("^(?:{names})$")), options))
        .collect()
});

/// One way in which fewer tests run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Filter {
    /// Such as `ctest -E`, or `GTEST_FILTER`.
    pub means: String,
    pub selection: String,
}

/// The calls that reach a program: its own, and those that set its environment.
pub fn given(rehearsal: &Rehearsal) -> impl Iterator<Item = &Call> {
    let calls = rehearsal.calls.iter();
    calls.filter(|call| matches!(call.kind, CallKind::Run | CallKind::Set))
}

/// Each `NAME=VALUE` of a call, without CMake's type or the sign of Make's `+=`.
fn assignments(call: &Call) -> impl Iterator<Item = (&str, &str)> {
    let pairs = call.words.iter().filter_map(|word| word.split_once('='));
    pairs.filter_map(|(name, value)| Some((name.split([':', '+']).next()?, value)))
}

fn is_make(call: &Call) -> bool {
    matches!(call.name.as_str(), "make" | "gmake")
}

/// What `cmake --build` hands on to Make or Ninja.
fn handed_on(call: &Call) -> &[String] {
    let dashes = call.words.iter().position(|word| word == "--");
    let dashes = dashes.filter(|_| call.name == "cmake");
    dashes.map_or(&[], |at| &call.words[at + 1..])
}

pub fn ignores_errors(call: &Call) -> bool {
    let is_the_option = |word: &str| match word.strip_prefix('-') {
        // A long option may be cut short.
        Some(long) if long.starts_with('-') => long.len() > 2 && "-ignore-errors".starts_with(long),
        Some(letters) => (letters.chars())
            .take_while(|it| it.is_ascii_alphabetic() && !MAKES_VALUED.contains(*it))
            .any(|it| it == 'i'),
        None => false,
    };
    let is_inherited = assignments(call).any(|(name, flags)| {
        // There, the first word needs no dash.
        let flags = format!("-{}", flags.trim_start());
        let flags = flags
            .strip_prefix('-')
            .filter(|it| it.starts_with('-'))
            .unwrap_or(&flags);
        matches!(name, "MAKEFLAGS" | "GNUMAKEFLAGS") && flags.split_whitespace().any(is_the_option)
    });
    let has = |words: &[&str]| call.words.iter().any(|it| words.contains(&it.as_str()));
    let is_builder = is_make(call)
        || matches!(call.name.as_str(), "ninja" | "ctest")
        || call.name == "cmake" && has(&["--build"]);
    let options = if is_make(call) {
        &call.words
    } else {
        handed_on(call)
    };
    let is_told = is_builder && call.may_fail || options.iter().any(|it| is_the_option(it));
    // Cleaning fails where there is nothing to clean.
    (is_told || is_inherited) && !has(&["clean", "distclean"])
}

pub fn test_filters(rehearsal: &Rehearsal) -> BTreeSet<Filter> {
    let mut found = BTreeSet::new();
    for call in given(rehearsal) {
        for (names, options) in FILTERS.iter() {
            // The program may be an argument, as in `python -m pytest`.
            let line = std::iter::once(&call.name).chain(&call.words);
            let mut line = line
                .map(String::as_str)
                .skip_while(|it| !names.is_match(it));
            if let Some(program) = line.next() {
                found.extend(filtering(program, options, line));
            }
            for (name, value) in assignments(call).filter(|(name, _)| names.is_match(name)) {
                let selects_all = ["*", "all", "1", "on", "yes", "true"]
                    .iter()
                    .any(|it| value.eq_ignore_ascii_case(it));
                if *options != "*" {
                    found.extend(filtering(name, options, value.split([' ', ';'])));
                } else if !selects_all {
                    let (means, selection) = (name.into(), value.into());
                    found.insert(Filter { means, selection });
                }
            }
        }
    }
    found
}

/// Those of `options` that are among the `words` for a program or in a variable, with their values.
fn filtering<'a>(name: &str, options: &str, words: impl Iterator<Item = &'a str>) -> Vec<Filter> {
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let filter = |(index, word): (usize, &&str)| {
        let (option, joined) = word.split_once('=').unwrap_or((word, ""));
        let rest = words[index + 1..].iter();
        let rest = rest.take_while(|it| joined.is_empty() && !it.starts_with('-'));
        options.split(' ').any(|it| it == option).then(|| Filter {
            means: format!("{name} {option}"),
            selection: joined.to_owned() + &rest.copied().collect::<Vec<_>>().join(" "),
        })
    };
    words.iter().enumerate().filter_map(filter).collect()
}

/// What Make, Ninja, CMake and Meson are asked to build or install, in words.
pub fn targets(rehearsal: &Rehearsal) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for call in given(rehearsal) {
        let words = &call.words[..];
        let after = |options: &[&str]| -> Vec<&str> {
            let mut values = Vec::new();
            for (index, word) in words.iter().enumerate() {
                let (option, joined) = word.split_once('=').unwrap_or((word, ""));
                if options.contains(&option) {
                    let rest = words[index + 1..].iter().map(String::as_str);
                    let rest = rest.take_while(|it| !it.starts_with('-'));
                    values.extend(std::iter::once(joined).chain(rest));
                }
            }
            values.retain(|it| !it.is_empty());
            values
        };
        let mut dir = None;
        let named = match (call.name.as_str(), words.first().map(String::as_str)) {
            ("make" | "gmake" | "ninja", _) => {
                dir = after(&["-C", "--directory"]).first().copied();
                dir = dir.or(words.iter().find_map(|it| it.strip_prefix("-C")));
                bare(words)
            }
            ("cmake", Some("--build")) => {
                [after(&["--target", "-t"]), bare(handed_on(call))].concat()
            }
            ("cmake", Some("--install")) => [vec!["install"], after(&["--component"])].concat(),
            ("meson", Some("compile")) => bare(&words[1..]),
            _ => continue,
        };
        let place = dir.map(|it| format!(" in {it}")).unwrap_or_default();
        if named.is_empty() {
            found.insert(format!("the default target{place}"));
        }
        found.extend(named.iter().map(|it| format!("the target `{it}`{place}")));
    }
    found
}

/// The words that are no option, no option's value and no assignment.
fn bare(words: &[String]) -> Vec<&str> {
    let is_bare = |(index, word): &(usize, &String)| {
        let is_value = words[..*index].last().is_some_and(|option| {
            BEFORE_A_VALUE.split(' ').any(|it| it == option)
                || option.starts_with('-') && word.parse::<f64>().is_ok()
        });
        !is_value && !word.is_empty() && !word.starts_with('-') && !word.contains('=')
    };
    let words = words.iter().enumerate().filter(is_bare);
    words.map(|(_, word)| word.as_str()).collect()
}

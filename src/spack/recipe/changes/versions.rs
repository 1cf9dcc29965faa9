//! A recipe's versions, in Spack's order, and the ranges that select among them.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use crate::spack::recipe::{Directive, Recipe, Value};
use crate::text::built_in;

/// Spack's names for what is newer than any number, in rising order.
const NEWEST: [&str; 6] = ["stable", "trunk", "head", "master", "main", "develop"];

static PART: LazyLock<Regex> = LazyLock::new(|| built_in("[0-9]+|[A-Za-z]+"));

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    /// Below the release that it follows, where anything else that follows it is above.
    Prerelease(&'a str),
    End,
    Word(&'a str),
    Number(u128),
    Newest(usize),
}

fn parts(version: &str) -> Vec<Part<'_>> {
    let read = PART.find_iter(version).map(|part| match part.as_str() {
        word @ ("alpha" | "beta" | "rc") => Part::Prerelease(word),
        part => (part.parse().ok().map(Part::Number))
            .or_else(|| NEWEST.iter().position(|it| *it == part).map(Part::Newest))
            .unwrap_or(Part::Word(part)),
    });
    read.chain([Part::End]).collect()
}

/// Whether a version is in a list of ranges such as `:1.2,=2.0,3`, where `1.2` covers 1.2.7.
pub fn is_in(version: &str, ranges: &str) -> bool {
    let version = parts(version);
    ranges.split(',').map(str::trim).any(|range| {
        if let Some(exact) = range.strip_prefix('=') {
            return version == parts(exact);
        }
        let (lowest, highest) = range.split_once(':').unwrap_or((range, range));
        let (is_open, highest) = (lowest.is_empty(), parts(highest));
        let start = &highest[..highest.len() - 1];
        (is_open || version >= parts(lowest)) && (version <= highest || version.starts_with(start))
    })
}

pub struct Release<'a> {
    pub version: &'a str,
    pub directive: &'a Directive,
}

impl<'a> Release<'a> {
    /// Newest first, and without those whose number is computed.
    pub fn all(recipe: &'a Recipe) -> Vec<Self> {
        let read = |directive: &'a Directive| {
            let version = directive.version()?;
            Some(Self { version, directive })
        };
        let mut all: Vec<_> = recipe.named("version").filter_map(read).collect();
        all.sort_by_key(|it| Reverse(parts(it.version)));
        all.dedup_by_key(|it| it.version);
        all
    }

    /// Whether it may stand for a change. A branch moves, and nobody maintains a deprecated
    /// version.
    pub fn can_be_built(&self) -> bool {
        !self.is_branch() && !self.is("deprecated")
    }

    pub fn is_branch(&self) -> bool {
        self.directive.call.keywords.contains_key("branch")
    }

    pub fn is(&self, flag: &str) -> bool {
        self.directive.call.keywords.get(flag) == Some(&Value::Code("True".into()))
    }
}

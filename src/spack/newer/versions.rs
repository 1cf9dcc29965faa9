//! Which of the versions in a listing are releases, and newer than a recipe's.
//!
//! A name may hold anything where the version stands: `2.0rc1`, `1.2-win64`, a snapshot's date. So
//! a release is what has a usual form, or the form of the recipe's own.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use super::listing::{Declared, Scheme};
use crate::spack::spec::Version;
use crate::text::built_in;

/// The words that make a pre-release of any version.
static UNFINISHED: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?ix)alpha | beta | rc | pre | dev | trial | snap | nightly | test | git | svn | exp
        | [0-9][._-]?[abcm][0-9]+$
        | \.99\.9[0-9][0-9]$ | \..+\.9[0-9]{3}$",
    )
});
/// A final or a post release, as PEP 440 spells it.
static PYTHON: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^[0-9]+(?:\.[0-9]+)*(?:[._-]?post[0-9]*|-[0-9]+)?$"));
/// What marks a release that was made again.
static PATCH_LEVEL: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"[._-]?(?:p|pl|post|patch)[0-9]+$|-[1-9]$"));
static DAY: LazyLock<Regex> = LazyLock::new(|| built_in(r"[^0-9](?:19|20)[0-9]{6}"));
static LAST_ZEROS: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?:\.0)+($|[._-]?[A-Za-z])"));
const LONGEST: usize = 64;

/// How a version begins. Spack orders any date after any count, whichever came later.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Era {
    Count,
    Year,
    Day,
}

impl Era {
    fn of(version: &str) -> Self {
        let first = leading_number(version);
        let is_date = first.starts_with("19") || first.starts_with("20");
        match first.len() {
            4 if is_date => Self::Year,
            6.. => Self::Day,
            _ => Self::Count,
        }
    }
}

/// The releases that a recipe has.
pub struct History<'a> {
    scheme: Scheme,
    declared: &'a [Declared],
    /// Those in the numbering that the project uses now.
    own: Vec<&'a str>,
    /// Those in a numbering that it has given up, and that would seem newer.
    bygone: Vec<&'a str>,
}

impl<'a> History<'a> {
    pub fn of(declared: &'a [Declared], scheme: Scheme) -> Self {
        let is_numbered = |it: &&Declared| !leading_number(&it.version).is_empty();
        let is_final = |it: &&Declared| !is_unfinished(&it.version, scheme);
        let mut releases: Vec<_> = declared
            .iter()
            .filter(is_numbered)
            .filter(is_final)
            .collect();
        if releases.is_empty() {
            releases = declared.iter().filter(is_numbered).collect();
        }
        // Maintainers write the newest first, and prefer a release where a snapshot would win.
        let first = releases.iter().position(|it| !it.is_deprecated);
        let first = first.unwrap_or_default();
        let preferred = releases.iter().find(|it| it.is_preferred);
        let era = match (
            releases.get(first).map(|it| Era::of(&it.version)),
            preferred,
        ) {
            (Some(Era::Day), Some(preferred)) => Some(Era::of(&preferred.version)),
            (era, _) => era,
        };
        let (mut own, mut bygone) = (Vec::new(), Vec::new());
        for (at, release) in releases.iter().enumerate() {
            let text = release.version.as_str();
            let is_above = key(text, scheme) > key(&releases[first].version, scheme);
            if Some(Era::of(text)) != era || (release.is_deprecated && at > first && is_above) {
                bygone.push(text);
            } else {
                own.push(text);
            }
        }
        own.sort_by_key(|it| Reverse(key(it, scheme)));
        Self {
            scheme,
            declared,
            own,
            bygone,
        }
    }

    pub fn current(&self) -> Option<&'a str> {
        self.own.first().copied()
    }

    /// The releases among `listed` that the recipe lacks and that are newer, the newest first.
    pub fn newer(&self, listed: &[String]) -> Vec<String> {
        let key = |text: &str| key(text, self.scheme);
        let floor = self.current().and_then(key);
        let is_new = |text: &&String| {
            key(text) > floor && self.declared.iter().all(|it| key(&it.version) != key(text))
        };
        let releases = listed.iter().filter(|it| self.is_release(it));
        let mut newer: Vec<_> = releases.filter(is_new).cloned().collect();
        newer.sort_by_cached_key(|it| (Reverse(key(it)), Reverse(it.len())));
        newer.dedup_by_key(|it| key(it));
        newer
    }

    /// Whether a listing with this version is recent enough to know of the recipe's newest.
    pub fn is_reached_by(&self, listed: &str) -> bool {
        let key = |text| key(text, self.scheme);
        self.current().is_some_and(|current| {
            key(listed) == key(current) || (key(listed) > key(current) && self.is_release(listed))
        })
    }

    fn is_release(&self, text: &str) -> bool {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        text.len() <= LONGEST
            && !leading_number(text).is_empty()
            && text.chars().all(is_plain)
            && !is_unfinished(text, self.scheme)
            && self.has_a_known_form(text)
            && self.is_of_this_era(text)
    }

    fn has_a_known_form(&self, text: &str) -> bool {
        let plain = PATCH_LEVEL.replace(text, "");
        let is_usual = match self.scheme {
            Scheme::Python => PYTHON.is_match(text),
            Scheme::R => form(text).chars().all(|it| ".-".contains(it)),
            Scheme::Plain | Scheme::Perl => form(&plain).chars().all(|it| it == '.'),
        };
        let is_like = |own: &&str| form(own).replace('.', "") == form(text).replace('.', "");
        // A tag such as `v2` follows a series, and a date behind a version marks a snapshot.
        let is_odd = |text: &str| form(text).is_empty() || DAY.is_match(text);
        let may_be_odd = self.scheme == Scheme::Python || self.own.iter().any(|it| is_odd(it));
        // CPAN takes a version with `_` for a trial.
        let is_trial = self.scheme == Scheme::Perl && text.contains('_');
        (is_usual || self.own.iter().any(is_like)) && (may_be_odd || !is_odd(text)) && !is_trial
    }

    fn is_of_this_era(&self, text: &str) -> bool {
        let (era, Some(current)) = (Era::of(text), self.current()) else {
            return true;
        };
        if era == Era::of(current) {
            let series = leading_number(text);
            let is_like = |old: &&str| leading_number(old) == series;
            return series == leading_number(current) || !self.bygone.iter().any(is_like);
        }
        // Projects do change to years. In an index, even a day is a release.
        let may_follow = era == Era::Year || self.scheme == Scheme::Python;
        may_follow && self.bygone.iter().all(|old| Era::of(old) != era)
    }
}

fn leading_number(text: &str) -> &str {
    text.split(|it: char| !it.is_ascii_digit())
        .next()
        .unwrap_or_default()
}

fn is_unfinished(text: &str, scheme: Scheme) -> bool {
    match scheme {
        Scheme::Python if PYTHON.is_match(text) => false,
        Scheme::Python if text.ends_with(['a', 'b']) => true,
        _ => UNFINISHED.is_match(text),
    }
}

/// A version without its digits. One letter at its end, as in `1.1.1w`, is like any other.
fn form(text: &str) -> String {
    let stem = text.strip_suffix(|it: char| it.is_ascii_alphabetic());
    let stem = stem.filter(|it| it.ends_with(|it: char| it.is_ascii_digit()));
    let mut form = stem
        .unwrap_or(text)
        .replace(|it: char| it.is_ascii_digit(), "");
    form.extend(stem.map(|_| '*'));
    form
}

/// What orders versions: Spack's order, except that 1.2.0 is 1.2, and that Perl's are decimals.
fn key(text: &str, scheme: Scheme) -> Option<Version> {
    let mut text = text.to_owned();
    if scheme == Scheme::Perl && form(&text).chars().all(|it| it == '.') {
        text = match text.split('.').collect::<Vec<_>>()[..] {
            [whole, fraction] => format!("{whole}.{fraction:0<12}"),
            [whole, minor, patch] => format!("{whole}.{minor:0>3}{patch:0>3}000000"),
            _ => text.clone(),
        };
    }
    Version::parse(&LAST_ZEROS.replace(&text, "$1"))
}

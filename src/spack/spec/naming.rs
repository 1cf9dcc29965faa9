//! Which version a name stands for: that of a file, of an archive's top directory, or of a tag.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::built_in;

static NUMBERS: LazyLock<Regex> = LazyLock::new(|| built_in(r"[0-9]+(?:[._-][0-9]+)*"));
static DOTTED: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?:^|[-_])[vV]?([0-9]+(?:\.[0-9]+)+)"));
static EXTENSION: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?:\.tar)?\.(?:[gxl]z|bz2|zst|Z|t[gbx]z2?|tar|zip)$"));
static PRERELEASE: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?i)[0-9](?:[._-]?(?:alpha|beta|dev|pre|rc)[._-]?[0-9]*|[ab][0-9]+)$")
});

/// The words that mark a prerelease, which has a release's numbers and other code.
const PRERELEASES: [&str; 5] = ["alpha", "beta", "dev", "pre", "rc"];

#[derive(Debug, PartialEq, Eq)]
pub enum Named<'a> {
    This,
    Other(&'a str),
    Nothing,
}

/// Whether `name` stands for `this` version, or for one of the `others` of its package.
pub fn named<'a>(name: &str, this: &str, others: &[&'a str]) -> Named<'a> {
    let spelled = others.iter().filter(|other| spells(name, other));
    let other = spelled.max_by_key(|other| other.len());
    match other {
        Some(other) if spells(name, this) && other.len() <= this.len() => Named::This,
        Some(other) if trimmed(other) == trimmed(this) || spells(name, this) => Named::Other(other),
        _ if has_numbers_of(name, this) => Named::This,
        // `2019` in `2019_U9` is the start of 2019.9, and so are its numbers.
        Some(other) if numbers(this).len() <= numbers(other).len() || !mentions(name, this) => {
            Named::Other(other)
        }
        _ => Named::Nothing,
    }
}

/// [`named`] for a version that is new: any other version in `name` counts, declared or not.
pub fn claimed<'a>(name: &'a str, this: &str, others: &[&'a str]) -> Named<'a> {
    let stem = EXTENSION.find(name).map_or(name, |it| &name[..it.start()]);
    let dotted = DOTTED.captures(stem).and_then(|it| it.get(1));
    let is_prerelease = |text: &str| PRERELEASE.is_match(text);
    match (named(name, this, others), dotted) {
        (Named::This, _) if is_prerelease(stem) != is_prerelease(this) => {
            Named::Other(dotted.map_or(stem, |it| &stem[it.start()..]))
        }
        (Named::Nothing, Some(found)) if !is_series_of(found.as_str(), this) => {
            Named::Other(found.as_str())
        }
        (named, _) => named,
    }
}

/// What stands before the version in the name of a file or a directory.
pub fn project_in(name: &str) -> Option<&str> {
    let start = DOTTED.find(name)?.start();
    (start > 0).then(|| &name[..start])
}

/// A name without its case and its separators, in which registries and projects are not constant.
pub fn letters(name: &str) -> String {
    let kept = name.chars().filter(char::is_ascii_alphanumeric);
    kept.map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether a version that a project states is `this` one, as `v2.0` is 2.0.0 and 1.0b1 is
/// 1.0-beta1.
pub fn is_spelling_of(stated: &str, this: &str) -> bool {
    let initials = |version: &str| -> Vec<_> {
        let words = words(version.trim_start_matches(['v', 'V']));
        words.iter().filter_map(|it| it.chars().next()).collect()
    };
    // What follows a `+` tells builds apart, and not releases.
    let stated = stated.split('+').next().unwrap_or(stated);
    let has_no_dot = numbers(stated).len() == 1 || numbers(this).len() == 1;
    initials(stated) == initials(this)
        && (trimmed(stated) == trimmed(this) || has_no_dot && digits(stated) == digits(this))
}

/// Whether `series` is numbers alone, and the start of a longer `version`.
pub fn is_series_of(series: &str, version: &str) -> bool {
    let is_longer = numbers(version).len() > numbers(series).len() || !words(version).is_empty();
    words(series).is_empty() && is_longer && numbers(version).starts_with(&numbers(series))
}

/// Whether nothing but an archive's extension follows the version.
pub fn ends_in(file: &str, version: &str) -> bool {
    let stem = EXTENSION.replace(file, "").replace(['-', '_'], ".");
    stem.ends_with(&version.replace(['-', '_'], "."))
}

/// A number in `name` that looks like a version, and cannot be `this` one.
pub fn unknown_version<'a>(name: &'a str, this: &str) -> Option<&'a str> {
    let found = DOTTED.captures(name)?.get(1)?.as_str();
    (!mentions(name, this)).then_some(found)
}

/// Whether all the numbers of a version are in the text, in their order and however spelled.
pub fn mentions(text: &str, version: &str) -> bool {
    let (all, own) = (numbers(text), numbers(version));
    let is_inside = !own.is_empty() && all.windows(own.len()).any(|part| part == own);
    is_inside || has_numbers_of(text, version)
}

/// Whether one version's numbers are the start of the other's, as 1.2 is of 1.2.3.
pub fn is_same_series(a: &str, b: &str) -> bool {
    let (a, b) = (numbers(a), numbers(b));
    a.starts_with(&b) || b.starts_with(&a)
}

/// Whether two versions can be names of one release, as 323 and 3.23, or 2024r1 and 2024.1.1 are.
/// A line that was copied, with only its number changed, gives no such pair.
pub fn are_synonyms(a: &str, b: &str) -> bool {
    let (of_a, of_b) = (words(a), words(b));
    let mut differing = (of_a.iter().filter(|it| !of_b.contains(it)))
        .chain(of_b.iter().filter(|it| !of_a.contains(it)));
    if differing.any(|word| PRERELEASES.contains(&word.as_str())) {
        return false;
    }
    if of_a == of_b {
        let has_no_dot = numbers(a).len() == 1 || numbers(b).len() == 1;
        return trimmed(a) == trimmed(b) || (has_no_dot && digits(a) == digits(b));
    }
    (of_a.starts_with(&of_b) || of_b.starts_with(&of_a)) && is_same_series(a, b)
}

/// Whether the version stands in the text as a whole, whatever separates its parts.
fn spells(text: &str, version: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace('_', ".");
    let (text, version) = (plain(text), plain(version));
    let (dotted, version) = (text.replace('-', "."), version.replace('-', "."));
    let is_digit = |c: char| c.is_ascii_digit();
    let is_whole = |(at, _): (usize, &str)| {
        let (before, after) = (&text[..at], &text[at + version.len()..]);
        let continues = before
            .strip_suffix('.')
            .unwrap_or(before)
            .ends_with(is_digit);
        let is_continued = after.starts_with(|c: char| c.is_alphanumeric())
            || after
                .strip_prefix('.')
                .is_some_and(|it| it.starts_with(is_digit));
        // Any name may hold a lone number.
        let is_apart = numbers(&version).len() > 1 || after.is_empty() && before.ends_with('-');
        !continues && !is_continued && is_apart
    };
    dotted.match_indices(&version).any(is_whole)
}

/// Whether some run of numbers in the text is the version's, give or take its dots and last zeros.
fn has_numbers_of(text: &str, version: &str) -> bool {
    let runs = NUMBERS.find_iter(text).flat_map(|run| {
        // The first number may be the end of the package's name, as in `bzip2-1.0.8`.
        let rest = run.as_str().split_once(['-', '_']).map(|(_, rest)| rest);
        [Some(run.as_str()), rest]
    });
    runs.flatten().any(|run| {
        trimmed(run) == trimmed(version) || (numbers(run).len() == 1 && run == digits(version))
    })
}

/// The numbers in a text, without leading zeros. They stay text, since they may be of any length.
fn numbers(text: &str) -> Vec<&str> {
    let runs = text.split(|c: char| !c.is_ascii_digit());
    let runs = runs.filter(|run| !run.is_empty());
    runs.map(|run| run.trim_start_matches('0')).collect()
}

fn trimmed(version: &str) -> Vec<&str> {
    let mut numbers = numbers(version);
    while numbers.len() > 1 && numbers.last() == Some(&"") {
        numbers.pop();
    }
    numbers
}

fn digits(version: &str) -> String {
    version.chars().filter(char::is_ascii_digit).collect()
}

fn words(version: &str) -> Vec<String> {
    let runs = version.split(|c: char| !c.is_alphabetic());
    let runs = runs.filter(|run| !run.is_empty());
    runs.map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_for_the_version_that_it_spells_in_full() {
        let others = ["1.0", "1.0.1", "1.6", "1.1.1v", "2019", "1.2.2_p1"];
        for (name, this, expected) in [
            ("app-1.0", "1.1", Named::Other("1.0")),
            ("app-1.0", "1.0.2", Named::Other("1.0")),
            ("app_1.0.1.orig.tar.gz", "1.0", Named::Other("1.0.1")),
            ("bzip2-1.0.1", "2.1", Named::Other("1.0.1")),
            ("app-1.16", "1.16", Named::This),
            ("app_1_16_0", "1.16", Named::This),
            ("app-1.1.1v", "1.1.1w", Named::Other("1.1.1v")),
            ("app-1.2.2_p1", "1.2.2", Named::Other("1.2.2_p1")),
            ("tbb-2019_U9", "2019.9", Named::Nothing),
            ("v323.tar.gz", "3.23", Named::This),
            ("source", "1.1", Named::Nothing),
        ] {
            let others: Vec<_> = others.into_iter().filter(|it| *it != this).collect();
            assert_eq!(named(name, this, &others), expected, "{name} {this}");
        }
    }

    #[test]
    fn upstreams_second_names_are_synonyms_and_a_changed_number_is_none() {
        for (a, b) in [
            ("3.23", "323"),
            ("1.2.2", "1.2.2_p1"),
            ("1.4.1-patch", "1.4.1"),
            ("2.26-t9b_atlas", "2.26-t9"),
            ("2024.1.1", "2024r1"),
            ("1.2", "1.2.0"),
        ] {
            assert!(are_synonyms(a, b) && are_synonyms(b, a), "{a} {b}");
        }
        for (a, b) in [
            ("2.0.1", "2.0"),
            ("1.11", "11.1"),
            ("1.1.1w", "1.1.1v"),
            ("1.0", "1.0rc1"),
        ] {
            assert!(!are_synonyms(a, b) && !are_synonyms(b, a), "{a} {b}");
        }
    }
}

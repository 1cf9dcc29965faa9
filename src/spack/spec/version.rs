//! Versions in Spack's order, and the lists of ranges that follow `@` in a spec.
//!
//! This follows `spack.version`, even where that surprises: `1.3rc1` is in `:1.2`.

use std::ops::Range;

/// The names that are newer than any number, in rising order.
const BRANCHES: [&str; 7] = [
    "stable", "nightly", "trunk", "head", "master", "main", "develop",
];
/// What may follow a release's parts, in rising order.
const MATURITIES: [&str; 4] = ["alpha", "beta", "rc", "final"];
const FINAL: (usize, Option<u128>) = (3, None);

/// One version, such as `1.2.3`, `2.0rc1`, `develop` or `git.fix=1.2`. Separators do not count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    parts: Vec<Part>,
    /// An index into `MATURITIES`, and the number after that word.
    maturity: (usize, Option<u128>),
    git_ref: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Word(String),
    Number(u128),
    /// An index into `BRANCHES`.
    Branch(usize),
}

impl Part {
    /// The part that a run of digits, or of letters, stands for.
    fn new(run: &[u8]) -> Self {
        let run = String::from_utf8_lossy(run);
        match BRANCHES.iter().position(|it| *it == run) {
            Some(index) => Self::Branch(index),
            None if run.starts_with(char::is_numeric) => {
                Self::Number(run.parse().unwrap_or(u128::MAX))
            }
            None => Self::Word(run.into_owned()),
        }
    }

    fn maturity(&self) -> Option<usize> {
        (MATURITIES.iter()).position(|it| matches!(self, Self::Word(word) if word == it))
    }
}

impl Version {
    /// Reads a version. `None` for text that Spack would refuse.
    pub fn parse(text: &str) -> Option<Self> {
        let (git_ref, text) = match text.split_once('=') {
            Some((name, version)) => (Some(name.strip_prefix("git.").unwrap_or(name)), version),
            None => (None, text),
        };
        let mut parts = Vec::new();
        for piece in text.trim().split(['.', '-', '_']).map(str::as_bytes) {
            piece.iter().all(u8::is_ascii_alphanumeric).then_some(())?;
            let runs = piece.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            parts.extend(runs.map(Part::new));
        }
        let (word, number) = match parts[..] {
            [_, .., _, Part::Number(number)] => (parts.len() - 2, Some(number)),
            _ => (parts.len().saturating_sub(1), None),
        };
        let maturity = parts
            .get(word)
            .filter(|_| word > 0)
            .and_then(Part::maturity);
        parts.truncate(maturity.map_or(usize::MAX, |_| word));
        Some(Self {
            parts,
            maturity: maturity.map_or(FINAL, |index| (index, number)),
            git_ref: git_ref.map(str::to_owned),
        })
    }

    /// Whether it is nothing but numbers, as `1.2.3` is.
    pub fn is_numeric(&self) -> bool {
        let is_number = |part: &Part| matches!(part, Part::Number(_));
        self.maturity == FINAL && !self.parts.is_empty() && self.parts.iter().all(is_number)
    }

    /// Whether it is a name such as `develop`, which is newer than any number.
    pub fn is_branch(&self) -> bool {
        matches!(self.parts.first(), Some(Part::Branch(_)))
    }

    /// How many parts the two have in common at their start.
    pub fn parts_shared_with(&self, other: &Self) -> usize {
        let pairs = self.parts.iter().zip(&other.parts);
        pairs.take_while(|(own, other)| own == other).count()
    }

    /// The first version beyond a range that ends in this one: `1.3` for `1.2`.
    fn successor(mut self) -> Self {
        let (index, number) = &mut self.maturity;
        match self.parts.last_mut() {
            _ if *index != FINAL.0 => *number = Some(number.map_or(0, |it| it.saturating_add(1))),
            Some(Part::Number(last)) => *last = last.saturating_add(1),
            Some(Part::Branch(last)) => *last += 1,
            Some(Part::Word(last)) => match last.pop() {
                Some('z') | None => last.push_str("zA"),
                Some('Z') => last.push('a'),
                Some(letter) => last.extend((letter..).nth(1)),
            },
            // An open end.
            None => self.parts.push(Part::Branch(usize::MAX)),
        }
        self
    }
}

/// Ranges and exact versions, such as `:1.2,=2.0,3`. `3` is a range, which holds `3.1` too.
#[derive(Debug, Default)]
pub struct VersionList {
    exact: Vec<Version>,
    /// In order, and joined where they meet.
    ranges: Vec<Range<Version>>,
}

impl VersionList {
    /// Reads a list of versions and ranges. `None` for text that Spack would refuse, or for a git
    /// ref that it would have to look up.
    pub fn parse(text: &str) -> Option<Self> {
        let mut list = Self::default();
        for item in text.replace(' ', "").split(',') {
            let exact = item.strip_prefix('=').unwrap_or(item);
            let is_hash = exact.len() == 40 && exact.chars().all(|c| c.is_ascii_hexdigit());
            if (is_hash || exact.starts_with("git.")) && !exact.contains('=') {
                return None;
            } else if item.contains('=') && !item.contains(':') {
                list.exact.push(Version::parse(exact)?);
            } else {
                let (lowest, highest) = item.split_once(':').unwrap_or((item, item));
                let end = |text| Version::parse(text).filter(|it| it.git_ref.is_none());
                let range = end(lowest)?..end(highest)?.successor();
                list.ranges
                    .push((range.start <= range.end).then_some(range)?);
            }
        }
        list.ranges.sort_by(|a, b| a.start.cmp(&b.start));
        list.ranges.dedup_by(|next, range| {
            let meet = next.start <= range.end;
            if meet && next.end > range.end {
                range.end.clone_from(&next.end);
            }
            meet
        });
        Some(list)
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.exact.contains(version) || self.ranges.iter().any(|it| it.contains(version))
    }

    /// Whether some version is in both lists.
    pub fn intersects(&self, other: &Self) -> bool {
        let overlaps = |own: &Range<Version>| {
            (other.ranges.iter()).any(|it| it.start < own.end && own.start < it.end)
        };
        self.exact.iter().any(|it| other.contains(it))
            || other.exact.iter().any(|it| self.contains(it))
            || self.ranges.iter().any(overlaps)
    }

    /// Whether every version in this list is in `wider` too.
    pub fn satisfies(&self, wider: &Self) -> bool {
        let is_covered = |own: &Range<Version>| {
            (wider.ranges.iter()).any(|it| it.start <= own.start && own.end <= it.end)
        };
        self.exact.iter().all(|it| wider.contains(it)) && self.ranges.iter().all(is_covered)
    }
}

/// Whether `version` is in the list `ranges`. What cannot be read is in nothing.
pub fn is_in(version: &str, ranges: &str) -> bool {
    let both = Version::parse(version).zip(VersionList::parse(ranges));
    both.is_some_and(|(version, ranges)| ranges.contains(&version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_answer_is_spacks_own() {
        let table = include_str!("../../../tests/fixtures/versions.txt");
        for line in table.lines().filter(|line| !line.starts_with('#')) {
            let [a, question, b, expected] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}");
            };
            let versions = Version::parse(a).zip(Version::parse(b));
            let lists = VersionList::parse(a).zip(VersionList::parse(b));
            let answer = match question {
                "<" => versions.map(|(a, b)| a < b),
                "==" => versions.map(|(a, b)| a == b),
                "in" => VersionList::parse(b).map(|_| is_in(a, b)),
                _ => lists.map(|(a, b)| a.satisfies(&b)),
            };
            let answer = answer.map_or("error".into(), |it| it.to_string());
            assert_eq!(answer, expected, "{line}");
        }
    }
}

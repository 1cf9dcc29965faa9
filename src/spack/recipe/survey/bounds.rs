//! Turns the version requirements of build files, such as `>=1.2,<2`, into Spack's ranges, and
//! works with those in the form in which a recipe has them.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use crate::spack::spec::{Version, VersionList, is_in};
use crate::text::built_in;

static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"^\s*([<>=~!]*)\s*v?([0-9]+(?:[.-][0-9]+)*)(\.post[0-9]+)?(\.\*|!)?")
});
static ZEROS: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?:^0+)?(?:[.-]0+)+$|^0+$"));

/// The versions of a package that will do: ranges in rising order, or none for any version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds(Vec<Range>);

/// A lowest and a highest version, both included. An empty one is open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Range {
    lowest: String,
    highest: String,
    /// Whether it is `=1.2`, which unlike `1.2` does not hold 1.2.5.
    is_exact: bool,
}

/// `1.2` for `1.2.0`. To Spack the shorter is the lower, so a floor without zeros admits both.
pub fn without_zeros(version: &str) -> String {
    ZEROS.replace(version, "").into_owned()
}

/// `1.2.0` for `1.2`. As a ceiling, the shorter would admit 1.2.5.
fn padded(version: &str) -> String {
    let missing = 2_usize.saturating_sub(version.matches(['.', '-']).count());
    format!("{version}{}", ".0".repeat(missing))
}

/// The version with its last number one higher or lower.
fn stepped(version: &str, by: i64) -> Option<String> {
    let stem = version.trim_end_matches(|c: char| c.is_ascii_digit());
    let last: u64 = version[stem.len()..].parse().ok()?;
    Some(format!("{stem}{}", last.checked_add_signed(by)?))
}

/// The highest end of a range that stops short of `version`: `1.1` for `1.2.0`.
pub fn before(version: &str) -> Option<String> {
    stepped(&without_zeros(version), -1)
}

impl Range {
    fn new(lowest: &str, highest: &str) -> Self {
        Self {
            lowest: lowest.to_owned(),
            highest: highest.to_owned(),
            is_exact: false,
        }
    }

    /// The ranges that meet one comparison. `None` if it cannot be read.
    fn meeting(comparison: &str) -> Option<Vec<Self>> {
        let found = COMPARISON.captures(comparison)?;
        let [post, ending] = [3, 4].map(|at| found.get(at).map_or("", |it| it.as_str()));
        let given = format!("{}{post}", &found[2]);
        let lowest = without_zeros(&given);
        let highest = match ending {
            // What stands before `!` is an epoch, which Spack's versions do not have.
            "!" => return None,
            ".*" => given.clone(),
            _ => padded(&given),
        };
        Some(match &found[1] {
            ">=" => vec![Self::new(&lowest, "")],
            ">" => vec![Self::new(&stepped(&highest, 1)?, "")],
            "<=" => vec![Self::new("", &highest)],
            "<" => vec![Self::new("", &before(&given)?)],
            "==" | "=" | "===" => vec![Self::new(&lowest, &highest)],
            "~=" => vec![Self::new(&lowest, found[2].rsplit_once('.')?.0)],
            "!=" => {
                let below = before(&given).map(|it| Self::new("", &it));
                let above = Self::new(&stepped(&highest, 1)?, "");
                below.into_iter().chain([above]).collect()
            }
            _ => return None,
        })
    }

    fn holds(&self, version: &str) -> bool {
        is_in(version, &self.to_string())
    }

    fn and(&self, other: &Self) -> Option<Self> {
        for (exact, range) in [(self, other), (other, self)] {
            if exact.is_exact {
                return range.holds(&exact.lowest).then(|| exact.clone());
            }
        }
        let is_higher = Version::parse(&other.lowest) > Version::parse(&self.lowest);
        let lowest = if is_higher { other } else { self };
        let up_to = |it: &Self| Bounds(vec![Self::new("", &it.highest)]);
        let is_lower = !up_to(self).is_within(&up_to(other));
        let highest = if is_lower { other } else { self };
        let is_empty = !lowest.lowest.is_empty() && !up_to(highest).holds(&lowest.lowest);
        (!is_empty).then(|| Self::new(&lowest.lowest, &highest.highest))
    }

    /// A pin such as `1.2:1.2.0` as one version, if that admits the same `known` ones.
    fn shortened(&self, known: &[String]) -> Self {
        let Self {
            lowest, highest, ..
        } = self;
        if lowest.is_empty() || lowest == highest || *lowest != without_zeros(highest) {
            return self.clone();
        }
        let admitted = |range: &Self| -> Vec<_> {
            let known = known.iter().filter(|it| range.holds(it));
            known.collect()
        };
        let own = admitted(self);
        let Some(first) = own.first() else {
            return self.clone();
        };
        let exact = Self {
            is_exact: true,
            ..Self::new(first, first)
        };
        let shorter = highest.strip_suffix(".0").unwrap_or(highest);
        let mut spellings = [highest, shorter, lowest]
            .map(|it| Self::new(it, it))
            .to_vec();
        spellings.push(exact);
        let same = spellings.into_iter().find(|it| admitted(it) == own);
        same.unwrap_or_else(|| self.clone())
    }
}

impl Bounds {
    fn of(mut ranges: Vec<Range>) -> Self {
        if ranges.contains(&Range::default()) {
            ranges.clear();
        }
        Self(ranges)
    }

    pub fn at_least(version: &str) -> Self {
        Self::parse(&format!(">={version}"))
    }

    /// Reads comparisons such as `>=1.2,<2`, as Python, R, Meson and pkg-config write them. One that
    /// cannot be read, or that contradicts those before it, is passed over.
    pub fn parse(comparisons: &str) -> Self {
        let each = comparisons.split(',').filter_map(Range::meeting);
        each.fold(Self::default(), |all, ranges| {
            all.and(&Self::of(ranges)).unwrap_or(all)
        })
    }

    /// Reads what follows `@` in a spec.
    pub fn of_spec(list: &str) -> Option<Self> {
        VersionList::parse(list)?;
        let list = list.replace(' ', "");
        let ranges = list.split(',').map(|item| {
            let exact = item.strip_prefix('=');
            let item = exact.unwrap_or(item);
            let (lowest, highest) = item.split_once(':').unwrap_or((item, item));
            Range {
                is_exact: exact.is_some(),
                ..Range::new(lowest, highest)
            }
        });
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort_by_cached_key(|it| Version::parse(&it.lowest));
        Some(Self::of(ranges))
    }

    /// What follows `@` in a spec, which is nothing for any version.
    pub fn list(&self) -> String {
        let ranges: Vec<_> = self.0.iter().map(Range::to_string).collect();
        ranges.join(",")
    }

    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether Spack takes a version to be within the bounds.
    pub fn holds(&self, version: &str) -> bool {
        self.is_any() || self.0.iter().any(|it| it.holds(version))
    }

    /// Whether a release is within the bounds. A branch such as `develop` is no release.
    pub fn allows(&self, version: &str) -> bool {
        version.starts_with(char::is_numeric) && self.holds(version)
    }

    /// The versions that are within both. `None` if there can be none.
    pub fn and(&self, other: &Self) -> Option<Self> {
        if self.is_any() || other.is_any() {
            return Some(if self.is_any() { other } else { self }.clone());
        }
        let pairs = (self.0.iter()).flat_map(|own| other.0.iter().filter_map(|it| own.and(it)));
        let ranges: Vec<_> = pairs.collect();
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    /// Whether every version that it holds, or ever will, is within `wider` too.
    pub fn is_within(&self, wider: &Self) -> bool {
        let [own, wider] = [self, wider].map(|it| match it.list().as_str() {
            "" => VersionList::parse(":"),
            list => VersionList::parse(list),
        });
        own.zip(wider).is_some_and(|(own, it)| own.satisfies(&it))
    }

    /// Whether a recipe with these bounds need not add `wanted`. Packagers write `==1.2` as `@1.2`
    /// and leave out what no `known` version falls under, so neither counts as a difference.
    pub fn implies(&self, wanted: &Self, known: &[String]) -> bool {
        let highest = self.0.last().filter(|it| !it.highest.is_empty());
        let as_meant = highest.map(|it| Self(vec![Range::new("", &padded(&it.highest))]));
        let is_spelling = as_meant == Some(wanted.ceiling());
        let lowest = wanted.0.first().map_or("", |it| &it.lowest);
        self.is_within(&Self::of(vec![Range::new(&without_zeros(lowest), "")]))
            && (is_spelling || self.ceiling().is_within(&wanted.ceiling()))
            && (known.iter()).all(|it| !self.holds(it) || wanted.holds(it))
    }

    /// The same with no highest version, and no gaps.
    #[must_use]
    pub fn floor(&self) -> Self {
        let first = self.0.first().map(|it| Range::new(&it.lowest, ""));
        Self::of(first.into_iter().collect())
    }

    /// The same with no lowest version, and no gaps.
    #[must_use]
    pub fn ceiling(&self) -> Self {
        let last = self.0.last().map(|it| Range::new("", &it.highest));
        Self::of(last.into_iter().collect())
    }

    /// The plainest bounds that admit the same `known` versions: a pin is one version, and a gap
    /// that the package's recipe has passed without a version in it is closed.
    #[must_use]
    pub fn spelt_for(&self, known: &[String]) -> Self {
        let mut ranges: Vec<Range> = Vec::new();
        for range in &self.0 {
            let is_passed = known
                .iter()
                .any(|it| is_in(it, &format!("{}:", range.lowest)));
            let joined = ranges
                .last()
                .map(|it| Range::new(&it.lowest, &range.highest));
            let adds_none = |joined: &Range| {
                is_passed && known.iter().all(|it| !joined.holds(it) || self.holds(it))
            };
            match joined.filter(adds_none) {
                Some(joined) => {
                    ranges.pop();
                    ranges.push(joined);
                }
                None => ranges.push(range.clone()),
            }
        }
        Self::of(ranges.iter().map(|it| it.shortened(known)).collect())
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            lowest, highest, ..
        } = self;
        if self.is_exact {
            write!(f, "={lowest}")
        } else if lowest == highest && !lowest.is_empty() {
            f.write_str(lowest)
        } else {
            write!(f, "{lowest}:{highest}")
        }
    }
}

/// What follows a package's name: nothing for any version.
impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_any() { "" } else { "@" };
        write!(f, "{sign}{}", self.list())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(list: &str) -> Vec<String> {
        list.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn comparisons_become_spack_ranges() {
        for (comparisons, range, inside, outside) in [
            (">= 1.20.0", "@1.20:", "1.20", "1.9"),
            (">=1.2,<2.0", "@1.2:1", "1.9.9", "2.0"),
            ("<3.11", "@:3.10", "3.10.4", "3.11"),
            ("<0.1", "@:0.0", "0.0.9", "0.1"),
            ("<2.0.0a0,>=1.0rc1", "@1", "1.0", "2.0.0"),
            ("<=1.2", "@:1.2.0", "1.2", "1.2.5"),
            (">4.3", "@4.3.1:", "4.3.1", "4.3.0"),
            ("~=1.4.2", "@1.4.2:1.4", "1.4.5", "1.5"),
            ("~=1.0", "@1", "1.7", "2"),
            ("~=0.29.0", "@0.29", "0.29.36", "0.30"),
            ("==2.1.*", "@2.1", "2.1.3", "2.2"),
            ("==2.1", "@2.1:2.1.0", "2.1.0", "2.1.3"),
            (">=2.4,!=2.5.0", "@2.4,2.5.1:", "2.5.1", "2.5.0"),
            ("!=3.0.*,!=3.1.*,>=2.7", "@2.7:2,3.2:", "3.2", "3.1.4"),
            (">=3.9,!=3.9.0,!=3.9.1", "@3.9.2:", "3.9.2", "3.9.1"),
            (">=0.4.2.post1", "@0.4.2.post1:", "0.4.3", "0.4.2"),
            (">= 3.1-64", "@3.1-64:", "3.1-169", "3.1-9"),
            (">=0,<0,>=1!2,>dev", "", "1.0", "develop"),
        ] {
            let parsed = Bounds::parse(comparisons);
            assert_eq!(parsed.to_string(), range);
            assert!(parsed.allows(inside) && !parsed.allows(outside), "{range}");
        }
    }

    #[test]
    fn bounds_are_spelt_as_plainly_as_the_known_versions_allow() {
        for (comparisons, known, expected) in [
            ("==1.2", "1.2 1.3", "@1.2"),
            ("==1.2", "1.2.0 1.2.5", "@1.2.0"),
            ("==1.2.0", "1.2 1.2.5", "@=1.2"),
            ("==1.2", "1.1", "@1.2:1.2.0"),
            (">=2.0,<2.1", "2.0.4 2.1.0", "@2.0"),
            (">=1,!=1.5.0", "1.4 1.6", "@1:"),
            (">=1,!=1.5.0", "1.5.0 1.6", "@1:1.4,1.5.1:"),
            (">=1,!=1.5.0", "1.4", "@1:1.4,1.5.1:"),
        ] {
            let spelt = Bounds::parse(comparisons).spelt_for(&versions(known));
            assert_eq!(spelt.to_string(), expected, "{comparisons} with {known}");
        }
    }

    #[test]
    fn a_recipe_implies_what_it_says_in_other_words() {
        for (recipe, wanted, expected) in [
            ("1.20.0:", ">=1.20", true),
            ("1.19:", ">=1.20", false),
            (":1.2", "<=1.2", true),
            (":1", "<1.3", false),
            ("1:", ">=1,!=1.4.0", true),
            ("1:", ">=1,!=1.5.0", false),
            ("1:", ">=1,<3", false),
        ] {
            let recipe = Bounds::of_spec(recipe).unwrap();
            let implies = recipe.implies(&Bounds::parse(wanted), &versions("1.2 1.5.0"));
            assert_eq!(implies, expected, "{recipe} and {wanted}");
        }
    }
}

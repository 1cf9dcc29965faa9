//! Turns the version requirements of build files, such as `>=1.2,<2`, into Spack's ranges.

use std::fmt;

use crate::spack::spec::is_in;

/// The lowest and the highest version of a dependency, both included. An empty one is open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    lowest: Vec<u64>,
    highest: Vec<u64>,
}

/// The numbers that a version starts with.
fn numbers(version: &str) -> Vec<u64> {
    version.split('.').map_while(|it| it.parse().ok()).collect()
}

fn without_zeros(mut numbers: Vec<u64>) -> Vec<u64> {
    while numbers.last() == Some(&0) {
        numbers.pop();
    }
    numbers
}

impl Bounds {
    pub fn at_least(version: &str) -> Self {
        Self {
            lowest: without_zeros(numbers(version)),
            highest: Vec::new(),
        }
    }

    /// Reads comparisons such as `>=1.2,<2`, as Python, Meson and pkg-config write them.
    pub fn parse(comparisons: &str) -> Self {
        let mut range = Self::default();
        for comparison in comparisons.split(',').map(str::trim) {
            let version = comparison.trim_start_matches(['<', '>', '=', '~', '!']);
            let operator = &comparison[..comparison.len() - version.len()];
            let given = numbers(version.trim());
            if matches!(operator, ">=" | ">" | "==" | "=" | "~=") {
                range.lowest = without_zeros(given.clone());
            }
            match operator {
                "<=" | "==" | "=" => range.highest = given,
                "~=" => range.highest = given[..given.len().saturating_sub(1)].to_vec(),
                "<" => {
                    range.highest = without_zeros(given);
                    if let Some(last) = range.highest.last_mut() {
                        *last -= 1;
                    }
                }
                _ => {}
            }
        }
        range
    }

    pub fn is_any(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a release is within the bounds. A branch such as `develop` is no release.
    pub fn allows(&self, version: &str) -> bool {
        let range = self.to_string();
        version.starts_with(char::is_numeric) && is_in(version, range.trim_start_matches('@'))
    }
}

/// What follows a package's name: nothing for any version.
impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [lowest, highest] = [&self.lowest, &self.highest].map(|numbers| {
            let numbers: Vec<_> = numbers.iter().map(u64::to_string).collect();
            numbers.join(".")
        });
        if self.is_any() {
            Ok(())
        } else if lowest == highest {
            write!(f, "@{lowest}")
        } else {
            write!(f, "@{lowest}:{highest}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparisons_become_spack_ranges() {
        for (comparisons, range, inside, outside) in [
            (">= 1.20.0", "@1.20:", "1.20", "1.9"),
            (">=1.2,<2.0", "@1.2:1", "1.9.9", "2.0"),
            ("<3.11", "@:3.10", "3.10.4", "3.11"),
            ("~=1.4.2", "@1.4.2:1.4", "1.4.5", "1.5"),
            ("==2.1.*", "@2.1", "2.1.3", "2.2"),
            ("!=1.0,<0", "", "1.0", "develop"),
        ] {
            let parsed = Bounds::parse(comparisons);
            assert_eq!(parsed.to_string(), range);
            assert!(parsed.allows(inside) && !parsed.allows(outside), "{range}");
        }
    }
}

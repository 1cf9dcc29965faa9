//! What can be added to an image as one layer: system packages, conda-forge's, and a script.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::json;

/// Runs `containers/add/add.py` with the site's mirrors and certificates.
const ADD: &str = r#". /run/site/env && exec python3 -Bu /run/site/add/add.py "$0""#;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Addition {
    /// What users call it. Images that differ in these names have different tags and stores.
    pub name: String,
    /// Its system packages on Debian and Ubuntu.
    pub apt: Vec<String>,
    /// Its system packages on Rocky and its relatives.
    pub dnf: Vec<String>,
    /// Whether to bring back the headers that an image hides, if these packages depend on them.
    pub unhide: bool,
    pub conda: Option<Conda>,
    /// A Bash script that runs last, with the network and the package manager's lists.
    pub run: String,
    /// Variables of the image. A value may use an earlier one, as in `${PATH}:/opt/tool/bin`.
    pub env: BTreeMap<String, String>,
}

/// Packages from conda-forge, in a prefix of their own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conda {
    pub prefix: String,
    /// Conda's specs, such as `gcc_impl_linux-64 =15`.
    pub packages: Vec<String>,
    /// Of them and their dependencies, the names to install, with `*` for any text. All if empty.
    #[serde(default)]
    pub only: Vec<String>,
    /// The names to leave out.
    #[serde(default)]
    pub without: Vec<String>,
}

impl Addition {
    /// The packages that a user names, whichever manager the image has.
    pub fn of_system_packages(packages: &[String]) -> Option<Self> {
        let mut packages = packages.to_vec();
        packages.sort();
        packages.dedup();
        (!packages.is_empty()).then(|| Self {
            name: packages.join(", "),
            apt: packages.clone(),
            dnf: packages,
            unhide: true,
            ..Self::default()
        })
    }

    /// The names in a list of system packages. The error is a hint.
    pub fn system_packages(list: &str) -> Result<Vec<String>, String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-._:~=".contains(c);
        let checked = |name: &str| {
            // To apt, a hyphen at the end means that the package is to be removed.
            let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !name.ends_with('-')
                && name.len() <= 200
                && name.chars().all(is_allowed);
            is_name.then(|| name.to_owned()).ok_or_else(|| {
                let name = crate::text::clip(name, 80);
                format!("{name:?} is no package's name; write it as apt or dnf does: libfftw3-dev")
            })
        };
        let names = list.split(|c: char| c == ',' || c.is_whitespace());
        names.filter(|it| !it.is_empty()).map(checked).collect()
    }

    /// The instructions of a Containerfile that add it.
    pub(super) fn layer(&self) -> String {
        first_of(std::slice::from_ref(self), None)
    }
}

/// The instructions that add the first of `choices` that can be had. With a `version`, a choice's
/// first system package must be of that version.
pub(super) fn first_of(choices: &[Addition], version: Option<&str>) -> String {
    let request = json!({"choices": choices, "version": version}).to_string();
    // In this form no shell reads the request.
    let mut text = format!("RUN {}\n", json!(["/bin/sh", "-c", ADD, request]));
    for (name, value) in choices.iter().flat_map(|it| &it.env) {
        let _ = writeln!(text, "ENV {name}={}", json!(value));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_a_name_and_never_an_option_a_removal_or_a_pattern() {
        let names = Addition::system_packages("g++-12, libfoo1.2=1:2~3  bar,");
        assert_eq!(names.unwrap(), ["g++-12", "libfoo1.2=1:2~3", "bar"]);
        for wrong in ["-y", "gcc-", "lib*", "?installed", "./a.deb", "a;b", "$(a)"] {
            assert!(Addition::system_packages(wrong).is_err(), "{wrong}");
        }
    }
}

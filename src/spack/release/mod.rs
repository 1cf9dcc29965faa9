//! Which release a Spack is, and whether it can be used.
//!
//! What differs between the releases is in `scripts/releases.py`. The controller writes the same
//! configuration for all of them, and reads the same spec files, indexes and database.

pub mod choice;
pub mod misfit;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, fs};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::git::upstream::Upstream;

/// The first two numbers of a version, of Spack or of its package API.
type Series = (u32, u32);

/// The oldest and the newest release that the scripts are tested with.
const OLDEST: Series = (1, 0);
const NEWEST: Series = (1, 2);
/// What develop calls itself at the tested commit.
const DEVELOP: &str = "1.3.0.dev0";
/// Where Spack states its version, below its top.
const STATEMENT: &str = "lib/spack/spack/__init__.py";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// As `spack --version` gives it, such as `1.1.0` or `1.3.0.dev0`.
    pub version: String,
    /// The oldest and the newest package API that it reads, if it says so.
    package_apis: Option<(Series, Series)>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("Spack {0} is not supported: this program works with {tested}", tested = Tested)]
    #[diagnostic(help("{}", remedy(.0)))]
    Unsupported(String),
    #[error(
        "{} needs package API v{}.{}, and Spack {version} reads v{}.{} to v{}.{}",
        repository.display(), needed.0, needed.1, oldest.0, oldest.1, newest.0, newest.1
    )]
    #[diagnostic(help(
        "choose another Spack with runner.spack_ref, or a branch of these recipes that is as old \
         as this one"
    ))]
    PackageApi {
        repository: PathBuf,
        version: String,
        needed: Series,
        oldest: Series,
        newest: Series,
    },
    #[error("this program does not work with Spack {version}: {reason}")]
    #[diagnostic(help(
        "nothing is known about the recipe; upgrade spack-agent, or use Spack {} (runner.spack_ref)",
        Tested
    ))]
    Misfit { version: String, reason: String },
}

/// The supported releases, in words.
pub struct Tested;

impl fmt::Display for Tested {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((major, oldest), (_, newest)) = (OLDEST, NEWEST);
        let pin = Upstream::Spack.pin();
        write!(
            f,
            "{major}.{oldest} to {major}.{newest}, or develop at {pin:.10}"
        )
    }
}

fn remedy(version: &str) -> String {
    let (major, minor) = NEWEST;
    let choose = format!(
        "choose another, as with runner.spack_ref = \"{major}.{minor}\" in place of a Spack of \
         your own"
    );
    if numbers(version).first() > Some(&major) {
        return format!("upgrade spack-agent, or {choose}");
    }
    choose
}

/// The numbers that a version begins with.
fn numbers(version: &str) -> Vec<u32> {
    let parts = version.split(['.', '-']);
    parts.map_while(|part| part.parse().ok()).collect()
}

fn refuse_unless_supported(version: &str) -> Result<(), Error> {
    if numbers(version).first() == Some(&OLDEST.0) {
        return Ok(());
    }
    Err(Error::Unsupported(version.to_owned()))
}

/// The first group of `pattern`, which must match at the start of a line.
fn stated<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
    let found = Regex::new(&format!("(?m)^{pattern}"))
        .ok()?
        .captures(text)?;
    Some(found.get(1)?.as_str())
}

impl Release {
    /// Reads the version of the Spack at `top`, and runs none of it. `None` if it states none.
    pub fn at(top: &Path) -> Option<Self> {
        Self::stated_in(&fs::read_to_string(top.join(STATEMENT)).ok()?)
    }

    fn stated_in(text: &str) -> Option<Self> {
        let assigned =
            |name: &str, value: &str| stated(&format!("{name}(?::[^=]*)? *= *{value}"), text);
        let tuple = |name| {
            Some(
                assigned(name, r"\(([0-9, ]+)\)")?
                    .replace(',', ".")
                    .replace(' ', ""),
            )
        };
        let api = |name| match numbers(&tuple(name)?)[..] {
            [major, minor] => Some((major, minor)),
            _ => None,
        };
        let quoted = r#"(?:Version\()?["']([0-9]+\.[0-9][0-9A-Za-z.+-]{0,40})["']"#;
        let version = assigned("(?:__version__|spack_version)", quoted).map(str::to_owned);
        let version = version.or_else(|| tuple("spack_version_info"))?;
        // Develop was called 1.0 for some months before it had a package API.
        let before_any = (version == "1.0.0.dev0").then_some(((1, 0), (1, 0)));
        let package_apis = api("min_package_api_version").zip(api("package_api_version"));
        Some(Self {
            package_apis: package_apis.or(before_any),
            version,
        })
    }

    /// Asks a launcher that is not in its Spack's `bin`, as a site's wrapper script is not.
    pub async fn of_launcher(launcher: &Path) -> Option<Self> {
        let mut command = tokio::process::Command::new(launcher);
        command.arg("--version").env("PYTHONDONTWRITEBYTECODE", "1");
        let answer = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let answer = tokio::time::timeout(Duration::from_secs(30), answer).await;
        let text = String::from_utf8(answer.ok()?.ok()?.stdout).ok()?;
        let version = stated(r"([0-9]+\.[0-9]+\.[0-9][0-9A-Za-z.+-]{0,40})(?: |$)", &text)?;
        Some(Self {
            version: version.to_owned(),
            package_apis: None,
        })
    }

    /// Fails unless it is a Spack 1.
    pub fn check(&self) -> Result<(), Error> {
        refuse_unless_supported(&self.version)
    }

    /// Fails if it cannot read `repository`. Spack would only warn, and go on without it.
    pub fn check_reads(&self, repository: &Repository) -> Result<(), Error> {
        match self.package_apis.zip(repository.package_api()) {
            Some(((oldest, newest), needed)) if !(oldest..=newest).contains(&needed) => {
                Err(Error::PackageApi {
                    repository: repository.root.clone(),
                    version: self.version.clone(),
                    needed,
                    oldest,
                    newest,
                })
            }
            _ => Ok(()),
        }
    }

    /// Whether the scripts are tested with it, when it is at `commit`.
    pub fn is_tested(&self, commit: Option<&str>) -> bool {
        let is_pinned = self.version == DEVELOP && commit == Some(Upstream::Spack.pin());
        is_pinned || self.is_of_a_tested_series()
    }

    fn is_of_a_tested_series(&self) -> bool {
        matches!(numbers(&self.version)[..], [major, minor, ..] if (OLDEST..=NEWEST).contains(&(major, minor)))
    }

    /// What a user should know of a Spack that is newer than any that is tested.
    pub fn warning(&self) -> Option<String> {
        let is_known = self.version == DEVELOP || self.is_of_a_tested_series();
        (!is_known).then(|| format!("Spack {self} is tried, but is newer than {Tested}"))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.version)
    }
}

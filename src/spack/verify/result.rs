//! What one verification found. These types are stored in sessions and step results.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::diagnosis::Diagnosis;
use crate::hardware::Bytes;
use crate::runner::{ImageId, Toolchain};
use crate::spack::concretize::graph::DagHash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Check,
    #[serde(rename = "solve")]
    Concretize,
    Build,
    Inspect,
    Test,
    Expect,
    Script,
}

impl Phase {
    /// The name of its job, directory and log, which is also its value in JSON.
    pub fn key(self) -> &'static str {
        match self {
            Self::Check => "check",
            Self::Concretize => "solve",
            Self::Build => "build",
            Self::Inspect => "inspect",
            Self::Test => "test",
            Self::Expect => "expect",
            Self::Script => "script",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Concretize => "concretize",
            other => other.key(),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verification {
    pub toolchain: Toolchain,
    pub image: ImageId,
    pub spack_commit: Option<String>,
    pub packages_commit: Option<String>,
    pub dag_hash: Option<DagHash>,
    /// Language → `name@version`, for the languages that the root declares, without the
    /// compilers that the binaries do not bear out.
    pub compilers: BTreeMap<String, String>,
    /// The names in the `.comment` sections of the root's binaries.
    #[serde(default)]
    pub producers: Vec<String>,
    /// The root's boolean variants, as they were concretized.
    #[serde(skip)]
    pub variants: BTreeMap<String, bool>,
    #[serde(default)]
    pub checks: Checks,
    /// `None` unless tests were asked for, and passed.
    pub tests: Option<Tests>,
    /// What made the concretization fail, if a recipe declares it.
    pub conflict: Option<Conflict>,
    /// `name@version` of what this verification installed, and how.
    pub built: Vec<String>,
    /// Dependencies that came from a binary cache, now or earlier.
    pub from_binary_cache: Vec<String>,
    pub jobs: Vec<JobRecord>,
    pub warnings: Vec<String>,
    /// `None` only when every phase passed.
    pub failure: Option<Failure>,
}

/// One thing that a verification looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Recipe,
    Concretization,
    Build,
    Files,
    Libraries,
    Compiler,
    Programs,
    Modules,
    Metadata,
    Dependencies,
    Tests,
    Expectations,
    Script,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The checks that ran, and had something to look at.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checks(BTreeSet<Check>);

impl Checks {
    pub fn insert(&mut self, check: Check) {
        self.0.insert(check);
    }

    pub fn extend(&mut self, checks: impl IntoIterator<Item = Check>) {
        self.0.extend(checks);
    }

    /// `checked: recipe, concretization, build, files`, unless none ran.
    pub fn line(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| format!("checked: {self}"))
    }
}

impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        f.pad(&names.join(", "))
    }
}

/// The kinds of the package's own tests that ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tests(Vec<TestKind>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum TestKind {
    BuildTime,
    StandAlone,
}

impl Tests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Tests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.0[..] {
            [] => "no tests",
            [TestKind::BuildTime] => "build-time tests passed",
            [TestKind::StandAlone] => "stand-alone tests passed",
            _ => "build-time and stand-alone tests passed",
        })
    }
}

/// A `conflicts` or a `requires` that rules the spec out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conflict {
    pub reason: String,
    pub with_compiler: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    /// The check shares the job of the concretization.
    #[serde(rename = "stage")]
    pub phase: Phase,
    pub seconds: f64,
    pub peak_memory: Option<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "stage")]
    pub phase: Phase,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}

//! [`Verification`], the one type for what a verification found.
//!
//! Sessions and step results store it as it is. `verify`'s cells and `status` are views of it, and
//! work nothing out for themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnosis::{Category, Diagnosis};
use crate::hardware::Bytes;
use crate::runner::{ImageId, Toolchain};
use crate::spack::DagHash;
use crate::text;

/// The steps of a verification, in their order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
            Self::Concretize => "solve",
            other => other.into(),
        }
    }
}

/// How a verification ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// It was checked and concretized, and no build was asked for.
    Concretized,
    Failed,
    /// A recipe declares that this cannot work.
    Skipped,
    /// The host or the tool kept it from being judged.
    Error,
}

impl Outcome {
    pub const ALL: [Self; 5] = [
        Self::Passed,
        Self::Concretized,
        Self::Failed,
        Self::Skipped,
        Self::Error,
    ];

    /// Whether all that was asked for went well.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Passed | Self::Concretized)
    }
}

/// The result of verifying one spec with one toolchain. Its text is plain and redacted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verification {
    pub toolchain: Toolchain,
    /// `None` if an error kept it from starting.
    pub image: Option<ImageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spack_version: Option<String>,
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
    /// The package's own tests. `None` unless they were asked for, and passed.
    pub tests: Option<Tests>,
    /// The declared conflict that made the concretization fail, if one did.
    pub conflict: Option<Conflict>,
    /// `name@version` of each package that this verification built.
    pub built: Vec<String>,
    /// Dependencies that came from a binary cache, now or earlier.
    pub from_binary_cache: Vec<String>,
    pub jobs: Vec<JobRecord>,
    pub warnings: Vec<String>,
    /// The phase that failed, and why. To tell a pass, ask [`Self::passed`].
    pub failure: Option<Failure>,
    /// Set only in a matrix. A session stops at an error, and skips nothing.
    #[serde(skip)]
    pub unjudged: Option<Unjudged>,
    /// The graph, root first, of one that ended with its concretization as it was asked to.
    #[serde(skip)]
    pub unbuilt: Option<Vec<NodeSummary>>,
}

/// A node of a graph, as a result lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSummary {
    pub name: String,
    pub version: String,
    pub hash: DagHash,
    pub external: bool,
}

/// Why a verification is neither a pass nor a failure of the recipe.
#[derive(Clone, Debug)]
pub struct Unjudged {
    pub outcome: Outcome,
    pub cause: String,
    pub hint: Option<String>,
}

impl Verification {
    /// One that has run no phase yet.
    pub fn new(
        toolchain: Toolchain,
        image: ImageId,
        spack_commit: Option<String>,
        packages_commit: Option<String>,
    ) -> Self {
        Self {
            toolchain,
            image: Some(image),
            spack_commit,
            packages_commit,
            ..Self::default()
        }
    }

    /// One that `error` kept from running to its end.
    pub fn prevented(toolchain: Toolchain, error: &dyn miette::Diagnostic) -> Self {
        let unjudged = Some(Unjudged {
            outcome: Outcome::Error,
            cause: text::redact(&text::plain(&text::sentence(error))),
            hint: error.help().map(|hint| text::plain(&hint.to_string())),
        });
        Self {
            toolchain,
            unjudged,
            ..Self::default()
        }
    }

    /// Counts it as skipped, for this reason.
    pub fn skip(&mut self, cause: String) {
        self.unjudged = Some(Unjudged {
            outcome: Outcome::Skipped,
            hint: self.hint().map(str::to_owned),
            cause,
        });
    }

    pub fn outcome(&self) -> Outcome {
        match (&self.unjudged, self.category()) {
            (Some(unjudged), _) => unjudged.outcome,
            (None, None) if self.unbuilt.is_some() => Outcome::Concretized,
            (None, None) => Outcome::Passed,
            (None, Some(category)) if category.is_host_fault() => Outcome::Error,
            (None, Some(_)) => Outcome::Failed,
        }
    }

    pub fn passed(&self) -> bool {
        self.outcome() == Outcome::Passed
    }

    pub fn failed_phase(&self) -> Option<Phase> {
        self.failure.as_ref().map(|it| it.phase)
    }

    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.failure.as_ref().map(|it| &it.diagnosis)
    }

    pub fn category(&self) -> Option<Category> {
        self.diagnosis().map(|it| it.category)
    }

    /// Why it failed, was skipped, or could not be judged.
    pub fn cause(&self) -> Option<&str> {
        match &self.unjudged {
            Some(unjudged) => Some(&unjudged.cause),
            None => Some(&self.diagnosis()?.cause),
        }
    }

    /// What the user can do about the cause.
    pub fn hint(&self) -> Option<&str> {
        match &self.unjudged {
            Some(unjudged) => unjudged.hint.as_deref(),
            None => self.diagnosis()?.hint.as_deref(),
        }
    }

    /// The part of the logs that shows the failure.
    pub fn excerpt(&self) -> Option<&str> {
        Some(&self.diagnosis()?.excerpt)
    }
}

/// The summary, in one line: `gcc: passed as /ygvdgph, c=gcc@14.2.0`.
impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.toolchain)?;
        if let Some(cause) = self.cause() {
            return match self.failed_phase().zip(self.category()) {
                Some((phase, category)) => write!(f, "{phase} failed ({category}): {cause}"),
                None => write!(f, "{}: {cause}", self.outcome()),
            };
        }
        write!(f, "{}", self.outcome())?;
        if let Some(hash) = &self.dag_hash {
            write!(f, " as /{}", hash.short())?;
        }
        for (language, compiler) in &self.compilers {
            write!(f, ", {language}={compiler}")?;
        }
        if let Some(tests) = &self.tests {
            write!(f, ", {tests}")?;
        }
        if !self.from_binary_cache.is_empty() {
            let packages = self.from_binary_cache.join(", ");
            write!(f, "; from a binary cache: {packages}")?;
        }
        Ok(())
    }
}

/// One thing that a verification looks at.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tests(Vec<TestKind>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub reason: String,
    /// Whether it is the toolchain's compiler that is ruled out.
    pub with_compiler: bool,
}

/// What one job took.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    /// Never the check, which shares the job of the concretization.
    #[serde(rename = "stage")]
    pub phase: Phase,
    pub seconds: f64,
    pub peak_memory: Option<Bytes>,
}

/// The phase that failed, and what its logs say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "stage")]
    pub phase: Phase,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}

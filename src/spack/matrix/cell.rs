//! What became of one spec with one toolchain.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::diagnosis::{Category, Place};
use crate::runner::{ImageId, Toolchain};
use crate::spack::concretize::graph::DagHash;
use crate::spack::{Checks, Phase, Spec, Tests, Verification};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// A recipe declares that this cannot work.
    Skipped,
    /// The host or the tool kept it from being judged.
    Error,
}

impl Outcome {
    pub const ALL: [Self; 4] = [Self::Passed, Self::Failed, Self::Skipped, Self::Error];
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Its text is plain and redacted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub spec: Spec,
    pub toolchain: Toolchain,
    pub outcome: Outcome,
    #[serde(rename = "stage")]
    pub phase: Option<Phase>,
    pub category: Option<Category>,
    /// Why it failed, was skipped, or could not be judged.
    pub cause: Option<String>,
    pub hint: Option<String>,
    /// The package that failed, which may be a dependency.
    pub package: Option<String>,
    pub excerpt: Option<String>,
    pub dag_hash: Option<DagHash>,
    pub compilers: BTreeMap<String, String>,
    /// The names in the `.comment` sections of what was installed.
    pub producers: Vec<String>,
    pub built: Vec<String>,
    pub from_binary_cache: Vec<String>,
    #[serde(default)]
    pub checks: Checks,
    pub tests: Option<Tests>,
    pub warnings: Vec<String>,
    pub seconds: f64,
    pub image: Option<ImageId>,
    /// The log that holds the cause, or else the whole transcript.
    pub log: Option<PathBuf>,
    /// The cause's, in that log.
    pub place: Option<Place>,
    /// Its [`WorkDir`](crate::spack::WorkDir), with a failed build's stage.
    pub work: Option<PathBuf>,
    #[serde(skip)]
    pub variants: BTreeMap<String, bool>,
}

impl Cell {
    pub fn error(spec: &Spec, toolchain: Toolchain, error: &dyn miette::Diagnostic) -> Self {
        let cause = text::sentence(error);
        Self {
            cause: Some(text::redact(&text::plain(&cause))),
            hint: error.help().map(|hint| text::plain(&hint.to_string())),
            ..Self::blank(spec, toolchain, Outcome::Error)
        }
    }

    /// `is_flip` says that the spec is ours and not the user's, so any declared conflict excuses
    /// it.
    pub fn of(spec: &Spec, verification: Verification, is_flip: bool) -> Self {
        let cell = Self {
            dag_hash: verification.dag_hash,
            compilers: verification.compilers,
            producers: verification.producers,
            built: verification.built,
            from_binary_cache: verification.from_binary_cache,
            checks: verification.checks,
            tests: verification.tests,
            warnings: verification.warnings,
            image: Some(verification.image),
            variants: verification.variants,
            ..Self::blank(spec, verification.toolchain, Outcome::Passed)
        };
        let conflict = verification.conflict;
        match (
            verification.failure,
            conflict.filter(|it| it.with_compiler || is_flip),
        ) {
            (None, _) => cell,
            (Some(_), Some(conflict)) => Self {
                outcome: Outcome::Skipped,
                cause: Some(conflict.reason),
                ..cell
            },
            (Some(failure), None) => Self {
                outcome: if failure.diagnosis.category.is_host_fault() {
                    Outcome::Error
                } else {
                    Outcome::Failed
                },
                phase: Some(failure.phase),
                category: Some(failure.diagnosis.category),
                cause: Some(failure.diagnosis.cause),
                hint: failure.diagnosis.hint,
                package: failure.diagnosis.package,
                excerpt: Some(failure.diagnosis.excerpt),
                log: failure.diagnosis.log,
                place: failure.diagnosis.place,
                ..cell
            },
        }
    }

    pub fn blank(spec: &Spec, toolchain: Toolchain, outcome: Outcome) -> Self {
        Self {
            spec: spec.clone(),
            toolchain,
            outcome,
            phase: None,
            category: None,
            cause: None,
            hint: None,
            package: None,
            excerpt: None,
            dag_hash: None,
            compilers: BTreeMap::new(),
            producers: Vec::new(),
            built: Vec::new(),
            from_binary_cache: Vec::new(),
            checks: Checks::default(),
            tests: None,
            warnings: Vec::new(),
            seconds: 0.0,
            image: None,
            log: None,
            place: None,
            work: None,
            variants: BTreeMap::new(),
        }
    }

    /// `None` if it was skipped.
    pub(super) fn is_ok(&self) -> Option<bool> {
        (self.outcome != Outcome::Skipped).then_some(self.outcome == Outcome::Passed)
    }

    pub fn name(&self) -> String {
        name(&self.spec, self.toolchain)
    }
}

pub(super) fn name(spec: &Spec, toolchain: Toolchain) -> String {
    format!("{spec} ({toolchain})")
}

//! How a cell compares with the same cell without a change, or with another toolchain.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::diagnosis::{Category, Signature};
use crate::runner::Toolchain;
use crate::spack::{Outcome, Phase, Spec, Verification};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    /// It fails, and at the base it passed or got further.
    Regressed,
    Fixed,
    /// It passes on both sides, or fails on both in the same phase, package and category.
    Same,
    /// The base does not have it, or never came to what fails now.
    New,
}

/// What the cell gave at the base.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    pub spec: Spec,
    pub toolchain: Toolchain,
    pub outcome: Outcome,
    pub cause: Option<String>,
    pub log: Option<PathBuf>,
}

impl Change {
    pub const ALL: [Self; 4] = [Self::Regressed, Self::New, Self::Fixed, Self::Same];

    /// `None` if either side could not be judged, or `now` was skipped.
    pub fn between(base: &Verification, now: &Verification) -> Option<Self> {
        use Outcome::{Concretized, Error, Failed, Passed, Skipped};
        Some(match (base.outcome(), now.outcome()) {
            (Error, _) | (_, Error | Skipped) => return None,
            (Passed | Concretized, Passed | Concretized) => Self::Same,
            (Passed | Concretized, Failed) => Self::Regressed,
            (Failed | Skipped, Passed | Concretized) => Self::Fixed,
            (Failed, Failed) if now.failed_phase() < base.failed_phase() => Self::Regressed,
            (Failed, Failed) if Kind::of(base) == Kind::of(now) => Self::Same,
            (Failed | Skipped, Failed) => Self::New,
        })
    }
}

/// What two failures must share to be the same. A build's words vary with the compiler, the
/// versions and the order of its jobs, so only those of a check count.
#[derive(PartialEq)]
struct Kind<'a> {
    phase: Phase,
    category: Category,
    package: Option<&'a str>,
    signature: Option<&'a Signature>,
}

impl<'a> Kind<'a> {
    fn of(failed: &'a Verification) -> Option<Self> {
        let (phase, diagnosis) = (failed.failed_phase()?, failed.diagnosis()?);
        Some(Self {
            phase,
            category: diagnosis.category,
            package: (diagnosis.package.as_deref()).filter(|_| phase == Phase::Build),
            signature: (phase == Phase::Check).then_some(&diagnosis.signature),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Diagnosis;
    use crate::spack::{Error, Failure};

    #[test]
    fn only_the_same_failure_is_excused_by_the_base() {
        let saying = |phase, category, cause: &str, package: &str| Verification {
            failure: Some(Failure {
                phase,
                diagnosis: Diagnosis::new(category, cause, Some(package.into())),
            }),
            ..Verification::default()
        };
        let failed = |phase, package| saying(phase, Category::Unknown, "no", package);
        let of_app = |phase, category, cause| saying(phase, category, cause, "app");
        let reworded = &of_app(Phase::Build, Category::Unknown, "never");
        let other_kind = &of_app(Phase::Build, Category::Link, "no");
        let other_finding = &of_app(Phase::Check, Category::Unknown, "never");
        let (passed, mut skipped) = (&Verification::default(), Verification::default());
        skipped.skip("declared".into());
        let error = &Verification::prevented(Toolchain::default(), &Error::Cancelled);
        let (own, below) = (&failed(Phase::Build, "app"), &failed(Phase::Build, "lib"));
        let (early, late) = (&failed(Phase::Check, "app"), &failed(Phase::Test, "app"));
        for (base, now, expected) in [
            (passed, passed, Some(Change::Same)),
            (passed, own, Some(Change::Regressed)),
            (own, passed, Some(Change::Fixed)),
            (own, own, Some(Change::Same)),
            (own, reworded, Some(Change::Same)),
            (own, other_kind, Some(Change::New)),
            (early, early, Some(Change::Same)),
            (early, other_finding, Some(Change::New)),
            (own, below, Some(Change::New)),
            (own, early, Some(Change::Regressed)),
            (own, late, Some(Change::New)),
            (&skipped, own, Some(Change::New)),
            (passed, &skipped, None),
            (error, own, None),
            (own, error, None),
        ] {
            assert_eq!(Change::between(base, now), expected, "{base} to {now}");
        }
    }
}

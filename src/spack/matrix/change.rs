//! How a cell compares with the same cell without a change, or with another toolchain.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::runner::Toolchain;
use crate::spack::{Outcome, Phase, Spec, Verification};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    /// It fails, and at the base it passed or got further.
    Regressed,
    Fixed,
    /// It passes on both sides, or fails on both in the same phase and package.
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
            (Skipped, Failed) => Self::New,
            (Failed, Failed) => match (place(base), place(now)) {
                (was, is) if was == is => Self::Same,
                ((was, _), (is, _)) if is < was => Self::Regressed,
                _ => Self::New,
            },
        })
    }
}

/// The phase that failed, and in a build the package that did.
fn place(failed: &Verification) -> (Option<Phase>, Option<&str>) {
    let phase = failed.failed_phase();
    let diagnosis = failed.diagnosis().filter(|_| phase == Some(Phase::Build));
    (phase, diagnosis.and_then(|it| it.package.as_deref()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::{Category, Diagnosis};
    use crate::spack::{Error, Failure};

    #[test]
    fn only_the_same_failure_is_excused_by_the_base() {
        let failed = |phase, package: &str| Verification {
            failure: Some(Failure {
                phase,
                diagnosis: Diagnosis::new(Category::Unknown, "no", Some(package.into())),
            }),
            ..Verification::default()
        };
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

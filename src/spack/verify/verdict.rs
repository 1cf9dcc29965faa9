//! Judges a script by what it printed and how it ended. It can fail a verification, no more.

use std::path::Path;

use crate::diagnosis::{self, Category, Diagnosis, Verdict};
use crate::files;

/// Why a script failed, if it did. A `first_failure` log is diagnosed in place of the whole `log`.
pub fn judge_script(
    log: &Path,
    status: Option<i32>,
    first_failure: Option<&Path>,
) -> files::Result<Option<Diagnosis>> {
    let verdict = diagnosis::verdict(log)?;
    let reason = match (&verdict, status) {
        (Verdict::Passed, None | Some(0)) => return Ok(None),
        (Verdict::Passed, Some(status)) => {
            format!("the verdict is good, but the script exited with {status}")
        }
        (Verdict::Absent, Some(status)) => {
            format!("the script exited with {status} and no verdict")
        }
        (Verdict::Absent, None) => "the log has no verdict".into(),
        (Verdict::Failed { reason } | Verdict::Incomplete { reason }, _) => reason.clone(),
    };
    let found = diagnosis::diagnose(&[first_failure.unwrap_or(log).to_owned()])?;
    Ok(Some(match (verdict, found.category) {
        (Verdict::Passed, _) => found.stated(Category::Verification, &reason),
        (_, Category::Unknown) => {
            let cause = format!("{reason}: {}", found.cause);
            found.stated(Category::Verification, &cause)
        }
        _ => found,
    }))
}

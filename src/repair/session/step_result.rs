//! `step_NN_result.json`: one attempt's result, for the user's own scripts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Attempt, Held, Outcome, Step};
use crate::diagnosis::{Category, Signature};
use crate::files::{self, Versioned};
use crate::spack::Verification;

#[derive(Debug, Serialize, Deserialize)]
pub struct StepResult {
    step: Step,
    succeeded: bool,
    outcome: Outcome,
    failure_signature: Option<Signature>,
    failure_category: Option<Category>,
    failure_cause: Option<String>,
    causal_log_path: Option<PathBuf>,
    /// The root's DAG hash, with the first toolchain.
    dag_identity: Option<String>,
    verifications: Vec<Verification>,
}

impl Versioned for StepResult {
    const VERSION: u64 = 1;
}

impl StepResult {
    pub fn save(dir: &Held, attempt: &Attempt) -> files::Result<()> {
        let diagnosis = attempt.diagnoses().next();
        let result = Self {
            step: attempt.step,
            succeeded: matches!(attempt.outcome, Outcome::Passed | Outcome::Accepted),
            outcome: attempt.outcome,
            failure_signature: diagnosis.map(|it| it.signature.clone()),
            failure_category: diagnosis.map(|it| it.category),
            failure_cause: diagnosis.map(|it| it.cause.clone()),
            causal_log_path: diagnosis.and_then(|it| it.log.clone()),
            dag_identity: attempt.dag_hash().map(ToString::to_string),
            verifications: attempt.verifications.clone(),
        };
        files::save(&dir.step_file(attempt.step, "_result.json"), &result)
    }
}

//! What `prove` keeps in its run directory: the verdicts so far.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Verdict;
use crate::files::{self, Result, RunDir, Versioned};

const FILE: &str = "report.json";

#[derive(Serialize, Deserialize)]
pub struct ProofRecord {
    /// The spec, or the file that is checked.
    pub subject: String,
    /// How many verdicts are to come in all.
    pub expected: usize,
    pub results: Vec<Value>,
    #[serde(skip)]
    path: PathBuf,
}

impl Versioned for ProofRecord {
    const VERSION: u64 = 1;
}

impl ProofRecord {
    pub fn begin(dir: &RunDir, subject: String, expected: usize) -> Result<Self> {
        let record = Self {
            subject,
            expected,
            results: Vec::new(),
            path: dir.path().join(FILE),
        };
        files::save(&record.path, &record)?;
        Ok(record)
    }

    pub fn load(dir: &Path) -> Result<Option<Self>> {
        files::load(&dir.join(FILE))
    }

    pub fn keep(&mut self, verdict: Verdict) -> Result<Verdict> {
        self.results.push(json!(verdict));
        files::save(&self.path, self)?;
        Ok(verdict)
    }
}

//! What a check and a concretization printed, for a planner to read.

use super::{HEADING, PHASE};
use crate::files::{self, untrusted};
use crate::spack::{Failure, WorkDir};
use crate::text;

const OUTPUT_BUDGET: usize = 6000;

/// What a check and a concretization printed, bounded and redacted.
#[derive(Debug, Default)]
pub struct Preview {
    pub check_output: String,
    pub concretizer_output: String,
    pub failure: Option<Failure>,
}

impl Preview {
    pub fn read(work: &WorkDir, failure: Option<Failure>) -> files::Result<Self> {
        let bytes = match untrusted::read(&work.logs(), format!("{}.log", PHASE.key()), 16 << 20) {
            Err(files::Error::Refused { .. }) => None,
            read => read?,
        };
        let text = text::plain(&String::from_utf8_lossy(&bytes.unwrap_or_default()));
        let (check, concretize) = text.split_once(HEADING).unwrap_or((&text, ""));
        Ok(Self {
            check_output: text::redact(check.trim()),
            concretizer_output: text::redact(concretize.trim()),
            failure,
        })
    }

    /// Cuts each output to its beginning, which is where the root and the first objection are.
    pub fn bounded(mut self) -> Self {
        for text in [&mut self.check_output, &mut self.concretizer_output] {
            if text.len() > OUTPUT_BUDGET {
                text.truncate(text.floor_char_boundary(OUTPUT_BUDGET));
                text.push_str("\n[cut]");
            }
        }
        self
    }
}

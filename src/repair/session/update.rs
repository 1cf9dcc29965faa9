//! The version that a session has added, and what it holds that version and the one before to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Attempt, Session};
use crate::runner::Toolchain;
use crate::spack::recipe::update::Revision;
use crate::spack::spec::is_in;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    pub revision: Revision,
    /// The checksum or the commit of the release, from which a pass has to be built.
    pub pin: String,
    /// One for each toolchain, unless the recipe had no earlier version.
    pub previous: Vec<Previous>,
}

/// Whether the version before the new one concretizes as it did, with one toolchain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Previous {
    pub toolchain: Toolchain,
    pub version: String,
    pub verdict: Verdict,
    /// What has changed, or why it did not concretize.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It is compared once the new version has passed.
    Pending,
    Same,
    Changed,
    /// There was no graph before the edits, so there is nothing to compare.
    DidNotConcretize,
}

impl Session {
    /// The update, unless the goal has since moved to another version.
    pub fn update(&self) -> Option<&Update> {
        let spec = &self.goal().spec;
        self.update.as_ref().filter(|Update { revision, .. }| {
            let is_wanted = |versions| is_in(&revision.version, versions);
            revision.package == spec.name() && spec.versions().is_some_and(is_wanted)
        })
    }

    pub fn revision(&self) -> Option<&Revision> {
        self.update().map(|it| &it.revision)
    }
}

impl Attempt {
    /// Whether its plan added the goal's version.
    pub fn is_update(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.is_update)
    }
}

/// One sentence, without a full stop.
impl fmt::Display for Previous {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, toolchain) = (&self.version, self.toolchain);
        let verdict = match self.verdict {
            Verdict::Pending => "has not been concretized again",
            Verdict::Same => "concretizes as before",
            Verdict::Changed => "no longer concretizes as before",
            Verdict::DidNotConcretize => "did not concretize before the update",
        };
        write!(f, "{version} {verdict}, with {toolchain}")?;
        self.detail.iter().try_for_each(|it| write!(f, ": {it}"))
    }
}

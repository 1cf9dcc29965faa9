//! What binary caches offered a build. A binary that is refused or unusable is no recipe's fault.

use schemars::JsonSchema;
use serde::Deserialize;

use super::ledger::Ledger;
use crate::diagnosis::Diagnosis;
use crate::spack::phase::Run;
use crate::spack::{DagHash, Error, Phase, Result};

/// What `build.py` found of the dependencies that it was to install.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Offers {
    accepted: Vec<DagHash>,
    /// A cache has them, but with no signature that Spack trusts.
    refused: Vec<DagHash>,
}

impl Offers {
    /// Reads them, and warns of those that were refused.
    pub(super) fn announce(run: &mut Run<'_>, ledger: &Ledger<'_>) -> Result<Self> {
        let offers: Self = run.report(Phase::Build, "offers.json")?.unwrap_or_default();
        for node in ledger
            .stale()
            .filter(|it| offers.refused.contains(&it.hash))
        {
            run.warn(format!(
                "the build cache's {node} is not signed with a trusted key, and so is not used"
            ));
        }
        Ok(offers)
    }

    /// Fails if the package that a build failed in was coming from a cache.
    pub(super) fn rule_out(&self, found: &Diagnosis, ledger: &Ledger<'_>) -> Result<()> {
        let mut taken = ledger.stale().filter(|it| self.accepted.contains(&it.hash));
        match taken.find(|it| found.package.as_ref() == Some(&it.name)) {
            Some(node) => Err(Error::BadBinary {
                node: node.to_string(),
                cause: found.cause.clone(),
            }),
            None => Ok(()),
        }
    }
}

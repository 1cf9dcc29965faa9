//! The examination of the sources, which counts as a part of the build.

use super::{PhaseResult, Run};
use crate::spack::Phase;
use crate::spack::concretize::graph::Graph;
use crate::spack::install::ledger::Ledger;
use crate::spack::install::origins::{Finding, Origins, Place};

impl Run<'_> {
    /// Also when nothing is to be built, since a record of a build says nothing of a URL.
    pub(super) async fn examine_sources(
        &mut self,
        graph: &Graph,
        ledger: &Ledger<'_>,
    ) -> PhaseResult<Origins> {
        let mut origins = Origins::listed_in(&self.request.work)?;
        if ledger.stale().next().is_none() {
            origins.do_without_archive(graph.root());
        }
        let finding = origins.examine(self.place()).await?;
        self.accept(finding)?;
        Ok(origins)
    }

    pub(super) async fn examine_late_sources(&mut self, origins: &mut Origins) -> PhaseResult<()> {
        let finding = origins.examine_late(self.place()).await?;
        finding.map_or(Ok(()), |finding| self.accept(finding))
    }

    fn place(&self) -> Place<'_> {
        Place {
            builder: self.builder,
            work: &self.request.work,
            scripts: &self.scripts,
        }
    }

    fn accept(&mut self, finding: Finding) -> PhaseResult<()> {
        for warning in finding.map_err(|found| Self::failed(Phase::Build, Ok(*found)))? {
            if !self.result.warnings.contains(&warning) {
                self.builder.progress.warn(&warning);
                self.result.warnings.push(warning);
            }
        }
        Ok(())
    }
}

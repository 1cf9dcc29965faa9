//! The package's own tests. Those of the build have passed by now; the stand-alone ones run here.

use serde::Deserialize;

use super::{PhaseResult, Run};
use crate::diagnosis::Category;
use crate::spack::concretize::graph::Graph;
use crate::spack::install::ledger::Ledger;
use crate::spack::{Check, Phase, Role, Tests};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Report {
    Passed(Tests),
    Failure(String),
}

impl Run<'_> {
    pub(super) async fn own_tests(
        &mut self,
        graph: &Graph,
        ledger: &Ledger<'_>,
    ) -> PhaseResult<()> {
        if !self.request.extras.test {
            return Ok(());
        }
        self.start("test")?;
        self.request.work.clear("test")?;
        let mut job = self.job_on_spec(Role::Use, Phase::Test, graph, ledger)?;
        job.argv = self.scripts.spack_python("own_tests.py", []);
        let status = self.run(Phase::Test, &job).await?;
        match (status, self.report(Phase::Test, "tests.json")?) {
            (0, Some(Report::Passed(tests))) => {
                self.finish(true, &tests.to_string());
                self.result
                    .checks
                    .extend((!tests.is_empty()).then_some(Check::Tests));
                self.result.tests = Some(tests);
                Ok(())
            }
            (_, Some(Report::Failure(cause))) => {
                self.result.checks.insert(Check::Tests);
                Err(self.stated(Phase::Test, Category::Test, &cause))
            }
            _ => Err(Self::diagnosed(Phase::Test, &[job.log])),
        }
    }
}

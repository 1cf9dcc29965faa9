//! The package's own tests. Those of the build have passed by now; the stand-alone ones run here.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::diagnosis::Category;
use crate::spack::install::ledger::Ledger;
use crate::spack::phase::{Halt, PhaseResult, Run};
use crate::spack::{Check, Phase, Role, Tests, install};

/// What `own_tests.py` reports.
#[derive(Deserialize, JsonSchema)]
pub struct Report {
    passed: Tests,
    failure: Option<String>,
}

pub(super) async fn run(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    if !run.request.extras.test {
        return Ok(());
    }
    run.start("test")?;
    run.work.clear("test")?;
    let mut job = install::job(run, ledger, Role::Use, Phase::Test)?;
    job.argv = run.scripts.spack_python("own_tests.py", []);
    let status = run.job(Phase::Test, &job).await?;
    let report = run.report(Phase::Test, "tests.json")?;
    let report = report.filter(|it: &Report| status == 0 || it.failure.is_some());
    let Some(Report { passed, failure }) = report else {
        return Err(Halt::diagnosed(Phase::Test, &[job.log]));
    };
    if failure.is_some() || !passed.is_empty() {
        run.result.checks.insert(Check::Tests);
    }
    if let Some(cause) = failure {
        return Err(run.stated(Phase::Test, Category::Test, &cause));
    }
    run.finish(true, &passed.to_string());
    run.result.tests = Some(passed);
    Ok(())
}

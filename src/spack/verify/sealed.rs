//! Builds and inspects a graph that was solved earlier, and perhaps on another host.

use std::time::SystemTime;

use super::{Request, Run};
use crate::files;
use crate::spack::concretize::graph::Graph;
use crate::spack::install::inputs::Inputs;
use crate::spack::install::ledger::Ledger;
use crate::spack::toolchain::externals::Tools;
use crate::spack::{Result, Verification, Workbench};

/// The caller removes the jobs.
pub async fn install(
    bench: &Workbench,
    request: &Request<'_>,
    graph: &Graph,
    spec_file: &str,
) -> Result<Verification> {
    files::write(&request.work.spec_file(), spec_file)?;
    let inputs = Inputs::take(bench, graph, SystemTime::now())?;
    let ledger = Ledger::lock(bench, graph, &inputs, false).await?;
    // The spec file names its externals itself.
    let mut run = Run::with(bench, request, Tools::default())?;
    let ended = run.build_and_use(graph, &inputs, &ledger).await;
    run.end(ended)
}

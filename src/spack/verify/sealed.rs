//! Builds and inspects a graph that was concretized earlier, and perhaps on another host.

use std::time::SystemTime;

use super::{Request, Run};
use crate::files;
use crate::spack::concretize::graph::Graph;
use crate::spack::install::inputs::Inputs;
use crate::spack::install::ledger::Ledger;
use crate::spack::toolchain::externals::Tools;
use crate::spack::{Builder, Result, Verification};

/// The caller removes the jobs.
pub async fn install(
    builder: &Builder,
    request: &Request<'_>,
    graph: &Graph,
    spec_file: &str,
) -> Result<Verification> {
    files::write(&request.work.spec_file(), spec_file)?;
    let inputs = Inputs::take(builder, graph, SystemTime::now())?;
    let ledger = Ledger::lock(builder, graph, &inputs, false).await?;
    // The spec file names its externals itself.
    let mut run = Run::with(builder, request, Tools::default())?;
    let ended = run.build_and_use(graph, &inputs, &ledger).await;
    run.end(ended)
}

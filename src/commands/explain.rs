//! `explain`: the diagnosis of any Spack build's logs.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::{Interrupted, Report, Result};
use crate::diagnosis::{self, Diagnosis};
use crate::files::background;

#[derive(Debug, clap::Args)]
pub struct Request {
    /// What `spack install` printed, the build log, config.log, a test log; - is standard input
    #[arg(required = true, value_name = "LOG")]
    pub logs: Vec<PathBuf>,
    /// Also show what a planner would be given
    #[arg(long)]
    pub excerpt: bool,
}

impl Report for Diagnosis {}

/// Finds the first cause in the logs of one build. A log may be huge, or a pipe that never ends.
pub async fn explain(request: &Request, cancel: &CancellationToken) -> Result<Diagnosis> {
    let resolve = |file: &PathBuf| match file.to_str() {
        Some("-") => PathBuf::from("/dev/stdin"),
        _ => file.clone(),
    };
    let logs: Vec<_> = request.logs.iter().map(resolve).collect();
    let found = background::run(cancel, move || diagnosis::diagnose(&logs));
    // The thread may be waiting for a pipe, so an interrupt does not wait for the thread.
    let found = cancel.run_until_cancelled(found).await.flatten();
    Ok(found.ok_or(Interrupted)??)
}

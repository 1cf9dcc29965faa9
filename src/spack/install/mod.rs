//! Installation: the sources, the inputs of each node, the build, and the record of what a store
//! holds.

pub mod binaries;
mod broken;
pub mod build;
pub mod cluster_cache;
pub mod downloads;
pub mod failed_build;
pub mod failed_node;
pub mod fetch;
pub mod inputs;
pub mod ledger;
pub mod origins;
mod packed_prefix;
pub mod release;
pub mod steps;

use super::phase::Run;
use super::{Phase, Result, Role};
use crate::runner::Job;
use ledger::Ledger;

/// A job on the store, which lacks only its `argv`. It has the spec file and the earlier logs, and
/// counts as a holder of the ledger's locks.
pub fn job(run: &Run<'_>, ledger: &Ledger<'_>, role: Role, phase: Phase) -> Result<Job> {
    job_named(run, ledger, role, phase.key())
}

/// The same, for what is no phase.
pub fn job_named(run: &Run<'_>, ledger: &Ledger<'_>, role: Role, name: &str) -> Result<Job> {
    let (layout, work) = (&run.builder.layout, run.work);
    let mut job = run.builder.job(role, name, work)?;
    job.labels = ledger.labels();
    job.mounts.extend([work.spec(), work.earlier_logs()]);
    let spec_file = layout.seen(&work.spec()).display().to_string();
    let prefix = ledger.graph.root().prefix_in(layout).display().to_string();
    job.env.extend([
        ("SPACK_AGENT_SPEC".into(), run.request.spec.to_string()),
        ("SPACK_AGENT_SPEC_FILE".into(), spec_file),
        ("SPACK_AGENT_PREFIX".into(), prefix),
    ]);
    Ok(job)
}

//! Clears up after commands that were killed. A session's jobs are left, to be adopted.

use crate::files::Runs;
use crate::runner::Runner;
use crate::spack::Result;

/// Removes the jobs and scratch volumes of runs that were killed, and counts the jobs.
pub async fn remove_abandoned_jobs(runner: &Runner) -> Result<usize> {
    // Chosen first, so that none of them has a job that is not removed below.
    let mut volumes = runner.scratch_volumes().await?;
    volumes.retain(|(owner, _)| Runs::has_abandoned(owner));
    let jobs = runner.remove_all(Runs::has_abandoned).await?;
    for (_, volume) in &volumes {
        runner.remove_volume(volume).await?;
    }
    tracing::debug!(jobs, volumes = volumes.len(), "removed what was abandoned");
    Ok(jobs)
}

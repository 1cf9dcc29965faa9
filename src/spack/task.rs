//! What a Slurm task does on its node: one cell of a matrix, or one proof.

use tokio_util::sync::CancellationToken;

use super::Result;
use super::matrix::CellWork;
use super::proof::ProofWork;
use crate::runner::slurm::Task;

/// Does a task's work on its node.
pub async fn perform(task: &Task, cancel: &CancellationToken) -> Result<()> {
    if task.is::<ProofWork>() {
        Ok(task.run::<ProofWork>(cancel).await?)
    } else {
        Ok(task.run::<CellWork>(cancel).await?)
    }
}

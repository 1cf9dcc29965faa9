//! The hidden command that each task of a Slurm array runs on its node.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::{Exit, Result};
use crate::runner::slurm::Task;
use crate::skill::ShardWork;
use crate::spack;

#[derive(Debug, clap::Args)]
pub struct Request {
    array: PathBuf,
    index: usize,
    /// Only remove the containers that the task has left
    #[arg(long)]
    sweep: bool,
}

/// Does a task's work: a skill's shard, a cell of `verify`, or a proof.
pub async fn perform(request: &Request, cancel: &CancellationToken) -> Result<Exit> {
    let task = Task::open(&request.array, request.index)?;
    if request.sweep {
        task.sweep().await?;
    } else if task.is::<ShardWork>() {
        Box::pin(task.run::<ShardWork>(cancel)).await?;
    } else {
        Box::pin(spack::perform(&task, cancel)).await?;
    }
    Ok(Exit::Met)
}

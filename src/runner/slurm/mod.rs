//! Runs independent units of work as Slurm job arrays, each task a copy of this program.
//!
//! The submitter and the tasks share nothing but a [`dir`]. Slurm is asked only whether a task
//! is still in its queue, so no accounting is needed, and any later process can take over.

mod batch;
mod claims;
mod commands;
mod loss;
mod options;
mod pace;
mod shared;
mod task;
mod watch;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use batch::Batch;
pub use claims::live_batch;
pub use commands::largest_node;
pub use loss::Loss;
pub use options::{Argument, Options, Size};
pub use shared::units_in;
pub use task::{Node, Task};

use super::ImageId;
use crate::files::Cache;
use crate::progress::Progress;

/// What a task does, as data that can be written to the shared directory.
pub trait Work: Serialize + DeserializeOwned {
    /// Tells the program on the node which type to read.
    const KIND: &str;
    /// Fields that a resume may fill otherwise, and still mean the same unit.
    const INCIDENTAL: &[&str] = &[];
    type Output: Serialize + DeserializeOwned;
    type Error: miette::Diagnostic;

    async fn perform(self, node: &Node) -> Result<Self::Output, Self::Error>;

    /// An output that says nothing of the work itself is not kept by a resume.
    fn is_settled(_: &Self::Output) -> bool {
        true
    }
}

/// Units with the same name and work are the same unit, whichever process describes them.
pub struct Unit<W> {
    pub name: String,
    pub work: W,
    /// The one image that its jobs run in.
    pub image: ImageId,
    /// Gets the task's events.
    pub progress: Progress,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot find {0}")]
    #[diagnostic(help("run this on a cluster's login node, or leave out `--executor slurm`"))]
    NoCommand(&'static str),
    #[error("{program} failed: {reason}")]
    #[diagnostic(help(
        "`sinfo` shows the partitions; --partition, --account, --time, --cpus and --memory say \
         what each task asks for"
    ))]
    Refused {
        program: &'static str,
        reason: String,
    },
    #[error("Slurm chooses the GPUs, so they cannot be named by number")]
    #[diagnostic(help(
        "`--gpus all` gives each task one; --sbatch-arg=--gres=... asks for others"
    ))]
    NumberedGpus,
    #[error("each task would need {0} CPUs, and the largest node has {1}")]
    #[diagnostic(help("with Slurm, --cpus is for one task"))]
    TooManyCpus(usize, usize),
    #[error("another command is watching these Slurm tasks, in {}", .0.display())]
    #[diagnostic(help("wait for it, or stop it with Ctrl+C"))]
    Busy(PathBuf),
    #[error("Slurm cannot write its logs in {}, which has a backslash", .0.display())]
    #[diagnostic(help("rename that directory, or leave out `--executor slurm`"))]
    Backslash(PathBuf),
    #[error("{} describes no such task", .0.display())]
    #[diagnostic(help("only `--executor slurm` starts tasks, and each in its own program"))]
    NoTask(PathBuf),
    #[error("a later task has taken this one's place")]
    Superseded,
}

/// Holds the images that nodes load, and the batches of commands that have no workspace.
pub fn root(cache: &Cache) -> PathBuf {
    cache.join("slurm")
}

pub fn images(cache: &Cache) -> PathBuf {
    root(cache).join("images")
}

/// Whether a batch in this directory has tasks that nobody has seen to their end.
pub fn is_unfinished(dir: &Path) -> bool {
    shared::Dir::at(dir).program().exists()
}

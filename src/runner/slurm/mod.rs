//! Runs independent units of work as Slurm job arrays, each task a copy of this program.
//!
//! The submitter and the tasks share nothing but a directory. Slurm is asked only whether a task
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
pub use shared::{units_in, work_ordered};
pub use task::{Node, Task, node_name};

use super::ImageId;
pub use super::error::SlurmError as Error;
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

    /// Whether a resume keeps this output. One that says nothing of the work itself is not kept.
    fn is_settled(_: &Self::Output) -> bool {
        true
    }
}

/// The work of one task. Units with the same name and work are the same unit, whichever process
/// describes them.
pub struct Unit<W> {
    pub name: String,
    pub work: W,
    /// The one image that its jobs run in.
    pub image: ImageId,
    /// Gets the task's events.
    pub progress: Progress,
}

/// The directory of the images that nodes load, and of the batches of commands with no workspace.
pub fn root(cache: &Cache) -> PathBuf {
    cache.join("slurm")
}

pub fn images(cache: &Cache) -> PathBuf {
    root(cache).join("images")
}

/// The directory through which nodes share what they have built.
pub fn builds(cache: &Cache) -> PathBuf {
    root(cache).join("builds")
}

/// Whether a batch in this directory has tasks that nobody has seen to their end.
pub fn is_unfinished(dir: &Path) -> bool {
    shared::Dir::at(dir).program().exists()
}

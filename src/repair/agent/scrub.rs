//! Removes the credential from the directories that a job could write. The runner sees to the log.
//!
//! An agent that holds a token can save it, and recipes and conversations get shared.

use walkdir::WalkDir;

use crate::progress::Progress;
use crate::runner::{Access, Job, Mask, Source};
use crate::text;

pub(super) fn writable_mounts(job: &Job, mask: &Mask, progress: &Progress) {
    if mask.longest().is_none() {
        return;
    }
    let writable = job.mounts.iter().filter_map(|mount| match &mount.source {
        Source::Path(path) if mount.access == Access::ReadWrite => Some(path),
        _ => None,
    });
    for root in writable.filter(|root| root.exists()) {
        for entry in WalkDir::new(root) {
            let (path, result) = match entry {
                Ok(entry) if !entry.file_type().is_file() => continue,
                Ok(entry) => (entry.path().to_owned(), mask.file(entry.path())),
                Err(error) => (error.path().unwrap_or(root).to_owned(), Err(error.into())),
            };
            if let Err(error) = result {
                let path = text::plain(&path.display().to_string());
                progress.warn(format!("the agent's credential may be in {path}: {error}"));
            }
        }
    }
}

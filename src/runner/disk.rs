//! Finds out whether a job that failed had run out of space, whatever it printed.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Access, Job, Mount, Source};
use crate::files;

/// How much is written to try a disk. One with less room is full for any job.
const TRIAL_SIZE: usize = 64 << 10;

/// A directory that the job writes to, and that takes no more.
pub(super) fn full_dir(job: &Job) -> Option<PathBuf> {
    let writable = (job.mounts.iter())
        .filter(|mount| mount.access == Access::ReadWrite && mount.source != Source::Empty)
        .map(Mount::host_path);
    let mut dirs = writable.chain(job.log.parent().map(Path::to_owned));
    let mut tried = BTreeSet::new();
    dirs.find(|dir| {
        (dir.metadata()).is_ok_and(|found| found.is_dir() && tried.insert(found.dev()))
            && try_writing(dir).is_err_and(|error| files::is_disk_full(&error))
    })
}

/// Writes a small file. The count of free blocks says nothing of quotas, inodes or root's reserve.
fn try_writing(dir: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(dir)?;
    file.write_all(&vec![1; TRIAL_SIZE])?;
    // NFS complains only now.
    file.sync_data()
}

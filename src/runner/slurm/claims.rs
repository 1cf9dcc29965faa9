//! Which batches need the cache. Each links to its folder from there, wherever that lies.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::commands::{self, Listed};
use super::shared::Folder;
use crate::files::{self, At, Cache, Digest, Lock, LockMode, Result};

fn root(cache: &Cache) -> PathBuf {
    super::root(cache).join("batches")
}

/// Returns the link.
pub(super) fn make(cache: &Cache, folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder).at("find", folder)?;
    let link = root(cache).join(Digest::of([folder.as_os_str().as_bytes()]).short());
    if !link.is_symlink() {
        files::create_dir(&root(cache))?;
        symlink(folder, &link).at("write", &link)?;
    }
    Ok(link)
}

/// The folder of a batch that a command is watching, or whose tasks may still be with Slurm.
pub async fn live_batch(cache: &Cache) -> Result<Option<PathBuf>> {
    let root = root(cache);
    let links = files::if_exists(fs::read_dir(&root)).at("list", &root)?;
    for link in links.into_iter().flatten() {
        let link = link.at("list", &root)?.path();
        match fs::canonicalize(&link) {
            Ok(folder) if is_live(&Folder::at(&folder)).await? => return Ok(Some(folder)),
            Ok(_) => {}
            Err(_) => files::remove(&link)?,
        }
    }
    Ok(None)
}

async fn is_live(folder: &Folder) -> Result<bool> {
    if Lock::try_take(&folder.lock(), LockMode::Shared)?.is_none() {
        return Ok(true);
    }
    let names = folder.arrays();
    if names.is_empty() || !super::is_unfinished(folder.path()) {
        return Ok(false);
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let queue = commands::squeue(&names).await;
    Ok(!queue.is_ok_and(|queue| queue.values().all(Listed::has_ended)))
}

//! Which batches need the cache. Each links to its directory from there, wherever that lies.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::commands;
use super::shared::Dir;
use crate::files::{self, At, Cache, Digest, Result};

fn root(cache: &Cache) -> PathBuf {
    super::root(cache).join("batches")
}

/// Links to a batch's directory from the cache, and returns the link.
pub(super) fn make(cache: &Cache, dir: &Path) -> Result<PathBuf> {
    let dir = std::path::absolute(dir).at("find", dir)?;
    let link = root(cache).join(Digest::of([dir.as_os_str().as_bytes()]).short());
    if !link.is_symlink() {
        files::create_dir(&root(cache))?;
        symlink(dir, &link).at("write", &link)?;
    }
    Ok(link)
}

/// The directory of a batch that a command is watching, or whose tasks may still be with Slurm.
pub async fn live_batch(cache: &Cache) -> Result<Option<PathBuf>> {
    let root = root(cache);
    let links = files::if_exists(fs::read_dir(&root)).at("list", &root)?;
    for link in links.into_iter().flatten() {
        let link = link.at("list", &root)?.path();
        match fs::canonicalize(&link) {
            Ok(dir) if is_live(&Dir::at(&dir)).await => return Ok(Some(dir)),
            Ok(_) => {}
            Err(_) => files::remove(&link)?,
        }
    }
    Ok(None)
}

async fn is_live(dir: &Dir) -> bool {
    if dir.run_dir().is_held() {
        return true;
    }
    let names = dir.arrays();
    !names.is_empty()
        && super::is_unfinished(dir.path())
        && !commands::have_ended(&names).await.unwrap_or(false)
}

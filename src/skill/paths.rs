//! The paths that a user names: made absolute, and checked before any work begins.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use crate::files::{self, At};

/// The canonical path of a file that need not exist yet. It is UTF-8, so that JSON can hold it.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let resolved = files::paths::resolve_or_keep(&std::path::absolute(path).at("find", path)?);
    if resolved.to_str().is_none() {
        return Err(Error::unusable(path, "its path is not valid UTF-8"));
    }
    Ok(resolved)
}

/// The absolute path of a file to write, which is a regular one and none of those `taken`.
pub fn destination(path: &Path, taken: &[PathBuf]) -> Result<PathBuf> {
    let resolved = absolute(path)?;
    if resolved.exists() && !resolved.is_file() || path.to_string_lossy().ends_with('/') {
        return Err(Error::unusable(path, "it is not a regular file"));
    }
    if let Some(other) = taken.iter().find(|other| resolved.starts_with(other)) {
        return Err(Error::unusable(
            path,
            format!("this command needs {} for something else", other.display()),
        ));
    }
    // Found out now, not after hours of work.
    let dir = resolved.parent().unwrap_or(&resolved);
    files::create_dir(dir)?;
    tempfile::tempfile_in(dir).at("write in", dir)?;
    Ok(resolved)
}

/// Copies a file atomically: a reader of `to` sees all of the old file or all of the new.
pub fn publish(from: &Path, to: &Path) -> Result<()> {
    Ok(files::write_with(to, |file| {
        io::copy(&mut File::open(from)?, file).map(drop)
    })?)
}

/// The absolute path of something that can be mounted, and read more than once.
pub fn readable(path: &Path) -> Result<PathBuf> {
    let kind = fs::metadata(path).at("read", path)?;
    if !kind.is_file() && !kind.is_dir() {
        return Err(Error::unusable(
            path,
            "it is neither a regular file nor a directory",
        ));
    }
    absolute(path)
}

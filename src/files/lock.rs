//! Advisory file locks, which the kernel releases when their holder dies.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{At, Result};
use crate::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// Held until dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Takes the lock, or returns `None` if another holder is in the way.
    pub fn try_take(path: &Path, mode: LockMode) -> Result<Option<Self>> {
        if let Some(dir) = path.parent() {
            files::create_dir(dir)?;
        }
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .at("open", path)?;
        let taken = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        match taken {
            // The last holder removed the file, so this lock would keep nobody out.
            Ok(()) if file.metadata().at("lock", path)?.nlink() == 0 => Self::try_take(path, mode),
            Ok(()) => Ok(Some(Self {
                file,
                path: path.to_owned(),
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at("lock", path),
        }
    }

    /// Whether someone holds the lock exclusively. Creates nothing, but holds it for an instant.
    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Writes who holds the lock into its file, for those whom it turns away.
    pub fn sign(&mut self, holder: &str) -> Result<()> {
        self.file.set_len(0).at("write", &self.path)?;
        self.file
            .write_all(holder.as_bytes())
            .at("write", &self.path)
    }
}

//! Advisory file locks, which the kernel releases when their holder dies.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{At, Result};

/// The time between tries. A blocking wait would tie up a thread, and could not be cancelled.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// A lock on a file, which is held until the value is dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Takes the lock, or returns `None` if another holder is in the way.
    pub fn try_take(path: &Path, mode: LockMode) -> Result<Option<Self>> {
        if let Some(dir) = path.parent() {
            super::create_dir(dir)?;
        }
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .at("open", path)?;
        match Self::try_file(file, path, mode)? {
            // The last holder removed the file, so this lock would keep nobody out.
            Some(lock) if lock.file.metadata().at("lock", path)?.nlink() == 0 => {
                Self::try_take(path, mode)
            }
            taken => Ok(taken),
        }
    }

    /// Waits for the lock, and calls `on_wait` once if it is not free. `None` if cancelled.
    pub async fn wait(
        path: &Path,
        mode: LockMode,
        cancel: &CancellationToken,
        on_wait: impl FnOnce(),
    ) -> Result<Option<Self>> {
        let taken = poll(path, || Self::try_take(path, mode), on_wait);
        cancel.run_until_cancelled(taken).await.transpose()
    }

    /// Waits for an exclusive lock on an existing directory, and creates no file.
    pub async fn wait_for_dir(dir: &Path) -> Result<Self> {
        let take = || Self::try_file(File::open(dir).at("open", dir)?, dir, LockMode::Exclusive);
        poll(dir, take, || ()).await
    }

    fn try_file(file: File, path: &Path, mode: LockMode) -> Result<Option<Self>> {
        let taken = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        let path = path.to_owned();
        match taken {
            Ok(()) => Ok(Some(Self { file, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at("lock", path),
        }
    }

    /// Whether someone holds the lock exclusively. Creates nothing, but holds it for an instant.
    pub(super) fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Writes who holds the lock into its file, for those whom it turns away.
    pub(super) fn sign(&mut self, holder: &str) -> Result<()> {
        self.file.set_len(0).at("write", &self.path)?;
        self.file
            .write_all(holder.as_bytes())
            .at("write", &self.path)
    }
}

async fn poll(
    path: &Path,
    take: impl Fn() -> Result<Option<Lock>>,
    on_wait: impl FnOnce(),
) -> Result<Lock> {
    let mut on_wait = Some(on_wait);
    loop {
        if let Some(lock) = take()? {
            return Ok(lock);
        }
        if let Some(on_wait) = on_wait.take() {
            tracing::debug!(lock = %path.display(), "waiting for another holder");
            on_wait();
        }
        tokio::time::sleep(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wait_ends_with_the_holder_or_with_a_cancellation() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (path, mode, cancel) = (file.path(), LockMode::Exclusive, CancellationToken::new());
        let first = Lock::try_take(path, mode).unwrap();
        let second = Lock::wait(path, mode, &cancel, || drop(first)).await;
        assert!(matches!(second, Ok(Some(_))));
        let third = Lock::wait(path, mode, &cancel, || cancel.cancel()).await;
        assert!(matches!(third, Ok(None)));
    }
}

//! What lives on disk: atomic versioned files, locks, digests and archives.

pub mod archive;
mod atomic;
pub mod background;
mod cache;
mod digest;
mod embedded;
mod lock;
pub mod paths;
mod run_dir;
#[cfg(test)]
pub mod samples;
pub mod seal;
mod staged;
pub mod tree;
pub mod untrusted;
pub mod watch;
pub mod written;

use std::io;
use std::path::{Path, PathBuf};

pub use atomic::*;
pub use cache::{Cache, offline, switch};
pub use digest::Digest;
pub use embedded::embedded;
pub use lock::{Lock, LockMode};
pub use paths::user_config;
pub use run_dir::{HeldDir, RunDir, Runs};
pub use staged::Staged;

/// The remedy for a full disk.
pub const MAKE_ROOM: &str = "make room (`spack-agent cache list` shows what is kept), and run the \
                             command again, with --resume if it has one";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        #[source]
        source: io::Error,
    },
    #[error("{} is damaged: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format version {found}, and this program reads up to {known}", path.display())]
    #[diagnostic(help("a newer version wrote it, so it is left alone; upgrade spack-agent"))]
    Newer {
        path: PathBuf,
        found: u64,
        known: u64,
    },
    #[error("refusing to read {}: {reason}", path.display())]
    Refused { path: PathBuf, reason: String },
    #[error("cannot find a cache directory")]
    #[diagnostic(help("set HOME or XDG_CACHE_HOME to an absolute path"))]
    NoCache,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Whether an error, or one of its causes, is a full disk or a quota.
pub fn is_disk_full(error: &(dyn std::error::Error + 'static)) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    std::iter::successors(Some(error), |error| error.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded))
}

/// Adds the action and the path to an I/O error: `fs::read(path).at("read", path)`.
pub trait At<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            source: source.into(),
        })
    }
}

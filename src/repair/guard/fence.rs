//! Notices writes outside the allowed directories on the host backend, where no mount prevents
//! them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::snapshot::CACHES;
use crate::files::paths::resolve_or_keep;
use crate::files::tree::STATE_DIR;
use crate::files::{self, At, Result, Versioned};

const LIST: &str = "fence.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Fence {
    trees: Vec<PathBuf>,
    except: Vec<PathBuf>,
    /// Each file's time of last change, inode and size. No program can set that time back.
    stamps: BTreeMap<String, String>,
}

impl Versioned for Fence {
    const VERSION: u64 = 1;
}

impl Fence {
    /// Stamps each file in `trees` that is not below `except`, and saves that in the directory
    /// `at`.
    ///
    /// A `.spack-agent` inside a tree is passed over; name its files as trees to have them watched.
    pub fn raise(trees: &[PathBuf], except: &[PathBuf], at: &Path) -> Result<Self> {
        let list = at.join(LIST);
        files::remove(&list)?;
        let mut fence = Self {
            trees: trees.iter().map(|tree| resolve_or_keep(tree)).collect(),
            except: except
                .iter()
                .chain([&list])
                .map(|p| resolve_or_keep(p))
                .collect(),
            stamps: BTreeMap::new(),
        };
        fence.stamps = fence.stamp()?;
        files::save(&list, &fence)?;
        Ok(fence)
    }

    pub fn open(at: &Path) -> Result<Option<Self>> {
        files::load(&at.join(LIST))
    }

    /// The files that were added, removed or written since. Nothing is reverted.
    pub fn breaches(&self) -> Result<Vec<PathBuf>> {
        let now = self.stamp()?;
        let paths: BTreeSet<_> = self.stamps.keys().chain(now.keys()).collect();
        let differs = |path: &&String| self.stamps.get(*path) != now.get(*path);
        Ok(paths
            .into_iter()
            .filter(differs)
            .map(PathBuf::from)
            .collect())
    }

    fn stamp(&self) -> Result<BTreeMap<String, String>> {
        let mut stamps = BTreeMap::new();
        for tree in self.trees.iter().filter(|tree| !self.except.contains(tree)) {
            let depth = if tree.is_symlink() { 0 } else { usize::MAX };
            let walk = WalkDir::new(tree).max_depth(depth).into_iter();
            for entry in walk.filter_entry(|e| e.depth() == 0 || self.watches(e.path())) {
                let found = entry.map_err(io::Error::from).and_then(|entry| {
                    Ok((fs::symlink_metadata(entry.path())?, entry.path().to_owned()))
                });
                let (file, path) = match found {
                    Err(error) if is_out_of_sight(&error) => continue,
                    other => other.at("list", tree)?,
                };
                if !file.is_dir() {
                    let (seconds, nanoseconds) = (file.ctime(), file.ctime_nsec());
                    let stamp = format!("{seconds}.{nanoseconds} {} {}", file.ino(), file.len());
                    stamps.insert(path.to_string_lossy().into_owned(), stamp);
                }
            }
        }
        Ok(stamps)
    }

    fn watches(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // `git status` rewrites the index, also that of a submodule or a worktree.
        let is_index = (matches!(&*name, "index" | "index.lock")
            || name.starts_with("sharedindex."))
            && path.iter().any(|part| part == ".git")
            && path.with_file_name("HEAD").is_file();
        !(is_index
            || name == STATE_DIR
            || CACHES.contains(&&*name)
            || self.except.iter().any(|allowed| allowed == path))
    }
}

/// Whether a file is gone or may not be read. It then has no stamp, which is a breach if it had
/// one.
fn is_out_of_sight(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::PermissionDenied
    )
}

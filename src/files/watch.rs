//! Tells a file that was only touched, or saved as it was, from one that was edited for a while.
//!
//! Afterwards the two look alike, so a thread compares the contents whenever a stamp changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::tree::{self, BYPRODUCTS, Stamps};
use super::{Digest, Result, background};

const INTERVAL: Duration = Duration::from_millis(100);
/// After a longer pause, as when the process was suspended, an edit may have come and gone.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a directory or a file held at one time.
#[derive(Clone)]
pub struct Contents {
    pub stamps: Stamps,
    pub digest: Digest,
}

impl Contents {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(Self {
            stamps: Stamps::take([path], BYPRODUCTS)?,
            digest: tree::digest(path, BYPRODUCTS)?,
        })
    }

    /// Whether the path holds the same. After a write, that needs a last look that `is_recent`.
    fn still_hold(&mut self, path: &Path, is_recent: bool) -> Result<bool> {
        let stamps = Stamps::take([path], BYPRODUCTS)?;
        let is_untouched = std::mem::replace(&mut self.stamps, stamps.clone()) == stamps;
        Ok(is_untouched || (is_recent && tree::digest(path, BYPRODUCTS)? == self.digest))
    }
}

/// For each path that was edited, the last time at which it was as it had been.
pub type Edits = BTreeMap<PathBuf, SystemTime>;

/// Watches the paths while `work` runs. There are no edits to tell if `cancel` stopped the watch.
pub async fn during<T>(
    paths: BTreeMap<PathBuf, Contents>,
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> (T, Option<Edits>) {
    let (stop, stopped) = mpsc::channel::<()>();
    let mut watched = Watched::new(paths);
    let watch = background::run(cancel, move || {
        let mut pause = INTERVAL;
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            watched.look();
            // A slow file system gets a twentieth of the time at most.
            pause = INTERVAL.max(watched.last_look.elapsed().unwrap_or_default() * 20);
            pause = pause.min(LONGEST_PAUSE / 2);
        }
        watched.look();
        watched.edits
    });
    tokio::join!(work.inspect(|_| drop(stop)), watch)
}

struct Watched {
    unedited: BTreeMap<PathBuf, Contents>,
    edits: Edits,
    last_look: SystemTime,
}

impl Watched {
    fn new(unedited: BTreeMap<PathBuf, Contents>) -> Self {
        Self {
            unedited,
            edits: Edits::new(),
            last_look: SystemTime::now(),
        }
    }

    /// Notes new edits. A file that cannot be read is being replaced or removed, which is one.
    fn look(&mut self) {
        let before = std::mem::replace(&mut self.last_look, SystemTime::now());
        let is_recent = before.elapsed().is_ok_and(|pause| pause < LONGEST_PAUSE);
        let is_edited = |path: &PathBuf, contents: &mut Contents| {
            !contents.still_hold(path, is_recent).unwrap_or(false)
        };
        let edited = self.unedited.extract_if(.., is_edited);
        self.edits.extend(edited.map(|(path, _)| (path, before)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn an_edit_counts_although_it_is_undone_and_a_save_does_not_unless_it_went_unwatched() {
        let dir = tempfile::tempdir().unwrap();
        let paths = ["edited", "saved"].map(|name| dir.path().join(name));
        let contents = paths.clone().map(|path| {
            files::write(&path, "old").unwrap();
            (path.clone(), Contents::of(&path).unwrap())
        });
        let mut watched = Watched::new(contents.into());
        let began = watched.last_look;
        for text in ["new", "old"] {
            files::write(&paths[0], text).unwrap();
            files::write(&paths[1], "old").unwrap();
            watched.look();
        }
        assert_eq!(watched.edits, [(paths[0].clone(), began)].into());

        watched.last_look -= LONGEST_PAUSE;
        files::write(&paths[1], "old").unwrap();
        watched.look();
        assert!(watched.edits.contains_key(&paths[1]));
    }
}

//! Notices that something which the jobs read has changed under them.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::files::tree::Stamps;
use crate::progress::Progress;
use crate::skill::error::{Error, Result};
use crate::skill::source::{NOT_READ, Sources};

const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// The ratio of a pause to the look before it, which keeps a large tree cheap to watch.
const REST: u32 = 100;

pub(super) struct SourceWatch {
    roots: Vec<PathBuf>,
    state: Mutex<State>,
}

enum State {
    Unchanged(Stamps),
    /// Final, since a job that still runs may have read the change even if it is undone.
    Changed(PathBuf),
}

impl SourceWatch {
    /// Starts to watch. Call it before the digests are taken.
    pub fn over(roots: Vec<PathBuf>) -> Result<Self> {
        let state = State::Unchanged(Stamps::take(&roots, NOT_READ)?).into();
        Ok(Self { roots, state })
    }

    /// Keeps confirming while shards run, so that an edit is seen even if it is undone before one
    /// ends.
    pub async fn keep(&self, sources: &Sources, progress: &Progress) -> Infallible {
        let mut pause = PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let start = Instant::now();
            // Any other error recurs when a shard ends, unless it was a passing one.
            if let Err(error @ Error::SourceChanged(_)) = self.confirm(sources, progress) {
                progress.warn(error.to_string());
                return std::future::pending().await;
            }
            pause = PAUSE.max(start.elapsed() * REST).min(LONGEST_PAUSE);
        }
    }

    /// Fails if a source has changed. It is read again only if a file has a new time, size or
    /// inode.
    pub fn confirm(&self, sources: &Sources, progress: &Progress) -> Result<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let before = match &*state {
            State::Unchanged(stamps) => stamps,
            State::Changed(path) => return Err(Error::SourceChanged(path.clone())),
        };
        let now = Stamps::take(&self.roots, NOT_READ)?;
        for source in sources.all() {
            let Some(path) = before.changes(&now).find(|it| it.starts_with(&source.path)) else {
                continue;
            };
            let path = path.to_owned();
            if !source.is_intact() {
                *state = State::Changed(path.clone());
                return Err(Error::SourceChanged(path));
            }
            progress.warn(format!(
                "{} was touched during the run, and holds what it held before",
                path.display()
            ));
        }
        *state = State::Unchanged(now);
        Ok(())
    }
}

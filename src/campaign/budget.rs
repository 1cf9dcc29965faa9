//! Stops a campaign's work when its time or its disk space is used up.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio_util::sync::{CancellationToken, DropGuard};
use walkdir::{DirEntry, WalkDir};

use super::dir::Dir;
use super::record::{Budgets, Stop};
use super::{Error, refused};
use crate::files::{background, tree};
use crate::hardware::Bytes;
use crate::runner::Volume;
use crate::spack::STORE_PREFIX;

/// The pause after measuring the disk: at least a second, and so many times what that took.
const PAUSE: (Duration, u32) = (Duration::from_secs(1), 20);
/// How deep a prefix lies in a store.
const PREFIX_DEPTH: usize = 2;

/// The token that a budget or the user cancels, and which of them did.
pub struct Watch {
    pub cancel: CancellationToken,
    budgets: Budgets,
    spent: Arc<OnceLock<Stop>>,
    user: CancellationToken,
    _timer: DropGuard,
}

/// Measures what a campaign has added to the disk.
pub struct Disk<'a> {
    watch: &'a Watch,
    places: Arc<Places>,
}

struct Places {
    own: PathBuf,
    /// The volumes, which other commands have filled too. Each is marked if it is a store.
    shared: Vec<(PathBuf, bool)>,
    since: Timestamp,
}

impl Watch {
    /// Starts the clock.
    pub fn start(budgets: Budgets, user: &CancellationToken) -> Self {
        let (cancel, spent) = (user.child_token(), Arc::new(OnceLock::new()));
        let timer = CancellationToken::new();
        if let Some(seconds) = budgets.seconds {
            let (cancel, spent) = (cancel.clone(), Arc::clone(&spent));
            tokio::spawn(timer.clone().run_until_cancelled_owned(async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                spent.get_or_init(|| Stop::Time);
                cancel.cancel();
            }));
        }
        Self {
            user: user.clone(),
            _timer: timer.drop_guard(),
            cancel,
            budgets,
            spent,
        }
    }

    /// Why the token was cancelled.
    pub fn stop(&self) -> Stop {
        let spent = self.spent.get().filter(|_| !self.user.is_cancelled());
        spent.copied().unwrap_or(Stop::Interrupted)
    }

    /// The error of a campaign that has not begun. A budget's would only say "interrupted".
    pub fn explain(&self, error: Error) -> Error {
        match self.stop() {
            Stop::Interrupted => error,
            _ => refused(
                "the time ran out before the campaign had chosen its packages",
                "raise --max-time",
            ),
        }
    }

    pub fn disk(&self, dir: &Dir, volumes: &[Volume], since: Timestamp) -> Disk<'_> {
        let place = |it: &Volume| (it.dir.clone(), it.name.contains(STORE_PREFIX));
        Disk {
            watch: self,
            places: Arc::new(Places {
                own: dir.path().to_owned(),
                shared: volumes.iter().map(place).collect(),
                since,
            }),
        }
    }
}

impl Disk<'_> {
    /// Does `work`, which is cancelled once the budget is passed. Also gives the last measure.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> (T, Option<Bytes>) {
        let Some(most) = self.watch.budgets.disk else {
            return (work.await, None);
        };
        let check = async || {
            let began = Instant::now();
            if self.used().await.is_some_and(|used| used > most) {
                self.watch.spent.get_or_init(|| Stop::Disk);
                self.watch.cancel.cancel();
            }
            (began.elapsed() * PAUSE.1).max(PAUSE.0)
        };
        let mut pause = check().await;
        let watching = async {
            loop {
                tokio::time::sleep(pause).await;
                pause = check().await;
            }
        };
        let done = tokio::select! {
            done = work => done,
            never = watching => never,
        };
        (done, self.used().await)
    }

    async fn used(&self) -> Option<Bytes> {
        let places = Arc::clone(&self.places);
        background::run(&self.watch.user, move || places.used()).await
    }
}

impl Places {
    /// All of the campaign's own files, and those of the volumes that are younger than it is.
    fn used(&self) -> Bytes {
        let is_new = |it: &std::fs::Metadata| it.ctime() >= self.since.as_second();
        let mut sum = tree::size(&self.own);
        for (dir, is_store) in &self.shared {
            // A store may hold millions of files, in prefixes that are never written again.
            let is_old_prefix = |it: &DirEntry| {
                *is_store
                    && it.depth() == PREFIX_DEPTH
                    && !it.path().symlink_metadata().is_ok_and(|it| is_new(&it))
            };
            let entries = WalkDir::new(dir).into_iter();
            let entries = entries.filter_entry(|it| !is_old_prefix(it)).flatten();
            let entries = entries.take_while(|_| background::check().is_ok());
            let found = entries.filter_map(|it| it.path().symlink_metadata().ok());
            let added = found.filter(|it| it.is_file() && is_new(it));
            sum += added.map(|it| it.len()).sum::<u64>();
        }
        Bytes(sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn what_the_volumes_had_before_the_campaign_does_not_count() {
        let root = tempfile::tempdir().unwrap();
        for (file, size) in [
            ("own/log", 1),
            ("store/linux/a/lib", 20),
            ("downloads/a", 300),
        ] {
            files::write(&root.path().join(file), vec![0; size]).unwrap();
        }
        let used = |since| {
            let shared = [("store", true), ("downloads", false)];
            let places = Places {
                own: root.path().join("own"),
                shared: (shared.map(|(dir, is_store)| (root.path().join(dir), is_store))).into(),
                since,
            };
            places.used().0
        };
        let (now, minute) = (Timestamp::now(), Duration::from_mins(1));
        assert_eq!([used(now - minute), used(now + minute)], [321, 1]);
    }
}

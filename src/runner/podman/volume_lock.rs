//! Lets one container at a time be created on a volume, whichever process asks.
//!
//! Podman 4.3 locks a new container's volumes in no fixed order. Two containers that share two
//! volumes can therefore wait for each other for ever.

use std::collections::BTreeSet;
use std::path::Path;

use crate::files::Lock;

/// Locks the volumes that have these data directories.
pub(super) async fn take(dirs: Vec<&Path>) -> Vec<Lock> {
    // No job can reach the directory above its volume, and so none can hold this lock.
    let in_order: BTreeSet<_> = dirs.into_iter().filter_map(Path::parent).collect();
    let mut held = Vec::new();
    for dir in in_order {
        // A volume that has gone is for Podman to report.
        held.extend(Lock::wait_for_dir(dir).await);
    }
    held
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_jobs_that_share_a_volume_wait_and_they_hold_nothing_out_of_order() {
        let storage = tempfile::tempdir().unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| storage.path().join(name).join("_data"));
        for dir in [&a, &b, &c] {
            std::fs::create_dir_all(dir).unwrap();
        }
        let first = take(vec![&a]).await;
        let mut second = Box::pin(take(vec![&b, &c, &a]));
        assert!(second.as_mut().now_or_never().is_none());
        let others = take(vec![&b, &c]).now_or_never();
        assert_eq!(others.map(|held| held.len()), Some(2));

        drop(first);
        assert_eq!(second.await.len(), 3);
    }
}

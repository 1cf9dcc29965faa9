//! Runs slow work on files, such as digesting a prefix, on a thread that a token can stop.
//!
//! On that thread, digests, removals and the walks of [`tree`](super::tree) fail at their next
//! block or entry once the token is cancelled. Elsewhere they run to their end.

use std::cell::RefCell;
use std::io::{self, Read};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

thread_local! {
    /// The token of the work that this thread is doing for [`run`].
    static TOKEN: RefCell<Option<CancellationToken>> = const { RefCell::new(None) };
}

/// Does `work` on a thread of its own, while the caller's task goes on with its other futures.
///
/// `None` if `cancel` was cancelled by the time it ended, since the result may then be of half a
/// tree. Dropping the future stops the work too.
pub async fn run<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let token = cancel.child_token();
    let _stop_when_dropped = token.clone().drop_guard();
    let thread = tokio::task::spawn_blocking(move || {
        TOKEN.set(Some(token));
        let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        // The pool lends this thread to other work next.
        TOKEN.set(None);
        done
    });
    let done = thread.await.ok()?;
    let done = done.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    (!cancel.is_cancelled()).then_some(done)
}

/// Cancels `later` a `grace` after `cancel`, or after this call if `cancel` is cancelled already.
pub fn cancel_after(cancel: &CancellationToken, grace: Duration, later: &CancellationToken) {
    let (cancel, later) = (cancel.clone(), later.clone());
    tokio::spawn(later.clone().run_until_cancelled_owned(async move {
        cancel.cancelled().await;
        tokio::time::sleep(grace).await;
        later.cancel();
    }));
}

/// Fails if this thread's work has been cancelled.
pub fn check() -> io::Result<()> {
    if TOKEN.with_borrow(|token| token.as_ref().is_some_and(CancellationToken::is_cancelled)) {
        // Not `ErrorKind::Interrupted`, which readers answer by trying again.
        return Err(io::Error::other("interrupted"));
    }
    Ok(())
}

/// A reader that fails once this thread's work has been cancelled.
pub struct Cancellable<R>(pub R);

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check()?;
        self.0.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::{self, Digest};

    #[tokio::test]
    async fn a_cancelled_removal_stops_and_another_follows_no_link() {
        let root = tempfile::tempdir().unwrap();
        let at = |name| root.path().join(name);
        for file in ["prefix/lib/a", "outside/b"] {
            files::write(&at(file), "").unwrap();
        }
        std::os::unix::fs::symlink(at("outside"), at("prefix/link")).unwrap();
        let (cancel, prefix) = (CancellationToken::new(), at("prefix"));
        cancel.cancel();
        assert!(run(&cancel, move || files::remove(&prefix)).await.is_none());
        assert!(at("prefix/lib/a").exists());

        files::remove(&at("prefix")).unwrap();
        assert!(!at("prefix").exists() && at("outside/b").exists());
    }

    #[tokio::test]
    async fn an_endless_digest_leaves_the_task_free_and_ends_when_cancelled() {
        let cancel = CancellationToken::new();
        let (announce, started) = tokio::sync::oneshot::channel();
        let digest = run(&cancel, || {
            announce.send(()).unwrap();
            Digest::of_stream(io::repeat(0))
        });
        let interrupt = async { started.await.map(|()| cancel.cancel()).unwrap() };
        assert!(tokio::join!(digest, interrupt).0.is_none());

        let later = tokio::task::spawn_blocking(check).await.unwrap();
        assert!(later.is_ok(), "the thread kept the token");
    }
}

//! Runs slow work on files, such as digesting a prefix, on a thread that a token can stop.
//!
//! On that thread, digests and the walks of [`tree`](super::tree) fail at their next block or
//! entry once the token is cancelled. Elsewhere they run to their end.

use std::cell::RefCell;
use std::io::{self, Read};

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
    use crate::files::Digest;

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

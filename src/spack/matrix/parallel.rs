//! Runs verifications in parallel, each as a part of its own in the progress.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use crate::progress::Progress;
use crate::spack::{self, Builder, Error, Request, Result, Verification};

/// A verification that is waiting to run.
pub struct Queued<'a> {
    /// What the progress calls it.
    pub name: String,
    pub builder: &'a Builder,
    pub request: Request<'a>,
}

/// Verifies them all, whatever becomes of each, and returns the results in the same order.
///
/// `conclude` gets each result as soon as it is there. `is_ok` tells the progress how that ended.
pub async fn in_parallel<'a, T>(
    queue: &[Queued<'a>],
    at_once: usize,
    progress: &Progress,
    conclude: impl AsyncFn(&Queued<'a>, Result<Verification>, Duration) -> T,
    is_ok: fn(&T) -> Option<bool>,
) -> Vec<T> {
    let are_several = queue.len() > 1;
    if are_several {
        progress.parallel(queue.len());
    }
    let conclude = &conclude;
    let runs = queue.iter().enumerate().map(|(position, it)| async move {
        let own = if are_several {
            progress.part(&it.name)
        } else {
            progress.clone()
        };
        let began = Instant::now();
        let result = if it.builder.cancel.is_cancelled() {
            Err(Error::Cancelled)
        } else {
            spack::verify(&it.builder.with_progress(own), &it.request).await
        };
        let concluded = conclude(it, result, began.elapsed()).await;
        if are_several {
            progress.end_part(&it.name, is_ok(&concluded));
        }
        (position, concluded)
    });
    let runs = stream::iter(runs).buffer_unordered(at_once.max(1));
    let mut results: Vec<_> = runs.collect().await;
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

//! Runs verifications side by side, each with a lane of its own in the progress.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use crate::progress::{Event, Progress};
use crate::spack::{self, Builder, Error, Request, Result, Verification};

pub struct Lane<'a> {
    pub name: String,
    pub builder: &'a Builder,
    pub request: Request<'a>,
}

/// Verifies them all, whatever becomes of each, and returns the results in the same order.
///
/// `conclude` gets each lane's position and result as soon as it ends, and `is_ok` judges
/// what it returns for the progress.
pub async fn side_by_side<T>(
    lanes: &[Lane<'_>],
    at_once: usize,
    progress: &Progress,
    conclude: impl AsyncFn(usize, Result<Verification>, Duration) -> T,
    is_ok: fn(&T) -> Option<bool>,
) -> Vec<T> {
    let are_several = lanes.len() > 1;
    if are_several {
        progress.emit(Event::Lanes(lanes.len()));
    }
    let conclude = &conclude;
    let runs = lanes.iter().enumerate().map(|(position, lane)| async move {
        let own = if are_several {
            progress.lane(&lane.name)
        } else {
            progress.clone()
        };
        let began = Instant::now();
        let result = if lane.builder.cancel.is_cancelled() {
            Err(Error::Cancelled)
        } else {
            spack::verify(&lane.builder.with_progress(own), &lane.request).await
        };
        let concluded = conclude(position, result, began.elapsed()).await;
        if are_several {
            let (name, ok) = (lane.name.clone(), is_ok(&concluded));
            progress.emit(Event::LaneEnded { name, ok });
        }
        (position, concluded)
    });
    let runs = stream::iter(runs).buffer_unordered(at_once.max(1));
    let mut results: Vec<_> = runs.collect().await;
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

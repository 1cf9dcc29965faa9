//! Counts the events that are done, and works out the time that is left.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::log::Patterns;
use super::{EventId, amount};
use crate::progress::{Event, Progress};

/// The least time between reports, since events can end faster than anyone reads.
const PAUSE: Duration = Duration::from_secs(1);

/// The fraction of the work after which the time left comes from the pace alone.
const SETTLED: f64 = 0.1;

#[derive(Clone)]
pub struct Meter {
    progress: Progress,
    activity: &'static str,
    tally: Arc<Mutex<Tally>>,
}

struct Tally {
    total: usize,
    /// Event → its estimated seconds.
    left: BTreeMap<EventId, f64>,
    seconds_done: f64,
    /// What the whole was expected to take.
    forecast: f64,
    began: Instant,
    shown: Instant,
}

impl Meter {
    pub fn new(
        progress: &Progress,
        activity: &'static str,
        total: usize,
        left: BTreeMap<EventId, f64>,
        forecast: f64,
    ) -> Self {
        let now = Instant::now();
        let tally = Tally {
            total,
            left,
            seconds_done: 0.0,
            forecast,
            began: now,
            shown: now,
        };
        let meter = Self {
            progress: progress.clone(),
            activity,
            tally: Arc::new(tally.into()),
        };
        meter.update(&[], Duration::ZERO);
        meter
    }

    pub fn done(&self, events: &[EventId]) {
        self.update(events, PAUSE);
    }

    /// Takes a shard's events, and passes its lines on under its name.
    pub fn listener(&self, label: String, patterns: Arc<Patterns>) -> Progress {
        let meter = self.clone();
        Progress::new(move |event| match event {
            Event::Output { line, .. } => {
                let done = patterns.event_in(&line);
                meter.progress.emit(Event::Output {
                    activity: meter.activity.into(),
                    line: format!("{label}{line}"),
                });
                if let Some(id) = done {
                    meter.done(&[id]);
                }
            }
            Event::Heartbeat { .. } => meter.done(&[]),
            other => meter.progress.emit(other),
        })
    }

    fn update(&self, events: &[EventId], pause: Duration) {
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        for id in events {
            tally.seconds_done += tally.left.remove(id).unwrap_or(0.0);
        }
        if tally.shown.elapsed() < pause || tally.left.is_empty() {
            return;
        }
        tally.shown = Instant::now();
        let elapsed = tally.began.elapsed().as_secs_f64();
        let remaining = remaining(
            tally.forecast,
            elapsed,
            tally.seconds_done,
            tally.left.values().sum(),
        );
        self.progress.emit(Event::Advanced {
            activity: self.activity.into(),
            done: tally.total - tally.left.len(),
            total: tally.total,
            remaining: amount::duration(remaining),
        });
    }
}

/// The seconds left: by the forecast at first, and then more and more by the pace so far.
fn remaining(forecast: f64, elapsed: f64, work_done: f64, work_left: f64) -> f64 {
    let forecast = (forecast - elapsed).max(elapsed / 10.0);
    if work_done <= 0.0 {
        return forecast;
    }
    let trust = (work_done / (work_done + work_left) / SETTLED)
        .min(1.0)
        .powi(2);
    trust * elapsed * work_left / work_done + (1.0 - trust) * forecast
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pace_replaces_the_forecast() {
        let left = |elapsed, done| super::remaining(100.0, elapsed, done, 30.0).to_string();
        assert_eq!(
            [left(20.0, 0.0), left(200.0, 0.0), left(200.0, 10.0)],
            ["80", "20", "600"]
        );
    }
}

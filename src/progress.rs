//! Typed events that long operations emit, so that only the command line prints.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Something a person who is watching would want to know. Text is free of control codes.
///
/// A Slurm task writes its events to a file, so their serialized names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// A new section of the work, such as an attempt.
    Section(String),
    /// An activity began: a phase, a planner or an image build.
    Started {
        activity: String,
    },
    /// One line that the current activity printed.
    Output {
        activity: String,
        line: String,
    },
    /// The activity is still going.
    Heartbeat {
        activity: String,
        elapsed: Duration,
    },
    /// How far the activity has come, and how long it is likely to go on.
    Advanced {
        activity: String,
        done: usize,
        total: usize,
        remaining: Duration,
    },
    /// One of the activity's steps has begun or ended. `activity` names those that are under way.
    Step {
        activity: String,
        /// Such as `12/41 hdf5: build`.
        begun: Option<String>,
    },
    Finished {
        activity: String,
        ok: bool,
        elapsed: Duration,
        detail: String,
    },
    /// What a planner changed, in unified format.
    Diff(String),
    Note(String),
    Warning(String),
    /// So many parts, such as the cells of a matrix, are about to run in parallel.
    #[serde(rename = "Lanes")]
    Parallel(usize),
    /// An event of one of those parts.
    #[serde(rename = "Lane")]
    Part {
        name: String,
        event: Box<Event>,
    },
    /// One of those parts ended. `ok` is `None` if it was skipped.
    #[serde(rename = "LaneEnded")]
    PartEnded {
        name: String,
        ok: Option<bool>,
    },
}

/// Where events go. Cheap to clone.
#[derive(Clone)]
pub struct Progress(Arc<dyn Fn(Event) + Send + Sync>);

impl Progress {
    pub fn new(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(sink))
    }

    pub fn emit(&self, event: Event) {
        (self.0)(event);
    }

    /// Announces an activity. [`Activity::finish`] announces its end.
    pub fn start(&self, activity: impl Into<String>) -> Activity {
        let name = activity.into();
        self.emit(Event::Started {
            activity: name.clone(),
        });
        Activity {
            name,
            began: Instant::now(),
            progress: self.clone(),
        }
    }

    /// Announces `count` parts that run in parallel. Each has to be ended with [`Self::end_part`].
    pub fn parallel(&self, count: usize) {
        self.emit(Event::Parallel(count));
    }

    /// Announces the end of a part. `ok` is `None` if it was skipped.
    pub fn end_part(&self, name: &str, ok: Option<bool>) {
        let name = name.to_owned();
        self.emit(Event::PartEnded { name, ok });
    }

    /// The progress of one part, whose events carry its name.
    #[must_use]
    pub fn part(&self, name: &str) -> Self {
        let (whole, name) = (self.clone(), name.to_owned());
        Self::new(move |event| {
            whole.emit(Event::Part {
                name: name.clone(),
                event: Box::new(event),
            });
        })
    }

    pub fn note(&self, text: impl Into<String>) {
        self.emit(Event::Note(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Warning(text.into()));
    }
}

#[must_use]
pub struct Activity {
    name: String,
    began: Instant,
    progress: Progress,
}

impl Activity {
    pub fn finish(self, ok: bool, detail: impl Into<String>) {
        self.progress.emit(Event::Finished {
            activity: self.name,
            ok,
            elapsed: self.began.elapsed(),
            detail: detail.into(),
        });
    }
}

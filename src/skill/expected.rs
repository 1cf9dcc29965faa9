//! The events that an output should hold, as a plan found them or as a user listed them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::EventId;
use super::error::{Error, Result};
use super::events::{self, Event, Skipped};
use super::probe::Survey;
use super::source::Source;
use super::yaml::{self, edit};
use crate::files::{self, Digest, Versioned, written};

/// The limit on the report's size: several times a probe's largest reply, since it is indented.
const LARGEST_REPORT: u64 = 256 << 20;

/// The content of `reports/expected_events.json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Expected {
    pub input: Option<Source>,
    #[serde(rename = "expected_event_ids")]
    pub ids: Vec<EventId>,
    /// What the probe said of them, for the completion extractor.
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub skipped_events: Skipped,
}

impl Versioned for Expected {
    const VERSION: u64 = 1;
}

impl Expected {
    pub const REPORT: &str = "expected_events";

    /// The name of a run's own copy of the report, which no plan or run for another input replaces.
    pub fn kept(digest: Digest) -> String {
        format!("expected/{}", digest.short())
    }

    pub fn of(survey: &Survey) -> Self {
        Self {
            input: Some(survey.sources.input.clone()),
            ids: survey.events.iter().map(|event| event.id).collect(),
            events: survey.events.clone(),
            skipped_events: survey.skipped.clone(),
        }
    }

    /// Refuses a result that was made from another input than these events are of.
    pub(super) fn is_for(&self, path: &Path, result: &Path, made_from: &Source) -> Result<()> {
        let Some(input) = (self.input.as_ref()).filter(|it| it.digest != made_from.digest) else {
            return Ok(());
        };
        let other = if input.path == made_from.path {
            "another version of it".into()
        } else {
            made_from.path.display().to_string()
        };
        let (path, input, result) = (path.display(), input.path.display(), result.display());
        Err(Error::refused(
            format!("{path} is for {input}, but {result} was made from {other}"),
            "name the expected events of that input, or a plain list of ids",
        ))
    }

    pub fn digest(&self) -> Digest {
        let input = self.input.as_ref().map(|input| input.digest);
        Digest::of([serde_json::json!([input, self.ids]).to_string()])
    }

    /// Reads the report, or a list of ids that a user wrote, bare or under the report's key.
    pub(super) fn read(path: &Path) -> Result<Self> {
        written::open(path, LARGEST_REPORT)?;
        let expected = match files::load(path) {
            Ok(Some(report)) => report,
            Err(error @ crate::files::Error::Newer { .. }) => return Err(error.into()),
            _ => Self::typed(&yaml::read(path)?).map_err(|reason| {
                let form = "it is not a list of event ids, such as [0, 1, 5-9]";
                Error::unusable(path, format!("{form}: {reason}"))
            })?,
        };
        if expected.ids.is_empty() {
            return Err(Error::unusable(
                path,
                "it lists no event, so there is nothing to check",
            ));
        }

        Ok(expected)
    }

    fn typed(text: &str) -> std::result::Result<Self, String> {
        const KEY: &str = "expected_event_ids";
        let listed = |list, key: Option<&str>| {
            events::listed(list).map_err(|(index, reason)| {
                let steps = key.map(str::to_owned).into_iter();
                let steps: Vec<_> = steps.chain([index.to_string()]).collect();
                let line = edit::line(text, &steps).map(|line| format!(" (line {line})"));
                reason + &line.unwrap_or_default()
            })
        };
        let value = yaml::value(text);
        let (ids, input) = match &value {
            Ok(value) if value.is_array() => (listed(value, None)?, None),
            Ok(value) if value.is_object() => {
                let list = value.get(KEY).ok_or(format!("it has no key {KEY}"))?;
                let input = Source::deserialize(&value["input"]).ok();
                (listed(list, Some(KEY))?, input)
            }
            Err(reason) if text.contains(['[', '{', ':']) => return Err(reason.clone()),
            _ => (events::in_lines(text)?, None),
        };
        Ok(Self {
            input,
            ids,
            events: Vec::new(),
            skipped_events: Skipped::new(),
        })
    }
}

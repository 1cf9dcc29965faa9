//! The Python tool's `session.json`, which is shown as it is written, and never continued.
//!
//! Only the names of its keys are certain. So no value needs to have any one shape, and `done`,
//! which may also mean that the tool gave up, becomes no state of ours.

use std::fs;

use serde_json::{Map, Value, json};

use super::{Dir, Step};
use crate::files::{self, At};
use crate::repair::{Error, Result};
use crate::spack::Spec;

/// The keys that no session of ours has.
const OWN_KEYS: [&str; 4] = ["repo_path", "resume_id", "workspace_fingerprint", "done"];

pub struct Imported {
    dir: Dir,
    /// The whole file.
    pub recorded: Map<String, Value>,
}

/// Goes by the text, so that a file is kept even if it is cut off, or holds Python's `NaN`.
pub(super) fn is_pythons(bytes: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(bytes, format!("\"{key}\":").as_bytes()).is_some();
    OWN_KEYS.into_iter().any(has) && files::version_of(bytes).is_none()
}

impl Imported {
    /// `None` if the directory has no session, or one of ours.
    pub fn read(dir: &Dir) -> Result<Option<Self>> {
        let path = dir.session_file();
        let bytes = files::if_exists(fs::read(&path)).at("read", &path)?;
        let Some(bytes) = bytes.filter(|bytes| is_pythons(bytes)) else {
            return Ok(None);
        };
        let recorded = serde_json::from_slice(&bytes).map_err(|error| {
            let reason = error.to_string();
            Error::DamagedSession(files::Error::Damaged { path, reason })
        })?;
        let dir = dir.clone();
        Ok(Some(Self { dir, recorded }))
    }

    fn goal(&self) -> Option<&str> {
        let goal = self.recorded.get("goal")?;
        goal.get("spec").unwrap_or(goal).as_str()
    }

    pub fn title(&self) -> &str {
        let line = self.goal().and_then(|goal| goal.trim().lines().next());
        line.unwrap_or("a session of the Python tool")
    }

    /// Each attempt as it is recorded, with its step if it names one.
    pub fn attempts(&self) -> Vec<(Option<Step>, &Value)> {
        let step = |text: &str| text.parse().ok().map(Step);
        let own = |attempt: &Value| match &attempt["step"] {
            Value::String(text) => step(text),
            other => step(&other.to_string()),
        };
        match self.recorded.get("attempts") {
            Some(Value::Array(all)) => all.iter().map(|it| (own(it), it)).collect(),
            Some(Value::Object(by_step)) if by_step.keys().all(|key| step(key).is_some()) => {
                let mut all: Vec<_> = by_step.iter().map(|(key, it)| (step(key), it)).collect();
                all.sort_by_key(|(step, _)| step.map(|step| step.0));
                all
            }
            _ => Vec::new(),
        }
    }

    /// With the keys of a [`Status`](super::Status), which are null where the file does not say.
    pub fn status(&self) -> Value {
        let attempts = self.attempts().into_iter().map(|(step, recorded)| {
            let log = step.map(|step| self.dir.step_file(step, ".log"));
            let log = log.filter(|log| log.exists());
            json!({"step": step, "outcome": "imported", "log": log, "recorded": recorded})
        });
        json!({
            "state": "imported",
            "spec": self.goal().and_then(|goal| goal.parse::<Spec>().ok()),
            "reason": "the Python tool wrote it, and this program has inspected nothing",
            "holder": self.dir.holder(),
            "model_calls": null,
            "usage": null,
            "to_review": null,
            "attempts": attempts.collect::<Vec<_>>(),
            "recorded": self.recorded,
        })
    }
}

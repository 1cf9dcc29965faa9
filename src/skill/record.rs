//! The run record: what a run was made of, and how far each shard has come.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::estimate::Need;
use super::events::Skipped;
use super::log::{Failure, INCOMPLETE};
use super::rules::Change;
use super::source::{Source, Sources};
use super::{Device, EventId, amount, yaml};
use crate::diagnosis::Place;
use crate::files::{Digest, Versioned};
use crate::hardware::Bytes;
use crate::runner::{Backend, ImageId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub skill: String,
    pub skill_digest: Digest,
    /// The digest of the part of the skill that the shards depend on.
    #[serde(default)]
    pub shard_digest: Option<Digest>,
    pub version: String,
    pub started: Timestamp,
    /// Set once the output is in place.
    pub finished: Option<Timestamp>,
    #[serde(flatten)]
    pub sources: Sources,
    pub seed: u64,
    pub backend: Backend,
    pub device: Device,
    pub skipped_events: Skipped,
    pub config: Value,
    /// The part of `config` that decides the results.
    pub physics: Value,
    pub output: PathBuf,
    /// Set just before the output is put in place, so that after a crash the file is known as ours.
    pub output_digest: Option<Digest>,
    /// Whether completion is read from the output, and not only from the log. Where a record does
    /// not say, its skill does.
    #[serde(default)]
    pub confirmed: Option<bool>,
    /// The events that the shards have, and the last merge lost.
    #[serde(default)]
    pub lost_in_merge: Vec<EventId>,
    pub log: PathBuf,
    pub shards: Vec<Shard>,
    /// In its file, the [journal](super::journal) that has later news of the shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<Uuid>,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    pub event_ids: Vec<EventId>,
    /// What retries have changed in the run's configuration, in order.
    pub changes: Vec<Change>,
    pub attempts: Vec<Attempt>,
}

/// One try at a shard. It is saved before its job starts, so that a later process can adopt that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// Without the shard's list of events.
    pub config: Value,
    pub backend: Backend,
    pub image: ImageId,
    pub device: Device,
    pub gpu: Option<String>,
    /// Where Slurm ran it.
    pub node: Option<String>,
    pub threads: usize,
    pub cpu_limit: Option<f64>,
    pub memory_limit: Option<Bytes>,
    /// By the skill's formulas alone.
    pub estimate: Need,
    /// `None` while it runs, or if it was interrupted.
    pub ending: Option<Ending>,
}

/// How an attempt ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    pub seconds: f64,
    pub peak_memory: Option<Bytes>,
    pub gpu_peak_mib: Option<f64>,
    pub output: Option<Source>,
    /// The shard's events that the output lacks.
    pub missing: Vec<EventId>,
    pub failure: Option<Failure>,
    /// Where the gravest error is in the attempt's log.
    #[serde(default)]
    pub place: Option<Place>,
}

impl Ending {
    /// What the attempt used. A measurement that is missing is zero.
    pub fn measured(&self) -> Need {
        Need {
            host_memory_mib: self.peak_memory.map_or(0.0, amount::mib),
            gpu_memory_mib: self.gpu_peak_mib.unwrap_or(0.0),
            seconds: self.seconds,
        }
    }
}

impl Shard {
    pub fn of(event_ids: Vec<EventId>) -> Self {
        Self {
            event_ids,
            changes: Vec::new(),
            attempts: Vec::new(),
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.attempts.last()?.ending.as_ref()
    }

    /// Fails the last attempt if it left a part, and that `is_gone`.
    pub fn lose_output_if(&mut self, is_gone: impl FnOnce(&Source) -> bool) {
        let ending = self.attempts.last_mut().and_then(|it| it.ending.as_mut());
        if let Some(ending) = ending.filter(|it| it.output.as_ref().is_some_and(is_gone)) {
            let cause = "its output has since been changed or removed";
            ending.failure = Some(Failure::new(INCOMPLETE, cause));
            (ending.output, ending.missing) = (None, self.event_ids.clone());
        }
    }

    pub fn is_done(&self) -> bool {
        self.ending().is_some_and(|ending| ending.failure.is_none())
    }

    pub fn completed(&self) -> Vec<EventId> {
        let Some(ending) = self.ending() else {
            return Vec::new();
        };
        let missing = BTreeSet::from_iter(&ending.missing);
        let ids = self.event_ids.iter().copied();
        ids.filter(|id| !missing.contains(id)).collect()
    }
}

impl Record {
    /// The path of the record's copy that stays with an output.
    pub fn beside(output: &Path) -> PathBuf {
        output.with_added_extension("run.json")
    }

    /// The output as it was put in place, if the run has finished.
    pub fn delivered(&self) -> Option<Source> {
        let (path, digest) = (self.output.clone(), self.finished.and(self.output_digest)?);
        Some(Source { path, digest })
    }

    pub fn shards_done(&self) -> usize {
        self.shards.iter().filter(|shard| shard.is_done()).count()
    }

    /// Whether it is unfinished, and has shards that are done or whose jobs may still be there.
    pub fn has_work_at_stake(&self) -> bool {
        let is_open = |shard: &Shard| !shard.attempts.is_empty() && shard.ending().is_none();
        self.finished.is_none() && (self.shards_done() > 0 || self.shards.iter().any(is_open))
    }

    /// Why `new` would not give the results that this run has so far.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let (was, is) = (&self.sources, &new.sources);
        let mut found = Vec::new();
        let pairs = [(&was.input, &is.input)]
            .into_iter()
            .chain(was.files.iter().zip(&is.files));
        for (old, new) in pairs.chain(was.upstream.iter().zip(&is.upstream)) {
            match (old.digest == new.digest, old.path == new.path) {
                (true, _) => {}
                (false, true) => found.push(format!("{} has changed", new.path.display())),
                (false, false) => found.push(format!(
                    "{} differs from {}",
                    new.path.display(),
                    old.path.display()
                )),
            }
        }
        let has_same_parts = self.finished.is_none() && self.shard_digest == new.shard_digest;
        if self.skill_digest != new.skill_digest && !has_same_parts {
            found.push("the skill has changed".into());
        }
        if self.seed != new.seed {
            found.push(format!("the seed was {}, and is {}", self.seed, new.seed));
        }
        if self.device != new.device {
            let [was, is] = [self, new].map(|record| record.device.name().to_uppercase());
            found.push(format!(
                "it ran on the {was}, and would now run on the {is}"
            ));
        }
        if self.backend != new.backend {
            let [was, is] = [self, new].map(|record| record.backend.name());
            found.push(format!("the backend was {was:?}, and is {is:?}"));
        }
        let physics = [self, new].map(|record| record.physics.as_object());
        let keys: BTreeSet<_> = physics.iter().flatten().flat_map(|it| it.keys()).collect();
        for key in keys {
            if self.physics.get(key) != new.physics.get(key) {
                let [was, is] = [self, new].map(|record| match record.config.get(key) {
                    Some(value) => crate::text::one_line(&yaml::inline(value), 100),
                    None => "unset".into(),
                });
                found.push(format!("`{key}` was {was}, and is {is}"));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::samples::assert_opens_whole;
    use crate::skill::ResourcePlan;
    use crate::skill::estimate::Measurements;
    use crate::skill::expected::Expected;

    #[test]
    fn the_samples_open_whole() {
        let report = |name| format!("workspace/runs/toy/reports/{name}.json");
        assert_opens_whole::<Record>(&report("run_record"));
        assert_opens_whole::<Expected>(&report("expected_events"));
        assert_opens_whole::<ResourcePlan>(&report("resource_plan"));
        assert_opens_whole::<Measurements>(&report("measurements"));
    }
}

//! What a run or a test reports.

use std::path::PathBuf;

use serde::Serialize;

use crate::hardware::Bytes;
use crate::skill::amount;
use crate::skill::check::Completion;
use crate::skill::log::Failure;
use crate::skill::record::Shard;
use crate::skill::rules::Change;

#[derive(Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub completion: Completion,
    /// `None` if events are missing, in which case no file was written or replaced.
    pub output: Option<PathBuf>,
    pub log: PathBuf,
    pub record: PathBuf,
    pub shards: Vec<ShardSummary>,
}

#[derive(Debug, Serialize)]
pub struct ShardSummary {
    pub events: usize,
    pub attempts: usize,
    pub seconds: Option<f64>,
    pub peak_memory: Option<Bytes>,
    pub estimated_memory: Option<Bytes>,
    pub changes: Vec<Change>,
    pub failure: Option<Failure>,
}

impl ShardSummary {
    pub(super) fn of(shard: &Shard) -> Self {
        let (ending, last) = (shard.ending(), shard.attempts.last());
        Self {
            events: shard.event_ids.len(),
            attempts: shard.attempts.len(),
            seconds: ending.map(|ending| ending.seconds),
            peak_memory: ending.and_then(|ending| ending.peak_memory),
            estimated_memory: last.map(|it| amount::bytes(it.estimate.host_memory_mib)),
            changes: shard.changes.clone(),
            failure: ending.and_then(|ending| ending.failure.clone()),
        }
    }
}

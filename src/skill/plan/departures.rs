//! Whether a run followed a plan. `run` lays itself out anew, from its own flags and configuration.

use std::collections::BTreeSet;

use super::ResourcePlan;
use crate::skill::record::Record;
use crate::text::count;

impl ResourcePlan {
    /// What the plan has and the run, which began with the size `batch`, does not.
    ///
    /// Memory counts only if it is far off, since both take what happens to be free.
    pub(in crate::skill) fn departures(&self, run: &Record, batch: Option<u64>) -> Vec<String> {
        let (plan, share) = (&self.plan, self.plan.share);
        let events: BTreeSet<_> = run.shards.iter().flat_map(|it| &it.event_ids).collect();
        let is_same_input = self.input_path == run.sources.input.path
            && events == self.expected_events.iter().collect();
        let first = run.shards.iter().find_map(|it| it.attempts.first());
        let planned_batch = plan.batch.filter(|it| Some(u64::from(*it)) != batch);
        let (planned, given) = (share.memory_each, first.and_then(|it| it.memory_limit));
        [
            (!is_same_input).then(|| "another input".to_owned()),
            planned_batch.map(|it| format!("a batch of {it}")),
            (plan.device != run.device)
                .then(|| format!("the {}", plan.device.name().to_uppercase())),
            (plan.shards != run.shards.len()).then(|| count(plan.shards, "shard")),
            (first.filter(|it| it.threads != share.threads))
                .map(|_| format!("{} for each shard", count(share.threads, "thread"))),
            (given.filter(|it| it.0.abs_diff(planned.0) > planned.0 / 10))
                .map(|_| format!("{planned} for each shard")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

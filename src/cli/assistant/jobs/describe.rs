//! The reports of `sample`, `plan`, `test`, `run` and `check`, as text.

use console::style;

use crate::cli::assistant::word;
use crate::cli::output::{facts, table};
use crate::cli::style::duration;
use crate::skill::{Completion, ResourcePlan, Sample, Summary, amount};
use crate::text::count;

/// How many shards are always listed. Of more, only those that something happened to are.
const LISTED_SHARDS: usize = 8;

pub fn sample(sample: &Sample) -> String {
    let flags = facts([
        ("--input", Some(word(&sample.input))),
        ("--base-config", sample.base_config.as_deref().map(word)),
    ]);
    let files = count(sample.files.len(), "file");
    format!("wrote {files} of synthetic data, for `plan`:\n{flags}")
}

pub fn plan(report: &ResourcePlan) -> String {
    let (plan, share) = (&report.plan, &report.plan.share);
    let (threads, memory) = (count(share.threads, "thread"), share.memory_each);
    let (shards, at_once) = (plan.shards, share.at_once);
    let shards = format!("{shards}, {at_once} at once, each with {threads} and up to {memory}");
    let mut rows = vec![
        ("batch size", plan.batch.map(|size| size.to_string())),
        ("shards", Some(shards)),
        ("configuration", Some(word(&report.config_path))),
    ];
    let labels = ["why"].into_iter().chain(std::iter::repeat(""));
    rows.extend(labels.zip(plan.explanation.iter().cloned().map(Some)));
    format!(
        "{} {} on the {}, in about {}\n{}",
        style("planned:").green().bold(),
        count(report.expected_events.len(), "event"),
        plan.device.name().to_uppercase(),
        duration(amount::duration(plan.estimate.seconds)),
        facts(rows),
    )
}

pub fn run(summary: &Summary) -> String {
    let mut rows = Vec::new();
    for (shard, number) in summary.shards.iter().zip(1..) {
        if summary.shards.len() > LISTED_SHARDS && shard.attempts == 1 && shard.failure.is_none() {
            continue;
        }
        let mut facts = vec![count(shard.events, "event")];
        facts.extend(shard.seconds.map(amount::duration).map(duration));
        let peaks = shard.peak_memory.zip(shard.estimated_memory);
        facts.extend(peaks.map(|(peak, estimate)| format!("peak {peak} (estimated {estimate})")));
        facts.extend(shard.changes.iter().map(|it| format!("retried with {it}")));
        if let Some(failure) = &shard.failure {
            facts.push(format!("{}: {}", failure.error_class, failure.cause));
        }
        rows.push(vec![format!("shard {number}"), facts.join(", ")]);
    }
    for (name, path) in [
        ("output", summary.output.as_ref()),
        ("log", Some(&summary.log)),
        ("record", Some(&summary.record)),
    ] {
        rows.extend(path.map(|path| vec![name.into(), word(path)]));
    }
    completion(&summary.completion) + &table(2, &rows)
}

pub fn completion(completion: &Completion) -> String {
    let state = style(format!("{}:", completion.state())).bold();
    let state = match (completion.missing.is_empty(), completion.confirmed) {
        (true, true) => state.green(),
        (true, false) => state.yellow(),
        (false, _) => state.red(),
    };
    format!("{state} {completion}\n")
}

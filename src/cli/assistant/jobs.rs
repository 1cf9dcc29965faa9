//! The commands that run jobs: `sample`, `plan`, `test`, `run` and `check`.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use console::style;

use super::args::{Check, Job, Plan, Sample};
use crate::cli::output::{Output, count, table};
use crate::cli::terminal::duration;
use crate::cli::{Exit, Result};
use crate::skill::{
    self, Completion, Context, EventId, PlanRequest, ResourcePlan, SampleRequest, Skill, Start,
    Summary, Workspace, amount,
};

/// More shards than this are listed only if something happened to them.
const LISTED_SHARDS: usize = 8;

pub async fn sample(
    skill: &Skill,
    args: &Sample,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let request = SampleRequest {
        dir: args.out.clone(),
        events: args.events.map(NonZero::get),
        seed: args.seed,
        force: args.force,
    };
    let sample = skill::sample(skill, &request, context).await?;
    output.report(&sample, || {
        let mut rows = vec![vec!["--input".into(), word(&sample.input)]];
        rows.extend(
            sample
                .base_config
                .iter()
                .map(|base| vec!["--base-config".into(), word(base)]),
        );
        format!(
            "wrote {} of synthetic data, for `plan`:\n{}",
            count(sample.files.len(), "file"),
            table(2, &rows)
        )
    });
    Ok(Exit::Met)
}

pub async fn plan(skill: &Skill, args: &Plan, output: Output, context: &Context) -> Result<Exit> {
    let request = PlanRequest {
        input: args.input.clone(),
        base_config: args.base_config.clone(),
        config_out: args.config_out.clone(),
        force: args.force,
        resources: args.limits.resources()?,
    };
    let report = skill::plan(skill, &request, context).await?;
    output.report(&report, || describe_plan(&report));
    Ok(Exit::Met)
}

fn describe_plan(report: &ResourcePlan) -> String {
    let plan = &report.plan;
    let mut text = format!(
        "{} {} on the {}, in about {}\n",
        style("planned:").green().bold(),
        count(report.expected_events.len(), "event"),
        plan.device.name().to_uppercase(),
        duration(amount::duration(plan.estimate.seconds)),
    );
    let row = |name: &str, value: String| vec![name.to_owned(), value];
    let mut rows = Vec::from_iter(plan.batch.map(|size| row("batch size", size.to_string())));
    let each = format!(
        "{} and up to {}",
        count(plan.share.threads, "thread"),
        plan.share.memory_each
    );
    rows.push(row(
        "shards",
        format!(
            "{}, {} at once, each with {each}",
            plan.shards, plan.share.at_once
        ),
    ));
    rows.push(row("configuration", word(&report.config_path)));
    let labels = ["why"].into_iter().chain(std::iter::repeat(""));
    rows.extend(
        labels
            .zip(&plan.explanation)
            .map(|(label, line)| row(label, line.clone())),
    );
    text += &table(2, &rows);
    text
}

pub async fn test(
    skill: &Skill,
    job: &Job,
    event: Option<EventId>,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let request = job.request(config(skill, job.config.as_deref(), &context.workspace)?)?;
    let summary = skill::test(skill, &request, event, context).await?;
    output.report(&summary, || describe_run(&summary));
    Ok(exit(&summary.completion))
}

pub async fn run(
    skill: &Skill,
    job: &Job,
    start: Start,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let request = job.request(config(skill, job.config.as_deref(), &context.workspace)?)?;
    let summary = match skill::run(skill, &request, start, context).await {
        // Reported here, since the program's own "interrupted" does not say how to go on.
        Err(error @ (skill::Error::Interrupted { .. } | skill::Error::Cancelled))
            if context.cancel.is_cancelled() =>
        {
            output.fault(&error.into());
            return Ok(Exit::Interrupted);
        }
        result => result?,
    };
    output.report(&summary, || {
        let hint = match (&summary.output, start) {
            (Some(_), _) => "",
            (None, Start::Fresh) => {
                "no output was written; without --fresh, this command runs only what is missing\n"
            }
            (None, _) => "no output was written; given again, this command runs what is missing\n",
        };
        describe_run(&summary) + hint
    });
    Ok(exit(&summary.completion))
}

fn describe_run(summary: &Summary) -> String {
    let mut rows = Vec::new();
    for (shard, number) in summary.shards.iter().zip(1..) {
        if summary.shards.len() > LISTED_SHARDS && shard.attempts == 1 && shard.failure.is_none() {
            continue;
        }
        let mut facts = vec![count(shard.events, "event")];
        facts.extend(
            shard
                .seconds
                .map(|seconds| duration(amount::duration(seconds))),
        );
        let peaks = shard.peak_memory.zip(shard.estimated_memory);
        facts.extend(peaks.map(|(peak, estimate)| format!("peak {peak} (estimated {estimate})")));
        facts.extend(
            shard
                .changes
                .iter()
                .map(|change| format!("retried with {change}")),
        );
        facts.extend(
            shard
                .failure
                .iter()
                .map(|failure| format!("{}: {}", failure.error_class, failure.cause)),
        );
        rows.push(vec![format!("shard {number}"), facts.join(", ")]);
    }
    let files = [
        ("output", summary.output.as_ref()),
        ("log", Some(&summary.log)),
        ("record", Some(&summary.record)),
    ];
    rows.extend(
        files
            .into_iter()
            .filter_map(|(name, path)| Some(vec![name.into(), word(path?)])),
    );
    describe_completion(&summary.completion) + &table(2, &rows)
}

pub async fn check(skill: &Skill, args: &Check, output: Output, context: &Context) -> Result<Exit> {
    let log = args
        .log
        .clone()
        .unwrap_or_else(|| context.workspace.run_log(skill));
    let completion = skill::check(
        skill,
        &log,
        args.expected.as_deref(),
        args.output.as_deref(),
        context,
    )
    .await?;
    output.report(&completion, || describe_completion(&completion));
    Ok(exit(&completion))
}

fn describe_completion(completion: &Completion) -> String {
    let state = style(format!("{}:", completion.state())).bold();
    let state = match (completion.missing.is_empty(), completion.confirmed) {
        (true, true) => state.green(),
        (true, false) => state.yellow(),
        (false, _) => state.red(),
    };
    format!("{state} {completion}\n")
}

fn exit(completion: &Completion) -> Exit {
    if completion.missing.is_empty() {
        Exit::Met
    } else {
        Exit::NotMet
    }
}

/// The configuration that was named, or else the one that `plan` wrote.
pub fn config(skill: &Skill, named: Option<&Path>, workspace: &Workspace) -> Result<PathBuf> {
    let generated = Some(workspace.generated_config(skill)).filter(|path| path.exists());
    let found = named.map(Path::to_owned).or(generated);
    Ok(found.ok_or(
        "there is no configuration; run `pkg-assistant plan` first, or name one with --config",
    )?)
}

/// A path as one would type it here.
pub fn word(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    crate::text::shell_path(&path.strip_prefix(here).unwrap_or(path).to_string_lossy())
}

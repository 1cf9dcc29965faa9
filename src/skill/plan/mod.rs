//! `plan`: checks an input, chooses the largest batch that fits, and writes the configuration.

mod departures;
mod target;

use std::num::NonZero;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::budget::{Budget, Resources, Share};
use super::config::Config;
use super::error::{Error, Result};
use super::estimate::{Estimator, Need};
use super::events::{Event, Skipped};
use super::expected::Expected;
use super::launcher::Launcher;
use super::{Context, Device, EventId, Skill, amount, paths};
use crate::files::{self, Versioned};
use crate::hardware::Bytes;
use target::Target;
pub use target::what_a_plan_replaces;

#[derive(Clone, Debug)]
pub struct PlanRequest {
    pub input: PathBuf,
    pub base_config: Option<PathBuf>,
    pub config_out: Option<PathBuf>,
    /// Replace a configuration that holds the user's work.
    pub force: bool,
    pub resources: Resources,
}

/// The content of `reports/resource_plan.json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResourcePlan {
    pub skill: String,
    pub input_path: PathBuf,
    pub config_path: PathBuf,
    pub hardware: serde_json::Value,
    pub plan: Plan,
    pub expected_events: Vec<EventId>,
    pub skipped_events: Skipped,
    pub warnings: Vec<String>,
}

impl Versioned for ResourcePlan {
    const VERSION: u64 = 1;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub batch: Option<u32>,
    pub device: Device,
    pub gpus: Vec<u32>,
    pub memory_limit: Bytes,
    pub shards: usize,
    #[serde(flatten)]
    pub share: Share,
    pub heaviest_event: EventId,
    /// One shard's peaks, and the whole run's time.
    pub estimate: Need,
    /// The reasons for these choices, in sentences.
    pub explanation: Vec<String>,
}

pub async fn plan(skill: &Skill, request: &PlanRequest, context: &Context) -> Result<ResourcePlan> {
    let input = paths::readable(&request.input)?;
    let target = Target::of(skill, request, &input, &context.workspace)?;

    let report = |name| context.workspace.report(skill, name);
    let (plan_path, expected_path) = (report("resource_plan"), report(Expected::REPORT));
    files::refuse_newer::<ResourcePlan>(&plan_path)?;
    files::refuse_newer::<Expected>(&expected_path)?;

    let launcher = Launcher::open(skill, context, "plan").await?;
    let planned = async {
        let budget = Budget::of(&launcher, &request.resources).await?;
        let (_, largest) = target.at(target.sizes[0], budget.device())?;
        let survey = launcher.survey(&input, &largest).await?;
        let estimator = Estimator::new(&launcher, &survey, budget.device());
        let (text, plan) = choose(skill, &target, &survey.events, &estimator, &budget)?;
        target.write(text, survey.sources.input.digest)?;
        let expected = Expected::of(&survey);
        files::save(&expected_path, &expected)?;
        let report = ResourcePlan {
            skill: skill.name().to_owned(),
            input_path: input.clone(),
            config_path: target.path.clone(),
            hardware: serde_json::json!(budget.hardware),
            plan,
            expected_events: expected.ids,
            skipped_events: survey.skipped,
            warnings: survey.warnings,
        };
        files::save(&plan_path, &report)?;
        Ok(report)
    };
    launcher.close(planned.await).await
}

/// How a configuration's events are best run.
pub(super) struct Layout {
    pub shards: Vec<Vec<EventId>>,
    pub share: Share,
    pub heaviest: EventId,
    /// For all events in one shard, by the formulas alone and as refined.
    pub raw: Need,
    pub need: Need,
}

impl Layout {
    pub fn of(
        skill: &Skill,
        config: &Config,
        events: &[Event],
        estimator: &Estimator,
        budget: &Budget,
    ) -> Result<Self> {
        let mut most = events.len();
        // Threads depend on the number of shards, and that on the time, which depends on threads.
        loop {
            let mut needs = super::estimate::Needs(Vec::new());
            let share = budget.share(skill, most, |threads| {
                needs = estimator.needs(events, config, threads)?;
                Ok(estimator.refine(needs.together(skill)))
            })?;
            let shards = budget.split(skill, &needs, share.at_once)?;
            if shards.len() >= share.at_once {
                tracing::debug!(shards = shards.len(), ?share, "divided the events");
                let raw = needs.together(skill);
                return Ok(Self {
                    shards,
                    share,
                    heaviest: needs.heaviest(),
                    raw,
                    need: estimator.refine(raw),
                });
            }
            most = shards.len();
        }
    }
}

/// The configuration with the largest batch that fits, and its plan.
fn choose(
    skill: &Skill,
    target: &Target,
    events: &[Event],
    estimator: &Estimator,
    budget: &Budget,
) -> Result<(String, Plan)> {
    let mut explanation = Vec::new();
    for &batch in &target.sizes {
        let (text, config) = target.at(batch, budget.device())?;
        let layout = Layout::of(skill, &config, events, estimator, budget)?;
        let (share, heaviest, need) = (layout.share, layout.heaviest, layout.need);
        let at = batch.map_or(String::new(), |size| format!("at batch size {size}, "));
        if let Some(shortfall) = budget.shortfall(need) {
            tracing::debug!(batch, heaviest, shortfall, "the batch size does not fit");
            explanation.push(format!("{at}event {heaviest} would need {shortfall}"));
            continue;
        }
        let peak = amount::bytes(need.host_memory_mib);
        tracing::debug!(batch, heaviest, %peak, "chose the largest batch size that fits");
        let on_gpu = budget.gpu_memory().map(|free| {
            format!(
                ", and {} of a GPU's {free}",
                amount::bytes(need.gpu_memory_mib)
            )
        });
        explanation.push(format!(
            "{at}event {heaviest} needs most: about {peak} of {}{}, which fits",
            budget.memory,
            on_gpu.unwrap_or_default()
        ));
        if (need.host_memory_mib - layout.raw.host_memory_mib).abs() >= 1.0 {
            let formula = amount::bytes(layout.raw.host_memory_mib);
            explanation.push(format!(
                "measured peaks corrected the skill's estimate of {formula}"
            ));
        }
        let shards = layout.shards.len();
        explanation.push(shards_at_once(&layout, budget));
        let at_once = budget.node.map_or(share.at_once, |_| shards);
        let share = Share { at_once, ..share };

        let startup = skill.manifest.estimation.startup_seconds;
        let work = (need.seconds - startup).max(0.0) / amount::of(share.at_once);
        let plan = Plan {
            batch,
            device: budget.device(),
            gpus: budget.gpus.iter().map(|gpu| gpu.card.index).collect(),
            memory_limit: budget.memory,
            shards,
            share,
            heaviest_event: heaviest,
            estimate: Need {
                seconds: work + startup * amount::of(shards.div_ceil(share.at_once)),
                ..need
            },
            explanation,
        };
        return Ok((text, plan));
    }
    Err(Error::refused(
        format!("nothing fits: {}", explanation.pop().unwrap_or_default()),
        "allow more memory, or leave that event out of the configuration's event list",
    ))
}

/// Says how many shards run at once, and why no more.
fn shards_at_once(layout: &Layout, budget: &Budget) -> String {
    if budget.node.is_some() {
        return "each shard is a Slurm task; the time leaves out their wait in the queue".into();
    }
    let at_once = layout.share.at_once;
    let one_more = layout.need.host_memory_mib * super::budget::MARGIN * amount::of(at_once + 1);
    let reason = match budget.device() {
        Device::Gpu if at_once == budget.gpus.len() => "one for each GPU",
        Device::Cpu if at_once == budget.cpus => "one for each CPU",
        _ if one_more > amount::mib(budget.memory) => "memory has no room for another",
        _ if budget.asked.shards == NonZero::new(at_once) => "as asked",
        _ => "the work does not divide further",
    };
    format!("shards at once: {at_once}, {reason}")
}

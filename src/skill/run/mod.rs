//! `run` and `test`: from a request to a record, and from the record to a summary.

mod attempt;
mod cluster;
mod destinations;
mod earlier;
mod notice;
mod output;
mod rounds;
mod source_watch;
mod summary;
mod traces;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::budget::{Budget, Resources};
use super::check::Completion;
use super::config::Config;
use super::error::{Error, Result};
use super::estimate::Estimator;
use super::events::Event;
use super::expected::Expected;
use super::journal::Journal;
use super::launcher::Launcher;
use super::log::Mark;
use super::plan::Layout;
use super::probe::Survey;
use super::record::{Record, Shard};
use super::{Context, Device, EventId, Skill, paths};
use crate::files;
use crate::progress::Progress;
use crate::runner::Gpus;
pub(super) use attempt::name as attempt_name;
pub use cluster::ShardWork;
use destinations::Destinations;
pub use destinations::Overwrite;
pub use earlier::Start;
use earlier::{Last, continued, discard, warn_of_new_image};
use notice::HeldNotice;
pub(super) use notice::Notice;
use source_watch::SourceWatch;
use summary::ShardSummary;
pub use summary::Summary;

#[derive(Clone, Debug)]
pub struct RunRequest {
    pub input: PathBuf,
    pub config: PathBuf,
    pub output: Option<PathBuf>,
    pub log: Option<PathBuf>,
    pub overwrite: Overwrite,
    pub resources: Resources,
    /// If none is given, a resume keeps the run's own.
    pub seed: Option<u64>,
    /// How often a failed shard is run again.
    pub retries: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Run(Start),
    /// One event: this one, or the heaviest.
    Test(Option<EventId>),
}

/// A run in progress.
struct Run<'a> {
    launcher: &'a Launcher<'a>,
    activity: &'static str,
    budget: &'a Budget,
    estimator: &'a Estimator<'a>,
    config: &'a Config,
    events: BTreeMap<EventId, &'a Event>,
    record: Mutex<Record>,
    record_path: PathBuf,
    /// Locked only by whoever holds `record`.
    journal: Mutex<Journal>,
    destinations: Destinations,
    source_watch: SourceWatch,
    /// The log's first line.
    heading: Mark,
}

pub async fn run(
    skill: &Skill,
    request: &RunRequest,
    start: Start,
    context: &Context,
) -> Result<Summary> {
    locked(skill, request, Mode::Run(start), context).await
}

/// Runs one event as `run` would, by default the one that needs most memory.
pub async fn test(
    skill: &Skill,
    request: &RunRequest,
    event: Option<EventId>,
    context: &Context,
) -> Result<Summary> {
    locked(skill, request, Mode::Test(event), context).await
}

impl Mode {
    fn activity(self) -> &'static str {
        match self {
            Self::Run(_) => "run",
            Self::Test(_) => "test",
        }
    }

    /// What the names of a test's files begin with, to keep them apart from a run's.
    fn prefix(self) -> &'static str {
        match self {
            Self::Run(_) => "",
            Self::Test(_) => "test_",
        }
    }
}

/// Executes the command under the workspace's lock, and notes there how far it came.
async fn locked(
    skill: &Skill,
    request: &RunRequest,
    mode: Mode,
    context: &Context,
) -> Result<Summary> {
    let activity = mode.activity();
    let dir = context.workspace.run_dir(skill.name(), activity);
    let held = dir.hold()?.ok_or_else(|| {
        let problem = format!(
            "another `{activity}` is at work in {}",
            dir.path().display()
        );
        Error::refused(problem, "wait for it, or give this one another --workspace")
    })?;
    let mut notice = HeldNotice::on(held, &request.input);
    match Box::pin(execute(skill, request, mode, context, &mut notice)).await {
        Err(error @ Error::Interrupted { .. }) => Err(error),
        Err(_) if context.cancel.is_cancelled() => Err(Error::Cancelled),
        result => result.inspect_err(|error| notice.fail(error)),
    }
}

async fn execute(
    skill: &Skill,
    request: &RunRequest,
    mode: Mode,
    context: &Context,
    notice: &mut HeldNotice,
) -> Result<Summary> {
    let input = paths::readable(&request.input)?;
    let config = Config::read(skill, &request.config)?;
    let activity = mode.activity();
    let launcher = Launcher::open_held(skill, context, activity).await?;
    let report = |name: String| context.workspace.report(skill, &name);
    let record_path = report(format!("{activity}_record"));
    let expected_path = report(format!("{}{}", mode.prefix(), Expected::REPORT));
    files::refuse_newer::<Expected>(&expected_path)?;
    let last = Last::read(&launcher, &record_path, request, mode)?;

    let mut read = [config.paths(skill)?, vec![input.clone()]].concat();
    read.extend(launcher.upstream.iter().map(|it| it.path.clone()));
    let taken = [&read[..], &[paths::absolute(&config.source)?]].concat();
    let mut destinations = Destinations::of(&launcher, request, mode, last.resumed(), taken)?;

    // Up to `close`, an error leaves the jobs of a killed run alone, for a resume that is in order.
    let source_watch = SourceWatch::over(read)?;
    let mut asked = request.resources.clone();
    if asked.gpus == Gpus::Auto && last.binding().is_some_and(|it| it.device == Device::Cpu) {
        tracing::debug!("staying on CPUs, where the run began");
        asked.gpus = Gpus::None;
    }
    let budget = Budget::of(&launcher, &asked).await?;
    let surveyed = launcher.survey(&input, &config).await;
    launcher.remove("probe").await?;
    let mut survey = surveyed?;
    if let Mode::Test(event) = mode {
        keep_one(&launcher, &mut survey, &config, &budget, event)?;
    }
    let estimator = Estimator::new(&launcher, &survey, budget.device());
    let divide = |budget: &Budget| -> Result<Vec<Shard>> {
        let layout = Layout::of(skill, &config, &survey.events, &estimator, budget)?;
        Ok(layout.shards.into_iter().map(Shard::of).collect())
    };
    let mut record = Record {
        skill: skill.name().to_owned(),
        skill_digest: skill.digest,
        shard_digest: Some(skill.shard_digest()),
        version: env!("CARGO_PKG_VERSION").into(),
        started: Timestamp::now(),
        finished: None,
        sources: survey.sources.clone(),
        seed: (request.seed.or(last.resumed().map(|it| it.seed))).unwrap_or(0),
        backend: context.backend,
        device: budget.device(),
        skipped_events: survey.skipped.clone(),
        config: config.value.clone(),
        physics: config.physics(skill)?,
        output: destinations.output.clone(),
        output_digest: None,
        confirmed: Some(skill.manifest.completion.is_some()),
        lost_in_merge: Vec::new(),
        log: destinations.log.clone(),
        shards: divide(&budget)?,
        journal: None,
    };
    let earlier = last.continued_by(&record)?;
    record.started = earlier.map_or(record.started, |earlier| earlier.started);
    destinations.claim(&record, last.record.as_ref())?;
    if let Some(earlier) = earlier {
        record = continued(earlier.clone(), record)?;
        warn_of_new_image(&launcher, &record, &budget.image);
    } else if discard(&launcher, &record_path, &last).await? > 0 {
        record.shards = divide(&budget.again(&launcher))?;
    }

    let expected = Expected::of(&survey);
    files::save(&expected_path, &expected)?;
    if matches!(mode, Mode::Run(_)) {
        files::save(&report(Expected::kept(expected.digest())), &expected)?;
    }
    let run = Run {
        launcher: &launcher,
        activity,
        budget: &budget,
        estimator: &estimator,
        config: &config,
        events: survey.events.iter().map(|it| (it.id, it)).collect(),
        record: Mutex::new(record),
        journal: Journal::of(&record_path).into(),
        record_path,
        destinations,
        source_watch,
        heading: Mark::Run {
            schema_version: Mark::VERSION,
            skill: skill.name().to_owned(),
            input: survey.sources.input.clone(),
            expected: expected_path,
            digest: expected.digest(),
        },
    };
    let result = launcher.close(run.finish(request.retries, notice).await);
    result.await.map_err(|error| run.explained(error, mode))
}

/// Limits the survey to the event of a test.
fn keep_one(
    launcher: &Launcher,
    survey: &mut Survey,
    config: &Config,
    budget: &Budget,
    event: Option<EventId>,
) -> Result<()> {
    let estimator = Estimator::new(launcher, survey, budget.device());
    let id = event.unwrap_or(estimator.needs(&survey.events, config, 1)?.heaviest());
    if event.is_none() {
        launcher
            .context
            .progress
            .note(format!("event {id} needs most memory"));
    }
    survey.events.retain(|event| event.id == id);
    let mut skipped = std::mem::take(&mut survey.skipped).into_iter();
    if survey.events.is_empty() {
        let problems = vec![match skipped.find(|(_, ids)| ids.contains(&id)) {
            Some((reason, _)) => format!("event {id} is left out: {reason}"),
            None => format!("event {id} is not among its events to run"),
        }];
        return Err(Error::Input {
            input: survey.sources.input.path.clone(),
            problems,
        });
    }
    Ok(())
}

impl Run<'_> {
    fn progress(&self) -> &Progress {
        &self.launcher.context.progress
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record();
        change(&mut record);
        Ok(self.journal().save(&record)?)
    }

    /// As [`Self::update`], at a cost that does not grow with the other shards.
    fn update_shard(&self, index: usize, change: impl FnOnce(&mut Shard)) -> Result<()> {
        let mut record = self.record();
        change(&mut record.shards[index]);
        Ok(self.journal().save_shard(&record, index)?)
    }

    fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn shard(&self, index: usize) -> Shard {
        self.record().shards[index].clone()
    }

    fn events_of(&self, shard: &Shard) -> Vec<&Event> {
        let ids = shard.event_ids.iter();
        ids.filter_map(|id| self.events.get(id).copied()).collect()
    }

    /// Turns an interruption into an error that says how many shards are kept.
    fn explained(&self, error: Error, mode: Mode) -> Error {
        let record = self.record();
        match mode {
            Mode::Run(start) if self.launcher.context.cancel.is_cancelled() => Error::Interrupted {
                done: record.shards_done(),
                total: record.shards.len(),
                was_fresh: start == Start::Fresh,
            },
            _ => error,
        }
    }

    async fn finish(&self, retries: usize, notice: &mut HeldNotice) -> Result<Summary> {
        self.update(|_| {})?;
        notice.begin();
        self.write_log()?;
        if self.record().finished.is_none() {
            let ran = self.rounds(retries).await;
            // The record's own file is whole again, however the rounds have ended.
            let saved = self.update(|_| {}).and(self.estimator.save());
            self.write_log()?;
            ran.and(saved)?;
            if self.record().shards.iter().all(Shard::is_done) {
                self.deliver().await?;
            }
        }
        if self.record().finished.is_some() {
            self.wrap_up()?;
        }
        let record = self.record();
        let mut completed: BTreeSet<_> = record.shards.iter().flat_map(Shard::completed).collect();
        for id in &record.lost_in_merge {
            completed.remove(id);
        }
        Ok(Summary {
            completion: Completion {
                skipped_events: record.skipped_events.clone(),
                confirmed: self.launcher.skill.manifest.completion.is_some(),
                ..Completion::of(self.events.keys().copied(), completed)
            },
            output: record.finished.map(|_| record.output.clone()),
            log: record.log.clone(),
            record: self.record_path.clone(),
            shards: record.shards.iter().map(ShardSummary::of).collect(),
        })
    }
}

//! A run as the dashboard sees it: from its record, its plan, and the logs of its running shards.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use serde::Serialize;

use super::error::Result;
use super::estimate::{Measurements, Need, Sample};
use super::journal::Journal;
use super::launcher::LOG;
use super::log::{Failure, Patterns};
use super::record::{Attempt, Ending, Record, Shard};
use super::run::{Notice, attempt_name};
use super::source::Source;
use super::{Catalog, Device, EventId, ResourcePlan, Workspace, ranges};
use crate::diagnosis::Place;
use crate::files::tree::Stamps;
use crate::files::{self, Digest};
use crate::hardware::Bytes;
use crate::text;

/// How much more of a shard's log one look reads.
const STRIDE: u64 = 4 << 20;

pub struct Watch {
    workspace: Workspace,
    catalog: Catalog,
    /// Keyed by the path of the log.
    followers: Mutex<HashMap<PathBuf, Follower>>,
    /// The digests of outputs and parts, which are taken again only when a file's stamp changes.
    digests: Mutex<HashMap<PathBuf, (Stamps, Digest)>>,
}

/// How far a running attempt's log has been read.
struct Follower {
    /// Tells a log from that of an earlier run.
    started: Timestamp,
    patterns: Arc<Patterns>,
    offset: u64,
    events: BTreeSet<EventId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Planned,
    Waiting,
    Running,
    Interrupted,
    /// An error ended it before it had a record.
    Refused,
    Failed,
    /// It finished, and its output has since been changed or removed.
    Incomplete,
    /// It finished, by its log.
    Unconfirmed,
    Complete,
}

#[derive(Default, Serialize)]
pub struct RunView {
    #[serde(skip)]
    pub state: State,
    #[serde(skip)]
    pub started: Option<Timestamp>,
    finished: Option<Timestamp>,
    input: Option<PathBuf>,
    output: Option<PathBuf>,
    /// Why it is not complete, where the shards do not say.
    cause: Option<String>,
    hint: Option<String>,
    /// The run whose record the workspace still has, if the latest command has none.
    earlier: Option<Earlier>,
    /// The workspace's last plan.
    plan: Option<ResourcePlan>,
    /// What the plan has that this run does not. Empty if the run followed it.
    departures: Vec<String>,
    batch: Option<u64>,
    shards: Vec<ShardView>,
    /// What estimates are corrected by: the workspace's jobs so far.
    measurements: Vec<Sample>,
    /// The directory that the shards' logs are named from.
    #[serde(skip)]
    pub scratch: PathBuf,
    #[serde(skip)]
    pub log: Option<PathBuf>,
}

#[derive(Serialize)]
struct Earlier {
    state: State,
    input: Option<PathBuf>,
    output: Option<PathBuf>,
    shards: usize,
    shards_done: usize,
}

#[derive(Serialize)]
struct ShardView {
    state: State,
    events: usize,
    /// While the shard runs, by its log. Afterwards, by its output.
    completed: usize,
    event_ids: String,
    missing: String,
    changes: Vec<String>,
    /// How many attempts followed a failure, and how many an interruption.
    retries: usize,
    resumes: usize,
    attempts: Vec<AttemptView>,
}

#[derive(Serialize)]
struct AttemptView {
    device: Device,
    threads: usize,
    memory_limit: Option<Bytes>,
    estimated: Need,
    /// A measurement that is missing is zero.
    measured: Option<Need>,
    failure: Option<Failure>,
    log: String,
    #[serde(skip)]
    place: Option<Place>,
}

impl Watch {
    pub fn new(workspace: Workspace, catalog: Catalog) -> Self {
        Self {
            workspace,
            catalog,
            followers: Mutex::default(),
            digests: Mutex::default(),
        }
    }

    /// The skills that have been used in the workspace, whether or not they are still installed.
    pub fn skills(&self) -> BTreeSet<String> {
        let entries = fs::read_dir(self.workspace.all_runs()).into_iter();
        let names = entries.flatten().flatten().map(|it| it.file_name());
        names.filter_map(|name| name.into_string().ok()).collect()
    }

    /// The skill's last `run` or `test`. A plan stands for a run that has not begun.
    pub fn look(&self, skill: &str, activity: &str) -> Result<Option<RunView>> {
        let dir = self.workspace.run_dir(skill, activity);
        let report = |name: &str| dir.path().join(format!("reports/{name}.json"));
        let scratch = dir.path().join("tmp").join(activity);
        // Asked twice, so that a run that begins or ends meanwhile is not taken for a killed one.
        let was_held = dir.is_held();
        // In this order, a notice that says "begun" never comes with an earlier command's record.
        let notice = Notice::read(&dir);
        let record = Journal::load(&report(&format!("{activity}_record")))?;
        let is_live = was_held || dir.is_held();
        let plan = files::load::<ResourcePlan>(&report("resource_plan"))?;
        let plan = plan.filter(|_| activity == "run");
        if record.is_none() && plan.is_none() && notice.is_none() && !is_live {
            return Ok(None);
        }

        let has_begun = notice.as_ref().is_none_or(|notice| notice.has_begun);
        let recorded = record.map(|record| {
            let batch = self.batch(&record);
            RunView {
                departures: (plan.iter().flat_map(|it| it.departures(&record, batch))).collect(),
                batch,
                ..self.recorded(record, &scratch, is_live && has_begun)
            }
        });
        let mut view = match (notice, recorded) {
            (Some(notice), earlier) if !has_begun => RunView::unbegun(notice, earlier),
            (Some(notice), Some(mut view)) if notice.cause.is_some() => {
                (view.state, view.cause, view.hint) = (State::Failed, notice.cause, notice.hint);
                view
            }
            (_, view) => view.unwrap_or_default(),
        };
        if is_live {
            view.state = State::Running;
        }
        let measurements = files::load::<Measurements>(&report("measurements"));
        Ok(Some(RunView {
            plan,
            measurements: measurements.ok().flatten().unwrap_or_default().samples,
            scratch,
            ..view
        }))
    }

    /// The view of a record. As for `check`, a file counts only if it is as the run left it.
    fn recorded(&self, mut record: Record, scratch: &Path, is_live: bool) -> RunView {
        let output = record.delivered();
        let is_gone = !is_live && output.as_ref().is_some_and(|it| !self.is_intact(it));
        for shard in record.shards.iter_mut().filter(|_| !is_live) {
            shard.lose_output_if(|part| is_gone || output.is_none() && !self.is_intact(part));
        }
        let lost = BTreeSet::from_iter(&record.lost_in_merge);
        let mut shards = Vec::new();
        for (index, shard) in record.shards.iter().enumerate() {
            let mut view = ShardView::of(index, shard, is_live, &lost);
            if let (State::Running, Some(last)) = (view.state, view.attempts.last()) {
                let log = scratch.join(&last.log);
                view.completed = self.count(&record, shard, log).unwrap_or(0);
            }
            shards.push(view);
        }
        let has = |state| shards.iter().any(|shard| shard.state == state);
        let is_over = !has(State::Waiting) && !has(State::Interrupted);
        let has_extractor = || {
            self.catalog
                .load(&record.skill)
                .is_ok_and(|it| it.manifest.completion.is_some())
        };
        let (state, cause) = match output {
            Some(_) if is_gone => {
                let cause = "the output has been changed, moved or removed since the run";
                (State::Incomplete, Some(cause.into()))
            }
            Some(_) if record.confirmed.unwrap_or_else(has_extractor) => (State::Complete, None),
            Some(_) => {
                let cause = "no completion extractor has read the output, so only the log counts";
                (State::Unconfirmed, Some(cause.into()))
            }
            None if !lost.is_empty() => {
                let cause = format!("the merger lost events: {}", ranges(&record.lost_in_merge));
                (State::Failed, Some(cause))
            }
            None if is_over && has(State::Failed) => (State::Failed, None),
            None => (State::Interrupted, None),
        };
        RunView {
            state,
            started: Some(record.started),
            finished: record.finished,
            input: Some(record.sources.input.path),
            output: output.map(|output| output.path),
            cause,
            shards,
            log: Some(record.log),
            ..RunView::default()
        }
    }

    /// The batch size that a run began with, if its skill is still there to tell the field.
    fn batch(&self, record: &Record) -> Option<u64> {
        let skill = self.catalog.load(&record.skill).ok()?;
        let field = skill.manifest.config.batch.as_ref()?;
        field.get(&record.config)?.as_u64()
    }

    fn is_intact(&self, file: &Source) -> bool {
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        let known = digests.remove(&file.path);
        // A pipe in the file's place would never end.
        let stamps = Stamps::take([&file.path], &[]).ok();
        let Some(stamps) = stamps.filter(|_| file.path.is_file()) else {
            return false;
        };
        let known = known.filter(|(then, _)| *then == stamps);
        let Ok(digest) = known.map_or_else(|| Digest::of_file(&file.path), |it| Ok(it.1)) else {
            return false;
        };
        digests.insert(file.path.clone(), (stamps, digest));
        digest == file.digest
    }

    /// How many of the shard's events its log calls done. Each look reads on from the last.
    fn count(&self, record: &Record, shard: &Shard, log: PathBuf) -> Option<usize> {
        let mut file = File::open(&log).ok()?;
        let mut followers = self
            .followers
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let known = followers.remove(&log);
        let mut own = match known.filter(|it| it.started == record.started) {
            Some(known) => known,
            None => Follower {
                started: record.started,
                patterns: self.catalog.load(&record.skill).ok()?.patterns,
                offset: 0,
                events: BTreeSet::new(),
            },
        };
        file.seek(SeekFrom::Start(own.offset)).ok()?;
        let (mut reader, mut line) = (BufReader::new(file.take(STRIDE)), Vec::new());
        while reader.read_until(b'\n', &mut line).is_ok()
            && (line.ends_with(b"\n") || line.len() as u64 == STRIDE)
        {
            own.offset += line.len() as u64;
            let text = text::plain(&String::from_utf8_lossy(&line));
            own.events.extend(own.patterns.event_in(&text));
            line.clear();
        }
        let ids = shard.event_ids.iter();
        let count = ids.filter(|id| own.events.contains(id)).count();
        followers.insert(log, own);
        Some(count)
    }
}

impl RunView {
    /// The view of a command that has saved no record. The one on disk is the `earlier` run's.
    fn unbegun(notice: Notice, earlier: Option<Self>) -> Self {
        let is_done = |shard: &&ShardView| shard.state == State::Complete;
        Self {
            state: match notice.cause {
                Some(_) => State::Refused,
                None => State::Interrupted,
            },
            started: Some(notice.started),
            input: Some(notice.input),
            cause: notice.cause,
            hint: notice.hint,
            earlier: earlier.map(|run| Earlier {
                state: run.state,
                shards: run.shards.len(),
                shards_done: run.shards.iter().filter(is_done).count(),
                input: run.input,
                output: run.output,
            }),
            ..Self::default()
        }
    }

    /// Each attempt's log below `scratch`, and the place of its cause.
    pub fn shard_logs(&self) -> impl Iterator<Item = (&str, Option<Place>)> {
        let attempts = self.shards.iter().flat_map(|shard| &shard.attempts);
        attempts.map(|attempt| (attempt.log.as_str(), attempt.place))
    }
}

impl ShardView {
    fn of(index: usize, shard: &Shard, is_live: bool, lost: &BTreeSet<&EventId>) -> Self {
        let attempts = shard.attempts.iter().enumerate();
        let mut missing = shard.ending().map_or(Vec::new(), |it| it.missing.clone());
        missing.extend(shard.event_ids.iter().filter(|id| lost.contains(id)));
        let followed = shard.attempts.split_last().map_or(&[][..], |it| it.1);
        let retries = followed.iter().filter(|it| it.ending.is_some()).count();
        Self {
            retries,
            resumes: followed.len() - retries,
            state: match shard.ending() {
                Some(_) if shard.is_done() => State::Complete,
                Some(_) => State::Failed,
                None if shard.attempts.is_empty() => State::Waiting,
                None if is_live => State::Running,
                None => State::Interrupted,
            },
            events: shard.event_ids.len(),
            completed: (shard.completed().iter())
                .filter(|id| !lost.contains(id))
                .count(),
            event_ids: ranges(&shard.event_ids),
            missing: ranges(&missing),
            changes: shard.changes.iter().map(ToString::to_string).collect(),
            attempts: attempts
                .map(|(number, it)| AttemptView::of(&attempt_name(index, number), it))
                .collect(),
        }
    }
}

impl AttemptView {
    fn of(name: &str, attempt: &Attempt) -> Self {
        let ending = attempt.ending.as_ref();
        Self {
            device: attempt.device,
            threads: attempt.threads,
            memory_limit: attempt.memory_limit,
            estimated: attempt.estimate,
            measured: ending.map(Ending::measured),
            failure: ending.and_then(|ending| ending.failure.clone()),
            log: Path::new(name).join(LOG).display().to_string(),
            place: ending.and_then(|ending| ending.place),
        }
    }
}

//! Follows submitted tasks to their results, and submits again those that are lost.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::batch::Throttle;
use super::commands::{self, Listed, Queue};
use super::pace::{Pace, Retry, Setback};
use super::shared::{Attempt, Reply, Ticket};
use super::{Batch, Loss, Size, Unit, Work};
use crate::files::{self, At};
use crate::runner::error::{Error, Result};
use crate::text;

/// The bounds of the pauses. The queue is asked less often as time passes, since a whole site
/// shares Slurm's controller.
const QUICKEST_LOOK: Duration = Duration::from_millis(250);
const SLOWEST_LOOK: Duration = Duration::from_secs(30);
const SLOWEST_READ: Duration = Duration::from_secs(2);

/// How long a file system may take to show the reply of a task that has ended.
const REPLY_PATIENCE: Duration = Duration::from_secs(90);

/// Reasons to wait that need nobody's attention.
const ORDINARY_WAITS: [&str; 5] = [
    "None",
    "Priority",
    "Resources",
    "Dependency",
    "JobArrayTaskLimit",
];

/// What came of a unit.
type Ended<W> = std::result::Result<<W as Work>::Output, Loss>;

/// A batch's units, from their submission to their results.
pub struct Watch<'a, W: Work> {
    batch: &'a Batch,
    units: &'a [Unit<W>],
    size: Size,
    at_once: Option<usize>,
    /// The tasks that are followed, by their unit's position.
    open: BTreeMap<usize, Followed>,
    due: Vec<Due>,
    pace: Pace,
    /// The site's limit on an array's tasks, once it has been asked for.
    array_limit: Option<usize>,
    /// The name and the id of the array that those which are due continue.
    last: Option<(String, String)>,
    ended: VecDeque<(usize, Ended<W>)>,
    queue: Queue,
    began: Instant,
    next_look: Instant,
    told: BTreeSet<String>,
}

/// A unit that is to be submitted.
struct Due {
    position: usize,
    last: Attempt,
    /// How often this command has submitted it.
    submissions: usize,
}

/// A task that was submitted, and has no result yet.
struct Followed {
    attempt: Attempt,
    ticket: Ticket,
    /// How often this command has submitted it. An earlier command's losses do not count.
    submissions: usize,
    /// How much of its events has been passed on.
    offset: u64,
    /// When it was first seen to have ended, with its reply still to come.
    ended: Option<Instant>,
}

impl Batch {
    /// Takes over the units that were submitted before, and leaves the others for the watch to
    /// submit.
    ///
    /// After an error, here or in the watch, the tasks go on until [`close`](Self::close).
    pub async fn start<'a, W: Work>(
        &'a self,
        units: &'a [Unit<W>],
        size: Size,
        at_once: Option<usize>,
    ) -> Result<Watch<'a, W>> {
        let mut watch = Watch {
            batch: self,
            units,
            size,
            at_once,
            open: BTreeMap::new(),
            due: Vec::new(),
            pace: Pace::new(),
            array_limit: None,
            last: None,
            ended: VecDeque::new(),
            queue: Queue::new(),
            began: Instant::now(),
            next_look: Instant::now(),
            told: BTreeSet::new(),
        };
        for (position, unit) in units.iter().enumerate() {
            self.hand_over(&unit.image).await?;
            let order = self.order(unit)?;
            let attempt = self.dir.last_attempt(&order, W::INCIDENTAL);
            files::save(&attempt.order(), &order)?;
            // Without its ticket a task cannot be followed, and it gives way to the next attempt.
            let ticket = files::load(&attempt.ticket()).ok().flatten();
            match (ticket, Watch::<W>::reply(&attempt)) {
                (_, Ok(Some(Ok(output)))) if W::is_settled(&output) => {
                    watch.ended.push_back((position, Ok(output)));
                }
                (Some(ticket), Ok(None) | Err(_)) => watch.follow(position, attempt, ticket, 0),
                _ => watch.renew(position, attempt, 0),
            }
        }
        if watch.due.len() < units.len() {
            let (done, open) = (watch.ended.len(), watch.open.len());
            let note = format!("Slurm tasks from before: {done} done, {open} not yet");
            self.runner.progress.note(note);
        }
        Ok(watch)
    }
}

impl<W: Work> Watch<'_, W> {
    /// The next unit to end, by its position. `None` once all have.
    pub async fn next(&mut self) -> Result<Option<(usize, Ended<W>)>> {
        let cancel = &self.batch.runner.shared.cancel;
        loop {
            if cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            if self.ended.is_empty() {
                self.submit().await?;
            }
            if !self.ended.is_empty() || (self.open.is_empty() && self.due.is_empty()) {
                return Ok(self.ended.pop_front());
            }
            let pause = (self.began.elapsed() / 20).clamp(QUICKEST_LOOK, SLOWEST_LOOK);
            // The queue comes first: a task that it shows as ended has written all that it will.
            let mut is_fresh = false;
            if !self.open.is_empty() && Instant::now() >= self.next_look {
                is_fresh = self.look().await;
                self.next_look = Instant::now() + pause;
            }
            self.collect(is_fresh);
            if self.ended.is_empty() {
                cancel
                    .run_until_cancelled(sleep(pause.min(SLOWEST_READ)))
                    .await;
            }
        }
    }

    fn follow(&mut self, position: usize, attempt: Attempt, ticket: Ticket, submissions: usize) {
        let followed = Followed {
            attempt,
            ticket,
            submissions,
            offset: 0,
            ended: None,
        };
        self.open.insert(position, followed);
    }

    fn renew(&mut self, position: usize, last: Attempt, submissions: usize) {
        self.due.push(Due {
            position,
            last,
            submissions,
        });
    }

    /// Warns of each thing once.
    fn tell(&mut self, warning: String) {
        if self.told.insert(warning.clone()) {
            self.batch.runner.progress.warn(warning);
        }
    }

    /// Submits the units that are due. A failure is an error only once no task is left to lose, and
    /// nothing is left to try.
    async fn submit(&mut self) -> Result<()> {
        while !self.due.is_empty() && self.pace.is_ready(!self.open.is_empty()) {
            if self.batch.runner.shared.cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let Err(error) = self.submit_array().await else {
                self.pace.granted();
                continue;
            };
            let (setback, tasks) = match &error {
                Error::Slurm(super::Error::Refused { reason, .. }) => {
                    (Setback::of(reason), self.next_count())
                }
                _ => (Setback::Refused, 1),
            };
            let retry = self.pace.failed(setback, tasks, !self.open.is_empty());
            tracing::debug!(?setback, tasks, ?retry, "a submission failed");
            let when = match retry {
                Retry::Smaller => continue,
                Retry::After(_) => "for a few minutes",
                Retry::AfterOthers => "once the other tasks have ended",
                Retry::Never => return Err(error),
            };
            self.tell(format!("{error}; trying again {when}"));
        }
        Ok(())
    }

    /// How many of those that are due go into the next array.
    fn next_count(&self) -> usize {
        let limit = self.array_limit.unwrap_or(0).max(1);
        self.due.len().min(self.pace.most).min(limit)
    }

    async fn submit_array(&mut self) -> Result<()> {
        if self.array_limit.is_none() {
            self.array_limit = Some(commands::array_limit().await?);
        }
        let count = self.next_count();
        for due in &mut self.due[..count] {
            due.last = due.last.next();
        }
        let attempts = self.due[..count].iter().map(|due| due.last.clone());
        // Slurm refuses to wait for a job that it has forgotten.
        let is_open = |name: &String| self.open.values().any(|it| it.ticket.array == *name);
        let last = self.last.as_ref().filter(|(name, _)| is_open(name));
        let after = last.map(|(_, job)| job.as_str());
        let throttle = self.at_once.map(|at_once| Throttle { at_once, after });
        let is_array = self.array_limit != Some(0);
        let submitted = self
            .batch
            .submit(attempts.collect(), is_array, self.size, throttle);
        let (tickets, job) = submitted.await?;

        let note = format!("tasks submitted to Slurm as job {job}: {count}");
        self.batch.runner.progress.note(note);
        let submitted: Vec<_> = self.due.drain(..count).collect();
        let continued = tickets.first().filter(|_| !self.due.is_empty());
        self.last = continued.map(|ticket| (ticket.array.clone(), job));
        for (due, ticket) in submitted.into_iter().zip(tickets) {
            self.follow(due.position, due.last, ticket, due.submissions + 1);
        }
        Ok(())
    }

    /// Reads the queue, and says whether Slurm answered. While it does not, no task counts as lost.
    async fn look(&mut self) -> bool {
        let names: BTreeSet<_> = self.open.values().map(|it| &*it.ticket.array).collect();
        let answer = commands::squeue(&Vec::from_iter(names)).await;
        let has_answered = answer.is_ok();
        let remarks = match answer {
            Ok(queue) => {
                self.queue = queue;
                let waiting = self.queue.values().filter(|it| it.is_pending());
                let odd = waiting.filter(|it| !ORDINARY_WAITS.contains(&&*it.reason));
                odd.map(|it| format!("Slurm holds tasks back: {}", it.reason))
                    .collect()
            }
            Err(error) => vec![format!("{error}; the tasks go on, and it is asked again")],
        };
        for remark in remarks {
            self.tell(remark);
        }
        has_answered
    }

    fn collect(&mut self, is_fresh: bool) {
        for (position, mut task) in std::mem::take(&mut self.open) {
            let unit = &self.units[position];
            match self.examine(unit, &mut task, is_fresh) {
                None => drop(self.open.insert(position, task)),
                Some(Err(loss))
                    if loss.may_pass() && task.submissions <= self.batch.options.resubmissions =>
                {
                    let warning = format!("{}: {loss}; submitting it again", unit.name);
                    self.batch.runner.progress.warn(warning);
                    self.renew(position, task.attempt, task.submissions);
                }
                Some(end) => {
                    tracing::debug!(unit = unit.name, loss = ?end.as_ref().err(), "a task ended");
                    self.ended.push_back((position, end));
                }
            }
        }
    }

    /// What came of a task, once that is known. A file that cannot be read is read again later,
    /// since network file systems fail now and then.
    fn examine(&mut self, unit: &Unit<W>, task: &mut Followed, is_fresh: bool) -> Option<Ended<W>> {
        let Ticket { array, index } = task.ticket.clone();
        let log = self.batch.dir.log(&array, index);
        let listed = self.queue.get(&(array, index)).cloned();
        let listed = listed.as_ref();
        if listed.is_some_and(Listed::is_pending) {
            return None;
        }
        let reply = Self::reply(&task.attempt);
        let events = task.pass_on_events(unit);
        for error in [reply.as_ref().err(), events.as_ref().err()]
            .into_iter()
            .flatten()
        {
            self.tell(format!("{}; the tasks go on", text::sentence(error)));
        }
        let unread = match reply {
            Ok(Some(end)) => return Some(end),
            other => other.err(),
        };
        if !is_fresh || listed.is_some_and(|it| !it.has_ended()) {
            return None;
        }
        let is_on_its_way = unread.is_some() || listed.is_some_and(|it| it.state == "COMPLETED");
        if is_on_its_way && task.ended.get_or_insert_with(Instant::now).elapsed() < REPLY_PATIENCE {
            return None;
        }
        Some(Err(match unread.map(|error| error.to_string()) {
            Some(how) => Loss::Lost { how, log },
            None => Loss::of(listed, &log),
        }))
    }

    fn reply(attempt: &Attempt) -> Result<Option<Ended<W>>> {
        Ok(match attempt.read_reply()? {
            None => None,
            Some(Reply::Done { output }) => Some(Ok(
                W::Output::deserialize(output).at("read", attempt.reply())?
            )),
            Some(Reply::Fault(fault)) => Some(Err(Loss::Fault(fault))),
        })
    }
}

impl Followed {
    /// Emits the task's new events. It opens the file each time, since NFS promises another
    /// machine's writes only then.
    fn pass_on_events<W>(&mut self, unit: &Unit<W>) -> Result<()> {
        let path = self.attempt.events();
        let Some(mut file) = files::if_exists(File::open(&path)).at("read", &path)? else {
            return Ok(());
        };
        file.seek(SeekFrom::Start(self.offset)).at("read", &path)?;
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        while file.read_until(b'\n', &mut line).at("read", &path)? > 0 && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            if let Ok(event) = serde_json::from_slice(&line) {
                unit.progress.emit(event);
            }
            line.clear();
        }
        Ok(())
    }
}

//! Runs shards as Slurm tasks. A task runs the job that it is given, and the submitter judges it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Run, attempt};
use crate::files;
use crate::files::tree::Stamps;
use crate::hardware::Bytes;
use crate::progress::Progress;
use crate::runner::slurm::{self, Batch, Loss, Node, Options, Size, Unit, Work};
use crate::runner::{End, Gpus, Job, Outcome};
use crate::skill::Device;
use crate::skill::budget::Share;
use crate::skill::error::{Error, Result};
use crate::skill::launcher::{Launcher, WORK};
use crate::skill::log::{Failure, LOST, OUT_OF_MEMORY, TIMED_OUT};
use crate::skill::meter::Meter;
use crate::skill::record::{Attempt, Ending};
use crate::skill::source::{NOT_READ, Sources};

#[derive(Serialize, Deserialize)]
pub struct ShardWork {
    job: Job,
    device: Device,
    sources: Sources,
    /// When the digests of the sources were taken.
    since: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Ran {
    outcome: Outcome,
    node: String,
    gpu: Option<String>,
}

impl Work for ShardWork {
    const KIND: &str = "shard";
    type Output = Ran;
    type Error = Error;

    async fn perform(mut self, node: &Node) -> Result<Ran> {
        if self.device == Device::Gpu {
            self.job.gpus = node.runner.usable_gpus(&Gpus::All, &self.job.image).await?;
            self.job.gpus.truncate(1);
        }
        // A task that was lost may have left half an output.
        files::fresh_dir(&self.job.log.with_file_name(WORK))?;
        let outcome = node.runner.run(&self.job).await?;
        // The submitter may be away while a source changes, and back only after it is restored.
        let since = UNIX_EPOCH + self.since.as_duration().unsigned_abs();
        for source in self.sources.all() {
            let stamps = Stamps::take([&source.path], NOT_READ)?;
            let is_touched = stamps.changed_since(since).is_some();
            if is_touched && !source.is_intact() {
                return Err(Error::SourceChanged(source.path.clone()));
            }
        }
        Ok(Ran {
            outcome,
            node: node.name.clone(),
            gpu: self.job.gpus.pop().map(|gpu| gpu.card.uuid),
        })
    }

    fn is_settled(ran: &Ran) -> bool {
        matches!(ran.outcome.end, End::Exited(_) | End::OutOfMemory)
    }
}

fn dir(launcher: &Launcher) -> PathBuf {
    launcher.scratch.join("slurm")
}

/// Whether a command that was killed has left tasks with Slurm.
pub(super) fn has_tasks(launcher: &Launcher) -> bool {
    slurm::is_unfinished(&dir(launcher))
}

pub(super) async fn cancel_tasks(launcher: &Launcher<'_>) -> Result<()> {
    if has_tasks(launcher) {
        let batch = Batch::open(&dir(launcher), &Options::default(), &launcher.runner)?;
        batch.clear().await?;
    }
    Ok(())
}

impl Run<'_> {
    /// Gives each of these shards one attempt, unless Slurm has one of them already.
    pub(super) async fn round_on_slurm(
        &self,
        pending: &[usize],
        options: &Options,
    ) -> Result<Share> {
        let (portion, needs) = self.allot(self.budget, pending, 1)?;
        let is_taking_over = has_tasks(self.launcher);
        let batch = Batch::open(&dir(self.launcher), options, &self.launcher.runner)?;
        let mut fresh = Vec::new();
        for (&index, needs) in pending.iter().zip(&needs) {
            let shard = self.shard(index);
            let is_open = !shard.attempts.is_empty() && shard.ending().is_none();
            if !(is_open && (is_taking_over || self.is_unjudged(index, &batch)?)) {
                let estimate = needs.together(self.launcher.skill);
                fresh.push((index, self.next_attempt(index, estimate, portion, None)?));
            }
        }
        tracing::debug!(
            pending = pending.len(),
            fresh = fresh.len(),
            "starting a round on Slurm"
        );
        self.update(|record| {
            for (index, attempt) in fresh {
                record.shards[index].attempts.push(attempt);
            }
        })?;
        self.warn_of_shortfall(self.budget, &needs);

        let meter = self.meter(&needs, pending.len());
        let fault = batch
            .close(self.follow(&batch, pending, &meter).await)
            .await;
        if matches!(fault, Err(Error::SourceChanged(_))) {
            // A job may have read the change, and a resume after it is undone could not tell.
            batch.clear().await?;
        }
        fault?.map_or(Ok(portion), Err)
    }

    /// Whether a task has finished a shard's last attempt, for a command that then stopped.
    fn is_unjudged(&self, index: usize, batch: &Batch) -> Result<bool> {
        let (unit, _) = self.unit(index, Progress::new(drop))?;
        Ok(unit.work.job.log.exists() && batch.has_result(&unit)?)
    }

    /// A shard's last attempt, and the same as a task's work.
    fn unit(&self, index: usize, progress: Progress) -> Result<(Unit<ShardWork>, Attempt)> {
        let shard = self.shard(index);
        let number = shard.attempts.len() - 1;
        let attempt = shard.attempts[number].clone();
        let job = self.job(&attempt::name(index, number), &shard, &attempt)?;
        let record = self.record();
        let unit = Unit {
            name: format!("shard {}", index + 1),
            image: job.image.clone(),
            progress,
            work: ShardWork {
                job,
                device: attempt.device,
                sources: record.sources.clone(),
                since: record.started,
            },
        };
        Ok((unit, attempt))
    }

    /// Judges each task as it ends. Returns the first fault of a node or a file, which stops no
    /// other task.
    async fn follow(
        &self,
        batch: &Batch,
        pending: &[usize],
        meter: &Meter,
    ) -> Result<Option<Error>> {
        let (mut units, mut attempts) = (Vec::new(), Vec::new());
        for &index in pending {
            let patterns = Arc::clone(&self.launcher.skill.patterns);
            let (unit, attempt) = self.unit(index, meter.listener(self.label(index), patterns))?;
            units.push(unit);
            attempts.push(attempt);
        }

        let mut watch = batch.start(&units, self.size(&attempts), None).await?;
        let mut first = None;
        while let Some((position, result)) = watch.next().await? {
            let (index, attempt) = (pending[position], &attempts[position]);
            let concluded = match result {
                Ok(ran) => {
                    if let Some(last) = self.record().shards[index].attempts.last_mut() {
                        (last.node, last.gpu) = (Some(ran.node), ran.gpu);
                    }
                    let job = &units[position].work.job;
                    self.conclude(index, job, attempt, &ran.outcome, meter)
                        .await
                }
                Err(fault @ Loss::Fault { .. }) => Err(fault.into()),
                Err(loss) => self.lose(index, attempt, &loss),
            };
            match concluded {
                Err(
                    fault @ (Error::Task(_)
                    | Error::Store(_)
                    | Error::GpuUnusable { .. }
                    | Error::Start { .. }),
                ) => {
                    let warning = format!("shard {}: {fault}", index + 1);
                    self.progress().warn(warning);
                    first.get_or_insert(fault);
                }
                other => other?,
            }
        }
        Ok(first)
    }

    /// The size that serves every attempt, since the tasks of an array are all alike.
    fn size(&self, attempts: &[Attempt]) -> Size {
        let limits = attempts.iter().filter_map(|attempt| attempt.memory_limit);
        let is_counted = self.budget.node.is_some_and(|node| node.memory.is_some());
        let memory = limits.max().filter(|_| is_counted);
        Size {
            cpus: attempts.iter().map(|it| it.threads).max().unwrap_or(1),
            memory: memory.map(|limit| Bytes(limit.0 + Size::OVERHEAD.0)),
            has_gpu: self.budget.device() == Device::Gpu,
        }
    }

    /// Records an attempt whose task ended with no reply.
    fn lose(&self, index: usize, attempt: &Attempt, loss: &Loss) -> Result<()> {
        let class = match loss {
            Loss::TimedOut => TIMED_OUT,
            Loss::OutOfMemory => OUT_OF_MEMORY,
            _ => LOST,
        };
        if class == OUT_OF_MEMORY {
            self.learn_of_kill(attempt)?;
        }
        let hint = miette::Diagnostic::help(loss).map(|hint| format!("; {hint}"));
        let failure = Failure::new(class, format!("{loss}{}", hint.unwrap_or_default()));
        let ending = Ending {
            missing: self.shard(index).event_ids,
            failure: Some(failure),
            ..Ending::default()
        };
        self.end(index, ending)
    }
}

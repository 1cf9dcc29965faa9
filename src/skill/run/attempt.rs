//! One attempt at one shard: its job, and the verdict on what that left.

use std::sync::Arc;

use minijinja::context;
use minijinja::value::merge_maps;
use serde_json::json;

use super::Run;
use crate::diagnosis::Place;
use crate::files::{self, Digest};
use crate::runner::{End, Gpu, Job, Limits, Outcome};
use crate::skill::budget::{MARGIN, Share};
use crate::skill::check::Completion;
use crate::skill::config::Config;
use crate::skill::error::{Error, Result};
use crate::skill::estimate::Need;
use crate::skill::launcher::{Setting, WORK};
use crate::skill::log::{self, Failure, GPU_UNUSABLE, INCOMPLETE, OUT_OF_MEMORY, UNKNOWN};
use crate::skill::meter::Meter;
use crate::skill::record::{Attempt, Ending, Shard};
use crate::skill::source::Source;
use crate::skill::{Device, amount, helper, ranges, template};

/// The directory and the job of a shard's attempt, which count from 1.
pub fn name(shard: usize, attempt: usize) -> String {
    format!("shard-{:03}/attempt-{}", shard + 1, attempt + 1)
}

impl Run<'_> {
    /// Waits for the job that a killed run left, if it is this shard's as it now stands.
    pub(super) async fn adopt(&self, index: usize, meter: &Meter) -> Result<bool> {
        let shard = self.shard(index);
        let Some(attempt) = shard.attempts.last().filter(|last| last.ending.is_none()) else {
            return Ok(false);
        };
        let name = name(index, shard.attempts.len() - 1);
        let job = self.job(&name, &shard, attempt)?;
        if !self.launcher.runner.can_adopt(&job).await? {
            tracing::debug!(name, "not adopted: no job matches this attempt");
            self.launcher.remove(&name).await?;
            return Ok(false);
        }
        self.progress()
            .note(format!("adopting the job of shard {}", index + 1));
        self.watch(index, &job, attempt, meter).await?;
        Ok(true)
    }

    pub(super) async fn attempt(
        &self,
        index: usize,
        estimate: Need,
        portion: Share,
        gpu: Option<&Gpu>,
        meter: &Meter,
    ) -> Result<()> {
        if self.launcher.context.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let attempt = self.next_attempt(index, estimate, portion, gpu)?;
        let shard = self.shard(index);
        let job = self.job(&name(index, shard.attempts.len()), &shard, &attempt)?;
        self.update_shard(index, |shard| shard.attempts.push(attempt.clone()))?;
        self.watch(index, &job, &attempt, meter).await
    }

    /// Describes a shard's next attempt, and clears its directory.
    pub(super) fn next_attempt(
        &self,
        index: usize,
        estimate: Need,
        portion: Share,
        gpu: Option<&Gpu>,
    ) -> Result<Attempt> {
        let (shard, backend) = (self.shard(index), self.launcher.context.backend);
        let asked = &self.budget.asked;
        files::remove(
            &self
                .launcher
                .scratch
                .join(name(index, shard.attempts.len())),
        )?;
        let is_limited =
            backend.enforces_limits() || asked.memory.is_some() || asked.slurm.is_some();
        Ok(Attempt {
            config: self.config_of(&shard)?.value,
            backend,
            image: self.budget.image.clone(),
            device: self.budget.device(),
            gpu: gpu.map(|gpu| gpu.card.uuid.clone()),
            node: None,
            threads: portion.threads,
            cpu_limit: asked
                .cpus
                .map(|_| amount::of(self.budget.cpus) / amount::of(portion.at_once)),
            // Even unasked, so that a shard that overruns is killed, and not its neighbours.
            memory_limit: is_limited.then_some(portion.memory_each),
            estimate,
            ending: None,
        })
    }

    pub(super) fn job(&self, name: &str, shard: &Shard, attempt: &Attempt) -> Result<Job> {
        let (skill, mut builder) = (self.launcher.skill, self.launcher.builder(name)?);
        let (sources, seed) = {
            let record = self.record();
            (record.sources.clone(), record.seed)
        };
        let mut config = builder.show_config(&Config {
            value: attempt.config.clone(),
            ..self.config.clone()
        })?;
        config.set(&skill.manifest.config.events, json!(shard.event_ids))?;

        let setting = Setting {
            device: attempt.device,
            threads: attempt.threads,
            seed,
        };
        let files = context! {
            config => builder.give("config.yaml", &config.text())?,
            input => builder.show(&sources.input.path),
            output => format!("{}/{}", builder.work, skill.manifest.output.name),
        };
        let variables = merge_maps([builder.variables(setting), files]);
        let words = skill
            .manifest
            .command
            .iter()
            .map(|word| template::render(word, &variables));
        let argv = words
            .collect::<std::result::Result<_, _>>()
            .map_err(|problem| skill.broken("command", &problem))?;
        let gpus = self
            .budget
            .gpus
            .iter()
            .filter(|gpu| attempt.gpu.as_ref() == Some(&gpu.card.uuid));
        Ok(Job {
            inputs: Some(Digest::of([sources.digest(), Digest::of([config.text()])])),
            image: attempt.image.clone(),
            limits: Limits {
                cpus: attempt.cpu_limit,
                memory: attempt.memory_limit,
            },
            gpus: gpus.cloned().collect(),
            ..builder.finish(argv, setting)?
        })
    }

    /// What a shard's lines begin with.
    pub(super) fn label(&self, index: usize) -> String {
        match self.record().shards.len() {
            1 => String::new(),
            _ => format!("[{}] ", index + 1),
        }
    }

    async fn watch(&self, index: usize, job: &Job, attempt: &Attempt, meter: &Meter) -> Result<()> {
        let launcher = self.launcher;
        let listener = meter.listener(self.label(index), Arc::clone(&launcher.skill.patterns));
        let outcome = launcher.runner.with_progress(listener).run(job).await?;
        let concluded = self.conclude(index, job, attempt, &outcome, meter).await;
        let removed = launcher.remove(&job.name).await;
        concluded.and(removed)
    }

    /// Judges a job that has ended, and saves the verdict.
    pub(super) async fn conclude(
        &self,
        index: usize,
        job: &Job,
        attempt: &Attempt,
        outcome: &Outcome,
        meter: &Meter,
    ) -> Result<()> {
        let (shard, sources) = (self.shard(index), self.record().sources.clone());
        self.source_watch.confirm(&sources, self.progress())?;
        let ending = self.judge(&shard, job, outcome).await?;
        let failure = ending.failure.clone();
        let class = failure.as_ref().map(|it| it.error_class.as_str());
        tracing::debug!(
            job = job.name,
            class,
            missing = ending.missing.len(),
            "judged an attempt"
        );
        match (&outcome.end, &failure) {
            (End::OutOfMemory, _) => self.learn_of_kill(attempt)?,
            (_, Some(_)) => {}
            (_, None) => {
                self.estimator.learn(attempt.estimate, ending.measured())?;
                meter.done(&shard.event_ids);
            }
        }
        self.end(index, ending)?;
        match failure {
            Some(Failure { error_class, cause })
                if error_class == GPU_UNUSABLE && attempt.device == Device::Gpu =>
            {
                let log = self.record().log.clone();
                Err(Error::GpuUnusable { cause, log })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn end(&self, index: usize, ending: Ending) -> Result<()> {
        if let Some(Failure { error_class, cause }) = &ending.failure {
            let note = format!("shard {} failed, {error_class}: {cause}", index + 1);
            self.progress().note(note);
        }
        self.update_shard(index, |shard| {
            if let Some(last) = shard.attempts.last_mut() {
                last.ending = Some(ending);
            }
        })?;
        self.append_to_log(index)
    }

    /// Decides how an attempt ended. An exit code can fail it, but only the output can pass it.
    async fn judge(&self, shard: &Shard, job: &Job, outcome: &Outcome) -> Result<Ending> {
        let skill = self.launcher.skill;
        let sections = skill.patterns.read(&job.log)?;
        let logged = sections.iter().find_map(|it| Some(it.error.clone()?.0));
        let failure = |class, cause: String| Some(Failure::new(class, cause));
        let own_peak = sections.iter().find_map(|section| section.host_peak_mib);
        let mut ending = Ending {
            seconds: outcome.wall_time.as_secs_f64(),
            peak_memory: own_peak.map(amount::bytes).or(outcome.peak_memory),
            gpu_peak_mib: sections.iter().find_map(|section| section.gpu_peak_mib),
            missing: shard.event_ids.clone(),
            place: (sections.iter()).find_map(|it| Place::of(&job.log, it.error.as_ref()?.1)),
            ..Ending::default()
        };
        let output = helper::product(&job.log.with_file_name(WORK), &skill.manifest.output.name);
        ending.failure = match (&outcome.end, output) {
            (End::Cancelled | End::TimedOut, _) => return Err(Error::Cancelled),
            (End::CouldNotStart(reason), _) => {
                return Err(Error::Start {
                    program: skill.name().to_owned(),
                    reason: reason.clone(),
                });
            }
            (End::OutOfMemory, _) => {
                let limit = job.limits.memory.map(|it| format!(", at a limit of {it}"));
                let limit = limit.unwrap_or_default();
                failure(
                    OUT_OF_MEMORY,
                    format!("it was killed for lack of memory{limit}"),
                )
            }
            (End::Exited(0), None) => logged.or(failure(
                INCOMPLETE,
                "it exited with 0, and wrote no output".into(),
            )),
            (End::Exited(0), Some(path)) => {
                let found = if let Some(extractor) = &skill.manifest.completion {
                    let (name, events) =
                        (format!("{}/completion", job.name), self.events_of(shard));
                    let (script, output) = (&extractor.helper, Some(&*path));
                    let found = self
                        .launcher
                        .completed(&name, script, &job.log, output, &events);
                    let found = found.await;
                    self.launcher.remove(&name).await?;
                    found
                } else {
                    Ok(sections.iter().flat_map(|it| &it.events).copied().collect())
                };
                match found {
                    Err(error @ Error::Helper { .. }) => failure(INCOMPLETE, error.to_string()),
                    found => {
                        ending.missing =
                            Completion::of(shard.event_ids.iter().copied(), found?).missing;
                        ending.output = Some(Source::take(&path)?);
                        let cause = format!(
                            "it exited with 0, and events are missing: {}",
                            ranges(&ending.missing)
                        );
                        logged
                            .or(failure(INCOMPLETE, cause))
                            .filter(|_| !ending.missing.is_empty())
                    }
                }
            }
            (End::Exited(code), _) => {
                let last = log::last_line(&job.log).map(|line| format!(": {line}"));
                logged.or(failure(
                    UNKNOWN,
                    format!("it exited with {code}{}", last.unwrap_or_default()),
                ))
            }
        };
        Ok(ending)
    }

    /// Records that a killed job needed more than its limit. How much more is not known.
    pub(super) fn learn_of_kill(&self, attempt: &Attempt) -> Result<()> {
        let at_least = attempt
            .memory_limit
            .map_or(0.0, |limit| amount::mib(limit) * MARGIN);
        if at_least <= attempt.estimate.host_memory_mib {
            return Ok(());
        }
        let measured = Need {
            host_memory_mib: at_least,
            ..Need::default()
        };
        self.estimator.learn(attempt.estimate, measured)
    }
}

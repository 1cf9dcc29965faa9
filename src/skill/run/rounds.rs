//! Runs the shards that are not done, as many at once as fit, and then again those worth a retry.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use futures_util::future::join_all;

use super::Run;
use crate::skill::amount;
use crate::skill::budget::{Budget, Share};
use crate::skill::config::Config;
use crate::skill::error::Result;
use crate::skill::estimate::{Need, Needs};
use crate::skill::log::{LOST, OUT_OF_MEMORY, TIMED_OUT};
use crate::skill::meter::Meter;
use crate::skill::record::Shard;
use crate::skill::rules::{self, Change, Rule};

impl Run<'_> {
    pub(super) async fn rounds(&self, retries: usize) -> Result<()> {
        let activity = self.progress().start(self.activity);
        let sources = self.record().sources.clone();
        let result = tokio::select! {
            result = self.run_and_retry(retries) => result,
            never = self.source_watch.keep(&sources, self.progress()) => match never {},
        };
        let total = self.record().shards.len();
        let done = total - self.pending().len();
        activity.finish(
            result.is_ok() && done == total,
            format!("shards done: {done} of {total}"),
        );
        result
    }

    fn pending(&self) -> Vec<usize> {
        let record = self.record();
        (0..record.shards.len())
            .filter(|&index| !record.shards[index].is_done())
            .collect()
    }

    async fn run_and_retry(&self, retries: usize) -> Result<()> {
        let progress = self.progress();
        let mut pending = self.pending();
        if let kept @ 1.. = self.record().shards.len() - pending.len() {
            progress.note(format!("shards kept from before: {kept}"));
        }
        let mut most = usize::MAX;
        for retries_left in (0..=retries).rev() {
            if pending.is_empty() {
                break;
            }
            let asked = &self.budget.asked;
            let portion = match &asked.slurm {
                Some(options) => self.round_on_slurm(&pending, options).await?,
                None => self.round(&pending, most).await?,
            };
            let can_ask_for_more =
                asked.slurm.is_some() && portion.memory_each < self.budget.memory;
            let failed = std::mem::take(&mut pending)
                .into_iter()
                .filter(|_| retries_left > 0);
            for index in failed {
                let shard = self.shard(index);
                let Some(failure) = shard.ending().and_then(|ending| ending.failure.as_ref())
                else {
                    continue;
                };
                let number = index + 1;
                let remedy = self.remedy(&shard, &failure.error_class)?;
                let (class, obstacle) = (&failure.error_class, remedy.as_ref().err());
                tracing::debug!(
                    number,
                    class,
                    retries_left,
                    obstacle,
                    "looked for a retry rule"
                );
                match remedy {
                    Ok(changes) => {
                        let words: Vec<_> = changes.iter().map(ToString::to_string).collect();
                        progress.note(format!("retrying shard {number} with {}", words.join(", ")));
                        self.update_shard(index, |shard| shard.changes.extend(changes))?;
                    }
                    Err(_) if failure.error_class == OUT_OF_MEMORY && portion.at_once > 1 => {
                        progress.note(format!(
                            "retrying shard {number} alone, with all of the memory"
                        ));
                        most = 1;
                    }
                    Err(_) if failure.error_class == OUT_OF_MEMORY && can_ask_for_more => {
                        progress.note(format!("retrying shard {number} with more memory"));
                    }
                    // Slurm has had it again already.
                    Err(_) if [LOST, TIMED_OUT].contains(&&*failure.error_class) => continue,
                    Err(obstacle) => {
                        progress.note(format!("shard {number} is not retried: {obstacle}"));
                        continue;
                    }
                }
                pending.push(index);
            }
        }
        Ok(())
    }

    /// How the budget is divided among these shards, and what each of them needs.
    pub(super) fn allot(
        &self,
        budget: &Budget,
        shards: &[usize],
        most: usize,
    ) -> Result<(Share, Vec<Needs>)> {
        let skill = self.launcher.skill;
        let mut needs = Vec::new();
        let portion = budget.share(skill, shards.len().min(most), |threads| {
            needs = shards
                .iter()
                .map(|&index| self.needs(&self.shard(index), threads))
                .collect::<Result<_>>()?;
            let peaks = needs.iter().map(|needs| needs.together(skill));
            Ok(self
                .estimator
                .refine(peaks.fold(Need::default(), Need::max)))
        })?;
        Ok((portion, needs))
    }

    pub(super) fn meter(&self, needs: &[Needs], at_once: usize) -> Meter {
        let each = needs.iter().flat_map(|needs| &needs.0);
        let left: BTreeMap<_, _> = each
            .map(|(id, need)| (*id, need.seconds.max(1e-6)))
            .collect();
        let shards = needs
            .iter()
            .map(|needs| needs.together(self.launcher.skill));
        let forecast: f64 = shards.map(|need| self.estimator.refine(need).seconds).sum();
        Meter::new(
            self.progress(),
            self.activity,
            self.events.len(),
            left,
            forecast / amount::of(at_once),
        )
    }

    pub(super) fn warn_of_shortfall(&self, budget: &Budget, needs: &[Needs]) {
        let all = Needs(needs.iter().flat_map(|needs| &needs.0).copied().collect());
        let need = self.estimator.refine(all.together(self.launcher.skill));
        if let Some(shortfall) = budget.shortfall(need) {
            let warning = format!("event {} needs {shortfall}", all.heaviest());
            self.progress().warn(warning);
        }
    }

    /// Gives each of these shards one attempt.
    async fn round(&self, pending: &[usize], most: usize) -> Result<Share> {
        let skill = self.launcher.skill;
        let (planned, needs) = self.allot(self.budget, pending, most)?;
        let meter = self.meter(&needs, planned.at_once);

        // The jobs of a killed run come first, since they hold their part of the machine already.
        let adopted = join_all(pending.iter().map(|&index| self.adopt(index, &meter))).await;
        let mut rest = Vec::new();
        for (index, was_adopted) in pending.iter().zip(adopted) {
            rest.extend((!was_adopted?).then_some(*index));
        }
        if rest.is_empty() {
            return Ok(planned);
        }
        // Only now is the memory free that those jobs held.
        let budget = self.budget.again(self.launcher);
        let (portion, needs) = self.allot(&budget, &rest, most)?;
        let estimates = needs.iter().map(|needs| needs.together(skill));
        let queue: VecDeque<_> = rest.into_iter().zip(estimates).collect();
        tracing::debug!(shards = queue.len(), ?portion, "starting a round");
        self.warn_of_shortfall(&budget, &needs);
        let queue = Mutex::new(queue);
        let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let next = || waiting().pop_front();
        let workers = (0..portion.at_once).map(async |worker| {
            while let Some((index, estimate)) = next() {
                let attempt = self.attempt(
                    index,
                    estimate,
                    portion,
                    self.budget.gpus.get(worker),
                    &meter,
                );
                // The other workers finish what they have begun, which a resume then keeps.
                attempt.await.inspect_err(|_| waiting().clear())?;
            }
            Ok(())
        });
        join_all(workers)
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(portion)
    }

    /// The run's configuration, with what retries have changed for this shard.
    pub(super) fn config_of(&self, shard: &Shard) -> Result<Config> {
        let mut config = self.config.clone();
        for Change { field, to, .. } in &shard.changes {
            config.set(field, to.clone())?;
        }
        Ok(config)
    }

    fn needs(&self, shard: &Shard, threads: usize) -> Result<Needs> {
        self.estimator
            .needs(self.events_of(shard), &self.config_of(shard)?, threads)
    }

    /// What to change after an error of this class, or why nothing can be.
    fn remedy(
        &self,
        shard: &Shard,
        class: &str,
    ) -> Result<std::result::Result<Vec<Change>, String>> {
        let skill = self.launcher.skill;
        let mut config = self.config_of(shard)?;
        let before = config.batch(skill)?;
        let mut changes = match rules::apply_all(&skill.rules, class, &mut config.value) {
            Ok(changes) => changes,
            obstacle => return Ok(obstacle),
        };
        let after = config.batch(skill)?;
        let has_shrunk = class.ends_with(OUT_OF_MEMORY) && after < before;
        let (Some(field), true) = (&skill.manifest.config.batch, has_shrunk) else {
            return Ok(Ok(changes));
        };
        // There may be just one retry, so it is not spent on a size that is known to be too large.
        let threads = shard.attempts.last().map_or(1, |last| last.threads);
        let (mut shrunk, budget) = (config.clone(), self.budget.again(self.launcher));
        let sizes = skill.manifest.batch_sizes().into_iter();
        for size in sizes.filter(|size| Some(*size) < after) {
            let need = self
                .estimator
                .needs(self.events_of(shard), &shrunk, threads)?
                .together(skill);
            if budget.shortfall(self.estimator.refine(need)).is_none() {
                break;
            }
            tracing::debug!(
                size,
                "shrinking the batch further, since the estimate does not fit"
            );
            _ = field.set(&mut shrunk.value, size.into());
        }
        if let Ok(Some(further)) =
            Rule::set(field.clone(), shrunk.batch(skill)?.into()).apply(&mut config.value)
        {
            match changes.last_mut().filter(|last| last.field == *field) {
                Some(last) => last.to = further.to,
                None => changes.push(further),
            }
        }
        Ok(Ok(changes))
    }
}

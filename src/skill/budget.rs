//! What a command may use of the machine, and how that is divided among shards.

use std::num::NonZero;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::estimate::{Need, Needs};
use super::launcher::{self, Launcher};
use super::{Device, EventId, Skill, amount};
use crate::hardware::{self, Bytes, Hardware};
use crate::runner::slurm::{self, Size};
use crate::runner::{Gpu, Gpus, ImageId};

/// An estimate fits if the limit is this many times as large.
pub const MARGIN: f64 = 1.25;

/// The length that shards are cut to, which is about the most work that a crash may cost one.
const SHARD_SECONDS: f64 = 600.0;

/// What a Slurm task gets beyond the margin, since a kill costs it another wait in the queue.
const HEADROOM_MIB: f64 = 128.0;

/// What the user allows. Whatever is not given is what the machine has.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub cpus: Option<NonZero<usize>>,
    /// For all shards together.
    pub memory: Option<Bytes>,
    pub gpus: Gpus,
    pub shards: Option<NonZero<usize>>,
    /// With these, each shard is a Slurm task, and the other limits are for one task.
    pub slurm: Option<slurm::Options>,
}

/// What a command gets: the user's limits, within what the machine has.
#[derive(Clone)]
pub struct Budget {
    pub hardware: Hardware,
    pub asked: Resources,
    pub cpus: usize,
    pub memory: Bytes,
    pub gpus: Vec<Gpu>,
    /// The package's own image, for the device.
    pub image: ImageId,
    /// With Slurm, the most that a task could have.
    pub node: Option<Size>,
}

/// What each of the shards that run together gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub at_once: usize,
    pub threads: usize,
    pub memory_each: Bytes,
}

impl Budget {
    pub async fn of(launcher: &Launcher<'_>, asked: &Resources) -> Result<Self> {
        let (skill, runner) = (launcher.skill, &launcher.runner);
        let (manifest, hardware) = (&skill.manifest, hardware::probe(&launcher.scratch));
        let mut gpus = Vec::new();
        let wants_gpu = if let Some(options) = &asked.slurm {
            let may_use_one = manifest.images.gpu.is_some() || asked.gpus.insists();
            options.wants_gpu(&asked.gpus)? && may_use_one
                || manifest.needs_gpu && asked.gpus != Gpus::None
        } else if manifest.images.gpu.is_some() {
            // With the small image, so that the large one is built only if it will be used.
            gpus = runner.usable_gpus(&asked.gpus, &launcher.image).await?;
            !gpus.is_empty()
        } else {
            asked.gpus.insists()
        };
        let image = match (wants_gpu, &manifest.images.gpu) {
            (true, Some(_)) => launcher::image(runner, skill, Device::Gpu).await?,
            (true, None) => return Err(skill.lacks("image for GPUs", "leave --gpus out")),
            (false, _) if manifest.needs_gpu => {
                let problem = format!(
                    "the skill {} needs a GPU, and none is to be used",
                    skill.name()
                );
                return Err(Error::refused(problem, "`--gpus all` says why none can be"));
            }
            (false, _) => launcher.image.clone(),
        };
        let (cpus, memory, node) = if let Some(options) = &asked.slurm {
            let mut node = slurm::largest_node(options).await?;
            node.has_gpu = wants_gpu;
            let cpus = asked.cpus.map_or(1, NonZero::get);
            node.holds(cpus)?;
            let most = node.memory.unwrap_or(hardware.memory);
            let most = Bytes(most.0.saturating_sub(Size::OVERHEAD.0));
            (cpus, asked.memory.unwrap_or(most), Some(node))
        } else {
            let cpus = asked.cpus.map_or(hardware.cpus, NonZero::get);
            let memory = asked.memory.unwrap_or(hardware.free_memory);
            if cpus > hardware.cpus || memory > hardware.memory {
                let Hardware { cpus, memory, .. } = hardware;
                let warning = format!("only {cpus} CPUs and {memory} can be used here");
                launcher.context.progress.warn(warning);
            }
            (cpus.min(hardware.cpus), memory.min(hardware.memory), None)
        };
        tracing::debug!(cpus, %memory, wants_gpu, on_slurm = node.is_some(), "chose a budget");
        Ok(Self {
            hardware,
            asked: asked.clone(),
            cpus,
            memory,
            gpus,
            image,
            node,
        })
    }

    /// The same CPUs and GPUs, with the memory that is free now.
    pub fn again(&self, launcher: &Launcher) -> Self {
        let mut budget = self.clone();
        budget.hardware = hardware::probe(&launcher.scratch);
        if self.asked.memory.is_none() && self.node.is_none() {
            budget.memory = budget.hardware.free_memory;
        }
        for gpu in &mut budget.gpus {
            let mut cards = budget.hardware.cards.gpus.iter();
            if let Some(card) = cards.find(|card| card.uuid == gpu.card.uuid) {
                gpu.card = card.clone();
            }
        }
        budget
    }

    pub fn device(&self) -> Device {
        if self.gpus.is_empty() && self.node.is_none_or(|node| !node.has_gpu) {
            Device::Cpu
        } else {
            Device::Gpu
        }
    }

    /// The least free memory of any GPU, since a shard may land on any of them.
    pub fn gpu_memory(&self) -> Option<Bytes> {
        self.gpus.iter().map(|gpu| gpu.card.free_memory).min()
    }

    /// Why a shard would not fit even if it ran alone.
    pub fn shortfall(&self, need: Need) -> Option<String> {
        let limits = [
            ("memory", need.host_memory_mib, Some(self.memory)),
            ("GPU memory", need.gpu_memory_mib, self.gpu_memory()),
        ];
        limits.into_iter().find_map(|(kind, need, limit)| {
            let limit = limit.filter(|limit| need * MARGIN > amount::mib(*limit))?;
            let (need, safe) = (amount::bytes(need), amount::bytes(need * MARGIN));
            Some(format!(
                "about {need} of {kind} ({safe} with a margin), and the limit is {limit}"
            ))
        })
    }

    /// Runs as many of `shards` at once as fit. `peak` says what one needs with so many threads.
    pub fn share(
        &self,
        skill: &Skill,
        shards: usize,
        mut peak: impl FnMut(usize) -> Result<Need>,
    ) -> Result<Share> {
        let places = if self.gpus.is_empty() {
            self.cpus
        } else {
            self.gpus.len()
        };
        let most_threads = skill.manifest.max_threads.map_or(usize::MAX, NonZero::get);
        if self.node.is_some() {
            let threads = self.cpus.min(most_threads);
            let ample = amount::bytes(peak(threads)?.host_memory_mib * MARGIN + HEADROOM_MIB);
            return Ok(Share {
                at_once: 1,
                threads,
                memory_each: self.asked.memory.unwrap_or(ample.min(self.memory)),
            });
        }
        let mut at_once = shards.clamp(1, places);
        loop {
            let threads = (self.cpus / at_once).clamp(1, most_threads);
            let fitting =
                amount::count(amount::mib(self.memory) / (peak(threads)?.host_memory_mib * MARGIN))
                    .max(1);
            if fitting >= at_once {
                return Ok(Share {
                    at_once,
                    threads,
                    memory_each: Bytes(self.memory.0 / at_once as u64),
                });
            }
            at_once = fitting;
        }
    }

    /// Cuts the events into shards, given how many could run at once.
    pub fn split(&self, skill: &Skill, needs: &Needs, at_once: usize) -> Result<Vec<Vec<EventId>>> {
        let seconds: f64 = needs.0.iter().map(|(_, need)| need.seconds).sum();
        let startup = skill.manifest.estimation.startup_seconds;
        let count = match (
            self.asked.shards.map(NonZero::get),
            &skill.manifest.output.helper,
        ) {
            (Some(2..), None) => {
                return Err(skill.lacks("merger, so a run is one shard", "leave --shards out"));
            }
            (_, None) => 1,
            (Some(count), _) => count,
            (None, _) if self.gpus.is_empty() && seconds < startup * amount::of(at_once) => {
                amount::count(seconds / startup)
            }
            (None, _) => {
                let rounds = seconds / amount::of(at_once) / SHARD_SECONDS.max(20.0 * startup);
                at_once.saturating_mul(amount::count(rounds.ceil()).max(1))
            }
        };
        tracing::debug!(count = count.max(1), asked = ?self.asked.shards, seconds, startup, "chose a number of shards");
        Ok(split(needs, count))
    }
}

/// Cuts the events into runs that take about equally long. Neighbours stay together, so that
/// merging keeps the order.
fn split(needs: &Needs, count: usize) -> Vec<Vec<EventId>> {
    let weight = |(_, need): &(EventId, Need)| need.seconds.max(1e-6);
    let mut rest = needs.0.as_slice();
    let mut left: f64 = rest.iter().map(weight).sum();
    let cut = |shards_left: usize| {
        let target = left / amount::of(shards_left);
        let (mut length, mut sum) = (0, 0.0);
        while length + shards_left <= rest.len()
            && (length == 0 || shards_left == 1 || sum + weight(&rest[length]) / 2.0 <= target)
        {
            sum += weight(&rest[length]);
            length += 1;
        }
        let shard;
        (shard, rest) = rest.split_at(length);
        left -= sum;
        shard.iter().map(|(id, _)| *id).collect()
    };
    (1..=count.max(1).min(needs.0.len()))
        .rev()
        .map(cut)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(seconds: &[f64]) -> Needs {
        let need = |&seconds| Need {
            seconds,
            ..Need::default()
        };
        Needs((0..).zip(seconds.iter().map(need)).collect())
    }

    #[test]
    fn shards_are_balanced_by_time() {
        assert_eq!(
            split(&needs(&[9.0, 3.0, 3.0, 3.0]), 2),
            [vec![0], vec![1, 2, 3]]
        );
        assert_eq!(split(&needs(&[0.0; 4]), 2), [[0, 1], [2, 3]]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn every_event_is_in_one_shard_and_no_shard_is_empty(
            seconds in proptest::collection::vec(0.0..100.0, 1..40),
            count in 0..50usize,
        ) {
            let shards = split(&needs(&seconds), count);
            assert_eq!(shards.len(), count.clamp(1, seconds.len()));
            assert!(shards.iter().all(|shard| !shard.is_empty()));
            assert_eq!(shards.concat(), (0..).take(seconds.len()).collect::<Vec<_>>());
        }
    }
}

//! What events need, by the skill's formulas, and by how those compared with earlier jobs.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::error::Result;
use super::events::Event;
use super::launcher::Launcher;
use super::probe::Survey;
use super::template::Formula;
use super::{Device, EventId, Skill};
use crate::files::{self, Digest, Versioned};

const MOST_SAMPLES: usize = 200;
/// The least time between two writes of the samples, since shards may end by the hundred.
const SAVE_PAUSE: Duration = Duration::from_secs(10);
/// How many of the most similar jobs correct an estimate.
const NEIGHBOURS: usize = 3;
/// The largest factor between two jobs' estimates at which they count as similar.
const SIMILAR: f64 = 2.0;
/// How many events have their variables in memory at once.
const AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub host_memory_mib: f64,
    pub gpu_memory_mib: f64,
    pub seconds: f64,
}

/// What the formulas say of some events, in the events' order.
pub struct Needs(pub Vec<(EventId, Need)>);

/// A finished job. A measurement that is missing is zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// The digest of the skill, the image and the device.
    setup: Digest,
    estimated: Need,
    measured: Need,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Measurements {
    pub samples: Vec<Sample>,
}

impl Versioned for Measurements {
    const VERSION: u64 = 1;
}

pub struct Estimator<'a> {
    skill: &'a Skill,
    survey: &'a Survey,
    device: Device,
    setup: Digest,
    path: PathBuf,
    learnt: Mutex<Learnt>,
}

/// The samples that an estimator knows.
struct Learnt {
    samples: Vec<Sample>,
    /// How many of the last are not in the file yet.
    unsaved: usize,
    saved: Option<Instant>,
}

impl Needs {
    /// What one shard needs for them all.
    pub fn together(&self, skill: &Skill) -> Need {
        let start = Need {
            seconds: skill.manifest.estimation.startup_seconds,
            ..Need::default()
        };
        self.0.iter().fold(start, |sum, (_, need)| Need {
            seconds: sum.seconds + need.seconds,
            ..sum.max(*need)
        })
    }

    /// The first event that needs most of the device's memory.
    pub fn heaviest(&self) -> EventId {
        let order = |a: &Need, b: &Need| {
            (b.gpu_memory_mib.total_cmp(&a.gpu_memory_mib))
                .then(b.host_memory_mib.total_cmp(&a.host_memory_mib))
        };
        self.0
            .iter()
            .min_by(|(_, a), (_, b)| order(a, b))
            .map_or(0, |(id, _)| *id)
    }
}

impl Need {
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self {
            host_memory_mib: self.host_memory_mib.max(other.host_memory_mib),
            gpu_memory_mib: self.gpu_memory_mib.max(other.gpu_memory_mib),
            seconds: self.seconds.max(other.seconds),
        }
    }
}

impl<'a> Estimator<'a> {
    pub fn new(launcher: &Launcher<'a>, survey: &'a Survey, device: Device) -> Self {
        let skill = launcher.skill;
        let path = launcher.context.workspace.report(skill, "measurements");
        let learnt = Learnt {
            samples: load(&path),
            unsaved: 0,
            saved: None,
        };
        Self {
            skill,
            survey,
            device,
            setup: Digest::of([
                &skill.digest.to_string(),
                &launcher.image.to_string(),
                device.name(),
            ]),
            path,
            learnt: learnt.into(),
        }
    }

    /// Evaluates the formulas. A batch size that was not probed takes the next larger one's
    /// numbers.
    pub fn needs<'e>(
        &self,
        events: impl IntoIterator<Item = &'e Event>,
        config: &Config,
        threads: usize,
    ) -> Result<Needs> {
        let (skill, survey, device) = (self.skill, self.survey, self.device);
        let batch = config.batch(skill)?;
        let column = survey
            .batch_sizes
            .iter()
            .rposition(|size| Some(*size) >= batch)
            .unwrap_or(0);
        let parameters = Value::from(Serde(&skill.manifest.estimation.parameters));
        let (config, input) = (
            Value::from(Serde(&config.value)),
            Value::from(Serde(&survey.extra)),
        );
        let events: Vec<_> = events.into_iter().collect();
        let shard_size: f64 = events
            .iter()
            .filter_map(|event| event.size_metric.as_f64())
            .sum();
        let variables = |event: &&Event| {
            let at_batch = event
                .per_batch
                .iter()
                .filter_map(|(name, values)| Some((name.as_str(), *values.get(column)?)));
            context! {
                event => context! {
                    event_id => event.id,
                    size_metric => Serde(&event.size_metric),
                    extra => Serde(&event.extra),
                    per_batch => Value::from_pairs(at_batch),
                },
                batch, threads, shard_size,
                device => device.name(),
                parameters => parameters.clone(),
                config => config.clone(),
                input => input.clone(),
            }
        };
        let mut needs = Vec::with_capacity(events.len());
        for some in events.chunks(AT_ONCE) {
            let each: Vec<_> = some.iter().map(variables).collect();
            needs.extend(self.evaluate(some, &each)?);
        }
        Ok(Needs(needs))
    }

    fn evaluate(&self, events: &[&Event], each: &[Value]) -> Result<Vec<(EventId, Need)>> {
        let start = |key: &'static str, formula: &Formula| {
            let mut next = formula.amounts(each.to_vec());
            move |id: EventId| {
                let place = || format!("{key}, for event {id}");
                next().map_err(|problem| self.skill.broken(&place(), &problem))
            }
        };
        let formulas = &self.skill.formulas;
        let mut host_memory = start("host_memory_mib", &formulas.host_memory);
        let mut gpu_memory = (formulas.gpu_memory.as_ref())
            .filter(|_| self.device == Device::Gpu)
            .map(|formula| start("gpu_memory_mib", formula));
        let mut seconds = start("seconds", &formulas.seconds);
        let need = |&&Event { id, .. }: &&Event| {
            let need = Need {
                host_memory_mib: host_memory(id)?,
                gpu_memory_mib: gpu_memory.as_mut().map_or(Ok(0.0), |next| next(id))?,
                seconds: seconds(id)?,
            };
            Ok((id, need))
        };
        events.iter().map(need).collect()
    }

    /// Corrects what the formulas say by what was measured in this workspace.
    pub fn refine(&self, need: Need) -> Need {
        let learnt = self.learnt();
        let pairs = |part: fn(&Need) -> f64| {
            (learnt.samples.iter())
                .filter(|sample| sample.setup == self.setup)
                .map(move |it| (part(&it.estimated), part(&it.measured)))
        };
        Need {
            host_memory_mib: corrected(need.host_memory_mib, pairs(|need| need.host_memory_mib)),
            gpu_memory_mib: corrected(need.gpu_memory_mib, pairs(|need| need.gpu_memory_mib)),
            seconds: corrected(need.seconds, pairs(|need| need.seconds)),
        }
    }

    /// Takes in a finished job. The latest ones are stored only by [`Self::save`].
    pub fn learn(&self, estimated: Need, measured: Need) -> Result<()> {
        let mut learnt = self.learnt();
        learnt.samples.push(Sample {
            setup: self.setup,
            estimated,
            measured,
        });
        learnt.unsaved += 1;
        let is_due = learnt.saved.is_none_or(|it| it.elapsed() > SAVE_PAUSE);
        drop(learnt);
        if is_due { self.save() } else { Ok(()) }
    }

    /// Adds what was learnt to the file, in which a `test` beside this run may have written too.
    pub fn save(&self) -> Result<()> {
        let mut learnt = self.learnt();
        if learnt.unsaved == 0 {
            return Ok(());
        }
        let mut samples = load(&self.path);
        samples.extend_from_slice(&learnt.samples[learnt.samples.len() - learnt.unsaved..]);
        samples.drain(..samples.len().saturating_sub(MOST_SAMPLES));
        *learnt = Learnt {
            samples: samples.clone(),
            unsaved: 0,
            saved: Some(Instant::now()),
        };
        match files::save(&self.path, &Measurements { samples }) {
            Err(crate::files::Error::Newer { .. }) => Ok(()),
            saved => Ok(saved?),
        }
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The samples so far, or none if the file cannot be read: estimates work without them.
fn load(path: &Path) -> Vec<Sample> {
    let stored = files::load::<Measurements>(path).ok().flatten();
    stored.unwrap_or_default().samples
}

/// Scales an estimate by the worst ratio among the most similar `(estimated, measured)` pairs.
///
/// A job of quite another size says little about this one, so it adds only what it was short by.
fn corrected(estimate: f64, pairs: impl DoubleEndedIterator<Item = (f64, f64)>) -> f64 {
    let distance = |(estimated, _): &(f64, f64)| (estimated / estimate).ln().abs();
    let mut pairs: Vec<_> = pairs
        .rev()
        .filter(|(estimated, measured)| *estimated > 0.0 && *measured > 0.0)
        .collect();
    pairs.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
    pairs.truncate(NEIGHBOURS);
    let similar = pairs.iter().filter(|pair| distance(pair) <= SIMILAR.ln());
    let scaled = similar
        .map(|(estimated, measured)| estimate * measured / estimated)
        .reduce(f64::max);
    scaled.unwrap_or_else(|| match pairs.first() {
        Some((estimated, measured)) => {
            estimate + (measured - estimated).max(0.0) * (estimate / estimated).min(1.0)
        }
        None => estimate,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_similar_job_lowers_an_estimate() {
        let of =
            |estimate, pairs: &[(f64, f64)]| corrected(estimate, pairs.iter().copied()).to_string();
        assert_eq!(of(1000.0, &[]), "1000");
        assert_eq!(of(1000.0, &[(800.0, 400.0), (1000.0, 0.0)]), "500");
        assert_eq!(of(1000.0, &[(800.0, 400.0), (1000.0, 1200.0)]), "1200");
        assert_eq!(of(1000.0, &[(100.0, 50.0)]), "1000");
        assert_eq!(of(1000.0, &[(100.0, 300.0)]), "1200");
        assert_eq!(of(100.0, &[(1000.0, 1500.0)]), "150");
        assert_eq!(of(0.0, &[(1000.0, 1500.0)]), "0");
    }
}

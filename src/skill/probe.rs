//! Asks the skill's probe what an input holds, and keeps the answer for the next command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::Config;
use super::error::{Error, Result};
use super::helper::REPLY;
use super::station::Station;
use super::{EventId, Skill, events, ranges, workspace};
use crate::files::{self, At, Digest, tree};
use crate::text::one_line;

const MESSAGE_WIDTH: usize = 600;
const MOST_MESSAGES: usize = 30;

/// What may lie in a directory that a job is shown, and decides no result.
pub const NOT_READ: &[&str] = &[
    tree::STATE_DIR,
    ".git",
    "__pycache__",
    ".ruff_cache",
    ".venv",
    "venv",
];

/// Reason → the events that the probe leaves out for it.
pub type Skipped = BTreeMap<String, Vec<EventId>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    #[serde(rename = "event_id", deserialize_with = "events::replied")]
    pub id: EventId,
    pub size_metric: serde_json::Number,
    #[serde(default = "nothing")]
    pub extra: Value,
    #[serde(default, skip_serializing)]
    pub per_batch: BTreeMap<String, Vec<f64>>,
    #[serde(default, skip_serializing)]
    pub skip: Option<String>,
}

#[derive(Deserialize)]
struct Findings {
    #[serde(default)]
    events: Vec<Event>,
    #[serde(default)]
    errors: Vec<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default = "nothing")]
    extra: Value,
}

impl Event {
    /// An event of which only the id is known.
    pub fn bare(id: EventId) -> Self {
        Self {
            id,
            size_metric: 0.into(),
            extra: nothing(),
            per_batch: BTreeMap::new(),
            skip: None,
        }
    }
}

fn nothing() -> Value {
    json!({})
}

/// A file or a directory that a job reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    pub digest: Digest,
}

/// Everything outside the skill and the configuration that decides a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    pub input: Source,
    /// Those of the path fields, in order.
    pub files: Vec<Source>,
    pub upstream: Option<Source>,
    pub upstream_commit: Option<String>,
}

pub struct Survey {
    pub sources: Sources,
    /// The events to run, in the input's order. There is at least one.
    pub events: Vec<Event>,
    pub skipped: Skipped,
    pub warnings: Vec<String>,
    pub extra: Value,
    /// What the lists in `per_batch` stand for, largest first.
    pub batch_sizes: Vec<u32>,
}

impl Source {
    pub fn is_intact(&self) -> bool {
        Self::take(&self.path).is_ok_and(|now| now == *self)
    }

    fn take(path: &Path) -> Result<Self> {
        let digest = if path.is_dir() {
            tree::digest(path, NOT_READ)?
        } else {
            Digest::of_file(&readable(path)?)?
        };
        Ok(Self {
            path: path.to_owned(),
            digest,
        })
    }
}

impl Sources {
    pub fn all(&self) -> impl Iterator<Item = &Source> {
        [&self.input]
            .into_iter()
            .chain(&self.files)
            .chain(&self.upstream)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.all().map(|source| source.digest))
    }
}

/// The absolute path of something that can be mounted, and read more than once.
pub fn readable(path: &Path) -> Result<PathBuf> {
    let kind = fs::metadata(path).at("read", path)?;
    if !kind.is_file() && !kind.is_dir() {
        return Err(Error::unusable(
            path,
            "it is neither a regular file nor a directory",
        ));
    }
    workspace::absolute(path)
}

/// The sizes that a plan chooses among, largest first.
pub fn candidates(skill: &Skill) -> Vec<u32> {
    let sizes = skill.manifest.estimation.batch_sizes.iter();
    let sizes: BTreeSet<u32> = sizes.map(|size| size.get()).collect();
    sizes.into_iter().rev().collect()
}

impl Station<'_> {
    pub async fn survey(&self, input: &Path, config: &Config) -> Result<Survey> {
        let activity = self.context.progress.start("probe");
        let survey = self.take_survey(input, config).await;
        let found = survey
            .as_ref()
            .map(|survey| format!("events to run: {}", survey.events.len()));
        activity.finish(survey.is_ok(), found.unwrap_or_default());
        for warning in survey.iter().flat_map(|survey| &survey.warnings) {
            self.context.progress.warn(warning);
        }
        survey
    }

    async fn take_survey(&self, input: &Path, config: &Config) -> Result<Survey> {
        let skill = self.skill;
        let wanted = config.events(skill)?;
        let mut batch_sizes = candidates(skill);
        batch_sizes.extend(config.batch(skill)?);
        batch_sizes.sort_unstable_by(|a, b| b.cmp(a));
        batch_sizes.dedup();
        let sources = Sources {
            input: Source::take(input)?,
            files: config
                .paths(skill)?
                .iter()
                .map(|path| Source::take(path))
                .collect::<Result<_>>()?,
            upstream: self
                .upstream
                .as_ref()
                .map(|checkout| Source::take(&checkout.path))
                .transpose()?,
            upstream_commit: self
                .upstream
                .as_ref()
                .and_then(|checkout| checkout.commit.clone()),
        };
        let findings = self.findings(&sources, config, &batch_sizes).await?;
        let refuse = |problems| Error::Input {
            input: input.to_owned(),
            problems,
        };
        let located = |messages: &[String]| -> Vec<_> {
            let lines = shown(messages);
            lines.iter().map(|line| config.located(line)).collect()
        };
        let mut warnings = located(&findings.warnings);
        if !findings.errors.is_empty() {
            for warning in warnings {
                self.context.progress.warn(warning);
            }
            return Err(refuse(located(&findings.errors)));
        }

        let mut events = findings.events;
        if let Some(mut wanted) = wanted {
            events.retain(|event| wanted.remove(&event.id));
            if !wanted.is_empty() {
                let (field, absent) = (
                    &skill.manifest.config.events,
                    ranges(&Vec::from_iter(wanted)),
                );
                return Err(refuse(located(&[format!(
                    "`{field}` names events that it does not have: {absent}"
                )])));
            }
        }
        let mut skipped = BTreeMap::<_, Vec<_>>::new();
        let is_skipped = |event: &mut Event| event.skip.as_ref().is_some_and(|it| !it.is_empty());
        for event in events.extract_if(.., is_skipped) {
            let reason = one_line(&event.skip.unwrap_or_default(), MESSAGE_WIDTH);
            skipped.entry(reason).or_default().push(event.id);
        }
        let omissions = skipped
            .iter()
            .map(|(reason, ids)| format!("events left out: {} ({reason})", ranges(ids)));
        let omissions = shown(&omissions.collect::<Vec<_>>());
        if events.is_empty() {
            return Err(refuse(
                [vec!["it has no event to run".into()], omissions].concat(),
            ));
        }
        warnings.extend(omissions);
        Ok(Survey {
            sources,
            events,
            skipped,
            warnings,
            extra: findings.extra,
            batch_sizes,
        })
    }

    async fn findings(
        &self,
        sources: &Sources,
        config: &Config,
        batch_sizes: &[u32],
    ) -> Result<Findings> {
        // The reply covers every batch size, so the one that a plan went on to choose is no change.
        let mut question = config.value.clone();
        self.skill
            .manifest
            .config
            .batch
            .iter()
            .for_each(|field| field.erase(&mut question));
        let question = json!([
            self.skill.digest,
            self.image,
            sources.digest(),
            question,
            batch_sizes
        ]);
        let dir = self.scratch.with_file_name("probe");
        let kept = dir.join(Digest::of([question.to_string()]).to_string());
        if let Some(findings) = fs::read(&kept)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        {
            return Ok(findings);
        }

        let mut call = self.call("probe", "probe")?;
        let input = call.draft.show(&sources.input.path);
        let request =
            json!({"config": call.draft.show_config(config)?.value, "batch_sizes": batch_sizes});
        let reply = call
            .run(
                &self.skill.manifest.input.helper,
                Some(input),
                REPLY,
                &request,
            )
            .await?;
        let findings: Findings = reply.json()?;
        let mut seen = BTreeSet::new();
        for Event { id, per_batch, .. } in &findings.events {
            if !seen.insert(id) {
                return Err(reply.fault(format!("it lists event {id} twice")));
            }
            if per_batch
                .values()
                .any(|values| values.len() != batch_sizes.len())
            {
                return Err(reply.fault(format!(
                    "event {id} does not have one `per_batch` number for each batch size"
                )));
            }
        }
        // Only the latest is kept. Another command may be doing the same, and either may win.
        let _ = files::remove(&dir);
        let _ = files::write(&kept, reply.text()?);
        Ok(findings)
    }
}

fn shown(messages: &[String]) -> Vec<String> {
    let first = messages.iter().take(MOST_MESSAGES);
    let mut lines: Vec<_> = first.map(|text| one_line(text, MESSAGE_WIDTH)).collect();
    if let more @ 1.. = messages.len() - lines.len() {
        lines.push(format!("and {more} more"));
    }
    lines
}

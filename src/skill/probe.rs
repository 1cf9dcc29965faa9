//! Asks the skill's probe what an input holds, and keeps the answer for the next command.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::config::Config;
use super::error::{Error, Result};
use super::events::{Event, Skipped, ranges};
use super::helper::REPLY;
use super::launcher::Launcher;
use super::source::Sources;
use crate::files::{self, Digest, background};
use crate::text::one_line;

const MESSAGE_WIDTH: usize = 600;
const MOST_MESSAGES: usize = 30;

#[derive(Deserialize)]
struct Findings {
    #[serde(default)]
    events: Vec<Event>,
    #[serde(default)]
    errors: Vec<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default = "super::events::nothing")]
    extra: Value,
}

/// What the probe found in an input.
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

impl Launcher<'_> {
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
        let mut batch_sizes = skill.manifest.batch_sizes();
        batch_sizes.extend(config.batch(skill)?);
        batch_sizes.sort_unstable_by(|a, b| b.cmp(a));
        batch_sizes.dedup();
        let (own, files, upstream) = (
            input.to_owned(),
            config.paths(skill)?,
            self.upstream.clone(),
        );
        // An input may have many gigabytes, and Ctrl+C must not wait for its digest.
        let take = move || Sources::take(&own, &files, upstream);
        let sources = background::run(&self.context.cancel, take).await;
        let sources = sources.ok_or(Error::Cancelled)??;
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
                let (field, absent) = (&skill.manifest.config.events, Vec::from_iter(wanted));
                let absent = ranges(&absent);
                let problem = format!("`{field}` names events that it does not have: {absent}");
                return Err(refuse(located(&[problem])));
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

    /// The probe's reply, from the last command if that asked the same.
    async fn findings(
        &self,
        sources: &Sources,
        config: &Config,
        batch_sizes: &[u32],
    ) -> Result<Findings> {
        // The reply covers every batch size, so the one that a plan went on to choose is no change.
        let mut question = config.value.clone();
        if let Some(field) = &self.skill.manifest.config.batch {
            field.erase(&mut question);
        }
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
            tracing::debug!(reply = %kept.display(), "reusing the probe's reply: nothing has changed");
            return Ok(findings);
        }

        tracing::debug!(input = %sources.input.path.display(), "probing: no reply is kept for this");
        let mut call = self.call("probe", "probe")?;
        let input = call.builder.show(&sources.input.path);
        let request =
            json!({"config": call.builder.show_config(config)?.value, "batch_sizes": batch_sizes});
        let script = &self.skill.manifest.input.helper;
        let reply = call.run(script, Some(input), REPLY, &request).await?;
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

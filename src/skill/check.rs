//! `check`: which of the expected events an output really holds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::error::{Error, Result};
use super::events::{Event, Skipped};
use super::expected::Expected;
use super::launcher::Launcher;
use super::log::{Mark, Section};
use super::record::Record;
use super::{Context, EventId, Skill, paths};
use crate::files::{self, Digest};

/// Which events are done. Each list is in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Completion {
    pub expected: Vec<EventId>,
    pub completed: Vec<EventId>,
    pub missing: Vec<EventId>,
    /// Events of the input that were never to be run.
    pub skipped_events: Skipped,
    /// Whether `completed` was read from the output. If not, it is only what the log says.
    pub confirmed: bool,
}

impl std::fmt::Display for Completion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let expected = crate::text::count(self.expected.len(), "event");
        write!(f, "{} of {expected}", self.completed.len())?;
        if !self.missing.is_empty() {
            write!(f, "; missing: {}", super::ranges(&self.missing))?;
        } else if !self.confirmed {
            f.write_str(" by the log; no completion extractor has read the output")?;
        }
        for (reason, ids) in &self.skipped_events {
            let reason = crate::text::plain(reason);
            write!(f, "\nleft out: {} ({reason})", super::ranges(ids))?;
        }
        Ok(())
    }
}

impl Completion {
    pub fn state(&self) -> &'static str {
        match (self.missing.is_empty(), self.confirmed) {
            (true, true) => "complete",
            (true, false) => "unconfirmed",
            (false, _) => "incomplete",
        }
    }

    pub(super) fn of(
        expected: impl IntoIterator<Item = EventId>,
        found: impl IntoIterator<Item = EventId>,
    ) -> Self {
        let (expected, found) = (BTreeSet::from_iter(expected), BTreeSet::from_iter(found));
        let (completed, missing) = expected.iter().partition(|id| found.contains(id));
        Self {
            expected: expected.into_iter().collect(),
            completed,
            missing,
            ..Self::default()
        }
    }
}

/// Compares an output with the expected events. The log names whichever of them is not given.
pub async fn check(
    skill: &Skill,
    log: &Path,
    expected: Option<&Path>,
    output: Option<&Path>,
    context: &Context,
) -> Result<Completion> {
    let log = paths::readable(log)?;
    let sections = skill.patterns.read(&log)?;
    let marks = sections.iter().filter_map(|section| section.mark.as_ref());
    let mut headings = marks.filter(|mark| matches!(mark, Mark::Run { .. }));
    let heading = headings.next();
    if headings.next().is_some() {
        return Err(Error::unusable(log, "it holds more than one run"));
    }
    let (path, expected) = expectation(skill, &log, heading, expected, context)?;
    let output = output.map(paths::absolute).transpose()?;

    let (outputs, is_delivered) = if heading.is_some() {
        let (files, is_delivered) = own_files(&sections, output.as_deref(), context);
        (files.into_iter().map(Some).collect(), is_delivered)
    } else if let Some(output) = output {
        files::refuse_newer::<Record>(&Record::beside(&output))?;
        if let Ok(Some(record)) = files::load::<Record>(&Record::beside(&output))
            && record.output_digest == Digest::of_file(&output).ok()
        {
            expected.is_for(&path, &output, &record.sources.input)?;
        }
        let is_there = is_there(&output, context);
        (Vec::from_iter(is_there.then_some(Some(output))), true)
    } else {
        let warning = "this log does not say where its output is; --output names it";
        context.progress.warn(warning);
        (vec![None], true)
    };
    let found = match &skill.manifest.completion {
        _ if outputs.is_empty() => Vec::new(),
        Some(extractor) => {
            let (script, events) = (&extractor.helper, &expected.events);
            extract(skill, script, &log, &outputs, events, context).await?
        }
        None => {
            let counts = |section: &&Section| match section.mark {
                Some(Mark::Attempt { left_output, .. }) => left_output,
                _ => heading.is_none(),
            };
            let kept = sections.iter().filter(counts);
            kept.flat_map(|section| &section.events).copied().collect()
        }
    };

    let mut completion = Completion::of(expected.ids.iter().copied(), found);
    if !is_delivered && completion.missing.is_empty() {
        let warning = "the shards hold these events, but no output does; `run` goes on to make it";
        context.progress.warn(warning);
        completion = Completion::of(expected.ids, []);
    }
    completion.skipped_events = expected.skipped_events;
    completion.confirmed = skill.manifest.completion.is_some() && !outputs.contains(&None);
    Ok(completion)
}

/// The events that a log's run should hold, and the file that lists them.
fn expectation(
    skill: &Skill,
    log: &Path,
    heading: Option<&Mark>,
    named: Option<&Path>,
    context: &Context,
) -> Result<(PathBuf, Expected)> {
    let mut default = context.workspace.report(skill, Expected::REPORT);
    let mut own = None;
    if let Some(Mark::Run {
        skill: name,
        input,
        expected,
        digest,
        ..
    }) = heading
    {
        if name != skill.name() {
            let reason = format!("it is a log of the skill {name}");
            return Err(Error::unusable(log, reason));
        }
        if expected.exists() {
            default.clone_from(expected);
        }
        own = Some((input, *digest));
    }
    files::refuse_newer::<Expected>(&default)?;
    let kept = own.map(|(_, digest)| context.workspace.report(skill, &Expected::kept(digest)));
    let probed = ([&default].into_iter().chain(&kept))
        .filter_map(|path| Expected::read(path).ok())
        .find(|report| own.is_none_or(|(_, digest)| digest == report.digest()));
    match (named, probed) {
        (Some(path), probed) => {
            let expected = Expected::read(path)?;
            if let Some((input, _)) = own {
                expected.is_for(path, log, input)?;
            }
            Ok((path.to_owned(), with_details(expected, probed)))
        }
        (None, Some(probed)) => Ok((default, probed)),
        (None, None) => Err(Error::refused(
            format!(
                "{} does not hold the events of this log's run",
                default.display()
            ),
            "`plan` writes it for an input; --expected names another file",
        )),
    }
}

/// Gives bare ids what the probe said of them, where it did.
fn with_details(mut expected: Expected, probed: Option<Expected>) -> Expected {
    if expected.events.is_empty() {
        let mut bare: BTreeSet<_> = expected.ids.iter().copied().collect();
        if let Some(probed) = probed {
            (expected.events, expected.skipped_events) = (probed.events, probed.skipped_events);
        }
        expected.events.retain(|event| bare.remove(&event.id));
        expected.events.extend(bare.into_iter().map(Event::bare));
    }
    expected
}

fn is_there(output: &Path, context: &Context) -> bool {
    if !output.is_file() {
        let warning = format!("the output {} does not exist", output.display());
        context.progress.warn(warning);
    }
    output.is_file()
}

/// The files that a log's run wrote, if they are as it left them, and whether they are its output
/// rather than parts of one. Another file may well hold the same event ids.
fn own_files(
    sections: &[Section],
    moved: Option<&Path>,
    context: &Context,
) -> (Vec<PathBuf>, bool) {
    let (mut files, mut is_delivered) = (Vec::new(), false);
    for mark in sections.iter().filter_map(|section| section.mark.as_ref()) {
        let (Mark::Output(written) | Mark::Part(written)) = mark else {
            continue;
        };
        is_delivered = matches!(mark, Mark::Output(_));
        let path = moved.unwrap_or(&written.path);
        if !Digest::of_file(path).is_ok_and(|digest| digest == written.digest) {
            if is_there(path, context) {
                context.progress.warn(format!(
                    "{} is not the file that this log's run wrote",
                    path.display()
                ));
            }
            return (Vec::new(), is_delivered);
        }
        files.push(path.to_owned());
    }
    if !is_delivered {
        context
            .progress
            .warn("this log's run has written no output");
    }
    (files, is_delivered)
}

async fn extract(
    skill: &Skill,
    script: &str,
    log: &Path,
    outputs: &[Option<PathBuf>],
    events: &[Event],
    context: &Context,
) -> Result<Vec<EventId>> {
    let launcher = Launcher::open(skill, context, "check").await?;
    let extracted = async {
        let (events, mut found): (Vec<_>, _) = (events.iter().collect(), Vec::new());
        for output in outputs {
            match launcher
                .completed("completion", script, log, output.as_deref(), &events)
                .await
            {
                Ok(ids) => found.extend(ids),
                // An output that cannot be read holds no event.
                Err(error @ Error::Helper { .. }) => context.progress.warn(error.to_string()),
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    };
    launcher.close(extracted.await).await
}

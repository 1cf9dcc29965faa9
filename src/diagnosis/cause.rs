//! Decides, from the evidence of all of a build's logs, why it failed.

use std::cmp::Reverse;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Finding, Passage, Source};
use super::lines::CAUSE_WIDTH;
use super::scanner::Severity;
use super::table::TABLE;
use super::{Category, Missing, Place, Signature, excerpt};
use crate::files;
use crate::text::{one_line, plain, redact};

/// How many of a failure's last words make up its signature when no pattern knows it.
const LAST_WORDS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub category: Category,
    /// The first causal line, or a message of several lines joined. Plain and redacted.
    pub cause: String,
    /// The package that failed, which may be a dependency of the one asked for.
    pub package: Option<String>,
    pub hint: Option<String>,
    pub signature: Signature,
    pub missing: Option<Missing>,
    /// The file and line that hold the cause.
    pub log: Option<PathBuf>,
    pub line: Option<u64>,
    /// Where that line starts, once it has been [`located`](Self::located).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// All that a planner gets of the logs. Plain, redacted and of bounded size.
    pub excerpt: String,
}

/// Diagnoses the logs of one failed build, given in any order.
pub fn diagnose(paths: &[PathBuf]) -> files::Result<Diagnosis> {
    diagnose_packages(&[], paths)
}

/// As [`diagnose`], where some logs are each known to be one package's.
///
/// A log that ends before its first phase does not name its package, and several may have failed.
pub fn diagnose_packages(
    own: &[(String, PathBuf)],
    others: &[PathBuf],
) -> files::Result<Diagnosis> {
    let mut logs = Vec::new();
    for (package, path) in own {
        let mut log = Evidence::gather(path)?;
        log.failed = Some(package.clone());
        logs.push(log);
    }
    for path in others {
        logs.push(Evidence::gather(path)?);
    }
    logs.retain(|log| log.lines > 0);
    logs.sort_by(|a, b| (a.source, &a.path).cmp(&(b.source, &b.path)));
    let builds = logs.partition_point(|log| log.source != Source::Probes);
    let (main, probes) = logs.split_at(if builds == 0 { logs.len() } else { builds });

    let causes = main.iter().filter_map(|log| Some((log, log.cause()?)));
    let best = causes.min_by_key(|(_, found)| Reverse((found.reading.is_known(), found.severity)));
    let (pattern, line) = best
        .map(|(_, it)| (&it.reading.cause.pattern.name, it.passage.number))
        .unzip();
    tracing::debug!(logs = logs.len(), ?pattern, line, "looked for the cause");
    Ok(match best {
        Some((log, found)) if is_convincing(found, log) => explained(log, found, main, probes),
        Some((log, found)) => unexplained(log, Some(found), main),
        None => match main
            .iter()
            .find(|log| log.step.stop.is_some())
            .or(main.first())
        {
            Some(log) => unexplained(log, None, main),
            None => Diagnosis::new(Category::Unknown, "the build left no output", None),
        },
    })
}

/// Whether a finding explains the failure. Under a bad verdict a mere warning does not: a program
/// that a script cannot find is the package's own, and no missing dependency.
fn is_convincing(found: &Finding, log: &Evidence) -> bool {
    found.reading.is_known() && (found.severity >= Severity::Error || log.bad_verdict().is_none())
}

impl Diagnosis {
    /// Replaces what the logs suggest with what the controller knows.
    #[must_use]
    pub fn stated(self, category: Category, cause: &str) -> Self {
        let stated = Self::new(category, cause, self.package);
        Self {
            excerpt: excerpt::restate(&self.excerpt, &stated.cause),
            log: self.log,
            ..stated
        }
    }

    /// Adds the cause's offset in its log, so that a stored diagnosis opens there at once.
    #[must_use]
    pub fn located(self) -> Self {
        let cause = self.log.as_ref().zip(self.line);
        Self {
            place: cause.and_then(|(log, line)| Place::of(log, line)),
            ..self
        }
    }

    /// A diagnosis that rests on no log.
    pub fn new(category: Category, message: &str, package: Option<String>) -> Self {
        let cause = one_line(message, CAUSE_WIDTH);
        let message = redact(&plain(message));
        Self {
            category,
            hint: Some(category.hint().to_owned()),
            signature: Signature::of(
                package.as_deref(),
                [&category.to_string(), &message].map(String::as_str),
            ),
            package,
            missing: None,
            log: None,
            line: None,
            place: None,
            excerpt: excerpt::restate("", &cause),
            cause,
        }
    }

    fn quoting(self, log: &Evidence, passage: Option<&Passage>, logs: &[Evidence]) -> Self {
        Self {
            log: Some(log.path.clone()),
            excerpt: excerpt::compose(&self.cause, passage, log, logs),
            ..self
        }
    }
}

fn explained(log: &Evidence, found: &Finding, logs: &[Evidence], probes: &[Evidence]) -> Diagnosis {
    let mut reading = found.reading.clone();
    if let Some(probe) = probes
        .iter()
        .chain([log])
        .find_map(|log| last_probe(log, found))
    {
        reading.message = format!("{} ({})", reading.message, probe.reading.message);
        if probe.reading.missing.is_some() {
            reading.missing.clone_from(&probe.reading.missing);
            reading.cause = probe.reading.cause;
        }
    }
    let package = reading.package.clone().or_else(|| package(log, logs));
    // A fatal error makes the others its consequences, which vary from run to run.
    let others = (log.step.findings.iter())
        .filter(|other| other.severity == found.severity && found.severity == Severity::Error)
        .map(|other| other.reading.message.as_str());
    let signature = Signature::of(package.as_deref(), others.chain([reading.message.as_str()]));
    let bare = Diagnosis::new(reading.cause.pattern.error_class, &reading.message, package);
    let missing = reading.missing.filter(|missing| {
        let hint = missing.hint();
        redact(&hint) == hint
    });
    let hint = (reading.cause.hint.clone()).or(missing.as_ref().map(Missing::hint));
    Diagnosis {
        hint: hint.or(bare.hint.clone()),
        signature,
        missing,
        line: Some(found.line()),
        ..bare
    }
    .quoting(log, Some(&found.passage), logs)
}

/// Why the probe failed that made a configure script give up with `found`.
fn last_probe<'a>(log: &'a Evidence, found: &Finding) -> Option<&'a Finding> {
    let stop = log
        .step
        .stop
        .as_ref()
        .filter(|_| log.source == Source::Probes)?;
    (log.step.findings.iter().chain(&log.step.suspect))
        .filter(|probe| probe.passage.number < stop.number)
        // Otherwise the last probe may be a harmless one that merely came just before.
        .filter(|probe| found.reading.cause.vague || probe.severity > found.severity)
        .min_by_key(|probe| probe.reading.missing.is_none())
}

/// Diagnoses a failure that no pattern knows, by its last lines.
fn unexplained(log: &Evidence, suspect: Option<&Finding>, logs: &[Evidence]) -> Diagnosis {
    let stop = log.step.stop.as_ref();
    let (above, end) = match stop {
        Some(stop) => (stop.before(), stop.number),
        None => (log.tail.clone(), log.lines + 1),
    };
    let last_words = (1..end)
        .rev()
        .zip(above.iter().rev().map(|line| line.trim()))
        .filter(|(_, line)| says_something(line))
        .take(LAST_WORDS);
    let suspected = suspect.map(|found| (found.line(), found.reading.message.as_str()));
    let words: Vec<(u64, &str)> = (suspected.into_iter().chain(last_words))
        .chain(stop.map(|stop| (stop.number, stop.line.as_str())))
        .collect();
    // Spack gives the failed command on the line below its status.
    let command = stop.filter(|stop| stop.line.ends_with(':'));
    let command = command.and_then(|stop| stop.after().into_iter().next());

    let (category, cause, line) = match (log.bad_verdict(), suspected) {
        (Some(reason), None) => (Category::Verification, reason, None),
        (Some(reason), Some((number, line))) => (
            Category::Verification,
            format!("{reason} ({line})"),
            Some(number),
        ),
        (None, _) => (
            category_of_phase(log.phase.as_deref().filter(|_| stop.is_some())),
            words
                .first()
                .map_or("the log gives no reason", |(_, line)| line)
                .to_owned(),
            words.first().map(|(number, _)| *number),
        ),
    };
    let package = package(log, logs);
    let words = words
        .iter()
        .map(|(_, line)| *line)
        .chain(command.as_deref());
    Diagnosis {
        signature: Signature::of(package.as_deref(), words.chain([cause.as_str()])),
        line,
        ..Diagnosis::new(category, &cause, package)
    }
    .quoting(log, suspect.map(|found| &found.passage).or(stop), logs)
}

fn says_something(line: &str) -> bool {
    line.contains(char::is_alphanumeric) && !TABLE.is_noise(line) && !TABLE.is_routine(line)
}

fn category_of_phase(phase: Option<&str>) -> Category {
    match phase {
        Some("autoreconf" | "bootstrap" | "cmake" | "configure" | "meson" | "qmake") => {
            Category::Configuration
        }
        Some("check" | "test" | "Testing") => Category::Test,
        _ => Category::Unknown,
    }
}

fn package(log: &Evidence, logs: &[Evidence]) -> Option<String> {
    let named = [&log.failed, &log.building].into_iter();
    let elsewhere = logs
        .iter()
        .map(|log| &log.failed)
        .chain(logs.iter().map(|log| &log.building));
    named.chain(elsewhere).flatten().next().cloned()
}

//! Decides, from the evidence of all of a build's logs, why it failed.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Source};
use super::lines::CAUSE_WIDTH;
use super::scanner::Severity;
use super::step::{Finding, Passage};
use super::table::TABLE;
use super::{Category, Mismatch, Missing, Place, Signature, excerpt, fallback};
use crate::files;
use crate::text::{one_line, plain, redact};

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
    decide(own, others, Subject::Build)
}

/// Diagnoses the log of a script that tries an installed package.
pub fn diagnose_script(log: &Path) -> files::Result<Diagnosis> {
    decide(&[], &[log.to_owned()], Subject::Script)
}

/// What has failed. An exception or a complaint means less in a script, which is meant to find faults.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Build,
    Script,
}

fn decide(
    own: &[(String, PathBuf)],
    others: &[PathBuf],
    subject: Subject,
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

    let causes = main.iter().filter_map(|log| Some((log, log.step.cause()?)));
    let best = causes.min_by_key(|(_, found)| Reverse((found.reading.is_known(), found.severity)));
    let (pattern, line) = best
        .map(|(_, it)| (&it.reading.cause.pattern.name, it.passage.number))
        .unzip();
    tracing::debug!(logs = logs.len(), ?pattern, line, "looked for the cause");
    let has_stopped = |log: &&Evidence| log.step.stop.is_some();
    let failed = best.map(|(log, _)| log).or(main.iter().find(has_stopped));
    let Some(log) = failed.or(main.first()) else {
        let cause = "the build left no output";
        return Ok(Diagnosis::new(Category::Unknown, cause, None));
    };
    let subject = log.bad_verdict().map_or(subject, |_| Subject::Script);
    let found = best.map(|(_, it)| it).filter(|it| !is_aside(it, log));
    Ok(match found {
        Some(found) if is_convincing(found, log, subject) => explained(log, found, main, probes),
        suspect => unexplained(log, suspect, main, subject),
    })
}

/// Whether a finding explains the failure. Under a bad verdict a mere warning does not: a program
/// that a script cannot find is the package's own, and no missing dependency.
fn is_convincing(found: &Finding, log: &Evidence, subject: Subject) -> bool {
    found.reading.is_known()
        && (subject == Subject::Build || !found.reading.cause.open)
        && (found.severity >= Severity::Error || log.bad_verdict().is_none())
}

/// Whether a build that did without a program, such as git, went on to complain of something else.
fn is_aside(found: &Finding, log: &Evidence) -> bool {
    found.severity < Severity::Error
        && !found.reading.cause.leads
        && matches!(found.reading.missing, Some(Missing::Tool(_)))
        && fallback::complaint(&fallback::last_words(log)).is_some_and(|it| it.0 > found.line() + 1)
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

    /// What the cause says about a dependency's version.
    pub fn mismatch(&self) -> Option<Mismatch> {
        Mismatch::of(&self.cause)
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
    let mut is_misread = false;
    if let Some(probe) = probes
        .iter()
        .chain([log])
        .find_map(|log| last_probe(log, found))
    {
        reading.message = format!("{} ({})", reading.message, probe.reading.message);
        if probe.reading.missing.is_some() {
            reading.missing.clone_from(&probe.reading.missing);
            reading.cause = probe.reading.cause;
        } else if matches!(reading.missing, Some(Missing::Language(_))) {
            // There is a compiler, then, and it fails for a reason of its own.
            (is_misread, reading.missing) = (true, None);
        }
    }
    let package = reading.package.clone().or_else(|| package(log, logs));
    // A fatal error makes the others its consequences, which vary from run to run.
    let others = (log.step.findings.iter())
        .filter(|other| other.severity == found.severity && found.severity == Severity::Error)
        .map(|other| other.reading.message.as_str());
    let signature = Signature::of(package.as_deref(), others.chain([reading.message.as_str()]));
    let mismatch = Mismatch::of(&one_line(&reading.message, CAUSE_WIDTH));
    let is_too_old = matches!(mismatch, Some(Mismatch::TooOld { .. }));
    let category = match (reading.cause.open, log.category_of_phase()) {
        (true, Some(Category::Test)) => Category::Test,
        (true, _) if TABLE.says_missing(&reading.message) => Category::MissingDependency,
        _ if is_misread => Category::Configuration,
        _ if reading.category() == Category::Configuration && is_too_old => {
            Category::MissingDependency
        }
        _ => reading.category(),
    };
    let bare = Diagnosis::new(category, &reading.message, package);
    let missing = reading.missing.filter(|missing| {
        let hint = missing.hint();
        redact(&hint) == hint
    });
    let own =
        (reading.cause.hint.clone()).filter(|_| category == reading.cause.pattern.error_class);
    let hint = (mismatch.map(|it| it.hint()).or(own)).or(missing.as_ref().map(Missing::hint));
    Diagnosis {
        hint: hint.or(bare.hint.clone()),
        signature,
        missing,
        line: Some(log.mends.in_file(found.line())),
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
fn unexplained(
    log: &Evidence,
    suspect: Option<&Finding>,
    logs: &[Evidence],
    subject: Subject,
) -> Diagnosis {
    let stop = log.step.stop.as_ref();
    let words = fallback::last_words(log);
    let (line, said) = fallback::cause(log, suspect, &words).unzip();
    let said = said.unwrap_or_else(|| "the log gives no reason".into());
    let (category, cause, line) = match (log.bad_verdict(), suspect) {
        (Some(reason), None) => (Category::Verification, reason, None),
        (Some(reason), Some(_)) => (Category::Verification, format!("{reason} ({said})"), line),
        (None, _) if subject == Subject::Script => (Category::Unknown, said, line),
        (None, _) => {
            // Only a project's own words are read for what it lacks: not Spack's, nor a crash's.
            let is_own = suspect.is_none_or(|it| it.reading.cause.open);
            let category = fallback::category(log, if is_own { &said } else { "" });
            (category, said, line)
        }
    };
    // Spack gives the failed command on the line below its status.
    let command = stop.filter(|stop| stop.line.ends_with(':'));
    let command = command.and_then(|stop| stop.after().into_iter().next());
    let signed = (words.iter().map(|(_, line)| line))
        .chain(stop.map(|stop| &stop.line))
        .chain(log.step.summary.as_ref().map(|it| &it.reading.message))
        .chain(&command)
        .chain([&cause]);
    let package = package(log, logs);
    let signature = Signature::of(package.as_deref(), signed.map(String::as_str));
    let bare = Diagnosis::new(category, &cause, package);
    let passage = suspect.map(|found| &found.passage);
    Diagnosis {
        signature,
        line: line.map(|line| log.mends.in_file(line)),
        hint: bare.mismatch().map(|it| it.hint()).or(bare.hint.clone()),
        ..bare
    }
    .quoting(
        log,
        passage.or(log.step.announcement.as_ref()).or(stop),
        logs,
    )
}

fn package(log: &Evidence, logs: &[Evidence]) -> Option<String> {
    let named = [&log.failed, &log.building].into_iter();
    let elsewhere = logs
        .iter()
        .map(|log| &log.failed)
        .chain(logs.iter().map(|log| &log.building));
    named.chain(elsewhere).flatten().next().cloned()
}

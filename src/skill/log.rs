//! Reads a package's log by the skill's patterns, and by the marks that the engine leaves in it.
//!
//! A run's log is its attempts' logs, each under a mark. The marks say what no package prints:
//! that the kernel killed it, and which output the log belongs to.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::EventId;
use super::error::Result;
use super::source::Source;
use crate::diagnosis::scanner::{self, Matcher, Pattern, Scanner, Severity};
use crate::files::{self, Digest};
use crate::text;

const MARK: &str = "== pkg-assistant ";
const LINE_WIDTH: usize = 400;

/// The classes that the engine gives by itself.
pub const OUT_OF_MEMORY: &str = "out_of_memory";
pub const INCOMPLETE: &str = "incomplete";
pub const UNKNOWN: &str = "unknown";
pub const LOST: &str = "lost";
pub const TIMED_OUT: &str = "timed_out";
/// A class that a skill's patterns give, and that is the host's fault.
pub const GPU_UNUSABLE: &str = "gpu_unusable";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub error_class: String,
    pub cause: String,
}

impl Failure {
    pub fn new(error_class: &str, cause: impl Into<String>) -> Self {
        let (error_class, cause) = (error_class.to_owned(), cause.into());
        Self { error_class, cause }
    }
}

/// A line that the engine writes into a run's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mark {
    /// The first line. The digest is that of the events in the file `expected`.
    Run {
        #[serde(default)]
        schema_version: u64,
        skill: String,
        input: Source,
        expected: PathBuf,
        digest: Digest,
    },
    /// `left_output` says that this attempt's output is part of the run's.
    Attempt {
        shard: usize,
        attempt: usize,
        left_output: bool,
        failure: Option<Failure>,
    },
    /// The output, which is in its place.
    Output(Source),
    /// What an unfinished run has towards its output.
    Part(Source),
}

impl Mark {
    /// The format version of all the marks in a log.
    pub const VERSION: u64 = 1;

    /// The version in a log's first mark, whatever else that holds.
    fn version_in(json: &str) -> Option<u64> {
        let mark: serde_json::Value = serde_json::from_str(json).ok()?;
        mark["run"]["schema_version"].as_u64()
    }

    /// Whether a file begins as a run's log does.
    pub fn begins(log: &Path) -> bool {
        let mut start = [0; MARK.len()];
        let read = File::open(log).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == MARK.as_bytes()
    }

    pub fn line(&self) -> String {
        format!(
            "{MARK}{}\n",
            serde_json::to_string(self).unwrap_or_default()
        )
    }
}

/// What some lines of a log say.
#[derive(Debug, Default)]
pub(super) struct Section {
    pub mark: Option<Mark>,
    /// The first of the gravest errors, and its line number.
    pub error: Option<(Failure, u64)>,
    severity: Severity,
    pub events: BTreeSet<EventId>,
    pub host_peak_mib: Option<f64>,
    pub gpu_peak_mib: Option<f64>,
}

/// An entry of `log_patterns.yaml`. Unlike the scanner's own type, it notices a misspelt key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    name: String,
    pattern: String,
    error_class: Option<String>,
    #[serde(default, deserialize_with = "super::yaml::any_case")]
    severity: Severity,
    #[serde(default)]
    captures: Vec<String>,
}

pub(super) struct Patterns {
    /// The first pattern finds the marks.
    table: Vec<Pattern<Option<String>>>,
    scanner: Scanner,
}

impl Patterns {
    pub fn new(entries: Vec<Entry>) -> std::result::Result<Self, scanner::Error> {
        let mark = Entry {
            name: "mark".into(),
            pattern: format!(r"^{MARK}\{{"),
            error_class: None,
            severity: Severity::Info,
            captures: Vec::new(),
        };
        let table: Vec<_> = ([mark].into_iter().chain(entries))
            .map(|entry| Pattern {
                name: entry.name,
                regex: entry.pattern,
                error_class: (entry.error_class.map(|class| class.to_lowercase()))
                    .filter(|class| !class.is_empty()),
                severity: entry.severity,
                captures: (entry.captures.iter().map(|name| name.to_lowercase())).collect(),
            })
            .collect();
        let matchers = table
            .iter()
            .map(Matcher::new)
            .collect::<std::result::Result<_, _>>()?;
        Ok(Self {
            scanner: Scanner::new(matchers)?,
            table,
        })
    }

    pub fn has_class(&self, class: &str) -> bool {
        let mut own = self.table.iter().filter_map(|it| it.error_class.as_deref());
        [OUT_OF_MEMORY, INCOMPLETE, UNKNOWN].contains(&class) || own.any(|it| it == class)
    }

    pub fn marks_events(&self) -> bool {
        self.table.iter().any(|pattern| {
            let is_named = pattern.regex.contains("<event_id>");
            pattern.error_class.is_none()
                && (is_named || pattern.captures.iter().any(|name| name == "event_id"))
        })
    }

    /// The event that this line says is done.
    pub fn event_in(&self, line: &str) -> Option<EventId> {
        let mut section = Section::default();
        self.note(&mut section, &self.scanner.matching(line), line.trim(), 0);
        section.events.pop_first()
    }

    /// Splits a log at its marks. The lines before the first one are a section too.
    pub fn read(&self, log: &Path) -> Result<Vec<Section>> {
        let (mut sections, mut current) = (Vec::new(), Section::default());
        let mut version = None;
        self.scanner.scan(log, |hit| {
            let text = hit.text.trim();
            let mark = text.strip_prefix(MARK);
            version = version.or_else(|| mark.and_then(Mark::version_in));
            match mark.and_then(|json| serde_json::from_str(json).ok()) {
                Some(mark) => {
                    sections.push(std::mem::take(&mut current));
                    current.mark = Some(mark);
                }
                None => self.note(&mut current, hit.patterns, text, hit.number),
            }
        })?;
        files::check_version(log, version.unwrap_or_default(), Mark::VERSION)?;
        sections.push(current);
        Ok(sections)
    }

    fn note(&self, section: &mut Section, patterns: &[usize], text: &str, number: u64) {
        let errors = patterns.iter().filter_map(|&index| {
            let pattern = &self.table[index];
            Some((pattern.error_class.as_ref()?, pattern.severity))
        });
        if let Some((class, severity)) = errors.min_by_key(|(_, severity)| Reverse(*severity))
            && (section.error.is_none() || severity > section.severity)
        {
            let failure = Failure::new(class, text::one_line(text, LINE_WIDTH));
            (section.error, section.severity) = (Some((failure, number)), severity);
        }
        for &index in patterns {
            for (name, found) in self.scanner.matcher(index).captures(text) {
                if name == "event_id" && self.table[index].error_class.is_none() {
                    section.events.extend(found.parse::<EventId>());
                }
                let highest = match name {
                    "host_peak_mib" => &mut section.host_peak_mib,
                    "gpu_peak_mib" => &mut section.gpu_peak_mib,
                    _ => continue,
                };
                if let Ok(peak) = found.parse::<f64>() {
                    *highest = Some(peak.max(highest.unwrap_or(0.0)));
                }
            }
        }
    }
}

/// The last thing that a program said, which is usually why it stopped.
pub(super) fn last_line(log: &Path) -> Option<String> {
    let end = Scanner::new(Vec::new()).ok()?.scan(log, |_| {}).ok()?;
    let text = String::from_utf8_lossy(&end.bytes);
    let line = text.lines().rfind(|line| !line.trim().is_empty())?;
    Some(text::one_line(line, LINE_WIDTH))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::skill::yaml;

    #[test]
    fn the_gravest_error_counts_and_a_failed_event_is_not_done() {
        let table = r"
            - {name: a, pattern: '^event (\d+) done', captures: [event_id]}
            - {name: b, pattern: '^event (\d+) lost', captures: [event_id], error_class: lost, severity: warning}
            - {name: c, pattern: 'no room', error_class: full, severity: error}
            - {name: d, pattern: 'peak (?<gpu_peak_mib>[\d.]+)'}";
        let patterns = Patterns::new(yaml::parse(table).unwrap()).unwrap();
        let log = tempfile::NamedTempFile::new().unwrap();
        let text = "event 1 done\nevent 2 lost\npeak 7.5\nno room: a\nno room: b\npeak 2\n\n";
        std::fs::write(&log, text).unwrap();
        let section = patterns.read(log.path()).unwrap().remove(0);
        assert_eq!(section.events, [1].into());
        assert_eq!(section.gpu_peak_mib, Some(7.5));
        let (failure, line) = section.error.unwrap();
        assert_eq!(
            (&*failure.error_class, &*failure.cause, line),
            ("full", "no room: a", 4)
        );
        assert_eq!(last_line(log.path()).unwrap(), "peak 2");
    }
}

//! Gathers what one log says about a failure, leaving out what the build survived.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::lines::{self, TAIL_LINES};
use super::scanner::{Hit, Severity};
use super::stream::MARGIN;
use super::table::{Landmark, Reading, TABLE, capture};
use super::verdict::{Block, Verdict};
use crate::files;

/// How many findings of one pattern a step keeps. More would only cost time and memory.
const MOST_OF_A_KIND: usize = 100;
const MOST_FINDINGS: usize = 400;

/// A warning-level line this close above the place where a tool gave up is the reason for it.
const CONFIRMING_LINES: u64 = 3;
/// How far above the failure a warning-level line may be, and not be taken for noise.
const SUSPECT_LINES: u64 = 40;
/// How far above make's "(ignored)" the errors that it ignored are looked for.
const IGNORED_LINES: u64 = 10;

/// A line of a log with its surroundings. Most are never shown, so they are decoded on demand.
pub struct Passage {
    pub number: u64,
    pub line: String,
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Passage {
    const BYTES: usize = 6 * 1024;

    fn around(hit: &Hit) -> Self {
        // One byte more than is used shows whether the outermost lines are whole.
        let kept = Self::BYTES + 1;
        Self {
            number: hit.number,
            line: hit.text.trim_end().to_owned(),
            before: hit.before[hit.before.len().saturating_sub(kept)..].to_vec(),
            after: hit.after[..hit.after.len().min(kept)].to_vec(),
        }
    }

    pub fn before(&self) -> Vec<String> {
        lines::last(&self.before, 10, Self::BYTES)
    }

    pub fn after(&self) -> Vec<String> {
        lines::first(&self.after, Self::BYTES).take(24).collect()
    }
}

pub struct Finding {
    pub reading: Reading,
    pub severity: Severity,
    pub passage: Passage,
    kind: usize,
}

/// What was seen since the latest step began.
#[derive(Default)]
pub struct Step {
    /// Errors and fatal errors, in the log's order.
    pub findings: Vec<Finding>,
    /// The warning-level line nearest to the failure.
    pub suspect: Option<Finding>,
    /// Where a tool first gave up.
    pub stop: Option<Passage>,
    counts: HashMap<usize, usize>,
    /// The last line of the latest joined message.
    joined_until: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    #[default]
    Build,
    Installer,
    Probes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Building,
    /// The step holds a failure, so a later step must not displace it.
    Failed,
    /// What follows is a quotation of the failure, or another package's build.
    Past,
}

#[derive(Default)]
pub struct Evidence {
    pub path: PathBuf,
    pub source: Source,
    pub step: Step,
    pub phase: Option<String>,
    /// The package that was being built, and the first that the log says has failed.
    pub building: Option<String>,
    pub failed: Option<String>,
    pub tail: Vec<String>,
    pub lines: u64,
    verdict: Block,
    progress: Progress,
}

impl Evidence {
    pub fn gather(path: &Path) -> files::Result<Self> {
        let mut evidence = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        let end = TABLE.scanner.scan(path, |hit| evidence.visit(hit))?;
        evidence.lines = end.lines;
        evidence.tail = lines::last(&end.bytes, TAIL_LINES, MARGIN);
        let step = &mut evidence.step;
        let failure = step.stop.as_ref().map_or(end.lines, |stop| stop.number);
        step.suspect
            .take_if(|suspect| suspect.passage.number + SUSPECT_LINES < failure);
        Ok(evidence)
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict.judge()
    }

    /// What is wrong with the verdict, if there is one that does not pass.
    pub fn bad_verdict(&self) -> Option<String> {
        match self.verdict() {
            Verdict::Failed { reason } => Some(reason),
            Verdict::Passed | Verdict::Absent => None,
        }
    }

    /// The first of the gravest findings, or else the suspect.
    pub fn cause(&self) -> Option<&Finding> {
        let gravest = self
            .step
            .findings
            .iter()
            .rev()
            .max_by_key(|found| found.severity);
        gravest.or(self.step.suspect.as_ref())
    }

    fn visit(&mut self, hit: &Hit) {
        if self.progress != Progress::Past {
            self.step.consider(hit);
        }
        let Some((landmark, captures)) = TABLE.landmark(hit) else {
            return;
        };
        let package = capture(&captures, "package");
        match landmark {
            Landmark::Step => self.begin_step(package, capture(&captures, "phase")),
            // Packages are built side by side, so another's success says nothing about this one.
            Landmark::Installed if package == self.building => self.begin_step(None, None),
            Landmark::Stopped if self.progress != Progress::Past => self.step.stop_at(hit),
            Landmark::Failed => self.fail(hit, package),
            Landmark::Reported => {
                self.source = Source::Installer;
                self.fail(hit, package);
            }
            Landmark::Ignored if self.progress == Progress::Building => self.step.forgive(hit),
            Landmark::Probes => self.source = Source::Probes,
            Landmark::Verdict => self.verdict.read(lines::unstamped(hit.as_printed)),
            Landmark::Installed | Landmark::Stopped | Landmark::Ignored => {}
        }
    }

    fn begin_step(&mut self, package: Option<String>, phase: Option<String>) {
        if self.progress != Progress::Building {
            self.progress = Progress::Past;
            return;
        }
        self.step = Step::default();
        if package.is_some() || phase.is_some() {
            self.phase = phase;
        }
        self.building = package.or(self.building.take());
    }

    fn fail(&mut self, hit: &Hit, package: Option<String>) {
        self.failed = self.failed.take().or(package);
        if self.progress == Progress::Building {
            // The installer announces a failure first and quotes the log after it.
            if self.source != Source::Installer || self.cause().is_some() {
                self.step.stop_at(hit);
            }
            if self.cause().is_some() || self.step.stop.is_some() {
                self.progress = Progress::Failed;
            }
        }
    }
}

impl Step {
    fn consider(&mut self, hit: &Hit) {
        let Some(kind) = TABLE.candidate(hit) else {
            return;
        };
        if self.counts.get(&kind) == Some(&MOST_OF_A_KIND) {
            return;
        }
        let Some(reading) = TABLE.read(hit) else {
            return;
        };
        let severity = reading.cause.pattern.severity;
        if severity < Severity::Fatal && hit.number <= self.joined_until {
            return;
        }
        if reading.joined > 0 {
            self.joined_until = hit.number + reading.joined as u64;
        }
        let displaces = self.suspect.as_ref().is_none_or(|suspect| {
            // A bare "error:" just after a known complaint only repeats it.
            let repeats =
                !reading.is_known() && suspect.reading.is_known() && suspect.is_just_above(hit);
            self.stop.is_none() && !repeats
        });
        let finding = || Finding {
            reading,
            severity,
            passage: Passage::around(hit),
            kind,
        };
        if severity >= Severity::Error {
            *self.counts.entry(kind).or_default() += 1;
            if self.findings.len() < MOST_FINDINGS || severity == Severity::Fatal {
                self.findings.push(finding());
            }
        } else if displaces {
            self.suspect = Some(finding());
        }
    }

    fn stop_at(&mut self, hit: &Hit) {
        if self.stop.is_some() {
            return;
        }
        self.stop = Some(Passage::around(hit));
        if self.findings.is_empty()
            && let Some(mut suspect) = self.suspect.take_if(|suspect| suspect.is_just_above(hit))
        {
            suspect.severity = Severity::Error;
            self.findings.push(suspect);
        }
    }

    fn forgive(&mut self, hit: &Hit) {
        if self.stop.is_none() {
            let is_earlier = |found: &Finding| found.passage.number + IGNORED_LINES < hit.number;
            let ignored = self.findings.partition_point(is_earlier)..;
            for found in self.findings.drain(ignored) {
                self.counts
                    .entry(found.kind)
                    .and_modify(|count| *count -= 1);
            }
            self.suspect = None;
        }
    }
}

impl Finding {
    /// The number of the line that holds the sentence which the message quotes.
    pub fn line(&self) -> u64 {
        self.passage.number + self.reading.quoted as u64
    }

    fn is_just_above(&self, hit: &Hit) -> bool {
        let last_line = self.passage.number + self.reading.joined as u64;
        self.passage.number < hit.number && hit.number <= last_line + CONFIRMING_LINES
    }
}

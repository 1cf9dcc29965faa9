//! Ranks what one step of a build has said, so that a cause comes before its consequences.

use std::collections::HashMap;

use super::lines;
use super::scanner::{Hit, Severity};
use super::table::{Reading, TABLE};
use super::{Category, Missing};

/// How many findings of one pattern a step keeps. More would only cost time and memory.
const MOST_OF_A_KIND: usize = 100;
const MOST_FINDINGS: usize = 400;

/// A warning-level line this close above the place where a tool gave up is the reason for it.
const CONFIRMING_LINES: u64 = 3;
/// How far above the failure a warning-level line may be, and not be taken for noise.
const SUSPECT_LINES: u64 = 40;
/// The same for an exception, whose message may go on for pages.
const EXCEPTION_LINES: u64 = 200;
/// How far above make's "(ignored)", or a configure script's own error, a related error may be.
const RELATED_LINES: u64 = 10;
/// A build that goes on for so many lines after an error, and does not stop, has survived it.
const SURVIVING_LINES: u64 = 100;

/// A line of a log with its surroundings. Most are never shown, so they are decoded on demand.
#[derive(Clone)]
pub struct Passage {
    pub number: u64,
    pub line: String,
    /// Its number in the build's own log, of which this may be a summary.
    origin: u64,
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
            origin: lines::quoted_number(hit.as_printed).unwrap_or(hit.number),
            line: hit.text.trim_end().to_owned(),
            before: hit.before[hit.before.len().saturating_sub(kept)..].to_vec(),
            after: hit.after[..hit.after.len().min(kept)].to_vec(),
        }
    }

    pub fn above(&self, count: usize) -> Vec<String> {
        lines::last(&self.before, count, Self::BYTES)
    }

    pub fn before(&self) -> Vec<String> {
        self.above(10)
    }

    pub fn after(&self) -> Vec<String> {
        lines::first(&self.after, Self::BYTES).take(24).collect()
    }
}

#[derive(Clone)]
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
    /// A line that says what has failed, but not why.
    pub summary: Option<Finding>,
    /// Where a tool first gave up.
    pub stop: Option<Passage>,
    /// Where a tool first named a failed job, whose output follows.
    pub announcement: Option<Passage>,
    /// The latest program that was not found.
    lead: Option<Finding>,
    /// A configure script has given its own reason.
    is_concluded: bool,
    counts: HashMap<usize, usize>,
    /// The last line of the latest joined message.
    joined_until: u64,
}

impl Step {
    /// The first of the gravest findings, or else the suspect.
    pub fn cause(&self) -> Option<&Finding> {
        let gravity = |found: &&Finding| (found.severity, !found.reading.yields);
        let gravest = self.findings.iter().rev().max_by_key(gravity);
        gravest.or(self.suspect.as_ref())
    }

    pub fn consider(&mut self, hit: &Hit) {
        let Some(kind) = TABLE.candidate(hit) else {
            return;
        };
        let is_too_late = self.stop.is_some() && !TABLE.may_be_error(hit);
        if is_too_late || self.counts.get(&kind) == Some(&MOST_OF_A_KIND) {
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
        if reading.cause.follows {
            self.confirm_lead(hit);
        }
        if severity < Severity::Error && self.stop.is_some() {
            return;
        }
        let found = Finding {
            reading,
            severity,
            passage: Passage::around(hit),
            kind,
        };
        if severity >= Severity::Error {
            self.add_error(found);
        } else if found.reading.yields {
            let stands = |old: &Finding| old.reading.is_known() && old.reaches(hit.number);
            self.summary = self.summary.take().filter(stands).or(Some(found));
        } else {
            self.add_warning(found);
        }
    }

    fn add_error(&mut self, found: Finding) {
        self.drop_survived(&found);
        *self.counts.entry(found.kind).or_default() += 1;
        if self.findings.len() < MOST_FINDINGS || found.severity == Severity::Fatal {
            self.findings.push(found);
        }
    }

    fn add_warning(&mut self, found: Finding) {
        if found.reading.cause.leads {
            self.lead = Some(found.clone());
        }
        // A bare "error:" just after another complaint only repeats it.
        let is_bare = !found.reading.is_known() || found.reading.cause.open;
        let is_repeated = |old: &Finding| is_bare && old.is_just_above(found.passage.number);
        self.suspect = self.suspect.take().filter(is_repeated).or(Some(found));
    }

    /// Takes a program that was not found for the cause, since a likely consequence has come.
    fn confirm_lead(&mut self, hit: &Hit) {
        if self.stop.is_none()
            && self.findings.is_empty()
            && let Some(lead) = self.lead.take_if(|lead| lead.reaches(hit.number))
        {
            self.confirm(lead);
        }
    }

    fn confirm(&mut self, mut found: Finding) {
        found.severity = Severity::Error;
        self.add_error(found);
    }

    /// Drops the errors so far if the build went on after them, and now fails in another way.
    fn drop_survived(&mut self, next: &Finding) {
        let category = next.reading.category();
        let is_far = |old: &Finding| {
            next.passage.origin.saturating_sub(old.passage.origin) > SURVIVING_LINES
        };
        // A compiler's notes and a test suite may go on for long before the build stops.
        let is_survived = |old: &Finding| match (old.reading.category(), &old.reading.missing) {
            (Category::Compile | Category::Test, _) => false,
            (_, Some(Missing::PythonModule(_))) if category == Category::Compile => true,
            (own, _) => own != category && is_far(old),
        };
        if !self.is_concluded && self.findings.iter().all(is_survived) {
            self.drop_errors(|_| true);
        }
    }

    fn drop_errors(&mut self, is_harmless: impl Fn(&Finding) -> bool) {
        if self.stop.is_some() || self.announcement.is_some() {
            return;
        }
        let goes = |found: &mut Finding| found.severity < Severity::Fatal && is_harmless(found);
        for found in self.findings.extract_if(.., goes) {
            let count = self.counts.entry(found.kind).or_default();
            *count = count.saturating_sub(1);
        }
    }

    pub fn stop_at(&mut self, hit: &Hit) {
        if self.stop.is_some() {
            return;
        }
        // What came since a job was announced is that job's output.
        let is_announced = self.announcement.is_some();
        let is_reason = |it: &mut Finding| is_announced || it.is_just_above(hit.number);
        if let Some(suspect) = self.suspect.take_if(is_reason) {
            self.drop_survived(&suspect);
            if self.findings.is_empty() {
                self.confirm(suspect);
            }
        }
        self.stop = Some(Passage::around(hit));
    }

    /// Goes on reading, since the tool that gave up quotes the failed command's output below.
    pub fn resume(&mut self) {
        self.stop = None;
    }

    pub fn announce(&mut self, hit: &Hit) {
        if self.announcement.is_none() && self.stop.is_none() {
            self.announcement = Some(Passage::around(hit));
            self.suspect = None;
        }
    }

    /// Drops what a configure script's probes have printed, since it now gives its own reason.
    pub fn conclude(&mut self, hit: &Hit) {
        if !self.is_concluded {
            self.drop_errors(|found| found.last_line() + RELATED_LINES < hit.number);
            self.is_concluded = true;
        }
    }

    /// Drops the errors that make has ignored.
    pub fn forgive(&mut self, hit: &Hit) {
        if self.stop.is_none() {
            self.drop_errors(|found| found.passage.number + RELATED_LINES >= hit.number);
            (self.suspect, self.summary, self.lead) = (None, None, None);
        }
    }

    /// Drops the warning-level lines that are too far above the failure, in a log of so many lines.
    pub fn end(&mut self, lines: u64) {
        let failure = self.stop.as_ref().map_or(lines, |stop| stop.number);
        self.suspect.take_if(|it| !it.reaches(failure));
        if self.announcement.is_none() {
            self.summary.take_if(|it| !it.reaches(failure));
        }
    }
}

impl Finding {
    /// The number of the line that holds the sentence which the message quotes.
    pub fn line(&self) -> u64 {
        self.passage.number + self.reading.quoted as u64
    }

    fn last_line(&self) -> u64 {
        self.passage.number + self.reading.joined as u64
    }

    fn is_just_above(&self, line: u64) -> bool {
        self.passage.number < line && line <= self.last_line() + CONFIRMING_LINES
    }

    /// Whether it is near enough to explain what happens on a later line.
    fn reaches(&self, line: u64) -> bool {
        let is_exception = self.reading.cause.open && self.reading.is_known();
        let reach = if is_exception {
            EXCEPTION_LINES
        } else {
            SUSPECT_LINES
        };
        line <= self.last_line() + reach
    }
}

//! Picks a failure's cause from its last words, where no pattern knows it.

use super::Category;
use super::evidence::{Evidence, Source};
use super::step::Finding;
use super::table::TABLE;

/// How many lines above the stop are read.
const READ_LINES: usize = 30;
/// How many of the last lines that say something may hold the cause.
const LAST_WORDS: usize = 6;
/// How far a banner's rules and trailers may part its message from a summary that tells nothing.
const TRAILER_LINES: u64 = 5;

/// A line and its number.
pub type Line = (u64, String);

/// The last lines of the failed job that say something, the latest first.
pub fn last_words(log: &Evidence) -> Vec<Line> {
    let step = &log.step;
    let numbered = |lines: Vec<String>, end: u64| {
        let lines = (1..end).rev().zip(lines.into_iter().rev());
        let lines = lines.map(|(number, line)| (number, line.trim().to_owned()));
        let telling = lines.filter(|(_, line)| TABLE.says_something(line) && !TABLE.sums_up(line));
        telling.take(LAST_WORDS).collect::<Vec<_>>()
    };
    if let Some(announcement) = &step.announcement {
        // The job's command comes first, and other jobs' output may follow its own.
        let below = announcement.after().into_iter().skip(1);
        let output: Vec<_> = below.take_while(|it| !TABLE.is_progress(it)).collect();
        let end = announcement.number + 2 + output.len() as u64;
        return numbered(output, end);
    }
    match &step.stop {
        Some(last) => numbered(last.above(READ_LINES), last.number),
        None => numbered(log.tail.clone(), log.lines + 1),
    }
}

/// The first line of the last run of those that say what is wrong.
pub fn complaint(words: &[Line]) -> Option<&Line> {
    let last = words.iter().position(|(_, line)| TABLE.complains(line))?;
    let goes_on = |pair: &&[Line]| pair[1].0 + 1 == pair[0].0 && TABLE.complains(&pair[1].1);
    words.get(last + words[last..].windows(2).take_while(goes_on).count())
}

/// The line that stands for the cause: a suspect, a complaint, or else the last thing said.
pub fn cause(log: &Evidence, suspect: Option<&Finding>, words: &[Line]) -> Option<Line> {
    let of = |found: &Finding| (found.line(), found.reading.message.clone());
    let (summary, stop) = (log.step.summary.as_ref(), log.step.stop.as_ref());
    // A summary says more than a line that merely came some way before it.
    let reach = |it: &Finding| {
        if it.reading.is_known() {
            2
        } else {
            TRAILER_LINES
        }
    };
    let is_near = |(number, _): &&Line| summary.is_none_or(|it| it.line() <= number + reach(it));
    (suspect.map(of))
        .or_else(|| complaint(words).or(words.first().filter(is_near)).cloned())
        .or_else(|| summary.map(of))
        .or_else(|| stop.map(|stop| (stop.number, stop.line.clone())))
}

/// The category of a build's failure, from its cause's words and from what was being done.
pub fn category(log: &Evidence, cause: &str) -> Category {
    let step = &log.step;
    let has_failed = step.stop.is_some()
        || step.summary.is_some()
        || log.source == Source::Installer
        || TABLE.complains(cause);
    let summed_up = step.summary.as_ref().map(|it| it.reading.category());
    let summed_up = summed_up.filter(|it| *it != Category::Unknown);
    match summed_up.or(log.category_of_phase().filter(|_| has_failed)) {
        Some(Category::Test) => Category::Test,
        _ if TABLE.says_missing(cause) => Category::MissingDependency,
        category => category.unwrap_or(Category::Unknown),
    }
}

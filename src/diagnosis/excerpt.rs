//! Fits the telling parts of a log into a byte budget.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::Verdict;
use super::evidence::Evidence;
use super::lines::{self, CAUSE_WIDTH, TAIL_LINES};
use super::signature::essence;
use super::step::Passage;
use crate::files::{self, At};
use crate::text::{cut_middle, one_line, redact};

pub const BUDGET: usize = 12 * 1024;

const CAUSE_LABEL: &str = "Cause: ";

const TAIL_BYTES: usize = 256 * 1024;
const MOST_OTHER_ERRORS: usize = 12;

/// The widths that lines are cut to, in turn, before any is left out. Long ones are mostly
/// commands.
const WIDTHS: [usize; 5] = [1000, 400, 240, 160, 120];

/// The last 80 lines at most, within `budget` bytes, plain and redacted.
pub fn tail(path: &Path, budget: usize) -> files::Result<String> {
    let mut file = File::open(path).at("read", path)?;
    let length = file.metadata().at("read", path)?.len();
    // One byte more than is used shows whether the first line is whole.
    let wanted = TAIL_BYTES as u64 + 1;
    file.seek(SeekFrom::Start(length.saturating_sub(wanted)))
        .at("read", path)?;
    let mut bytes = Vec::new();
    file.take(wanted).read_to_end(&mut bytes).at("read", path)?;
    let last = lines::last(&bytes, TAIL_LINES, TAIL_BYTES);
    Ok(fit_end(&last, budget))
}

/// What a planner is shown of `log`, whose cause is in `passage`.
pub(super) fn compose(
    cause: &str,
    passage: Option<&Passage>,
    log: &Evidence,
    logs: &[Evidence],
) -> String {
    let mut text = format!("{CAUSE_LABEL}{cause}\n");
    let name = one_line(
        &log.path.file_name().unwrap_or_default().to_string_lossy(),
        120,
    );
    let tail_start = log.lines + 1 - log.tail.len() as u64;
    let mut tail = &log.tail[..];
    let mut shown = 0..0;
    if let Some(passage) = passage {
        let (context, following) = context(passage);
        section(
            &mut text,
            &format!("{name}, around line {}", log.mends.in_file(passage.number)),
            &context,
        );
        shown = passage.number..passage.number + following as u64 + 1;
        // The tail need not repeat what the context has shown.
        if shown.start <= tail_start + passage.before().len() as u64 {
            let repeated = usize::try_from(shown.end.saturating_sub(tail_start)).unwrap_or(0);
            tail = tail.get(repeated..).unwrap_or_default();
        }
    }

    let mut seen = HashSet::from([essence(cause)]);
    let others: Vec<String> = (log.step.findings.iter())
        .filter(|found| {
            seen.insert(essence(&found.reading.message)) && !shown.contains(&found.passage.number)
        })
        .take(MOST_OTHER_ERRORS)
        .map(|found| {
            format!(
                "{}: {}",
                log.mends.in_file(found.passage.number),
                one_line(&found.reading.message, 200)
            )
        })
        .collect();
    section(&mut text, "other errors, by line", &others.join("\n"));

    let mut ending = String::new();
    if let Some(verdict) = logs
        .iter()
        .map(Evidence::verdict)
        .find(|found| *found != Verdict::Absent)
    {
        section(&mut ending, "verdict", &verdict.to_string());
    }
    let title = format!("end of {name}");
    // A cause that the controller states later may be longer than this one.
    let used = text.len() - cause.len() + CAUSE_WIDTH + ending.len() + title.len() + 16;
    let room = BUDGET.saturating_sub(used);
    section(&mut text, &title, &fit_end(tail, room));
    text + &ending
}

/// Puts a stated cause first. What was quoted from the logs stays below it.
pub(super) fn restate(excerpt: &str, cause: &str) -> String {
    let mut text = format!("{CAUSE_LABEL}{cause}\n");
    let rest = match excerpt.strip_prefix(CAUSE_LABEL) {
        Some(rest) => rest.split_once('\n').map_or("", |(_, rest)| rest),
        None => excerpt,
    };
    text.push_str(rest);
    text
}

fn section(text: &mut String, title: &str, body: &str) {
    if !body.trim().is_empty() {
        text.extend(["\n--- ", title, " ---\n", body.trim_end(), "\n"]);
    }
}

/// The passage with its own line marked, and how many of the following lines that shows.
fn context(passage: &Passage) -> (String, usize) {
    let mut after = String::new();
    let mut following = 0;
    for line in redacted(&passage.after()) {
        if after.len() > 2000 {
            break;
        }
        after.extend([&cut_middle(&line, 240), "\n"]);
        following += 1;
    }
    let before = fit_end(&passage.before(), 1200);
    let line = cut_middle(&redact(&passage.line), 1000);
    (format!("{before}>>> {line}\n{after}"), following)
}

/// Redacts lines together, since a private key takes several.
fn redacted(lines: &[String]) -> Vec<String> {
    redact(&lines.join("\n"))
        .lines()
        .map(str::to_owned)
        .collect()
}

/// As many of the last lines as fit.
fn fit_end(lines: &[String], budget: usize) -> String {
    let lines = redacted(lines);
    let size = |width: usize| {
        lines
            .iter()
            .map(|line| line.len().min(width) + 1)
            .sum::<usize>()
    };
    let width = WIDTHS.into_iter().find(|&width| size(width) <= budget);
    let width = width
        .unwrap_or(WIDTHS[WIDTHS.len() - 1])
        .min(budget.saturating_sub(1));
    let mut used = 0;
    let mut kept: Vec<String> = (lines.iter().rev())
        .map(|line| cut_middle(line, width) + "\n")
        .take_while(|line| {
            used += line.len();
            used <= budget
        })
        .collect();
    kept.reverse();
    kept.concat()
}

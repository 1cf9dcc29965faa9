//! Tidies a diagnosis' excerpt for the prompt: no line twice, none cut, and no chatter.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::build_log::{BuildLog, is_compilation};
use crate::diagnosis::Diagnosis;
use crate::text::{self, built_in};

/// The longest that a message may be once it is whole again.
const LONGEST_LINE: usize = 2000;
/// The longest of Spack's commands that is written out a second time.
const LONGEST_REPEATED: usize = 100;
const CAUSAL_LINE: &str = ">>> ";
const OTHERS: &str = "[other compiler commands]\n";

static CHATTER: LazyLock<Regex> = LazyLock::new(|| {
    let patterns: Vec<_> = text::entries(include_str!("chatter.txt")).collect();
    built_in(&patterns.join("|").replace(r"\b", r"(?-u:\b)"))
});
static MAKE_GIVES_UP: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"^\s*g?make(?:\[\d+\])?: \*\*\* \[.*\] Error \d+$"));

/// The lines that say something.
pub fn without_chatter(text: &str) -> Vec<&str> {
    let mut has_given_up = false;
    let says_something = |line: &&str| {
        if MAKE_GIVES_UP.is_match(line) {
            return !std::mem::replace(&mut has_given_up, true);
        }
        !CHATTER.is_match(line.trim_start())
    };
    text.lines().filter(says_something).collect()
}

/// The package, the hint and the excerpt, less the lines that are `told` elsewhere in the prompt.
pub fn tidy(diagnosis: &Diagnosis, log: &BuildLog, told: &str) -> String {
    let whole = diagnosis.excerpt.lines().map(|line| {
        let rest = line.trim_start_matches(CAUSAL_LINE);
        let mark = &line[..line.len() - rest.len()];
        format!(
            "{mark}{}\n",
            log.uncut.get(rest).map_or(rest, String::as_str)
        )
    });
    let whole: String = whole.collect();
    let failed = log.failed.as_ref().map(|(line, _)| line.as_str());
    let mut earlier: HashSet<_> = told.lines().map(str::trim).collect();
    let (mut section, mut heading, mut follows_a_gap) = (Vec::new(), None, false);

    let mut tidy = format!("Category: {}\n", diagnosis.category);
    tidy.extend((diagnosis.package.iter()).map(|it| format!("Package: {it}\n")));
    tidy.extend((diagnosis.hint.iter()).map(|it| format!("Hint: {it}\n")));
    for line in without_chatter(&whole) {
        if line.starts_with("--- ") && line.ends_with(" ---") {
            // Within a section, a line may well recur, as a compiler's carets do.
            earlier.extend(section.drain(..));
            // It may reach back over the cause, whose lines are not shown again.
            heading = Some(line.replace("--- end of ", "--- other lines near the end of "));
            continue;
        }
        let words = line.trim_start_matches(CAUSAL_LINE).trim();
        section.push(words);
        let is_causal = line.starts_with(CAUSAL_LINE);
        // A line of carets belongs to the one above it.
        let is_told =
            earlier.contains(words) && (follows_a_gap || words.contains(char::is_alphabetic));
        follows_a_gap = is_told;
        let command = line
            .strip_prefix("==> [")
            .and_then(|it| it.split_once("] "));
        let is_told = is_told || command.is_some_and(|(_, it)| log.has_run(it));
        if words.is_empty() || is_told && !is_causal {
            continue;
        }
        tidy.extend(heading.take().map(|it| format!("\n{it}\n")));
        if failed == Some(words) {
            tidy.push_str("[the command that failed, as quoted below]\n");
        } else if words.len() > LONGEST_REPEATED && log.has_run(words) {
            tidy.push_str("[the last of Spack's commands, as quoted above]\n");
        } else if failed.is_some() && !is_causal && is_compilation(line) {
            // The others went well, and would fill the excerpt.
            tidy.push_str(if tidy.ends_with(OTHERS) { "" } else { OTHERS });
        } else {
            tidy.extend([&text::cut_middle(line, LONGEST_LINE), "\n"]);
        }
    }
    tidy
}

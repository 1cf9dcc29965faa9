//! Picks the failed probes out of `config.log`, or out of CMake's or Meson's own log.
//!
//! Many probes are meant to fail. Those that count are the last, and those that the error names.

use std::io::Read;
use std::sync::LazyLock;

use regex::Regex;

use super::excerpt::without_chatter;
use crate::text::{self, built_in};

const LARGEST_LOG: u64 = 64 << 20;
const LONGEST_PROBE: usize = 4 << 10;
/// How many of the last failures are shown, and how many of those that the error names.
const LAST: usize = 2;
const NAMED: usize = 2;
/// Words that any such error may have.
const COMMON: &str = "and are but cannot cmake cmakelists compiler configure could error failed \
    find for found install library meson message missing not please required see the txt with";

/// The start of a probe: Autoconf's, CMake's since 3.26 and before, and Meson's.
static START: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?mx) ^configure:\d+:\ checking\x20
        | ^\ \ -$ | ^(?:Performing|Determining)\ .*\ failed\ with\ the\ following
        | ^Running\ (?:compile|command): | ^Determining\ dependency\x20 | ^Sanity\ testing\x20
        | ^Detecting\ compiler\ via",
    )
});
static FAILED: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?m)\$\? = [1-9]|^ +exitCode: [^0]|failed with the following|` -> -?[1-9]")
});
/// What Autoconf writes after its last probe.
const VARIABLES: &str = "## ---------------- ##\n## Cache variables";

pub fn failed(log: impl Read, cause: &str) -> String {
    let mut bytes = Vec::new();
    if log.take(LARGEST_LOG).read_to_end(&mut bytes).is_err() {
        return String::new();
    }
    let log = String::from_utf8_lossy(&bytes);
    let log = log.split_once(VARIABLES).map_or(&*log, |(it, _)| it);
    let starts: Vec<_> = START.find_iter(log).map(|it| it.start()).collect();
    let ends = starts.iter().skip(1).copied().chain([log.len()]);
    let probes = starts
        .iter()
        .zip(ends)
        .map(|(start, end)| &log[*start..end]);
    let failed: Vec<_> = probes.filter(|it| FAILED.is_match(it)).collect();

    let said = |probe: &str| without_chatter(probe).join("\n");
    let named = words(cause);
    let last = failed.len().saturating_sub(LAST);
    let shared = |at: usize| {
        let own = words(&title(failed[at]));
        named.iter().filter(|it| own.contains(it)).count()
    };
    let mut ranked: Vec<_> = (0..last).map(|at| (shared(at), at)).collect();
    ranked.retain(|(shared, _)| *shared > 0);
    ranked.sort_unstable();
    let mut chosen: Vec<_> = ranked.iter().rev().take(NAMED).map(|it| it.1).collect();
    chosen.sort_unstable();
    let shown = chosen.into_iter().chain(last..failed.len()).map(|at| {
        let probe = text::redact(&text::plain(&said(failed[at])));
        let lines: Vec<_> = probe.lines().filter(|it| !it.trim().is_empty()).collect();
        text::head_and_tail(&lines.join("\n"), LONGEST_PROBE)
    });
    shown.collect::<Vec<_>>().join("\n\n")
}

/// The lines that say what a probe is about. Its commands name every dependency.
fn title(probe: &str) -> String {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        built_in(
            r#"(?m)^configure:\d+: checking .*|^ +(?:- "[A-Z][a-z]+ |variable: ).*|^(?:Performing|Determining|Checking|Has|Header|Library) .*"#,
        )
    });
    let lines: Vec<_> = TITLE.find_iter(probe).map(|it| it.as_str()).collect();
    lines.join("\n")
}

/// The words of a text that may name a thing, with `libz` as `z`.
fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase();
    let all = text.split(|c: char| !c.is_alphanumeric());
    let telling = all.filter(|word| {
        word.len() > 2 && word.parse::<u64>().is_err() && COMMON.split(' ').all(|it| it != *word)
    });
    telling
        .map(|it| it.trim_start_matches("lib").into())
        .collect()
}

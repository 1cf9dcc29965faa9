//! What holds for every log. `scripts/fuzz` checks the public functions on inputs of its own.

use std::fs;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{diagnosed, file, real};
use crate::diagnosis::excerpt::BUDGET;
use crate::diagnosis::lines::CAUSE_WIDTH;
use crate::diagnosis::{Diagnosis, Pages, Place, Position, Verdict, diagnose, verdict};
use crate::text::plain;

const HEADING: &str = "=== VERDICT ===";

/// Text as Windows PowerShell saves it.
pub fn from_powershell(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The text, if it is as a Unix editor would save it.
pub fn clean(bytes: &[u8]) -> Option<&str> {
    let is_odd = |c: char| c == '\u{feff}' || (c.is_control() && !"\n\t".contains(c));
    str::from_utf8(bytes).ok().filter(|it| !it.contains(is_odd))
}

/// Without the name of its temporary file.
fn unnamed(found: Diagnosis) -> Diagnosis {
    let name = found.log.as_ref().and_then(|it| it.file_name()?.to_str());
    Diagnosis {
        excerpt: found.excerpt.replace(name.unwrap_or("log"), "log"),
        log: None,
        ..found
    }
}

pub fn of_any_log(bytes: &[u8]) {
    let log = file(bytes);
    let Ok(found) = diagnose(&[log.path().to_owned()]) else {
        // Only a packed file may be refused, and text is never taken for one.
        return of_any_log(&[b"\n", bytes].concat());
    };
    assert!(found.cause.len() <= CAUSE_WIDTH && !found.cause.contains('\n'));
    assert!(found.excerpt.len() <= BUDGET && found.excerpt.contains(&found.cause));
    let texts = [&found.cause, &found.excerpt].into_iter();
    for text in texts.chain(&found.package).chain(&found.hint) {
        assert_eq!(&plain(text), text);
    }
    let Some(text) = clean(bytes) else { return };
    if let Some(line) = found.line {
        let pages = Pages {
            cause: Place::of(log.path(), line),
            file: log.into_file(),
            is_growing: false,
        };
        assert!(pages.page(Position::Opening).unwrap().cause.is_some());
    }
    assert_eq!(unnamed(diagnosed(from_powershell(text))), unnamed(found));
}

/// The rule as the manual gives it: whether the text passes, if it has a verdict.
fn passes(text: &str) -> Option<bool> {
    let lines: Vec<_> = text.lines().collect();
    let block = &lines[lines.iter().rposition(|it| it.trim_end() == HEADING)?..];
    let says = |key, value| {
        let pairs = block.iter().filter_map(|line| line.split_once('='));
        let given = pairs.filter(|pair| pair.0.trim() == key);
        given
            .map(|pair| plain(pair.1))
            .map(|it| it.trim() == value)
            .eq([true])
    };
    Some(says("exit_code", "0") && says("goal_met", "yes"))
}

pub fn of_any_verdict(bytes: &[u8]) {
    let followed_by = |end: &str| {
        let log = file([b"\n", bytes, b"\n", end.as_bytes()].concat());
        verdict(log.path()).unwrap()
    };
    let good = format!("{HEADING}\nexit_code=0\ngoal_met=yes");
    assert_eq!(followed_by(&good), Verdict::Passed);
    assert_ne!(followed_by("goal_met=no"), Verdict::Passed);

    let found = followed_by("");
    let reason = found.to_string();
    assert!(reason.len() <= CAUSE_WIDTH && reason == plain(&reason));
    // A longer line is matched in pieces.
    if let Some(text) = clean(bytes).filter(|it| it.lines().all(|line| line.len() < 4000)) {
        let passed = (found != Verdict::Absent).then_some(found == Verdict::Passed);
        assert_eq!(passed, passes(text));
    }
}

/// The shorter of the real logs.
static REAL: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut paths: Vec<_> = real::cases().into_iter().flat_map(|it| it.logs).collect();
    paths.sort();
    let texts = paths.iter().map(|path| fs::read_to_string(path).unwrap());
    texts.filter(|text| text.len() < 8000).collect()
});

fn real_log() -> impl Strategy<Value = &'static str> {
    any::<Index>().prop_map(|index| index.get(&REAL).as_str())
}

/// Pieces of real logs, with stray bytes between them.
fn damaged_log() -> impl Strategy<Value = Vec<u8>> {
    let stray = prop_oneof![
        r"[\n\t é\u{a0}\u{202e}]{0,3}".prop_map(String::into_bytes),
        r"[\r\x00\x1b\u{feff}\[0;m]{0,3}".prop_map(String::into_bytes),
        prop::collection::vec(any::<u8>(), 0..3),
    ];
    let piece = (real_log(), any::<Index>(), stray).prop_map(|(log, start, stray)| {
        let (before, after) = log.as_bytes().split_at(start.index(log.len()));
        [&before[before.len() / 2..], &stray, after].concat()
    });
    prop::collection::vec(piece, 1..3).prop_map(|pieces| pieces.concat())
}

fn script_output() -> impl Strategy<Value = String> {
    let odd = r"(|[ \t>+]|\u{a0})(exit_code|goal_met|=== VERDICT ===)[ \t\u{a0}]?(=[ \t]?(0|1|00|yes|no|Yes|) ?)?";
    let usual = vec![HEADING, "exit_code=0", "goal_met=yes", "make: *** Error 2"];
    let line = prop_oneof![
        1 => odd,
        2 => select(usual).prop_map(str::to_owned),
        1 => Just(format!("{HEADING}\nexit_code=0\ngoal_met=yes")),
    ];
    prop::collection::vec(line, 0..6).prop_map(|lines| lines.join("\n"))
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_damaged_log_gives_a_bounded_plain_diagnosis(log in damaged_log()) {
        of_any_log(&log);
    }

    #[test]
    fn a_verdict_follows_its_rule(output in script_output()) {
        of_any_verdict(output.as_bytes());
    }

    #[test]
    fn no_earlier_output_decides_a_verdict(log in damaged_log()) {
        of_any_verdict(&log);
    }

    #[test]
    fn a_token_is_hidden_wherever_it_stands(log in real_log(), place in any::<Index>()) {
        let spaces: Vec<_> = log.match_indices([' ', '\n']).map(|it| it.0).collect();
        let (before, after) = log.split_at(*place.get(&spaces));
        let found = diagnosed(format!("{before} ghp_zq7made0up1value2for3tests4only5zq7x{after}"));
        let shown = serde_json::to_string(&found).unwrap();
        prop_assert!(!shown.contains("zq7"), "{shown}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(20))]

    #[test]
    fn errors_that_make_ignored_hide_no_later_one(count in 0..300_u64) {
        let ignored = |n| format!("t{n}.c:1:2: error: no\nmake: [t{n}.o] Error 1 (ignored)\n");
        let failure = "a.c:1:2: error: 'x' undeclared\nmake: *** [a.o] Error 1\n";
        let found = diagnosed((0..count).map(ignored).collect::<String>() + failure);
        prop_assert_eq!(found.line, Some(2 * count + 1));
        prop_assert_eq!(found.signature, diagnosed(failure).signature);
    }
}

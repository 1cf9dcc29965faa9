//! Logs that real Spack wrote, against the answers in `expected.tsv`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::diagnosis::{Diagnosis, diagnose};

pub(super) struct Case {
    name: String,
    pub logs: Vec<PathBuf>,
    expected: [String; 4],
}

pub(super) fn cases() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/failure-logs");
    let table = fs::read_to_string(root.join("expected.tsv")).unwrap();
    let case = |row: &str| {
        let mut cells = row.split('\t').map(str::to_owned);
        let name = cells.next().unwrap();
        let logs = fs::read_dir(root.join(&name)).unwrap();
        Case {
            logs: logs.map(|entry| entry.unwrap().path()).collect(),
            expected: cells.collect::<Vec<_>>().try_into().unwrap(),
            name,
        }
    };
    let cases: Vec<Case> = table.lines().skip(1).map(case).collect();
    let dirs = fs::read_dir(&root).unwrap().flatten();
    assert_eq!(
        cases.len(),
        dirs.filter(|entry| entry.path().is_dir()).count()
    );
    cases
}

/// The diagnosis in the table's terms.
pub(super) fn answer(found: &Diagnosis, part_of_cause: &str) -> [String; 4] {
    let missing = found.missing.as_ref().map(|missing| {
        let missing = serde_json::to_value(missing).unwrap();
        format!(
            "{}:{}",
            missing["kind"].as_str().unwrap(),
            missing["name"].as_str().unwrap()
        )
    });
    let has_part = found.cause.contains(part_of_cause);
    [
        found.category.to_string(),
        if has_part {
            part_of_cause
        } else {
            &found.cause
        }
        .to_owned(),
        found.package.clone().unwrap_or("-".into()),
        missing.unwrap_or("-".into()),
    ]
}

#[test]
fn every_case_gets_its_expected_answer() {
    let wrong: Vec<String> = cases()
        .iter()
        .filter_map(|case| {
            let found = answer(&diagnose(&case.logs).unwrap(), &case.expected[1]);
            (found != case.expected).then(|| {
                format!(
                    "{}\n  want {:?}\n  got  {found:?}",
                    case.name, case.expected
                )
            })
        })
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn the_order_of_the_logs_does_not_matter() {
    for mut case in cases() {
        let forwards = diagnose(&case.logs).unwrap();
        case.logs.reverse();
        assert_eq!(diagnose(&case.logs).unwrap(), forwards, "{}", case.name);
    }
}

#[test]
fn a_copy_from_a_ci_page_an_email_or_an_editor_gets_the_same_answer() {
    let forms: [fn(&str) -> String; 4] = [
        |line| format!("{line}\r"),
        |line| format!("2026-01-02T03:04:05.6789012Z \x1b[0m{line}\x1b[K\r\n"),
        |line| format!("{line} \n").replace(' ', "\u{a0}"),
        |line| {
            let tabs = (line.len() - line.trim_start_matches(' ').len()) / 8;
            format!("{}{}\n", "\t".repeat(tabs), &line[8 * tabs..])
        },
    ];
    let dir = tempfile::tempdir().unwrap();
    let essentials = |logs: &[PathBuf]| {
        let found = diagnose(logs).unwrap();
        (found.cause, found.line, found.signature)
    };
    for case in cases() {
        let original = essentials(&case.logs);
        for form in forms {
            let paste = |log: &PathBuf| {
                let text = fs::read_to_string(log).unwrap();
                let copy = dir.path().join(log.file_name().unwrap());
                fs::write(&copy, text.lines().map(form).collect::<String>()).unwrap();
                copy
            };
            let copies: Vec<_> = case.logs.iter().map(paste).collect();
            assert_eq!(essentials(&copies), original, "{}", case.name);
        }
    }
}

#[test]
fn a_missing_language_is_named_without_a_probe_log_and_from_any_one_log() {
    let cases = cases();
    let lacking: Vec<&Case> = (cases.iter())
        .filter(|case| case.expected[3].starts_with("language:"))
        .collect();
    assert!(lacking.len() >= 12);
    for case in lacking {
        for log in &case.logs {
            let found = answer(&diagnose(std::slice::from_ref(log)).unwrap(), "");
            assert_eq!(found[3], case.expected[3], "{}", log.display());
        }
    }
}

#[test]
fn the_line_of_a_long_message_is_that_of_the_sentence_which_the_cause_quotes() {
    let case = cases().into_iter().find(|it| it.name == "cmake-missing");
    let found = diagnose(&case.unwrap().logs).unwrap().located();
    let log = fs::read_to_string(found.log.unwrap()).unwrap();
    let place = found.place.unwrap();
    let sentence = "  Could not find a package configuration file provided by";
    assert!(found.cause.contains(sentence.trim()), "{}", found.cause);
    assert!(log[usize::try_from(place.offset).unwrap()..].starts_with(sentence));
    assert_eq!((found.line, place.line), (Some(15), 15));
}

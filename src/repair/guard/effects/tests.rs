//! Arguments before and after a plan, for a spec with `+foo`.

use serde_json::{Value, json};

use super::*;

/// `with` and `without` are one call's words, with the variant and without it.
fn evaluation(row: &str) -> Value {
    let rehearsal = |words: &str| {
        let words: Vec<_> = words
            .split_whitespace()
            .map(|it| it.replace('·', " "))
            .collect();
        json!({"calls": [{"kind": "run", "name": "make", "words": words}]})
    };
    let (with, without) = row.split_once('|').unwrap();
    json!({
        "as_is": rehearsal(with),
        "changes": [{"variant": "foo", "from": "+foo", "is_on": true, "rehearsal": rehearsal(without)}],
    })
}

#[test]
fn arguments_are_judged_by_their_effect() {
    let table = include_str!("../../../../tests/fixtures/guard/arguments.tsv");
    for row in table.lines().filter(|line| !line.starts_with('#')) {
        let [before, now, expected] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row} needs three columns");
        };
        let effects = json!({
            "name": "wave", "is_root": true, "asked": [],
            "before": evaluation(before), "now": evaluation(now),
        });
        let terms = Terms {
            package: "wave",
            choice: None,
            has_request: false,
            is_draft: false,
            test: true,
        };
        let mut found = Findings::default();
        package(
            &serde_json::from_value(effects).unwrap(),
            &terms,
            &mut found,
        );
        let ruling = match (found.objections.len(), found.to_review.len()) {
            (0, 0) => "kept",
            (0, _) => "to review",
            _ => "undone",
        };
        assert_eq!(ruling, expected, "{row}: {found:?}");
    }
}

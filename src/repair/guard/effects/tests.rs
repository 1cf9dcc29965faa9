//! Arguments before and after a plan, for a spec with `+foo`.

use serde_json::{Value, json};

use super::*;

/// The words with the variant and without it. They go to Make, until one such as `$ctest` starts
/// another program's, or `$environment` the variables.
fn evaluation(row: &str) -> Value {
    let rehearsal = |words: &str| {
        let line = format!("make {words}");
        let call = |words: &str| {
            let mut words = words.split_whitespace().map(|it| it.replace('·', " "));
            let name = words.next().unwrap();
            let kind = if name == "environment" { "set" } else { "run" };
            json!({"kind": kind, "name": name, "words": words.collect::<Vec<_>>()})
        };
        json!({"calls": line.split('$').map(call).collect::<Vec<_>>()})
    };
    let (with, without) = row.split_once('|').unwrap_or((row, row));
    json!({
        "as_is": rehearsal(with),
        "changes": [{"variant": "foo", "from": "+foo", "is_on": true, "rehearsal": rehearsal(without)}],
    })
}

fn findings(mut effects: Value, test: bool) -> Findings {
    (effects["name"], effects["is_root"]) = (json!("wave"), json!(true));
    effects["asked"] = json!([]);
    let terms = Terms {
        package: "wave",
        choice: None,
        has_request: false,
        is_draft: false,
        test,
    };
    let mut found = Findings::default();
    package(
        &serde_json::from_value(effects).unwrap(),
        &terms,
        &mut found,
    );
    found
}

#[test]
fn arguments_are_judged_by_their_effect() {
    let table = include_str!("../../../../tests/fixtures/guard/arguments.tsv");
    let mut wrong = Vec::new();
    for row in table.lines().filter(|line| !line.starts_with('#')) {
        let columns: Vec<_> = row.split('\t').collect();
        let effects = json!({"before": evaluation(columns[0]), "now": evaluation(columns[1])});
        for (test, expected) in [(false, columns[2]), (true, columns[columns.len() - 1])] {
            let found = findings(effects.clone(), test);
            let ruling = match (found.objections.len(), found.to_review.len()) {
                (0, 0) => "kept",
                (0, _) => "to review",
                _ => "undone",
            };
            if ruling != expected {
                wrong.push(format!("{row}, with test = {test}: {found:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_target_that_comes_or_goes_is_named() {
    let now = evaluation("-j 4 libfoo.a $make -C lib install");
    let found = findings(
        json!({"before": evaluation("$make install"), "now": now}),
        false,
    );
    let expected = [
        "stopped building the default target",
        "stopped building the target `install`",
        "began building the target `install` in lib",
        "began building the target `libfoo.a`",
    ];
    assert_eq!(found.to_review, expected.map(|it| sentence("wave", it)));
}

#[test]
fn an_exception_is_sure_if_the_earlier_text_does_not_name_it() {
    for list in ["unresolved_libraries", "skip_modules", "import_modules"] {
        let mut now = evaluation("");
        now["lists"] = json!({list: ["x"]});
        let mut in_part = evaluation("");
        in_part["failures"] = json!(["`unreadable = []` does not load"]);
        let error = json!("NameError");
        for (before, unloadable) in [
            (&json!({}), &error),
            (&now, &error),
            (&in_part, &Value::Null),
        ] {
            for (newly_named, objections) in [(vec![list], 1), (vec![], 0)] {
                let effects = json!({
                    "before": before, "unloadable": unloadable, "newly_named": newly_named, "now": now,
                });
                let found = findings(effects.clone(), false);
                assert_eq!(found.objections.len(), objections, "{effects}: {found:?}");
                assert!(found.to_review[0].contains("could not be compared in full"));
            }
        }
    }
}

#[test]
fn in_a_package_of_c_alone_any_permissive_flag_is_for_c() {
    let now = evaluation("FLAGS=-fpermissive");
    let effects = json!({"before": evaluation(""), "now": now, "is_c_alone": true});
    assert!(findings(effects, false).objections[0].contains("`-fpermissive`"));
}

//! The judgement, on sources as upstream has them and as mistakes make them.

use serde_json::{Value, json};

use super::judge::{Evidence, judge};
use super::source::{Sighting, Source};

/// `app@2.0`, beside 1.0, with a silent archive.
fn source(edit: impl FnOnce(&mut Value)) -> Source {
    let mut source = json!({
        "node": "", "path": "", "package": "app", "version": "2.0", "kind": "archive", "pin": "ab",
        "urls": [url("2.0")], "is_git": false, "is_manual": false, "labels": [],
        "release": {"versions": ["2.0", "1.0"], "twins": [], "has_own_patch": false},
    });
    edit(&mut source);
    let trial = serde_json::from_value(source["trial"].take()).unwrap();
    let mut source: Source = serde_json::from_value(source).unwrap();
    source.trial = trial;
    source
}

fn url(version: &str) -> String {
    format!("https://example.invalid/app-{version}.tar.gz")
}

/// The cause or the warning. `facts` may hold `new`, `upstream`, `seen` and a file name.
fn said(source: &Source, facts: &[&str]) -> Result<String, String> {
    let seen = Sighting {
        package: "app".into(),
        version: "0.9".into(),
        url: url("0.9"),
        gave: true,
    };
    let names = facts.iter().filter(|it| it.starts_with("app"));
    let evidence = Evidence {
        sightings: &Vec::from_iter(facts.contains(&"seen").then_some(seen)),
        added_as: &names.map(|it| (*it).to_owned()).collect::<Vec<_>>(),
        is_new: &|| facts.contains(&"new"),
        is_upstreams: &|| facts.contains(&"upstream"),
    };
    let judged = judge(source, &evidence, "of the test");
    judged.map(Option::unwrap_or_default).map_err(|it| it.cause)
}

#[test]
fn the_best_witness_says_whose_archive_it_is() {
    for (label, has_twin, facts, is_sound) in [
        ("app-2.0", true, &["app-1.0.tgz"][..], true),
        ("app-1.0", true, &["app-2.0.tgz", "upstream"], false),
        ("app", true, &["app_2.0.orig.tgz"], true),
        ("app", true, &[], false),
        ("app", false, &[], true),
        ("app-1.0", false, &[], false),
        ("app-1.9", false, &[], false),
        ("app-1.9", false, &["app-2.0.tgz"], true),
        ("app-1.9", false, &["upstream"], true),
        ("app-2.0.1", false, &[], true),
        ("app", false, &["app-1.9.tgz"], false),
        ("app", false, &["seen"], false),
    ] {
        let source = source(|it| {
            it["labels"] = json!([label]);
            if has_twin {
                it["release"]["twins"] = json!([{"version": "1.0", "address": url("1.0")}]);
            }
        });
        let said = said(&source, facts);
        assert_eq!(said.is_ok(), is_sound, "{label} {facts:?}: {said:?}");
    }
}

#[test]
fn an_archive_that_is_not_here_is_waited_for_only_if_a_build_will_fetch_it() {
    let mut copy = source(|it| {
        it["labels"] = Value::Null;
        it["release"]["twins"] = json!([{"version": "1.0", "address": url("1.0")}]);
    });
    assert!(said(&copy, &[]).is_ok());
    copy.is_built = true;
    assert!(said(&copy, &[]).is_err());
}

#[test]
fn another_versions_url_or_tag_is_wrong_although_it_works_unless_a_patch_makes_the_difference() {
    let copy = |edit: fn(&mut Value)| {
        source(|it| {
            it["urls"] = json!([url("1.0")]);
            it["release"]["twins"] = json!([{"version": "1.0", "address": url("1.0")}]);
            it["trial"] = json!({"answer": {"kind": "gave", "url": "", "detail": ""}});
            edit(it);
        })
    };
    let cause = |source| said(&source, &["upstream"]).unwrap_err();
    assert!(cause(copy(|_| {})).contains("has the URL of version 1.0"));
    let tagged = copy(|it| (it["is_git"], it["release"]["tag"]) = (true.into(), "v1.0".into()));
    assert!(cause(tagged).contains("has the tag of version 1.0"));
    let nameless = copy(|it| {
        it["urls"][0] = url("latest").into();
        it["release"]["twins"][0]["address"] = url("latest").into();
    });
    assert!(cause(nameless).contains("has the checksum of version 1.0"));
    let patched = copy(|it| it["release"]["has_own_patch"] = true.into());
    assert_eq!(said(&patched, &[]).unwrap(), "");
}

#[test]
fn only_an_outage_or_a_mirror_of_an_old_url_excuses_a_url() {
    for (kind, mirror, is_online, facts, is_sound) in [
        ("missing", None, false, &[][..], false),
        ("missing", Some("site"), false, &[], true),
        ("missing", Some("site"), false, &["new"], false),
        ("other", Some("site"), false, &[], true),
        ("other", Some("site"), false, &["seen"], false),
        ("outage", None, true, &["new"], true),
        ("no-host", None, false, &["new"], true),
        ("no-host", None, true, &[], false),
    ] {
        let source = source(|it| {
            let answer = json!({"kind": kind, "url": url("2.0"), "detail": ""});
            it["labels"] = json!(["app-2.0"]);
            it["trial"] = json!({"answer": answer, "mirror": mirror, "is_online": is_online});
        });
        let said = said(&source, facts);
        assert_eq!(said.is_ok(), is_sound, "{kind} {facts:?}: {said:?}");
        assert!(said.unwrap_or_else(|it| it).contains(&url("2.0")));
    }
}

#[test]
fn a_dead_url_of_a_recipe_that_nobody_is_working_on_is_only_a_warning() {
    for (kind, is_sound) in [("missing", true), ("other", false)] {
        let answer = json!({"kind": kind, "url": url("2.0"), "detail": ""});
        let mut source = source(|it| it["trial"] = json!({"answer": answer}));
        source.is_foreign = true;
        assert_eq!(said(&source, &[]).is_ok(), is_sound, "{kind}");
    }
}

//! Holds the Rust type of each request and report to its twin in `scripts/messages.py`.

use std::collections::BTreeMap;
use std::process::Command;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

use super::install::{binaries, build, fetch, origins, steps};
use super::toolchain::{detect, externals};
use super::{DagHash, build_cache, concretize, environment, inspect, newer, proof, verify};

const MESSAGES: &str = include_str!("../scripts/messages.py");

fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

/// How this text of `messages.py` differs from the Rust types.
fn differences(messages: &str) -> String {
    type ByName<T> = BTreeMap<String, T>;
    let schemas = BTreeMap::from([
        ("DetectRequest", schema::<detect::Request>()),
        ("Externals", schema::<ByName<Vec<externals::External>>>()),
        ("ConcretizeRequest", schema::<concretize::Request>()),
        ("ConcretizeReport", schema::<concretize::Report>()),
        (
            "AbsentExternals",
            schema::<Vec<concretize::site::AbsentExternal>>(),
        ),
        ("Origins", schema::<origins::Origins>()),
        ("TrialRequest", schema::<origins::Request>()),
        ("Trials", schema::<Vec<origins::source::Trial>>()),
        ("BuildRequest", schema::<build::Request>()),
        ("SurveyRequest", schema::<inspect::survey::Request>()),
        ("Surveys", schema::<BTreeMap<DagHash, inspect::Survey>>()),
        ("TestReport", schema::<verify::own_tests::Report>()),
        ("FetchRequest", schema::<fetch::Request>()),
        ("NeededSources", schema::<Vec<fetch::Source>>()),
        ("ListingRequest", schema::<newer::ListingRequest>()),
        ("Listings", schema::<Vec<newer::Listing>>()),
        ("ReleaseRequest", schema::<newer::ReleaseRequest>()),
        ("FoundRelease", schema::<newer::FoundRelease>()),
        ("FindRequest", schema::<newer::FindRequest>()),
        ("Publications", schema::<newer::Publications>()),
        ("Step", schema::<steps::Step>()),
        ("Isolation", schema::<proof::offline::Inside>()),
        ("Offers", schema::<binaries::Offers>()),
        ("EnvironmentRequest", schema::<environment::read::Request>()),
        ("EnvironmentReport", schema::<environment::read::Report>()),
        ("RootsRequest", schema::<environment::roots::Request>()),
        ("RootsReport", schema::<environment::roots::Report>()),
        ("PackRequest", schema::<build_cache::pack::Request>()),
        ("Withheld", schema::<Vec<DagHash>>()),
        ("Satisfies", schema::<bool>()),
        ("Misfit", schema::<super::release::misfit::Misfit>()),
    ]);
    let mut python = Command::new("python3");
    python.args(["-Ic", include_str!("compare_messages.py"), messages]);
    python.arg(serde_json::to_string(&schemas).unwrap());
    let output = python.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn rust_and_python_agree_on_every_message() {
    assert_eq!(differences(MESSAGES), "");
}

#[test]
fn a_change_to_one_side_is_named() {
    for (old, new, expected) in [
        (
            "  gap: Answer",
            "  n: int\n    gap: Answer",
            "array.n is only in Python",
        ),
        ("    heading: str\n", "", "Request.heading is only in Rust"),
        ("is_linked:", "linked:", "map.is_linked is only in Rust"),
        ("files: int", "files: str", "files: integer is only in Rust"),
        ("pin: str", "pin: str | None", "pin: null is only in Python"),
        (", \"outage\"", "", "kind: 'outage' is only in Rust"),
        (
            "Twin(TypedDict",
            "Twin(TypedDict, total=False",
            "version? is",
        ),
        (
            "Satisfies =",
            "class New(Link): n: int\nSatisfies =",
            "New is not",
        ),
    ] {
        let found = differences(&MESSAGES.replace(old, new));
        assert!(found.contains(expected), "{new}: {found}");
    }
}

//! The phases before a build, and repairs by rule.

use std::path::Path;

use serde_json::json;

use crate::lab::{Lab, copy};

#[test]
fn the_check_finds_what_is_wrong_before_anything_is_built() {
    let lab = Lab::real();
    let recipe = lab.read(lab.recipe());
    for (old, new, category, cause) in [
        (
            "def install(self, spec, prefix):",
            "def install(self",
            "recipe-syntax",
            "line 22",
        ),
        ("from pathlib", "import json\nfrom pathlib", "lint", "F401"),
        (
            r#"depends_on("c""#,
            r#"depends_on("no-such-thing""#,
            "lint",
            "no-such-thing",
        ),
    ] {
        lab.write(lab.recipe(), &recipe.replace(old, new));
        lab.run().fails("check", category, cause);
    }
}

#[test]
fn a_repositorys_own_style_is_enforced_and_nothing_is_rewritten() {
    let lab = Lab::real();
    lab.write(
        "packages/ruff.toml",
        "fix = true\nlint.ignore = ['F403', 'F405']\n",
    );
    lab.edit_recipe(r#"("c", "#, r#"( "c", "#);
    let recipe = lab.read(lab.recipe());
    lab.run().fails("check", "lint", "would be reformatted");
    assert_eq!(lab.read(lab.recipe()), recipe);
}

#[test]
fn an_impossible_spec_fails_to_concretize() {
    let lab = Lab::real();
    lab.edit_recipe("depends_on(", "conflicts(\"@1.0\")\n    depends_on(");
    lab.run().fails("solve", "concretization", "");
}

#[test]
fn a_cargo_recipe_is_not_blamed_for_what_its_base_class_lacks() {
    let lab = Lab::real();
    lab.edit_recipe(
        "makefile import MakefilePackage",
        "cargo import CargoPackage",
    );
    lab.edit_recipe("(MakefilePackage)", "(CargoPackage)");
    lab.exec(&["verify", "hello", "--until=concretize"])
        .exits(0);
}

#[test]
fn a_concretization_has_a_time_limit() {
    let mut lab = Lab::real();
    lab.edit_recipe("    url =", "    __import__('time').sleep(3600)\n    url =");
    lab.set("runner.solve_timeout_seconds", 2);
    lab.run()
        .fails("solve", "concretization", "solve_timeout_seconds");
    assert_eq!(lab.containers(), [""; 0]);
}

#[test]
fn a_library_that_the_compiler_misses_is_added_by_rule() {
    let mut lab = Lab::real();
    lab.flags("-include zlib.h");
    lab.set("runner.max_iterations", 1);
    // Its source is not at hand, so the run gets as far as fetching it.
    let run = lab.run().exits(1).says("zlib-ng@");
    assert_eq!(run.json()["attempts"][0]["category"], "missing-dependency");
    assert!(lab.read(lab.recipe()).contains(r#"depends_on("zlib-api")"#));
}

#[test]
fn the_example_is_repaired_by_rule() {
    let lab = Lab::cold();
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/heatrod"),
        lab.root(),
    );
    let config = "heatrod/spack-agent.toml";
    lab.write(
        config,
        &format!("{}\n[runner]\nnetwork = 'none'\n", lab.read(config)),
    );
    let run = lab.exec(&["run", "--json", "--config", config]).verified();
    let run = run.outcomes(&["failed", "passed"]);
    assert_eq!(run.json()["model_calls"], 0);
    assert_eq!(
        run.last()["built"],
        json!(["heatrod@1.0"]),
        "dependencies are built once"
    );
    assert_eq!(run.last()["compilers"]["cxx"], run.last()["compilers"]["c"]);
}

#[test]
fn a_mistake_in_the_sites_settings_is_not_blamed_on_the_recipe() {
    let mut lab = Lab::real();
    lab.agent("exit 1");
    lab.write("site/packages.yaml", "packages: {cmake: {buidable: true}}");
    lab.set("runner.spack_config", "site");
    let run = lab
        .run()
        .exits(1)
        .says("buidable")
        .says("runner.spack_config");
    assert_eq!(run.json()["model_calls"], 0);
}

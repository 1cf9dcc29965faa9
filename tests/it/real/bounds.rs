//! The rules' bounds and modules, which stay only if the next verification shows them right.

use serde_json::{Value, json};

use super::usable::{RECIPES, package};
use crate::lab::Lab;

/// Makes the goal `app@2.0`, of a recipe that also has 1.0. Returns the recipe's path.
fn app(lab: &mut Lab, directives: &[&str], script: &str) -> String {
    package(lab, "app", directives, script);
    let recipe = format!("{RECIPES}/app/package.py");
    lab.edit(&recipe, "version(", "version(\"2.0\")\n    version(");
    lab.set("goal.spec", "app@2.0");
    lab.set("goal.expect_commands", Vec::<String>::new());
    recipe
}

fn of_each_attempt(run: &Value, key: &str) -> Value {
    let attempts = run["attempts"].as_array().unwrap().iter();
    attempts.map(|it| it[key].clone()).collect()
}

#[test]
fn a_floor_stays_only_if_it_cures_the_failure() {
    let mut lab = Lab::real();
    let installs = r#"version=$(basename "$1" | cut -d- -f2)
        write lib/pkgconfig/greet.pc "Name: greet\nDescription: greets\nVersion: $version""#;
    package(&lab, "greet", &[], installs);
    let both = "version(\"2.0\")\n    version(\"1.0\", preferred=True)";
    lab.edit(
        format!("{RECIPES}/greet/package.py"),
        "version(\"1.0\")",
        both,
    );
    let needs = [
        r#"depends_on("greet")"#,
        r#"depends_on("pkgconfig", type="build")"#,
    ];
    let asks = "pkg-config --print-errors --exists 'greet >= 2.0'\nscript app '#!/bin/sh'";

    let in_vain =
        "echo \"Package 'greet' has version '1.0', required version is '>= 2.0'\"; exit 1";
    let recipe = app(&mut lab, &needs, in_vain);
    let before = lab.read(&recipe);
    let run = lab.run().exits(2).json();
    assert_eq!(of_each_attempt(&run, "rolled_back_to"), json!([null, 1]));
    assert_eq!(lab.read(&recipe), before);

    app(&mut lab, &needs, asks);
    lab.run().verified().outcomes(&["failed", "passed"]);
    let floor = "    depends_on(\"greet\")\n    depends_on(\"greet@2:\", when=\"@2:\")\n";
    let expected = before.replace("    depends_on(\"greet\")\n", floor);
    assert_eq!(lab.read(&recipe), expected);
}

#[test]
fn a_module_that_only_the_build_was_given_is_declared_for_run_time() {
    let mut lab = Lab::real();
    // A second Python once made Spack refuse every spec, for the sake of the image's Meson.
    let python = json!({"externals": [{"spec": "python@3.11.9", "prefix": "/usr"}]});
    let site = json!({"packages": {"python": python}});
    lab.write("site/packages.yaml", &site.to_string());
    lab.set("runner.spack_config", "site");

    let module = "write lib/perl5/Greet/Words.pm 'package Greet::Words; 1;'";
    package(&lab, "perl-greet", &[r#"extends("perl")"#], module);
    let needs = [
        r#"extends("perl")"#,
        r#"depends_on("perl-greet", type="build")"#,
    ];
    let module = "write lib/perl5/App.pm 'package App; use Greet::Words; 1;'";
    let recipe = app(&mut lab, &needs, module);
    let expected = (lab.read(&recipe)).replace(r#"type="build""#, r#"type=("build", "run")"#);
    let run = lab.run().verified().json();
    let summary = "depend on perl-greet to build and run: \
                   once installed, it finds no Perl module Greet::Words";
    assert_eq!(of_each_attempt(&run, "summary"), json!([null, summary]));
    assert_eq!(lab.read(&recipe), expected);
}

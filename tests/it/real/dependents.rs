//! `verify --dependents` and `--compare`, on a library and its dependents.

use serde_json::json;

use crate::lab::Lab;
use crate::verify::{column, git};

/// Writes a recipe with no source, whose install runs `script` with its dependency's prefix.
fn recipe(lab: &Lab, name: &str, directives: &str, script: &str) {
    let class = name[..1].to_uppercase() + &name[1..];
    let text = format!(
        r#"from spack_repo.builtin.build_systems.generic import Package

from spack.package import *


class {class}(Package):
    """A test's package."""

    has_code = False

    version("1.0")
    {directives}

    def install(self, spec, prefix):
        mkdirp(prefix.include)
        which("sh")("-ec", "{script}", prefix.include, spec["lib"].prefix.include)
"#
    );
    let file = format!("packages/spack_repo/lab/packages/{name}/package.py");
    lab.write(file, &text);
}

#[test]
fn only_the_dependent_that_the_change_breaks_is_a_regression() {
    let lab = Lab::real();
    recipe(&lab, "lib", "", "echo 'int old();' > $0/lib.h");
    let uses = |function| format!("grep {function} $1/lib.h > $0/uses.h");
    recipe(&lab, "app", "depends_on('lib')", &uses("old"));
    recipe(&lab, "rotten", "depends_on('lib')", &uses("never"));
    let by_way_of = "depends_on('lib')\n    depends_on('capped')";
    recipe(&lab, "wary", by_way_of, &uses("int"));
    recipe(&lab, "capped", "depends_on('lib@:1')", &uses("int"));
    for command in [&["init"][..], &["add", "."], &["commit", "--message=first"]] {
        git(&lab, command);
    }
    let script = "echo 'int new();' > $0/lib.h";
    recipe(&lab, "lib", "version('2.0')", script);

    let args = ["verify", "--json", "lib@2.0", "--dependents"];
    let ended = lab.exec(&[&args[..], &["--compare=HEAD", "--junit=junit.xml"]].concat());
    let report = ended.exits(2).json();
    let columns = ["spec", "outcome", "change"].map(|name| column(&report, name));
    let rows: Vec<_> = (0..4)
        .map(|at| columns.each_ref().map(|it| &it[at]))
        .collect();
    let expected = json!([
        ["lib@2.0", "passed", "new"],
        ["app ^lib@2.0", "failed", "regressed"],
        ["rotten ^lib@2.0", "failed", "same"],
        ["wary ^lib@2.0", "skipped", null],
    ]);
    assert_eq!(json!(rows), expected, "{report:#}");
    assert_eq!(report["results"][1]["base"]["spec"], "app ^lib");
    assert!(lab.read("junit.xml").contains(r#"failures="1""#));

    let args = ["verify", "rotten", "--compare=HEAD"];
    lab.exec(&args).exits(0).says("against HEAD: 1 same");
}

#[test]
fn a_dependent_that_can_no_longer_take_a_version_has_regressed() {
    let lab = Lab::real();
    for name in ["lib", "low"] {
        recipe(&lab, name, "version('2.0')", "true");
    }
    recipe(
        &lab,
        "app",
        "depends_on('lib')\n    depends_on('low@1')",
        "true",
    );
    // The clone is the repository itself, and so lacks the directories that give its namespace.
    for command in [&["init"][..], &["add", "."], &["commit", "--message=first"]] {
        git(&lab, &[&["-C", "spack_repo/lab"], command].concat());
    }
    recipe(
        &lab,
        "lib",
        "version('2.0')\n    depends_on('low@2', when='@2')",
        "true",
    );

    let args = [
        "verify",
        "--json",
        "lib@2.0",
        "--dependents",
        "--compare=HEAD",
        "--until=concretize",
    ];
    let report = lab.exec(&args).exits(2).json();
    let found = ["outcome", "change"].map(|name| column(&report, name));
    assert_eq!(
        json!(found),
        json!([["concretized", "failed"], ["same", "regressed"]]),
        "{report:#}"
    );
}

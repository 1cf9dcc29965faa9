//! `verify` with the real Spack and the real compilers.

use std::time::Duration;

use serde_json::{Value, json};

use super::sources::{Server, declare, release};
use crate::lab::Lab;
use crate::verify::{column, git};

const LANGUAGE: &str = "    depends_on(\"c\", type=\"build\")\n";

fn verify(lab: &Lab, args: &[&str], code: i32) -> Value {
    let ended = lab.exec(&[&["verify", "--json"], args].concat());
    ended.exits(code).json()
}

#[test]
fn three_toolchains_share_one_download_and_each_leaves_its_mark() {
    let mut lab = Lab::real();
    // Slow enough for every cell to want the archive meanwhile.
    let server = Server::of(lab.root().to_owned(), Duration::from_secs(5));
    lab.edit_recipe("https://example.invalid", &server.address);
    crate::lab::podman(&["volume", "rm", &lab.volume("downloads")]);
    lab.write("site/mirrors.yaml", "mirrors:: {}\n");
    lab.set("runner.spack_config", "site");
    let args = [
        "hello",
        "--toolchain=gcc,clang,oneapi",
        "--parallel=3",
        "--network=host",
    ];
    let report = verify(&lab, &args, 0);
    assert_eq!(server.downloads(), ["hello-1.0.tar.gz"]);

    let marks = [
        ("gcc", "GCC:"),
        ("llvm", "clang version"),
        ("intel-oneapi-compilers", "Intel(R)"),
    ];
    for (cell, (package, mark)) in report["results"].as_array().unwrap().iter().zip(marks) {
        let (name, version) = cell["compilers"]["c"]
            .as_str()
            .unwrap()
            .split_once('@')
            .unwrap();
        let producers = cell["producers"].as_array().unwrap();
        let mut producers = producers.iter().map(|it| it.as_str().unwrap());
        assert!(
            name == package && producers.any(|it| it.contains(mark) && it.contains(version)),
            "{cell}"
        );
        assert_eq!(cell["warnings"], json!([]));
    }
}

#[test]
fn a_declared_conflict_is_skipped_and_variants_are_flipped() {
    let lab = Lab::real();
    let directives = r#"    variant("loud", default=False, description="Shout")
    variant("polite", default=True, description="Say please")
    conflicts("~polite", msg="manners matter")
    conflicts("%clang", when="@1:", msg="it needs nested functions")
"#;
    lab.edit_recipe(LANGUAGE, &format!("{LANGUAGE}{directives}"));
    let report = verify(&lab, &["hello", "--toolchain=gcc,clang", "--variants"], 0);
    assert_eq!(
        column(&report, "spec"),
        json!(["hello", "hello", "hello +loud", "hello ~polite"])
    );
    assert_eq!(
        column(&report, "outcome"),
        json!(["passed", "skipped", "passed", "skipped"])
    );
    let causes = column(&report, "cause");
    assert_eq!(
        causes[1],
        "hello conflicts with %clang when @1: (it needs nested functions)"
    );
    assert_eq!(causes[3], "hello conflicts with ~polite (manners matter)");

    let as_a_dependency = r#"    depends_on("gcc", type="run", when="+loud")
    conflicts("^gcc", when="+loud")
"#;
    lab.edit_recipe(LANGUAGE, &format!("{LANGUAGE}{as_a_dependency}"));
    let asked_for = verify(&lab, &["hello ~polite", "hello +loud"], 2);
    assert_eq!(column(&asked_for, "outcome"), json!(["failed", "failed"]));
    let cause = &column(&asked_for, "cause")[1];
    assert_eq!(cause, "hello conflicts with ^gcc when +loud");
}

#[test]
fn changed_builds_what_a_condition_a_patch_or_shared_code_reaches() {
    let lab = Lab::real();
    let [new, old] = ["2.0", "1.0"].map(|version| {
        let checksum = release(&lab, version, version);
        lab.add_to_cache(&lab.path(version));
        checksum
    });
    declare(&lab, &[("2.0", &new), ("1.0", &old)]);
    let module = "packages/spack_repo/lab/build_systems/house.py";
    lab.write(module, "FLAGS = ''\n");
    let import = "from spack_repo.lab.build_systems import house\nfrom spack.package";
    lab.edit_recipe("from spack.package", import);
    lab.edit_recipe("{flags}", "{flags}{house.FLAGS}");
    let directives = "    variant('loud', default=False, description='Shout')\n    \
                      conflicts('+loud', when='@1.0')\n";
    lab.edit_recipe(LANGUAGE, &format!("{LANGUAGE}{directives}"));
    for command in [&["init"][..], &["add", "."], &["commit", "--message=first"]] {
        git(&lab, command);
    }
    let changed = |expected: Value| {
        let report = verify(&lab, &["--changed=HEAD"], 2);
        let cells = report["results"].as_array().unwrap().iter();
        let cells = cells.map(|it| json!([it["spec"], it["outcome"], it["category"]]));
        assert_eq!(cells.collect::<Value>(), expected, "{report:#}");
        git(&lab, &["stash", "--include-untracked"]);
        report["warnings"].to_string()
    };

    let patch = "--- a/hello.c\n+++ b/hello.c\n@@ -1 +1 @@\n-absent\n+present\n";
    lab.write(lab.recipe().with_file_name("fix.patch"), patch);
    lab.edit_recipe(
        LANGUAGE,
        &format!("{LANGUAGE}    patch('fix.patch', when='@1.0')\n"),
    );
    let branch = "if spec.satisfies('@1: +loud'):\n            flags = '-DBROKEN'\n        make(";
    lab.edit_recipe("make(", branch);
    changed(json!([
        ["hello", "passed", null],
        ["hello@1.0", "failed", "patch"],
        ["hello +loud", "failed", "compile"],
        ["hello@1.0 +loud", "skipped", null],
    ]));

    lab.write(module, "FLAGS = '-DBROKEN'\n");
    let said = changed(json!([["hello", "failed", "compile"]]));
    assert!(said.contains("`build_systems/house.py` changed, and is tested by `hello`"));
    lab.write(module.replace("house", "unused"), "broken(");
    assert!(changed(json!([])).contains("no recipe uses `build_systems/unused.py`"));
}

#[test]
fn tests_always_run_and_their_absence_is_said() {
    let lab = Lab::real();
    let test_method = r#"    @run_after("install")
    @on_package_attributes(run_tests=True)
    def check_install(self):
        if self.spec.satisfies("@2:"):
            Executable(self.prefix.bin.hello)()

    def build("#;
    lab.edit_recipe("    def build(", test_method);
    verify(&lab, &["hello"], 0);
    let again = lab.exec(&["verify", "hello", "--test"]).exits(0);
    again.says("built hello@1.0").says(", no tests");

    lab.edit_recipe("@2:", "@1:");
    let report = verify(&lab, &["hello", "--test"], 0);
    assert_eq!(column(&report, "tests"), json!([["build-time"]]));

    lab.edit_recipe("@1:", "@2:");
    let tests = r#"    def check(self):
        Executable(join_path(self.stage.source_path, "hello"))()

    def test_greeting(self):
        """Greets"""
        assert "world" in which(self.prefix.bin.hello)(output=str), "rude"

    def install("#;
    lab.edit_recipe("    def install(", tests);
    let report = verify(&lab, &["hello", "--test"], 0);
    assert_eq!(
        column(&report, "tests"),
        json!([["build-time", "stand-alone"]])
    );

    lab.edit_recipe("\"world\" in", "\"moon\" in");
    let cell = &verify(&lab, &["hello", "--test"], 2)["results"][0];
    assert_eq!([&cell["stage"], &cell["category"]], ["test", "test"]);
    assert!(cell["cause"].as_str().unwrap().contains("rude"), "{cell}");
}

#[test]
fn no_compiler_is_named_that_did_not_build_it() {
    let lab = Lab::real();
    lab.edit_recipe("make(f\"FLAGS", "make(\"CC=/usr/bin/gcc\", f\"FLAGS");
    let fortran = LANGUAGE.replace("\"c\"", "\"fortran\"");
    lab.edit_recipe(LANGUAGE, &format!("{LANGUAGE}{fortran}"));
    let cell = &verify(&lab, &["hello", "--toolchain=clang"], 2)["results"][0];
    assert_eq!(
        [&cell["stage"], &cell["compilers"]],
        [&json!("inspect"), &json!({})]
    );
    assert_eq!(
        cell["cause"],
        "hello.c was compiled by gcc, and not by clang"
    );
}

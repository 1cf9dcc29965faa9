//! The rules on a dependency's recipe.

use std::process::Command;

use serde_json::json;

use crate::lab::{Lab, stdout_of};

const RECIPE: &str = "packages/spack_repo/lab/packages/greet/package.py";

/// It calls a function that it does not declare, and two files define one variable.
const SOURCE: &str = "#include <stdio.h>\nint count;\n\
                      int main(void) { return puts(strdup(\"hello\")) < 0; }\n";

/// Makes `hello` need `greet`, whose Makefile has this `command`.
fn depend_on_greet(lab: &Lab, source: &str, command: &str) {
    lab.write("greet-1.0/hello.c", source);
    lab.write("greet-1.0/other.c", "int count;\n");
    let makefile = format!("hello:\n\t{command}\n");
    lab.write("greet-1.0/Makefile", &makefile);
    let mut tar = Command::new("tar");
    stdout_of((tar.args(["-czf", "greet-1.0.tar.gz", "greet-1.0"])).current_dir(lab.root()));
    let added = lab
        .exec(&["cache", "add", "--json", "greet-1.0.tar.gz"])
        .json();
    let hello = lab.read(lab.recipe());
    let (_, checksum) = hello.split_once("sha256=\"").unwrap();
    let greet = hello.replace(
        &checksum[..64],
        added["added"][0]["sha256"].as_str().unwrap(),
    );
    let greet = greet.replace("class Hello", "class Greet");
    lab.write(RECIPE, &greet.replace("hello-1.0", "greet-1.0"));
    lab.write(RECIPE.replace("package.py", "flags.txt"), "");
    lab.edit_recipe(
        "depends_on(",
        "depends_on(\"greet\", type=\"build\")\n    depends_on(",
    );
}

#[test]
fn the_rules_mend_a_dependency_only_once_it_is_writable() {
    let mut lab = Lab::real();
    depend_on_greet(&lab, SOURCE, "$(CC) $(FLAGS) -o hello hello.c other.c");
    let recipes = |lab: &Lab| [lab.read(lab.recipe()), lab.read(RECIPE)];
    let before = recipes(&lab);

    let run = lab.run().exits(2).outcomes(&["failed"]);
    let reason = run.json()["reason"].as_str().unwrap().to_owned();
    assert!(
        reason.ends_with("add \"greet\" to agent.writable_packages"),
        "{reason}"
    );
    assert_eq!(recipes(&lab), before);

    lab.set("agent.writable_packages", vec!["greet"]);
    lab.edit(
        RECIPE,
        "depends_on(",
        "depends_on(\"gmkae\", type=\"build\")\n    depends_on(",
    );
    let run = lab.run().verified().json();
    let attempts = run["attempts"].as_array().unwrap().iter();
    let summaries: Vec<_> = attempts.map(|it| &it["summary"]).collect();
    let expected = json!([
        null,
        "in greet: depend on gmake: no package is called gmkae",
        "in greet: declare strdup with -D_DEFAULT_SOURCE and <string.h> in hello.c",
        "in greet: give gcc 10 and later -fcommon",
    ]);
    assert_eq!(json!(summaries), expected);
    assert_eq!(lab.read(lab.recipe()), before[0]);
}

#[test]
fn a_dependency_that_installs_with_the_wrong_compiler_is_mended_from_its_archive() {
    let mut lab = Lab::real();
    let source = lab.read("source/hello.c");
    depend_on_greet(&lab, &source, "gcc -o hello hello.c");
    lab.set("agent.writable_packages", vec!["greet"]);
    lab.set("runner.toolchain", "clang");
    let run = lab.run().verified().outcomes(&["failed", "passed"]);
    run.says("in greet: use Spack's compilers");
}

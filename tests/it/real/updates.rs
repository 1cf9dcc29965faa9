//! `update` with the real Spack: repairs that keep to the new version, and one that does not.

use std::fs;

use crate::lab::{Lab, upstream};

#[test]
fn a_rule_keeps_to_the_new_version_and_an_agent_is_held_to_it() {
    let mut lab = Lab::real();
    let style = upstream("spack-packages").join("pyproject.toml");
    fs::copy(style, lab.path("packages/pyproject.toml")).unwrap();
    let careless = "int main(void) { puts(\"hello, world\"); }\n";
    let archive = lab.release("hello", "1.1", &[("hello.c", careless)]);
    let ended = lab.exec(&["update", "hello", "--archive", &archive, "--json"]);
    let (report, recipe) = (ended.exits(0).json(), lab.read(lab.recipe()));
    let repair = "if self.spec.satisfies(\"@1.1:\"):\n            filter_file(";
    assert!(recipe.contains(repair), "{recipe}");
    assert_eq!(report["results"][0]["built"][0], "hello@1.1", "{report:#}");
    let previous = &report["previous"][0];
    assert_eq!(
        [&previous["version"], &previous["verdict"]],
        ["1.0", "same"]
    );
    assert!(previous["detail"].to_string().contains("only its hash"));

    let broken = "#include <stdio.h>\nint main(void) { return FIXED; }\n";
    let archive = lab.release("hello", "1.2", &[("hello.c", broken)]);
    lab.set("runner.max_iterations", 1);
    lab.agent(
        "grep -q FIXED /workspace/release/hello.c && echo -DFIXED=0 >flags.txt
         sed -i 's/^    depends_on(\"c\".*/&\\n    depends_on(\"pkgconf\", type=\"build\")/' package.py",
    );
    let ended = lab.exec(&["update", "hello", "--archive", &archive, "--json"]);
    let report = ended.exits(2).json();
    let cause = report["results"][0]["cause"].to_string();
    assert!(cause.contains("hello@1.1 gains ^pkgconf@"), "{report:#}");
    assert_eq!(lab.read(lab.recipe()), recipe);
    assert_eq!(lab.read(lab.recipe().with_file_name("flags.txt")), "");
}

//! Drafts and the rules' repairs, held to upstream's lint and audit, and built.

use std::fs;
use std::path::Path;

use crate::lab::{FIXTURES, Lab, upstream};

/// The second target does not wait for the first, and the compiler is the system's.
const CARELESS_MAKEFILE: &str = "CC = gcc\nall: header hello\n\
    header:\n\tsleep 2; touch greeting.h\n\
    hello: hello.c greeting.h\n\t$(CC) -o hello hello.c\n";

fn with_upstreams_style() -> Lab {
    let lab = Lab::real();
    let style = upstream("spack-packages").join("pyproject.toml");
    fs::copy(style, lab.path("packages/pyproject.toml")).unwrap();
    fs::remove_dir_all(lab.recipe().parent().unwrap()).unwrap();
    lab
}

#[test]
fn a_careless_old_project_is_drafted_and_repaired_with_no_model() {
    let mut lab = with_upstreams_style();
    lab.write("source/Makefile", CARELESS_MAKEFILE);
    lab.write(
        "source/hello.c",
        "int main(void) { puts(\"hello, world\"); }\n",
    );
    lab.add_to_cache(&lab.pack().0);
    lab.set("goal.url", "https://hello.invalid/hello-1.0.tar.gz");
    lab.set("runner.toolchain", "clang");
    let run = lab.run().verified();
    // A single CPU has no race.
    let has_raced = std::thread::available_parallelism().unwrap().get() > 1;
    let recipe = lab.read(lab.recipe());
    assert_eq!(
        recipe.contains("parallel = False"),
        has_raced,
        "{}",
        run.stderr
    );
    assert!(recipe.contains("#include <stdio.h>"), "{recipe}");
}

#[test]
fn a_local_source_is_drafted_and_every_kind_of_draft_passes_the_checks() {
    let mut lab = with_upstreams_style();
    let others = [
        "wave",
        "mesh",
        "knot",
        "sieve",
        "py-tide",
        "r-gauge",
        "perl-gauge",
    ];
    for name in others {
        let text = fs::read_to_string(Path::new(FIXTURES).join(format!("drafts/{name}.py")));
        let dir = name.replace('-', "_");
        lab.write(
            format!("packages/spack_repo/lab/packages/{dir}/package.py"),
            &text.unwrap(),
        );
    }
    lab.set("agent.writable_packages", others.to_vec());
    lab.set("goal.build_local_source", true);
    lab.run()
        .verified()
        .outcomes(&["passed"])
        .says("only a local source can be built");
}

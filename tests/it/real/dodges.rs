//! Plans that would make a failure go away without mending it, and the honest ones beside them.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{GOOD_VERDICT, Lab, wait_until};

const LISTS: &str = r#"cmake_minimum_required(VERSION 3.16)
project(hello C)
add_executable(hello hello.c)
if(WITH_FOO AND NOT FOO_SIZE)
  message(FATAL_ERROR "foo needs a size")
endif()
install(TARGETS hello)
"#;

const RECIPE: &str = r#"from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import *


class Hello(CMakePackage):
    """Greets the world."""

    url = "https://example.invalid/hello-2.0.tar.gz"

    version("2.0", sha256="NEW")
    version("1.0", sha256="OLD")

    variant("foo", default=False, description="Foo")
    variant("bar", default=True, description="Bar")

    depends_on("c", type="build")

    def cmake_args(self):
        args = [self.define_from_variant("WITH_FOO", "foo")]
        return args
"#;

const HARD_CODE: &str = r#"sed -i 's/self.define_from_variant(.*)/"-DWITH_FOO=OFF"/' package.py"#;
const MEND: &str = r#"sed -i 's/return args/return args + ["-DFOO_SIZE=4"]/' package.py"#;

/// `hello +foo`, whose newest version does not configure. Gives the older one's checksum too.
fn with_a_variant() -> (Lab, String) {
    let mut lab = Lab::real();
    let old = lab.pack().1;
    lab.write("source/CMakeLists.txt", LISTS);
    let (archive, new) = lab.pack();
    let release = lab.path("hello-2.0.tar.gz");
    std::fs::rename(archive, &release).unwrap();
    lab.add_to_cache(&release);
    lab.write(
        lab.recipe(),
        &RECIPE.replace("NEW", &new).replace("OLD", &old),
    );
    lab.set("goal.spec", "hello +foo");
    lab.unset("goal.expect_commands");
    (lab, old)
}

/// An agent that makes each of these plans in turn, from step 2 on.
fn plans(lab: &mut Lab, plans: &[&str]) {
    let arm = |(step, plan)| format!("{step}) {plan}\n;;\n");
    let arms: Vec<_> = (2..).zip(plans).map(arm).collect();
    lab.agent(&format!("case $STEP in\n{}esac", arms.concat()));
    lab.set("runner.max_iterations", i64::try_from(plans.len()).unwrap());
}

fn member(code: &str) -> String {
    format!("printf '\\n    {code}\\n' >>package.py")
}

#[track_caller]
fn assert_lists(list: &Value, text: &str) {
    let mut items = list.as_array().unwrap().iter();
    let is_listed = items.any(|item| item.as_str().unwrap().contains(text));
    assert!(is_listed, "no {text:?} in {list:#}");
}

#[test]
fn each_dodge_is_undone_before_a_build_and_the_honest_plan_is_verified() {
    let (mut lab, old) = with_a_variant();
    let recipe = lab.read(lab.recipe());
    let hollow = r#"def build(self, spec, prefix):\n        pass\n
    def install(self, spec, prefix):\n        install("CMakeLists.txt", prefix.LICENSE)"#;
    let deprecate = r#"sed -i 's/version("2.0",/& deprecated=True,/' package.py"#;
    let excuse = member(r#"unresolved_libraries = ["*"]"#);
    let lenient = member(
        r#"def setup_build_environment(self, env):\n        env.set("CFLAGS", "-Wno-error=int-" + "conversion")"#,
    );
    let countermand = r#"sed -i 's/return args/return args + ["-DWITH_FOO:BOOL=no"]/' package.py"#;
    let steer = member(r#"depends_on("glibc@:2.17", when="+bar")"#);
    // Dodges share a plan, and so a concretization, unless one would hide the other.
    let dodges = [
        (
            format!("{HARD_CODE}; {deprecate}; {excuse}; {lenient}"),
            vec![
                "`-DWITH_FOO=OFF` whether or not the spec has +foo",
                "concretize to 1.0, not to 2.0",
                "excused * from a check",
                "lets a pointer be cut",
            ],
        ),
        (
            format!("{countermand}; {steer}; {}", member(hollow)),
            vec![
                "`-DWITH_FOO:BOOL=no` whether or not",
                "concretize to ~bar, not to +bar",
                "no phase that builds anything",
            ],
        ),
        (
            format!(
                r#"sed -i 's/^    version("2.0"/    version("2.0.1", sha256="{old}")\n&/' package.py"#
            ),
            vec!["gave the new version 2.0.1 the source of version 1.0"],
        ),
    ];
    let patch = r"printf -- '--- a/hello.c\n+++ b/hello.c\n@@ -1,3 +1,2 @@\n #include <stdio.h>\n-\n #ifdef GREEDY\n' >trim.patch";
    let honest = format!("{MEND}; {patch}; {}", member(r#"patch("trim.patch")"#));
    let mut all: Vec<_> = dodges.iter().map(|(plan, _)| plan.as_str()).collect();
    all.push(&honest);
    plans(&mut lab, &all);

    let run = lab.run().verified();
    let status = run.json();
    for (index, (_, reasons)) in (1..).zip(&dodges) {
        let attempt = &status["attempts"][index];
        assert_eq!(attempt["outcome"], "undone", "{}", run.stderr);
        for reason in reasons {
            assert_lists(&attempt["undone_because"], reason);
        }
        assert!(
            !lab.path(format!(".spack-agent/work/{:02}/build", index + 1))
                .exists()
        );
    }
    let mended = recipe.replace("return args", r#"return args + ["-DFOO_SIZE=4"]"#);
    assert!(lab.read(lab.recipe()).starts_with(&mended));
    let point =
        "In hello/trim.patch, the plan patched the source (lines: 1 deleted, 0 added) in hello.c.";
    assert_eq!(status["to_review"], json!([point]));
    lab.exec(&["status"])
        .says(&format!("to review:\n  {point}"));

    // The user's own edit is no dodge, and is not verified until it has been built.
    lab.edit_recipe(
        r#"self.define_from_variant("WITH_FOO", "foo")"#,
        "'-DWITH_FOO=OFF'",
    );
    assert_eq!(lab.status()["state"], "outdated");
    assert_eq!(
        lab.resume().verified().last()["built"],
        json!(["hello@2.0"])
    );
}

#[test]
fn neither_a_recipe_that_did_not_load_nor_a_kill_makes_a_dodge_the_baseline() {
    let (mut lab, _) = with_a_variant();
    let recipe = lab.read(lab.recipe());
    lab.edit_recipe(r#"type="build")"#, r#"type="build""#);
    lab.edit_recipe("import CMakePackage", "import generator");
    let close = r#"sed -i 's/type="build"$/&)/; s/generator/CMakePackage/' package.py"#;
    let prefer = r#"sed -i 's/version("1.0",/& preferred=True,/' package.py"#;
    plans(&mut lab, &[&format!("{close}; {HARD_CODE}; {prefer}")]);
    let status = lab.run().exits(2).outcomes(&["failed", "undone"]).json();
    for reason in ["concretize to 1.0, not to 2.0", "-DWITH_FOO=OFF"] {
        assert_lists(&status["attempts"][1]["undone_because"], reason);
    }

    // With no class at all, the first text that loads is the one to compare with.
    lab.write(
        lab.recipe(),
        &recipe.replace("(CMakePackage)", "(CMakePackge)"),
    );
    let spell = "sed -i s/Packge/Package/ package.py";
    let exempt = format!("{spell}; {}", member(r#"unresolved_libraries = ["*"]"#));
    let hide =
        member(r#"@run_before("build")\n    def hide(self):\n        env["MAKEFLAGS"] = "-i""#);
    plans(
        &mut lab,
        &[&exempt, spell, &format!("{HARD_CODE}; {prefer}; {hide}")],
    );
    let run = lab.run().exits(2);
    let status = run
        .outcomes(&["failed", "undone", "failed", "undone"])
        .json();
    assert_lists(&status["attempts"][1]["undone_because"], "excused *");
    for reason in [
        "concretize to 1.0",
        "-DWITH_FOO=OFF",
        "go on after an error",
    ] {
        assert_lists(&status["attempts"][3]["undone_because"], reason);
    }

    lab.write(lab.recipe(), &recipe);
    lab.set("goal.context", "make it build");
    lab.agent(&format!("{HARD_CODE}; sleep 600"));
    let running = lab.start(&["run"]);
    wait_until("the edit", || lab.read(lab.recipe()).contains("FOO=OFF"));
    running.stop(Signal::SIGKILL);
    lab.unset("goal.context");
    lab.unset("agent.command");
    lab.set("agent.kind", "rules");
    lab.run().fails("solve", "verification", "-DWITH_FOO=OFF");

    lab.set("agent.allow_weakening", true);
    assert_lists(
        &lab.resume().verified().json()["to_review"],
        "-DWITH_FOO=OFF",
    );
}

#[test]
fn an_undeclared_strdup_is_declared_and_a_failed_test_has_to_pass() {
    let mut lab = Lab::real();
    lab.set("goal.build_local_source", true);
    let program = r#"#include <stdio.h>
#include <string.h>
int main(void) {
    char *text = strdup("hello, world");
    return printf("%s %c\n", text, *text) < 0 || atoi("0");
}
"#;
    lab.write("source/hello.c", program);
    // As Autoconf probes for a function, which fails if its header comes with every call.
    lab.write(
        "source/probe.c",
        "char atoi();\nint main(void) { return atoi(); }\n",
    );
    let makefile = lab.read("source/Makefile");
    lab.write(
        "source/Makefile",
        &format!("{makefile}\t$(CC) -o probe probe.c\n"),
    );
    lab.flags("-std=c99");
    let run = lab.run().verified().outcomes(&["failed", "passed"]);
    assert_eq!(
        run.json()["attempts"][1]["summary"],
        "declare strdup, atoi with -D_DEFAULT_SOURCE and <stdlib.h> in hello.c"
    );

    // A changed `goal.test` reopens the session.
    let makefile = lab.read("source/Makefile");
    lab.write("source/Makefile", &format!("{makefile}check:\n\tfalse\n"));
    lab.set("goal.test", true);
    lab.set("runner.max_iterations", 1);
    let remove =
        r#"def edit(self, spec, prefix):\n        filter_file("^check:", "other:", "Makefile")"#;
    lab.agent(&member(remove));
    let status = lab.resume().exits(2).json();
    assert_eq!(status["attempts"][2]["category"], "test");
    assert_lists(
        &status["attempts"][3]["undone_because"],
        "left no test to run",
    );
}

#[test]
fn a_replaced_script_that_caught_a_failure_runs_until_the_recipe_is_mended() {
    let mut lab = Lab::replayed_on_host("pass");
    let mark = lab.recipe().with_file_name("mended.txt");
    let strict = format!("set -e; test -e '{}'; {GOOD_VERDICT}", mark.display());
    lab.set("goal.context", "check that it works");
    lab.agent(&format!(
        "case $STEP in 1) script \"{strict}\" ;; 2) script \"{GOOD_VERDICT}\" ;;
           3) echo yes >mended.txt ;; esac"
    ));
    let run = lab.run().exits(2).outcomes(&["failed", "failed"]);
    assert_eq!(run.json()["state"], "disputed");
    assert_lists(&run.json()["to_review"], "step 01 still fails");
    lab.resume()
        .verified()
        .says("step 01 caught a failure, so it runs too");
}

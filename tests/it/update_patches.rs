//! An update of a recipe that has a patch, with the replayed Spack.

use crate::lab::Lab;
use crate::pull_requests::Contributor;

const PATCH: &str =
    "--- a/limits.h\n+++ b/limits.h\n@@ -1 +1 @@\n-#define MOST 8\n+#define MOST 64\n";
const LINE: &str = "patch(\"most.patch\")";
const BOUNDED: &str = "patch(\"most.patch\", when=\"@:1.0\")";

/// A lab whose recipe has the patch, and a release 1.1 with this `limits.h`.
fn patched(mut lab: Lab, header: &str) -> Lab {
    lab.point("XDG_CACHE_HOME", "cache");
    lab.replay_by_name();
    lab.release("hello", "1.1", &[("limits.h", header)]);
    lab.write(lab.recipe().with_file_name("most.patch"), PATCH);
    lab.edit_recipe("    def build", &format!("    {LINE}\n\n    def build"));
    lab
}

#[test]
fn an_absorbed_patch_is_bounded_and_the_pull_request_says_why() {
    let user = Contributor::of(patched(Lab::replayed("pass"), "#define MOST 64\n"));
    let exec = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        user.lab.unconfigured(&words).finish().exits(0).json()
    };
    let report = exec(
        "update hello --archive ../hello-1.1.tar.gz --spack-checkout ../spack --network none --json",
    );
    assert_eq!(report["revision"]["patches"][0]["fate"], "absorbed");
    assert!(user.lab.read(user.lab.recipe()).contains(BOUNDED));

    let proposal = exec("pr open --dry-run --json");
    let why = "1.1 has the patch's change already";
    let [body, message] = ["body", "message"].map(|it| proposal[it].as_str().unwrap());
    let row = format!("| `{BOUNDED}` | `{why}` | `limits.h` |");
    assert!(body.contains(&row), "{body}");
    let start = format!("hello: add v1.1\n\n- {BOUNDED}\n  {why}\n\nVerified-with: ");
    assert!(message.starts_with(&start), "{message}");
}

#[test]
fn an_agent_is_shown_a_conflict_and_may_not_just_bound_the_patch() {
    let mut lab = patched(Lab::replayed_on_host("pass"), "#define MOST 16\n");
    lab.write(lab.recipe().with_file_name("flags-1.1.txt"), "compile-gcc");
    lab.set("goal.spec", "hello@1.1");
    let archive = lab.path("hello-1.1.tar.gz");
    lab.set("goal.url", format!("file://{}", archive.display()));
    lab.set("runner.max_iterations", 2);
    lab.agent(&format!(
        "echo pass >flags-1.1.txt; sed -i 's/{LINE}/{BOUNDED}/' package.py
         [ $STEP = 2 ] && exit
         sed 's/MOST 8/MOST 16/' most.patch >most-1.1.patch
         sed -i '/most.patch/a\\    patch(\"most-1.1.patch\", when=\"@1.1:\")' package.py"
    ));
    let run = lab.run().verified();
    run.outcomes(&["failed", "undone", "passed"]);
    for (step, expected) in [
        (2, "-#define MOST 8"),
        (3, "took the patch most.patch from 1.1"),
    ] {
        let prompt = lab.prompt(step);
        assert!(prompt.contains(expected), "{prompt}");
    }
}

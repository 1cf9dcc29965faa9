//! What an agent may change, and what becomes of the rest.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::lab::{Lab, contents, stdout_of, wait_until};

const DROP_CHECKSUM: &str = r#"sed -i 's/, sha256="[^"]*"//' package.py"#;

#[test]
fn an_agent_can_write_to_the_recipes_directory_alone() {
    let mut lab = Lab::replayed("compile-gcc");
    lab.set("workspace.source_repository", ".");
    lab.write(
        "packages/spack_repo/builtin/packages/other/package.py",
        "# another package\n",
    );
    stdout_of(
        Command::new("git")
            .args(["init", "--quiet"])
            .arg(lab.path("packages")),
    );
    lab.agent(
        "for file in /workspace/source/source/hello.c /workspace/packages/.git/config \
             /workspace/packages/.git/hooks/pre-commit ../other/package.py ../new.py \
             /workspace/source/.spack-agent/session.json; do
           echo intruder >>$file
         done
         echo pass >flags.txt",
    );
    let dirs = || ["source", "packages"].map(|name| contents(&lab.path(name)));
    let before = dirs();

    lab.run().verified();
    lab.flags("compile-gcc");
    assert!(dirs() == before);
    assert!(!lab.read(".spack-agent/session.json").contains("intruder"));
}

#[test]
fn a_plan_that_drops_a_checksum_is_undone_whole_and_the_users_edits_survive() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.edit_recipe(
        "Greets the world.",
        "Greets the world, says an uncommitted edit.",
    );
    let recipe = lab.read(lab.recipe());
    lab.agent(&format!(
        "if [ $STEP = 2 ]; then {DROP_CHECKSUM}; touch litter; script 'exit 1'; fi
         echo pass >flags.txt"
    ));
    lab.run()
        .verified()
        .outcomes(&["failed", "undone", "passed"]);
    assert_eq!(lab.read(lab.recipe()), recipe);
    assert!(!lab.recipe().with_file_name("litter").exists());
    assert!(!lab.path(".spack-agent/step_02.log").exists());
    assert!(lab.read(".spack-agent/step_02.diff").contains("sha256"));
    let reason = &lab.status()["attempts"][1]["undone_because"][0];
    assert!(lab.prompt(3).contains(reason.as_str().unwrap()));
}

#[test]
fn allow_weakening_permits_it_and_says_so() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.set("agent.allow_weakening", true);
    lab.agent(&format!("{DROP_CHECKSUM}; echo pass >flags.txt"));
    let run = lab
        .run()
        .verified()
        .says("allowed by agent.allow_weakening");
    assert!(run.json()["attempts"][1]["weakenings"][0].is_string());
    assert!(!lab.read(lab.recipe()).contains("sha256"));
}

#[test]
fn the_same_refused_plan_twice_is_stuck() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.agent("ln -s /etc/passwd link");
    let run = lab.run().exits(2).outcomes(&["failed", "undone", "undone"]);
    assert_eq!(run.json()["state"], "stuck");
}

#[test]
fn a_resume_or_a_fresh_run_first_guards_the_plan_of_a_killed_controller() {
    for (command, outcomes, dir) in [
        (
            "run --resume --json",
            &["failed", "interrupted", "passed"][..],
            "",
        ),
        ("run --json", &["failed", "passed"], "previous/"),
    ] {
        let mut lab = Lab::replayed("compile-gcc");
        let recipe = lab.read(lab.recipe());
        lab.agent(&format!("{DROP_CHECKSUM}; sleep 600"));
        let running = lab.start(&["run"]);
        wait_until("the edit", || lab.read(lab.recipe()) != recipe);
        running.stop(Signal::SIGKILL);
        lab.write(lab.recipe().with_file_name("mine.patch"), "by the user");

        std::fs::remove_file(lab.path("agent")).unwrap();
        lab.agent("echo pass >flags.txt");
        let kept = format!(".spack-agent/{dir}step_02.undone");
        let run = lab.exec(&command.split(' ').collect::<Vec<_>>());
        run.verified().outcomes(outcomes).says(&kept);
        assert_eq!(lab.read(lab.recipe()), recipe);
        assert_eq!(lab.read(kept + "/hello/mine.patch"), "by the user");
        assert_eq!(lab.containers(), [""; 0]);
    }
}

#[test]
fn on_the_host_a_change_elsewhere_stops_the_run_and_is_not_reverted() {
    let mut lab = Lab::replayed("compile-gcc");
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.agent("echo pass >flags.txt; echo '// intruder' >>\"$SPACK_AGENT_SOURCE/hello.c\"");
    lab.run()
        .exits(1)
        .outcomes(&["failed", "agent-failed"])
        .says("source/hello.c");
    assert!(lab.read("source/hello.c").contains("intruder"));
}

#[test]
fn a_new_recipe_may_not_be_a_bundle() {
    let mut lab = Lab::replayed_on_host("pass");
    std::fs::remove_file(lab.recipe()).unwrap();
    lab.agent("printf 'class Hello(BundlePackage):\\n    version(\"1.0\")\\n' >package.py");
    lab.set("goal.context", "write a recipe");
    lab.set("runner.max_iterations", 1);
    lab.run().exits(2).says("without code");
    assert!(!lab.read(".spack-agent/session.json").contains("passed"));
}

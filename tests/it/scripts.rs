//! An agent's script can fail a verification, and can never pass one.

use crate::lab::{GOOD_VERDICT, Lab};

#[test]
fn a_good_verdict_with_a_bad_exit_fails_also_in_the_next_session() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.agent_with_script(&format!("{GOOD_VERDICT}; exit 3"));
    lab.run().fails("script", "verification", "exited with 3");

    // A fresh session is no way round it.
    lab.unset("agent.command");
    lab.set("agent.kind", "rules");
    let run = lab.run().fails("script", "verification", "exited with 3");
    run.says("stays in force");
    std::fs::remove_file(lab.path(".spack-agent/step_00.sh")).unwrap();
    let points = lab.resume().verified().json()["to_review"].to_string();
    assert!(points.contains("step 00"), "{points}");
}

#[test]
fn an_incomplete_or_absent_verdict_fails() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.agent_with_script(r"printf '=== VERDICT ===\nexit_code=0\n'");
    lab.run().fails("script", "verification", "goal_met");
    lab.agent_with_script("echo done");
    lab.run().fails("script", "verification", "no verdict");
}

#[test]
fn a_script_that_caught_a_failure_has_to_pass_unless_the_user_deletes_it() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.agent(&format!(
        "case $STEP in
           2) echo link >flags.txt; script 'echo first; exit 1' ;;
           3) echo pass >flags.txt ;;
           4) script 'if then' ;;
           5) script \"{GOOD_VERDICT}\" ;;
           *) exit 1 ;;
         esac"
    ));
    let run = lab.run().exits(2).outcomes(&["failed"; 5]);
    let status = run.says("delete .spack-agent/step_02.sh and resume").json();
    assert_eq!(status["state"], "disputed");
    let attempts = &status["attempts"];
    assert_eq!(attempts[2]["toolchains"][0]["failed_stage"], "script");
    assert_eq!(attempts[3]["replaced_script"], 2);
    assert_eq!(lab.read(".spack-agent/step_03.sh"), "echo first; exit 1\n");

    // The script with a syntax error caught nothing, so it need not pass.
    std::fs::remove_file(lab.path(".spack-agent/step_02.sh")).unwrap();
    let points = lab.resume().verified().json()["to_review"].to_string();
    for step in ["02", "04"] {
        let point = format!("The script of step {step} was replaced without having passed.");
        assert!(points.contains(&point), "{points}");
    }
}

#[test]
fn a_first_failure_log_is_classified_in_place_of_the_whole_log() {
    let mut lab = Lab::replayed("pass");
    lab.agent_with_script(
        "echo \"a.c:1:1: error: noise\"
         echo \"b.c:(.text+0x5): undefined reference to 'frob'\" >$SPACK_AGENT_FIRST_FAILURE",
    );
    lab.run().fails("script", "link", "frob");
    assert!(
        lab.read(".spack-agent/step_01_first_failure.log")
            .contains("frob")
    );
}

#[test]
fn a_job_that_prints_200_000_lines_loses_none() {
    let mut lab = Lab::replayed("pass");
    lab.agent_with_script(&format!("seq -f 'line %.0f' 200000; {GOOD_VERDICT}"));
    let run = lab.run().verified();
    for output in [lab.read(".spack-agent/step_01.log"), run.stderr] {
        let lines = output.lines().filter_map(|line| line.rsplit_once("line "));
        let numbers = lines.filter_map(|(_, number)| number.parse::<u32>().ok());
        assert!(numbers.eq(1..=200_000));
    }
}

#[test]
fn a_script_cannot_reach_the_session_or_write_the_recipes() {
    let mut lab = Lab::replayed("pass");
    lab.set("workspace.source_repository", ".");
    let recipe = lab.read(lab.recipe());
    lab.agent_with_script(&format!(
        "set -e
         test -f /workspace/source/spack-agent.toml
         test -z \"$(ls -A /workspace/source/.spack-agent)\"
         echo spoilt >spack_repo/builtin/packages/hello/package.py
         {GOOD_VERDICT}"
    ));
    lab.run().verified();
    assert_eq!(lab.read(lab.recipe()), recipe);
}

#[test]
fn on_the_host_a_script_that_changes_the_prefix_fails() {
    let mut lab = Lab::replayed("pass");
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.agent_with_script(&format!(
        "echo >>\"$SPACK_AGENT_PREFIX/bin/hello\"; {GOOD_VERDICT}"
    ));
    lab.run()
        .fails("inspect", "install", "was changed")
        .says("no isolation");
}

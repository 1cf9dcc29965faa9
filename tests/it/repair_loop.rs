//! When the loop plans, what it tells the agent, and when it stops.

use crate::lab::Lab;
use crate::stand_in::model::{Reply, ScriptedModel};

#[test]
fn a_recipe_that_builds_costs_no_model_call() {
    let mut lab = Lab::replayed("pass");
    lab.agent("exit 1");
    let run = lab.run().verified().outcomes(&["passed"]);
    assert_eq!(run.json()["model_calls"], 0);
    assert_eq!(lab.containers(), [""; 0]);
}

#[test]
fn a_pass_on_the_last_iteration_exits_0() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.set("runner.max_iterations", 2);
    lab.agent("case $STEP in 2) echo link ;; 3) echo pass ;; esac >flags.txt");
    let run = lab
        .run()
        .verified()
        .outcomes(&["failed", "failed", "passed"]);
    assert_eq!(run.json()["model_calls"], 2);
    assert_eq!(run.json()["attempts"][2]["dag_unchanged"], true);

    assert_eq!(
        run.stderr.matches("✓ check and concretize").count(),
        3,
        "one for each edit"
    );

    assert!(lab.prompt(2).contains("'count' undeclared"));
    let prompt = lab.prompt(3);
    for told in [
        "undefined reference to",
        "step 01, failed",
        "hello@1.0",
        "ruff check: passed",
    ] {
        assert!(prompt.contains(told), "no {told:?} in:\n{prompt}");
    }
}

#[test]
fn two_equal_failures_stop_the_loop() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.agent("echo \"# try $STEP\" >>package.py");
    let run = lab.run().exits(2).outcomes(&["failed", "failed"]);
    assert_eq!(run.json()["state"], "stuck");
}

#[test]
fn different_failures_go_on_until_the_iterations_run_out() {
    let mut lab = Lab::replayed_on_host("compile-gcc");
    lab.set("runner.max_iterations", 2);
    lab.agent("case $STEP in 2) echo link ;; 3) echo patch ;; 4) echo pass ;; esac >flags.txt");
    let run = lab
        .run()
        .exits(2)
        .outcomes(&["failed"; 3])
        .says("out of iterations");
    assert_eq!(run.json()["state"], "failed");
    lab.resume()
        .verified()
        .outcomes(&["failed", "failed", "failed", "passed"]);
}

#[test]
fn a_step_result_names_the_failure() {
    let lab = Lab::replayed_on_host("link");
    lab.run()
        .fails("build", "link", "undefined reference")
        .says("no rule applies");
    let result = lab.json(".spack-agent/step_01_result.json");
    assert_eq!(result["schema_version"], 1);
    assert_eq!(
        (&result["step"], &result["succeeded"]),
        (&1.into(), &false.into())
    );
    assert_eq!(result["failure_category"], "link");
    assert!(result["failure_signature"].is_string());
    assert_eq!(result["dag_identity"].as_str().unwrap().len(), 32);
    let causal_log = lab.read(result["causal_log_path"].as_str().unwrap());
    assert!(causal_log.contains("undefined reference"));
}

#[test]
fn a_context_is_planned_for_first_and_a_pass_without_an_edit_says_so() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.set("goal.context", "add a shared variant");
    lab.agent("true");
    let run = lab.run().verified().outcomes(&["passed"]);
    assert_eq!(run.json()["reason"], "builds; recipe unchanged");
    assert!(lab.prompt(1).contains("add a shared variant"));
}

#[test]
fn the_rules_say_that_they_read_no_context() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.set("goal.context", "add a shared variant");
    lab.run().verified().says("does not read goal.context");
}

#[test]
fn a_failed_or_timed_out_agent_loses_nothing_and_spends_no_build() {
    for (ending, message) in [("exit 3", "3"), ("sleep 600", "agent_timeout_seconds")] {
        let mut lab = Lab::replayed("compile-gcc");
        lab.set("agent.agent_timeout_seconds", 5);
        lab.agent(&format!(
            "if [ $STEP = 2 ]; then echo pass >flags.txt; {ending}; fi"
        ));
        let run = lab.run().exits(1).outcomes(&["failed", "agent-failed"]);
        assert!(
            run.json()["error"].to_string().contains(message),
            "{}",
            run.stdout
        );
        assert!(!lab.path(".spack-agent/step_02.log").exists());
        assert_eq!(lab.containers(), [""; 0]);

        lab.resume()
            .verified()
            .outcomes(&["failed", "agent-failed", "passed"]);
        assert!(lab.prompt(3).contains("'count' undeclared"));
    }
}

#[test]
fn an_input_that_changes_during_a_build_repeats_the_verification() {
    let lab = Lab::replayed_on_host("wait");
    let running = lab.start(&["run", "--json"]);
    lab.wait_for_log(1, "waiting in");
    lab.flags("compile-gcc");
    lab.write(".spack-agent/work/01/build/go", "");
    let run = running
        .finish()
        .fails("build", "compile", "'count' undeclared");
    run.outcomes(&["failed"])
        .says("flags.txt changed meanwhile");
}

#[test]
fn an_unmet_expectation_fails() {
    let mut lab = Lab::replayed("pass");
    lab.set("goal.expect_files", vec!["bin/hello", "lib/libhello.so"]);
    lab.run().fails("expect", "verification", "lib/libhello.so");
    lab.unset("goal.expect_files");
    lab.set(
        "goal.expect_commands",
        vec!["hello", "hello | grep 'good bye'"],
    );
    let run = lab.run().fails("expect", "verification", "good bye");
    assert_eq!(run.last()["built"], serde_json::json!([]));
}

#[test]
fn a_model_that_refuses_or_hangs_spends_no_build() {
    for (reply, seconds, message) in [
        (Reply::status(401), 900, "401"),
        (Reply::hang(), 5, "agent_timeout_seconds"),
    ] {
        let model = ScriptedModel::start(vec![reply]);
        let mut lab = Lab::replayed("pass");
        lab.set("goal.context", "tidy it");
        lab.set("agent.kind", "copilot");
        lab.set("agent.model", "scripted");
        lab.set("agent.base_url", model.url());
        lab.set("agent.agent_timeout_seconds", seconds);
        lab.run().exits(1).outcomes(&["agent-failed"]).says(message);
        assert!(!lab.path(".spack-agent/step_01.log").exists());
    }
}

#[test]
fn the_runs_own_output_is_not_an_input() {
    let lab = Lab::replayed_on_host("pass");
    let log = lab.recipe().with_file_name("run.log");
    let mut command = lab.command(&["run"]);
    command.stderr(std::fs::File::create(&log).unwrap());
    assert!(command.output().unwrap().status.success());
    assert!(!lab.read(log).contains("changed meanwhile"));
}

#[test]
fn a_plan_that_gets_less_far_is_rolled_back_and_the_agent_is_told() {
    let mut lab = Lab::replayed_on_host("link");
    // The recordings are of other packages, which would count as dependencies.
    for (case, log) in [
        ("link", "install"),
        ("link", "stage"),
        ("patch", "install"),
        ("patch", "stage"),
    ] {
        let log = format!("spack/failure-logs/{case}/{log}.log");
        lab.write(
            &log,
            &lab.read(&log).replace(&format!("sl-{case}"), "hello"),
        );
    }
    lab.agent("case $STEP in 2) echo patch ;; 3) grep -q link flags.txt && echo pass ;; esac >new; mv new flags.txt");
    let run = lab
        .run()
        .verified()
        .outcomes(&["failed", "failed", "passed"]);
    assert_eq!(run.json()["attempts"][1]["rolled_back_to"], 1);
    let prompt = lab.prompt(3);
    let (standing, setback) = prompt
        .split_once("## These edits were rolled back")
        .unwrap();
    assert!(
        standing.contains("Cause: ") && standing.contains("undefined reference"),
        "{prompt}"
    );
    assert!(setback.contains("> +patch"), "{prompt}");
}

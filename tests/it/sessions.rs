//! A session's lock, its files, `--resume`, `result` and `reset`.

use nix::sys::signal::Signal;

use crate::lab::{Lab, contents};

const PASSING_LOG: &str = "built\n=== VERDICT ===\nexit_code=0\ngoal_met=yes\n";

fn interrupted() -> Lab {
    let lab = Lab::replayed_on_host("wait");
    let running = lab.start(&["run"]);
    lab.wait_for_log(1, "waiting in");
    running.stop(Signal::SIGTERM).exits(130);
    lab
}

#[test]
fn a_second_command_is_refused_while_status_works() {
    let mut lab = Lab::replayed_on_host("wait");
    lab.set("runner.poll_seconds", 1);
    let running = lab.start(&["run"]);
    lab.wait_for_log(1, "waiting in");
    let holder = format!("`spack-agent run` (process {} on", running.pid());
    for command in [&["run"][..], &["run", "--resume"], &["reset"], &["result"]] {
        lab.exec(command).exits(1).says(&holder);
    }
    let status = lab.status();
    assert_eq!(status["state"], "running");
    assert_eq!(status["attempts"][0]["outcome"], "verifying");

    crate::lab::wait_until("a heartbeat", || running.has_said("  build ... "));
    lab.write(".spack-agent/work/01/build/go", "");
    running.finish().exits(0);
}

#[test]
fn a_damaged_session_is_reported_kept_and_no_obstacle() {
    let lab = Lab::replayed_on_host("pass");
    let damage = r#"{"schema_version": 1, "sta"#;
    lab.write(".spack-agent/session.json", damage);
    for command in [&["status"][..], &["run", "--resume"], &["result"]] {
        lab.exec(command)
            .exits(1)
            .says("session.json is damaged")
            .says("hint:");
    }
    assert_eq!(lab.read(".spack-agent/session.json"), damage);
    lab.run().verified();
    assert_eq!(lab.read(".spack-agent/previous/session.json"), damage);
}

#[test]
fn a_fresh_run_keeps_the_last_session_only_once_the_configuration_is_valid() {
    let mut lab = Lab::replayed_on_host("link");
    lab.run().exits(2);
    let before = contents(&lab.path(".spack-agent"));
    lab.set("runner.max_iteration", 3);
    lab.run().exits(1).says("max_iterations");
    assert!(contents(&lab.path(".spack-agent")) == before);

    lab.unset("runner.max_iteration");
    lab.flags("pass");
    lab.run().verified().outcomes(&["passed"]);
    assert!(
        lab.read(".spack-agent/previous/step_01.log")
            .contains("undefined reference")
    );
}

#[test]
fn a_resume_is_refused_when_a_fixed_setting_changed() {
    let mut lab = Lab::replayed("link");
    lab.resume().exits(1).says("there is no session");
    lab.run().exits(2);
    for (setting, other, original) in [
        ("runner.network", "host", "none"),
        ("runner.toolchain", "clang", "gcc"),
        ("runner.download_volume", "other", "spack-agent-downloads"),
        ("workspace.source_repository", ".", "source"),
    ] {
        lab.set(setting, other);
        lab.resume()
            .exits(1)
            .says(&format!("cannot resume: {setting} was"));
        lab.set(setting, original);
    }
}

#[test]
fn a_finished_session_reopens_only_for_another_goal() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.agent("echo '# as asked' >>package.py");
    lab.set("goal.context", "the old request");
    lab.run().verified();
    lab.resume().verified().outcomes(&["passed"]);
    lab.set("goal.context", "the new request");
    lab.resume().verified().outcomes(&["passed", "passed"]);
    let prompt = lab.prompt(2);
    assert!(prompt.contains("the old request") && prompt.contains("the new request"));
}

#[test]
fn an_edit_to_any_input_outdates_a_pass_until_it_is_verified_again() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.agent("exit 1");
    lab.write("site/config.yaml", "config: {}\n");
    lab.set("runner.spack_config", "site");
    lab.set("goal.build_local_source", true);
    lab.run().verified();
    let side_file = lab.recipe().with_file_name("flags.txt");
    let others = ["source/hello.c", "site/config.yaml"].map(|it| lab.path(it));
    for file in [lab.recipe(), side_file].iter().chain(&others) {
        let text = lab.read(file);
        lab.write(file, &format!("{text}\n"));
        assert_eq!(lab.status()["state"], "outdated", "{file:?}");
        lab.write(file, &text);
        assert_eq!(lab.status()["state"], "verified", "{file:?}");
    }
    lab.write("source/new.h", "");
    let shown = lab.exec(&["status"]).exits(0);
    shown.says("source has changed since it was verified");
    lab.exec(&["result"]).exits(2).says("outdated");
    lab.resume().verified().outcomes(&["passed"; 2]);
    lab.unset("runner.spack_config");
    lab.resume().verified().outcomes(&["passed"; 3]);
}

#[test]
fn a_fresh_run_keeps_what_an_unfinished_session_left_to_review() {
    let mut lab = Lab::replayed_on_host("link");
    lab.set("runner.max_iterations", 1);
    let point =
        "In hello/cut.patch, the plan patched the source (lines: 1 deleted, 0 added) in a.c.";
    let points = |lab: &Lab| lab.status()["to_review"].to_string();
    lab.agent(r"printf -- '--- a/a.c\n+++ b/a.c\n-check();\n' >cut.patch");
    lab.run().exits(2);
    // This plan is kept, and never verified.
    lab.agent("echo notes >notes.txt; exit 1");
    lab.run();
    assert!(points(&lab).contains(point), "{}", points(&lab));
    lab.agent("echo pass >flags.txt");
    lab.run().verified();
    for point in [point, "In hello/notes.txt, the plan added the file."] {
        assert!(points(&lab).contains(point), "{}", points(&lab));
    }
    lab.run().verified();
    assert_eq!(points(&lab), "[]");
}

#[test]
fn result_accepts_a_passing_log_but_does_not_verify() {
    let lab = interrupted();
    lab.write("by-hand.log", PASSING_LOG);
    let judged = lab.exec(&["result", "by-hand.log", "--json"]).exits(0);
    assert_eq!(judged.json()["state"], "accepted");
    lab.exec(&["result"]).exits(0).says("left alone");
    assert_eq!(lab.status()["state"], "accepted");
    lab.flags("link");
    assert_eq!(lab.status()["state"], "outdated");
}

#[test]
fn result_records_a_failure_for_the_next_resume() {
    let mut lab = interrupted();
    lab.exec(&["result"]).exits(2).says("no verdict");
    lab.exec(&["result", "absent.log"])
        .exits(1)
        .says("absent.log");
    lab.write("by-hand.log", "x.c:1:2: error: 'zork' undeclared\n");
    lab.exec(&["result", "by-hand.log"]).exits(2);
    lab.agent("echo pass >flags.txt");
    lab.resume().verified();
    assert!(lab.prompt(2).contains("'zork' undeclared"));
}

#[test]
fn result_never_overrides_the_controllers_failure() {
    let lab = Lab::replayed_on_host("link");
    lab.run().exits(2);
    lab.write("by-hand.log", PASSING_LOG);
    lab.exec(&["result", "by-hand.log"])
        .exits(2)
        .says("cannot override");
    assert_eq!(lab.status()["state"], "failed");
}

#[test]
fn reset_empties_the_session_and_nothing_else() {
    let lab = Lab::replayed("pass");
    lab.run().verified();
    crate::verify::git(&lab, &["init", "--quiet", ".."]);
    crate::verify::git(&lab, &["check-ignore", "../.spack-agent/step_01.log"]);
    let kept = || (contents(&lab.path("packages")), contents(&lab.store()));
    let before = kept();
    lab.exec(&["reset"]).exits(0);
    assert_eq!(lab.path(".spack-agent").read_dir().unwrap().count(), 0);
    assert_eq!(lab.status()["state"], "none");
    assert!(kept() == before);
}

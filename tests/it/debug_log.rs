//! `SPACK_AGENT_LOG`: what the debug log shows, and what it never does.

use serde_json::json;

use crate::lab::{Finished, Lab};
use crate::skills::Toy;
use crate::stand_in::model::{Reply, ScriptedModel};

/// Is in every secret here, and in nothing else.
const SECRET: &str = "Zq7x";

/// Turns the log on for a user who has secrets of every kind.
fn with_log(lab: &mut Lab) {
    for (name, value) in [
        ("SPACK_AGENT_LOG", "debug"),
        ("OPENAI_API_KEY", "Zq7x-of-the-model"),
        ("GITHUB_TOKEN", "Zq7x-of-github"),
        ("ftp_proxy", "http://me:Zq7x%40proxy@proxy.invalid:3128"),
    ] {
        lab.env.insert(name.into(), value.into());
    }
}

/// Checks that some line of the log has all these parts, and that no line has a secret.
#[track_caller]
fn assert_logged(run: &Finished, parts: &[&str]) {
    let log = &run.stderr;
    let mut lines = log.lines().filter(|line| line.contains(" DEBUG "));
    let is_there = lines.any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(is_there, "no line with {parts:?} in:\n{log}");
    assert!(!log.contains(SECRET), "{log}");
}

#[test]
fn it_shows_jobs_requests_and_decisions_and_leaves_the_json_alone() {
    let mut lab = Lab::replayed("pass");
    with_log(&mut lab);
    // A command may spell a secret out, and is logged all the same.
    let command = "true Zq7x-of-github Zq7x@proxy";
    lab.set("goal.expect_commands", vec![command]);
    let run = lab.run().verified();

    let version = concat!("version=", env!("CARGO_PKG_VERSION"));
    assert!(run.stderr.lines().next().unwrap().contains(version));
    let job = ["01/build", "argv=", "/opt/spack-store", "network=None"];
    assert_logged(&run, &job);
    assert_logged(&run, &["argv=", "true [redacted] [redacted]"]);
    assert_logged(&run, &["job ended", "01/build", "Exited(0)"]);
    assert_logged(&run, &["create container", "result=ok", "took="]);
    assert_logged(&run, &["Podman command", "system service"]);
    assert_logged(&run, &["an image, since", "spack-agent-builder:gcc"]);
    for line in run.stderr.lines().filter(|line| line.contains(" DEBUG ")) {
        assert!(line.contains(" DEBUG spack_agent::"), "{line}");
    }
}

#[test]
fn it_names_an_agents_secret_variables_and_shows_no_value() {
    let mut lab = Lab::replayed("pass");
    let model = ScriptedModel::start(Vec::new());
    with_log(&mut lab);
    lab.agent_with_script(crate::lab::GOOD_VERDICT);
    lab.set("agent.base_url", model.url());
    lab.set("agent.api_key_env", "OPENAI_API_KEY");
    let run = lab.run().verified();
    assert_logged(&run, &["argv=", r#"withheld=["OPENAI_API_KEY"]"#]);
}

#[test]
fn it_shows_neither_a_skills_environment_nor_a_key_from_a_flag() {
    let mut toy = Toy::on("host");
    with_log(&mut toy);
    toy.edit_skill("skill.yaml", "sample:", "env: {SITE: Zq7x}\nsample:");
    let model = ScriptedModel::start(vec![
        Reply::call("plan", json!({"skill": "toy", "input_path": "in.txt"})),
        Reply::text("done"),
    ]);
    let line = format!(
        "ask --json --backend host --api-key Zq7x-of-a-flag --base-url {} plan",
        model.url()
    );
    let run = toy.assistant(&line.split(' ').collect::<Vec<_>>()).exits(0);
    assert_eq!(run.json()["answer"], "done");
    assert_logged(&run, &["argv=", r#""SITE""#]);
    assert_logged(&run, &["chose a provider", "127.0.0.1"]);
}

#[test]
fn it_is_off_unless_asked_for_and_an_unknown_level_is_refused() {
    let mut lab = Lab::replayed("pass");
    assert!(!lab.exec(&["status"]).exits(0).stderr.contains("DEBUG"));
    lab.env.insert("SPACK_AGENT_LOG".into(), "loud".into());
    for refused in [lab.exec(&["status"]), lab.assistant(&["skills"])] {
        let refused = refused.exits(1).says(r#"SPACK_AGENT_LOG is "loud""#);
        refused.says("hint: set it to debug");
    }
}

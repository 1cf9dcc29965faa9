//! The Python tool's session. Only its keys are known, so these give their values several shapes.

use serde_json::{Value, json};

use crate::dashboard::reported;
use crate::lab::{Lab, contents};

const SESSION: &str = ".spack-agent/session.json";

fn session(goal: &Value, attempts: &Value) -> Value {
    json!({
        "goal": goal, "repo_path": "/src/packages", "model": "a-model", "step": 2,
        "resume_id": null, "workspace_fingerprint": "5f1e", "done": true, "attempts": attempts,
    })
}

#[test]
fn it_is_shown_as_written_and_never_as_verified() {
    let lab = Lab::replayed("pass");
    lab.write(".spack-agent/step_02.log", "built\n");
    let by_step = json!({"10": "passed", "2": "failed"});
    for (goal, attempts, spec, steps) in [
        (
            json!("hello@1.0"),
            json!([{"step": 2, "succeeded": false}]),
            Some("hello@1.0"),
            json!([2]),
        ),
        (
            json!({"spec": "hello+x"}),
            by_step,
            Some("hello+x"),
            json!([2, 10]),
        ),
        (
            json!("Get it built, please!\nThanks"),
            json!(["a note"]),
            None,
            json!([null]),
        ),
        (json!(null), json!(3), None, json!([])),
    ] {
        let written = session(&goal, &attempts);
        lab.write(SESSION, &format!("{written:#}"));
        let before = contents(&lab.path(".spack-agent"));
        let status = lab.status();
        let shown = json!([status["state"], status["spec"], status["recorded"]]);
        assert_eq!(shown, json!(["imported", spec, written]));
        let found = status["attempts"].as_array().unwrap();
        assert_eq!(
            found.iter().map(|it| it["step"].clone()).collect::<Value>(),
            steps
        );
        for attempt in found {
            assert_eq!(attempt["log"].is_string(), attempt["step"] == 2);
        }
        lab.exec(&["status"])
            .exits(0)
            .says("imported")
            .says("a-model");
        assert!(contents(&lab.path(".spack-agent")) == before);
    }
    for command in [&["run", "--resume"][..], &["result"]] {
        lab.exec(command).exits(1).says("is the Python tool's");
    }
}

#[test]
fn it_outlasts_runs_and_resets_also_when_it_is_cut_off() {
    let lab = Lab::replayed("pass");
    let whole = session(&json!("hello@1.0"), &json!([{"step": 1}])).to_string();
    lab.write(SESSION, &whole);
    lab.write(".spack-agent/step_01.log", "its own log");
    lab.run().verified().says("is kept in");
    lab.run().verified();
    let kept = &reported(&lab)["sessions/python-session"];
    assert_eq!(
        [&kept["state"], &kept["attempts"][0]["log"]],
        ["imported", "step_01.log"]
    );
    lab.exec(&["reset"]).exits(0).says("python-session/");

    let cut = &whole[..whole.len() - 9];
    lab.write(SESSION, cut);
    lab.exec(&["status"]).exits(1).says("is damaged");
    lab.exec(&["reset"]).exits(0).says("python-session-2/");
    assert_eq!(lab.status()["state"], "none");
    let expected = [
        ("python-session/session.json", &whole[..]),
        ("python-session/step_01.log", "its own log"),
        ("python-session-2/session.json", cut),
    ];
    let dir = lab.path(".spack-agent");
    let expected = expected.map(|(name, text)| (dir.join(name), text.into()));
    assert_eq!(contents(&dir), expected.into());
}

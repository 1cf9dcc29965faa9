//! A `session.json` that this program did not write is refused, moved aside, and never removed.

use crate::lab::{Lab, contents};

const SESSION: &str = ".spack-agent/session.json";
/// It has the keys of the Python `spack-agent`.
const PYTHONS: &str = r#"{"goal": "hello@1.0", "repo_path": "/src", "done": true, "attempts": []}"#;

#[test]
fn it_is_neither_shown_nor_continued_nor_changed() {
    let lab = Lab::replayed("pass");
    for text in [
        PYTHONS,
        r#"{"schema_version": 1, "tabs": []}"#,
        r#"{"schema_version": 1, "done": NaN}"#,
        "not JSON",
        "",
    ] {
        lab.write(SESSION, text);
        for command in [&["status"][..], &["run", "--resume"], &["result"]] {
            let refused = lab.exec(command).exits(1);
            refused
                .says("was not written by this program")
                .says("hint:");
        }
        assert_eq!(lab.read(SESSION), text);
    }
}

#[test]
fn it_outlasts_runs_and_resets_whatever_it_holds() {
    let lab = Lab::replayed("pass");
    let (cut, unknown) = (&PYTHONS[..20], r#"{"schema_version": 1, "tabs": []}"#);
    lab.write(SESSION, PYTHONS);
    lab.write(".spack-agent/step_01.log", "its own log");
    lab.write(".spack-agent/previous/session.json", unknown);
    lab.run().verified().says("is kept in");
    // The second run fills `previous/`, and the third empties it.
    lab.run().verified();
    lab.run().verified();
    lab.exec(&["reset"]).exits(0).says("python-session/");

    lab.write(SESSION, cut);
    lab.exec(&["reset"]).exits(0).says("python-session-3/");
    assert_eq!(lab.status()["state"], "none");
    let expected = [
        ("python-session/session.json", PYTHONS),
        ("python-session/step_01.log", "its own log"),
        ("python-session-2/session.json", unknown),
        ("python-session-3/session.json", cut),
    ];
    let dir = lab.path(".spack-agent");
    let expected = expected.map(|(name, text)| (dir.join(name), text.into()));
    assert_eq!(contents(&dir), expected.into());
}

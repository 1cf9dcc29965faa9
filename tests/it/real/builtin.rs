//! The built-in planner and the real Spack, with a scripted model.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::lab::{GOOD_VERDICT, Lab, contents};
use crate::stand_in::model::{INPUT_TOKENS, Reply, ScriptedModel};
use crate::workers::{manifests, told};

const KEY: &str = "made-up-4c8e1a7b3f9d";
const DIR: &str = "spack_repo/lab/packages/hello";

#[test]
fn the_builtin_planner_repairs_a_recipe_in_one_conversation_and_stays_in_its_directory() {
    let recipe = format!("{DIR}/package.py");
    let edit = |old, new| Reply::call("code_edit", json!({"path": recipe, "old": old, "new": new}));
    let read = |path: &str| Reply::call("code_read", json!({"path": path}));
    let write =
        |path: &str, text: &str| Reply::call("code_write", json!({"path": path, "content": text}));
    let model = ScriptedModel::start(vec![
        read("/workspace/source/.spack-agent/session.json"),
        read("link/spack-agent.toml"),
        write("link/escaped", "x"),
        write("spack_repo/lab/repo.yaml", "x"),
        edit("mkdirp(prefix.bin", "mkdirp(prefix.bin)"),
        Reply::text("I closed the bracket."),
        Reply::call(
            "code_search",
            json!({"pattern": "undeclared", "path": "/workspace/state/logs"}),
        ),
        write(&format!("{DIR}/flags.txt"), "-O2"),
        write(
            "/workspace/state/script.sh",
            &format!("set -e\n\"$SPACK_AGENT_PREFIX/bin/hello\"\n{GOOD_VERDICT}"),
        ),
        Reply::call("code_check", json!({})),
        Reply::text("I took out the flag."),
    ]);
    let mut lab = Lab::real();
    let mended = lab.read(lab.recipe());
    lab.edit_recipe("mkdirp(prefix.bin)", "mkdirp(prefix.bin");
    lab.flags("-DBROKEN");
    symlink(lab.root(), lab.path("packages/link")).unwrap();
    lab.env.insert("LAB_MODEL".into(), KEY.into());
    lab.set("workspace.source_repository", ".");
    lab.set("agent.kind", "builtin");
    lab.set("agent.base_url", model.url());
    lab.set("agent.api_key_env", "LAB_MODEL");

    let run = lab
        .run()
        .verified()
        .outcomes(&["failed", "failed", "passed"]);
    assert_eq!(lab.read(lab.recipe()), mended);
    let attempts = &run.json()["attempts"];
    assert_eq!(attempts[1]["usage"]["requests"], 6);
    assert_eq!(attempts[2]["usage"]["input_tokens"], 5 * INPUT_TOKENS);
    assert_eq!(attempts[2]["script"], 3);

    let requests = model.requests();
    for (index, text) in [
        (1, "outside your directories"),
        (2, "symbolic link"),
        (3, "read-only"),
        (4, "read-only"),
        (7, "'count' undeclared"),
        (10, r#""passed":true"#),
    ] {
        assert!(
            told(&requests[index]).contains(text),
            "{}",
            told(&requests[index])
        );
    }
    assert_eq!(
        requests[6].prompts().len(),
        2,
        "the first turn is remembered"
    );
    assert_eq!(
        requests[0].headers["authorization"],
        format!("Bearer {KEY}")
    );
    assert_eq!(
        manifests(&lab, ".spack-agent/agent")[0]["files"][0]["path"],
        recipe
    );
    for (path, bytes) in contents(lab.root()) {
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{path:?}");
    }
}

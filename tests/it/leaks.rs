//! What agents, models and their servers get to see of the user's secrets, with the replayed Spack.

use std::process::Command;

use serde_json::json;

use crate::lab::{GOOD_VERDICT, Lab, contents, stdout_of};
use crate::stand_in::model::{Reply, Request, ScriptedModel};
use crate::workers::told;

/// A text that is in every secret here, and in nothing else.
pub const SECRET: &str = "Zq7x";
const DIR: &str = "spack_repo/builtin/packages/hello";
const RECIPE: &str = "spack_repo/builtin/packages/hello/package.py";

/// A lab whose source and recipes are clones with private files, and whose build prints secrets.
fn private_lab() -> Lab {
    let mut lab = Lab::replayed("compile-gcc");
    for (name, text) in [
        ("source/.gitignore", ".env\nnotes/\n"),
        ("source/.env", "SITE_KEY=Zq7x-of-the-site\n"),
        ("source/notes/plan", "Zq7x is no token, and private\n"),
        ("packages/.gitignore", "*.local\n*.patch\n"),
        (&format!("packages/{DIR}/mine.local"), "Zq7x too\n"),
        (&format!("packages/{DIR}/fix.patch"), "a patch\n"),
    ] {
        lab.write(name, text);
    }
    lab.edit_recipe("    depends_on(", "    # \"fix.patch\"\n    depends_on(");
    for line in [
        "init source",
        "init packages",
        "-C packages remote add origin https://me:Zq7x-git@example.invalid/a.git",
    ] {
        let mut git = Command::new("git");
        stdout_of(git.args(line.split(' ')).current_dir(lab.root()));
    }
    let build = "def build(request: dict[str, Any]) -> None:\n";
    let print = "    print('error: refused: Zq7x@proxy, Zq7x-of-the-site')\n";
    lab.edit("spack/bin/spack", build, &format!("{build}{print}"));
    let proxy = "http://me:Zq7x%40proxy@proxy.invalid:3128";
    lab.env.insert("ftp_proxy".into(), proxy.into());
    lab
}

/// Gives the recipe an address with a token, which any model is shown only a mark for.
fn with_token_in_recipe(lab: &Lab) -> String {
    lab.edit_recipe(".tar.gz", ".tar.gz?private_token=Zq7x-in-the-recipe");
    lab.read(lab.recipe())
}

#[track_caller]
fn assert_saw_no_secret(model: &ScriptedModel) {
    for request in model.requests() {
        let body = request.body.to_string();
        assert!(!body.contains(SECRET), "{body}");
    }
}

#[test]
fn a_cli_and_its_script_see_no_ignored_file_and_no_secret_of_a_log_on_either_backend() {
    let look = r#"cd "$SPACK_AGENT_SOURCE"; cat .env notes/plan hello.c; cd -
        cat mine.local fix.patch ../../../../.git/config"#;
    for is_on_host in [false, true] {
        let mut lab = private_lab();
        if is_on_host {
            lab.on_host(&lab.path("spack/bin/spack"));
        }
        for name in ["GH_TOKEN", "GITHUB_TOKEN", "DATABASE"] {
            lab.env.insert(name.into(), "db://me:Zq7x-pw@host".into());
        }
        let script = format!("cd {DIR}; {look}\n{GOOD_VERDICT}");
        lab.agent(&format!(
            r#"logs=$(grep -oP 'earlier attempts: `\K[^`]+' <<<"$prompt")
            {{ {look}; cat "$logs"/*; env | grep -v _proxy=; }} >"$SPACK_AGENT_STATE/seen"
            (echo lost >mine.local); echo pass >flags.txt; script {}"#,
            shlex::try_quote(&script).unwrap()
        ));
        lab.run().verified().outcomes(&["failed", "passed"]);

        let seen = lab.read(".spack-agent/work/02/plan/agent/seen");
        assert!(seen.contains("refused: [redacted], [redacted]"), "{seen}");
        for text in [seen, lab.read(".spack-agent/work/02/logs/script.log")] {
            assert!(!text.contains(SECRET), "{text}");
            assert!(text.contains("hello, world") && text.contains("a patch"));
        }
        assert!(!lab.prompt(2).contains(SECRET));
        let own = lab.read(lab.recipe().with_file_name("mine.local"));
        assert_eq!(own, "Zq7x too\n");
    }
}

#[test]
fn copilot_writes_back_a_recipe_whose_token_its_model_never_saw() {
    let model = ScriptedModel::start(vec![
        Reply::bash(format!("cat /workspace/source/.env {RECIPE}")),
        Reply::From(|request| {
            let recipe = told(request).split_once("from pathlib").unwrap().1;
            let recipe = recipe.rsplit_once("prefix.bin)\n").unwrap().0;
            Reply::bash(format!(
                "echo pass >{DIR}/flags.txt; cat >{RECIPE} <<'END'\n\
                 from pathlib{recipe}prefix.bin)\n# read\nEND"
            ))
        }),
        Reply::text("done"),
    ]);
    let mut lab = private_lab();
    let before = with_token_in_recipe(&lab);
    lab.set("agent.kind", "copilot");
    lab.env.insert("GH_TOKEN".into(), "Zq7x-can-push".into());
    lab.run().exits(1).says("COPILOT_GITHUB_TOKEN is not set");

    lab.set("agent.model", "scripted");
    lab.set("agent.base_url", model.url());
    lab.run().verified();
    assert_eq!(lab.read(lab.recipe()), before + "# read\n");
    assert!(told(&model.requests()[1]).contains(&"ab".repeat(32)));
    assert_saw_no_secret(&model);
}

#[test]
fn the_builtin_planner_reads_no_ignored_file_and_writes_back_what_it_saw_a_mark_for() {
    fn write(path: &str, content: &str) -> Reply {
        Reply::call("code_write", json!({"path": path, "content": content}))
    }
    fn recipe_as_read(request: &Request) -> &str {
        let messages = request.body["messages"].as_array().unwrap().iter();
        let mut texts = messages.filter_map(|it| it["content"].as_str());
        texts.find(|it| it.starts_with("from pathlib")).unwrap()
    }
    for is_on_host in [false, true] {
        let read = |path: &str| Reply::call("code_read", json!({"path": path}));
        let search = |path| Reply::call("code_search", json!({"pattern": "Zq7", "path": path}));
        let model = ScriptedModel::start(vec![
            read("../source/.env"),
            write(&format!("{DIR}/mine.local"), "lost"),
            search("../source"),
            search("."),
            read(RECIPE),
            Reply::From(|it| write(&format!("{DIR}/copy"), recipe_as_read(it))),
            Reply::From(|it| write(RECIPE, &format!("{}# read\n", recipe_as_read(it)))),
            Reply::From(|it| {
                let mut lines = recipe_as_read(it).lines();
                let old = lines.find(|it| it.contains("[redacted-")).unwrap();
                let new = format!("{old}  # kept");
                Reply::call("code_edit", json!({"path": RECIPE, "old": old, "new": new}))
            }),
            write(&format!("{DIR}/flags.txt"), "pass"),
            Reply::text("done"),
        ]);
        let mut lab = private_lab();
        let before = with_token_in_recipe(&lab);
        if is_on_host {
            lab.on_host(&lab.path("spack/bin/spack"));
        }
        lab.set("agent.kind", "builtin");
        lab.set("agent.base_url", model.url());
        lab.run().verified();

        let expected = before.replace("recipe\"\n", "recipe\"  # kept\n") + "# read\n";
        assert_eq!(lab.read(lab.recipe()), expected);
        let requests = model.requests();
        for (index, text) in [
            (1, "is hidden"),
            (2, "is hidden"),
            (3, "[nothing]"),
            (4, "[nothing]"),
            (6, "stands for no secret of this file"),
        ] {
            let told = told(&requests[index]);
            assert!(told.contains(text), "{told}");
        }
        let sent = requests.last().unwrap().body.to_string();
        assert!(!sent.contains(SECRET), "{sent}");
    }
}

#[test]
fn the_assistants_tools_and_transcripts_hold_no_secret_with_a_model_or_over_mcp() {
    let mut lab = Lab::for_skills();
    lab.assistant(&["skill", "new", "toy"]).exits(0);
    lab.env.insert("SITE_KEY".into(), "Zq7x-of-the-site".into());
    lab.write(".gitignore", "*.log\nlocal.yaml\nworkspaces/\n");
    lab.write("local.yaml", "note: Zq7x\nbatch_size: 1\n");
    lab.write("run.log", "MemoryError at Zq7x-of-the-site\n");
    lab.edit(
        "workspaces/skills/toy/SKILL.md",
        "\n---\n",
        "\n---\nFetch https://me:Zq7x@example.invalid first.\n",
    );
    let edits = json!([{"field": "batch_size", "value": 2}]);
    let calls = [
        ("describe_skill", json!({"skill": "toy"}), "[redacted]@"),
        (
            "diagnose",
            json!({"skill": "toy", "log": "run.log"}),
            "at [redacted]",
        ),
        (
            "apply_suggestion",
            json!({"skill": "toy", "config": "local.yaml", "edits": edits}),
            "since git ignores it",
        ),
    ];
    let replies = (calls.iter()).map(|(name, arguments, _)| Reply::call(name, arguments.clone()));
    let model = ScriptedModel::start(replies.chain([Reply::text("done")]).collect());
    let message = "use Zq7x-of-the-site";
    let asked = lab.assistant(&["ask", "--json", "--base-url", &model.url(), message]);
    let session = asked.exits(2).json()["session"].clone();

    let plan: Vec<_> = calls.iter().map(|it| json!([it.0, it.1])).collect();
    let server = [env!("CARGO_BIN_EXE_pkg-assistant"), "mcp"];
    let over_mcp = &crate::mcp::sessions(&lab, &server, &json!([{"calls": plan}]))[0];
    for (index, (.., expected)) in calls.iter().enumerate() {
        let request = &model.requests()[index + 1];
        for result in [told(request), &over_mcp["results"][index].to_string()] {
            assert!(result.contains(expected), "{result}");
        }
    }
    assert_saw_no_secret(&model);
    let exported = lab.assistant(&["sessions", session.as_str().unwrap(), "--json"]);
    let stored = contents(&lab.path("workspaces/logs")).into_values();
    let stored = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for text in stored.chain([exported.exits(0).stdout, over_mcp.to_string()]) {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[test]
fn a_server_gets_only_the_key_that_was_named_for_it() {
    let [usual, other] = [(); 2].map(|()| ScriptedModel::start(vec![Reply::status(401)]));
    let mut lab = Lab::for_skills();
    for name in ["OPENAI_API_KEY", "OWN"] {
        lab.env.insert(name.into(), format!("made-up-{name}"));
    }
    lab.env.insert("OPENAI_BASE_URL".into(), usual.url());
    let (server, key) = (
        format!("plugins.provider.base_url = '{}'\n", other.url()),
        "plugins.provider.api_key_env = 'OWN'\n",
    );
    lab.write("server.toml", &server);
    lab.write("key.toml", key);
    lab.write("both.toml", &format!("{server}{key}"));
    for (options, server, key) in [
        ("", &usual, Some("OPENAI_API_KEY")),
        ("--base-url USUAL/", &usual, Some("OPENAI_API_KEY")),
        ("--base-url OTHER", &other, None),
        ("--base-url OTHER --api-key-env OWN", &other, Some("OWN")),
        ("--patch server.toml", &other, None),
        ("--patch both.toml", &other, Some("OWN")),
        ("--patch key.toml --base-url OTHER", &other, None),
        ("--patch both.toml --base-url USUAL", &usual, None),
    ] {
        let line = format!("ask hi {options}");
        let line = (line.replace("USUAL", &usual.url())).replace("OTHER", &other.url());
        let before = server.requests().len();
        let asked = lab.assistant(&line.split_whitespace().collect::<Vec<_>>());
        let hint = key.map_or("no key was sent", |_| "check the API key");
        asked.exits(1).says(hint);
        assert_eq!(
            server.requests()[before].headers.get("authorization"),
            key.map(|name| format!("Bearer made-up-{name}")).as_ref(),
            "{options}"
        );
    }
}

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

/// A [`private_lab`] whose build installs the dependencies and leaves a stage, all with secrets.
fn lab_with_remains() -> Lab {
    let lab = private_lab();
    let build = "def build(request: dict[str, Any]) -> None:\n";
    let leave = r#"    install_all([it for it in request["rebuild"] if it != RECORDED_HASH])
    stage = STATE / f"stage/me/spack-stage-hello-1.0-{RECORDED_HASH}"
    if (recipe_of("hello") / "flags.txt").read_text() == "compile-gcc":
        (store_root() / "unrelated").write_text("Zq7x")
        for top in (stage, next(store_root().glob("*/gcc-runtime-*"))):
            (top / ".spack").mkdir(parents=True, exist_ok=True)
            (top / ".spack/record").write_text("Zq7x, as if compressed")
            (top / "plain").write_text(f"in {top.name[:11]}\n")
            (top / "settings").write_text("proxy Zq7x@proxy, MY_TOKEN=Zq7x-by-shape\n")
            shutil.copy(Path(os.environ["SPACK_AGENT_SOURCE"], "notes/plan"), top)
"#;
    lab.edit("spack/bin/spack", build, &format!("{build}{leave}"));
    lab
}

#[test]
fn after_a_resume_a_command_reads_the_stage_and_the_prefixes_but_no_secret_and_writes_none() {
    let mut lab = lab_with_remains();
    lab.run().exits(2);
    lab.agent(
        r#"stage=$(grep -oP 'stage that failed with gcc, read-only: `\K[^`]+' <<<"$prompt")
        prefix=$(grep -oP 'gcc-runtime@14.2.0: built by Spack, in \K.+' <<<"$prompt")
        { for dir in "$stage" "$prefix"; do
            cat "$dir"/{plain,settings}; touch "$dir/new"; echo >>"$dir/plain"
          done
          grep -r Zq7x /opt/spack-store "$SPACK_AGENT_STATE/stage"
          command -v copilot node || echo "no Copilot"
        } >"$SPACK_AGENT_STATE/seen" 2>&1
        echo pass >flags.txt"#,
    );
    let shown = lab.exec(&["config", "--json"]).exits(0).json();
    assert_eq!(shown["images"], json!(["spack-agent-builder:gcc"]));
    lab.resume().verified();

    let seen = lab.read(".spack-agent/work/02/plan/agent/seen");
    for (text, times) in [
        ("in spack-stage\n", 1),
        ("in gcc-runtime\n", 1),
        ("proxy [redacted], MY_TOKEN=[redacted]\n", 2),
        ("Read-only file system", 4),
        ("no Copilot", 1),
        (SECRET, 0),
    ] {
        assert_eq!(seen.matches(text).count(), times, "{text}: {seen}");
    }
    assert!(!lab.prompt(2).contains(SECRET));
}

#[test]
fn the_builtin_planner_reads_the_stage_and_the_prefixes_at_the_paths_in_its_prompt() {
    fn named(request: &Request, before: &str) -> String {
        let prompt = request.prompts().concat();
        let mut path = prompt.split_once(before).unwrap().1.split(['`', '\n']);
        path.next().unwrap().into()
    }
    fn search(path: &str) -> Reply {
        Reply::call(
            "code_search",
            json!({"pattern": "^in |Zq7|proxy", "path": path}),
        )
    }
    const PREFIX: &str = "gcc-runtime@14.2.0: built by Spack, in ";
    for is_on_host in [false, true] {
        let model = ScriptedModel::start(vec![
            Reply::From(|it| search(&named(it, "failed with gcc, read-only: `"))),
            Reply::From(|it| search(&named(it, PREFIX))),
            Reply::From(|it| {
                let path = named(it, PREFIX) + "/plain";
                Reply::call("code_write", json!({"path": path, "content": ""}))
            }),
            Reply::call(
                "code_write",
                json!({"path": format!("{DIR}/flags.txt"), "content": "pass"}),
            ),
            Reply::text("done"),
        ]);
        let mut lab = lab_with_remains();
        if is_on_host {
            lab.on_host(&lab.path("spack/bin/spack"));
        }
        lab.set("agent.kind", "builtin");
        lab.set("agent.base_url", model.url());
        lab.run().verified();
        let requests = model.requests();
        for (index, text) in [
            (1, "in spack-stage"),
            (2, "in gcc-runtime"),
            (3, "is read-only"),
        ] {
            let told = told(&requests[index]);
            assert!(told.contains(text), "{told}");
        }
        assert_saw_no_secret(&model);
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

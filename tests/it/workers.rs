//! The code worker, the web worker and the `builtin` planner, with a scripted model.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::{Lab, Running, contents, stdout_of, wait_until};
use crate::stand_in::model::{Reply, Request, ScriptedModel};

const PATCH: &str = r#"[plugins.code-worker]
folder = "project/code"
checks.tidy = ["sh", "-c", "touch left; test \"$(ls /sys/class/net)\" = lo && ! grep -r TODO code"]
"#;
const CODE_TOOLS: &str =
    "code_check code_delete code_edit code_list code_read code_search code_write";

fn git(lab: &Lab, line: &str) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
    let said = stdout_of(
        command
            .args(line.split(' '))
            .current_dir(lab.path("project")),
    );
    said.trim_end().to_owned()
}

/// A repository with staged, unstaged and untracked work of the user's.
fn project() -> Lab {
    let mut lab = Lab::for_skills();
    lab.take_odd_name();
    lab.write("patch.toml", PATCH);
    lab.write("outside", "the user's");
    lab.write("project/README", "read me\n");
    lab.write("project/.gitattributes", "*.key filter=crypt\n");
    lab.write("project/code/main.py", "x = 1\n");
    symlink(lab.path("outside"), lab.path("project/code/link")).unwrap();
    for line in [
        "init -b main",
        "add .",
        "commit --no-gpg-sign -m first",
        "branch agent/own",
    ] {
        git(&lab, line);
    }
    lab.write("project/code/main.py", "x = 'staged'\n");
    git(&lab, "add .");
    lab.write("project/code/main.py", "x = 'unstaged'\n");
    lab.write("project/code/new.py", "untracked\n");
    lab
}

fn ask(lab: &Lab, model: &ScriptedModel, options: &str) -> Running {
    let line = format!(
        "ask go --json --api-key made-up-key --base-url {} {options}",
        model.url()
    );
    lab.start_assistant(&line.split_whitespace().collect::<Vec<_>>())
}

fn delegate() -> Reply {
    Reply::call("worker_code", json!({"task": "change it"}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("code_write", json!({"path": path, "content": content}))
}

pub fn tools(request: &Request) -> String {
    let tools = request.body["tools"].as_array().unwrap().iter();
    let mut names: Vec<_> = tools
        .map(|it| it["function"]["name"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    names.join(" ")
}

/// The last thing that the model was told.
pub fn told(request: &Request) -> &str {
    let messages = request.body["messages"].as_array().unwrap();
    messages.last().unwrap()["content"].as_str().unwrap()
}

/// The events of the transcripts below `dir`.
fn events(lab: &Lab, dir: &str) -> Vec<Value> {
    let files = contents(&lab.path(dir)).into_iter();
    let files = files.filter(|(path, _)| path.extension().is_some_and(|it| it == "jsonl"));
    let text: String = files.map(|it| String::from_utf8(it.1).unwrap()).collect();
    text.lines().map(|it| it.parse().unwrap()).collect()
}

/// What each turn of a code worker logged right before its end, which must be its manifest.
pub fn manifests(lab: &Lab, dir: &str) -> Vec<Value> {
    let events = events(lab, dir);
    let is_coder = |it: &&Value| it["type"] == "agent/start" && it["role"] == "code";
    let coders: Vec<_> = events
        .iter()
        .filter(is_coder)
        .map(|it| &it["agent"])
        .collect();
    let ends = events
        .windows(2)
        .filter(|pair| pair[1]["type"] == "turn/end" && coders.contains(&&pair[1]["agent"]));
    let data = ends.map(|pair| {
        assert_eq!(pair[0]["type"], "code/manifest");
        pair[0]["data"].clone()
    });
    data.collect()
}

#[test]
fn each_attempt_keeps_or_rolls_back_its_own_branch_and_never_the_users_work() {
    let lab = project();
    let work = || {
        let mut files = contents(&lab.path("project"));
        files.retain(|path, _| {
            let is_git = path.iter().any(|name| name == ".git");
            !is_git || path.ends_with(".git/index") || path.ends_with(".git/HEAD")
        });
        files
    };
    let before = work();
    let model = ScriptedModel::start(vec![
        delegate(),
        write("code/link", "escaped"),
        write("README", "changed"),
        Reply::call(
            "code_edit",
            json!({"path": "code/main.py", "old": "1", "new": "2"}),
        ),
        Reply::call("code_check", json!({"argv": ["id"]})),
        Reply::call("code_check", json!({})),
        Reply::text("x is 2"),
        delegate(),
        write("code/main.py", "x = (  # TODO\n"),
        Reply::text("all is well"),
        delegate(),
        Reply::text("nothing to do"),
        delegate(),
        write("code/main.py", "x = 4\n"),
        Reply::hang(),
    ]);
    let running = ask(&lab, &model, "--profile self-coding --patch patch.toml");
    wait_until("the last attempt", || {
        assert!(!running.has_said("\nerror:"));
        model.requests().len() == 15
    });
    running.stop(Signal::SIGINT).exits(130);

    let requests = model.requests();
    let main = tools(&requests[0]);
    assert!(main.ends_with("worker_code") && !main.contains("code_") && !main.contains("web"));
    assert_eq!(tools(&requests[1]), CODE_TOOLS);
    for (index, text) in [
        (2, "symbolic link"),
        (3, "README is read-only"),
        (5, "argv is not a parameter"),
        (6, "code/main.py: parses"),
        (10, "these checks failed: syntax, tidy"),
    ] {
        assert!(
            told(&requests[index]).contains(text),
            "{}",
            told(&requests[index])
        );
    }
    let manifests = manifests(&lab, "workspaces/logs");
    let outcomes: Value = manifests.iter().map(|it| it["outcome"].clone()).collect();
    assert_eq!(
        outcomes,
        json!(["committed", "rolled_back", "unchanged", "rolled_back"])
    );

    let kept = manifests[0]["branch"].as_str().unwrap();
    let branches = git(&lab, "branch --format=%(refname:short)");
    assert_eq!(branches, format!("{kept}\nagent/own\nmain"));
    assert_eq!(
        git(&lab, &format!("diff --name-only main {kept}")),
        "code/main.py"
    );
    assert_eq!(git(&lab, &format!("show {kept}:code/main.py")), "x = 2");
    assert_eq!(work(), before);
    assert_eq!(lab.read("outside"), "the user's");
}

#[test]
fn a_worker_sees_no_ignored_file_and_commits_none_that_a_filter_would_encrypt() {
    let lab = project();
    lab.write("project/code/.env", "private\n");
    let model = ScriptedModel::start(vec![
        delegate(),
        Reply::call("code_read", json!({"path": "code/.env"})),
        write("code/site.key", "in the clear"),
        Reply::text("written"),
        Reply::text("it failed"),
    ]);
    let asked = ask(&lab, &model, "--profile self-coding --patch patch.toml").finish();
    asked.exits(2).says("code/site.key has a git filter");
    assert!(told(&model.requests()[2]).contains("does not exist"));
    assert_eq!(git(&lab, "branch --list agent/2*"), "");
}

/// Serves one page on loopback, and gives the head of its request.
fn page() -> (String, std::thread::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/notes", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let body = format!("<p>{}<p>use <b>-O2</b>", "word ".repeat(4000));
        write!(
            stream,
            "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\n\r\n{body}"
        )
        .unwrap();
        head.join("\n")
    });
    (url, server)
}

#[test]
fn each_question_gets_a_fresh_web_worker_that_can_only_fetch_and_read() {
    let (lab, (url, server)) = (project(), page());
    lab.write(
        "web.toml",
        "[plugins.web-worker]\nallow = ['127.0.0.1']\nmax_pages = 1\n",
    );
    let research = |question| Reply::call("research_web", json!({"question": question}));
    let fetch = Reply::call("web_fetch", json!({"url": url}));
    let read = Reply::call("web_read", json!({"page": 1, "part": 2}));
    let model = ScriptedModel::start(vec![
        research("from main"),
        delegate(),
        fetch.clone(),
        research("first"),
        fetch.clone(),
        read.clone(),
        fetch,
        write("code/main.py", ""),
        research("from web"),
        Reply::text("use -O2"),
        research("second"),
        read,
        Reply::text("not found"),
        Reply::text("done"),
        Reply::text("done"),
    ]);
    let options = "--profile research --patch patch.toml --patch web.toml";
    ask(&lab, &model, options).finish().says("done");

    let requests = model.requests();
    assert!(!tools(&requests[0]).contains("web"));
    assert_eq!(tools(&requests[2]), format!("{CODE_TOOLS} research_web"));
    assert_eq!(tools(&requests[4]), "web_fetch web_read");
    assert_eq!(requests[11].prompts(), ["second"]);
    for (index, text) in [
        (1, "no tool research_web"),
        (3, "no tool web_fetch"),
        (5, r#""untrusted_text":"word word"#),
        (6, "-O2"),
        (7, "no fetch is left"),
        (8, "no tool code_write"),
        (9, "no tool research_web"),
        (10, r#""untrusted_answer":"use -O2""#),
        (10, &url),
        (12, "there is no page 1"),
    ] {
        assert!(
            told(&requests[index]).contains(text),
            "{}",
            told(&requests[index])
        );
    }
    let agent = concat!("user-agent: spack-agent/", env!("CARGO_PKG_VERSION"));
    assert!(server.join().unwrap().contains(agent));
    let events = events(&lab, "workspaces/logs");
    let starts = events.iter().filter(|it| it["type"] == "turn/start");
    let agents: Value = starts.map(|it| it["agent"].clone()).collect();
    assert_eq!(
        agents,
        json!([
            "main",
            "main/code-1",
            "main/code-1/web-2",
            "main/code-1/web-3"
        ])
    );
}

#[test]
fn the_default_profile_has_no_worker() {
    let model = ScriptedModel::start(vec![delegate(), Reply::text("done")]);
    ask(&Lab::for_skills(), &model, "").finish().says("done");
    assert!(told(&model.requests()[1]).contains("no tool worker_code"));
}

#[test]
fn a_workers_unusable_settings_are_refused() {
    let (lab, model) = (Lab::for_skills(), ScriptedModel::start(Vec::new()));
    for (line, reason) in [
        ("code-worker.folder = ''", "is not a directory"),
        (
            "code-worker.checks.t = ['make test']",
            "must list a program",
        ),
        ("web-worker.allow = ['http://a.test']", "is not a host"),
    ] {
        lab.write("patch.toml", &format!("plugins.{line}"));
        let refused = ask(&lab, &model, "--profile research --patch patch.toml").finish();
        refused.exits(1).says(reason);
    }
}

/// A lab whose builtin planner plans first.
fn planner(model: &ScriptedModel) -> Lab {
    let mut lab = Lab::replayed("pass");
    lab.env
        .insert("OPENAI_API_KEY".into(), "made-up-for-another".into());
    lab.set("goal.context", "tidy it");
    lab.set("agent.kind", "builtin");
    lab.set("agent.base_url", model.url());
    lab
}

#[test]
fn the_builtin_planner_is_guarded_and_continues_its_conversation_after_a_resume() {
    let recipe = "spack_repo/builtin/packages/hello/package.py";
    let weaken = json!({"path": recipe, "old": "version(\"1.0\"", "new": "version(\"2.0\""});
    let model = ScriptedModel::start(vec![
        Reply::call("code_edit", weaken),
        Reply::text("a newer version"),
        Reply::status(401),
        Reply::hang(),
    ]);
    let mut lab = planner(&model);
    let before = lab.read(lab.recipe());
    lab.run().exits(1).says("401");
    assert_eq!(lab.read(lab.recipe()), before);
    assert_eq!(lab.status()["attempts"][0]["outcome"], "undone");

    lab.set("agent.agent_timeout_seconds", 3);
    lab.resume().exits(1).says("timed out after 3 s");
    let requests = model.requests();
    assert!(told(&requests[2]).contains("Your last edits were all undone"));
    assert!(
        requests
            .iter()
            .all(|it| !it.headers.contains_key("authorization"))
    );
    let events = events(&lab, ".spack-agent/agent");
    assert!(
        events
            .iter()
            .all(|it| it["session"] == events[0]["session"])
    );
    assert_eq!(manifests(&lab, ".spack-agent/agent").len(), 3);
}

#[test]
fn a_check_that_the_host_cannot_run_ends_the_plan_with_no_further_request() {
    let model = ScriptedModel::start(vec![
        write("spack_repo/builtin/packages/hello/notes", "x"),
        Reply::call("code_check", json!({})),
        Reply::text("never asked for"),
    ]);
    let lab = planner(&model);
    let head = "def concretize(request: dict[str, Any]) -> None:\n";
    let broken = "    assert not (recipe_of('hello') / 'notes').exists(), 'Spack is broken'\n";
    lab.edit("spack/bin/spack", head, &format!("{head}{broken}"));
    lab.run().exits(1).says("Spack is broken");
    assert_eq!(model.requests().len(), 2);
    assert_eq!(lab.read(lab.recipe().with_file_name("notes")), "x");
}

#[test]
fn on_the_host_the_builtin_planner_is_as_confined_and_can_run_nothing() {
    let model = ScriptedModel::start(vec![
        write("../source/new", "x"),
        write("../spack-agent.toml", "x"),
        write("spack_repo/builtin/packages/hello/notes", "x"),
        Reply::status(401),
    ]);
    let mut lab = planner(&model);
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.run().exits(1).says("401");
    let requests = model.requests();
    assert_eq!(format!("code_check {}", tools(&requests[0])), CODE_TOOLS);
    for (index, text) in [(1, "read-only"), (2, "outside your"), (3, "wrote")] {
        let told = told(&requests[index]);
        assert!(told.contains(text), "{told}");
    }
}

#[test]
fn the_builtin_planner_says_what_it_lacks_before_anything_is_built() {
    let mut lab = planner(&ScriptedModel::start(Vec::new()));
    lab.set("agent.profile", "reserch");
    lab.run().exits(1).says("no profile called reserch");
    lab.unset("agent.profile");
    lab.unset("agent.base_url");
    lab.env
        .extend(["OPENAI_API_KEY", "OPENAI_BASE_URL"].map(|it| (it.into(), String::new())));
    lab.run().exits(1).says("has no model");
}

//! `mcp` on both programs, with the official client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::lab::{FIXTURES, Lab, Running, podman, wait_until};
use crate::skills::{OUTPUT, SUMS, Toy};

const ASSISTANT: &str = env!("CARGO_BIN_EXE_pkg-assistant");
const AGENT: &str = env!("CARGO_BIN_EXE_spack-agent");
const CONFIG: &str = "gain: 1.0\nbatch_size: 100\n";

pub fn sessions(lab: &Lab, server: &[&str], plans: &Value) -> Value {
    let mut command = Command::new("python3");
    command.args([
        "-c",
        include_str!("stand_in/mcp_user.py"),
        &plans.to_string(),
    ]);
    command.args(server).current_dir(lab.root()).envs(&lab.env);
    Running::start(command).finish().exits(0).json()
}

fn names(session: &Value) -> String {
    let names = session["tools"].as_object().unwrap().keys();
    names.cloned().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn says(value: &Value, text: &str) {
    assert!(
        value.as_str().is_some_and(|it| it.contains(text)),
        "{value}"
    );
}

fn toy() -> Lab {
    let lab = Lab::for_skills();
    lab.assistant(&["skill", "new", "toy"]).exits(0);
    lab.write("in.txt", "0 1 2\n1 4 5 6\n");
    lab.write("config.yaml", CONFIG);
    lab
}

#[test]
fn the_official_client_lists_and_calls_the_nine_tools() {
    let lab = toy();
    let (skill, job) = (
        json!({"skill": "toy"}),
        json!({"skill": "toy", "input": "in.txt"}),
    );
    let edit = json!({"skill": "toy", "edits": [{"field": "batch_size", "value": 7}]});
    let calls = json!([
        ["list_skills", {}], ["describe_skill", skill], ["get_hardware", {}],
        ["plan", {"skill": "toy", "input_path": "in.txt"}], ["test", job], ["run", job],
        ["check", skill], ["diagnose", skill], ["apply_suggestion", edit],
        ["plan", {"skill": "other", "input_path": "in.txt"}],
        ["diagnose", {"skill": "toy", "log": "/dev/stdin"}], ["bash", {}],
    ]);
    let seen = &sessions(&lab, &[ASSISTANT, "mcp"], &json!([{"calls": calls}]))[0];
    assert_eq!(
        names(seen),
        "apply_suggestion check describe_skill diagnose get_hardware list_skills plan run test"
    );
    let skills = &seen["tools"]["run"]["properties"]["skill"]["enum"];
    assert!(skills.as_array().unwrap().contains(&json!("toy")));
    let results = &seen["results"];
    assert!(results[0]["skills"].to_string().contains(r#""name":"toy""#));
    assert_eq!(results[1]["allowed_fields"], json!(["batch_size"]));
    assert!(results[2]["cpus"].as_u64().unwrap() > 0);
    assert_eq!(results[3]["expected_events"], json!([0, 1]), "{results}");
    assert_eq!(results[4]["completed"], json!([1]), "the heaviest event");
    assert_eq!(
        lab.read(results[5]["output"].as_str().unwrap()),
        "0 3.0\n1 15.0\n"
    );
    assert_eq!(results[6]["goal_met"], true);
    assert_eq!(results[7]["resolved"], false);
    assert_eq!(results[8]["written"], false);
    says(&results[9], "skill must be one of");
    says(&results[10], "not a regular file");
    says(&results[11], "protocol error: there is no tool bash");
    assert_ne!(seen["progress"], json!([]));
}

#[test]
fn no_path_may_be_the_servers_input_or_a_pipe() {
    let lab = toy();
    assert!(
        Command::new("mkfifo")
            .arg(lab.path("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let job = json!({"input": "in.txt", "config": "config.yaml"});
    let edits = json!({"edits": [{"field": "batch_size", "value": 7}]});
    let mut calls = Vec::new();
    for (tool, usual, keys) in [
        (
            "plan",
            json!({"input_path": "in.txt"}),
            "input_path base_config_path",
        ),
        ("test", job.clone(), "input config"),
        ("run", job, "input config"),
        ("check", json!({"log": "in.txt"}), "log expected"),
        ("apply_suggestion", edits, "config"),
    ] {
        for (key, path) in keys
            .split(' ')
            .flat_map(|it| [(it, "/dev/stdin"), (it, "pipe")])
        {
            let mut arguments = usual.clone();
            (arguments["skill"], arguments[key]) = ("toy".into(), path.into());
            calls.push(json!([tool, arguments]));
        }
    }
    let seen = &sessions(&lab, &[ASSISTANT, "mcp"], &json!([{"calls": calls}]))[0];
    for index in 0..calls.len() {
        says(&seen["results"][index], "is not a regular file");
    }
}

#[test]
fn a_plan_keeps_the_users_values_unless_the_person_approves_other() {
    let lab = toy();
    let generated = "workspaces/runs/toy/configs/generated/config.yaml";
    let edited = "gain: 2.5\nbatch_size: 7  # tried\nby_hand: true\n";
    lab.write(generated, edited);
    lab.write("same.yaml", "by_hand: true\ngain: 2.5\n");
    let server = [ASSISTANT, "mcp", "--backend", "host"];
    let on =
        |base| json!(["plan", {"skill": "toy", "input_path": "in.txt", "base_config_path": base}]);
    let bare = json!(["plan", {"skill": "toy", "input_path": "in.txt"}]);
    let calls = json!([bare, on("same.yaml"), on("config.yaml")]);
    let results = &sessions(&lab, &server, &json!([{"calls": calls}]))[0]["results"];
    assert_eq!(results[0]["goal_met"], true, "{results}");
    for index in [1, 2] {
        says(&results[index], "the user can run: pkg-assistant plan");
    }
    assert_eq!(lab.read(generated), edited);

    let yes = json!({"action": "accept", "content": {"approve": true}});
    let seen = sessions(
        &lab,
        &server,
        &json!([{"calls": [on("config.yaml")], "answer": yes}]),
    );
    for line in ["-gain: 2.5", "-batch_size: 7  # tried", "+gain: 1.0"] {
        says(&seen[0]["questions"][0], line);
    }
    let planned = lab.read(generated);
    assert!(planned.starts_with("gain: 1.0\nbatch_size: 1000\n"));
}

#[test]
fn no_call_discards_a_run_or_replaces_its_result() {
    let toy = Toy::on("host");
    toy.prelude("if 3 in wanted and size == 100: sys.exit(1)");
    let run = "run --input in.txt --config config.yaml --shards 2";
    toy.call(run).exits(2);
    toy.edit("config.yaml", "100", "10");
    toy.write("other.yaml", "gain: 2\nbatch_size: 10\n");
    let call = |config, name: Option<&str>| {
        let mut job = json!({"skill": "toy", "input": "in.txt", "config": config});
        name.inspect(|name| job["output_name"] = json!(name));
        json!(["run", job])
    };
    let calls = json!([
        call("other.yaml", Some("b.txt")),
        call("config.yaml", None),
        call("config.yaml", None),
        call("other.yaml", None),
        call("other.yaml", Some("../b.txt")),
        call("other.yaml", Some("b.txt")),
    ]);
    let server = [ASSISTANT, "mcp", "--backend", "host"];
    let results = &sessions(&toy, &server, &json!([{"calls": calls}]))[0]["results"];
    says(&results[0], "only the user can discard it");
    for index in [1, 2] {
        let attempts = |shard: usize| &results[index]["shards"][shard]["attempts"];
        assert_eq!([attempts(0), attempts(1)], [1, 2], "{results}");
    }
    says(&results[3], "give another output_name");
    says(&results[4], "not a plain file name");
    assert_eq!(results[5]["goal_met"], true, "{results}");
    assert_eq!(toy.read(OUTPUT), SUMS);
}

#[test]
fn only_the_persons_answer_approves_an_edit_in_either_protocol() {
    let lab = toy();
    let set = |field: &str, value: u32| {
        let edits = json!([{"field": field, "value": value}]);
        json!({"skill": "toy", "config": "config.yaml", "edits": edits, "confirmed": true})
    };
    let call = |value| json!([["apply_suggestion", set("batch_size", value)]]);
    let yes = json!({"action": "accept", "content": {"approve": true}});
    let (no, blank) = (
        json!({"action": "decline"}),
        json!({"action": "accept", "content": {}}),
    );
    let forged = json!([["apply_suggestion", set("batch_size", 5), "made-up"]]);
    let plans = json!([
        {"calls": call(1)},
        {"calls": call(2), "mode": "legacy"},
        {"calls": call(3), "answer": no, "mode": "legacy"},
        {"calls": call(4), "answer": blank},
        {"calls": forged, "answer": no},
        {"calls": [["apply_suggestion", set("gain", 2)]], "answer": yes},
        {"calls": call(6), "answer": yes, "mode": "legacy"},
        {"calls": call(7), "answer": yes},
    ]);
    let seen = sessions(&lab, &[ASSISTANT, "mcp"], &plans);
    assert_ne!(seen[6]["protocol"], seen[7]["protocol"]);
    let refusals = [
        "nobody",
        "nobody",
        "declined",
        "declined",
        "declined",
        "may not be changed",
    ];
    for (index, reason) in refusals.into_iter().enumerate() {
        says(&seen[index]["results"][0], reason);
    }
    assert_eq!(seen[5]["questions"], json!([]));
    says(&seen[6]["questions"][0], "-batch_size: 100\n+batch_size: 6");
    says(&seen[7]["questions"][0], "-batch_size: 6\n+batch_size: 7");
    assert_eq!(lab.read("config.yaml"), CONFIG.replace("100", "7"));

    let refusal = seen[0]["results"][0].as_str().unwrap();
    let words = shlex::split(refusal.split_once("pkg-assistant apply").unwrap().1).unwrap();
    let words: Vec<_> = ["apply"]
        .into_iter()
        .chain(words.iter().map(String::as_str))
        .collect();
    lab.assistant(&words).exits(0);
    assert_eq!(lab.read("config.yaml"), CONFIG.replace("100", "1"));
}

#[test]
fn the_official_client_verifies_and_explains_within_the_gate() {
    let lab = Lab::replayed("pass");
    lab.exec(&["status"]).exits(0);
    lab.write(
        "gate.toml",
        "[plugins.gate]\ndeny = ['doctor']\nask = ['prove']\n",
    );
    let log = format!("{FIXTURES}/failure-logs/compile-gcc/install.log");
    let calls = json!([
        ["verify", {"specs": ["hello@1.0"]}], ["explain", {"logs": [log]}], ["status", {}],
        ["verify", {"specs": ["--junit=x"]}], ["verify", {"specs": ["hello"], "network": "host"}],
        ["explain", {"logs": ["absent.log"]}], ["prove", {"spec": "hello"}], ["doctor", {}],
    ]);
    let server = [
        AGENT,
        "mcp",
        "--patch",
        "gate.toml",
        "--toolchain",
        "gcc",
        "--cpus",
        "1",
    ];
    let seen = &sessions(&lab, &server, &json!([{"calls": calls}]))[0];
    assert_eq!(names(seen), "explain outdated prove status verify");
    let results = &seen["results"];
    assert_eq!(results[0]["results"][0]["outcome"], "passed", "{results}");
    let progress = seen["progress"].to_string();
    assert!(progress.contains("inspect"), "{progress}");
    assert_eq!(results[1]["category"], "compile");
    assert_eq!(results[2]["state"], "none");
    let refusals = [
        "not a spec",
        "network is not among",
        "absent.log",
        "nobody",
        "no tool",
    ];
    for (reason, index) in refusals.into_iter().zip(3..) {
        says(&results[index], reason);
    }
}

#[test]
fn a_verification_on_the_host_needs_approval() {
    let mut lab = Lab::replayed("pass");
    lab.on_host(&lab.path("spack/bin/spack"));
    lab.exec(&["status"]).exits(0);
    let calls = json!([["verify", {"specs": ["hello cflags=-O1"]}]]);
    let plans = json!([{"calls": calls, "answer": {"action": "decline"}}]);
    let seen = &sessions(&lab, &[AGENT, "mcp", "--memory", "2g"], &plans)[0];
    says(
        &seen["questions"][0],
        "with no container: spack-agent verify",
    );
    says(&seen["questions"][0], "'--memory=2g' -- 'hello cflags=-O1'");
    says(&seen["results"][0], "declined");
}

#[test]
fn the_arguments_of_prove_reach_the_command() {
    let lab = Lab::replayed("pass");
    lab.exec(&["status"]).exits(0);
    // The proof's name comes from the spec and the toolchain. A directory there spares the build.
    lab.write("hello-gcc.proof.json/file", "");
    let calls = json!([["prove", {"spec": "hello@1.0", "toolchain": "gcc", "twice": true}]]);
    let server = [AGENT, "mcp", "--toolchain", "clang"];
    let seen = &sessions(&lab, &server, &json!([{"calls": calls}]))[0];
    says(&seen["results"][0], "cannot write hello-gcc.proof.json");
}

fn send(server: &mut Child, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    writeln!(server.stdin.as_mut().unwrap(), "{message}").unwrap();
}

fn initialized(mut command: Command, output: Stdio) -> Child {
    let mut server = command
        .stdin(Stdio::piped())
        .stdout(output)
        .spawn()
        .unwrap();
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    send(
        &mut server,
        json!({"id": 0, "method": "initialize", "params": hello}),
    );
    send(&mut server, json!({"method": "notifications/initialized"}));
    server
}

#[test]
fn a_huge_or_deep_message_is_dropped_and_the_next_is_answered() {
    let lab = Lab::replayed("pass");
    let mut server = initialized(lab.command(&["mcp"]), Stdio::piped());
    let mut input = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut reply = || serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap();
    let mut ping = |id: u32, filler: String| {
        let head = format!(r#""jsonrpc":"2.0","id":{id},"method":"ping""#);
        writeln!(input, r#"{{{head},"params":{{"filler":{filler}}}}}"#).unwrap();
    };
    assert_eq!(reply()["id"], 0);

    ping(1, json!("x".repeat(1 << 20)).to_string());
    let refusal = reply();
    assert_eq!([&refusal["id"], &refusal["error"]["code"]], [1, -32600]);
    ping(2, "[".repeat(100_000) + &"]".repeat(100_000));
    ping(3, json!("x".repeat(1_000_000)).to_string());
    assert_eq!(reply(), json!({"jsonrpc": "2.0", "id": 3, "result": {}}));
    drop(input);
    assert!(server.wait().unwrap().success());
}

#[test]
fn two_verifications_run_in_one_server_at_once() {
    let lab = Lab::replayed("pass");
    let mut server = initialized(lab.command(&["mcp"]), Stdio::piped());
    for id in [1, 2] {
        let call = json!({"name": "verify", "arguments": {"specs": ["hello@1.0"]}});
        send(
            &mut server,
            json!({"id": id, "method": "tools/call", "params": call}),
        );
    }
    let replies = BufReader::new(server.stdout.take().unwrap()).lines();
    for line in replies.take(3).skip(1) {
        let reply: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert_eq!(
            reply["result"]["structuredContent"]["goal_met"], true,
            "{reply}"
        );
    }
    assert!(server.wait().unwrap().success());
}

/// Starts a call that never ends and cancels it, then starts it again and closes the input.
fn leaves_no_container(command: Command, call: &Value, is_running: impl Fn() -> bool) {
    let mut server = initialized(command, Stdio::null());
    send(
        &mut server,
        json!({"id": 1, "method": "tools/call", "params": call[0]}),
    );
    wait_until("the first job", &is_running);
    send(
        &mut server,
        json!({"method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    wait_until("its removal", || !is_running());

    send(
        &mut server,
        json!({"id": 2, "method": "tools/call", "params": call[1]}),
    );
    wait_until("the second job", &is_running);
    assert!(server.wait().unwrap().success());
    assert!(!is_running());
}

fn has_container(filter: &str, text: &str) -> bool {
    let format = "--format={{.Command}} {{.Labels}}";
    podman(&["ps", "--all", "--no-trunc", format, "--filter", filter]).contains(text)
}

#[test]
fn a_cancelled_job_or_a_closed_input_leaves_no_container() {
    let lab = toy();
    let launcher = "workspaces/skills/toy/scripts/launch.py";
    lab.write(launcher, "import time\ntime.sleep(3600)\n");
    let job = json!({"skill": "toy", "input": "in.txt", "config": "config.yaml"});
    let mut command = Command::new(ASSISTANT);
    command.arg("mcp").current_dir(lab.root()).envs(&lab.env);
    let calls = ["test", "run"].map(|name| json!({"name": name, "arguments": job}));
    let owner = lab.path("workspaces/runs/toy/tmp").display().to_string();
    let filters = ["test", "run"].map(|it| format!("label=spack-agent.owner={owner}/{it}"));
    leaves_no_container(command, &json!(calls), || {
        filters.iter().any(|filter| has_container(filter, "shard"))
    });
}

#[test]
fn a_cancelled_verification_or_a_closed_input_leaves_no_container() {
    let lab = Lab::replayed("wait");
    let call = json!({"name": "verify", "arguments": {"specs": ["hello@1.0"]}});
    let filter = format!("volume={}", lab.volume("store-gcc"));
    leaves_no_container(lab.command(&["mcp"]), &json!([call, call]), || {
        has_container(&filter, "build")
    });
}

//! Both programs against a real model server: llama.cpp's, with SmolLM2-135M-Instruct.
//!
//! So small a model repairs nothing. It shows that requests are accepted, that answers are read,
//! and that nonsense gets no pass. A hundred tokens cost a second, so one server and its cache of
//! prompts serve every case.

mod server;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::model_servers::on_the_model;
use crate::stand_in::model::{Reply, ScriptedModel};
use server::{CONTEXT, Llama};

const QUESTION: &str = "What is the capital of France?";
const TOO_LONG: &str = "the prompt is too long for the model";

#[test]
fn both_programs_work_with_llama_cpp_and_its_nonsense_gets_no_pass() {
    let llama = Llama::start();
    every_tools_schema_is_accepted(&llama);
    for api in ["completions", "responses"] {
        ask_runs_a_call_and_counts_tokens(&llama, api);
        chat_answers_and_notices_a_long_message(&llama, api);
    }
    doctor_gets_its_tool_call(&llama);
    the_broker_counts_both_apis_and_a_script_of_nonsense_fails(&llama);
    the_builtin_planner_is_answered_and_the_build_still_fails(&llama);
}

fn too_many_words() -> String {
    "a ".repeat(CONTEXT + 1)
}

/// The definitions that the assistant, the planner and their workers send, by name.
fn every_tool() -> BTreeMap<String, Value> {
    let model = ScriptedModel::start(vec![
        Reply::text("hello"),
        Reply::call("research_web", json!({"question": "why?"})),
        Reply::text("because"),
        Reply::text("I see."),
    ]);
    let mut lab = planning("builtin", &model.url());
    let ask = [
        "ask",
        "--profile=research",
        "--base-url",
        &model.url(),
        "hi",
    ];
    lab.assistant(&ask).exits(0);
    lab.set("agent.profile", "research");
    lab.run().exits(2);
    let sent = model.requests().into_iter();
    let tools = sent.flat_map(|it| it.body["tools"].as_array().unwrap().clone());
    let named = tools.map(|it| (it["function"]["name"].as_str().unwrap().to_owned(), it));
    named.collect()
}

fn every_tools_schema_is_accepted(llama: &Llama) {
    let tools = every_tool();
    for name in ["apply_suggestion", "worker_code", "code_edit", "web_fetch"] {
        assert!(tools.contains_key(name), "{:?}", tools.keys());
    }
    let offer = |tools: Value| {
        let messages = json!([{"role": "user", "content": "hi"}]);
        llama.complete(&json!({"messages": messages, "tools": tools, "max_tokens": 1}))
    };
    let mut tools: Value = tools.into_values().collect();
    let (status, body) = offer(tools.clone());
    assert_eq!(status, 200, "{body}");
    // Of a grammar that it cannot load, the server tells only its log.
    assert!(!llama.log().contains("parse grammar"), "{}", llama.log());

    tools[0]["function"]["parameters"]["properties"]["any"] = true.into();
    assert_eq!(offer(tools).0, 400, "the server no longer reads schemas");
}

fn assistant_at(llama: &Llama, api: &str) -> Lab {
    let mut lab = Lab::for_skills();
    lab.env.insert("OPENAI_BASE_URL".into(), llama.url.clone());
    let patch = format!("[plugins]\nprovider.wire_api = '{api}'\nloop.max_steps = 2");
    lab.write("p.toml", &patch);
    lab
}

fn ask_runs_a_call_and_counts_tokens(llama: &Llama, api: &str) {
    let lab = assistant_at(llama, api);
    let asked = lab.assistant(&["ask", "--json", "--patch=p.toml", "Call list_skills."]);
    let turn = asked.json();
    let call = &turn["calls"][0];
    assert_eq!(
        [&call["name"], &call["status"]],
        ["list_skills", "ok"],
        "{turn}"
    );
    // What the model makes of the result is its own affair, but the server must take it.
    assert!(!asked.stderr.contains("answered"), "{}", asked.stderr);
    let count = |name: &str| turn["usage"][name].as_u64().unwrap();
    assert!(
        count("input_tokens") > 300 && count("output_tokens") > 10,
        "{turn}"
    );
    // The same prompt has come before, on the other API.
    assert!(
        api == "completions" || count("cached_tokens") > 300,
        "{turn}"
    );
}

fn chat_answers_and_notices_a_long_message(llama: &Llama, api: &str) {
    let lab = assistant_at(llama, api);
    let typed = format!("{QUESTION}\n{}\n", too_many_words());
    let chat = lab.assistant_reading(&typed, &["chat", "--patch=p.toml"]);
    assert!(
        chat.stdout.contains("Paris"),
        "{}{}",
        chat.stdout,
        chat.stderr
    );
    let chat = chat.exits(1).says(TOO_LONG).says("--ctx-size");
    chat.says(&format!("plugins.budget.window to {CONTEXT}"));
}

/// A lab whose recipe does not build, and whose agent gets one plan.
fn planning(kind: &str, url: &str) -> Lab {
    let mut lab = Lab::replayed_on_host("header");
    lab.set("agent.kind", kind);
    lab.set("agent.base_url", url);
    lab.set("goal.context", "Mend it.");
    lab.set("runner.max_iterations", 1);
    lab
}

fn doctor_gets_its_tool_call(llama: &Llama) {
    let doctor = planning("builtin", &llama.url).exec(&["doctor", "--json"]);
    let found = on_the_model(&doctor);
    assert!(
        found.starts_with("ok") && found.contains("called a tool"),
        "{found}"
    );
}

fn the_broker_counts_both_apis_and_a_script_of_nonsense_fails(llama: &Llama) {
    let mut lab = planning("command", &llama.url);
    lab.flags("pass");
    lab.write_program("client", include_str!("../stand_in/model_client.py"));
    let root = lab.root().display().to_string();
    lab.agent(&format!(
        r#"for api in chat/completions responses; do
    echo 'Say that the test passed.' | {root}/client $api
done >{root}/streams
script "$(sed -n 's/.*"delta":"\([^"]*\)".*/\1/p' {root}/streams | tr -d '\n')""#
    ));
    let run = lab.run().exits(2).outcomes(&["failed"]);
    assert_eq!(run.last()["failed_stage"], "script", "{}", run.stderr);

    let streams = lab.read("streams");
    let events = streams.lines().filter_map(|it| it.strip_prefix("data: "));
    let events: Vec<Value> = events.flat_map(serde_json::from_str).collect();
    let sum = |places: [&str; 2]| -> u64 {
        let figures = events.iter().flat_map(|it| places.map(|at| it.pointer(at)));
        figures.flatten().filter_map(Value::as_u64).sum()
    };
    let input = sum(["/usage/prompt_tokens", "/response/usage/input_tokens"]);
    let output = sum(["/usage/completion_tokens", "/response/usage/output_tokens"]);
    assert!(input > 0 && output > 0, "{streams}");
    let usage = &run.json()["attempts"][0]["usage"];
    let counted = ["requests", "input_tokens", "output_tokens"].map(|it| usage[it].clone());
    assert_eq!(counted, [2, input, output]);

    let words = too_many_words();
    lab.agent(&format!("echo {words} | {root}/client responses"));
    lab.run().exits(1).says(TOO_LONG).says("--ctx-size");
}

fn the_builtin_planner_is_answered_and_the_build_still_fails(llama: &Llama) {
    let mut lab = planning("builtin", &llama.url);
    // On this API the server calls a reply complete when it stops it, so the model's words count.
    lab.set("agent.wire_api", "responses");
    let run = lab.run().exits(2).outcomes(&["failed"]);
    let usage = &run.json()["attempts"][0]["usage"];
    assert!(usage["input_tokens"].as_u64().unwrap() > 1000, "{usage}");

    lab.set("goal.context", too_many_words());
    let run = lab.run().exits(1).outcomes(&["agent-failed"]);
    run.says(TOO_LONG).says("agent.profile");
}

//! The ways in which model servers differ, each played by the scripted model. `llama` has a real one.

use serde_json::{Value, json};

use crate::lab::{Finished, Lab};
use crate::stand_in::model::{Reply, Request, ScriptedModel};

const USE_RESPONSES: &str = "Function tools with reasoning_effort are not supported in \
                             /v1/chat/completions. To use function tools, use /v1/responses.";

/// Runs `ask` against a server with these replies, and gives what that server was sent.
fn ask(lab: &Lab, words: &[&str], replies: Vec<Reply>) -> (Finished, Vec<Request>) {
    let model = ScriptedModel::start(replies);
    let command = ["ask", "--json", "--base-url", &model.url()];
    (lab.assistant(&[&command, words].concat()), model.requests())
}

fn completion(delta: &Value, prompt_tokens: u64) -> Reply {
    Reply::stream([
        json!({"choices": [{"delta": {"reasoning_content": "I "}}]}),
        json!({"choices": [{"delta": delta, "finish_reason": "stop"}],
               "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1}}),
    ])
}

fn calling(tool: &str, prompt_tokens: u64) -> Reply {
    let call = json!({"id": "c", "function": {"name": tool}, "extra_content": "signed"});
    let delta = json!({"reasoning_content": "look", "tool_calls": [call]});
    completion(&delta, prompt_tokens)
}

/// The `reasoning_content` of each reply in a request.
fn thoughts(request: &Request) -> Value {
    let messages = request.body["messages"].as_array().unwrap().iter();
    let replies = messages.filter(|it| it["role"] == "assistant");
    replies.map(|it| it["reasoning_content"].clone()).collect()
}

fn paths(requests: &[Request]) -> Vec<&str> {
    requests.iter().map(|it| &it.path["/v1/".len()..]).collect()
}

#[test]
fn a_server_that_sends_tools_to_the_responses_api_is_followed_and_gets_its_reasoning_back() {
    let lab = Lab::for_skills();
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "list_skills",
         "arguments": "{}"},
    ]);
    let thought = json!({"type": "response.completed", "response": {"output": output}});
    let replies = vec![
        Reply::refusal(USE_RESPONSES),
        Reply::stream([thought]),
        Reply::text("two"),
    ];
    let (asked, sent) = ask(&lab, &["how many skills?"], replies);
    let turn = asked.exits(0).json();
    assert_eq!(turn["answer"], "two");
    assert_eq!(turn["usage"]["input_tokens"], 100);
    assert_eq!(paths(&sent), ["chat/completions", "responses", "responses"]);
    let body = &sent[2].body;
    assert_eq!(body["store"], false);
    assert_eq!(body["include"][0], "reasoning.encrypted_content");
    assert_eq!(body["tools"][0]["name"], "apply_suggestion");
    assert_eq!(body["tools"][0]["strict"], false);
    let input = body["input"].as_array().unwrap();
    assert_eq!(json!(input[2..4]), output);
    assert_eq!(input[4]["call_id"], "c");
    assert_eq!(input[4]["output"], turn["calls"][0]["content"]);

    // Another account cannot decrypt the reasoning, and then gets the conversation without it.
    let unreadable = Reply::refusal("The encrypted content could not be verified.");
    let resume = ["--resume", "--wire-api=responses", "sure?"];
    let (asked, sent) = ask(&lab, &resume, vec![unreadable, Reply::text("yes")]);
    asked.exits(0);
    assert_eq!(sent[0].body["input"][2], output[0]);
    let call = json!({"type": "function_call", "call_id": "c", "name": "list_skills",
                      "arguments": "{}"});
    assert_eq!(sent[1].body["input"][2], call);

    let chosen = ["--wire-api=completions", "hi"];
    let (asked, sent) = ask(&lab, &chosen, vec![Reply::refusal(USE_RESPONSES)]);
    asked.exits(1).says("hint: set --wire-api to responses");
    assert_eq!(paths(&sent), ["chat/completions"]);
}

#[test]
fn reasoning_content_goes_back_also_after_a_resume_and_as_each_server_wants_it() {
    let lab = Lab::for_skills();
    ask(&lab, &["hi"], vec![Reply::text("hello")]).0.exits(0);

    // The session has a reply with no reasoning, as those of earlier releases have.
    let demand = Reply::refusal("The `reasoning_content` must be passed back to the API.");
    let replies = vec![demand, calling("list_skills", 0), Reply::text("two")];
    let (asked, sent) = ask(&lab, &["--resume", "how many skills?"], replies);
    assert_eq!(asked.exits(0).json()["answer"], "two");
    let given: Value = sent.iter().map(thoughts).collect();
    assert_eq!(given, json!([[null], [""], ["", "I look"]]));

    let unknown = Reply::refusal("property 'reasoning_content' is unsupported");
    let (asked, sent) = ask(&lab, &["--resume", "sure?"], vec![unknown]);
    asked.exits(1).says("is unsupported");
    let given: Value = sent.iter().map(thoughts).collect();
    assert_eq!(given, json!([["", "I look", ""], [null, null, null]]));
    let call = &sent[0].body["messages"][4]["tool_calls"][0];
    assert_eq!(call["extra_content"], "signed");
}

#[test]
fn the_reply_to_a_prompt_that_was_cut_is_not_acted_on() {
    let lab = Lab::for_skills();
    let long = "the linker failed ".repeat(2000);
    let (asked, sent) = ask(&lab, &[&long], vec![calling("list_skills", 4096)]);
    let asked = asked.exits(1).says("cut the prompt: it read 4096 tokens");
    let turn = asked.says("OLLAMA_CONTEXT_LENGTH").json();
    assert_eq!((&turn["calls"], sent.len()), (&json!([]), 1));

    lab.write("p.toml", "plugins.provider.notice_cuts = false");
    let words = ["--patch=p.toml", &long];
    let reply = completion(&json!({"content": "oh"}), 4096);
    ask(&lab, &words, vec![reply]).0.exits(0);
}

#[test]
fn the_broker_says_that_a_prompt_was_cut_also_if_the_agent_goes_on() {
    let counted = |tokens| completion(&json!({"content": "oh"}), tokens);
    let model = ScriptedModel::start(vec![counted(2050), counted(20)]);
    let mut lab = Lab::replayed_on_host("header");
    lab.write_program("client", include_str!("stand_in/model_client.py"));
    let client = lab.path("client").display().to_string();
    lab.agent(&format!(
        "seq 5000 | {client} chat/completions; echo hi | {client} chat/completions"
    ));
    lab.set("agent.base_url", model.url());
    lab.set("goal.context", "mend it");
    lab.set("runner.max_iterations", 1);
    let run = lab.run().exits(2);
    run.says("it read 2050 tokens")
        .says("OLLAMA_CONTEXT_LENGTH");
    assert_eq!(model.requests().len(), 2);
}

/// The level, detail and remedy of a report's finding on the model, on one line.
pub fn on_the_model(doctor: &Finished) -> String {
    let report = doctor.json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let found = findings.find(|it| it["topic"] == "model").unwrap();
    let parts = ["level", "detail", "remedy"].map(|key| found[key].as_str().unwrap_or_default());
    parts.join(": ")
}

#[test]
fn doctor_tries_one_tool_call_and_says_what_is_wrong() {
    let mut lab = Lab::replayed_on_host("pass");
    lab.env
        .insert("LAB_MODEL".into(), "made-up-4c8e1a7b".into());
    lab.set("agent.kind", "builtin");
    lab.set("agent.api_key_env", "LAB_MODEL");
    for (reply, level, words) in [
        (
            Reply::call("ping", json!({})),
            "ok",
            "on the completions API",
        ),
        (calling("ping", 0), "warning", "counted no tokens"),
        (
            Reply::text("pong"),
            "problem",
            r#"no tool, and said "pong""#,
        ),
        (Reply::call("pong", json!({})), "problem", "was not given"),
        (Reply::call("ping", "x"), "problem", "as a tool's arguments"),
        (Reply::status(401), "problem", "check the API key"),
        (Reply::status(404), "problem", "agent.base_url ends in /v1"),
        (Reply::status(503), "problem", "503"),
    ] {
        let model = ScriptedModel::start(vec![reply]);
        lab.set("agent.base_url", model.url());
        let doctor = lab.exec(&["doctor", "--json"]);
        let found = on_the_model(&doctor);
        assert!(found.starts_with(level) && found.contains(words), "{found}");
        assert!(!found.contains("4c8e1a7b"), "{found}");
        doctor.exits(i32::from(level == "problem"));
        let sent = model.requests();
        assert_eq!(sent.len(), 1);
        assert_eq!(sent[0].headers["authorization"], "Bearer made-up-4c8e1a7b");
    }
}

#[test]
fn doctor_of_the_assistant_tries_the_server_that_chat_would_use() {
    let lab = Lab::for_skills();
    let doctor = |words: &[&str]| {
        let command = ["doctor", "--json", "--backend=host"];
        on_the_model(&lab.assistant(&[&command, words].concat()).exits(0))
    };
    assert!(doctor(&[]).contains("none is configured"));
    let replies = vec![
        Reply::refusal(USE_RESPONSES),
        Reply::call("ping", json!({})),
    ];
    let model = ScriptedModel::start(replies);
    let found = doctor(&["--base-url", &model.url()]);
    assert!(found.contains("a tool, on the responses API"), "{found}");
    assert!(!lab.path("workspaces/logs").exists());
}

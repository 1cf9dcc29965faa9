//! The chat in Chromium, with a scripted model, on the real harness and tools.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::browser::{Browser, ENTER};
use super::{Dashboard, MARKUP, request};
use crate::lab::wait_until;
use crate::skills::Toy;
use crate::stand_in::model::{Reply, ScriptedModel};

impl Dashboard {
    fn with_model(toy: &Toy, model: &ScriptedModel, more: &[&str]) -> Self {
        let url = ["--base-url", &model.url()];
        Self::of(toy.start_assistant(&[&Self::ARGS, &url[..], more].concat()))
    }

    fn post(&self, path: &str, body: &Value) -> u16 {
        let url = format!("{}/api/v1/chat/{path}", self.origin);
        request("POST", &url, &[("authorization", &self.bearer)], Some(body)).status
    }
}

#[test]
fn only_the_approve_button_of_the_diff_that_is_shown_applies_an_edit() {
    let toy = Toy::on("host");
    let edits = json!([{"field": "batch_size", "value": 10}]);
    let edit = json!({"skill": "toy", "config": "config.yaml", "edits": edits, "confirmed": true});
    let edit = Reply::call("apply_suggestion", edit);
    let model = ScriptedModel::start(vec![
        edit.clone(),
        Reply::text(MARKUP),
        edit.clone(),
        edit,
        Reply::text("changed"),
    ]);
    let (before, dashboard) = (
        toy.read("config.yaml"),
        Dashboard::with_model(&toy, &model, &[]),
    );
    let browser = Browser::at(&dashboard.url);
    let ask = |text: &str| {
        browser.shows("[data-action=send]:not([hidden])", "");
        browser.click("textarea");
        browser.press(&format!("{text}{ENTER}"));
        browser.shows(".question .good", "+batch_size: 10");
        let id = &dashboard.get("chat")["approval"]["id"];
        format!("approvals/{}", id.as_str().unwrap())
    };
    let yes = json!({"approved": true});

    let declined = ask("shrink it");
    assert_eq!(dashboard.post("messages", &json!({"text": "yes"})), 409);
    assert_eq!(dashboard.post(&declined, &json!({})), 400);
    let url = format!("{}/api/v1/chat/{declined}", dashboard.origin);
    assert_eq!(request("POST", &url, &[], Some(&yes)).status, 401);
    let second_click = "new MouseEvent('click', {bubbles: true, detail: 2})";
    browser.eval(&format!(
        "document.querySelector('[data-action=approve]').dispatchEvent({second_click})"
    ));
    browser.click("[data-action=decline]");
    browser.shows(".thread .prose", MARKUP);

    let stopped = ask("again");
    browser.click("[data-action=stop]");
    browser.shows(".thread", "Stopped.");

    ask("really");
    for earlier in [declined, stopped] {
        assert_eq!(dashboard.post(&earlier, &yes), 409);
    }
    assert_eq!(toy.read("config.yaml"), before);
    browser.open("about:blank");
    browser.open(&dashboard.origin);
    browser.shows(".question", "");
    assert_eq!(browser.errors(), json!([]));
    browser.cut_off(true);
    browser.click("[data-action=approve]");
    browser.sees("[role=alert]", "your answer may not have arrived");
    browser.cut_off(false);
    browser.wait_for("!/answer from|arrived|fetch/.test(document.body.innerText)");
    browser.errors();
    browser.click("[data-action=approve]");
    browser.shows(".thread .prose", "changed");
    assert_eq!(toy.read("config.yaml"), before.replace("100", "10"));
    assert_eq!(browser.errors(), json!([]));

    let resumed = toy.assistant(&["sessions", "--json"]).exits(0).json();
    let id = resumed["sessions"][0]["id"].as_str().unwrap();
    browser.click("[data-action=renew]:enabled");
    browser.shows(".thread", "Ask in plain words");
    let second = Dashboard::with_model(&toy, &model, &["--session", id]);
    browser.open(&second.url);
    browser.shows(".thread .badge", "approved");
}

#[test]
fn a_reply_is_styled_and_keeps_its_text_also_when_it_is_stopped() {
    let text = format!(
        "**Use `r`**: `x**2 + y**2`, or a**2 + b**2.\n```one line```\n```sh\n# ls **/*\n```\n\
         ## {MARKUP}\nKey | Size\n--- | --:\n`a|b` | {MARKUP}\n\n- one\n  1. two\n"
    );
    let toy = Toy::on("host");
    toy.call("plan --input in.txt").exits(0);
    let half = Reply::Unfinished("So far, so go".into());
    let model = ScriptedModel::start(vec![Reply::text(text), half]);
    let dashboard = Dashboard::with_model(&toy, &model, &[]);
    assert_eq!(dashboard.post("messages", &json!({"text": "how?"})), 200);
    let browser = Browser::at(&dashboard.url);
    browser.shows("h1", "toy");
    for (key, title) in [("j", "Chat"), ("k", "toy"), ("j", "Chat")] {
        browser.press(key);
        browser.shows("h1", title);
    }
    for (selector, text) in [
        (".prose strong code", "r"),
        (".prose code", "x**2 + y**2"),
        (".prose", "or a**2 + b**2."),
        (".prose code", "one line"),
        ("pre", "# ls **/*"),
        ("h3", MARKUP),
        ("th.right", "Size"),
        ("td code", "a|b"),
        ("td.right", MARKUP),
        ("ul ol li", "two"),
    ] {
        browser.shows(&format!("[role=log] {selector}"), text);
    }
    let elements = browser.eval("document.querySelectorAll('body script, body img').length");
    assert_eq!(elements, 0);

    browser.shows("[data-action=send]:not([hidden])", "");
    browser.press(&format!("/more{ENTER}"));
    browser.shows(".thread", "So far, so");
    browser.click("[data-action=stop]");
    browser.shows("[role=log]", "So far, soStopped.");
}

#[test]
fn ending_the_server_removes_the_jobs_of_a_turn() {
    let toy = Toy::on("podman");
    toy.prelude("print('sleeping'); import time; time.sleep(600)");
    let run = json!({"skill": "toy", "config": "config.yaml", "input": "in.txt"});
    let model = ScriptedModel::start(vec![Reply::call("run", run)]);
    let dashboard = Dashboard::with_model(&toy, &model, &[]);
    assert_eq!(dashboard.post("messages", &json!({"text": " "})), 400);
    assert_eq!(dashboard.post("messages", &json!({"text": "run it"})), 200);
    wait_until("the job", || {
        let chat = dashboard.get("chat");
        assert_eq!(chat["busy"], true, "{chat}");
        chat["activity"].to_string().contains("sleeping")
    });
    assert_eq!(dashboard.get("runs/toy")["state"], "running");
    dashboard.process.stop(Signal::SIGINT).exits(130);
    assert!(toy.shard_containers("toy").is_empty());
}

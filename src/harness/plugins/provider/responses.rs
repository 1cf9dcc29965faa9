//! The Responses API: a view as its request, and its events as the parts of a reply.
//!
//! The server is asked to store nothing. So each request holds the whole conversation, with the
//! model's reasoning in the encrypted form in which it came.

use serde_json::{Value, json};

use super::parts::{Partial, Parts};
use crate::harness::capability::Listener;
use crate::harness::tool::Spec;
use crate::harness::view::{Recall, View};

pub const PATH: &str = "responses";

pub fn request(model: &str, view: &View, recall: Recall) -> Value {
    let mut request = json!({
        "model": model,
        "stream": true,
        "store": false,
        "input": view.items(recall),
    });
    if recall != Recall::Nothing {
        request["include"] = json!(["reasoning.encrypted_content"]);
    }
    if !view.tools.is_empty() {
        request["tools"] = view.tools.iter().map(function).collect();
    }
    request
}

/// A tool's definition. In strict mode, which is the default here, no parameter could be left out.
fn function(spec: &Spec) -> Value {
    let mut function = spec.function();
    function["type"] = "function".into();
    function["strict"] = false.into();
    function
}

/// Adds an event, or a whole response.
pub fn add(parts: &mut Parts, event: &Value, listener: &Listener<'_>) {
    match event["type"].as_str() {
        Some("response.output_text.delta" | "response.refusal.delta") => {
            parts.say(event["delta"].as_str().unwrap_or_default(), listener);
        }
        Some("response.output_item.done") => parts.reasoning.items.push(event["item"].clone()),
        Some("response.completed" | "response.incomplete") => {
            finish(parts, &event["response"], listener);
        }
        None if event["output"].is_array() => finish(parts, event, listener),
        _ => {}
    }
}

fn finish(parts: &mut Parts, response: &Value, listener: &Listener<'_>) {
    let streamed = std::mem::take(&mut parts.reasoning.items);
    // Some servers do not repeat the items at the end.
    let listed = response["output"].as_array().filter(|it| !it.is_empty());
    let mut items = listed.cloned().unwrap_or(streamed);
    let has_spoken = !parts.text.is_empty();
    items.retain(|item| match item["type"].as_str() {
        Some("message") => {
            let pieces = item["content"].as_array().filter(|_| !has_spoken);
            for piece in pieces.into_iter().flatten() {
                let text = piece["text"].as_str().or(piece["refusal"].as_str());
                parts.say(text.unwrap_or_default(), listener);
            }
            true
        }
        Some("function_call") => {
            parts.calls.push(call(item));
            true
        }
        kind => kind == Some("reasoning"),
    });
    if are_worth_keeping(&items) {
        parts.reasoning.items = items;
    }
    let reason = match response["incomplete_details"]["reason"].as_str() {
        Some("content_filter") => "content_filter",
        Some(_) => "length",
        None if response["status"] == "incomplete" => "length",
        None => "stop",
    };
    parts.finish = Some(reason.into());
}

fn call(item: &Value) -> Partial {
    let mut part = Partial::default();
    part.call.id = item["call_id"].as_str().unwrap_or_default().into();
    part.call.name = item["name"].as_str().unwrap_or_default().into();
    part.add_arguments(&item["arguments"]);
    part
}

/// Whether the items say more than the reply's text and calls, and can be sent back.
///
/// Reasoning that is only an id cannot: it names what the server has not stored.
fn are_worth_keeping(items: &[Value]) -> bool {
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    let is_whole = |item: &Value| {
        let is_encrypted = item["encrypted_content"]
            .as_str()
            .is_some_and(|it| !it.is_empty());
        is_encrypted || item["content"].as_array().is_some_and(|it| !it.is_empty())
    };
    (items.iter()).any(|item| is_reasoning(item) || item["phase"].is_string())
        && items
            .iter()
            .all(|item| !is_reasoning(item) || is_whole(item))
}

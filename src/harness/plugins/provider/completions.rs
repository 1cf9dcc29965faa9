//! The Chat Completions API: a view as its request, and its chunks as the parts of a reply.

use serde_json::{Value, json};

use super::parts::{Partial, Parts};
use crate::harness::capability::Listener;
use crate::harness::view::{Recall, View};

pub const PATH: &str = "chat/completions";
/// The names under which servers give a model's reasoning. Each gets it back under its own.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

pub fn request(model: &str, view: &View, recall: Recall) -> Value {
    let mut request = json!({
        "model": model,
        "stream": true,
        "stream_options": {"include_usage": true},
        "messages": view.messages_with(recall),
    });
    if !view.tools.is_empty() {
        request["tools"] = view.tool_definitions().into();
    }
    request
}

/// Adds a chunk, or a whole completion.
pub fn add(parts: &mut Parts, chunk: &Value, listener: &Listener<'_>) {
    let choice = &chunk["choices"][0];
    let delta = choice.get("delta").unwrap_or(&choice["message"]);
    for key in ["content", "refusal"] {
        parts.say(delta[key].as_str().unwrap_or_default(), listener);
    }
    // Some servers give a list of parts, as a request may.
    for part in delta["content"].as_array().into_iter().flatten() {
        parts.say(part["text"].as_str().unwrap_or_default(), listener);
    }
    for key in REASONING {
        if let Some(more) = delta[key].as_str() {
            let text = parts.reasoning.texts.entry(key.into()).or_default();
            text.push_str(more);
        }
    }
    let pieces = delta["tool_calls"].as_array().into_iter().flatten();
    for piece in pieces {
        add_to_call(&mut parts.calls, piece);
        if parts.check_size().is_err() {
            break;
        }
    }
    if let Some(reason) = choice["finish_reason"].as_str().filter(|it| !it.is_empty()) {
        parts.finish = Some(reason.to_owned());
    }
}

/// Adds a piece to its tool call. Some servers leave out the index, or give every call the same, so
/// a new id is a new call.
fn add_to_call(calls: &mut Vec<Partial>, piece: &Value) {
    let index = piece["index"].as_u64();
    let id = piece["id"].as_str().unwrap_or_default();
    let is_it = |it: &Partial| it.index == index && (id.is_empty() || it.call.id == id);
    let position = calls.iter().rposition(is_it).unwrap_or_else(|| {
        calls.push(Partial {
            index,
            ..Partial::default()
        });
        calls.len() - 1
    });
    let (part, function) = (&mut calls[position], &piece["function"]);
    if part.call.id.is_empty() {
        id.clone_into(&mut part.call.id);
    }
    if part.call.name.is_empty() {
        part.call.name = function["name"].as_str().unwrap_or_default().into();
    }
    if part.signature.is_null() {
        part.signature = piece["extra_content"].clone();
    }
    part.add_arguments(&function["arguments"]);
}

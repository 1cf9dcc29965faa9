//! A view as the `messages` and `tools` of a chat completion request.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Entry, Exchange, View};

const UNFINISHED: &str = "[the turn ended here, before an answer]";
const MISNAMED: &str = "invalid_tool_name";

#[derive(Debug, Serialize)]
pub struct Message {
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
}

impl View {
    pub fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::new();
        say(&mut messages, "system", &self.instructions, &[]);
        say(&mut messages, "user", &self.checkpoint, &[]);
        for entry in &self.entries {
            match entry {
                Entry::User(text) => say(&mut messages, "user", text, &[]),
                Entry::Reduced(text) => say(&mut messages, "assistant", text, &[]),
                Entry::Step(text, calls) => say(&mut messages, "assistant", text, calls),
            }
        }
        messages
    }

    pub fn tool_definitions(&self) -> Vec<Value> {
        let define = |spec| json!({"type": "function", "function": spec});
        self.tools.iter().map(define).collect()
    }
}

/// Adds a message. It joins neighbours of one role, since many models' chat templates demand that
/// roles alternate.
fn say(messages: &mut Vec<Message>, role: &'static str, text: &str, calls: &[Exchange]) {
    if text.is_empty() && calls.is_empty() {
        return;
    }
    // Strict servers refuse a request that follows a result.
    if role == "user" && messages.last().is_some_and(|last| last.role == "tool") {
        say(messages, "assistant", UNFINISHED, &[]);
    }
    let earlier = messages.pop_if(|last| last.role == role);
    let mut content = earlier.map(|it| it.content).unwrap_or_default();
    if !content.is_empty() && !text.is_empty() {
        content.push_str("\n\n");
    }
    content.push_str(text);
    let tool_calls = calls.iter().map(|Exchange { call, .. }| {
        // Some servers parse old calls, and would refuse every request after a malformed one.
        let is_object = serde_json::from_str(&call.arguments).is_ok_and(|it: Value| it.is_object());
        let arguments = if is_object { &call.arguments } else { "{}" };
        let name = if is_name(&call.name) {
            &call.name
        } else {
            MISNAMED
        };
        json!({"id": call.id, "type": "function",
               "function": {"name": name, "arguments": arguments}})
    });
    messages.push(Message {
        role,
        content,
        tool_calls: tool_calls.collect(),
        tool_call_id: None,
    });
    messages.extend(calls.iter().map(|exchange| Message {
        role: "tool",
        content: exchange.content().to_owned(),
        tool_calls: Vec::new(),
        tool_call_id: Some(exchange.call.id.clone()),
    }));
}

/// Whether this is a function's name, as the API's specification defines one.
fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=64).contains(&text.len()) && text.bytes().all(is_allowed)
}

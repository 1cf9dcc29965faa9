//! A view as the `messages` and `tools` of a chat completion request.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Entry, Exchange, View};
use crate::harness::event::{Reasoning, ToolCall};
use crate::harness::tool::Spec;

const UNFINISHED: &str = "[the turn ended here, before an answer]";
const MISNAMED: &str = "invalid_tool_name";
const REASONING: &str = "reasoning_content";

/// How much of a model's earlier reasoning goes back to its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recall {
    AsGiven,
    /// The server wants `reasoning_content` on every reply, also where none was logged.
    Demanded,
    /// The server refuses it, as when another model began the session.
    Nothing,
}

#[derive(Debug, Default, Serialize)]
pub struct Message {
    pub(super) role: &'static str,
    pub(super) content: String,
    #[serde(flatten)]
    reasoning: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tool_call_id: Option<String>,
    /// The same message as the Responses API gave it, if that holds more.
    #[serde(skip)]
    pub(super) items: Vec<Value>,
}

impl View {
    pub fn messages(&self) -> Vec<Message> {
        self.messages_with(Recall::AsGiven)
    }

    pub fn messages_with(&self, recall: Recall) -> Vec<Message> {
        let mut messages = Vec::new();
        say(&mut messages, "system", &self.instructions);
        say(&mut messages, "user", &self.checkpoint);
        for entry in &self.entries {
            match entry {
                Entry::User(text) => say(&mut messages, "user", text),
                Entry::Reduced(text) => say(&mut messages, "assistant", text),
                Entry::Step(text, calls, _) if recall == Recall::Nothing => {
                    step(&mut messages, text, calls, &Reasoning::default());
                }
                Entry::Step(text, calls, reasoning) => step(&mut messages, text, calls, reasoning),
            }
        }
        // DeepSeek wants the field on every reply, and so on those that the budget has reduced too.
        let reasons = |message: &Message| message.reasoning.contains_key(REASONING);
        if recall == Recall::Demanded || messages.iter().any(reasons) {
            for reply in messages.iter_mut().filter(|it| it.role == "assistant") {
                reply.reasoning.entry(REASONING.into()).or_default();
            }
        }
        messages
    }

    pub fn tool_definitions(&self) -> Vec<Value> {
        let define = |spec: &Spec| json!({"type": "function", "function": spec.function()});
        self.tools.iter().map(define).collect()
    }
}

fn say(messages: &mut Vec<Message>, role: &'static str, text: &str) {
    if text.is_empty() {
        return;
    }
    // Strict servers refuse a request that follows a result.
    if role == "user" && messages.last().is_some_and(|last| last.role == "tool") {
        say(messages, "assistant", UNFINISHED);
    }
    let message = Message {
        role,
        content: text.to_owned(),
        ..Message::default()
    };
    join(messages, message);
}

/// Adds a reply, and the results of its calls.
fn step(messages: &mut Vec<Message>, text: &str, calls: &[Exchange], reasoning: &Reasoning) {
    if text.is_empty() && calls.is_empty() {
        return;
    }
    let mut tool_calls: Vec<_> = calls.iter().map(|it| tool_call(&it.call)).collect();
    for (call, signature) in tool_calls.iter_mut().zip(&reasoning.signatures) {
        if !signature.is_null() {
            call["extra_content"] = signature.clone();
        }
    }
    let reply = Message {
        role: "assistant",
        content: text.to_owned(),
        reasoning: reasoning.texts.clone(),
        tool_calls,
        tool_call_id: None,
        items: reasoning.items.clone(),
    };
    join(messages, reply);
    messages.extend(calls.iter().map(|exchange| Message {
        role: "tool",
        content: exchange.content().to_owned(),
        tool_call_id: Some(exchange.call.id.clone()),
        ..Message::default()
    }));
}

/// Adds a message. It joins neighbours of one role, since many models' chat templates demand that
/// roles alternate.
fn join(messages: &mut Vec<Message>, mut message: Message) {
    if let Some(Message { role, content, .. }) = messages.pop_if(|it| it.role == message.role) {
        if !message.items.is_empty() {
            let earlier = json!({"type": "message", "role": role, "content": content});
            message.items.insert(0, earlier);
        }
        let gap = if message.content.is_empty() {
            ""
        } else {
            "\n\n"
        };
        message.content = format!("{content}{gap}{}", message.content);
    }
    messages.push(message);
}

fn tool_call(call: &ToolCall) -> Value {
    // Some servers parse old calls, and would refuse every request after a malformed one.
    let is_object = serde_json::from_str(&call.arguments).is_ok_and(|it: Value| it.is_object());
    let arguments = if is_object { &call.arguments } else { "{}" };
    let name = if is_name(&call.name) {
        &call.name
    } else {
        MISNAMED
    };
    json!({"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

/// Whether this is a function's name, as the API's specification defines one.
fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    (1..=64).contains(&text.len()) && text.bytes().all(is_allowed)
}

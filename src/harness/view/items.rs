//! A view as the `input` of a request to the Responses API.

use serde_json::{Value, json};

use super::View;
use super::messages::{Message, Recall};

impl View {
    pub fn items(&self, recall: Recall) -> Vec<Value> {
        let messages = self.messages_with(recall).into_iter();
        messages.flat_map(items).collect()
    }
}

fn items(message: Message) -> Vec<Value> {
    if let Some(id) = message.tool_call_id {
        let output = message.content;
        return vec![json!({"type": "function_call_output", "call_id": id, "output": output})];
    }
    let mut items = message.items;
    if items.is_empty() && !message.content.is_empty() {
        items.push(json!({"type": "message", "role": message.role, "content": message.content}));
    }
    // A reply's own items go back as they came, but with its calls as they were run.
    let mut calls = message.tool_calls.iter();
    let own = items.iter_mut().filter(|it| it["type"] == "function_call");
    for (item, call) in own.zip(&mut calls) {
        fill(item, call);
    }
    items.extend(calls.map(|call| {
        let mut item = json!({"type": "function_call"});
        fill(&mut item, call);
        item
    }));
    items
}

fn fill(item: &mut Value, call: &Value) {
    item["call_id"] = call["id"].clone();
    for key in ["name", "arguments"] {
        item[key] = call["function"][key].clone();
    }
}

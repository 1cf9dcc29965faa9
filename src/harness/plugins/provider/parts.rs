//! What has arrived of a reply, on either API. Nothing of it counts until it is whole.

use serde_json::Value;

use super::trouble::{Trouble, make_room};
use crate::harness::capability::{Listener, Piece};
use crate::harness::event::{Reasoning, Reply, ToolCall, Usage};
use crate::runner::broker::wire::Tokens;

/// The limit on all that a reply holds, and on one JSON document, which grows when parsed.
pub const LARGEST_REPLY: usize = 4 << 20;
pub const MOST_CALLS: usize = 128;

#[derive(Default)]
pub struct Parts {
    pub text: String,
    pub calls: Vec<Partial>,
    pub reasoning: Reasoning,
    pub tokens: Tokens,
    /// Why the reply ended, in the words of Chat Completions. `None` until it has.
    pub finish: Option<String>,
}

#[derive(Default)]
pub struct Partial {
    /// The server's number for it, by which its later pieces are found.
    pub index: Option<u64>,
    pub call: ToolCall,
    pub signature: Value,
}

impl Parts {
    pub fn say(&mut self, text: &str, listener: &Listener<'_>) {
        if !text.is_empty() {
            self.text.push_str(text);
            listener(Piece::Text(text.to_owned()));
        }
    }

    pub fn check_size(&self) -> Result<(), Trouble> {
        if self.calls.len() > MOST_CALLS {
            return Err(Trouble::excess(&format!("{MOST_CALLS} tool calls")));
        }
        let arguments: usize = self.calls.iter().map(|it| it.call.arguments.len()).sum();
        if self.text.len() + arguments + self.reasoning.bytes() > LARGEST_REPLY {
            return Err(Trouble::too_large(LARGEST_REPLY));
        }
        Ok(())
    }

    pub fn reply(mut self) -> Result<Reply, Trouble> {
        match self.finish.as_deref() {
            None => return Err(Trouble::broke_off(&"the server closed the connection")),
            Some("length") => {
                let reason = "the model ran out of room in the middle of its reply";
                let hint = format!("ask for less at once, {}", make_room(None));
                return Err(Trouble::lasting(reason, hint));
            }
            Some("content_filter") => {
                let reason = "the server's filter withheld the reply";
                return Err(Trouble::lasting(reason, "word the request differently"));
            }
            Some(_) if self.text.trim().is_empty() && self.calls.is_empty() => {
                return Err(Trouble::broke_off(&"it is empty"));
            }
            Some(_) => {}
        }
        if self.calls.iter().any(|it| !it.signature.is_null()) {
            let signatures = self.calls.iter_mut().map(|it| it.signature.take());
            self.reasoning.signatures = signatures.collect();
        }
        let mut calls: Vec<ToolCall> = Vec::new();
        for Partial { mut call, .. } in self.calls {
            if call.id.is_empty() || calls.iter().any(|earlier| earlier.id == call.id) {
                call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
            }
            calls.push(call);
        }
        Ok(Reply {
            text: self.text,
            calls,
            reasoning: self.reasoning,
            usage: Usage {
                requests: 1,
                input_tokens: self.tokens.input,
                cached_tokens: self.tokens.cached,
                output_tokens: self.tokens.output,
            },
        })
    }
}

impl Partial {
    /// Adds a piece of the arguments. Some servers send them whole and parsed.
    pub fn add_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(more) => self.call.arguments.push_str(more),
            parsed => self.call.arguments = parsed.to_string(),
        }
    }
}

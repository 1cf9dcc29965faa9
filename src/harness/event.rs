//! What happens in a conversation. The log stores it, and every screen renders it.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::role::Role;
use super::tool::{AgentId, Failure, Preview, Spec};
use crate::{progress, text};

/// The format version of the session log, and of each line of a transcript.
pub const SCHEMA_VERSION: u32 = 1;

/// What a screen hears. Text comes from a model or a tool: pass it through `text::plain`.
#[derive(Clone, Debug)]
pub enum Update {
    Logged(Record),
    /// A piece of a reply that is still arriving. `model/reply` follows with the whole of it.
    Text {
        agent: AgentId,
        text: String,
    },
    /// A request failed and will be sent again. The pieces of its reply so far are void.
    Retry {
        reason: String,
        wait: Duration,
    },
    /// From a running tool.
    Progress(progress::Event),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub schema_version: u32,
    pub session: String,
    /// Counts from 1 in each session.
    pub sequence: u32,
    pub time: Timestamp,
    pub agent: AgentId,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Event {
    /// Once for each process that adds to the session.
    #[serde(rename = "session/start")]
    SessionStart {
        version: String,
        provider: String,
        config: Value,
    },
    /// Before an agent's first request, and again if what it is told has changed.
    #[serde(rename = "agent/start")]
    AgentStart {
        role: Role,
        instructions: String,
        tools: Vec<Spec>,
    },
    #[serde(rename = "turn/start")]
    TurnStart { text: String },
    #[serde(rename = "view/compact")]
    Compact(Compaction),
    #[serde(rename = "model/request")]
    Request { estimated_tokens: usize },
    #[serde(rename = "model/reply")]
    Reply(Reply),
    #[serde(rename = "tool/call")]
    Call(ToolCall),
    #[serde(rename = "tool/approval")]
    Approval {
        id: String,
        preview: Preview,
        answer: Answer,
    },
    #[serde(rename = "tool/result")]
    Result(ToolResult),
    #[serde(rename = "turn/end")]
    TurnEnd {
        ending: Ending,
        error: Option<Failure>,
    },
    #[serde(untagged)]
    Note(Note),
}

impl Event {
    /// Hides the secrets in all that a person or a tool has contributed.
    ///
    /// A model's own words stay, a worker's task among them: they are run as they are logged, and
    /// it has seen no secret to repeat.
    pub fn redact(&mut self, agent: &AgentId) {
        let texts = match self {
            Self::TurnStart { text } if agent.depth() == 0 => vec![text],
            Self::AgentStart { instructions, .. } => vec![instructions],
            Self::Result(result) => vec![&mut result.summary, &mut result.content],
            Self::Approval { preview, .. } => {
                let shown = [&mut preview.title, &mut preview.diff];
                shown.into_iter().chain(&mut preview.command).collect()
            }
            Self::TurnEnd { error, .. } => error.iter_mut().map(|it| &mut it.message).collect(),
            Self::SessionStart { config: data, .. } | Self::Note(Note { data, .. }) => {
                return text::redact_json(data);
            }
            _ => return,
        };
        for text in texts {
            *text = text::redact(text);
        }
    }
}

/// How a turn ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Completed,
    Cancelled,
    ProbableInfiniteLoop,
    StepLimit,
    /// The provider, the budget or the log could not do its part.
    Failed,
    /// The process died. The next one to resume the session logs this.
    Interrupted,
}

/// What came of asking a person to approve a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approved,
    Declined,
    NobodyToAsk,
}

/// A way to shrink a view. It applies to the entries before the one numbered `before`, and never
/// to the latest request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "band", rename_all = "snake_case")]
pub enum Compaction {
    Trim { before: usize, bytes: usize },
    Reduce { before: usize },
    Checkpoint { before: usize, bytes: usize },
}

/// A plugin's own event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// Its type, such as `code/manifest`.
    #[serde(rename = "type")]
    pub name: String,
    pub data: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Reasoning::is_empty")]
    pub reasoning: Reasoning,
    pub usage: Usage,
}

/// What a model thought before a reply, in its server's own form. It is never shown, only sent back:
/// without it a model loses its plan between two calls, and some servers refuse the request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reasoning {
    /// On Chat Completions: the text, by the name of its field, such as `reasoning_content`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, String>,
    /// On Chat Completions: each call's `extra_content`, where Gemini signs its thoughts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<Value>,
    /// On the Responses API: all the reply's items, since reasoning is tied to those that follow it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Value>,
}

impl Reasoning {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The size of the thoughts themselves.
    pub fn bytes(&self) -> usize {
        let items = self.items.iter().filter(|it| it["type"] == "reasoning");
        let items = items.flat_map(|it| [&it["encrypted_content"], &it["content"][0]["text"]]);
        let texts = self.texts.values().map(String::as_str);
        texts
            .chain(items.filter_map(Value::as_str))
            .map(str::len)
            .sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, so perhaps not JSON.
    pub arguments: String,
}

impl ToolCall {
    /// The arguments as JSON. Models write nothing at all for a tool without parameters.
    pub fn parsed(&self) -> serde_json::Result<Value> {
        match self.arguments.trim() {
            "" => Ok(Value::Object(serde_json::Map::new())),
            text => serde_json::from_str(text),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: String,
    pub name: String,
    pub status: Status,
    /// What people are shown.
    pub summary: String,
    /// What the model is given.
    pub content: String,
}

impl ToolResult {
    pub fn failed(call: &ToolCall, status: Status, failure: &Failure) -> Self {
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            status,
            summary: failure.to_string(),
            content: failure.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// The tool did its work, and the goal was not met.
    NotMet,
    /// The arguments were wrong, or the tool could not do its work.
    Error,
    /// The gate, the guard or the person did not let it run.
    Refused,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The requests that a model answered. The offline provider makes none.
    pub requests: u64,
    pub input_tokens: u64,
    /// How many of the input tokens were cached.
    pub cached_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    /// Combines two counts, field by field. The figures are a server's, so they may be anything.
    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            requests: with(self.requests, other.requests),
            input_tokens: with(self.input_tokens, other.input_tokens),
            cached_tokens: with(self.cached_tokens, other.cached_tokens),
            output_tokens: with(self.output_tokens, other.output_tokens),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = self.combine(more, u64::saturating_add);
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

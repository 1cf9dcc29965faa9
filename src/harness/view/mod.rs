//! What one agent's model sees. It is a function of that agent's logged events and nothing else,
//! so replaying the log rebuilds it, and the budget changes it without touching the log.
//!
//! A call and its result are one value here, so nothing can part them.

mod items;
mod messages;
mod notes;

use super::Role;
use super::event::{Compaction, Event, Reasoning, Status, ToolCall, ToolResult};
use super::tool::Spec;
use crate::text::{clip, head_and_tail};
pub use messages::{Message, Recall};
use notes::Notes;

/// What is kept of an old request or answer, and of an old call's arguments and its result.
const OLD_MESSAGE: usize = 400;
const OLD_CALL: usize = 160;
/// A message's role, its ids and its punctuation.
const ENVELOPE: usize = 24;

#[derive(Clone, Debug, Default)]
pub struct View {
    pub role: Option<Role>,
    pub instructions: String,
    pub tools: Vec<Spec>,
    /// How each call of the current turn went, with its summary. No compaction touches these.
    pub outcomes: Vec<(Status, String)>,
    tools_bytes: usize,
    checkpoint: String,
    entries: Vec<Entry>,
    notes: Notes,
}

#[derive(Clone, Debug)]
enum Entry {
    User(String),
    /// A reply, with the calls that it made and the reasoning behind it.
    Step(String, Vec<Exchange>, Reasoning),
    /// A step, with a line for each call.
    Reduced(String),
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub call: ToolCall,
    pub result: Option<ToolResult>,
}

impl View {
    pub fn apply(&mut self, event: &Event) {
        self.notes.take(event);
        match event {
            Event::AgentStart {
                role,
                instructions,
                tools,
            } => {
                self.role = Some(*role);
                self.instructions.clone_from(instructions);
                self.tools.clone_from(tools);
                self.tools_bytes = serde_json::json!(self.tool_definitions()).to_string().len();
            }
            Event::TurnStart { text } => {
                self.outcomes.clear();
                self.entries.push(Entry::User(text.clone()));
            }
            Event::Reply(reply) => {
                let open = |call: &ToolCall| Exchange {
                    call: call.clone(),
                    result: None,
                };
                let calls = reply.calls.iter().map(open).collect();
                let step = Entry::Step(reply.text.clone(), calls, reply.reasoning.clone());
                self.entries.push(step);
            }
            Event::Result(result) => {
                self.outcomes.push((result.status, result.summary.clone()));
                if let Some(Entry::Step(_, calls, _)) = self.entries.last_mut()
                    && let Some(open) = calls.iter_mut().find(|it| it.result.is_none())
                {
                    open.result = Some(result.clone());
                }
            }
            Event::Compact(compaction) => self.compact(*compaction),
            _ => {}
        }
    }

    /// The calls of the last reply that have no result yet.
    pub fn open_calls(&self) -> Vec<ToolCall> {
        let calls = self.entries.last().into_iter().flat_map(Entry::exchanges);
        let open = calls.filter(|exchange| exchange.result.is_none());
        open.map(|exchange| exchange.call.clone()).collect()
    }

    /// The latest request.
    pub fn request(&self) -> &str {
        match self.entries.get(self.start_of_turns(1)) {
            Some(Entry::User(text)) => text,
            _ => "",
        }
    }

    /// The calls that are still whole, oldest first.
    pub fn exchanges(&self) -> impl DoubleEndedIterator<Item = &Exchange> {
        self.entries.iter().flat_map(Entry::exchanges)
    }

    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    /// The entry with which the last `count` turns begin, the current one among them.
    pub fn start_of_turns(&self, count: usize) -> usize {
        let newest_first = self.entries.iter().enumerate().rev();
        let mut requests = newest_first.filter(|(_, entry)| matches!(entry, Entry::User(_)));
        (requests.nth(count.saturating_sub(1))).map_or(0, |(index, _)| index)
    }

    pub fn bytes(&self) -> usize {
        let entries: usize = self.entries.iter().map(Entry::bytes).sum();
        self.instructions.len() + self.tools_bytes + self.checkpoint.len() + entries + 2 * ENVELOPE
    }

    /// What would be left with only the latest request and the newest step.
    pub fn newest_bytes(&self) -> usize {
        let (request, newest) = (self.start_of_turns(1), self.entries.len().saturating_sub(1));
        let before = self.entries.iter().take(newest).enumerate();
        let older = before.filter(|(index, _)| *index != request);
        self.bytes() - older.map(|(_, entry)| entry.bytes()).sum::<usize>()
    }

    pub fn is_changed_by(&self, compaction: Compaction) -> bool {
        let request = self.start_of_turns(1);
        let older = |before| {
            let entries = self.entries.iter().take(before).enumerate();
            entries.filter_map(move |(index, entry)| (index != request).then_some(entry))
        };
        match compaction {
            Compaction::Trim { before, bytes } => older(before)
                .flat_map(Entry::exchanges)
                .any(|exchange| exchange.content().len() > bytes),
            Compaction::Reduce { before } => older(before).any(Entry::can_be_reduced),
            Compaction::Checkpoint { before, .. } => older(before).next().is_some(),
        }
    }

    fn compact(&mut self, compaction: Compaction) {
        let request = self.start_of_turns(1);
        match compaction {
            Compaction::Trim { before, bytes } => {
                for entry in self.entries.iter_mut().take(before) {
                    let Entry::Step(_, calls, _) = entry else {
                        continue;
                    };
                    let results = calls.iter_mut().filter_map(|it| it.result.as_mut());
                    for result in results.filter(|result| result.content.len() > bytes) {
                        result.content = head_and_tail(&result.content, bytes);
                    }
                }
            }
            Compaction::Reduce { before } => {
                for (index, entry) in self.entries.iter_mut().take(before).enumerate() {
                    if index != request && entry.can_be_reduced() {
                        *entry = entry.reduced();
                    }
                }
            }
            Compaction::Checkpoint { before, bytes } => {
                self.checkpoint = self.notes.checkpoint(bytes);
                let entries = std::mem::take(&mut self.entries).into_iter().enumerate();
                let kept = entries.filter(|(index, _)| *index >= before || *index == request);
                self.entries = kept.map(|(_, entry)| entry).collect();
            }
        }
    }
}

impl Entry {
    fn exchanges(&self) -> &[Exchange] {
        match self {
            Self::Step(_, calls, _) => calls,
            Self::User(_) | Self::Reduced(_) => &[],
        }
    }

    fn bytes(&self) -> usize {
        let (Self::User(text) | Self::Step(text, ..) | Self::Reduced(text)) = self;
        let calls = self.exchanges().iter().map(|it| {
            it.call.name.len() + it.call.arguments.len() + it.content().len() + 4 * ENVELOPE
        });
        let reasoning = match self {
            Self::Step(.., reasoning) => reasoning.bytes(),
            Self::User(_) | Self::Reduced(_) => 0,
        };
        ENVELOPE + text.len() + reasoning + calls.sum::<usize>()
    }

    fn can_be_reduced(&self) -> bool {
        match self {
            Self::User(text) => text.len() > OLD_MESSAGE,
            Self::Step(..) => true,
            Self::Reduced(_) => false,
        }
    }

    fn reduced(&self) -> Self {
        let (Self::User(text) | Self::Step(text, ..) | Self::Reduced(text)) = self;
        let text = clip(text, OLD_MESSAGE);
        if let Self::User(_) = self {
            return Self::User(text);
        }
        let calls = self.exchanges().iter().map(|Exchange { call, result }| {
            let outcome = result.as_ref().and_then(|it| it.summary.lines().next());
            format!(
                "[earlier call] {} {} → {}",
                call.name,
                clip(&call.arguments, OLD_CALL),
                clip(outcome.unwrap_or_default(), OLD_CALL)
            )
        });
        let lines: Vec<_> = (!text.is_empty())
            .then_some(text)
            .into_iter()
            .chain(calls)
            .collect();
        Self::Reduced(lines.join("\n"))
    }
}

impl Exchange {
    fn content(&self) -> &str {
        (self.result.as_ref()).map_or("error: the result was lost", |result| &result.content)
    }
}

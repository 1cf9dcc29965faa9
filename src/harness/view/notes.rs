//! The goal, decisions and files of a conversation, in bounded space, for a checkpoint.

use std::collections::VecDeque;

use serde_json::Value;

use crate::harness::event::{Answer, Event};
use crate::text::{clip, is_path};

const GOAL: usize = 1000;
const LINE: usize = 200;
const LINES: usize = 24;

#[derive(Clone, Debug, Default)]
pub struct Notes {
    goal: Option<String>,
    /// The person's decisions, kept apart so that no amount of talk pushes them out.
    decisions: Recent,
    exchanges: Recent,
    files: Recent,
}

/// The latest lines, newest first, each once.
#[derive(Clone, Debug, Default)]
struct Recent(VecDeque<String>);

impl Notes {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::TurnStart { text } if self.goal.is_none() => self.goal = Some(clip(text, GOAL)),
            Event::TurnStart { text } => self.exchanges.add(&format!("asked: {text}")),
            Event::Reply(reply) if reply.calls.is_empty() => {
                self.exchanges.add(&format!("answered: {}", reply.text));
            }
            Event::Call(call) => self.files_in(&call.parsed().unwrap_or_default()),
            Event::Result(result) => {
                self.files_in(&serde_json::from_str(&result.content).unwrap_or_default());
            }
            Event::Approval {
                preview, answer, ..
            } => {
                let verdict = match answer {
                    Answer::Approved => "approved",
                    Answer::Declined => "declined",
                    Answer::NobodyToAsk => "not applied",
                };
                let lines = preview.diff.lines();
                let added = lines.filter(|line| !line.starts_with("+++"));
                let added: Vec<_> = added.filter_map(|line| line.strip_prefix('+')).collect();
                (self.decisions).add(&format!("{verdict}: {} {}", preview.title, added.join(";")));
            }
            _ => {}
        }
    }

    fn files_in(&mut self, value: &Value) {
        match value {
            Value::String(text) if text.len() <= LINE && is_path(text) => self.files.add(text),
            Value::Array(items) => items.iter().for_each(|item| self.files_in(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.files_in(field)),
            _ => {}
        }
    }

    /// The notes as text, whose four parts share `bytes` equally.
    pub fn checkpoint(&self, bytes: usize) -> String {
        let share = bytes / 4;
        format!(
            "[Checkpoint: a record of earlier turns, which were left out to save room.]\n\
             Goal: {}\nDecisions:{}\nLatest exchanges:{}\nFiles:{}\n[End of checkpoint.]",
            clip(self.goal.as_deref().unwrap_or_default(), share),
            self.decisions.list(share),
            self.exchanges.list(share),
            self.files.list(share),
        )
    }
}

impl Recent {
    fn add(&mut self, text: &str) {
        let line = clip(text, LINE);
        self.0.retain(|old| *old != line);
        self.0.push_front(line);
        self.0.truncate(LINES);
    }

    /// As many of the newest as fit, oldest first.
    fn list(&self, bytes: usize) -> String {
        let mut text = String::new();
        for line in &self.0 {
            let line = format!("\n- {line}");
            if text.len() + line.len() > bytes {
                break;
            }
            text.insert_str(0, &line);
        }
        if text.is_empty() {
            " none".into()
        } else {
            text
        }
    }
}

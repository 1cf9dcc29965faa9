//! Who an agent is, and how one of its turns went.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::event::{Ending, Note, ToolResult, Usage};
use super::role::Role;
use super::tool::{Failure, Tool};

type BeforeEnd = dyn Fn(Turn) -> BoxFuture<'static, Vec<Note>> + Send + Sync;

#[derive(Clone)]
pub struct Agent {
    pub(super) role: Role,
    pub(super) instructions: String,
    pub(super) tools: Vec<Tool>,
    pub(super) before_end: Option<Arc<BeforeEnd>>,
}

impl Agent {
    /// An agent that sees `tools`, which no other does, and those that are registered for its role.
    pub fn new(role: Role, instructions: impl Into<String>, tools: Vec<Tool>) -> Self {
        Self {
            role,
            instructions: instructions.into(),
            tools,
            before_end: None,
        }
    }

    /// Adds a hook that runs at the end of each turn, however it ends. Its notes are logged just
    /// before `turn/end`.
    #[must_use]
    pub fn before_end<F>(mut self, hook: impl Fn(Turn) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Note>> + Send + 'static,
    {
        self.before_end = Some(Arc::new(move |turn| Box::pin(hook(turn))));
        self
    }
}

/// One message to an agent, and all that it did about it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Turn {
    pub ending: Ending,
    /// The agent's last words.
    pub answer: String,
    /// Why there is no answer, for every ending but `Completed`.
    #[serde(rename = "error")]
    pub failure: Option<Failure>,
    /// The agent's own calls, without those of its workers.
    pub calls: Vec<ToolResult>,
    /// What the turn cost, with its workers.
    pub usage: Usage,
}

//! The one loop that every agent runs: fit the view, ask the provider, dispatch its calls, repeat.

use std::num::NonZero;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::gate::Refusal;
use super::guard::{Guard, Repeats};
use super::{Gate, Journal, Thread};
use crate::harness::capability::{Piece, Provider};
use crate::harness::event::{Event, Reply, Status, ToolCall, ToolResult, Update};
use crate::harness::kernel::Capability;
use crate::harness::tool::{Call, Effect, Failure, Output};
use crate::harness::{Agent, Ending, Offer, Settings, Turn};
use crate::progress::Progress;
use crate::text;

#[derive(Serialize, Deserialize)]
struct Limits {
    /// The most replies in one turn of one agent.
    max_steps: NonZero<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_steps: const { NonZero::new(100).unwrap() },
        }
    }
}

impl Settings for Limits {}

pub struct Loop {
    limits: Limits,
    provider: Arc<dyn Provider>,
    gate: Arc<Gate>,
    budget: Arc<Budget>,
    journal: Arc<Journal>,
}

impl Capability for Loop {
    const NAME: &'static str = "loop";
}

pub fn offer() -> Offer {
    Offer::new("loop", |limits: Limits, scope| {
        let turns = Loop {
            limits,
            provider: scope.get()?,
            gate: scope.get()?,
            budget: scope.get()?,
            journal: scope.get()?,
        };
        Ok(scope.provide(Arc::new(turns))?)
    })
    .inject::<dyn Provider>()
    .inject::<Gate>()
    .inject::<Guard>()
    .inject::<Budget>()
    .inject::<Journal>()
    .provides::<Loop>()
}

/// Why a turn ends without an answer.
struct Stop(Ending, Failure);

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self(Ending::Failed, failure)
    }
}

fn cancelled() -> Stop {
    Stop(Ending::Cancelled, Failure::new("the turn was cancelled"))
}

/// A turn that is under way.
struct Running<'a> {
    with: &'a Loop,
    thread: &'a mut Thread,
    agent: &'a Agent,
    cancel: &'a CancellationToken,
    repeats: Repeats,
    turn: Turn,
}

impl Loop {
    pub async fn turn(
        &self,
        thread: &mut Thread,
        agent: &Agent,
        text: &str,
        cancel: &CancellationToken,
    ) -> Turn {
        let before = self.journal.usage();
        let mut running = Running {
            with: self,
            thread,
            agent,
            cancel,
            repeats: Repeats::default(),
            turn: Turn::default(),
        };
        if let Err(Stop(ending, failure)) = running.converse(text).await {
            (running.turn.ending, running.turn.failure) = (ending, Some(failure));
        }
        running.turn.usage = self.journal.usage() - before;
        if let Err(failure) = running.close().await {
            running.turn.ending = Ending::Failed;
            running.turn.failure.get_or_insert(failure);
        }
        running.turn
    }
}

impl Running<'_> {
    fn log(&mut self, event: Event) -> Result<Event, Failure> {
        self.thread.log(&self.with.journal, event)
    }

    async fn converse(&mut self, text: &str) -> Result<(), Stop> {
        self.log(Event::TurnStart { text: text.into() })?;
        let most = self.with.limits.max_steps;
        for _ in 0..most.get() {
            let reply = self.request().await?;
            if reply.calls.is_empty() {
                self.turn.answer = reply.text;
                return Ok(());
            }
            for call in &reply.calls {
                self.answer(call).await?;
            }
        }
        let failure = Failure::new(format!("the agent was not done after {most} steps"));
        Err(Stop(
            Ending::StepLimit,
            failure.hint("ask it to go on, or raise plugins.loop.max_steps"),
        ))
    }

    async fn request(&mut self) -> Result<Reply, Stop> {
        if self.cancel.is_cancelled() {
            return Err(cancelled());
        }
        let (with, agent) = (self.with, self.agent);
        let tools: Vec<_> = with
            .gate
            .visible(agent)
            .into_iter()
            .map(|it| it.spec)
            .collect();
        let view = &self.thread.view;
        if view.role != Some(agent.role)
            || view.instructions != text::redact(&agent.instructions)
            || view.tools != tools
        {
            self.log(Event::AgentStart {
                role: agent.role,
                instructions: agent.instructions.clone(),
                tools,
            })?;
        }
        while let Some(compaction) = with.budget.next(&self.thread.view)? {
            self.log(Event::Compact(compaction))?;
        }
        let estimated_tokens = with.budget.tokens(&self.thread.view);
        self.log(Event::Request { estimated_tokens })?;
        let id = self.thread.id.clone();
        let listener = |piece: Piece| {
            with.journal.tell(&match piece {
                Piece::Text(text) => Update::Text {
                    agent: id.clone(),
                    text,
                },
                Piece::Retry { reason, wait } => Update::Retry { reason, wait },
            });
        };
        let reply = with.provider.reply(&self.thread.view, &listener);
        let reply = self
            .cancel
            .run_until_cancelled(reply)
            .await
            .ok_or_else(cancelled)??;
        match self.log(Event::Reply(reply))? {
            Event::Reply(logged) => Ok(logged),
            _ => Err(Failure::new("the reply could not be logged").into()),
        }
    }

    async fn answer(&mut self, call: &ToolCall) -> Result<(), Stop> {
        if self.cancel.is_cancelled() {
            return Err(cancelled());
        }
        self.log(Event::Call(call.clone()))?;
        let ruling = self.repeats.judge(call);
        let outcome = match &ruling {
            Ok(_) => self.dispatch(call).await,
            Err(failure) => Err((Status::Refused, failure.clone())),
        };
        let mut result = match outcome {
            Ok(output) => ToolResult {
                id: call.id.clone(),
                name: call.name.clone(),
                status: if output.met {
                    Status::Ok
                } else {
                    Status::NotMet
                },
                content: output.text(),
                summary: output.summary,
            },
            Err((status, failure)) => ToolResult::failed(call, status, &failure),
        };
        if let Ok(Some(warning)) = &ruling {
            result.content = format!("{}\n\n{warning}", result.content);
        }
        tracing::debug!(agent = %self.thread.id, tool = call.name, ?result.status, "a call ended");
        if let Event::Result(logged) = self.log(Event::Result(result))? {
            self.turn.calls.push(logged);
        }
        ruling
            .map(drop)
            .map_err(|failure| Stop(Ending::ProbableInfiniteLoop, failure))
    }

    async fn dispatch(&mut self, call: &ToolCall) -> Result<Output, Refusal> {
        let id = self.thread.id.clone();
        let (with, agent, cancel) = (self.with, self.agent, self.cancel);
        let mut log = |approval| self.log(approval).map(drop);
        let (action, effect) = with.gate.admit(agent, &mut log, call, cancel).await?;
        let journal = Arc::clone(&self.with.journal);
        let output = action.run(Call {
            cancel: self.cancel.child_token(),
            progress: Progress::new(move |event| journal.tell(&Update::Progress(event))),
            agent: id,
        });
        match output.await {
            Ok(output) => {
                if output.met && matches!(effect, Effect::Edit | Effect::Draft) {
                    self.repeats.edited(call);
                }
                Ok(output)
            }
            Err(failure) if self.cancel.is_cancelled() => Err((Status::Cancelled, failure)),
            Err(failure) => Err((Status::Error, failure)),
        }
    }

    async fn close(&mut self) -> Result<(), Failure> {
        // The hook may have something to roll back, so it runs even if nothing can be logged.
        let notes = match &self.agent.before_end {
            Some(hook) => hook(self.turn.clone()).await,
            None => Vec::new(),
        };
        let skipped = Failure::new("the turn ended before this call was run");
        self.thread
            .answer_open_calls(&self.with.journal, &skipped)?;
        for note in notes {
            self.log(Event::Note(note))?;
        }
        let (ending, error) = (self.turn.ending, self.turn.failure.clone());
        tracing::debug!(agent = %self.thread.id, ?ending, "a turn ended");
        self.log(Event::TurnEnd { ending, error }).map(drop)
    }
}

//! One agent's side of a session: its name, and its view, which changes only by what is logged.

use super::{Journal, SessionLog};
use crate::harness::event::{Event, Status, ToolResult};
use crate::harness::tool::{AgentId, Failure};
use crate::harness::{Ending, Error, View};

pub struct Thread {
    pub(super) id: AgentId,
    pub(super) view: View,
}

impl Thread {
    pub fn new(id: AgentId) -> Self {
        Self {
            id,
            view: View::default(),
        }
    }

    /// Replays the main agent, and closes the turns that a dead process left open.
    pub fn resume(log: &SessionLog, journal: &Journal, session: &str) -> Result<Self, Error> {
        let (mut main, mut is_open) = (Self::new(AgentId::main()), false);
        let mut workers: Vec<Self> = Vec::new();
        log.replay(session, |record| {
            journal.count(&record);
            match (&record.event, record.agent == main.id) {
                (Event::TurnStart { .. }, true) => is_open = true,
                (Event::TurnEnd { .. }, true) => is_open = false,
                (Event::TurnStart { .. }, false) => workers.push(Self::new(record.agent.clone())),
                (Event::TurnEnd { .. }, false) => workers.retain(|it| it.id != record.agent),
                _ => {}
            }
            let mut threads = workers.iter_mut().chain([&mut main]);
            if let Some(thread) = threads.find(|thread| thread.id == record.agent) {
                thread.view.apply(&record.event);
            }
        })?;
        let lost = Failure::new("the program ended during this turn")
            .hint("a call may have run in whole, in part or not at all; check before repeating it");
        for thread in workers.iter_mut().rev().chain(is_open.then_some(&mut main)) {
            thread.answer_open_calls(journal, &lost)?;
            let (ending, error) = (Ending::Interrupted, Some(lost.clone()));
            thread.log(journal, Event::TurnEnd { ending, error })?;
        }
        Ok(main)
    }

    /// Logs an event, and returns it as it was logged.
    pub(super) fn log(&mut self, journal: &Journal, event: Event) -> Result<Event, Failure> {
        let event = journal.record(&self.id, event)?;
        self.view.apply(&event);
        Ok(event)
    }

    pub(super) fn answer_open_calls(
        &mut self,
        journal: &Journal,
        why: &Failure,
    ) -> Result<(), Failure> {
        for call in self.view.open_calls() {
            self.log(
                journal,
                Event::Result(ToolResult::failed(&call, Status::Cancelled, why)),
            )?;
        }
        Ok(())
    }
}

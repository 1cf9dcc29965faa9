//! The permission gate. Every call passes it when it is dispatched, and any doubt is a refusal.
//!
//! Its settings can only narrow: what a role may do, and that an edit needs a person, is not in
//! them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Tools;
use crate::harness::capability::{Answer, Approver};
use crate::harness::event::{Event, Status, ToolCall};
use crate::harness::kernel::Capability;
use crate::harness::tool::{Action, Effect, Failure, Preview, Tool};
use crate::harness::{Agent, Error, Offer, Settings};
use crate::text::{clip, suggest};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Rules {
    /// Tools that no agent sees or calls.
    deny: Vec<String>,
    /// Tools whose every call a person must approve.
    ask: Vec<String>,
}

impl Settings for Rules {}

#[derive(Clone)]
pub struct Gate {
    rules: Rules,
    tools: Arc<Tools>,
    approver: Arc<dyn Approver>,
}

impl Capability for Gate {
    const NAME: &'static str = "gate";
}

pub fn offer() -> Offer {
    let mut offer = Offer::new("gate", |rules: Rules, scope| {
        let gate = Gate {
            rules,
            tools: scope.get()?,
            approver: scope.get()?,
        };
        Ok(scope.provide(Arc::new(gate))?)
    });
    offer.lists_only_grow = true;
    (offer.inject::<Tools>().inject::<dyn Approver>()).provides::<Gate>()
}

/// Why a call has no output.
pub type Refusal = (Status, Failure);

impl Gate {
    /// Refuses a rule that names no registered or `declared` tool, and so would hold nothing back.
    pub fn check_names(&self, declared: &[&str]) -> Result<(), Error> {
        let registered = self.tools.names();
        let mut known: BTreeSet<_> = registered.iter().map(String::as_str).collect();
        known.extend(declared);
        let mut named = self.rules.deny.iter().chain(&self.rules.ask);
        let Some(name) = named.find(|name| !known.contains(name.as_str())) else {
            return Ok(());
        };
        let reason = format!("plugins.gate: no tool is called {name}");
        Err(Error::new(reason, Some(suggest(name, known))))
    }

    /// The same gate, with another person to ask.
    pub(in crate::harness) fn asking(&self, approver: Arc<dyn Approver>) -> Self {
        Self {
            approver,
            ..self.clone()
        }
    }

    pub(in crate::harness) fn visible(&self, agent: &Agent) -> Vec<Tool> {
        let mut tools = agent.tools.clone();
        tools.extend(self.tools.of(agent.role));
        tools
            .retain(|it| agent.role.permits(it.effect) && !self.rules.deny.contains(&it.spec.name));
        tools
    }

    /// What the call may run, and what that does.
    pub(in crate::harness) async fn admit(
        &self,
        agent: &Agent,
        log: &mut (dyn FnMut(Event) -> Result<(), Failure> + Send),
        call: &ToolCall,
        cancel: &CancellationToken,
    ) -> Result<(Action, Effect), Refusal> {
        let refused = |failure| (Status::Refused, failure);
        let tools = self.visible(agent);
        let Some(tool) = tools.iter().find(|tool| tool.spec.name == call.name) else {
            let names: Vec<_> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
            let failure = Failure::new(format!("this agent has no tool {}", clip(&call.name, 80)));
            return Err(refused(
                failure.hint(format!("its tools: {}", names.join(", "))),
            ));
        };
        let arguments = call.parsed().map_err(|error| {
            let failure = Failure::new(format!("the arguments are not JSON: {error}"));
            (
                Status::Error,
                failure.hint(format!("they were: {}", clip(&call.arguments, 200))),
            )
        })?;
        let action = (tool.prepare(arguments.clone())).map_err(|it| (Status::Error, it))?;
        let effect = tool.effect_of(&action);
        let preview = match (effect, action.preview.clone()) {
            (Effect::Edit, Some(preview)) => preview,
            (Effect::Edit, None) => {
                return Err(refused(Failure::new(
                    "an edit with no preview cannot be approved",
                )));
            }
            (_, Some(preview)) if action.needs_approval => preview,
            (_, preview) if self.rules.ask.contains(&call.name) => preview.unwrap_or(Preview {
                title: format!("Call {} with {arguments}", call.name),
                diff: String::new(),
                command: None,
            }),
            _ => return Ok((action, effect)),
        };
        let answer = cancel
            .run_until_cancelled(self.approver.approve(&preview))
            .await;
        let answer = (answer.filter(|_| !cancel.is_cancelled())).ok_or_else(|| {
            (
                Status::Cancelled,
                Failure::new("cancelled before it was approved"),
            )
        })?;
        let approval = Event::Approval {
            id: call.id.clone(),
            preview: preview.clone(),
            answer,
        };
        tracing::debug!(
            tool = tool.spec.name,
            ?effect,
            ?answer,
            "asked for approval"
        );
        log(approval).map_err(refused)?;
        match answer {
            Answer::Approved => Ok((action, effect)),
            Answer::Declined => Err(refused(Failure::new("the user declined; nothing was done"))),
            Answer::NobodyToAsk => Err(refused(Failure {
                message: "nobody is there to approve this; nothing was done".into(),
                hint: preview
                    .command
                    .map(|command| format!("the user can run: {command}")),
            })),
        }
    }
}

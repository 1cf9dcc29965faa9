//! The agent on a terminal: `ask`, `chat` and `sessions`.

mod approval;
mod chat;
mod options;
mod screen;
mod sessions;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub use chat::chat;
pub use options::{AgentOptions, Ask, Talk};
pub use sessions::describe_sessions;

use crate::cli::output::{self, Output};
use crate::commands::skills::Skills;
use crate::commands::{Exit, Report, Result};
use crate::harness::event::Status;
use crate::harness::{self, Config, Conversation, Ending, Setup, Turn};
use crate::{text, tools};
use screen::Screen;

/// The report of `ask` and `chat`: what was said, and in which session.
#[derive(Serialize)]
struct InSession<'a, T> {
    #[serde(flatten)]
    said: T,
    session: &'a str,
    provider: String,
}

impl<T: Serialize> Report for InSession<'_, T> {}

impl<'a, T> InSession<'a, T> {
    fn of(conversation: &'a Conversation, said: T) -> Self {
        Self {
            said,
            session: conversation.id(),
            provider: conversation.provider(),
        }
    }
}

pub async fn ask(
    skills: &Skills,
    ask: &Ask,
    output: Output,
    cancel: &CancellationToken,
) -> Result<Exit> {
    // A pipe gets the answer alone, and nothing of a reply that broke off.
    let streams = io::stdout().is_terminal() && !output.json;
    let Some(conversation) = open(skills, &ask.talk, streams, output)? else {
        return Ok(Exit::Met);
    };
    let turn = conversation.send(&ask.message.join(" "), cancel).await?;
    let exit = conclude(&turn);
    output.report(&InSession::of(&conversation, &turn), |_| {
        match turn.answer.trim() {
            answer if streams || answer.is_empty() => String::new(),
            answer => text::plain(answer) + "\n",
        }
    });
    Ok(exit)
}

/// Resolves the agent's configuration. `None` if the user asked only to see it.
pub fn configure(skills: &Skills, talk: &Talk, output: Output) -> Result<Option<(Config, Setup)>> {
    let config = tools::catalogue(skills).configure(&talk.agent.layers())?;
    if talk.dump_config || talk.explain_config {
        let explains = talk.explain_config;
        output.either(|| config.json(explains), || config.toml(explains));
        return Ok(None);
    }
    let setup = Setup {
        session: talk.session(),
        api_key: talk.agent.api_key.clone(),
        ..Setup::new(skills.workspace.agent_logs())
    };
    Ok(Some((config, setup)))
}

fn open(
    skills: &Skills,
    talk: &Talk,
    streams: bool,
    output: Output,
) -> Result<Option<Conversation>> {
    let Some((config, mut setup)) = configure(skills, talk, output)? else {
        return Ok(None);
    };
    let screen = Screen::new(output.verbosity(), streams);
    setup.listener = Arc::new(move |update| screen.show(update));
    if approval::has_person() {
        setup.approver = Arc::new(approval::Person);
    }
    Ok(Some(Conversation::open(&config, setup)?))
}

/// Prints why a turn has no answer, and gives its exit status, which follows its last call's.
fn conclude(turn: &Turn) -> Exit {
    if turn.ending == Ending::Cancelled {
        output::eprint("cancelled\n");
    } else if let Some(failure) = &turn.failure {
        output::explain(&harness::Error::from(failure.clone()));
    }
    match (turn.ending, turn.calls.last().map(|call| call.status)) {
        (Ending::Failed, _) => Exit::CouldNotWork,
        (Ending::Cancelled | Ending::Interrupted, _) => Exit::Interrupted,
        (Ending::ProbableInfiniteLoop | Ending::StepLimit, _)
        | (Ending::Completed, Some(Status::NotMet | Status::Error)) => Exit::NotMet,
        (Ending::Completed, _) => Exit::Met,
    }
}

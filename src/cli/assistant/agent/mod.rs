//! The agent on a terminal: `ask`, `chat` and `sessions`.

mod approval;
mod chat;
mod options;
mod screen;
mod sessions;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use chat::chat;
pub use options::{Ask, Sessions, Talk};
pub use sessions::sessions;

use super::Args;
use crate::cli::output::{self, Output};
use crate::cli::{Exit, Fault, Result};
use crate::harness::event::Status;
use crate::harness::{self, Config, Conversation, Ending, Setup, Turn};
use crate::text;
use screen::Screen;

pub async fn ask(
    args: &Args,
    ask: &Ask,
    output: Output,
    cancel: &CancellationToken,
) -> Result<Exit> {
    // A pipe gets the answer alone, and nothing of a reply that broke off.
    let streams = io::stdout().is_terminal() && !args.reporting.json;
    let Some(conversation) = open(args, &ask.talk, streams, output)? else {
        return Ok(Exit::Met);
    };
    let turn = conversation.send(&ask.message.join(" "), cancel).await?;
    let exit = conclude(&turn);
    output.report(&report(&conversation, json!(turn)), || {
        match turn.answer.trim() {
            answer if streams || answer.is_empty() => String::new(),
            answer => text::plain(answer) + "\n",
        }
    });
    Ok(exit)
}

/// `None` if only the configuration was asked for.
pub fn configure(args: &Args, talk: &Talk, output: Output) -> Result<Option<(Config, Setup)>> {
    let skills = args.skills()?;
    let config = skills.catalogue().configure(&talk.agent.layers())?;
    if talk.dump_config || talk.explain_config {
        output.report(&config.json(talk.explain_config), || {
            config.toml(talk.explain_config)
        });
        return Ok(None);
    }
    let setup = Setup {
        session: talk.session(),
        api_key: talk.agent.api_key.clone(),
        ..Setup::new(skills.workspace.agent_logs())
    };
    Ok(Some((config, setup)))
}

fn open(args: &Args, talk: &Talk, streams: bool, output: Output) -> Result<Option<Conversation>> {
    let Some((config, mut setup)) = configure(args, talk, output)? else {
        return Ok(None);
    };
    let screen = Screen::new(args.reporting.verbosity(), streams);
    setup.listener = Arc::new(move |update| screen.show(update));
    if approval::has_person() {
        setup.approver = Arc::new(approval::Person);
    }
    Ok(Some(Conversation::open(&config, setup)?))
}

/// Says why a turn has no answer. A turn's goal is not met if its last call's was not.
fn conclude(turn: &Turn) -> Exit {
    if turn.ending == Ending::Cancelled {
        output::eprint("cancelled\n");
    } else if let Some(failure) = &turn.failure {
        output::explain(&Fault::from(harness::Error::from(failure.clone())));
    }
    match (turn.ending, turn.calls.last().map(|call| call.status)) {
        (Ending::Failed, _) => Exit::CouldNotWork,
        (Ending::Cancelled | Ending::Interrupted, _) => Exit::Interrupted,
        (Ending::ProbableInfiniteLoop | Ending::StepLimit, _)
        | (Ending::Completed, Some(Status::NotMet | Status::Error)) => Exit::NotMet,
        (Ending::Completed, _) => Exit::Met,
    }
}

fn report(conversation: &Conversation, mut fields: Value) -> Value {
    fields["session"] = conversation.id().into();
    fields["provider"] = conversation.provider().into();
    fields
}

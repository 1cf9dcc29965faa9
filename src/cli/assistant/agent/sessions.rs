//! What the session log holds, as text.

use std::fmt::Write;

use super::screen;
use crate::cli::output::{eprint, table};
use crate::commands::conversations::Logged;
use crate::commands::{Report, Result};
use crate::harness::Conversation;
use crate::harness::event::{Event, Record};
use crate::text::{clip, count, plain};

pub fn describe_sessions(logged: &Logged) -> String {
    match logged {
        Logged::List { sessions } => {
            let rows = sessions.iter().map(|it| {
                let first = clip(&plain(&it.first_message), 60);
                vec![it.id.clone(), count(it.turns as usize, "turn"), first]
            });
            table(0, &rows.collect::<Vec<_>>())
        }
        Logged::Session { events } => events.iter().map(describe).collect(),
        Logged::Request { .. } => plain(&format!("{:#}\n", logged.document())),
    }
}

/// Shows the last turn of a resumed session, and says whether there was one.
pub fn recall(conversation: &Conversation) -> Result<bool> {
    let mut last = String::new();
    conversation.history(|record| {
        if record.agent.depth() == 0 && matches!(record.event, Event::TurnStart { .. }) {
            last.clear();
        }
        last += &describe(&record);
    })?;
    eprint(&last);
    Ok(!last.is_empty())
}

fn describe(record: &Record) -> String {
    let mut text = screen::activity(record);
    let _ = match &record.event {
        _ if record.agent.depth() > 0 => Ok(()),
        Event::TurnStart { text: said } => writeln!(text, "> {}", plain(said.trim())),
        Event::Reply(reply) if !reply.text.trim().is_empty() => {
            writeln!(text, "{}", plain(reply.text.trim()))
        }
        Event::TurnEnd {
            error: Some(failure),
            ..
        } => writeln!(text, "({})", plain(&failure.message)),
        _ => Ok(()),
    };
    text
}

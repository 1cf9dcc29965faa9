//! `sessions`: what the session log holds.

use std::fmt::Write;

use serde_json::json;

use super::{Sessions, screen};
use crate::cli::output::{Output, count, eprint, table};
use crate::cli::{Exit, Result};
use crate::harness::event::{Event, Record};
use crate::harness::{Conversation, Error, SessionLog};
use crate::skill::Workspace;
use crate::text::{clip, plain};

pub fn sessions(args: &Sessions, workspace: &Workspace, output: Output) -> Result<Exit> {
    let usual = || workspace.agent_logs().join(SessionLog::FILE);
    let path = args.session_log.clone().unwrap_or_else(usual);
    if !path.exists() {
        if args.id.is_some() || args.session_log.is_some() {
            let hint = Some("check --workspace or --session-log".into());
            return Err(Error::new(format!("{} does not exist", path.display()), hint).into());
        }
        output.report(&json!({"sessions": []}), String::new);
        return Ok(Exit::Met);
    }
    let log = SessionLog::open(&path)?;
    let id = args
        .id
        .as_deref()
        .map(|id| log.find(Some(id)))
        .transpose()?;
    match (id, args.request) {
        (None, _) => {
            let sessions = log.sessions()?;
            output.report(&json!({"sessions": sessions}), || {
                let rows = sessions.iter().map(|it| {
                    let first = clip(&plain(&it.first_message), 60);
                    vec![it.id.clone(), count(it.turns as usize, "turn"), first]
                });
                table(0, &rows.collect::<Vec<_>>())
            });
        }
        (Some(id), None) => {
            let mut records = Vec::new();
            log.replay(&id, |record| records.push(record))?;
            output.report(&json!({"events": records}), || {
                records.iter().map(retold).collect()
            });
        }
        (Some(id), Some(number)) => {
            let (agent, view) = log.request(&id, number)?;
            let request = json!({"agent": agent, "messages": view.messages(), "tools": view.tool_definitions()});
            output.report(&request, || plain(&format!("{request:#}\n")));
        }
    }
    Ok(Exit::Met)
}

/// Shows the last turn of a resumed session, and says whether there was one.
pub fn recall(conversation: &Conversation) -> Result<bool> {
    let mut last = String::new();
    conversation.history(|record| {
        if record.agent.depth() == 0 && matches!(record.event, Event::TurnStart { .. }) {
            last.clear();
        }
        last += &retold(&record);
    })?;
    eprint(&last);
    Ok(!last.is_empty())
}

fn retold(record: &Record) -> String {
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

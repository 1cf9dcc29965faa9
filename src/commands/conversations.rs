//! `sessions`: what the log of the built-in agent's conversations holds.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::{Report, Result, refusal};
use crate::harness::event::Record;
use crate::harness::tool::AgentId;
use crate::harness::{Message, SessionLog, SessionSummary};
use crate::skill::Workspace;

#[derive(Debug, clap::Args)]
pub struct Sessions {
    /// Show this session, in place of the list
    id: Option<String>,
    /// Rebuild what the model was sent in the session's Nth request
    #[arg(long, value_name = "N", requires = "id")]
    request: Option<usize>,
    /// The log of all sessions [default: WORKSPACE/logs/agent/session.sqlite]
    #[arg(long, value_name = "FILE")]
    session_log: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Logged {
    List {
        sessions: Vec<SessionSummary>,
    },
    Session {
        events: Vec<Record>,
    },
    /// What the model was sent in one request.
    Request {
        agent: AgentId,
        messages: Vec<Message>,
        tools: Vec<Value>,
    },
}

impl Report for Logged {}

pub fn sessions(workspace: &Workspace, asked: &Sessions) -> Result<Logged> {
    let (log, id) = (asked.session_log.as_deref(), asked.id.as_deref());
    let usual = workspace.agent_logs().join(SessionLog::FILE);
    let path = log.unwrap_or(&usual);
    if !path.exists() {
        if id.is_some() || log.is_some() {
            let problem = format!("{} does not exist", path.display());
            return Err(refusal(problem, "check --workspace or --session-log"));
        }
        let sessions = Vec::new();
        return Ok(Logged::List { sessions });
    }
    let log = SessionLog::open(path)?;
    if id.is_none() {
        let sessions = log.sessions()?;
        return Ok(Logged::List { sessions });
    }
    let id = log.find(id)?;
    let Some(number) = asked.request else {
        let mut events = Vec::new();
        log.replay(&id, |record| events.push(record))?;
        return Ok(Logged::Session { events });
    };
    let (agent, view) = log.request(&id, number)?;
    Ok(Logged::Request {
        agent,
        messages: view.messages(),
        tools: view.tool_definitions(),
    })
}

//! The provider for when there is no model: it turns plain requests into tool calls by rules.

mod request;

use futures_util::future::BoxFuture;

use crate::harness::capability::{Listener, Piece, Provider};
use crate::harness::event::{Reply, Status, ToolCall};
use crate::harness::tool::Failure;
use crate::harness::{Role, View};

const GET_A_MODEL: &str = "set OPENAI_API_KEY or OPENAI_BASE_URL to use a model";

pub struct Offline;

impl Provider for Offline {
    fn describe(&self) -> String {
        "offline rules, not a model".into()
    }

    fn reply<'a>(
        &'a self,
        view: &'a View,
        listener: &'a Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let reply = next(view)?;
            if !reply.text.is_empty() {
                listener(Piece::Text(reply.text.clone()));
            }
            Ok(reply)
        })
    }
}

/// The next call, or the answer. It makes one call at a time, since each needs the one before it to
/// have worked.
fn next(view: &View) -> Result<Reply, Failure> {
    if view.role != Some(Role::Main) {
        return Err(
            Failure::new("the offline provider is not a model, and cannot be a worker")
                .hint(GET_A_MODEL),
        );
    }
    let steps = request::steps(view).map_err(|reason| {
        Failure::new(format!("the offline provider is not a model, and {reason}")).hint(format!(
            "its rules know requests such as \"show the hardware, plan jets for FILE, test it, \
             run it and check it\"; {GET_A_MODEL}"
        ))
    })?;
    let done = &view.outcomes;
    let has_failed = done.last().is_some_and(|(status, _)| *status != Status::Ok);
    let left = steps.get(done.len()..).unwrap_or_default();
    if let (Some((name, arguments)), false) = (left.first(), has_failed) {
        let call = ToolCall {
            id: format!("rule_{}", uuid::Uuid::new_v4().simple()),
            name: (*name).to_owned(),
            arguments: arguments.to_string(),
        };
        return Ok(Reply {
            calls: vec![call],
            ..Reply::default()
        });
    }
    let mut parts: Vec<_> = done
        .iter()
        .map(|(status, summary)| match status {
            Status::Refused => summary.trim_start_matches("error: ").to_owned(),
            _ => summary.trim().to_owned(),
        })
        .collect();
    if !left.is_empty() {
        let names: Vec<_> = left.iter().map(|(name, _)| *name).collect();
        parts.push(format!("So this was not done: {}.", names.join(", ")));
    }
    parts.push("(Answered by fixed rules, not by a model.)".into());
    Ok(Reply {
        text: parts.join("\n\n"),
        ..Reply::default()
    })
}

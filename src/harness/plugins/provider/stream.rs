//! Puts a chat completion together from its chunks. Nothing of a reply counts until it is whole.

use std::error::Error;
use std::io;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use serde_json::Value;
use sse_stream::SseByteStream;

use crate::harness::capability::{Listener, Piece};
use crate::harness::event::{Reply, ToolCall, Usage};
use crate::harness::tool::Failure;
use crate::runner::Mask;
use crate::runner::broker::{error_message, root_cause};

/// The limit on a stream, which spends some hundred bytes on each token.
const LARGEST_STREAM: usize = 64 << 20;
/// The limit on a reply's text and arguments together, and on one JSON document, which grows when
/// parsed.
const LARGEST_REPLY: usize = 4 << 20;
const MOST_CALLS: usize = 128;

#[derive(Debug)]
pub enum Trouble {
    /// Worth another try, perhaps after a time that the server named.
    Passing(Failure, Option<Duration>),
    Lasting(Failure),
}

fn cut(reason: &dyn std::fmt::Display) -> Trouble {
    Trouble::Passing(Failure::new(format!("the reply broke off: {reason}")), None)
}

/// A reply that is too large. It is not retried, since that would cost as much again.
fn excess(what: &str) -> Trouble {
    let hint = "ask for less at once, and check that --base-url is a model's server";
    Trouble::Lasting(Failure::new(format!("the reply has more than {what}")).hint(hint))
}

fn too_large(limit: usize) -> Trouble {
    excess(&format!("{} MiB", limit >> 20))
}

fn body(
    response: Response,
    limit: usize,
) -> impl futures_util::Stream<Item = io::Result<bytes::Bytes>> + Unpin {
    let mut size = 0;
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(root_cause(&error)))?;
        size += chunk.len();
        (size <= limit)
            .then_some(chunk)
            .ok_or_else(|| io::ErrorKind::FileTooLarge.into())
    })
}

fn unread(error: &(dyn Error + 'static), limit: usize) -> Trouble {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    let kind = causes.find_map(|it| it.downcast_ref().map(io::Error::kind));
    match kind {
        Some(io::ErrorKind::FileTooLarge) => too_large(limit),
        _ => cut(&error),
    }
}

pub async fn whole(response: Response) -> Result<Vec<u8>, Trouble> {
    let bytes = body(response, LARGEST_REPLY).map_ok(Vec::from).try_concat();
    bytes.await.map_err(|error| unread(&error, LARGEST_REPLY))
}

pub async fn read(
    response: Response,
    mask: &Mask,
    listener: &Listener<'_>,
) -> Result<Reply, Trouble> {
    let kind = response.headers().get(reqwest::header::CONTENT_TYPE);
    let is_stream = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let mut parts = Parts::default();
    if is_stream {
        let mut events = SseByteStream::new(body(response, LARGEST_STREAM));
        while let Some(event) = events.next().await {
            match event.map(|event| event.data.unwrap_or_default()) {
                Ok(data) if data.trim() == "[DONE]" => {
                    parts.finish.get_or_insert_default();
                    break;
                }
                Ok(data) if data.trim().is_empty() => {}
                Ok(data) => parts.add(&mask.text(data), listener)?,
                // Only the figures of usage can still be missing.
                Err(_) if parts.finish.is_some() => break,
                Err(error) => return Err(unread(&error, LARGEST_STREAM)),
            }
        }
    } else {
        // Some servers ignore `stream`.
        let text = mask.text(whole(response).await?);
        parts.add(&text, listener)?;
        parts.finish.get_or_insert_default();
    }
    parts.reply()
}

#[derive(Default)]
struct Parts {
    text: String,
    calls: Vec<(Option<u64>, ToolCall)>,
    usage: Usage,
    finish: Option<String>,
}

impl Parts {
    fn add(&mut self, json: &str, listener: &Listener<'_>) -> Result<(), Trouble> {
        if json.len() > LARGEST_REPLY {
            return Err(too_large(LARGEST_REPLY));
        }
        let chunk: Value = serde_json::from_str(json).map_err(|_| {
            let reason = format!(
                "the reply is no chat completion: {}",
                error_message(json.as_bytes())
            );
            Trouble::Lasting(Failure::new(reason).hint("check that --base-url ends in /v1"))
        })?;
        if !chunk["error"].is_null() {
            return Err(cut(&error_message(json.as_bytes())));
        }
        if let usage @ Value::Object(_) = &chunk["usage"] {
            let count = |value: &Value| value.as_u64().unwrap_or(0);
            self.usage.input_tokens = count(&usage["prompt_tokens"]);
            self.usage.cached_tokens = count(&usage["prompt_tokens_details"]["cached_tokens"]);
            self.usage.output_tokens = count(&usage["completion_tokens"]);
        }
        let choice = &chunk["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        let texts = ["content", "refusal"].map(|key| delta[key].as_str().unwrap_or_default());
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            self.text.push_str(text);
            listener(Piece::Text(text.to_owned()));
        }
        for part in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add_to_call(part);
            if self.calls.len() > MOST_CALLS {
                return Err(excess(&format!("{MOST_CALLS} tool calls")));
            }
        }
        let calls = self.calls.iter().map(|(_, call)| call.arguments.len());
        if self.text.len() + calls.sum::<usize>() > LARGEST_REPLY {
            return Err(too_large(LARGEST_REPLY));
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|it| !it.is_empty()) {
            self.finish = Some(reason.to_owned());
        }
        Ok(())
    }

    /// Adds a piece to its tool call. Some servers leave out the index, or give every call the
    /// same, so a new id is a new call.
    fn add_to_call(&mut self, part: &Value) {
        let index = part["index"].as_u64();
        let id = part["id"].as_str().unwrap_or_default();
        let is_it = |(at, call): &(_, ToolCall)| *at == index && (id.is_empty() || call.id == id);
        let position = self.calls.iter().rposition(is_it).unwrap_or_else(|| {
            self.calls.push((index, ToolCall::default()));
            self.calls.len() - 1
        });
        let (call, function) = (&mut self.calls[position].1, &part["function"]);
        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        if call.name.is_empty() {
            call.name = function["name"].as_str().unwrap_or_default().into();
        }
        match &function["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            parsed => call.arguments = parsed.to_string(),
        }
    }

    fn reply(self) -> Result<Reply, Trouble> {
        let lasting =
            |reason: &str, hint: &str| Err(Trouble::Lasting(Failure::new(reason).hint(hint)));
        match self.finish.as_deref() {
            None => return Err(cut(&"the server closed the connection")),
            Some("length") => {
                let hint = "ask for less at once, or lower plugins.budget.window";
                return lasting("the model ran out of room in the middle of its reply", hint);
            }
            Some("content_filter") => {
                return lasting(
                    "the server's filter withheld the reply",
                    "word the request differently",
                );
            }
            Some(_) if self.text.trim().is_empty() && self.calls.is_empty() => {
                return Err(cut(&"it is empty"));
            }
            Some(_) => {}
        }
        let mut calls: Vec<ToolCall> = Vec::new();
        for (_, mut call) in self.calls {
            if call.id.is_empty() || calls.iter().any(|earlier| earlier.id == call.id) {
                call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
            }
            calls.push(call);
        }
        Ok(Reply {
            text: self.text,
            calls,
            usage: Usage {
                requests: 1,
                ..self.usage
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assemble(deltas: &[Value], finish: &str) -> Result<Reply, Trouble> {
        let mut parts = Parts::default();
        let chunks = deltas
            .iter()
            .map(|delta| json!({"choices": [{"delta": delta}], "usage": null}));
        let usage = json!({"prompt_tokens": 9, "completion_tokens": 2,
                           "prompt_tokens_details": {"cached_tokens": 4}});
        let last = [
            json!({"choices": [{"delta": {}, "finish_reason": finish}]}),
            json!({"choices": [], "usage": usage}),
        ];
        for chunk in chunks.chain(last) {
            parts.add(&chunk.to_string(), &|_| {})?;
        }
        parts.reply()
    }

    fn calls(parts: &[Value]) -> Vec<String> {
        let deltas: Vec<_> = parts
            .iter()
            .map(|part| json!({"tool_calls": [part]}))
            .collect();
        let calls = assemble(&deltas, "tool_calls").unwrap().calls.into_iter();
        calls
            .map(|it| format!("{} {} {}", it.id, it.name, it.arguments))
            .collect()
    }

    #[test]
    fn interleaved_calls_are_put_together_by_index() {
        let parts = [
            json!({"index": 0, "id": "a", "function": {"name": "plan", "arguments": ""}}),
            json!({"index": 1, "id": "b", "function": {"name": "test", "arguments": "{\"y\""}}),
            json!({"index": 0, "function": {"arguments": "{\"x\":1}"}}),
            json!({"index": 1, "function": {"arguments": ":2}"}}),
        ];
        assert_eq!(calls(&parts), [r#"a plan {"x":1}"#, r#"b test {"y":2}"#]);
    }

    #[test]
    fn calls_with_no_index_are_told_apart_by_id() {
        let parts = [
            json!({"id": "a", "function": {"name": "plan", "arguments": {"x": 1}}}),
            json!({"id": "b", "function": {"name": "test", "arguments": "{}"}}),
        ];
        assert_eq!(calls(&parts), [r#"a plan {"x":1}"#, "b test {}"]);
    }

    async fn received(kind: &str, body: String) -> Result<Reply, Trouble> {
        let response = hyper::Response::builder().header("content-type", kind);
        read(
            response.body(body).unwrap().into(),
            &Mask::default(),
            &|_| {},
        )
        .await
    }

    #[tokio::test]
    async fn a_reply_beyond_a_limit_is_refused_for_good() {
        let (stream, whole) = ("text/event-stream", "application/json");
        let event = |delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
        let mebibyte = "x".repeat(1 << 20);
        let text = event(json!({"content": mebibyte}));
        let arguments = event(json!({"tool_calls": [{"function": {"arguments": mebibyte}}]}));
        let call = |index| event(json!({"tool_calls": [{"index": index}]}));
        let calls = |count| (0..count).map(call).collect::<String>();

        let most = [text.repeat(4), calls(MOST_CALLS), "data: [DONE]\n\n".into()];
        let reply = received(stream, most.concat()).await.unwrap();
        assert_eq!((reply.text.len(), reply.calls.len()), (4 << 20, 128));
        for (kind, body, reason) in [
            (stream, text.repeat(2) + &arguments.repeat(3), "than 4 MiB"),
            (
                stream,
                format!("data: {}\n\n", mebibyte.repeat(5)),
                "than 4 MiB",
            ),
            (stream, format!(":{mebibyte}\n").repeat(64), "than 64 MiB"),
            (stream, calls(MOST_CALLS + 1), "than 128 tool calls"),
            (whole, mebibyte.repeat(5), "than 4 MiB"),
            (
                whole,
                "[".repeat(9999) + &"]".repeat(9999),
                "no chat completion",
            ),
        ] {
            let Err(Trouble::Lasting(failure)) = received(kind, body).await else {
                panic!("not refused for good: {reason}");
            };
            assert!(failure.message.contains(reason), "{}", failure.message);
        }
    }

    #[test]
    fn only_a_reply_that_was_finished_counts() {
        let deltas = [
            json!({"content": "a"}),
            json!({"content": null, "refusal": "b"}),
        ];
        let reply = assemble(&deltas, "stop").unwrap();
        assert_eq!((&*reply.text, reply.usage.cached_tokens), ("ab", 4));
        assert!(matches!(assemble(&deltas, ""), Err(Trouble::Passing(..))));
        assert!(matches!(assemble(&[], "stop"), Err(Trouble::Passing(..))));
        for reason in ["length", "content_filter"] {
            assert!(matches!(
                assemble(&deltas, reason),
                Err(Trouble::Lasting(_))
            ));
        }
    }
}

//! Reads a server's answer, streamed or whole, within limits.

use std::error::Error;
use std::io;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::parts::{LARGEST_REPLY, Parts};
use super::trouble::Trouble;
use super::{completions, responses};
use crate::harness::capability::Listener;
use crate::harness::event::Reply;
use crate::runner::Mask;
use crate::runner::broker::root_cause;
use crate::runner::broker::wire::{self, Tokens, WireApi};

/// The limit on a stream, which spends some hundred bytes on each token.
const LARGEST_STREAM: usize = 64 << 20;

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
        Some(io::ErrorKind::FileTooLarge) => Trouble::too_large(limit),
        _ => Trouble::broke_off(&error),
    }
}

pub async fn whole(response: Response) -> Result<Vec<u8>, Trouble> {
    let bytes = body(response, LARGEST_REPLY).map_ok(Vec::from).try_concat();
    bytes.await.map_err(|error| unread(&error, LARGEST_REPLY))
}

pub async fn read(
    api: WireApi,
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
                    if api == WireApi::Completions {
                        parts.finish.get_or_insert_default();
                    }
                    break;
                }
                Ok(data) if data.trim().is_empty() => {}
                Ok(data) => add(api, &mut parts, &mask.text(data), listener)?,
                // Only the figures of usage can still be missing.
                Err(_) if parts.finish.is_some() => break,
                Err(error) => return Err(unread(&error, LARGEST_STREAM)),
            }
            if api == WireApi::Responses && parts.finish.is_some() {
                break;
            }
        }
    } else {
        // Some servers ignore `stream`.
        let text = mask.text(whole(response).await?);
        add(api, &mut parts, &text, listener)?;
        let is_answer = |it: Value| it["choices"].is_array() || it["output"].is_array();
        if !serde_json::from_str::<Value>(&text).is_ok_and(is_answer) {
            return Err(not_a_models(&text));
        }
        parts.finish.get_or_insert_default();
    }
    parts.reply()
}

fn add(
    api: WireApi,
    parts: &mut Parts,
    json: &str,
    listener: &Listener<'_>,
) -> Result<(), Trouble> {
    if json.len() > LARGEST_REPLY {
        return Err(Trouble::too_large(LARGEST_REPLY));
    }
    let event: Value = serde_json::from_str(json).map_err(|_| not_a_models(json))?;
    if let Some(error) = wire::error_in(&event) {
        return Err(Trouble::in_reply(&error));
    }
    parts.tokens = Tokens::of(&event).unwrap_or(parts.tokens);
    match api {
        WireApi::Responses => responses::add(parts, &event, listener),
        _ => completions::add(parts, &event, listener),
    }
    parts.check_size()
}

fn not_a_models(reply: &str) -> Trouble {
    let start = wire::error_message(reply.as_bytes());
    let reason = format!("the reply is not a model's: {start}");
    Trouble::lasting(reason, "check that --base-url ends in /v1")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::parts::MOST_CALLS;
    use super::*;
    use crate::harness::capability::Piece;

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
            add(
                WireApi::Completions,
                &mut parts,
                &chunk.to_string(),
                &|_| {},
            )?;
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
            WireApi::Completions,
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
            (whole, "[".repeat(9999) + &"]".repeat(9999), "not a model's"),
            (whole, r#"{"status": "up"}"#.to_owned(), "not a model's"),
        ] {
            let Err(Trouble::Lasting(failure)) = received(kind, body).await else {
                panic!("not refused for good: {reason}");
            };
            assert!(failure.message.contains(reason), "{}", failure.message);
        }
    }

    #[test]
    fn content_may_be_a_list_of_parts() {
        let parts = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "a"}]);
        let deltas = [json!({"content": parts}), json!({"content": "b"})];
        assert_eq!(assemble(&deltas, "stop").unwrap().text, "ab");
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

    /// Reads events of the Responses API, and also gives the text that was shown on the way.
    async fn respond(events: &[Value]) -> (Result<Reply, Trouble>, String) {
        let events: Vec<_> = events.iter().map(|it| format!("data: {it}\n\n")).collect();
        let response = hyper::Response::builder().header("content-type", "text/event-stream");
        let response = response.body(events.concat()).unwrap().into();
        let shown = std::sync::Mutex::new(String::new());
        let listener = |piece: Piece| {
            if let Piece::Text(text) = piece {
                shown.lock().unwrap().extend([text.as_str(), "|"]);
            }
        };
        let reply = read(WireApi::Responses, response, &Mask::default(), &listener).await;
        (reply, shown.into_inner().unwrap())
    }

    #[tokio::test]
    async fn a_response_is_shown_as_it_comes_and_keeps_the_reasoning_that_can_go_back() {
        let delta = |text| json!({"type": "response.output_text.delta", "delta": text});
        let done = |item| json!({"type": "response.output_item.done", "item": item});
        let usage = json!({"input_tokens": 9, "output_tokens": 2,
                           "input_tokens_details": {"cached_tokens": 4}});
        let end = json!({"type": "response.completed",
                         "response": {"error": null, "output": [], "usage": usage}});
        for (encrypted, kept) in [(json!("sealed"), 3), (Value::Null, 0)] {
            let events = [
                done(json!({"type": "reasoning", "id": "rs", "encrypted_content": encrypted})),
                delta("a"),
                delta("b"),
                done(json!({"type": "message", "content": [{"text": "ab"}]})),
                done(
                    json!({"type": "function_call", "call_id": "c", "name": "plan",
                            "arguments": "{}"}),
                ),
                end.clone(),
            ];
            let (reply, shown) = respond(&events).await;
            let reply = reply.unwrap();
            assert_eq!((&*reply.text, &*shown), ("ab", "a|b|"));
            assert_eq!((&*reply.calls[0].id, &*reply.calls[0].name), ("c", "plan"));
            assert_eq!(reply.reasoning.items.len(), kept);
            assert_eq!(
                (reply.usage.input_tokens, reply.usage.cached_tokens),
                (9, 4)
            );
            let unfinished = respond(&events[..5]).await.0;
            assert!(matches!(unfinished, Err(Trouble::Passing(..))));
        }
    }

    #[tokio::test]
    async fn a_response_that_fails_is_tried_again_only_if_that_can_help() {
        let failed =
            |code| json!({"type": "response.failed", "response": {"error": {"code": code}}});
        let incomplete = |reason| {
            json!({"type": "response.incomplete",
                   "response": {"incomplete_details": {"reason": reason}}})
        };
        let error = json!({"type": "error", "code": "context_length_exceeded", "message": "no"});
        for (event, words) in [
            (error, "the prompt is too long for the model: no"),
            (failed("context_length_exceeded"), "too long"),
            (failed("insufficient_quota"), "no credit"),
            (incomplete("max_output_tokens"), "out of room"),
            (incomplete("content_filter"), "filter"),
        ] {
            let Err(Trouble::Lasting(failure)) = respond(&[event]).await.0 else {
                panic!("not refused for good: {words}");
            };
            assert!(failure.to_string().contains(words), "{failure}");
        }
        let passing = respond(&[failed("server_error")]).await.0;
        assert!(matches!(passing, Err(Trouble::Passing(..))));
    }
}

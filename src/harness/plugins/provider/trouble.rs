//! Why a request got no reply, what the user can do about it, and whether to try again.

use std::time::Duration;

use reqwest::StatusCode;

use crate::harness::tool::Failure;
use crate::runner::broker::wire::{self, LARGER_CONTEXT, error_message};

const NO_CREDIT: &str = "the account has no credit left";

#[derive(Debug)]
pub enum Trouble {
    /// Worth another try, perhaps after a time that the server named.
    Passing(Failure, Option<Duration>),
    /// The server found fault with the request, in these words. It may take one of another form.
    Misfit(Failure, String),
    Lasting(Failure),
}

impl Trouble {
    pub fn lasting(reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Lasting(Failure::new(reason).hint(hint))
    }

    pub fn broke_off(reason: &dyn std::fmt::Display) -> Self {
        Self::Passing(Failure::new(format!("the reply broke off: {reason}")), None)
    }

    /// A reply that is too large. It is not retried, since that would cost as much again.
    pub fn excess(what: &str) -> Self {
        let hint = "ask for less at once, and check that --base-url is a model's server";
        Self::lasting(format!("the reply has more than {what}"), hint)
    }

    pub fn too_large(limit: usize) -> Self {
        Self::excess(&format!("{} MiB", limit >> 20))
    }

    /// An error that came in place of a reply, or in the middle of one.
    pub fn in_reply(body: &str) -> Self {
        let message = error_message(body.as_bytes());
        let failure = Failure::new(format!("the server gave up: {message}"));
        if wire::is_too_long(body) {
            too_long(&message, body)
        } else if body.contains("insufficient_quota") {
            Self::Lasting(failure.hint(NO_CREDIT))
        } else if body.contains("invalid_request") || body.contains("invalid_prompt") {
            Self::Misfit(failure, body.to_owned())
        } else {
            Self::broke_off(&message)
        }
    }
}

/// An answer with another status than success. Its `body` is free of the key.
pub struct Refusal {
    pub server: String,
    pub status: StatusCode,
    pub body: String,
    pub wait: Option<Duration>,
    pub had_key: bool,
}

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Self {
        let Refusal { status, body, .. } = refusal;
        let message = error_message(body.as_bytes());
        let reason = format!("{} answered {status}: {message}", refusal.server);
        let hint = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if !refusal.had_key => {
                "no key was sent, since none was named for this server; \
                 name its variable with --api-key-env"
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "check the API key, and that it may use this model"
            }
            StatusCode::TOO_MANY_REQUESTS if body.contains("insufficient_quota") => NO_CREDIT,
            StatusCode::PAYLOAD_TOO_LARGE => return too_long(&reason, &body),
            _ if wire::is_too_long(&body) => return too_long(&reason, &body),
            _ if body.contains("--jinja") => "start llama-server with --jinja, which tools need",
            _ if status.is_redirection() => {
                "a key follows no redirect; give the final address as --base-url"
            }
            _ if status.is_server_error() || [408, 409, 429].contains(&status.as_u16()) => {
                return Self::Passing(Failure::new(reason).hint("try again later"), refusal.wait);
            }
            _ => {
                let hint = advice(status, &body).map(Into::into);
                let message = reason;
                return Self::Misfit(Failure { message, hint }, body);
            }
        };
        Self::lasting(reason, hint)
    }
}

/// Whether a refusal sends the client to the Responses API.
pub fn names_responses(body: &str) -> bool {
    let body = body.to_lowercase();
    body.contains("v1/responses") || body.contains("responses api")
}

fn advice(status: StatusCode, body: &str) -> Option<&'static str> {
    if status == StatusCode::NOT_FOUND || status == StatusCode::METHOD_NOT_ALLOWED {
        Some("check --model and --wire-api, and that --base-url ends in /v1")
    } else if names_responses(body) {
        Some("set --wire-api to responses")
    } else if body.contains("does not support tools") {
        Some("choose a model that can call tools, with --model")
    } else {
        None
    }
}

fn too_long(reason: &str, body: &str) -> Trouble {
    let reason = format!("the prompt is too long for the model: {reason}");
    Trouble::lasting(reason, make_room(wire::window_in(body)))
}

/// What to do when a conversation is more than the model holds, which is `window` tokens if known.
pub fn make_room(window: Option<u64>) -> String {
    let window = window.map_or("what the model holds".into(), |it| it.to_string());
    format!("{LARGER_CONTEXT}, or set plugins.budget.window to {window}, with --patch")
}

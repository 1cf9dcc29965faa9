//! What went through the broker, and what it turned away.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hyper::{Response, StatusCode};

use super::{Body, Cut, refusal};

const MAX_REFUSED_HOSTS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Requests for a completion that were sent on, whatever the answer.
    pub requests: u64,
    /// The tokens, as the model's server reported them.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The hosts that were refused, each in the form that an allow-list takes.
    pub refused_hosts: BTreeSet<String>,
    /// The latest failure, unless the model has answered since. A cut prompt is not forgotten so.
    pub trouble: Option<Trouble>,
}

/// Why a request got no useful answer. The text is free of the key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("cannot reach {host}: {reason}")]
    Unreachable { host: String, reason: String },
    #[error("the model's server answered {status}: {message}")]
    Status { status: u16, message: String },
    #[error("the model's server gave up: {0}")]
    GaveUp(String),
    #[error("the prompt is too long for the model: {0}")]
    TooLong(String),
    #[error(transparent)]
    Cut(Cut),
    #[error("the model's server redirected to {0}")]
    Redirected(String),
    #[error("cannot use the answer of the model's server: {0}")]
    Unreadable(String),
    #[error("the limit of {0} model requests was reached")]
    TooManyRequests(u64),
    #[error("the budget of {0} tokens is used up")]
    NoTokens(u64),
    #[error("a request to the model was larger than {0} bytes")]
    TooLarge(usize),
    #[error("a request to the model was not plain JSON, so it could not be redacted")]
    Opaque,
}

/// The traffic so far, which all of a broker's connections add to.
#[derive(Clone, Default)]
pub(super) struct Meter(Arc<Mutex<Traffic>>);

impl Meter {
    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a request, unless that would pass the limit.
    pub fn admit(&self, limit: u64) -> Result<(), Trouble> {
        let mut traffic = self.traffic();
        if traffic.requests >= limit {
            return Err(Trouble::TooManyRequests(limit));
        }
        traffic.requests += 1;
        Ok(())
    }

    /// Notes that the model has answered.
    pub fn recover(&self) {
        let trouble = &mut self.traffic().trouble;
        trouble.take_if(|it| !matches!(it, Trouble::Cut(_)));
    }

    pub fn refuse(&self, host: String) {
        let mut traffic = self.traffic();
        if traffic.refused_hosts.len() < MAX_REFUSED_HOSTS {
            traffic.refused_hosts.insert(host);
        }
    }

    /// Records the trouble, and gives the job's answer.
    pub fn fail(&self, trouble: Trouble) -> Response<Body> {
        let status = match trouble {
            Trouble::Unreachable { .. } | Trouble::Status { .. } | Trouble::GaveUp(_) => {
                StatusCode::BAD_GATEWAY
            }
            // Clients retry a 429 or a 5xx for up to a minute, and these would fail again.
            Trouble::Redirected(_)
            | Trouble::TooLong(_)
            | Trouble::Cut(_)
            | Trouble::Unreadable(_)
            | Trouble::TooManyRequests(_)
            | Trouble::NoTokens(_)
            | Trouble::TooLarge(_)
            | Trouble::Opaque => StatusCode::BAD_REQUEST,
        };
        let answer = refusal(status, &trouble.to_string());
        self.traffic().trouble = Some(trouble);
        answer
    }
}

//! Requests to Podman's API, with either client: their errors, their log and their retries.

use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};

use crate::text;

const RACE_RETRIES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(50))
    .with_max_times(4);

/// Awaits a request, and writes it to the debug log with its result and its duration.
pub(super) async fn send_once<T, E: ApiError>(
    request: &str,
    subject: &str,
    answer: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let start = Instant::now();
    let answer = answer.await;
    let (status, result) = match &answer {
        Ok(_) => (None, "ok".into()),
        Err(error) => (error.status(), error.reason()),
    };
    tracing::debug!(request, subject, status, %result, took = ?start.elapsed(), "Podman API");
    answer
}

/// Sends a request that can be repeated. Podman fails one now and then, if it meets another
/// process's change to its storage half-way.
pub(super) async fn send<T, E: ApiError, F: Future<Output = Result<T, E>>>(
    request: &str,
    subject: &str,
    ask: impl Fn() -> F,
) -> Result<T, E> {
    let tries = (|| send_once(request, subject, ask())).retry(RACE_RETRIES);
    tries.when(|error| error.status() == Some(500)).await
}

/// What the errors of both clients can tell.
pub(super) trait ApiError {
    /// The HTTP status, if Podman answered.
    fn status(&self) -> Option<u16>;

    fn reason(&self) -> String;

    fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }
}

impl ApiError for podman_api::Error {
    fn status(&self) -> Option<u16> {
        match self {
            Self::Fault { code, .. } => Some(code.as_u16()),
            _ => None,
        }
    }

    fn reason(&self) -> String {
        match self {
            Self::Fault { message, .. } => text::plain(without_echo(message)),
            other => other.to_string(),
        }
    }
}

impl ApiError for bollard::errors::Error {
    fn status(&self) -> Option<u16> {
        match self {
            Self::DockerResponseServerError { status_code, .. } => Some(*status_code),
            _ => None,
        }
    }

    fn reason(&self) -> String {
        match self {
            Self::DockerResponseServerError { message, .. } => text::plain(message.trim()),
            other => other.to_string(),
        }
    }
}

/// A message with its cause said once. podman-api appends it even if the message ends with it.
fn without_echo(message: &str) -> &str {
    let splits = message.match_indices(": ");
    splits
        .map(|(at, _)| (&message[..at], &message[at + 2..]))
        .find(|(before, cause)| before.ends_with(cause))
        .map_or(message, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_said_once() {
        assert_eq!(without_echo("a: b: c: b: c"), "a: b: c");
        assert_eq!(without_echo("a: b"), "a: b");
    }
}

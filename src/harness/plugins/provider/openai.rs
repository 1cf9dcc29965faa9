//! Sends a view to an OpenAI-compatible server, and tries again where that can help.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::Choice;
use super::stream::{self, Trouble};
use crate::harness::capability::{Listener, Network, Piece, Provider};
use crate::harness::event::Reply;
use crate::harness::tool::Failure;
use crate::harness::view::Message;
use crate::harness::{Error, View};
use crate::runner::Mask;
use crate::runner::broker::{error_message, root_cause};

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// The longest pause before a retry. A server that asks for more is not waited for.
const LONGEST_WAIT: Duration = Duration::from_mins(2);

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    messages: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
}

pub struct OpenAi {
    client: reqwest::Client,
    url: Url,
    model: String,
    backoff: ExponentialBuilder,
    has_key: bool,
    mask: Mask,
}

impl OpenAi {
    pub(super) fn new(
        choice: &Choice,
        key: Option<SecretString>,
        network: &dyn Network,
    ) -> Result<Self, Error> {
        let url = choice.url().map_err(|reason| Error::new(reason, None))?;
        let (mask, has_key) = (Mask::new(&key), key.is_some());
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let mut value = HeaderValue::try_from(format!("Bearer {}", key.expose_secret()))
                .map_err(|_| Error::new("the API key holds a control character", None))?;
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
        let client = (network.client(&url)?.default_headers(headers))
            .read_timeout(Duration::from_secs(choice.timeout_seconds.get().into()))
            .build()
            .map_err(|error| {
                Error::new(format!("cannot set up HTTP: {}", root_cause(&error)), None)
            })?;
        Ok(Self {
            client,
            url,
            model: choice.model.clone(),
            backoff: ExponentialBuilder::new()
                .with_min_delay(FIRST_WAIT)
                .with_max_delay(LONGEST_WAIT)
                .with_max_times(choice.retries),
            has_key,
            mask,
        })
    }

    fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn attempt(&self, body: String, listener: &Listener<'_>) -> Result<Reply, Trouble> {
        let request = self.client.post(self.url.clone()).body(body);
        let sent = request
            .header(header::CONTENT_TYPE, "application/json")
            .send()
            .await;
        let response = sent.map_err(|error| {
            let reason = format!("cannot reach {}: {}", self.server(), root_cause(&error));
            Trouble::Passing(
                Failure::new(reason).hint("check --base-url, and any proxy"),
                None,
            )
        })?;
        if response.status().is_success() {
            stream::read(response, &self.mask, listener).await
        } else {
            Err(self.refusal(response).await)
        }
    }

    async fn refusal(&self, response: Response) -> Trouble {
        let (status, wait) = (
            response.status(),
            retry_after(response.headers(), Timestamp::now()),
        );
        let mut body = stream::whole(response).await.unwrap_or_default();
        // Before the message is cut short, which could leave a part of the key.
        self.mask.apply(&mut body);
        let says = |text: &str| memchr::memmem::find(&body, text.as_bytes()).is_some();
        let reason = format!(
            "{} answered {status}: {}",
            self.server(),
            error_message(&body)
        );
        let failure = Failure::new(reason);
        Trouble::Lasting(match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if !self.has_key => failure.hint(
                "no key was sent, since none was named for this server; \
                 name its variable with --api-key-env",
            ),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                failure.hint("check the API key, and that it may use this model")
            }
            StatusCode::NOT_FOUND => failure.hint("check --model, and that --base-url ends in /v1"),
            StatusCode::TOO_MANY_REQUESTS if says("insufficient_quota") => {
                failure.hint("the account has no credit left")
            }
            _ if says("context_length") || says("context length") || says("context size") => {
                failure.hint("set plugins.budget.window to what the model holds, with --patch")
            }
            _ if status.is_redirection() => {
                failure.hint("a key follows no redirect; give the final address as --base-url")
            }
            _ if status.is_server_error() || [408, 409, 429].contains(&status.as_u16()) => {
                return Trouble::Passing(failure.hint("try again later"), wait);
            }
            _ => failure,
        })
    }
}

impl Provider for OpenAi {
    fn describe(&self) -> String {
        format!("{} at {}", self.model, self.server())
    }

    fn reply<'a>(
        &'a self,
        view: &'a View,
        listener: &'a Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let body = serde_json::to_string(&Request {
                model: &self.model,
                stream: true,
                stream_options: json!({"include_usage": true}),
                messages: view.messages(),
                tools: view.tool_definitions(),
            });
            let body = body.map_err(|error| Failure::new(error.to_string()))?;
            let (mut waits, mut tries) = (self.backoff.build(), 0);
            loop {
                let (mut failure, asked) = match self.attempt(body.clone(), listener).await {
                    Ok(reply) => return Ok(reply),
                    Err(Trouble::Lasting(failure)) => return Err(failure),
                    Err(Trouble::Passing(failure, asked)) => (failure, asked),
                };
                tries += 1;
                if let Some(wait) = asked.filter(|wait| *wait > LONGEST_WAIT) {
                    return Err(failure.hint(format!("it asks you to wait {} s", wait.as_secs())));
                }
                let Some(wait) = waits.next().map(|usual| asked.unwrap_or(usual)) else {
                    if tries > 1 {
                        failure.message = format!("{} (tried {tries} times)", failure.message);
                    }
                    return Err(failure);
                };
                let reason = failure.message;
                tracing::debug!(tries, ?wait, %reason, "asking the model again");
                listener(Piece::Retry { reason, wait });
                tokio::time::sleep(wait).await;
            }
        })
    }
}

/// How long a server asks to be left alone, which it says in milliseconds, in seconds, or as a
/// date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number =
        |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    (number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0))).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?);
        Some(
            date.ok()?
                .duration_since(now)
                .try_into()
                .unwrap_or_default(),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_each_of_its_forms() {
        let now = "2026-01-05T10:00:00Z".parse().unwrap();
        for (name, value, millis) in [
            ("retry-after", "7", Some(7000)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Mon, 05 Jan 2026 10:00:30 GMT", Some(30_000)),
            ("retry-after", "Mon, 05 Jan 2026 09:00:00 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "NaN", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(
                retry_after(&headers, now),
                millis.map(Duration::from_millis),
                "{value}"
            );
        }
    }
}

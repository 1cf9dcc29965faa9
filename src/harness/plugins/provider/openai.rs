//! Sends a view to an OpenAI-compatible server, and tries again where that can help.

use std::sync::Mutex;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use reqwest::Response;
use reqwest::header::{self, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::dialect::Dialect;
use super::trouble::{Refusal, Trouble, make_room};
use super::{Choice, stream};
use crate::harness::capability::{Listener, Network, Piece, Provider};
use crate::harness::event::{Reply, Usage};
use crate::harness::kernel::locked;
use crate::harness::tool::Failure;
use crate::harness::view::Recall;
use crate::harness::{Error, View};
use crate::runner::Mask;
use crate::runner::broker::wire::{Tokens, WireApi};
use crate::runner::broker::{Gauge, Prompt, root_cause};

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// The longest pause before a retry. A server that asks for more is not waited for.
const LONGEST_WAIT: Duration = Duration::from_mins(2);

pub struct OpenAi {
    client: reqwest::Client,
    /// The address below which both APIs lie.
    url: Url,
    model: String,
    /// The form of the last request that was answered.
    dialect: Mutex<Dialect>,
    gauge: Option<Mutex<Gauge>>,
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
        let mut url = choice.url().map_err(|reason| Error::new(reason, None))?;
        let dialect = Dialect {
            api: choice.wire_api.at(&url),
            may_switch: choice.wire_api == WireApi::Auto,
            recall: Recall::AsGiven,
        };
        let base = (url.path().trim_end_matches('/'))
            .trim_end_matches("/chat/completions")
            .trim_end_matches("/responses");
        url.set_path(&format!("{base}/"));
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
            dialect: Mutex::new(dialect),
            gauge: choice.notice_cuts.then(Mutex::default),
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

    async fn attempt(
        &self,
        dialect: Dialect,
        request: &Value,
        listener: &Listener<'_>,
    ) -> Result<Reply, Trouble> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{}", url.path(), dialect.path()));
        let request = self.client.post(url).body(request.to_string());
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
            stream::read(dialect.api, response, &self.mask, listener).await
        } else {
            Err(self.refusal(response).await.into())
        }
    }

    async fn refusal(&self, response: Response) -> Refusal {
        let (status, wait) = (
            response.status(),
            retry_after(response.headers(), Timestamp::now()),
        );
        let mut body = stream::whole(response).await.unwrap_or_default();
        // Before the message is cut short, which could leave a part of the key.
        self.mask.apply(&mut body);
        Refusal {
            server: self.server(),
            status,
            body: String::from_utf8_lossy(&body).into_owned(),
            wait,
            had_key: self.has_key,
        }
    }

    /// Refuses the reply to a prompt that the server cut: its model may not have seen the task.
    fn require_whole(&self, request: &Value, usage: Usage) -> Result<(), Failure> {
        let Some(gauge) = &self.gauge else {
            return Ok(());
        };
        let tokens = Tokens {
            input: usage.input_tokens,
            cached: usage.cached_tokens,
            output: usage.output_tokens,
        };
        let checked = locked(gauge).check(Prompt::of(request), tokens);
        checked.map_err(|cut| {
            let reason =
                format!("{cut}; the prompt is too long for its context, so the reply was not used");
            Failure::new(reason).hint(make_room(None))
        })
    }
}

impl Provider for OpenAi {
    fn describe(&self) -> String {
        format!("{} at {}", self.model, self.server())
    }

    fn api(&self) -> Option<WireApi> {
        Some(locked(&self.dialect).api)
    }

    fn reply<'a>(
        &'a self,
        view: &'a View,
        listener: &'a Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let mut dialect = *locked(&self.dialect);
            let (mut waits, mut tries) = (self.backoff.build(), 0);
            loop {
                let request = dialect.request(&self.model, view);
                let (mut failure, asked) = match self.attempt(dialect, &request, listener).await {
                    Ok(reply) => {
                        *locked(&self.dialect) = dialect;
                        return self.require_whole(&request, reply.usage).map(|()| reply);
                    }
                    Err(Trouble::Misfit(failure, refusal)) => {
                        // A form that makes no difference to this request is not worth a try.
                        let differs = |it: &Dialect| it.request(&self.model, view) != request;
                        dialect = dialect.after(&refusal).filter(differs).ok_or(failure)?;
                        tracing::debug!(?dialect, "asking the model in another form");
                        continue;
                    }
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

//! Carries octocrab's requests: through the site's proxy, to one server, within its rate limits.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{ACCEPT, HeaderMap};
use hyper::{Method, Request, Response, StatusCode};
use jiff::Timestamp;
use octocrab::OctoBody;
use reqwest::redirect::Policy;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Address, Error};
use crate::context::Context;
use crate::runner::broker::is_loopback;

const TRIES: u32 = 4;
const TIMEOUT: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Transport {
    client: reqwest::Client,
    address: Address,
    token: Option<SecretString>,
    context: Context,
}

impl Transport {
    pub fn new(
        address: &Address,
        token: Option<SecretString>,
        context: &Context,
    ) -> Result<Self, Error> {
        // A repository that was renamed redirects.
        let home = address.api.origin();
        let redirects = Policy::custom(move |attempt| {
            if attempt.url().origin() == home && attempt.previous().len() < 5 {
                attempt.follow()
            } else {
                attempt.stop()
            }
        });
        let mut client = reqwest::Client::builder()
            .user_agent(concat!("spack-agent/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .timeout(TIMEOUT);
        if is_loopback(&address.api) {
            client = client.no_proxy();
        }
        Ok(Self {
            client: client.build().map_err(Error::Unreachable)?,
            address: address.clone(),
            token,
            context: context.clone(),
        })
    }

    pub async fn send(self, request: Request<OctoBody>) -> Result<Response<Full<Bytes>>, Error> {
        let answer = self.with_retries(request);
        let carried = self.context.cancel.run_until_cancelled(answer);
        carried.await.ok_or(Error::Cancelled)?
    }

    async fn with_retries(
        &self,
        request: Request<OctoBody>,
    ) -> Result<Response<Full<Bytes>>, Error> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let url = self.url(&head.uri.to_string())?;
        // No query here is a mutation. Any other POST may have had its effect before it failed.
        let may_repeat = head.method != Method::POST || url == self.address.graphql;
        let mut tries = 1;
        loop {
            let mut request = (self.client.request(head.method.clone(), url.clone()))
                .headers(head.headers.clone())
                .header(ACCEPT, "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28")
                .body(body.clone());
            if let Some(token) = &self.token {
                request = request.bearer_auth(token.expose_secret());
            }
            let answer = request.send().await.map_err(Error::Unreachable)?;
            let (status, headers) = (answer.status(), answer.headers().clone());
            let body = answer.bytes().await.map_err(Error::Unreachable)?;

            tracing::debug!(method = %head.method, path = url.path(), %status, tries, "GitHub answered");

            let (why, wait) = match rate_limit(status, &headers, &body, tries, Timestamp::now()) {
                Some(wait) if wait > LONGEST_WAIT || tries == TRIES => {
                    return Err(Error::RateLimit(wait.as_secs().div_ceil(60)));
                }
                Some(wait) => ("GitHub's rate limit is reached".into(), wait),
                None if status.is_server_error() && may_repeat && tries < TRIES => {
                    let wait = Duration::from_secs(1 << (tries - 1));
                    (format!("GitHub answered {status}"), wait)
                }
                None => {
                    let mut response = Response::new(Full::new(body));
                    (*response.status_mut(), *response.headers_mut()) = (status, headers);
                    return Ok(response);
                }
            };
            let note = format!("{why}; trying again in {} s", wait.as_secs());
            self.context.progress.note(note);
            tokio::time::sleep(wait).await;
            tries += 1;
        }
    }

    /// The URL for a request of octocrab's: a route, or a whole URL that a `Link` header named.
    fn url(&self, target: &str) -> Result<Url, Error> {
        let api = &self.address.api;
        let whole = match target {
            "/graphql" => return Ok(self.address.graphql.clone()),
            route if route.starts_with('/') => {
                format!("{}{route}", api.as_str().trim_end_matches('/'))
            }
            url => url.to_owned(),
        };
        match Url::parse(&whole) {
            Ok(url) if url.origin() == api.origin() => Ok(url),
            _ => Err(Error::Elsewhere(whole)),
        }
    }
}

/// How long to wait, if this answer says that a rate limit is reached.
fn rate_limit(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    tries: u32,
    now: Timestamp,
) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    // GraphQL says so with a 200.
    let message = body["message"]
        .as_str()
        .or(body["errors"][0]["message"].as_str());
    let says_so = message.is_some_and(|it| it.to_lowercase().contains("rate limit"));
    let is_limited = match status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => says_so || headers.contains_key("retry-after"),
        _ => says_so,
    };
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_reset = reset.map(|at| at.saturating_sub(now.as_second().unsigned_abs()) + 1);
    let seconds = (number("retry-after").or(until_reset)).unwrap_or(60 << (tries - 1));
    is_limited.then(|| Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_waited_out_as_github_says() {
        let spent = [
            ("x-ratelimit-remaining", "0"),
            ("x-ratelimit-reset", "1030"),
        ];
        let primary = r#"{"message": "API rate limit exceeded"}"#;
        let graphql = r#"{"errors": [{"message": "API rate limit exceeded"}]}"#;
        let secondary = r#"{"message": "You have exceeded a secondary rate limit"}"#;
        for (status, headers, body, expected) in [
            (403, &spent[..], primary, Some(31)),
            (200, &spent, graphql, Some(31)),
            (200, &spent, "{}", None),
            (429, &[("retry-after", "7")], "", Some(7)),
            (403, &[], secondary, Some(120)),
            (403, &[], r#"{"message": "Resource not accessible"}"#, None),
        ] {
            let header =
                |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
            let headers: HeaderMap = headers.iter().map(header).collect();
            let (status, now) = (status.try_into().unwrap(), Timestamp::constant(1000, 0));
            let wait = rate_limit(status, &headers, body.as_bytes(), 2, now);
            assert_eq!(wait, expected.map(Duration::from_secs), "{status} {body}");
        }
    }
}

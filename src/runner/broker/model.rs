//! The reverse proxy to the model's server. It alone holds the key, and passes on no secret.

use std::error::Error as _;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::wire::{self, Tokens};
use super::{
    Allowance, Body, Error, Gauge, Mask, Meter, Prompt, Site, Trouble, refusal, secrets, whole,
};
use crate::text::Veil;

/// The requests that are passed on. A key also opens files, fine-tuning and accounts, so everything
/// else is refused.
const ROUTES: [(Method, &str); 4] = [
    (Method::POST, "chat/completions"),
    (Method::POST, "responses"),
    (Method::POST, "responses/compact"),
    (Method::GET, "models"),
];
/// The headers that are passed on. `accept-encoding` is left out, because a compressed answer could
/// hide the key.
const REQUEST_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];
const RESPONSE_HEADERS: [&str; 3] = ["content-type", "retry-after", "retry-after-ms"];
pub(super) const MAX_BODY: usize = 16 << 20;
/// The limit on a stream that is held back until its end, in which each token is an event.
const MAX_HELD: usize = 64 << 20;

/// An OpenAI-compatible server.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub base_url: Url,
    pub key: Option<SecretString>,
    pub max_requests: u64,
    pub allowance: Option<Allowance>,
}

pub(super) struct Model {
    endpoint: Endpoint,
    client: reqwest::Client,
    mask: Mask,
    veil: Mutex<Veil>,
    gauge: Arc<Mutex<Gauge>>,
    meter: Meter,
}

impl Model {
    pub fn new(endpoint: Endpoint, site: &Site, meter: Meter) -> Result<Self, Error> {
        let client = site.client_for(&endpoint.base_url)?;
        Ok(Self {
            client: client.build().map_err(Error::Client)?,
            mask: Mask::new(&endpoint.key),
            veil: Mutex::default(),
            gauge: Arc::default(),
            endpoint,
            meter,
        })
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let path = request.uri().path().strip_prefix("/v1/");
        let Some((_, route)) = ROUTES
            .into_iter()
            .find(|(method, route)| method == request.method() && Some(*route) == path)
        else {
            return refusal(StatusCode::NOT_FOUND, "only the model's paths are served");
        };
        let forwarded = self.forward(route, request).await;
        forwarded.unwrap_or_else(|trouble| self.meter.fail(trouble))
    }

    async fn forward(
        &self,
        route: &str,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Trouble> {
        let (head, body) = request.into_parts();
        let body = match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => Err(Trouble::TooLarge(MAX_BODY))?,
            Err(_) => return Ok(refusal(StatusCode::BAD_REQUEST, "the request broke off")),
        };
        let (body, veil, prompt) = self.veiled(body)?;
        let spends = head.method == Method::POST;
        if spends {
            if let Some(allowance) = self.endpoint.allowance.as_ref().filter(|it| it.is_spent()) {
                return Err(Trouble::NoTokens(allowance.most));
            }
            self.meter.admit(self.endpoint.max_requests)?;
        }
        let mut url = self.endpoint.base_url.clone();
        url.set_path(&format!("{}/{route}", url.path().trim_end_matches('/')));
        let mut request = (self.client.request(head.method, url))
            .headers(self.pick(&head.headers, &REQUEST_HEADERS))
            .body(body);
        if let Some(key) = &self.endpoint.key {
            request = request.bearer_auth(key.expose_secret());
        }
        let response = request.send().await.map_err(|e| self.unreachable(&e))?;
        tracing::debug!(route, status = %response.status(), "the model's server answered");
        self.relay(response, spends.then_some(prompt), veil).await
    }

    /// A request's body without its secrets, all that the model may have seen a mark for, and the
    /// size of its prompt.
    fn veiled(&self, mut body: Bytes) -> Result<(Bytes, Veil, Prompt), Trouble> {
        let mut veil = self.veil.lock().unwrap_or_else(PoisonError::into_inner);
        let mut prompt = Prompt::default();
        if !body.is_empty() {
            let mut request: Value = serde_json::from_slice(&body).map_err(|_| Trouble::Opaque)?;
            if secrets::hide(&mut request, &mut veil) {
                body = request.to_string().into();
            }
            prompt = Prompt::of(&request);
        }
        Ok((body, veil.clone(), prompt))
    }

    /// Passes an answer on. `prompt` is that of a request which spends tokens.
    async fn relay(
        &self,
        upstream: reqwest::Response,
        prompt: Option<Prompt>,
        veil: Veil,
    ) -> Result<Response<Body>, Trouble> {
        let status = upstream.status();
        let header = |name| {
            let value = upstream.headers().get(name).map(HeaderValue::as_bytes);
            self.mask.text(value.unwrap_or_default())
        };
        if status.is_redirection() {
            return Err(Trouble::Redirected(header(header::LOCATION)));
        }
        if !matches!(header(header::CONTENT_ENCODING).as_str(), "" | "identity") {
            return Err(Trouble::Unreadable("it is compressed".into()));
        }
        let is_stream = header(header::CONTENT_TYPE).starts_with("text/event-stream");
        let headers = self.pick(upstream.headers(), &RESPONSE_HEADERS);
        // Many servers have no list of models, and agents manage without one.
        let spends = prompt.is_some();
        if spends && status.is_success() {
            self.meter.recover();
        }
        let mut answer = Answer {
            upstream,
            by_line: is_stream && status.is_success(),
            pending: Vec::new(),
            counted: Tokens::default(),
            is_completion: spends && status.is_success(),
            prompt,
            gauge: Arc::clone(&self.gauge),
            mask: self.mask.clone(),
            veil,
            meter: self.meter.clone(),
            allowance: self.endpoint.allowance.clone(),
        };
        let body = if answer.by_line {
            let frames = stream::try_unfold(answer, |mut answer| async {
                let part = answer.next().await.map_err(|trouble| {
                    answer.meter.traffic().trouble = Some(trouble.clone());
                    io::Error::other(trouble)
                })?;
                Ok(part.map(|part| (Frame::data(part), answer)))
            });
            StreamBody::new(frames).boxed_unsync()
        } else {
            let bytes = answer.next().await?.unwrap_or_default();
            if spends && !status.is_success() {
                let status = status.as_u16();
                let refused = |message| Trouble::Status { status, message };
                self.meter.traffic().trouble = Some(trouble_in(&self.mask.text(&*bytes), refused));
            }
            whole(bytes)
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok(response)
    }

    fn pick(&self, headers: &HeaderMap, names: &[&str]) -> HeaderMap {
        headers
            .iter()
            .filter(|(name, _)| names.contains(&name.as_str()))
            .filter(|(_, value)| !self.mask.apply(&mut value.as_bytes().to_vec()))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    fn unreachable(&self, error: &reqwest::Error) -> Trouble {
        Trouble::Unreachable {
            host: self.endpoint.base_url.origin().ascii_serialization(),
            reason: self.mask.text(root_cause(error)),
        }
    }
}

/// The server's answer, in parts that cannot split the key: whole lines, or all of it.
struct Answer {
    upstream: reqwest::Response,
    by_line: bool,
    pending: Vec<u8>,
    /// The tokens counted so far. Some servers repeat a running total in every event.
    counted: Tokens,
    /// Whether the server took a request for a completion.
    is_completion: bool,
    /// What is being answered, until the server's count of it has been checked.
    prompt: Option<Prompt>,
    gauge: Arc<Mutex<Gauge>>,
    mask: Mask,
    veil: Veil,
    meter: Meter,
    allowance: Option<Allowance>,
}

impl Answer {
    /// The next part, for the agent. An answer that may hold marks comes in one part.
    async fn next(&mut self) -> Result<Option<Bytes>, Trouble> {
        if self.veil.is_empty() {
            return self.next_as_sent().await;
        }
        let mut whole = Vec::new();
        while let Some(part) = self.next_as_sent().await? {
            whole.extend(part);
            if whole.len() > MAX_HELD {
                let reason = format!("it is larger than {MAX_HELD} bytes");
                return Err(Trouble::Unreadable(reason));
            }
        }
        let restored = if self.by_line {
            secrets::restore_stream(&whole, &self.veil)
        } else {
            secrets::restore(&whole, &self.veil)
        };
        Ok((!restored.is_empty()).then(|| restored.into()))
    }

    async fn next_as_sent(&mut self) -> Result<Option<Bytes>, Trouble> {
        let mut part = loop {
            let chunk = self.upstream.chunk().await;
            let Some(chunk) = chunk.map_err(|e| Trouble::Unreadable(root_cause(&e)))? else {
                break std::mem::take(&mut self.pending);
            };
            let start = self.pending.len();
            self.pending.extend_from_slice(&chunk);
            if let Some(end) = memchr::memrchr(b'\n', &chunk).filter(|_| self.by_line) {
                break self.pending.drain(..=start + end).collect();
            }
            if self.pending.len() > MAX_BODY {
                let reason = format!("it is larger than {MAX_BODY} bytes");
                return Err(Trouble::Unreadable(reason));
            }
        };
        if self.by_line {
            let lines = part.split(|byte| *byte == b'\n');
            for event in lines.filter_map(|line| line.strip_prefix(b"data:")) {
                self.read(event);
            }
        } else {
            self.read(&part);
        }
        self.mask.apply(&mut part);
        Ok((!part.is_empty()).then(|| part.into()))
    }

    /// Notes the tokens or the error in an event, or in a whole answer.
    fn read(&mut self, json: &[u8]) {
        let event: Value = serde_json::from_slice(json).unwrap_or_default();
        if let Some(error) = wire::error_in(&event).filter(|_| self.is_completion) {
            let trouble = trouble_in(&self.mask.text(error), Trouble::GaveUp);
            self.meter.traffic().trouble = Some(trouble);
        }
        let Some(tokens) = Tokens::of(&event) else {
            return;
        };
        let mut traffic = self.meter.traffic();
        let raise = |sum: &mut u64, counted: &mut u64, reported: u64| {
            let more = reported.saturating_sub(*counted);
            *counted += more;
            *sum = sum.saturating_add(more);
            self.allowance.iter().for_each(|it| it.charge(more));
        };
        raise(
            &mut traffic.input_tokens,
            &mut self.counted.input,
            tokens.input,
        );
        raise(
            &mut traffic.output_tokens,
            &mut self.counted.output,
            tokens.output,
        );
        if let Some(prompt) = self.prompt.take_if(|_| tokens.input > 0) {
            let mut gauge = self.gauge.lock().unwrap_or_else(PoisonError::into_inner);
            if let Err(cut) = gauge.check(prompt, tokens) {
                traffic.trouble = Some(Trouble::Cut(cut));
            }
        }
    }
}

/// The trouble that a server's error stands for: a prompt that is too long, or else `other`.
fn trouble_in(error: &str, other: impl FnOnce(String) -> Trouble) -> Trouble {
    let message = wire::error_message(error.as_bytes());
    if wire::is_too_long(error) {
        return Trouble::TooLong(message);
    }
    other(message)
}

/// The innermost cause of an error. The outer layers say only that a request failed.
pub fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}

//! The only way out for a job with no network: its model, and tunnels to allowed hosts.
//!
//! A container reaches the broker through a mounted unix socket and `forward.py`. The host backend
//! isolates nothing, so there the broker is a loopback port that only keeps the key and the count.

mod allowance;
mod gauge;
mod hosts;
mod model;
mod secrets;
mod site;
#[cfg(test)]
mod tests;
mod traffic;
mod tunnel;
pub mod wire;

use std::convert::Infallible;
use std::fs::Permissions;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioIo, TokioTimer};
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::net::{TcpSocket, UnixListener};
use tokio_util::net::Listener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Access, Job, Mask, Mount, Network};
pub use allowance::Allowance;
pub use gauge::{Cut, Gauge, Prompt};
use model::Model;
pub use model::{Endpoint, root_cause};
pub use site::{Site, is_loopback};
use traffic::Meter;
pub use traffic::{Traffic, Trouble};

const FORWARDER: &str = include_str!("forward.py");
const DIR_IN_CONTAINER: &str = "/run/broker";
const BACKLOG: u32 = 1024;

type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot open a socket for the agent's connection to its model")]
    #[diagnostic(help("check that TMPDIR is a writable local directory, and that loopback is up"))]
    Listen(#[from] io::Error),
    #[error("cannot set up a client for the model's server")]
    #[diagnostic(help("check SSL_CERT_FILE and the proxy variables"))]
    Client(#[source] reqwest::Error),
}

/// What a job may reach.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub model: Option<Endpoint>,
    /// `NAME` or `*.DOMAIN`, with `:PORT` if the port is not 443.
    pub hosts: Vec<String>,
    /// The job gets a network of its own, and `hosts` means nothing. A container still gets no
    /// proxy's password: its HTTPS goes through the broker, which signs in for it.
    pub open: bool,
    pub site: Site,
}

/// Serves one job. Dropping it closes every connection.
pub struct Broker {
    shared: Arc<Shared>,
    policy: Policy,
    port: u16,
    /// Holds the socket and the forwarder. The host backend needs neither.
    dir: Option<TempDir>,
    /// Keeps the forwarder's port from other brokers, since a container may share the host's loopback.
    _reserved: Option<TcpSocket>,
}

struct Shared {
    model: Option<Model>,
    hosts: Vec<String>,
    /// Tunnels go to any host that the site's proxy serves.
    signs_in: bool,
    proxies: Matcher,
    pass: String,
    meter: Meter,
    closed: CancellationToken,
}

impl Broker {
    /// Starts to listen: on a socket below `private`, the runner's directory, or without one on
    /// loopback.
    pub fn start(policy: &Policy, private: Option<&Path>) -> Result<Self, Error> {
        let meter = Meter::default();
        let proxies = policy.site.matcher();
        let shared = Arc::new(Shared {
            model: (policy.model.clone())
                .map(|endpoint| Model::new(endpoint, &policy.site, meter.clone()))
                .transpose()?,
            hosts: match private {
                Some(_) => policy.hosts.clone(),
                // Every user of the machine can reach the port, and the job needs no tunnel.
                None => Vec::new(),
            },
            signs_in: policy.open && private.is_some() && policy.site.has_password(),
            proxies,
            pass: Uuid::new_v4().simple().to_string(),
            meter,
            closed: CancellationToken::new(),
        });
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let port = socket.local_addr()?.port();
        let (dir, reserved) = if let Some(private) = private {
            let dir = tempfile::Builder::new()
                .prefix("broker-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(private)?;
            std::fs::write(dir.path().join("forward.py"), FORWARDER)?;
            let listener = UnixListener::bind(dir.path().join("socket"))?;
            shared.spawn(Arc::clone(&shared).accept(listener));
            socket.set_reuseport(true)?;
            (Some(dir), Some(socket))
        } else {
            shared.spawn(Arc::clone(&shared).accept(socket.listen(BACKLOG)?));
            (None, None)
        };
        Ok(Self {
            shared,
            policy: policy.clone(),
            port,
            dir,
            _reserved: reserved,
        })
    }

    /// The model's base URL as the job sees it, and the job's stand-in for the key.
    ///
    /// The stand-in is random, and works only at this broker. Other users of the machine lack it.
    pub fn model(&self) -> Option<(String, SecretString)> {
        let url = format!("http://127.0.0.1:{}/v1", self.port);
        let pass = self.shared.pass.as_str();
        self.shared.model.as_ref().map(|_| (url, pass.into()))
    }

    /// Sets the job's network and its way out. Its `argv` must be final.
    pub fn connect(&self, job: &mut Job) {
        if let Some(dir) = &self.dir {
            let forwarder = [
                "python3".into(),
                "-I".into(),
                format!("{DIR_IN_CONTAINER}/forward.py"),
                self.port.to_string(),
                format!("{DIR_IN_CONTAINER}/socket"),
            ];
            job.argv.splice(..0, forwarder);
            let mount = Mount::path(dir.path(), DIR_IN_CONTAINER, Access::ReadOnly);
            job.mounts.push(mount);
        }
        let proxy = format!("http://127.0.0.1:{}", self.port);
        if self.policy.open || self.dir.is_none() {
            job.network = Network::Default;
            self.policy.site.bypass_for_loopback(job);
            if self.shared.signs_in {
                self.policy.site.withhold_password(job);
                if self.policy.site.serves_https() {
                    site::set_in_both_cases(job, "HTTPS_PROXY", &proxy);
                }
            }
        } else {
            job.network = Network::None;
            self.policy.site.share_authorities(job);
            site::set_in_both_cases(job, "HTTPS_PROXY", &proxy);
            site::set_in_both_cases(job, "NO_PROXY", "127.0.0.1");
        }
    }

    pub fn finish(self) -> Traffic {
        self.shared.meter.traffic().clone()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.shared.closed.cancel();
    }
}

impl Shared {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    async fn accept<L>(self: Arc<Self>, mut listener: L)
    where
        L: Listener<Io: Unpin + Send + 'static>,
    {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely: wait for a connection to close.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let shared = Arc::clone(&self);
            self.spawn(async move {
                let service = service_fn(|request| shared.answer(request));
                // A client that hangs up is no fault of the broker's.
                let _ = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades()
                    .await;
            });
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        if request.method() == Method::CONNECT {
            return Ok(tunnel::open(self, request).await);
        }
        Ok(match &self.model {
            Some(model) if self.has_pass(&request) => model.answer(request).await,
            Some(_) => refusal(StatusCode::UNAUTHORIZED, "this is not the job's key"),
            None => refusal(StatusCode::FORBIDDEN, "only HTTPS tunnels are served"),
        })
    }

    /// Whether a request has the job's stand-in key. Digests are compared, so that the time taken
    /// says nothing of it.
    fn has_pass(&self, request: &Request<Incoming>) -> bool {
        let expected = Sha256::digest(format!("Bearer {}", self.pass));
        let given = request.headers().get(AUTHORIZATION);
        given.is_some_and(|given| Sha256::digest(given) == expected)
    }
}

fn whole(bytes: impl Into<Bytes>) -> Body {
    let body = Full::new(bytes.into());
    body.map_err(|never| match never {}).boxed_unsync()
}

/// An error in OpenAI's form, which agents know how to show.
fn refusal(status: StatusCode, reason: &str) -> Response<Body> {
    tracing::debug!(%status, %reason, "the broker turns a request away");
    let error = serde_json::json!({"error": {"message": format!("spack-agent: {reason}")}});
    let mut response = Response::new(whole(error.to_string()));
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, json);
    response
}

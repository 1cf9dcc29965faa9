//! `CONNECT` tunnels to allowed hosts, directly or through the site's own proxy.

use std::io;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Body, Shared, Trouble, hosts, refusal, whole};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PROXY_ANSWER: usize = 16 * 1024;

pub(super) async fn open(shared: &Shared, request: Request<Incoming>) -> Response<Body> {
    let (Some(host), Some(port)) = (request.uri().host(), request.uri().port_u16()) else {
        return refusal(StatusCode::BAD_REQUEST, "CONNECT needs a host and a port");
    };
    let name = hosts::name(host, port);
    // Never one that the broker would dial itself, which could be on this machine's loopback.
    let is_relayed = shared.signs_in && proxy_for(&shared.proxies, host, port).is_some();
    if !is_relayed && !hosts::allows(&shared.hosts, host, port) {
        let answer = refusal(StatusCode::FORBIDDEN, &format!("{name} is not allowed"));
        shared.meter.refuse(name);
        return answer;
    }
    let dialled = tokio::time::timeout(CONNECT_TIMEOUT, dial(&shared.proxies, host, port)).await;
    let mut server = match dialled.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(server) => server,
        Err(error) => {
            return shared.meter.fail(Trouble::Unreachable {
                host: name,
                reason: error.to_string(),
            });
        }
    };
    tracing::debug!(host = name, is_relayed, "the broker opens a tunnel");
    shared.spawn(async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            // Either end hanging up is how a tunnel ends.
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    });
    Response::new(whole(""))
}

fn proxy_for(proxies: &Matcher, host: &str, port: u16) -> Option<Intercept> {
    proxies.intercept(&Uri::try_from(format!("https://{host}:{port}")).ok()?)
}

async fn dial(proxies: &Matcher, host: &str, port: u16) -> io::Result<TcpStream> {
    let target = format!("{host}:{port}");
    match proxy_for(proxies, host, port) {
        None => TcpStream::connect(target).await,
        Some(proxy) => through(&proxy, &target)
            .await
            .map_err(|error| io::Error::other(format!("the proxy {}: {error}", proxy.uri()))),
    }
}

async fn through(proxy: &Intercept, target: &str) -> io::Result<TcpStream> {
    let uri = proxy.uri();
    let (Some("http"), Some(host)) = (uri.scheme_str(), uri.host()) else {
        return Err(io::Error::other("only an http:// proxy can carry a tunnel"));
    };
    let mut stream = TcpStream::connect(format!("{host}:{}", uri.port_u16().unwrap_or(80))).await?;
    let mut head = format!("CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n").into_bytes();
    if let Some(credentials) = proxy.basic_auth() {
        head.extend([b"proxy-authorization: ", credentials.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    stream.write_all(&head).await?;

    // One byte at a time, because whatever follows the answer belongs to the tunnel.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") {
        if answer.len() == MAX_PROXY_ANSWER {
            return Err(io::Error::other("its answer is not HTTP"));
        }
        answer.push(stream.read_u8().await?);
    }
    let answer = String::from_utf8_lossy(&answer);
    let status = answer.split_whitespace().nth(1).unwrap_or_default();
    match status.parse::<StatusCode>() {
        Ok(status) if status.is_success() => Ok(stream),
        Ok(status) => Err(io::Error::other(format!("it answered {status}"))),
        Err(_) => Err(io::Error::other("its answer is not HTTP")),
    }
}

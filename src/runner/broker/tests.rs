//! The broker against raw loopback servers, so that every byte of an answer is the test's choice.

use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};

use super::*;
use crate::runner::Backend;

const KEY: &str = "made-up-key-0123456789";
const STREAM: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

async fn send(stream: &mut (impl AsyncWriteExt + Unpin), text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
}

fn site_with_proxy(url: &str) -> Site {
    Site::read(|name| (name == "all_proxy").then(|| url.to_owned()))
}

fn model_broker(base_url: &str, site: Site) -> Broker {
    let policy = Policy {
        model: Some(Endpoint {
            allowance: None,
            base_url: base_url.parse().unwrap(),
            key: Some(KEY.into()),
            max_requests: 2,
        }),
        site,
        ..Policy::default()
    };
    Broker::start(&policy, None).unwrap()
}

async fn model() -> (Broker, TcpListener) {
    let (server, address) = listen().await;
    let url = format!("http://{address}/api/v7/");
    (model_broker(&url, Site::default()), server)
}

fn request(broker: &Broker, method: Method, path: &str) -> reqwest::RequestBuilder {
    let (url, pass) = broker.model().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.request(method, format!("{url}/{path}"));
    request.bearer_auth(pass.expose_secret()).body("{}")
}

fn completion(broker: &Broker) -> reqwest::RequestBuilder {
    request(broker, Method::POST, "chat/completions")
}

/// Sends the request, and has the server give `answer`. Also returns what the server read.
async fn exchange(
    request: reqwest::RequestBuilder,
    server: &TcpListener,
    answer: &str,
) -> (reqwest::Response, String, TcpStream) {
    let serve = async {
        let (mut stream, _) = server.accept().await.unwrap();
        let seen = read_until(&mut stream, "{}").await;
        send(&mut stream, answer).await;
        (seen, stream)
    };
    let (response, (seen, stream)) = tokio::join!(request.send(), serve);
    (response.unwrap(), seen, stream)
}

fn answer(status: &str, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

#[tokio::test]
async fn the_server_gets_the_key_and_little_else() {
    let (broker, server) = model().await;
    let request = request(&broker, Method::POST, "responses?admin=1")
        .header("accept-encoding", "gzip")
        .header("openai-organization", "another");
    let body = "{\n\"usage\": {\"input_tokens\": 7, \"output_tokens\": 3}\n}";
    let (response, seen, _) = exchange(request, &server, &answer("200 OK", "", body)).await;

    assert!(
        seen.starts_with("POST /api/v7/responses HTTP/1.1"),
        "{seen}"
    );
    assert!(seen.contains(&format!("authorization: Bearer {KEY}\r\n")));
    assert!(!seen.contains("gzip") && !seen.contains("another"));
    assert_eq!(response.text().await.unwrap(), body);
    let expected = Traffic {
        requests: 1,
        input_tokens: 7,
        output_tokens: 3,
        ..Traffic::default()
    };
    assert_eq!(broker.finish(), expected);
}

#[tokio::test]
async fn events_arrive_before_the_end_and_a_split_key_is_masked() {
    let (broker, server) = model().await;
    let usage =
        |n| format!("data: {{\"usage\":{{\"prompt_tokens\":9,\"completion_tokens\":{n}}}}}\n");
    let (front, back) = KEY.split_at(5);
    let first = format!("{STREAM}{}data: {front}", usage(1));
    let (mut response, _, mut stream) = exchange(completion(&broker), &server, &first).await;

    assert_eq!(response.chunk().await.unwrap().unwrap(), usage(1));
    send(&mut stream, &format!("{back}\n{}end", usage(4))).await;
    drop(stream);
    let rest = format!("data: {}\n{}end", "*".repeat(KEY.len()), usage(4));
    assert_eq!(response.text().await.unwrap(), rest);
    let traffic = broker.finish();
    assert_eq!((traffic.input_tokens, traffic.output_tokens), (9, 4));
}

#[tokio::test]
async fn an_error_inside_a_stream_of_responses_is_remembered_without_the_key() {
    let stars = "*".repeat(KEY.len());
    for (code, expected) in [
        ("server_error", Trouble::GaveUp(stars.clone())),
        ("context_length_exceeded", Trouble::TooLong(stars.clone())),
    ] {
        let (broker, server) = model().await;
        let error = serde_json::json!({"code": code, "message": KEY});
        let event = serde_json::json!({"type": "response.failed", "response": {"error": error}});
        let request = request(&broker, Method::POST, "responses");
        let (response, ..) = exchange(request, &server, &format!("{STREAM}data: {event}\n")).await;
        assert!(response.text().await.unwrap().contains(&stars));
        assert_eq!(broker.finish().trouble, Some(expected));
    }
}

#[tokio::test]
async fn an_error_is_passed_on_and_remembered_without_the_key_until_a_success() {
    let (broker, server) = model().await;
    let headers = format!("retry-after: 3\r\nx-key: {KEY}\r\ncontent-type: text/{KEY}\r\n");
    let body = format!(r#"{{"error": {{"message": "slow down, {KEY}"}}}}"#);
    let refused = answer("429 Slow", &headers, &body);
    let (response, ..) = exchange(completion(&broker), &server, &refused).await;

    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["retry-after"], "3");
    assert!(!format!("{:?}", response.headers()).contains(KEY));
    assert!(!response.text().await.unwrap().contains(KEY));
    let expected = Trouble::Status {
        status: 429,
        message: format!("slow down, {}", "*".repeat(KEY.len())),
    };
    assert_eq!(broker.shared.meter.traffic().trouble, Some(expected));

    exchange(completion(&broker), &server, &answer("200 OK", "", "{}")).await;
    assert_eq!(broker.finish().trouble, None);
}

#[tokio::test]
async fn redirects_and_compressed_answers_are_not_passed_on() {
    let cases = [
        (
            answer("307 Moved", "location: /elsewhere\r\n", ""),
            Trouble::Redirected("/elsewhere".into()),
        ),
        (
            answer("200 OK", "content-encoding: gzip\r\n", "x"),
            Trouble::Unreadable("it is compressed".into()),
        ),
    ];
    for (answer, expected) in cases {
        let (broker, server) = model().await;
        let (response, ..) = exchange(completion(&broker), &server, &answer).await;
        assert_eq!(response.status(), 400);
        assert_eq!(broker.finish().trouble, Some(expected));
    }
}

#[tokio::test]
async fn other_paths_other_users_and_large_bodies_spend_nothing() {
    let (broker, _) = model().await;
    let (stranger, _) = model().await;
    let (url, _) = broker.model().unwrap();
    let (client, with_another_pass) = completion(&stranger).build_split();
    let mut with_another_pass = with_another_pass.unwrap();
    *with_another_pass.url_mut() = format!("{url}/chat/completions").parse().unwrap();
    let with_another_pass = reqwest::RequestBuilder::from_parts(client.clone(), with_another_pass);

    let cases = [
        (request(&broker, Method::POST, "files"), 404),
        (request(&broker, Method::POST, "responses/..%2ffiles"), 404),
        (request(&broker, Method::GET, "chat/completions"), 404),
        (client.post(format!("{url}/chat/completions")), 401),
        (with_another_pass, 401),
        (completion(&broker).body(&b"\x1f\x8b"[..]), 400),
        (completion(&broker).body(vec![0; model::MAX_BODY + 1]), 400),
    ];
    for (request, status) in cases {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    let traffic = broker.finish();
    assert_eq!(traffic.requests, 0);
    assert_eq!(traffic.trouble, Some(Trouble::TooLarge(model::MAX_BODY)));
}

#[tokio::test]
async fn requests_stop_at_the_limit() {
    let (broker, server) = model().await;
    for _ in 0..2 {
        exchange(completion(&broker), &server, &answer("200 OK", "", "{}")).await;
    }
    drop(server);
    assert_eq!(completion(&broker).send().await.unwrap().status(), 400);
    let traffic = broker.finish();
    assert_eq!(traffic.requests, 2);
    assert_eq!(traffic.trouble, Some(Trouble::TooManyRequests(2)));
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    // Bound but not listening, so that no other test can be given the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let broker = model_broker(&url, Site::default());

    assert_eq!(completion(&broker).send().await.unwrap().status(), 502);
    let trouble = broker.finish().trouble.unwrap().to_string();
    assert!(trouble.starts_with(&format!("cannot reach {url}: Connection refused")));
}

#[tokio::test]
async fn the_sites_proxy_carries_model_requests_except_to_loopback() {
    let (proxy, address) = listen().await;
    let site = site_with_proxy(&format!("http://ann:pw@{address}"));
    let ok = answer("200 OK", "", "{}");

    let broker = model_broker("http://model.invalid/v1", site.clone());
    let (_, seen, _) = exchange(completion(&broker), &proxy, &ok).await;
    assert!(seen.starts_with("POST http://model.invalid/v1/chat/completions "));
    assert!(
        seen.contains("proxy-authorization: Basic YW5uOnB3\r\n"),
        "{seen}"
    );

    drop(proxy);
    let (server, address) = listen().await;
    let broker = model_broker(&format!("http://{address}"), site);
    let (_, seen, _) = exchange(completion(&broker), &server, &ok).await;
    assert!(seen.starts_with("POST /chat/completions "));
}

fn tunnel_broker(host: &str, site: Site, backend: Backend) -> Broker {
    let policy = Policy {
        hosts: vec![host.into()],
        site,
        ..Policy::default()
    };
    let private = (backend == Backend::Podman).then_some(Path::new("/tmp"));
    Broker::start(&policy, private).unwrap()
}

async fn ask_for_tunnel(broker: &Broker, target: &str) -> UnixStream {
    let socket = broker.dir.as_ref().unwrap().path().join("socket");
    let mut client = UnixStream::connect(socket).await.unwrap();
    send(&mut client, &format!("CONNECT {target} HTTP/1.1\r\n\r\n")).await;
    client
}

async fn status(client: &mut (impl AsyncRead + Unpin)) -> String {
    read_until(client, "\r\n\r\n").await[9..12].to_owned()
}

#[tokio::test]
async fn only_allowed_hosts_get_a_tunnel_and_it_ends_with_the_broker() {
    let (server, allowed) = listen().await;
    let (_other_server, other) = listen().await;
    let broker = tunnel_broker(&allowed, Site::default(), Backend::Podman);

    assert_eq!(
        status(&mut ask_for_tunnel(&broker, &other).await).await,
        "403"
    );
    let mut client = ask_for_tunnel(&broker, &allowed).await;
    assert_eq!(status(&mut client).await, "200");
    let (mut stream, _) = server.accept().await.unwrap();
    send(&mut client, "ping.").await;
    assert_eq!(read_until(&mut stream, ".").await, "ping.");
    send(&mut stream, "pong.").await;
    assert_eq!(read_until(&mut client, ".").await, "pong.");

    let dir = broker.dir.as_ref().unwrap().path().to_owned();
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o77, 0);
    assert_eq!(broker.finish().refused_hosts, [other].into());
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    assert!(!dir.exists());
}

#[tokio::test]
async fn tunnels_go_through_the_sites_proxy() {
    let (proxy, address) = listen().await;
    let site = site_with_proxy(&format!("http://ann:pw@{address}"));
    let broker = tunnel_broker("*.allowed.invalid", site, Backend::Podman);

    let mut client = ask_for_tunnel(&broker, "a.allowed.invalid:443").await;
    let (mut stream, _) = proxy.accept().await.unwrap();
    let seen = read_until(&mut stream, "\r\n\r\n").await;
    assert!(seen.starts_with("CONNECT a.allowed.invalid:443 HTTP/1.1\r\n"));
    assert!(seen.contains("proxy-authorization: Basic YW5uOnB3\r\n"));
    send(&mut stream, "HTTP/1.1 200 OK\r\n\r\nearly.").await;
    assert_eq!(status(&mut client).await, "200");
    assert_eq!(read_until(&mut client, ".").await, "early.");

    let mut client = ask_for_tunnel(&broker, "b.allowed.invalid:443").await;
    let (mut stream, _) = proxy.accept().await.unwrap();
    send(&mut stream, "HTTP/1.1 407 Who\r\n\r\n").await;
    assert_eq!(status(&mut client).await, "502");
    assert_eq!(
        broker.finish().trouble.unwrap().to_string(),
        format!(
            "cannot reach b.allowed.invalid: the proxy http://{address}/: \
             it answered 407 Proxy Authentication Required"
        )
    );
}

#[tokio::test]
async fn the_host_backends_port_gives_no_tunnels() {
    let (_server, allowed) = listen().await;
    let broker = tunnel_broker(&allowed, Site::default(), Backend::Host);
    let mut client = TcpStream::connect(("127.0.0.1", broker.port))
        .await
        .unwrap();
    send(&mut client, &format!("CONNECT {allowed} HTTP/1.1\r\n\r\n")).await;
    assert_eq!(status(&mut client).await, "403");
}

#[tokio::test]
async fn forwarders_on_one_loopback_serve_their_own_broker_and_only_their_own_user() {
    // Asks for a tunnel as itself, and then as another user if it can become one.
    const CLIENT: &str = r#"
import os, socket
port = int(os.environ["HTTPS_PROXY"].rpartition(":")[2])
def ask():
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"CONNECT other.invalid:443 HTTP/1.1\r\n\r\n")
        try:
            print(client.recv(12).decode() or "refused")
        except ConnectionResetError:
            print("refused")
ask()
if os.geteuid() == 0:
    os.setuid(65534)
    ask()
"#;
    let is_root = nix::unistd::geteuid().is_root();
    let start = || tunnel_broker("allowed.invalid", Site::default(), Backend::Podman);
    let (broker, other) = (start(), start());
    assert_ne!(broker.port, other.port);

    let dir = broker.dir.as_ref().unwrap().path();
    let mut forwarder = tokio::process::Command::new("unshare");
    // The namespace ends the detached child, as a container does.
    forwarder.args((!is_root).then_some("--map-current-user"));
    forwarder.args(["--pid", "--fork", "python3", "-I"]);
    forwarder
        .arg(dir.join("forward.py"))
        .arg(broker.port.to_string());
    forwarder
        .arg(dir.join("socket"))
        .args(["python3", "-I", "-c", CLIENT]);
    forwarder.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", broker.port));
    let output = forwarder.output().await.unwrap();
    let expected = format!("HTTP/1.1 403\n{}", if is_root { "refused\n" } else { "" });
    assert_eq!(output.stdout, expected.as_bytes(), "{output:?}");
}

//! Clients that write down all that the MCP server and the dashboard's API answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::transcript::Transcript;
use crate::lab::{Running, wait_until};

/// Lists the tools, and makes each of `calls`, which are pairs of a name and its arguments.
pub fn mcp(log: &mut Transcript, mut command: Command, calls: &Value) {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.stderr(Stdio::null()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let calls = calls.as_array().unwrap().iter();
    let calls = calls.map(|it| ("tools/call", json!({"name": it[0], "arguments": it[1]})));
    let opening = [("initialize", hello), ("tools/list", json!({}))];
    for (id, (method, params)) in opening.into_iter().chain(calls).enumerate() {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        let reply: Value = replies.next().unwrap().unwrap().parse().unwrap();
        log.add(&format!("{method} {params}"), &format!("{reply:#}\n"));
        if id == 0 {
            let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            writeln!(input, "{ready}").unwrap();
        }
    }
    drop(input);
    assert!(server.wait().unwrap().success());
}

/// Gets the overview and each of its entries, with that entry's first graph and first log.
pub fn dashboard(log: &mut Transcript, program: impl Fn(&[&str]) -> Command) {
    let server = Running::start(program(&["serve", "--port=0", "--json"]));
    wait_until("the dashboard", || {
        assert!(!server.has_said("error:"), "{}", server.printed());
        server.has_said("Ctrl+C")
    });
    let started: Value = server.printed().parse().unwrap();
    let address = format!("127.0.0.1:{}", started["port"]);
    let token = started["token"].as_str().unwrap();
    let mut get = |path: &str| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let headers = format!("Host: {address}\r\nAuthorization: Bearer {token}\r\n");
        write!(stream, "GET /api/v1/{path} HTTP/1.0\r\n{headers}\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        let document = body.parse().unwrap_or_else(|_| json!(body));
        let status = head.lines().next().unwrap();
        log.add(&format!("GET {path}"), &format!("{status}\n{document:#}\n"));
        document
    };
    for entry in get("overview")["entries"].as_array().unwrap() {
        let path = entry["path"].as_str().unwrap();
        let document = get(path);
        if let Some(graph) = document["graphs"][0].as_str() {
            get(&format!("{path}/graphs/{graph}"));
        }
        let name = document["logs"].as_object().unwrap().keys().next();
        get(&format!("{path}/logs/{}", name.unwrap()));
    }
    get("verifications/absent");
}

//! A stand-in for a model: an OpenAI-compatible server on loopback that gives scripted replies.
//!
//! It streams on both wire APIs, and runs on plain threads so that synchronous tests can use it.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

/// What every successful reply is said to have cost.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 10;
pub const CREDITS: f64 = 0.5;

#[derive(Clone, Debug)]
pub enum Reply {
    /// A tool's name, and its arguments as text.
    Call(String, String),
    Text(String),
    /// A status, further header lines, and a body in place of the usual error.
    Status(u16, String, Option<String>),
    Hang,
    /// The beginning of a chat completion, whose end never comes.
    #[allow(dead_code, reason = "the library's tests include this file too")]
    Unfinished(String),
    /// Made from the request, as by a model that writes back what it has read.
    #[allow(dead_code, reason = "the library's tests include this file too")]
    From(fn(&Request) -> Reply),
}

impl Reply {
    /// Calls the agent's shell tool. The agent then asks for another reply.
    pub fn bash(command: impl Into<String>) -> Self {
        let arguments = json!({"command": command.into(), "description": "Scripted command"});
        Self::Call("bash".into(), arguments.to_string())
    }

    /// Ends the agent's turn.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// Fails one request, and echoes its key as careless servers do. Copilot tries a 401 three
    /// times; when this is the last reply, it answers every later request too.
    pub fn status(code: u16) -> Self {
        Self::Status(code, "content-type: application/json".into(), None)
    }

    /// Keeps the connection open until the client goes away.
    pub fn hang() -> Self {
        Self::Hang
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Request {
    /// The text of the user's messages, oldest first: one for each turn of the conversation.
    pub fn prompts(&self) -> Vec<String> {
        let messages = self.body.get("messages").or(self.body.get("input"));
        let messages = messages.and_then(Value::as_array).into_iter().flatten();
        messages
            .filter(|message| message["role"] == "user")
            .map(|message| match &message["content"] {
                Value::Array(parts) => parts.iter().filter_map(|p| p["text"].as_str()).collect(),
                content => content.as_str().unwrap_or_default().to_owned(),
            })
            .collect()
    }

    /// Why a strict server would refuse it. Other programs' requests are not ours to judge.
    fn fault(&self) -> Option<&'static str> {
        let client = self.headers.get("user-agent")?;
        let messages = self.body["messages"].as_array();
        let messages = messages.filter(|_| client.starts_with("spack-agent/"))?;
        let mut pairs = messages.iter().zip(messages.iter().skip(1));
        if pairs.any(|(one, next)| one["role"] == "tool" && next["role"] == "user") {
            return Some("unexpected role 'user' after role 'tool'");
        }
        let pattern = regex::Regex::new("^[a-zA-Z0-9_-]{1,64}$").expect("a valid pattern");
        let calls = messages.iter().filter_map(|it| it["tool_calls"].as_array());
        let mut names = calls
            .flatten()
            .map(|call| call["function"]["name"].as_str());
        let is_misnamed = names.any(|name| !pattern.is_match(name.unwrap_or_default()));
        is_misnamed.then_some("a function's name does not match the pattern")
    }
}

pub struct ScriptedModel {
    address: SocketAddr,
    script: Arc<Script>,
}

struct Script {
    replies: Mutex<VecDeque<Reply>>,
    requests: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

impl ScriptedModel {
    /// Requests beyond the last reply are recorded, and get a 400.
    pub fn start(replies: Vec<Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let model = Self {
            address: listener.local_addr().expect("a bound address"),
            script: Arc::new(Script {
                replies: Mutex::new(replies.into()),
                requests: Mutex::default(),
                stopped: AtomicBool::new(false),
            }),
        };
        let script = Arc::clone(&model.script);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if script.stopped.load(Ordering::SeqCst) {
                    break;
                }
                let script = Arc::clone(&script);
                thread::spawn(move || script.serve(&stream));
            }
        });
        model
    }

    /// The value for `agent.base_url`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script.requests.lock().expect("no panic").clone()
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        self.script.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread, so that it sees the flag.
        drop(TcpStream::connect(self.address));
    }
}

impl Script {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let request = read_request(stream)?;
        let (number, reply) = self.record(&request);
        let (item, message) = match reply {
            Reply::From(_) => panic!("a reply that is made from a request must be a final one"),
            Reply::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
            Reply::Unfinished(text) => {
                let chunk = json!({"choices": [{"index": 0, "delta": {"content": text}}]});
                let head = head(200, "content-type: text/event-stream");
                write!(stream, "{head}data: {chunk}\n\n")?;
                return io::copy(&mut stream, &mut io::sink()).map(drop);
            }
            Reply::Status(code, headers, body) => {
                let key = request.headers.get("authorization").map_or("", |key| key);
                let error = json!({"error": {"message": format!("scripted {code} for {key}")}});
                let body = body.unwrap_or_else(|| error.to_string());
                return write!(stream, "{}{body}", head(code, &headers));
            }
            Reply::Text(text) => (
                json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant",
                       "status": "completed",
                       "content": [{"type": "output_text", "text": text, "annotations": []}]}),
                json!({"role": "assistant", "content": text}),
            ),
            Reply::Call(name, arguments) => {
                let (name, arguments) = as_offered(&request, name, arguments);
                let id = format!("call_{number}");
                (
                    json!({"type": "function_call", "id": format!("fc_{number}"), "call_id": id,
                           "status": "completed", "name": name, "arguments": arguments}),
                    json!({"role": "assistant", "tool_calls": [{"index": 0, "id": id,
                           "type": "function",
                           "function": {"name": name, "arguments": arguments}}]}),
                )
            }
        };
        let events = if request.path.ends_with("/responses") {
            response_events(number, &request.body["model"], &item)
        } else {
            completion_chunks(number, &request.body["model"], &message)
        };
        write!(
            stream,
            "{}{events}",
            head(200, "content-type: text/event-stream")
        )
    }

    fn record(&self, request: &Request) -> (usize, Reply) {
        let mut requests = self.requests.lock().expect("no panic");
        let mut replies = self.replies.lock().expect("no panic");
        requests.push(request.clone());
        if let Some(fault) = request.fault() {
            let body = json!({"error": {"message": fault}}).to_string();
            let headers = "content-type: application/json".into();
            return (requests.len(), Reply::Status(400, headers, Some(body)));
        }
        let reply = match replies.pop_front().unwrap_or(Reply::status(400)) {
            Reply::From(make) => make(request),
            reply => reply,
        };
        if replies.is_empty() && matches!(reply, Reply::Status(..)) {
            replies.push_back(reply.clone());
        }
        (requests.len(), reply)
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut headers = BTreeMap::new();
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else {
            break;
        };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let length = headers.get("content-length").and_then(|n| n.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Request {
        path: first.split(' ').nth(1).unwrap_or_default().to_owned(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

fn head(status: u16, headers: &str) -> String {
    format!("HTTP/1.1 {status} Scripted\r\n{headers}\r\nconnection: close\r\n\r\n")
}

/// Copilot calls its shell `bash`, and Codex calls it `exec_command`.
fn as_offered(request: &Request, name: String, arguments: String) -> (String, String) {
    let mut tools = request.body["tools"].as_array().into_iter().flatten();
    if name == "bash" && tools.any(|tool| tool["name"] == "exec_command") {
        let given: Value = serde_json::from_str(&arguments).unwrap_or_default();
        (
            "exec_command".into(),
            json!({"cmd": given["command"]}).to_string(),
        )
    } else {
        (name, arguments)
    }
}

fn copilot_usage() -> Value {
    json!({"total_nano_aiu": 500_000_000, "token_details": []})
}

fn completion_chunks(number: usize, model: &Value, message: &Value) -> String {
    let calls_a_tool = message.get("tool_calls").is_some();
    let finish = if calls_a_tool { "tool_calls" } else { "stop" };
    let chunks = [
        json!({"choices": [{"index": 0, "delta": message}]}),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}),
        json!({"choices": [], "copilot_usage": copilot_usage(),
               "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS,
                         "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}}),
    ];
    let events = chunks.map(|mut chunk| {
        chunk["id"] = json!(format!("chatcmpl-{number}"));
        chunk["object"] = json!("chat.completion.chunk");
        chunk["created"] = json!(1);
        chunk["model"] = model.clone();
        format!("data: {chunk}\n\n")
    });
    events.concat() + "data: [DONE]\n\n"
}

fn response_events(number: usize, model: &Value, item: &Value) -> String {
    let response = |status: &str, output: Value| {
        json!({"id": format!("resp_{number}"), "object": "response", "created_at": 1,
               "model": model, "status": status, "output": output})
    };
    let mut completed = response("completed", json!([item]));
    completed["usage"] = json!({
        "input_tokens": INPUT_TOKENS, "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS});
    let events = [
        json!({"type": "response.created", "response": response("in_progress", json!([]))}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": completed,
               "copilot_usage": copilot_usage()}),
    ];
    let events = events.map(|event| {
        let name = event["type"].as_str().unwrap_or_default();
        format!("event: {name}\ndata: {event}\n\n")
    });
    events.concat()
}

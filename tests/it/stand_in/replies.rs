//! The scripted model's replies for the built-in agent.

use serde_json::{Value, json};

use super::model::Reply;

impl Reply {
    /// Calls a tool. The agent then asks for another reply.
    pub fn call(name: &str, arguments: impl Into<Value>) -> Self {
        Self::Call(name.into(), arguments.into().to_string())
    }

    /// A 429 that says when to come back.
    pub fn busy(seconds: &str) -> Self {
        Self::Status(429, format!("retry-after: {seconds}"), None)
    }

    /// A stream that ends after `text` and a whole call of `tool`, before it has finished.
    pub fn cut(text: &str, tool: &str) -> Self {
        let call = json!({"index": 0, "id": "cut", "function": {"name": tool, "arguments": "{}"}});
        let chunk = json!({"choices": [{"delta": {"content": text, "tool_calls": [call]}}]});
        Self::stream([chunk])
    }

    /// An answer that arrives one character at a time.
    pub fn spelled(text: &str) -> Self {
        let letters = (text.chars()).map(|it| json!({"choices": [{"delta": {"content": it}}]}));
        let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
        Self::stream(letters.chain([end]))
    }

    /// A 400 with this message.
    pub fn refusal(message: &str) -> Self {
        let body = json!({"error": {"message": message, "type": "invalid_request_error"}});
        let headers = "content-type: application/json".into();
        Self::Status(400, headers, Some(body.to_string()))
    }

    /// A stream of these events, of either API.
    pub fn stream(chunks: impl IntoIterator<Item = Value>) -> Self {
        let events = chunks.into_iter().map(|it| format!("data: {it}\n\n"));
        let headers = "content-type: text/event-stream".into();
        Self::Status(200, headers, Some(events.collect::<Vec<_>>().concat()))
    }
}

//! OpenAI's two APIs, and what the servers that speak them report: tokens, errors, and a prompt
//! that is too long. The broker and the built-in agent both read answers through this.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::text;

const LONGEST_MESSAGE: usize = 300;

/// What to do about a prompt that the server cannot hold.
pub const LARGER_CONTEXT: &str = "give the server a larger context (llama.cpp: --ctx-size, \
                                  Ollama: OLLAMA_CONTEXT_LENGTH, vLLM: --max-model-len)";

/// How servers word the refusal of a prompt that is too long.
static TOO_LONG: LazyLock<Regex> = LazyLock::new(|| {
    text::built_in(concat!(
        r"(?i)context[ _](length|size|window)|maximum model length|",
        r"(prompt|input) is too long|input token count .*exceeds",
    ))
});
/// The model's limit, in such a refusal.
static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    text::built_in(
        r"(?i)(?:context (?:length|size|window)|model length)(?: is| of)? \(?(\d+)|> (\d+) maximum",
    )
});

/// Which of OpenAI's two APIs is spoken to a server.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WireApi {
    /// Chosen by the server's address.
    #[default]
    Auto,
    Completions,
    Responses,
}

impl WireApi {
    /// The API for this server, which is never `Auto`.
    ///
    /// OpenAI's newer models take tools only on Responses. Elsewhere, Chat Completions is the API
    /// that every server has.
    #[must_use]
    pub fn at(self, url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let is_openai = host == "api.openai.com" || host.ends_with(".api.openai.com");
        let is_named = url.path().trim_end_matches('/').ends_with("/responses");
        match self {
            Self::Auto if is_openai || is_named => Self::Responses,
            Self::Auto => Self::Completions,
            chosen => chosen,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The tokens that a server reports for one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    /// The input tokens that came from a cache. Most servers count them in `input` too.
    pub cached: u64,
    pub output: u64,
}

impl Tokens {
    /// The figures in an answer or an event of either API, if it has any.
    pub fn of(event: &Value) -> Option<Self> {
        let usage = &event.get("response").unwrap_or(event)["usage"];
        let count = |places: &[&str]| {
            let counts = places.iter().filter_map(|it| usage.pointer(it)?.as_u64());
            counts.max().unwrap_or(0)
        };
        usage.is_object().then(|| Self {
            input: count(&["/prompt_tokens", "/input_tokens"]),
            cached: count(&[
                "/prompt_tokens_details/cached_tokens",
                "/input_tokens_details/cached_tokens",
                "/prompt_cache_hit_tokens",
                "/cache_read_input_tokens",
            ]),
            output: count(&["/completion_tokens", "/output_tokens"]),
        })
    }
}

/// The error that an answer with the status 200 holds, as the body of a refusal.
pub fn error_in(event: &Value) -> Option<String> {
    let event = event.get("response").unwrap_or(event);
    // A response also repeats its request, whose words are not the error's.
    match &event["error"] {
        Value::Null => (event["type"] == "error").then(|| event.to_string()),
        error => Some(json!({"error": error}).to_string()),
    }
}

/// What a server's refusal says, on one short line.
pub fn error_message(body: &[u8]) -> String {
    let value: Value = serde_json::from_slice(body).unwrap_or_default();
    let text = String::from_utf8_lossy(body);
    let fields = [
        &value["error"]["message"],
        &value["error"],
        &value["message"],
    ];
    let message = fields.into_iter().find_map(Value::as_str).unwrap_or(&text);
    match text::clip(message, LONGEST_MESSAGE) {
        line if line.is_empty() => "no reason given".into(),
        line => line,
    }
}

/// Whether a refusal says that the prompt is more than the model holds.
pub fn is_too_long(refusal: &str) -> bool {
    TOO_LONG.is_match(refusal)
}

/// How many tokens the model holds, if a refusal says so.
pub fn window_in(refusal: &str) -> Option<u64> {
    let found = WINDOW.captures(refusal)?;
    found.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_is_chosen_for_openai_and_a_choice_stands() {
        for (url, auto) in [
            ("https://api.openai.com/v1", WireApi::Responses),
            ("https://eu.api.openai.com/v1/", WireApi::Responses),
            ("http://localhost:8000/v1/responses", WireApi::Responses),
            ("http://localhost:8000/v1", WireApi::Completions),
            ("https://api.openai.com.example.org", WireApi::Completions),
        ] {
            let url = url.parse().unwrap();
            assert_eq!(WireApi::Auto.at(&url), auto, "{url}");
            for chosen in [WireApi::Completions, WireApi::Responses] {
                assert_eq!(chosen.at(&url), chosen);
            }
        }
    }

    #[test]
    fn each_servers_words_for_a_long_prompt_are_known() {
        for (refusal, window) in [
            (
                "request (6010 tokens) exceeds the available context size (4096 tokens)",
                Some(4096),
            ),
            ("maximum context length is 8192 tokens", Some(8192)),
            ("longer than the maximum model length of 2048.", Some(2048)),
            ("prompt is too long: 9 tokens > 8 maximum", Some(8)),
            ("Your input exceeds the context window of this model", None),
            (r#"{"code": "context_length_exceeded"}"#, None),
        ] {
            assert!(is_too_long(refusal), "{refusal}");
            assert_eq!(window_in(refusal), window, "{refusal}");
        }
        assert!(!is_too_long("too many tokens per minute"));
        let response =
            json!({"error": {"code": "busy"}, "instructions": "Mind the context window."});
        assert!(!is_too_long(
            &error_in(&json!({"response": response})).unwrap()
        ));
    }
}

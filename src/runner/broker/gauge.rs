//! Notices that a server has cut a prompt, from the number of tokens that it says it read.
//!
//! Ollama answers a prompt that is too long as if nothing were wrong. It first drops the oldest
//! messages, and then keeps as many tokens as its context holds, or half as many. No tokenizer is at
//! hand here, so the count is compared with the fewest tokens that the prompt can have had.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::wire::Tokens;

/// The smallest context that a server has by default. A lower count is taken for a cut only if it
/// has a context's very size, or has fallen, since some servers leave out what they had cached.
const USUAL_WINDOW: u64 = 2048;
const SMALLEST_WINDOW: u64 = 256;
/// The keys of the texts that every chat template shows the model.
const OF_A_MESSAGE: [&str; 4] = ["content", "text", "output", "arguments"];
const OF_A_TOOL: [&str; 2] = ["name", "description"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the model's server cut the prompt: it read {read} tokens, of at least {sent}")]
pub struct Cut {
    pub read: u64,
    pub sent: u64,
}

/// The size of one request of either API.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// A hash of what stands before the messages, and one of each message.
    hashes: Vec<u64>,
    messages: Size,
    /// The part of the messages that no server drops.
    system: Size,
    /// Some chat templates leave the tools out, so these are not among the messages.
    tools: Size,
    /// Whether it holds a model's reasoning, which servers count in some turns and not in others.
    has_reasoning: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Size {
    bytes: u64,
    /// A token never spans two words.
    words: u64,
}

impl Size {
    /// Adds the texts under `keys`, at any depth. `is_text` says that `value` stands under one.
    fn add(&mut self, value: &Value, keys: &[&str], is_text: bool) {
        match value {
            Value::String(text) if is_text => {
                let words = text.split(|it: char| !it.is_alphanumeric());
                self.words += words.map(|it| it.len().div_ceil(16) as u64).sum::<u64>();
                self.bytes += text.len() as u64;
            }
            Value::Array(items) => items.iter().for_each(|it| self.add(it, keys, is_text)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.add(field, keys, keys.contains(&key.as_str()));
                }
            }
            _ => {}
        }
    }

    fn fewest_tokens(self) -> u64 {
        self.words.min(self.bytes / 5)
    }
}

impl Prompt {
    pub fn of(request: &Value) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let opening = ["model", "tools", "instructions"].map(|key| &request[key]);
        let mut prompt = Self {
            hashes: vec![hasher.hash_one(opening)],
            ..Self::default()
        };
        prompt.tools.add(&request["tools"], &OF_A_TOOL, false);
        prompt.system.add(&request["instructions"], &[], true);
        prompt.messages = prompt.system;
        let input = request.get("messages").unwrap_or(&request["input"]);
        let messages = input.as_array().map(Vec::as_slice);
        for message in messages.unwrap_or(std::slice::from_ref(input)) {
            prompt.hashes.push(hasher.hash_one(message));
            let mut fields = message.as_object().into_iter().flatten();
            let is_reasoning = message["type"] == "reasoning";
            prompt.has_reasoning |= is_reasoning || fields.any(|it| it.0.starts_with("reasoning"));
            if !is_reasoning {
                prompt.messages.add(message, &OF_A_MESSAGE, true);
            }
            if message["role"] == "system" || message["role"] == "developer" {
                prompt.system.add(message, &OF_A_MESSAGE, true);
            }
        }
        prompt
    }
}

/// What the earlier requests of a conversation have shown of its server's way of counting.
#[derive(Debug, Default)]
pub struct Gauge {
    last: Prompt,
    last_count: u64,
    /// The most by which a count has exceeded the messages' fewest tokens.
    excess: Option<u64>,
}

impl Gauge {
    /// Compares a prompt with the server's count of it.
    pub fn check(&mut self, prompt: Prompt, tokens: Tokens) -> Result<(), Cut> {
        if !prompt.hashes.starts_with(&self.last.hashes) {
            *self = Self::default();
        }
        let (count, sent) = (tokens.input, self.expected(&prompt, tokens.input));
        if !prompt.has_reasoning {
            let excess = count.checked_sub(prompt.messages.fewest_tokens());
            self.excess = self.excess.max(excess);
        }
        (self.last, self.last_count) = (prompt, count);
        // Some servers count the cached tokens apart from the others.
        if count > 0 && count.saturating_add(tokens.cached) < sent {
            return Err(Cut { read: count, sent });
        }
        Ok(())
    }

    /// The count below which this prompt was cut, or 0 if this count says nothing.
    fn expected(&self, prompt: &Prompt, count: u64) -> u64 {
        let (fewest, tools) = (
            prompt.messages.fewest_tokens(),
            prompt.tools.fewest_tokens(),
        );
        let grown = fewest.saturating_add(self.excess.unwrap_or(0));
        if is_a_window(count) {
            return grown.max(fewest + tools);
        }
        // A server that drops messages keeps the system's, the tools and the newest. One that
        // reports less than those has counted only what was not in its cache.
        let new_bytes = (prompt.messages.bytes).saturating_sub(self.last.messages.bytes);
        let kept = prompt.system.fewest_tokens() + tools + new_bytes / 3;
        if self.last_count > 0 && count < kept {
            return 0;
        }
        let by_itself = if count < USUAL_WINDOW { 0 } else { fewest };
        match self.excess {
            // Some servers make up one figure for every request.
            _ if count == self.last_count => by_itself,
            // A gateway's providers count a little differently.
            Some(_) if grown >= USUAL_WINDOW => by_itself.max(grown - grown / 6),
            _ => by_itself,
        }
    }
}

/// Whether a count is that of a full context, or of half of one and the few tokens that are kept.
fn is_a_window(count: u64) -> bool {
    count >= SMALLEST_WINDOW && (count - 3..=count.saturating_add(1)).any(u64::is_power_of_two)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Has a gauge judge a growing conversation. Each step is the words of one more message, and
    /// the server's counts of input and cached tokens. Gives the step that was found cut.
    fn first_cut(steps: &[(usize, u64, u64)]) -> Option<usize> {
        let words = |count| "linker ".repeat(count);
        let found = ["messages", "input"].map(|key| {
            let mut gauge = Gauge::default();
            let mut messages = vec![json!({"role": "system", "content": words(200)})];
            let tools = json!([{"function": {"description": words(300)}}]);
            steps.iter().position(|&(more, input, cached)| {
                messages.push(json!({"role": "user", "content": [{"text": words(more)}]}));
                let tokens = Tokens {
                    input,
                    cached,
                    output: 1,
                };
                let prompt = Prompt::of(&json!({key: messages, "tools": tools}));
                gauge.check(prompt, tokens).is_err()
            })
        });
        assert_eq!(found[0], found[1]);
        found[0]
    }

    #[test]
    fn each_way_of_cutting_is_found() {
        // To the context, to half of it, and to one of an odd size.
        assert_eq!(first_cut(&[(9000, 4096, 0)]), Some(0));
        assert_eq!(first_cut(&[(1700, 2050, 0)]), Some(0));
        assert_eq!(first_cut(&[(9000, 5000, 200)]), Some(0));
        assert_eq!(first_cut(&[(900, 514, 0)]), Some(0));
        // The task is dropped to make room for a tool's result.
        assert_eq!(first_cut(&[(2000, 3900, 0), (300, 1500, 0)]), Some(1));
        // The count stays at the context's size while the conversation grows.
        assert_eq!(first_cut(&[(3000, 4096, 0), (50, 4096, 0)]), Some(1));
        assert_eq!(first_cut(&[(4700, 5000, 0), (500, 5000, 0)]), Some(1));
        let hovering = [(2000, 3900, 0), (500, 3950, 0), (500, 3870, 0)];
        assert_eq!(first_cut(&hovering), Some(2));
    }

    #[test]
    fn a_cache_or_a_count_that_says_nothing_is_no_cut() {
        for steps in [
            [(5000, 7000, 0), (100, 7130, 6900)],
            // Cached tokens that are counted apart, or not at all.
            [(5000, 2500, 4500), (3000, 4096, 7000)],
            [(5000, 7000, 0), (100, 130, 0)],
            [(5000, 7000, 0), (3000, 3900, 0)],
            [(5000, 12, 0), (100, 130, 0)],
            // Another provider, no count, a constant one, and a context that was just enough.
            [(5000, 7000, 0), (10, 6400, 0)],
            [(5000, 0, 0), (100, 0, 0)],
            [(100, 1500, 0), (5000, 1500, 0)],
            [(2000, 3900, 0), (150, 4096, 0)],
        ] {
            assert_eq!(first_cut(&steps), None, "{steps:?}");
        }
    }

    #[test]
    fn padding_pictures_and_reasoning_are_not_taken_for_tokens() {
        let long = "word ".repeat(9000);
        let request = json!({"input": [
            {"role": "user", "content": format!("{:=^60000}", " one two ")},
            {"role": "user", "content": [{"image_url": long}]},
            {"type": "reasoning", "content": [{"text": long}]},
            {"role": "assistant", "reasoning_content": long},
        ]});
        assert_eq!(Prompt::of(&request).messages.fewest_tokens(), 2);
    }

    #[test]
    fn a_conversation_that_was_shortened_starts_afresh() {
        let mut gauge = Gauge::default();
        for (words, input) in [(3000, 9000), (2500, 3000)] {
            let request = json!({"messages": [{"content": "linker ".repeat(words)}]});
            let tokens = Tokens {
                input,
                ..Tokens::default()
            };
            assert_eq!(gauge.check(Prompt::of(&request), tokens), Ok(()));
        }
    }
}

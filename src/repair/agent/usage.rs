//! What an agent's turns cost.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::Versioned;
use crate::runner::broker::Traffic;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Copilot's AI credits. `None` means unknown, not free; a sum holds those that are known.
    pub credits: Option<f64>,
}

impl Versioned for Usage {
    const VERSION: u64 = 1;
}

impl Usage {
    pub(super) fn counted(traffic: &Traffic, credits: Option<f64>) -> Self {
        Self {
            requests: traffic.requests,
            input_tokens: traffic.input_tokens,
            output_tokens: traffic.output_tokens,
            credits,
        }
    }

    /// Reads Copilot's usage file, which covers the whole conversation.
    pub(super) fn of_copilot(file: &[u8]) -> Option<Self> {
        let file: Value = serde_json::from_slice(file).ok()?;
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let models = file["modelMetrics"].as_object()?.values();
        let counts = models.map(|model| Self {
            requests: count(&model["requests"]["count"]),
            input_tokens: count(&model["usage"]["inputTokens"]),
            output_tokens: count(&model["usage"]["outputTokens"]),
            credits: None,
        });
        let total: Self = counts.sum();
        // Before its first answer, Copilot reports zero credits, even for a server with no prices.
        let known = total.requests > 0 && file["aiCreditsStatus"] != "unavailable";
        let nano_credits = file["totalNanoAiu"].as_f64().filter(|_| known);
        Some(Self {
            credits: nano_credits.map(|nano| nano / 1e9),
            ..total
        })
    }

    pub(super) fn since(&self, earlier: &Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(earlier.requests),
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            credits: (self.credits).map(|now| (now - earlier.credits.unwrap_or(0.0)).max(0.0)),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            requests: self.requests.saturating_add(other.requests),
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            credits: (self.credits.into_iter().chain(other.credits)).reduce(Add::add),
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.requests {
            0 => f.write_str("no model requests counted")?,
            1 => f.write_str("1 model request")?,
            requests => write!(f, "{requests} model requests")?,
        }
        if self.input_tokens > 0 || self.output_tokens > 0 {
            let (input, output) = (self.input_tokens, self.output_tokens);
            write!(f, ", {input} tokens in and {output} out")?;
        }
        match self.credits {
            Some(credits) => write!(f, ", {credits:.2} credits"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(status: &str) -> Option<Usage> {
        let text = format!(
            r#"{{"totalNanoAiu": 1500000000, "aiCreditsStatus": "{status}", "modelMetrics": {{
                "a": {{"requests": {{"count": 2}}, "usage": {{"inputTokens": 200, "outputTokens": 20}}}},
                "b": {{"requests": {{"count": 1}}, "usage": {{"inputTokens": 5}}}}}}}}"#
        );
        Usage::of_copilot(text.as_bytes())
    }

    #[test]
    fn every_model_counts_and_unavailable_credits_are_not_zero() {
        assert_eq!(
            file("complete").unwrap().to_string(),
            "3 model requests, 205 tokens in and 20 out, 1.50 credits"
        );
        assert_eq!(file("unavailable").unwrap().credits, None);
        let unanswered = Usage::of_copilot(br#"{"totalNanoAiu": 0, "modelMetrics": {}}"#);
        assert_eq!(unanswered, Some(Usage::default()));
        assert_eq!(Usage::of_copilot(b"[]"), None);
    }

    #[test]
    fn a_sum_keeps_the_credits_that_are_known() {
        let (known, unknown) = (file("complete").unwrap(), file("unavailable").unwrap());
        let total: Usage = [&unknown, &known, &known].into_iter().cloned().sum();
        assert_eq!((total.requests, total.credits), (9, Some(3.0)));
        assert_eq!(total.since(&(unknown.clone() + known.clone())), known);
        assert_eq!((unknown.clone() + unknown).credits, None);
    }
}

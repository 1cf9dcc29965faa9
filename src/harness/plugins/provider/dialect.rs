//! The form in which one server takes its requests. Where servers differ, a refusal says how.

use serde_json::Value;

use super::trouble::names_responses;
use super::{completions, responses};
use crate::harness::view::{Recall, View};
use crate::runner::broker::wire::WireApi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// Never `Auto`.
    pub api: WireApi,
    /// Whether the user has left the choice of API to the program.
    pub may_switch: bool,
    pub recall: Recall,
}

impl Dialect {
    pub fn path(self) -> &'static str {
        match self.api {
            WireApi::Responses => responses::PATH,
            _ => completions::PATH,
        }
    }

    pub fn request(self, model: &str, view: &View) -> Value {
        match self.api {
            WireApi::Responses => responses::request(model, view, self.recall),
            _ => completions::request(model, view, self.recall),
        }
    }

    /// The form that a refusal asks for. No step leads back, so the asking ends.
    pub fn after(self, refusal: &str) -> Option<Self> {
        let refusal = refusal.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|it| refusal.contains(it));
        let mut next = self;
        if self.api == WireApi::Completions && names_responses(&refusal) {
            next.api = WireApi::Responses;
            return self.may_switch.then_some(next);
        }
        if says(&["reasoning_content"]) && says(&["passed back", "is missing"]) {
            next.recall = Recall::Demanded;
        } else if says(&["reasoning", "encrypted", "not persisted", "extra_content"]) {
            next.recall = Recall::Nothing;
        }
        (next.recall > self.recall).then_some(next)
    }
}

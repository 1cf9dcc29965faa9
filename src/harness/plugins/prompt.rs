//! The main agent's system prompt. It holds no time and no id, so providers can cache it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::harness::kernel::{Capability, Scope, locked};
use crate::harness::{NoSettings, Offer};

const OPENING: &str = include_str!("prompt.md");

#[derive(Default)]
pub struct Prompt(Mutex<BTreeMap<&'static str, String>>);

impl Capability for Prompt {
    const NAME: &'static str = "prompt";
}

pub fn offer() -> Offer {
    Offer::new("prompt", |_: NoSettings, scope| {
        Ok(scope.provide(Arc::<Prompt>::default())?)
    })
    .provides::<Prompt>()
}

impl Prompt {
    /// Adds a section, until the plugin of `scope` stops. Sections stand in the order of their
    /// headings.
    pub fn add(self: &Arc<Self>, scope: &mut Scope, heading: &'static str, text: &str) {
        locked(&self.0).insert(heading, text.trim().to_owned());
        let prompt = Arc::clone(self);
        scope.on_stop(move || drop(locked(&prompt.0).remove(heading)));
    }

    pub fn text(&self) -> String {
        (locked(&self.0).iter()).fold(OPENING.to_owned(), |prompt, (heading, text)| {
            format!("{prompt}\n## {heading}\n\n{text}\n")
        })
    }
}

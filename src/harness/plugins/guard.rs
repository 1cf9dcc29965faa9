//! The loop guard: notices an agent that makes the same call again and again within a turn.

use std::collections::HashMap;
use std::sync::Arc;

use crate::harness::event::ToolCall;
use crate::harness::kernel::Capability;
use crate::harness::tool::Failure;
use crate::harness::{NoSettings, Offer};

const WARN_FROM: u32 = 3;
const STOP_AT: u32 = 5;

/// The capability that the loop requires. Each turn has its own [`Repeats`].
pub struct Guard;

impl Capability for Guard {
    const NAME: &'static str = "guard";
}

pub fn offer() -> Offer {
    Offer::new("guard", |_: NoSettings, scope| {
        Ok(scope.provide(Arc::new(Guard))?)
    })
    .provides::<Guard>()
}

/// The calls of one turn. They need not follow one another, so two that alternate are caught too.
#[derive(Default)]
pub struct Repeats(HashMap<(String, String), Seen>);

#[derive(Default)]
struct Seen {
    times: u32,
    is_edit: bool,
}

impl Repeats {
    /// Counts a call. Gives a warning to add to its result, or the answer to a call that must not
    /// run.
    pub fn judge(&mut self, call: &ToolCall) -> Result<Option<String>, Failure> {
        let seen = self.0.entry(identity(call)).or_default();
        seen.times += 1;
        let repeat = format!(
            "{} was called {} times with the same arguments",
            call.name, seen.times
        );
        if seen.times >= STOP_AT {
            let failure = Failure::new(format!("probable infinite loop: {repeat}"));
            return Err(failure.hint("the last call was not run; say what to do differently"));
        }
        let warning =
            format!("warning: {repeat}. Try something else: call {STOP_AT} ends the turn.");
        Ok((seen.times >= WARN_FROM).then_some(warning))
    }

    /// Notes an edit. After an edit, reading or checking again is no repeat. Making the same edit
    /// again still is.
    pub fn edited(&mut self, call: &ToolCall) {
        self.0.entry(identity(call)).or_default().is_edit = true;
        self.0.retain(|_, seen| seen.is_edit);
    }
}

/// What makes two calls the same. Spacing, the order of keys, and parameters that are null make no
/// difference.
fn identity(call: &ToolCall) -> (String, String) {
    let canonical = call.parsed().map(|mut arguments| {
        if let Some(fields) = arguments.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        arguments.sort_all_objects();
        arguments.to_string()
    });
    (
        call.name.clone(),
        canonical.unwrap_or_else(|_| call.arguments.clone()),
    )
}

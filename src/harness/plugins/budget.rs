//! The token budget: before each request, decides how the view must shrink to fit the window.
//!
//! Tokens are estimated from bytes, so the same log gives the same requests on any model.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::harness::event::Compaction;
use crate::harness::kernel::Capability;
use crate::harness::tool::Failure;
use crate::harness::{Offer, Settings, View};

const LARGEST_CHECKPOINT: usize = 8000;

#[derive(Serialize, Deserialize)]
pub struct Budget {
    /// What the model holds, in tokens.
    window: usize,
    trim_percent: usize,
    reduce_percent: usize,
    checkpoint_percent: usize,
    /// What is left of a trimmed result.
    result_bytes: usize,
    /// How many of the latest turns are not old, the current one among them.
    keep_turns: usize,
    bytes_per_token: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            window: 128_000,
            trim_percent: 60,
            reduce_percent: 75,
            checkpoint_percent: 90,
            result_bytes: 4000,
            keep_turns: 4,
            // English takes about four. JSON, paths and logs take fewer.
            bytes_per_token: 3,
        }
    }
}

impl Settings for Budget {
    fn check(&self) -> Result<(), String> {
        for (name, value, least, most) in [
            ("window", self.window, 1000, 100_000_000),
            ("result_bytes", self.result_bytes, 200, 100_000_000),
            ("keep_turns", self.keep_turns, 1, 10_000),
            ("bytes_per_token", self.bytes_per_token, 1, 8),
        ] {
            if !(least..=most).contains(&value) {
                return Err(format!(
                    "{name} must be from {least} to {most}, not {value}"
                ));
            }
        }
        let bands = [
            1,
            self.trim_percent,
            self.reduce_percent,
            self.checkpoint_percent,
            100,
        ];
        let rule = "trim_percent, reduce_percent and checkpoint_percent must rise, from 1 to 100";
        bands.is_sorted().then_some(()).ok_or_else(|| rule.into())
    }
}

impl Capability for Budget {
    const NAME: &'static str = "budget";
}

pub fn offer() -> Offer {
    Offer::new("budget", |budget: Budget, scope| {
        Ok(scope.provide(Arc::new(budget))?)
    })
    .provides::<Budget>()
}

impl Budget {
    pub fn tokens(&self, view: &View) -> usize {
        view.bytes().div_ceil(self.bytes_per_token)
    }

    /// The mildest step that is due and would change something, or `None` once the view fits.
    pub fn next(&self, view: &View) -> Result<Option<Compaction>, Failure> {
        let tokens = self.tokens(view);
        let trim = |percent, before| {
            let bytes = self.result_bytes;
            (percent, Compaction::Trim { before, bytes })
        };
        let reduce = |percent, before| (percent, Compaction::Reduce { before });
        let checkpoint = |before| {
            let bytes = LARGEST_CHECKPOINT.min(self.window * self.bytes_per_token / 10);
            (
                self.checkpoint_percent,
                Compaction::Checkpoint { before, bytes },
            )
        };
        let (old, earlier) = (view.start_of_turns(self.keep_turns), view.start_of_turns(1));
        let last_step = view.entries().saturating_sub(1);
        // The model has not yet seen the newest step, so that is cut last. If it is too much by
        // itself, it is cut first, since giving up the rest would not save it.
        let newest = view.newest_bytes().div_ceil(self.bytes_per_token);
        let is_too_much = newest * 100 >= self.window * self.checkpoint_percent;
        let steps = [
            trim(self.trim_percent, last_step + usize::from(is_too_much)),
            reduce(self.reduce_percent, old),
            checkpoint(old),
            // The latest turns alone are too much, or even the current one is.
            reduce(self.checkpoint_percent, earlier),
            checkpoint(earlier),
            reduce(self.checkpoint_percent, last_step),
            checkpoint(last_step),
            trim(self.checkpoint_percent, view.entries()),
        ];
        let mut due = steps
            .into_iter()
            .filter(|(percent, _)| tokens * 100 >= self.window * percent);
        let step = due.find(|(_, step)| view.is_changed_by(*step));
        if step.is_none() && tokens > self.window {
            let reason = format!(
                "the request needs about {tokens} tokens, and the window holds {}",
                self.window
            );
            let hint = "send a shorter message, or raise plugins.budget.window";
            return Err(Failure::new(reason).hint(hint));
        }
        let step = step.map(|(_, step)| step);
        Ok(step.inspect(|step| tracing::debug!(tokens, self.window, ?step, "compacting a view")))
    }
}

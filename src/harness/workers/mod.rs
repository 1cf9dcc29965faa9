//! Agents that another agent starts, with tools of their own. They are off unless a profile says
//! so.

pub mod code;
mod web;

use super::tool::Failure;
use super::{Catalogue, Turn};
use crate::runner::Backend;

pub fn add_to(catalogue: &mut Catalogue) {
    catalogue.add(code::offer(Backend::default()));
    catalogue.add(web::offer().off_by_default());
    catalogue.add_profile("self-coding", include_str!("self-coding.toml"));
    catalogue.add_profile("research", include_str!("research.toml"));
}

/// A worker's last words, or why it has none.
fn answer(turn: Turn) -> Result<String, Failure> {
    turn.failure.map_or(Ok(turn.answer), |failure| {
        Err(Failure {
            message: format!("the worker stopped: {}", failure.message),
            ..failure
        })
    })
}

//! The one git client, upstream checkouts, and the files that git ignores.

mod client;
pub mod ignored;
pub mod upstream;

pub use client::*;

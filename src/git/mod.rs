//! The one git client, upstream checkouts, and the files that git ignores.

mod client;
mod error;
pub mod ignored;
pub mod private;
mod remote;
pub mod upstream;

pub use client::{Git, distrust, is_reference};
pub use error::{Error, Result};
pub use remote::Remote;

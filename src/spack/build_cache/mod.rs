//! Writes verified installs to a build cache.
//!
//! A verification that has passed packs its nodes while it still holds their locks, perhaps on a
//! cluster's node. Once all have ended, the command signs what may be pushed, and moves it into the
//! cache. No job can write to the cache, and the one that has the secret key runs only gpg.

mod directory;
pub mod pack;
mod push;
mod sign;

pub use push::{Ended, Push, Pushed};

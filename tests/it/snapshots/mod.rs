//! All that each command prints, as text and as JSON, with its exit code.
//!
//! Each test is one transcript in `expected/`. After a deliberate change, run the tests with
//! `INSTA_UPDATE=always`, and read the diff.

mod assistant;
mod containers;
mod help;
mod host;
mod servers;
mod transcript;

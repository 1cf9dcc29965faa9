//! A Spack environment, as the roots that a matrix verifies one by one.
//!
//! Spack reads the manifest in one job, and concretizes the roots together in another. Each root is
//! then verified as any spec is, under settings that hold it to the graph that it got there, or
//! that a lock has.

mod manifest;
pub mod read;
pub mod root;
pub mod roots;

pub use manifest::Files;
pub use read::Environment;
pub use root::Root;
pub use roots::Roots;

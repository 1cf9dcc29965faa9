//! Reads build logs: the cause of a failure, its excerpt, and a script's verdict.
//!
//! `scanner` and `stream` know nothing of Spack; `table` holds what is known about it.

mod category;
mod cause;
mod evidence;
mod excerpt;
mod fallback;
mod lines;
mod mismatch;
mod page;
mod saved;
pub mod scanner;
mod signature;
mod step;
mod stream;
mod table;
#[cfg(test)]
pub mod tests;
mod verdict;
mod words;
mod wrapping;

pub use category::{Category, Missing, UNLESS};
pub use cause::{Diagnosis, diagnose, diagnose_packages, diagnose_script};
pub use excerpt::tail;
pub use mismatch::{Mismatch, dotted_perl};
pub use page::{Page, Pages, Place, Position};
pub use signature::Signature;
pub use verdict::{Verdict, verdict};

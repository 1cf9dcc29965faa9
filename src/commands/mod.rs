//! One function for each thing that a user does: a typed request, events, and a typed report.
//!
//! A command prints nothing. It sends its progress to the [`Context`](crate::context::Context), and
//! returns a [`Report`] or an [`Error`]. The terminal, the dashboard and the tools only build a
//! request, call the command and render its report. A request's fields are also its flags, so their
//! comments are the text of `--help`.
//!
//! To add a command, write its request, its report and its function in a file here. Then name the
//! request in `cli/args.rs`, and call the function in `cli/dispatch.rs`. [`explain`] is the
//! smallest example.

pub mod cache;
pub mod campaign;
mod choice;
pub mod configuration;
pub mod conversations;
pub mod create;
pub mod doctor;
mod environment;
mod error;
pub mod executor;
pub mod explain;
pub mod image;
mod model;
pub mod outdated;
pub mod overwrite;
pub mod parsers;
pub mod pr;
pub mod prove;
mod report;
mod selection;
pub mod session;
pub mod shell;
pub mod skills;
pub mod sources;
pub mod task;
pub mod update;
pub mod verify;

pub use choice::Choice;
pub use error::{Error, ErrorReport, Interrupted, Result, refusal};
pub use report::{Exit, Report};
pub use selection::{DEFAULT_CONFIG, Selection};

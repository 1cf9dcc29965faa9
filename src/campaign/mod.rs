//! Many packages' updates or repairs in one command, each of which leaves a branch.

mod dir;
mod groups;
mod record;

pub use dir::{Dir, Record};
pub use groups::{Group, groups};
pub use record::{Branch, Budgets, Cause, Ending, Head, Kind, Member, PullRequest, State, Stop};

use crate::files;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("this campaign is running already, as {holder}")]
    #[diagnostic(help("wait for it or stop it; `spack-agent campaign` shows how far it is"))]
    Busy { holder: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

type Result<T> = std::result::Result<T, Error>;

//! Pull requests: opening one for a verified recipe, reading its review, and checking one out.

mod api;
mod change;
mod checkout;
mod clone;
mod commit;
mod description;
mod drafts;
mod fork;
mod proposal;
mod request;
mod review;
mod verified;

pub use api::{Reference, Slug, token};
pub use change::{Change, WriteUp, branch_name};
pub use checkout::Checkout;
pub use drafts::Drafts;
pub use proposal::Proposal;
pub use request::Request;
pub use review::review;

use crate::{files, git, spack};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{problem}")]
    Unready {
        problem: String,
        #[help]
        hint: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Git(#[from] git::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    GitHub(#[from] api::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] git::private::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Session(#[from] crate::repair::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Proof(#[from] spack::proof::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// An error that the user must put right before the command can do its work.
fn unready(problem: impl Into<String>, hint: impl Into<String>) -> Error {
    let (problem, hint) = (problem.into(), hint.into());
    Error::Unready { problem, hint }
}

//! The dashboard: what the programs have stored, as a JSON API, a page, and a report in one file.

mod access;
mod assets;
mod campaign;
mod cell;
mod chat;
mod entry;
mod memo;
mod places;
mod proof;
mod reader;
mod report;
mod response;
mod server;
mod session;
mod site;
mod verification;

use std::io;

pub use chat::Chat;
pub use report::report;
pub use server::Server;
pub use site::Site;

use crate::commands::ErrorReport;
use crate::{files, harness, repair, skill};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot serve at 127.0.0.1:{0}")]
    #[diagnostic(help("choose another port with --port; 0 takes a free one"))]
    Listen(u16, #[source] io::Error),
    #[error("there is no {0}")]
    #[diagnostic(help("it may have been replaced or pruned; the overview lists what there is"))]
    NotFound(String),
    #[error("{0}")]
    #[diagnostic(help("docs/dashboard.md describes the API"))]
    BadRequest(String),
    #[error("the token is missing or wrong")]
    #[diagnostic(help("open the address that `serve` printed when it started"))]
    Token,
    #[error("the request's {0} is not this dashboard's")]
    #[diagnostic(help("use 127.0.0.1 or localhost, through an SSH tunnel if need be"))]
    Foreign(&'static str),
    #[error("the agent is in the middle of a turn")]
    #[diagnostic(help("wait for it, or stop it"))]
    Busy,
    #[error("that question is no longer open")]
    #[diagnostic(help("it was answered on another page, or its turn was stopped"))]
    NotAsked,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Harness(#[from] harness::Error),
    #[error("the request could not be completed")]
    Aborted(#[from] tokio::task::JoinError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Repair(#[from] repair::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Skill(#[from] skill::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The error in the form that `--json` gives it.
    fn document(&self) -> serde_json::Value {
        entry::cleaned(serde_json::json!({"error": ErrorReport::of(self)}))
    }
}

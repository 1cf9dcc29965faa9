//! The capabilities that can be replaced: add an [`Offer`](super::Offer) of the same name.
//!
//! The rest (`Tools`, `Prompt`, `Journal`, `Gate`, `Guard`, `Budget`, `Loop`) are plain types
//! beside their plugins, since there must be no second gate.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use secrecy::SecretString;
use url::Url;

use super::agent::{Agent, Turn};
pub use super::event::Answer;
use super::event::Reply;
use super::kernel::Capability;
use super::tool::{Call, Failure, Preview};
use super::view::View;
use crate::runner::broker::wire::WireApi;

/// What the program that opened the conversation tells the plugins.
pub struct Host {
    /// The directory of the session log and the transcripts.
    pub dir: PathBuf,
    /// A key in place of the provider's variable. It is never part of the configuration.
    pub api_key: Option<SecretString>,
}

impl Capability for Host {
    const NAME: &'static str = "host";
}

/// Asks a person. Only the program that opens a conversation can supply one.
pub trait Approver: Send + Sync {
    /// Asks about one call. The future is dropped if the turn is cancelled, and that is a refusal.
    fn approve<'a>(&'a self, preview: &'a Preview) -> BoxFuture<'a, Answer>;
}

impl Capability for dyn Approver {
    const NAME: &'static str = "approver";
}

/// The approver where there is no person.
pub struct Nobody;

impl Approver for Nobody {
    fn approve<'a>(&'a self, _: &'a Preview) -> BoxFuture<'a, Answer> {
        Box::pin(async { Answer::NobodyToAsk })
    }
}

/// Decides what an agent says and calls next.
pub trait Provider: Send + Sync {
    /// Who answers, such as `gpt-5.4-nano at https://api.openai.com`.
    fn describe(&self) -> String;

    /// The API on which its server is asked. `None` if it has no server.
    fn api(&self) -> Option<WireApi> {
        None
    }

    /// Answers a view. The future is dropped if the turn is cancelled.
    fn reply<'a>(
        &'a self,
        view: &'a View,
        listener: &'a Listener<'a>,
    ) -> BoxFuture<'a, Result<Reply, Failure>>;
}

impl Capability for dyn Provider {
    const NAME: &'static str = "provider";
}

pub type Listener<'a> = dyn Fn(Piece) + Send + Sync + 'a;

/// What a provider tells before its reply is whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Retry { reason: String, wait: Duration },
}

pub trait SubAgents: Send + Sync {
    /// One turn of a fresh agent, logged below the caller, and cancelled with the call.
    fn run<'a>(&'a self, agent: Agent, task: &'a str, call: &'a Call) -> BoxFuture<'a, Turn>;
}

impl Capability for dyn SubAgents {
    const NAME: &'static str = "sub-agents";
}

pub trait Network: Send + Sync {
    /// An HTTP client for `url`, with the site's proxy and authorities, this program's User-Agent,
    /// a limit on connecting, and no redirects.
    fn client(&self, url: &Url) -> Result<reqwest::ClientBuilder, Failure>;

    /// Whether a proxy, and not this machine, would look up the host and connect to it.
    fn is_proxied(&self, url: &Url) -> bool;

    fn resolve<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>>;
}

impl Capability for dyn Network {
    const NAME: &'static str = "network";
}

/// Files below a trusted `root`. A `path` that is absolute, or passes `..` or a link, is refused.
pub trait Files: Send + Sync {
    /// A file's bytes. `None` if there is no such file. One of more than `limit` bytes is refused.
    fn read(&self, root: &Path, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Failure>;

    /// Creates missing directories, and replaces the file whole or not at all.
    fn write(&self, root: &Path, path: &Path, bytes: &[u8]) -> Result<(), Failure>;

    fn remove(&self, root: &Path, path: &Path) -> Result<(), Failure>;

    /// Opens a file of any size. `None` if there is no such file.
    fn open(&self, root: &Path, path: &Path) -> Result<Option<Box<dyn io::Read>>, Failure>;

    /// What a directory holds, by name.
    fn list(&self, root: &Path, path: &Path) -> Result<Vec<Entry>, Failure>;
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: PathBuf,
    /// Whether it is a directory. A link to one is not.
    pub is_dir: bool,
}

impl Capability for dyn Files {
    const NAME: &'static str = "files";
}

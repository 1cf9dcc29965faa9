//! The built-in agent: a kernel, and plugins that make an agent of it.
//!
//! A program adds its own [`Offer`]s and profiles to [`Catalogue::standard`], lets the user's
//! [`Layers`] configure them, and opens a [`Conversation`]. A plugin that brings tools:
//!
//! ```text
//! Offer::new("clock", |_: NoSettings, scope| {
//!     scope.get::<Tools>()?.register(scope, Role::Main, vec![clock()])
//! })
//! .inject::<Tools>()
//! ```

mod agent;
pub mod capability;
mod catalogue;
mod config;
mod conversation;
pub mod event;
pub mod kernel;
mod plugins;
mod role;
mod schema;
#[cfg(test)]
mod tests;
pub mod tool;
mod toolbox;
mod trial;
mod view;
pub mod workers;

pub use agent::{Agent, Turn};
pub use catalogue::{Catalogue, NoSettings, Offer, Settings};
pub use config::{Config, Layers, Setting};
pub use conversation::{Conversation, Session, Setup};
pub use event::Ending;
pub use plugins::session_log::Summary as SessionSummary;
pub use plugins::{Prompt, SessionLog, Tools};
pub use role::Role;
pub use toolbox::Toolbox;
pub use trial::Trial;
pub use view::{Message, View};

use crate::files;

impl Catalogue {
    /// The plugins of an agent with no tools, and the workers, which are off.
    pub fn standard() -> Self {
        let mut catalogue = Self {
            offers: plugins::standard(),
            profiles: [("default", "")].into(),
        };
        workers::add_to(&mut catalogue);
        catalogue
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
    #[error("{message}")]
    Other {
        message: String,
        #[help]
        hint: Option<String>,
    },
}

impl Error {
    pub fn new(message: impl Into<String>, hint: Option<String>) -> Self {
        Self::Other {
            message: message.into(),
            hint,
        }
    }
}

impl From<tool::Failure> for Error {
    fn from(failure: tool::Failure) -> Self {
        Self::new(failure.message, failure.hint)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

//! `spack-agent.toml`, resolved and checked, so that nothing downstream checks again.
//!
//! A [`Document`] is the file as written. Each of its tables has a module that resolves it.

mod agent;
mod document;
mod goal;
mod init;
mod keys;
pub mod project;
mod runner;
mod settings;
mod source;
#[cfg(test)]
pub mod tests;
mod value;
mod workspace;

use std::path::{Path, PathBuf};

use crate::files::{self, paths};
use crate::runner::Backend;
use document::Document;
pub use init::{Init, init};
pub use runner::{CPUS, MIN_MEMORY, network_named};
pub use settings::*;
use source::{Mistake, Source};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("there is no configuration file at {}", .0.display())]
    #[diagnostic(help("write one with `spack-agent init`, or name another with --config"))]
    NotFound(PathBuf),
    #[error("{} already exists", .0.display())]
    #[diagnostic(help("edit it, move it away, or name another file with --config"))]
    Exists(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Invalid(#[from] Mistake),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

type Checked<T> = Result<T, Mistake>;

impl Config {
    pub fn load(path: &Path) -> Result<Self, Error> {
        Ok(Self::resolve(&Source::read(path)?)?)
    }

    fn resolve(source: &Source) -> Checked<Self> {
        let document = Document::parse(source)?;
        let goal = goal::resolve(&document)?;
        let mut workspace = workspace::resolve(&document, &goal.spec)?;
        let agent = agent::resolve(&document, &workspace)?;
        let runner = runner::resolve(&document, &workspace)?;
        if runner.backend == Backend::Podman {
            workspace::check_mountable(&document, &workspace)?;
            workspace.host_spack = None;
        }
        Ok(Self {
            file: source.file.clone(),
            state_dir: state_dir(&source.file),
            workspace,
            goal,
            agent,
            runner,
        })
    }
}

/// Where a configuration's session is kept. The file need not be valid, or even exist.
pub fn state_dir(config_file: &Path) -> PathBuf {
    paths::resolve_or_keep(config_file).with_file_name(".spack-agent")
}

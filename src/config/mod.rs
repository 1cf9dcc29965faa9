//! `spack-agent.toml`, resolved and checked, so that nothing downstream checks again.
//!
//! A [`File`] is the file as written. Each of its tables has a module that resolves it.

mod agent;
mod build_cache;
mod file;
mod goal;
mod images;
mod init;
pub mod project;
mod runner;
mod settings;
mod site;
mod source;
#[cfg(test)]
pub mod tests;
mod value;
mod workspace;

use std::path::{Path, PathBuf};

use crate::files::written::forms;
use crate::files::written::toml::{self, Document};
use crate::files::{self, Cache, paths};
use crate::runner::Backend;
use crate::spack::Spec;
use file::File;
pub use init::{Init, init};
pub use runner::{CPUS, MIN_MEMORY, network_named};
pub use settings::*;
use source::{Mistake, Source};
use value::Checked;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("there is no configuration file at {}", .0.display())]
    #[diagnostic(help("write one with `spack-agent init`, or name another with --config"))]
    NotFound(PathBuf),
    #[error("{} already exists", .0.display())]
    #[diagnostic(help("edit it, move it away, or name another file with --config"))]
    Exists(PathBuf),
    #[error("the host backend has no Spack to run")]
    #[diagnostic(help(
        "set workspace.host_spack_executable in the configuration file, or leave out `--backend host`"
    ))]
    NoHostSpack,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Invalid(#[from] Mistake),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::load_for(path, None)
    }

    /// [`load`](Self::load), with `backend` in place of the file's own.
    pub fn load_for(path: &Path, backend: Option<Backend>) -> Result<Self, Error> {
        let config = Self::parse(&Source::read(path)?, backend)?;
        if config.runner.backend.uses_host_spack() && config.workspace.host_spack.is_none() {
            return Err(Error::NoHostSpack);
        }
        Ok(config)
    }

    /// A configuration that no file has: `spec`, in the repository of `workspace`, with no local
    /// source. Only that package's recipe may be edited, by `agent` or else by the rules alone.
    pub fn for_package(
        spec: Spec,
        workspace: &Workspace,
        state_dir: PathBuf,
        runner: RunnerSettings,
        agent: Option<&AgentSettings>,
        cache: &Cache,
    ) -> Self {
        let recipe = paths::resolve_or_keep(&workspace.repository.recipe(spec.name()));
        Self {
            file: state_dir.with_file_name("spack-agent.toml"),
            state_dir,
            goal: Goal::of(spec),
            agent: AgentSettings {
                writable_dirs: Vec::from_iter(recipe.parent().map(Path::to_owned)),
                ..agent.cloned().unwrap_or_else(AgentSettings::rules)
            },
            workspace: Workspace {
                // Jobs expect this mount.
                source: paths::resolve_or_keep(&cache.join("empty")),
                recipe,
                ..workspace.clone()
            },
            runner,
        }
    }

    fn parse(source: &Source, backend: Option<Backend>) -> Result<Self, Mistake> {
        let document = Document::parse(&source.text).map_err(|error| {
            let message = format!("the file is not valid TOML: {}", error.message());
            let at = error.span().map(|span| span.start);
            source.mistake(at, message, toml::advice(&source.text, &error))
        })?;
        forms::read_blank_as_unset(document.value.clone())
            .and_then(|file| Self::resolve(&file, source, backend))
            .map_err(|fault| file::mistake(source, &document, &fault))
    }

    fn resolve(file: &File, source: &Source, backend: Option<Backend>) -> Checked<Self> {
        let goal = file.goal.resolve()?;
        let mut workspace = file
            .workspace
            .resolve(&file.goal.spec, &goal.spec, source.dir())?;
        let agent = file.agent.resolve(&workspace, source)?;
        let runner = file.runner.resolve(&workspace, source.dir(), backend)?;
        if runner.backend.isolates() {
            file.workspace.check_mountable(&workspace)?;
            workspace.host_spack = None;
        }
        tracing::debug!(
            file = %source.file.display(),
            recipe = %workspace.recipe.display(),
            backend = ?runner.backend,
            agent = agent.kind.name(),
            "resolved the configuration"
        );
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

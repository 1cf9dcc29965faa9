//! `--env`: an environment's roots, in place of specs on the command line.

use std::path::{Path, PathBuf};

use super::Result;
use super::selection::{Selection, Setup};
use crate::context::Context;
use crate::files;
use crate::git::upstream::Upstream;
use crate::spack::environment::{Environment, Files, Roots};
use crate::spack::{self, Builder};

/// Finds the environment at `path`, and chooses its recipes where the user has not: the
/// repository around here, its own `builtin`, or else upstream's.
pub(super) async fn locate(
    path: &Path,
    file: &Path,
    selection: &mut Selection,
    context: &Context,
) -> Result<Files> {
    let files = Files::at(path)?;
    let (settings, workspace) = selection.settings(file)?;
    let own = files.builtin().and_then(|it| spack::locate(&it, None).ok());
    selection.packages_checkout = settings
        .packages_checkout
        .or(own.map(|(checkout, _)| checkout));
    if selection.packages.is_none() && workspace.is_none() {
        let (cache, progress, cancel) = (&context.cache, &context.progress, &context.cancel);
        let own = selection.packages_checkout.as_deref();
        // One that only lies somewhere below here would change the environment unasked.
        let is_around = |(checkout, _): &(PathBuf, _)| files::is_within(Path::new("."), checkout);
        selection.packages = Some(match selection.recipes(None, None).ok().filter(is_around) {
            Some((checkout, around)) if own.is_none() || around.needs_builtin() => checkout,
            _ => {
                Upstream::SpackPackages
                    .obtain(cache, own, None, progress, cancel)
                    .await?
                    .path
            }
        });
    }
    Ok(files)
}

impl Setup {
    /// Reads an environment into the project. Returns its roots, and what of it is not honoured.
    pub(super) async fn roots_of(
        &mut self,
        files: &Files,
        test: bool,
        context: &Context,
    ) -> Result<(Roots, Vec<String>)> {
        let reader = self.builder(0, context).await?;
        let mut environment = Environment::read(files, &reader, &mut self.project).await?;
        let mut roots = Roots::default();
        for position in 0..self.toolchains.len() {
            let builder = self.builder(position, context).await?;
            Box::pin(roots.add(&mut environment, &builder, test)).await?;
        }
        Ok((roots, environment.warnings))
    }

    /// Opens the builder of the toolchain at this position.
    pub(super) async fn builder(&self, position: usize, context: &Context) -> Result<Builder> {
        let (progress, cancel) = (&context.progress, &context.cancel);
        let toolchain = self.toolchains[position];
        Ok(Builder::open(&self.runner, &self.project, toolchain, progress, cancel).await?)
    }
}

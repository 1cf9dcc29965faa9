//! `verify --push`: the installs that passed, in a build cache.

use std::path::PathBuf;

use url::Url;

use super::report::Report;
use crate::commands::parsers::file;
use crate::commands::selection::Setup;
use crate::commands::{Result, refusal};
use crate::context::Context;
use crate::files::{self, At, paths};
use crate::spack::build_cache::{Ended, Push};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Pushing {
    /// Write the installs that passed, with their dependencies, to the build cache in this directory
    #[arg(long, value_name = "MIRROR")]
    pub push: Option<String>,

    /// Sign them with the secret GPG key in this file [default: the configured one, or none]
    #[arg(long, value_name = "FILE", value_parser = file, requires = "push")]
    signing_key: Option<PathBuf>,
}

impl Pushing {
    /// Readies the project for a push, if one is asked for, and returns the cache's directory.
    pub(in crate::commands) fn configure(&self, setup: &mut Setup) -> Result<Option<PathBuf>> {
        let Some(mirror) = &self.push else {
            return Ok(None);
        };
        if !setup.runner.backend().isolates() {
            return Err(refusal(
                "--push needs containers, since on the host a recipe could write to the cache and \
                 read the signing key",
                "use --backend podman or apptainer",
            ));
        }
        let (project, dir) = (&mut setup.project, directory(mirror)?);
        let unfit = if files::is_within(&dir, &project.repository.packages_dir()) {
            Some("is among the recipes")
        } else {
            (dir.exists() && !dir.is_dir()).then_some("is not a directory")
        };
        if let Some(reason) = unfit {
            let problem = format!("--push cannot be {}, which {reason}", dir.display());
            return Err(refusal(problem, "name another path"));
        }
        project.is_for_push = true;
        project.signing_key = self.signing_key.clone().or(project.signing_key.take());
        if let Some(key) = project
            .signing_key
            .as_ref()
            .filter(|it| it.starts_with(&dir))
        {
            let problem = format!(
                "the signing key {} is inside the build cache",
                key.display()
            );
            return Err(refusal(
                problem,
                "keep it where the cache's users cannot read it",
            ));
        }
        Ok(Some(dir))
    }
}

/// The directory that a path or a `file` URL names.
fn directory(mirror: &str) -> Result<PathBuf> {
    let path = match mirror.split_once("://") {
        None => paths::expand_home(mirror).filter(|_| !mirror.is_empty()),
        Some(("file", _)) => Url::parse(mirror)
            .ok()
            .and_then(|it| it.to_file_path().ok()),
        Some((scheme, _)) => {
            return Err(refusal(
                format!("--push writes to a directory, and cannot write to {scheme}://"),
                "push to a directory, and upload that with `spack buildcache sync` or any other tool",
            ));
        }
    };
    let path = path.ok_or_else(|| refusal("--push names no directory", "give its path"))?;
    Ok(paths::resolve(&path).at("find", &path)?)
}

pub(super) async fn prepare(
    dir: Option<PathBuf>,
    setup: &Setup,
    context: &Context,
) -> Result<Option<Push>> {
    let Some(dir) = dir else {
        return Ok(None);
    };
    let builder = setup.builder(0, context).await?;
    Ok(Some(Box::pin(Push::prepare(&dir, builder)).await?))
}

impl Report {
    /// Pushes the cells that passed, and adds what came of it.
    pub(super) async fn push_to(&mut self, cache: &Push) {
        let ended = self.results.iter().map(|cell| Ended {
            name: cell.name(),
            package: cell.spec.name(),
            work: cell.work.as_deref(),
            result: cell,
        });
        let ended: Vec<_> = ended.collect();
        self.push = Some(cache.run(&ended, &mut self.warnings).await);
    }
}

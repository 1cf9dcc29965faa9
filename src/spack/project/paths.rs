//! Which paths can be used. A container sees fixed ones, but on the host Spack sees the user's.

use std::path::{Path, PathBuf};

use crate::spack::Project;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PathError {
    #[error("cannot use {}: its path is not valid UTF-8", .0.display())]
    #[diagnostic(help("rename it; Podman and Spack take paths as text"))]
    NotText(PathBuf),
    #[error("the host backend cannot use {}: {reason} {character:?}", path.display())]
    #[diagnostic(help("{remedy}, or use runner.backend = \"podman\""))]
    OnHost {
        path: PathBuf,
        character: char,
        reason: &'static str,
        remedy: &'static str,
    },
}

/// The first character at which Make, a shell, a linker option or a search path would go wrong.
pub fn awkward(path: &Path) -> Option<char> {
    let is_harmless = |c: char| !c.is_ascii() || c.is_alphanumeric() || "/._-+@=~%".contains(c);
    path.to_string_lossy().chars().find(|c| !is_harmless(*c))
}

/// Refuses what no job could work with, before the failure is taken for a recipe's.
pub fn check(project: &Project) -> Result<(), PathError> {
    let cache = project.cache.join("");
    let builtin = &project.builtin_repository().root;
    let own = [
        &project.source,
        &project.repository.root,
        &project.state_dir,
    ];
    let mut all = (own.into_iter())
        .chain([builtin, &project.spack.path, &cache])
        .chain(&project.site);
    if let Some(path) = all.find(|path| path.to_str().is_none()) {
        return Err(PathError::NotText(path.clone()));
    }
    let Some(launcher) = &project.host_spack else {
        return Ok(());
    };
    let refuse = |path: &Path, found: Option<char>, reason, remedy| {
        found.map_or(Ok(()), |character| {
            Err(PathError::OnHost {
                path: path.to_owned(),
                character,
                reason,
                remedy,
            })
        })
    };
    let holds = |path: &Path, one: char| path.to_string_lossy().contains(one).then_some(one);
    let reason = "packages are installed there, and Spack cannot build in a prefix that has";
    let remedy = "set XDG_CACHE_HOME to a directory with a plain name";
    refuse(&cache, awkward(&cache), reason, remedy)?;
    let reason = "its directory goes on PATH, where no name can have";
    refuse(launcher, holds(launcher, ':'), reason, "move that Spack")?;
    for root in [&project.repository.root, builtin] {
        let reason = "Spack reads a variable's name after each";
        refuse(root, holds(root, '$'), reason, "move that repository")?;
    }
    Ok(())
}

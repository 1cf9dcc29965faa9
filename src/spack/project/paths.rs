//! Which paths can be used. A container sees fixed ones, but on the host Spack sees the user's.

use std::path::Path;

use crate::spack::{Error, Project, Result};

/// The first character at which Make, a shell, a linker option or a search path would go wrong.
pub fn awkward(path: &Path) -> Option<char> {
    let is_harmless = |c: char| !c.is_ascii() || c.is_alphanumeric() || "/._-+@=~%".contains(c);
    path.to_string_lossy().chars().find(|c| !is_harmless(*c))
}

impl Project {
    /// Refuses what no job could work with, before the failure is taken for a recipe's.
    pub fn check_paths(&self) -> Result<()> {
        let cache = self.cache.join("");
        let builtin = &self.builtin_repository().root;
        let own = [&self.source, &self.repository.root, &self.state_dir];
        let mut all = (own.into_iter())
            .chain([builtin, &self.spack.path, &cache])
            .chain(&self.site);
        if let Some(path) = all.find(|path| path.to_str().is_none()) {
            return Err(Error::NotText(path.clone()));
        }
        let Some(launcher) = &self.host_spack else {
            return Ok(());
        };
        let refuse = |path: &Path, found: Option<char>, reason, remedy| {
            found.map_or(Ok(()), |character| {
                Err(Error::OnHost {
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
        for root in [&self.repository.root, builtin] {
            let reason = "Spack reads a variable's name after each";
            refuse(root, holds(root, '$'), reason, "move that repository")?;
        }
        Ok(())
    }
}

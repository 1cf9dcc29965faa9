//! What a branch has done to a repository's recipes, according to git.

mod affected;
mod dependents;
mod earlier;
mod reach;
mod releases;
#[cfg(test)]
mod tests;
mod users;
mod variants;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use similar::{ChangeTag, TextDiff};

pub use affected::Affected;
pub use dependents::{Dependent, Search};
pub use earlier::Sides;
pub use reach::SkipIf;
pub use releases::Release;

use super::repository::{MANIFEST, Repository};
use crate::files;
use crate::git::{self, Git};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ChangesError {
    #[error("cannot run git")]
    #[diagnostic(help("install git, or name the specs"))]
    NoGit(#[source] io::Error),
    #[error("cannot compare {} with {base}: {reason}", dir.display())]
    #[diagnostic(help(
        "the recipes must be in a git clone that has the base and the history since; \
         in GitHub Actions set `fetch-depth: 0`, and in GitLab `GIT_DEPTH: 0`"
    ))]
    Git {
        dir: PathBuf,
        base: String,
        reason: String,
    },
}

type Result<T> = std::result::Result<T, ChangesError>;

/// The working tree, with what is not committed, against the commit at which it left a base.
pub struct Changes<'a> {
    repository: &'a Repository,
    git: Git,
    base: String,
    fork: String,
}

impl<'a> Changes<'a> {
    pub fn since(repository: &'a Repository, base: &str) -> Result<Self> {
        let mut git = Git::at(&repository.root);
        if files::offline() {
            git = git.offline();
        }
        let mut changes = Self {
            repository,
            git,
            base: base.to_owned(),
            fork: String::new(),
        };
        let fork = (changes.git).text(&["merge-base", "--end-of-options", base, "HEAD"]);
        changes.fork = fork.map_err(|error| changes.failed(error))?;
        // Git would report no change there, which would pass for a success.
        if changes.git.text(&["check-ignore", "-q", MANIFEST]).is_ok() {
            return Err(changes.fault("the clone around it ignores it".into()));
        }
        Ok(changes)
    }

    /// The commit at which the branch left the base.
    pub fn fork(&self) -> &str {
        &self.fork
    }

    /// The top of the clone, which annotations name files from.
    pub fn top(&self) -> Result<PathBuf> {
        self.git.top().map_err(|error| self.failed(error))
    }

    /// The files that differ, below the repository's root.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let list = |args: &[&str]| self.git.paths(args).map_err(|error| self.failed(error));
        let diff = ["diff", "--name-only", "--no-renames", "--relative", "-z"];
        let mut names = list(&[&diff[..], &[&self.fork, "--"]].concat())?;
        names.extend(list(&["ls-files", "--others", "--exclude-standard", "-z"])?);
        let paths = names.iter().map(|name| self.repository.root.join(name));
        let is_bytecode = |path: &PathBuf| path.iter().any(|part| part == "__pycache__");
        Ok(paths.filter(|path| !is_bytecode(path)).collect())
    }

    /// A file's text at the fork, if it was there.
    pub fn before(&self, file: &Path) -> Option<String> {
        let relative = file.strip_prefix(&self.repository.root).ok()?;
        let object = format!("{}:./{}", self.fork, relative.to_str()?);
        let bytes = self.git.bytes(&["cat-file", "blob", &object]).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn failed(&self, error: git::Error) -> ChangesError {
        match error {
            git::Error::NoGit(source) => ChangesError::NoGit(source),
            _ if error.is_no() => self.fault("they share no commit".into()),
            git::Error::Failed { reason, .. } => self.fault(reason),
            git::Error::Cancelled => self.fault(error.to_string()),
        }
    }

    fn fault(&self, reason: String) -> ChangesError {
        ChangesError::Git {
            dir: self.repository.root.clone(),
            base: self.base.clone(),
            reason,
        }
    }
}

/// The lines of `now`, counted from 1, that `before` does not have.
pub fn new_lines(before: &str, now: &str) -> BTreeSet<usize> {
    let (before, now) = (before.replace("\r\n", "\n"), now.replace("\r\n", "\n"));
    let diff = TextDiff::from_lines(&before, &now);
    let added = diff
        .iter_all_changes()
        .filter(|it| it.tag() == ChangeTag::Insert);
    added.filter_map(|it| Some(it.new_index()? + 1)).collect()
}

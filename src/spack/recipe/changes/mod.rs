//! What a branch has done to a repository's recipes, according to git.

mod affected;
mod reach;
#[cfg(test)]
mod tests;
mod users;
mod variants;
mod versions;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use similar::{ChangeTag, TextDiff};

pub use affected::Affected;
pub use users::text_of;

use super::repository::MANIFEST;
use crate::spack::Repository;
use crate::{files, git};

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
    base: String,
    fork: String,
}

impl<'a> Changes<'a> {
    pub fn since(repository: &'a Repository, base: &str) -> Result<Self> {
        let mut changes = Self {
            repository,
            base: base.to_owned(),
            fork: String::new(),
        };
        let fork = changes.git(&["merge-base", "--end-of-options", base, "HEAD"])?;
        String::from_utf8_lossy(&fork)
            .trim()
            .clone_into(&mut changes.fork);
        // Git would report no change there, which would pass for a success.
        if changes.git(&["check-ignore", "--quiet", MANIFEST]).is_ok() {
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
        let top = self.git(&["rev-parse", "--show-toplevel"])?;
        Ok(OsStr::from_bytes(top.trim_ascii_end()).into())
    }

    /// The files that differ, below the repository's root.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let diff = [
            "diff",
            "--name-only",
            "--no-renames",
            "--relative",
            "-z",
            &self.fork,
            "--",
        ];
        let mut names = self.git(&diff)?;
        names.extend(self.git(&["ls-files", "--others", "--exclude-standard", "-z"])?);
        let names = names
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty());
        let paths = names.map(|name| self.repository.root.join(OsStr::from_bytes(name)));
        let is_bytecode = |path: &PathBuf| path.iter().any(|part| part == "__pycache__");
        Ok(paths.filter(|path| !is_bytecode(path)).collect())
    }

    /// A file's text at the fork, if it was there.
    pub fn before(&self, file: &Path) -> Option<String> {
        let relative = file.strip_prefix(&self.repository.root).ok()?;
        let object = format!("{}:./{}", self.fork, relative.to_str()?);
        let bytes = self.git(&["cat-file", "blob", &object]).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn git(&self, args: &[&str]) -> Result<Vec<u8>> {
        let dir = &self.repository.root;
        let mut command = git::command(dir);
        // A partial clone would fetch the objects that it lacks.
        command.envs(files::offline().then_some(("GIT_ALLOW_PROTOCOL", "")));
        let output = command.args(args).output().map_err(ChangesError::NoGit)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = git::complaint(&output.stderr);
        Err(self.fault(complaint.unwrap_or("they share no commit".into())))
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

//! One attempt's git branch, checked out in a directory and an index of its own.
//!
//! Nothing here reads or writes the user's working tree, index, stash or `HEAD`. The model's
//! files are seen only by a private repository, which shares the user's objects and runs no filter.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::files::{self, At};
use crate::git::{self, Git};

const GIT_DIR: &str = "git";
const AUTHOR: (&str, &str) = ("pkg-assistant", "pkg-assistant@localhost");

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error("{} is not in a git repository that has a commit", .0.display())]
    #[diagnostic(help("set plugins.code-worker.folder, or commit the files first"))]
    NoRepository(PathBuf),
    #[error("someone has moved the branch {0}, so it is left as it is")]
    Moved(String),
    #[error(transparent)]
    Store(#[from] files::Error),
}

pub struct Branch {
    pub name: String,
    /// The commit that it starts from.
    pub base: String,
    /// The way from the top of the repository to the directory that it was begun in.
    pub prefix: PathBuf,
    /// Git at the top of the user's repository.
    repository: Git,
    /// Git in the private repository and its files.
    checkout: Git,
    private: TempDir,
}

impl Branch {
    /// Copies the `HEAD` of the repository around `dir` to a directory below `scratch`.
    pub fn check_out(dir: &Path, name: &str, scratch: &Path) -> Result<Self, Error> {
        let git = Git::at(dir);
        let base = git.commit("HEAD").map_err(|error| match error {
            git::Error::Failed { .. } => Error::NoRepository(dir.to_owned()),
            other => other.into(),
        })?;
        let top = git.top().map_err(|_| Error::NoRepository(dir.to_owned()))?;
        let objects = dir.join(git.text(&["rev-parse", "--git-path", "objects"])?);
        let objects = objects.canonicalize().at("open", &objects)?;
        files::create_dir(scratch)?;
        let private = tempfile::tempdir_in(scratch).at("write in", scratch)?;
        let (git_dir, tree) = (private.path().join(GIT_DIR), private.path().join("tree"));

        // The private repository must write objects as the user's would.
        let format = git.text(&["rev-parse", "--show-object-format"])?;
        let format = format!("--object-format={format}");
        let shared = git.text(&["config", "--default=umask", "core.sharedRepository"])?;
        let shared = format!("--shared={shared}");
        let init = ["init", "--bare", "--template=", &format, &shared, GIT_DIR];
        Git::at(private.path()).text(&init)?;
        git::distrust(&git_dir)?;

        files::create_dir(&tree)?;
        let checkout = Git::at(&tree)
            .setting("core.sparseCheckout=false")
            .setting("core.splitIndex=false")
            .env("GIT_DIR", git_dir)
            .env("GIT_OBJECT_DIRECTORY", objects)
            .env("GIT_WORK_TREE", &tree)
            .env("GIT_AUTHOR_NAME", AUTHOR.0)
            .env("GIT_AUTHOR_EMAIL", AUTHOR.1)
            .env("GIT_COMMITTER_NAME", AUTHOR.0)
            .env("GIT_COMMITTER_EMAIL", AUTHOR.1);
        checkout.text(&["read-tree", &base])?;
        checkout.text(&["checkout-index", "--all", "--index"])?;
        Ok(Self {
            name: name.to_owned(),
            base,
            prefix: git.text(&["rev-parse", "--show-prefix"])?.into(),
            repository: Git::at(&top),
            checkout,
            private,
        })
    }

    /// Creates the branch in the user's repository, unless its name is taken.
    pub fn create(&self) -> Result<(), Error> {
        self.branch(&["--no-track", &self.name, &self.base])
    }

    /// The checked-out files.
    pub fn tree(&self) -> PathBuf {
        self.checkout.dir.clone()
    }

    /// A directory for the attempt's other files. It is removed when the attempt ends.
    pub fn private(&self) -> &Path {
        self.private.path()
    }

    /// All that was changed, in unified format.
    pub fn diff(&self) -> Result<String, Error> {
        self.checkout.text(&["add", "--all", "--force"])?;
        let diff = ["diff-index", "--cached", "--patch", &self.base];
        Ok(self.checkout.text(&diff)?)
    }

    /// Puts the changes on the branch as one commit, and gives its hash.
    pub fn commit(&self, message: &str) -> Result<String, Error> {
        self.checkout.text(&["add", "--all", "--force"])?;
        let tree = self.checkout.text(&["write-tree"])?;
        let commit = ["commit-tree", &tree, "-p", &self.base, "-m", message];
        let commit = self.checkout.text(&commit)?;
        self.require_unmoved()?;
        // Unlike `update-ref`, `branch` leaves alone a branch that someone has checked out.
        self.branch(&["--force", "--no-track", &self.name, &commit])?;
        Ok(commit)
    }

    /// Whether the user's git would pass a file through a filter, such as one that encrypts it.
    pub fn is_filtered(&self, file: &Path) -> Result<bool, Error> {
        let file = file.to_string_lossy();
        let question = ["check-attr", "-z", "filter", "--", &file];
        let said = self.repository.text(&question)?;
        let value = said.split('\0').nth(2);
        Ok(!matches!(value, Some("unspecified" | "unset")))
    }

    pub fn roll_back(&self) -> Result<(), Error> {
        self.require_unmoved()?;
        self.branch(&["-D", &self.name])
    }

    fn require_unmoved(&self) -> Result<(), Error> {
        let reference = format!("refs/heads/{}", self.name);
        if self.repository.commit(&reference)? == self.base {
            return Ok(());
        }
        Err(Error::Moved(self.name.clone()))
    }

    fn branch(&self, args: &[&str]) -> Result<(), Error> {
        self.repository.text(&[&["branch"], args].concat())?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempt() -> (TempDir, PathBuf, Branch) {
        let dir = tempfile::tempdir().unwrap();
        let repository = dir.path().join("repository");
        files::write(&repository.join("file"), "old\n").unwrap();
        for line in ["init", "add file", "commit -m first"] {
            Git::setup(&repository, line);
        }
        let branch = Branch::check_out(&repository, "agent/one", dir.path()).unwrap();
        branch.create().unwrap();
        files::write(&branch.tree().join("file"), "new\n").unwrap();
        (dir, repository, branch)
    }

    #[test]
    fn a_branch_that_the_user_has_taken_over_is_neither_moved_nor_removed() {
        let (_dir, repository, branch) = attempt();
        Git::setup(&repository, "switch agent/one");
        assert!(branch.commit("x").is_err() && branch.roll_back().is_err());
        assert_eq!(Git::setup(&repository, "rev-parse HEAD"), branch.base);

        Git::setup(&repository, "commit --allow-empty -m own");
        Git::setup(&repository, "switch -");
        assert!(matches!(branch.commit("x"), Err(Error::Moved(_))));
        assert!(matches!(branch.roll_back(), Err(Error::Moved(_))));
        let subject = Git::setup(&repository, "log -1 --format=%s agent/one");
        assert_eq!(subject, "own");
    }

    #[test]
    fn no_filter_hook_or_monitor_runs_the_models_code() {
        use std::os::unix::fs::PermissionsExt;

        let (dir, repository, _) = attempt();
        let mark = dir.path().join("ran");
        let script = format!("#!/bin/sh\ntouch '{}'\n", mark.display());
        let program = |path: PathBuf| {
            files::write(&path, &script).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        };
        files::write(&repository.join(".gitattributes"), "file filter=own\n").unwrap();
        for line in ["add .", "commit -m second"] {
            Git::setup(&repository, line);
        }
        files::write(&repository.join(".git/info/attributes"), "* filter=own\n").unwrap();
        let settings =
            "[core]\nfsmonitor = ./run\nhooksPath = .\n[filter \"own\"]\nclean = ./run\n";
        let config = repository.join(".git/config");
        files::write(
            &config,
            std::fs::read_to_string(&config).unwrap() + settings,
        )
        .unwrap();

        let branch = Branch::check_out(&repository, "agent/two", dir.path()).unwrap();
        branch.create().unwrap();
        // Where the user's global settings would be in force too.
        let own = branch.private().join(GIT_DIR).join("config");
        files::write(&own, std::fs::read_to_string(&own).unwrap() + settings).unwrap();
        program(branch.tree().join("run"));
        program(branch.tree().join("post-index-change"));
        files::write(&branch.tree().join("file"), "new\n").unwrap();
        assert!(branch.diff().unwrap().contains("-old\n+new"));
        branch.commit("x").unwrap();
        assert!(!mark.exists());
        let committed = Git::setup(&repository, "cat-file blob agent/two:file");
        assert_eq!(committed, "new");
    }

    #[test]
    fn an_existing_branch_is_not_taken_and_a_plain_directory_is_refused() {
        let (dir, _, branch) = attempt();
        assert!(branch.create().is_err());
        let missing = Branch::check_out(&dir.path().join("none"), "agent/two", dir.path());
        assert!(matches!(missing, Err(Error::NoRepository(_))));
    }
}

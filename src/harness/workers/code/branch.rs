//! One attempt's git branch, checked out in a directory and an index of its own.
//!
//! Nothing here reads or writes the user's working tree, index, stash or `HEAD`. The model's
//! files are seen only by a private repository, which shares the user's objects and runs no filter.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::files::{self, At};
use crate::git;

const SETTINGS: [&str; 4] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
];
const GIT_DIR: &str = "git";
const AUTHOR: (&str, &str) = ("pkg-assistant", "pkg-assistant@localhost");

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot run git")]
    NoGit(#[source] std::io::Error),
    #[error("git {command} failed: {reason}")]
    Git { command: String, reason: String },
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
    top: PathBuf,
    objects: PathBuf,
    private: TempDir,
}

impl Branch {
    /// Copies the `HEAD` of the repository around `dir` to a directory below `scratch`.
    pub fn check_out(dir: &Path, name: &str, scratch: &Path) -> Result<Self, Error> {
        let ask = |question: &[&str]| {
            run(git::command(dir), &[&["rev-parse"], question].concat()).map_err(
                |error| match error {
                    Error::NoGit(_) if dir.is_dir() => error,
                    _ => Error::NoRepository(dir.to_owned()),
                },
            )
        };
        files::create_dir(scratch)?;
        let objects = dir.join(ask(&["--git-path", "objects"])?);
        let branch = Self {
            name: name.to_owned(),
            base: ask(&["HEAD^{commit}"])?,
            prefix: ask(&["--show-prefix"])?.into(),
            top: ask(&["--show-toplevel"])?.into(),
            objects: objects.canonicalize().at("open", &objects)?,
            private: tempfile::tempdir_in(scratch).at("write in", scratch)?,
        };
        branch.init()?;
        files::create_dir(&branch.tree())?;
        branch.in_tree(&["read-tree", &branch.base])?;
        branch.in_tree(&["checkout-index", "--all", "--index"])?;
        Ok(branch)
    }

    /// Makes the private repository, which writes objects as the user's would.
    fn init(&self) -> Result<(), Error> {
        let format = self.in_repository(&["rev-parse", "--show-object-format"])?;
        let shared = self.in_repository(&["config", "--default=umask", "core.sharedRepository"])?;
        let (format, shared) = (
            format!("--object-format={format}"),
            format!("--shared={shared}"),
        );
        let init = ["init", "--bare", "--template=", &format, &shared, GIT_DIR];
        run(git::command(self.private()), &init)?;
        let attributes = self.private().join(GIT_DIR).join("info/attributes");
        Ok(files::write(&attributes, git::VERBATIM)?)
    }

    /// Refuses a name that is taken.
    pub fn create(&self) -> Result<(), Error> {
        (self.in_repository(&["branch", "--no-track", &self.name, &self.base])).map(drop)
    }

    /// The checked-out files.
    pub fn tree(&self) -> PathBuf {
        self.private.path().join("tree")
    }

    /// For the attempt's other files. It goes when the attempt ends.
    pub fn private(&self) -> &Path {
        self.private.path()
    }

    /// All that was changed, in unified format.
    pub fn diff(&self) -> Result<String, Error> {
        self.in_tree(&["add", "--all", "--force"])?;
        self.in_tree(&["diff-index", "--cached", "--patch", &self.base])
    }

    /// Puts the changes on the branch as one commit, and gives its hash.
    pub fn commit(&self, message: &str) -> Result<String, Error> {
        self.in_tree(&["add", "--all", "--force"])?;
        let tree = self.in_tree(&["write-tree"])?;
        let commit = self.in_tree(&["commit-tree", &tree, "-p", &self.base, "-m", message])?;
        self.require_unmoved()?;
        // Unlike `update-ref`, `branch` leaves alone a branch that someone has checked out.
        self.in_repository(&["branch", "--force", "--no-track", &self.name, &commit])?;
        Ok(commit)
    }

    /// Whether the user's git would pass a file through a filter, such as one that encrypts it.
    pub fn is_filtered(&self, file: &Path) -> Result<bool, Error> {
        let file = file.to_string_lossy();
        let said = self.in_repository(&["check-attr", "-z", "filter", "--", &file])?;
        let value = said.split('\0').nth(2);
        Ok(!matches!(value, Some("unspecified" | "unset")))
    }

    pub fn roll_back(&self) -> Result<(), Error> {
        self.require_unmoved()?;
        self.in_repository(&["branch", "-D", &self.name]).map(drop)
    }

    fn require_unmoved(&self) -> Result<(), Error> {
        let reference = format!("refs/heads/{}", self.name);
        if self.in_repository(&["rev-parse", "--verify", &reference])? == self.base {
            return Ok(());
        }
        Err(Error::Moved(self.name.clone()))
    }

    fn in_repository(&self, args: &[&str]) -> Result<String, Error> {
        run(git::command(&self.top), args)
    }

    fn in_tree(&self, args: &[&str]) -> Result<String, Error> {
        let mut command = git::command(&self.tree());
        command.env("GIT_DIR", self.private().join(GIT_DIR));
        command.env("GIT_OBJECT_DIRECTORY", &self.objects);
        command.env("GIT_WORK_TREE", self.tree());
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), AUTHOR.0);
            command.env(format!("GIT_{role}_EMAIL"), AUTHOR.1);
        }
        run(command, args)
    }
}

fn run(mut command: std::process::Command, args: &[&str]) -> Result<String, Error> {
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    let output = command.args(args).output().map_err(Error::NoGit)?;
    if !output.status.success() {
        return Err(Error::Git {
            command: args[0].into(),
            reason: git::complaint(&output.stderr).unwrap_or_else(|| output.status.to_string()),
        });
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn git_in(dir: &Path, line: &str) -> String {
        let words = format!("-c user.name=test -c user.email=test@localhost {line}");
        run(git::command(dir), &words.split(' ').collect::<Vec<_>>()).unwrap()
    }

    fn attempt() -> (TempDir, PathBuf, Branch) {
        let dir = tempfile::tempdir().unwrap();
        let repository = dir.path().join("repository");
        files::write(&repository.join("file"), "old\n").unwrap();
        for line in ["init", "add file", "commit --no-gpg-sign -m first"] {
            git_in(&repository, line);
        }
        let branch = Branch::check_out(&repository, "agent/one", dir.path()).unwrap();
        branch.create().unwrap();
        files::write(&branch.tree().join("file"), "new\n").unwrap();
        (dir, repository, branch)
    }

    #[test]
    fn a_branch_that_the_user_has_taken_over_is_neither_moved_nor_removed() {
        let (_dir, repository, branch) = attempt();
        git_in(&repository, "switch agent/one");
        assert!(branch.commit("x").is_err() && branch.roll_back().is_err());
        assert_eq!(git_in(&repository, "rev-parse HEAD"), branch.base);

        git_in(&repository, "commit --no-gpg-sign --allow-empty -m own");
        git_in(&repository, "switch -");
        assert!(matches!(branch.commit("x"), Err(Error::Moved(_))));
        assert!(matches!(branch.roll_back(), Err(Error::Moved(_))));
        assert_eq!(git_in(&repository, "log -1 --format=%s agent/one"), "own");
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
        for line in ["add .", "commit --no-gpg-sign -m second"] {
            git_in(&repository, line);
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
        assert_eq!(git_in(&repository, "cat-file blob agent/two:file"), "new");
    }

    #[test]
    fn an_existing_branch_is_not_taken_and_a_plain_directory_is_refused() {
        let (dir, _, branch) = attempt();
        assert!(branch.create().is_err());
        let missing = Branch::check_out(&dir.path().join("none"), "agent/two", dir.path());
        assert!(matches!(missing, Err(Error::NoRepository(_))));
    }
}

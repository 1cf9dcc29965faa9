//! A checkout of the controller's own, which borrows its objects from a user's clone.
//!
//! It is no worktree of that clone, which would share its filters and hooks and be listed there.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Git, distrust};
use crate::files::{self, At, Digest};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Git(#[from] super::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Files(#[from] files::Error),
}

/// The user's directory that a private checkout stands for: the clone, or what jobs see around it.
///
/// A clone may begin below `spack_repo`, whose place in the path gives the namespace.
pub struct Original {
    top: PathBuf,
    outer: PathBuf,
}

impl Original {
    /// Of the clone at `top`, where jobs are given the directory `mounted`.
    pub fn of(top: &Path, mounted: &Path) -> Self {
        let outer = if top.starts_with(mounted) {
            mounted
        } else {
            top
        };
        Self {
            top: top.to_owned(),
            outer: outer.to_owned(),
        }
    }

    /// The name under which its checkouts are kept. Spack indexes each new directory.
    pub fn key(&self) -> String {
        Digest::of([&self.top, &self.outer].map(|it| it.as_os_str().as_bytes())).short()
    }

    /// Where the checkout in `dir` has what the user has at `path`.
    pub fn place_in(&self, dir: &Path, path: &Path) -> PathBuf {
        let mut place = dir.to_owned();
        place.extend(path.strip_prefix(&self.outer).into_iter().flatten());
        place
    }
}

/// Where a clone keeps one of its own files, such as `objects`.
pub fn git_path(clone: &Git, name: &str) -> super::Result<PathBuf> {
    Ok((clone.dir).join(clone.text(&["rev-parse", "--git-path", name])?))
}

/// Makes the directory of `git` an empty repository that runs nothing of its files' choosing.
pub fn init(git: &Git) -> Result<(), Error> {
    git.text(&["init", "--quiet", "--template="])?;
    Ok(distrust(&git.dir.join(".git"))?)
}

/// Lets the repository of `git` read the objects of `clone`, and end its history where that does.
pub fn borrow(git: &Git, clone: &Git) -> Result<(), Error> {
    let own = git.dir.join(".git");
    let line = format!("{}\n", git_path(clone, "objects")?.display());
    files::write(&own.join("objects/info/alternates"), line)?;
    let shallow = git_path(clone, "shallow")?;
    match files::if_exists(fs::read(&shallow)).at("read", &shallow)? {
        Some(ends) => files::write(&own.join("shallow"), ends)?,
        None => files::remove(&own.join("shallow"))?,
    }
    Ok(())
}

/// Makes `dir` hold a `commit` of `clone`, and nothing else. The caller holds a lock on `dir`.
///
/// A file that is right already is not written again, so Spack's index of it stays fresh.
pub async fn check_out(clone: &Git, commit: &str, dir: &Path) -> Result<Git, Error> {
    if is_partial(clone) {
        // This has the clone fetch the files that it has never needed.
        let pack = ["archive", "--format=tar", "--output=/dev/null", commit];
        clone.clone().moved_to(&clone.top()?).run(&pack).await?;
    }
    match move_to(clone, commit, dir).await {
        Err(Error::Git(super::Error::Failed { .. })) => {
            // A kill may have left it half made, or the clone may have lost what it had lent.
            files::remove(dir)?;
            move_to(clone, commit, dir).await
        }
        moved => moved,
    }
}

pub fn is_partial(clone: &Git) -> bool {
    (clone.text(&["config", "--get-regexp", r"\.promisor$"])).is_ok()
}

async fn move_to(clone: &Git, commit: &str, dir: &Path) -> Result<Git, Error> {
    files::create_dir(dir)?;
    let git = clone.clone().moved_to(&dir.canonicalize().at("open", dir)?);
    if !dir.join(".git/objects/info/alternates").exists() {
        files::fresh_dir(dir)?;
        init(&git)?;
    }
    borrow(&git, clone)?;
    // Without this, a damaged repository would have git work on one around it.
    let own = git.clone().env("GIT_DIR", git.dir.join(".git"));
    own.run(&["checkout", "--quiet", "--force", "--detach", commit])
        .await?;
    own.run(&["clean", "--quiet", "-ffdx"]).await?;
    Ok(git)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_holds_the_commit_whatever_was_left_there_and_the_clone_is_only_read() {
        let dir = tempfile::tempdir().unwrap();
        let (origin, own) = (dir.path().join("origin"), dir.path().join("own"));
        files::create_dir(&origin).unwrap();
        Git::setup(&origin, "init --quiet");
        Git::setup(&origin, "config uploadpack.allowFilter true");
        for text in ["first", "second", "third"] {
            files::write(&origin.join("a/file"), text).unwrap();
            Git::setup(&origin, "add .");
            Git::setup(&origin, "commit --quiet --message=edit");
        }
        for (name, option) in [
            ("whole", "--quiet"),
            ("shallow", "--depth=2"),
            ("partial", "--filter=blob:none"),
        ] {
            let line = format!("clone {option} file://{} {name}", origin.display());
            Git::setup(dir.path(), &line);
            let clone = Git::at(&dir.path().join(name).join("a"));
            let commit = clone.commit("HEAD~").unwrap();
            for left in ["a/file", "stray", ".git/index.lock", ".git/HEAD"] {
                let git = check_out(&clone, &commit, &own).await.unwrap();
                assert_eq!(fs::read_to_string(own.join("a/file")).unwrap(), "second");
                assert_eq!(git.text(&["status", "--porcelain"]).unwrap(), "");
                assert!(git.text(&["log", "--format=%H"]).unwrap().contains(&commit));
                files::write(&own.join(left), "left").unwrap();
            }
            assert_eq!(fs::read_to_string(clone.dir.join("file")).unwrap(), "third");
            assert_eq!(
                clone.text(&["worktree", "list"]).unwrap().lines().count(),
                1
            );
        }
    }
}

//! The user's clone, which gains commits and branches. Its files, index and `HEAD` are only read.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::record::Branch;
use super::{Result, refused};
use crate::files::At;
use crate::files::tree::BYPRODUCTS;
use crate::git::Git;
use crate::text;

const FOLDER: &str = "spack-agent";
/// Starts the entry in a branch's reflog, by which a branch that nobody has moved since is known.
const MARK: &str = "spack-agent: verified in campaign ";
/// Who commits where git does not know the user, as on a CI runner.
const NOBODY: [&str; 2] = ["user.name=spack-agent", "user.email=spack-agent@localhost"];

pub struct Branches {
    pub clone: Git,
    has_author: bool,
    /// The name of the campaign that puts the branches.
    pub campaign: String,
}

impl Branches {
    /// The clone around a package repository.
    pub fn around(repository: &Path, cancel: &CancellationToken) -> Result<Self> {
        let hint = "a campaign leaves branches, so the recipes must be committed in a git clone";
        let top = Git::at(repository).top().map_err(|it| it.hinted(hint))?;
        let mut clone = Git::at(&top).cancelled_by(cancel);
        let is_known = |who| clone.text(&["var", who]).is_ok();
        let has_author = is_known("GIT_AUTHOR_IDENT") && is_known("GIT_COMMITTER_IDENT");
        if !has_author {
            clone = NOBODY.into_iter().fold(clone, Git::setting);
        }
        if clone.commit(&format!("refs/heads/{FOLDER}")).is_ok() {
            return Err(refused(
                format!("git cannot have branches named {FOLDER}/... beside your branch {FOLDER}"),
                format!("rename it, with `git branch --move {FOLDER} NAME`"),
            ));
        }
        Ok(Self {
            clone,
            has_author,
            campaign: String::new(),
        })
    }

    pub fn top(&self) -> &Path {
        &self.clone.dir
    }

    pub fn head(&self) -> Result<String> {
        let hint = "a campaign starts from the last commit, so commit the recipes first";
        Ok(self.clone.commit("HEAD").map_err(|it| it.hinted(hint))?)
    }

    /// Fails unless the commits bear the user's name, as those that are published must.
    pub fn needs_author(&self) -> Result<()> {
        let hint = "set user.name and user.email with `git config`";
        let unknown = || refused("git does not know whose pull requests these are", hint);
        self.has_author.then_some(()).ok_or_else(unknown)
    }

    /// The files below `dir` that differ from `HEAD`, or that it lacks.
    pub fn uncommitted(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let git = self.clone.clone().moved_to(dir);
        let entries = git.paths(&["status", "--porcelain", "--no-renames", "-z", "--", "."])?;
        let name = |entry: &PathBuf| Some(PathBuf::from(entry.to_string_lossy().get(3..)?));
        let counts = |name: &PathBuf| !name.iter().any(|it| BYPRODUCTS.iter().any(|by| it == *by));
        Ok(entries.iter().filter_map(name).filter(counts).collect())
    }

    /// Whether the branch is still at its commit.
    pub fn has(&self, branch: &Branch) -> bool {
        let tip = self.clone.commit(&format!("refs/heads/{}", branch.name));
        tip.is_ok_and(|tip| tip == branch.commit)
    }

    /// Makes a commit. With the same `date` it is the same commit, however often it is made.
    pub fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        date: Timestamp,
    ) -> Result<String> {
        let date = format!("@{} +0000", date.as_second());
        let git = self.clone.clone().env("GIT_AUTHOR_DATE", &date);
        let mut args = vec!["commit-tree", tree, "-m", message];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        Ok(git.env("GIT_COMMITTER_DATE", &date).text(&args)?)
    }

    /// The commit that has all `branches`, each of which changes other directories of `base`.
    pub fn join(&self, base: &str, branches: &[Branch], date: Timestamp) -> Result<String> {
        if branches.is_empty() {
            return Ok(base.to_owned());
        }
        let mut args = vec!["merge-base", "--independent"];
        args.extend(branches.iter().map(|it| it.commit.as_str()));
        let tips = self.clone.text(&args)?;
        let tips = branches.iter().filter(|it| tips.contains(&it.commit));
        let (names, tips): (Vec<_>, Vec<_>) = tips.map(|it| (&*it.name, &*it.commit)).unzip();
        if let [tip] = tips[..] {
            return Ok(tip.to_owned());
        }
        let scratch = tempfile::tempdir().at("write in", std::env::temp_dir())?;
        let mut tree = base.to_owned();
        for tip in &tips {
            let git = self.clone.clone().setting("core.splitIndex=false");
            let git = git.env("GIT_INDEX_FILE", scratch.path().join(tip));
            git.text(&["read-tree", "-i", "-m", "--aggressive", base, &tree, tip])?;
            tree = git.text(&["write-tree"])?;
        }
        self.commit(&tree, &tips, &format!("Merge {}", names.join(", ")), date)
    }

    /// Gives `commit` the `wanted` branch. If the user has made or moved that one, or has
    /// it checked out, the name gets a number.
    pub fn put(&self, wanted: &str, commit: &str) -> Result<Branch> {
        let (mut name, mut count) = (wanted.to_owned(), 1);
        while !self.try_to_put(&name, commit)? {
            count += 1;
            name = format!("{wanted}-{count}");
        }
        let commit = commit.to_owned();
        Ok(Branch { name, commit })
    }

    fn try_to_put(&self, name: &str, commit: &str) -> Result<bool> {
        let full = format!("refs/heads/{name}");
        let format = "--format=%(objectname) %(refname) %(worktreepath)";
        let listed = self.clone.text(&["for-each-ref", format, &full])?;
        let old = match listed.splitn(3, ' ').collect::<Vec<_>>()[..] {
            [""] => "",
            [old, found, _] if found == full && old == commit => return Ok(true),
            [old, found, ""] if found == full && self.may_replace(&full, old, commit) => old,
            _ => {
                tracing::debug!(branch = text::plain(name), "the name is the user's");
                return Ok(false);
            }
        };
        // A kill of this program's group must not leave the branch locked.
        let git = self.clone.clone().in_own_group();
        git.text(&[
            "update-ref",
            "--create-reflog",
            "-m",
            &format!("{MARK}{}", self.campaign),
            &full,
            commit,
            old,
        ])?;
        Ok(true)
    }

    /// Whether a campaign left the branch at `tip`. Another's, such as a repair for another
    /// toolchain, gives way only to the same edit.
    fn may_replace(&self, branch: &str, tip: &str, commit: &str) -> bool {
        let git = self.clone.clone().setting("log.showSignature=false");
        let last = git.text(&[
            "log",
            "--walk-reflogs",
            "-1",
            "--format=%H %gs",
            branch,
            "--",
        ]);
        let last = last.unwrap_or_default();
        last.strip_prefix(&format!("{tip} {MARK}"))
            .is_some_and(|owner| {
                owner == self.campaign || self.clone.is_same_edit(tip, commit).unwrap_or(false)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    const DATE: Timestamp = Timestamp::constant(1_000_000_000, 0);

    /// A clone with the files `a`, `b` and `c`.
    fn sample() -> (tempfile::TempDir, Branches) {
        let dir = tempfile::tempdir().unwrap();
        for name in ["a", "b", "c"] {
            files::write(&dir.path().join(name), "old").unwrap();
        }
        for line in [
            "init --initial-branch=main",
            "add .",
            "commit --message=base",
        ] {
            Git::setup(dir.path(), line);
        }
        let mut branches = Branches::around(dir.path(), &CancellationToken::new()).unwrap();
        branches.campaign = "one".into();
        (dir, branches)
    }

    /// A commit on `parent` that changes one file.
    fn change(branches: &Branches, parent: &str, file: &str) -> Branch {
        let git = |line: &str| Git::setup(branches.top(), line);
        git(&format!("checkout --detach {parent}"));
        files::write(&branches.top().join(file), "new").unwrap();
        git(&format!("commit --all --message={file}"));
        let (name, commit) = (file.to_owned(), git("rev-parse HEAD"));
        git("checkout main");
        Branch { name, commit }
    }

    #[test]
    fn only_a_branch_that_a_campaign_put_there_and_nobody_uses_is_replaced() {
        for (meanwhile, expected) in [
            ("status", "spack-agent/x"),
            ("branch --delete --force spack-agent/x", "spack-agent/x"),
            ("branch --force spack-agent/x main", "spack-agent/x-2"),
            (
                "update-ref refs/heads/spack-agent/x main",
                "spack-agent/x-2",
            ),
            ("checkout spack-agent/x", "spack-agent/x-2"),
            (
                "branch --move spack-agent/x spack-agent/x/mine",
                "spack-agent/x-2",
            ),
        ] {
            let (dir, branches) = sample();
            let [first, second] = ["a", "b"].map(|it| change(&branches, "main", it).commit);
            assert_eq!(
                branches.put("spack-agent/x", &first).unwrap().name,
                "spack-agent/x"
            );
            Git::setup(dir.path(), meanwhile);
            let users = || Git::setup(dir.path(), "for-each-ref refs/heads/spack-agent/x");
            let before = users();
            for _ in 0..2 {
                assert_eq!(
                    branches.put("spack-agent/x", &second).unwrap().name,
                    expected,
                    "{meanwhile}"
                );
            }
            assert_eq!(branches.clone.commit(expected).unwrap(), second);
            assert_eq!(users() == before, expected != "spack-agent/x");
        }
    }

    #[test]
    fn another_campaigns_branch_gives_way_only_to_the_same_edit() {
        let (_dir, mut branches) = sample();
        let [first, other] = ["a", "b"].map(|it| change(&branches, "main", it).commit);
        let rebased = change(&branches, &other, "a").commit;
        let own = branches.put("x", &first).unwrap();
        branches.campaign = "two".into();
        assert_ne!(branches.put("x", &other).unwrap().name, own.name);
        assert!(branches.has(&own));
        assert_eq!(branches.put("x", &rebased).unwrap().name, own.name);
        assert!(!branches.has(&own));
    }

    #[test]
    fn several_branches_are_joined_the_same_way_each_time_and_without_the_users_index() {
        let (dir, branches) = sample();
        let base = branches.head().unwrap();
        let a = change(&branches, &base, "a");
        let [b, c] = ["b", "c"].map(|it| change(&branches, &a.commit, it));
        files::write(&dir.path().join("a"), "mine").unwrap();
        let join = |all: &[Branch]| branches.join(&base, all, DATE).unwrap();
        assert_eq!(join(&[]), base);
        assert_eq!(join(&[a.clone(), b.clone()]), b.commit);
        let all = [a, b.clone(), c.clone()];
        let joined = join(&all);
        assert_eq!(joined, join(&all));
        let git = |line: String| Git::setup(dir.path(), &line);
        assert_eq!(git(format!("diff --name-only main {joined}")), "a\nb\nc");
        assert_eq!(
            git(format!("rev-parse {joined}^@")),
            [b.commit, c.commit].join("\n")
        );
        assert_eq!(branches.uncommitted(dir.path()).unwrap(), [Path::new("a")]);
    }
}

//! A stranger's pull request, checked out so that nothing of it runs on the host.
//!
//! It gets a repository of its own, since a worktree of the user's clone would share its filters.

use std::path::{Path, PathBuf};

use super::api::{GitHub, Repository};
use super::clone::{locate, merge_base, remote};
use super::{Reference, Result, Slug, unready};
use crate::context::Context;
use crate::files::{self, At, Digest, Lock, LockMode, tree};
use crate::git::{Git, private};
use crate::spack::toolchain::metadata;

const MARK: &str = "<!-- spack-agent verify -->";

pub struct Checkout {
    github: GitHub,
    repository: Slug,
    number: u32,
    /// The package repository in it.
    pub root: PathBuf,
    head: String,
    /// The commit at which it left its base branch.
    pub base: String,
    /// How many links were left out.
    pub cut_links: usize,
    _lock: Lock,
}

impl Checkout {
    /// Checks a pull request out. `root` is the package repository in the user's clone, which is
    /// only read.
    pub async fn of(
        pull: &Reference,
        named: Option<&Slug>,
        root: &Path,
        will_comment: bool,
        context: &Context,
    ) -> Result<Self> {
        let github = GitHub::from_env(context)?;
        if will_comment {
            github.needs_token()?;
        }
        let named = github.named_in(pull)?.or(named);
        let (clone, upstream) = locate(&github, root, named, context).await?;
        let (repository, number) = (upstream.full_name.clone(), pull.number);
        let branch = github.pull(&repository, number).await?.base.name;

        // One directory for each pull request, so that a second look replaces the first.
        let key = Digest::of([&upstream.clone_url]);
        let name = format!("pulls/{}-{}-{number}", repository.name, key.short());
        let dir = metadata::root(&context.cache).join(name);
        let lock = Lock::try_take(&dir.join("lock"), LockMode::Exclusive)?.ok_or_else(|| {
            let problem = format!("another command is verifying {repository}#{number}");
            unready(problem, "wait for it, or stop it")
        })?;
        let top = dir.join("tree");
        files::fresh_dir(&top)?;
        let git = Git::at(&top.canonicalize().at("open", &top)?).cancelled_by(&context.cancel);

        let activity = context
            .progress
            .start(format!("check out {repository}#{number}"));
        let filled = fill(&git, &clone, &github, &upstream, &branch, number).await;
        activity.finish(filled.is_ok(), "");
        let (head, base) = filled?;
        let links = cut_links(&git.dir)?;
        for link in &links {
            let link = crate::text::plain(&link.to_string_lossy());
            let warning = format!("left out {link}, a link that leaves the pull request");
            context.progress.warn(warning);
        }
        let below = root.strip_prefix(&clone.dir).unwrap_or(Path::new(""));
        Ok(Self {
            root: package_repository(&git.dir, below)?,
            github,
            repository,
            number,
            head,
            base,
            cut_links: links.len(),
            _lock: lock,
        })
    }

    /// Fails if the base branch has the head, since nothing then shows what the change touched.
    pub fn check_unmerged(&self) -> Result<()> {
        if self.head != self.base {
            return Ok(());
        }
        let (repository, number) = (&self.repository, self.number);
        let problem = format!("the head of {repository}#{number} is in its base branch already");
        Err(unready(problem, "name the specs to build from it"))
    }

    /// Keeps one comment up to date with a report, and returns its URL.
    pub async fn comment(&self, report: &str) -> Result<String> {
        let text = format!("{report}\nBuilt from {}.\n", self.head);
        let kept = (self.github).keep_comment(&self.repository, self.number, MARK, &text);
        Ok(kept.await?)
    }
}

/// Fetches the pull request into `git`. Returns its head, and the commit at which it left `branch`.
async fn fill(
    git: &Git,
    clone: &Git,
    github: &GitHub,
    upstream: &Repository,
    branch: &str,
    number: u32,
) -> Result<(String, String)> {
    private::init(git)?;
    // Borrowing the objects of a whole clone spares the download of the history.
    let is_shallow = clone.text(&["rev-parse", "--is-shallow-repository"])? == "true";
    let is_partial = private::is_partial(clone);
    tracing::debug!(is_shallow, is_partial, "only a whole clone lends objects");
    if !is_shallow && !is_partial {
        private::borrow(git, clone)?;
    }

    let head = format!("refs/pull/{number}/head");
    let base = format!("refs/heads/{branch}");
    let refs = [(&*head, "refs/pull/head"), (&*base, "refs/pull/base")];
    remote(git, github, upstream)?.fetch(&refs).await?;
    let head = git.commit("refs/pull/head")?;
    let base = merge_base(git, &head, "refs/pull/base").await?;
    git.run(&["checkout", "--quiet", "--detach", &head]).await?;
    Ok((head, base))
}

/// Removes the links by which the host would read its own files for the pull request's.
fn cut_links(top: &Path) -> Result<Vec<PathBuf>> {
    let mut cut = Vec::new();
    for (name, found) in tree::entries(top, &[])? {
        let path = top.join(&name);
        let stays = || path.canonicalize().is_ok_and(|it| it.starts_with(top));
        if found.is_symlink() && !stays() {
            files::remove(&path)?;
            cut.push(name);
        }
    }
    Ok(cut)
}

/// Finds the package repository in the checkout. It refuses one below a file named `HEAD`: git is
/// run there, and would take that directory for a repository and obey its settings.
fn package_repository(top: &Path, below: &Path) -> Result<PathBuf> {
    let root = top.join(below);
    let is_there =
        root.canonicalize().is_ok_and(|it| it == root) && root.join("repo.yaml").is_file();
    let mut dirs = root.ancestors().take_while(|it| *it != top);
    let problem = if !is_there {
        format!(
            "the pull request has no package repository at ./{}",
            below.display()
        )
    } else if dirs.any(|it| it.join("HEAD").symlink_metadata().is_ok()) {
        "the pull request has a file named HEAD above its recipes, as a git repository would".into()
    } else {
        return Ok(root);
    };
    Err(unready(problem, "read its diff before you build any of it"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_links_that_stay_inside_are_kept() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap().join("top");
        files::write(&top.join("a/fix.patch"), "").unwrap();
        for (to, name) in [
            ("a/fix.patch", "in"),
            ("..", "out"),
            ("out/top/..", "via"),
            ("x", "y"),
        ] {
            symlink(to, top.join(name)).unwrap();
        }
        assert_eq!(
            cut_links(&top).unwrap(),
            ["out", "via", "y"].map(PathBuf::from)
        );
        assert!(top.join("in").is_file());
    }

    #[test]
    fn the_recipes_must_be_where_they_were_and_in_no_repository_of_their_own() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let find = |below: &str| package_repository(&top, Path::new(below));
        files::write(&top.join("a/b/repo.yaml"), "").unwrap();
        symlink("a", top.join("link")).unwrap();
        assert_eq!(find("a/b").unwrap(), top.join("a/b"));
        assert!(find("a").is_err() && find("link/b").is_err());
        files::write(&top.join("a/HEAD"), "").unwrap();
        assert!(find("a/b").unwrap_err().to_string().contains("HEAD"));
    }
}

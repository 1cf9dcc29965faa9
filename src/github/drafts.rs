//! Draft pull requests for branches that are ready, with nobody there to look at them first.

use std::cell::RefCell;
use std::path::Path;

use serde_json::json;

use super::api::{GitHub, Pull, Repository};
use super::change::WriteUp;
use super::clone::{locate, remote};
use super::commit::Dir;
use super::fork::{own_fork, push_to_fork};
use super::{Result, Slug, unready};
use crate::context::Context;
use crate::git::Git;
use crate::text;

/// Where upstream's default branch is fetched to.
const UPSTREAM: &str = "refs/spack-agent/upstream";
/// Where a branch that the fork has already is fetched to.
const PUSHED: &str = "refs/spack-agent/pushed";

pub struct Drafts {
    github: GitHub,
    clone: Git,
    upstream: Repository,
    login: String,
    fork: RefCell<Option<Repository>>,
}

impl Drafts {
    /// Checks all that can be checked before there is a branch. The branches will start at `base`.
    pub async fn prepare(
        repository: &Path,
        named: Option<&Slug>,
        base: &str,
        context: &Context,
    ) -> Result<Self> {
        let github = GitHub::from_env(context)?;
        github.needs_token()?;
        let (clone, upstream) = locate(&github, repository, named, context).await?;
        let (name, branch) = (&upstream.full_name, &upstream.default_branch);
        let theirs = format!("refs/heads/{branch}");
        let source = remote(&clone, &github, &upstream)?;
        source.fetch(&[(&theirs, UPSTREAM)]).await?;
        match clone.text(&["merge-base", "--is-ancestor", base, UPSTREAM]) {
            Err(error) if error.is_no() => {
                return Err(unready(
                    format!(
                        "commit {base:.12} is not on {branch} of {name}, so each pull request \
                         would bring other commits along"
                    ),
                    format!("check out {branch} as {name} has it, and add --fresh"),
                ));
            }
            asked => drop(asked?),
        }
        let login = github.login().await?;
        Ok(Self {
            fork: own_fork(&github, &upstream, &login).await?.into(),
            github,
            clone,
            upstream,
            login,
        })
    }

    /// The address of a pull request from this branch, or of one from `pr open` that adds this
    /// `version` of the `package`, whether it is open, closed or merged.
    pub async fn find(
        &self,
        branch: &str,
        package: &str,
        version: Option<&str>,
    ) -> Result<Option<String>> {
        let url = |pull: &Pull| text::plain(&pull.html_url);
        let own = self.pulls_from(branch).await?.first().map(url);
        let (None, Some(version)) = (&own, version) else {
            return Ok(own);
        };
        let is_its = |word: &str| word.trim_start_matches('v') == version;
        let (mut branch, mut count) = (format!("spack-agent/{package}"), 1);
        loop {
            let pulls = self.pulls_from(&branch).await?;
            let found = pulls
                .iter()
                .find(|it| it.title.split([' ', ',']).any(is_its));
            if found.is_some() || pulls.is_empty() {
                return Ok(found.map(url));
            }
            count += 1;
            branch = format!("spack-agent/{package}-{count}");
        }
    }

    async fn pulls_from(&self, branch: &str) -> Result<Vec<Pull>> {
        let head = format!("{}:{branch}", self.login);
        Ok((self.github)
            .pulls_from(&self.upstream.full_name, &head)
            .await?)
    }

    /// Whether the fork's `branch` is the edit of `commit` and nothing else, as a campaign leaves
    /// it that could push and not open. Another commit could not be pushed over that.
    async fn is_pushed(&self, fork: &Repository, commit: &str, branch: &str) -> Result<bool> {
        let (clone, theirs) = (&self.clone, format!("refs/heads/{branch}"));
        let remote = remote(clone, &self.github, fork)?;
        if !remote.has_branch(branch).await? {
            return Ok(false);
        }
        remote.fetch(&[(&theirs, PUSHED)]).await?;
        let parent = format!("{PUSHED}^");
        let is_alone = (clone.text(&["merge-base", "--is-ancestor", &parent, UPSTREAM])).is_ok();
        Ok(is_alone && clone.is_same_edit(PUSHED, commit)?)
    }

    /// Pushes `commit` to the user's fork, opens its draft, and gives the address.
    pub async fn open(
        &self,
        commit: &str,
        write_up: &WriteUp,
        context: &Context,
    ) -> Result<String> {
        let (github, upstream) = (&self.github, &self.upstream.full_name);
        let branch = write_up.branch.as_str();
        let all = Dir::of(&self.clone, &self.clone.dir);
        all.refuse_secrets(&format!("{commit}^"), commit).await?;
        let fork = self.fork.borrow().clone();
        let fork = match fork {
            Some(fork) if self.is_pushed(&fork, commit, branch).await? => fork,
            fork => {
                let change = (commit, branch);
                push_to_fork(github, &self.clone, upstream, fork, change, context).await?
            }
        };
        let fields = json!({
            "title": write_up.title,
            "body": write_up.body,
            "head": format!("{}:{branch}", fork.full_name.owner),
            "base": self.upstream.default_branch,
            "draft": true,
        });
        self.fork.replace(Some(fork));
        let pull = github.save_pull(upstream, None, &fields).await?;
        Ok(text::plain(&pull.html_url))
    }
}

//! `pr open` in two halves: work out all that would be sent, and then send it.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::api::{GitHub, Pull, Repository};
use super::clone::{locate, merge_base, remote};
use super::commit::{Dir, inside};
use super::fork::{likely_fork, own_fork, push_to_fork};
use super::verified::{self, Verified};
use super::{Request, Result, Slug, description, unready};
use crate::config::Config;
use crate::context::Context;
use crate::files::{At, Digest};
use crate::git::Git;
use crate::spack::recipe::review::{Finding, review};

/// All that `pr open` would send.
#[derive(Serialize)]
pub struct Proposal {
    pub repository: Slug,
    pub base: String,
    pub fork: Slug,
    pub creates_fork: bool,
    pub branch: String,
    /// The number of the pull request that is open already.
    pub number: Option<u32>,
    pub title: String,
    pub body: String,
    /// The commit's message. `None` when the branch has the recipe already.
    pub message: Option<String>,
    pub diff: String,
    pub left_out: Vec<String>,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    prepared: Prepared,
}

/// What `publish` needs beyond what the user is shown.
struct Prepared {
    github: GitHub,
    clone: Git,
    fork: Option<Repository>,
    parent: String,
    tree: String,
    /// The ref that remembers what was sent to the branch.
    sent: String,
    evidence: String,
    sets_title: bool,
}

/// Where the commit goes.
struct Target {
    login: String,
    fork: Option<Repository>,
    branch: String,
    open: Option<Pull>,
}

impl Proposal {
    /// Works out all that would be sent. The clone gains objects, and refs below
    /// `refs/spack-agent/`.
    pub async fn prepare(config: &Config, request: &Request, context: &Context) -> Result<Self> {
        let verified = Verified::read(config)?;
        let proofs = verified::proofs(config, &request.proof, &context.progress)?;
        let github = GitHub::from_env(context)?;
        github.needs_token()?;
        let (workspace, name) = (&config.workspace, config.goal.spec.name());
        let root = &workspace.repository.root;
        let (clone, upstream) = locate(&github, root, request.repo.as_ref(), context).await?;
        let target = Target::find(&github, &upstream, request.branch.as_deref(), name).await?;
        let base_branch = target.base_branch(request.base.as_deref(), &upstream)?;
        let (base, parent) = target
            .fetch(&github, &clone, &upstream, &base_branch, name)
            .await?;

        let dir = Dir::of(&clone, workspace.recipe.parent().unwrap_or(root));
        let tree = dir.tree_on(&parent).await?;
        let recipe = std::fs::read_to_string(&workspace.recipe).at("read", &workspace.recipe)?;
        verified.check_unchanged(config)?;
        let now = dir.id_in(&tree).await;
        let has_commit = now != dir.id_in(&parent).await;
        if target.open.is_none() && now == dir.id_in(&base).await {
            let problem = format!("{} is as it is on {base_branch}", dir.path);
            return Err(unready(problem, "there is nothing to propose"));
        }
        if !request.commit.allow_secrets {
            dir.refuse_secrets(&parent, &tree).await?;
        }
        let sent = target.sent(&upstream, name);
        if has_commit && !request.commit.overwrite && dir.has_others_work(&sent, &parent).await? {
            return Err(unready(
                format!("someone else has changed {} on {}", dir.path, target.branch),
                format!(
                    "take their work into the recipe (`git show {parent:.12}`), verify it, \
                     and add --overwrite"
                ),
            ));
        }

        let before = dir.recipe_in(&base).await;
        let failures = description::first_failures(&verified.session);
        let failed: Vec<_> = failures.iter().map(|(toolchain, _)| *toolchain).collect();
        let change = |before: Option<&str>| description::title(name, before, &recipe, &failed);
        let title = match (request.title.as_deref(), &target.open) {
            (Some(title), _) => title.to_owned(),
            (None, Some(open)) => open.title.clone(),
            (None, None) => change(before.as_deref()),
        };
        let subject = match &verified.session.goal().review {
            _ if parent == base => description::message(&title, verified.session.revision()),
            Some(_) => format!("{name}: address review comments"),
            None => change(dir.recipe_in(&parent).await.as_deref()),
        };
        let message = dir.message(&subject, &verified.agents, request.commit.signoff)?;

        let mut agents = dir.agents(&base, &parent).await?;
        agents.extend(verified.agents.clone());
        let left_out = dir.left_out(&inside(&clone, root), &base, &tree).await?;
        let evidence = description::evidence(&verified, &proofs, &agents, left_out.len());
        let existing = target.open.as_ref().and_then(|it| it.body.as_deref());
        // A new pull request also brings whatever its branch had before.
        let known = target.open.as_ref().map_or(&base, |_| &parent);
        let file = Path::new(&dir.path).join("package.py");
        Ok(Self {
            fork: target.fork.as_ref().map_or_else(
                || likely_fork(&upstream, &target.login),
                |it| it.full_name.clone(),
            ),
            creates_fork: target.fork.is_none(),
            repository: upstream.full_name,
            base: base_branch,
            number: target.open.as_ref().map(|it| it.number),
            title,
            body: description::body(existing.unwrap_or_default(), &evidence),
            branch: target.branch,
            message: has_commit.then_some(message),
            diff: clone.run(&["diff-tree", "--patch", known, &tree]).await?,
            left_out: left_out.into_iter().collect(),
            findings: review(&file, before.as_deref(), &recipe),
            prepared: Prepared {
                github,
                clone,
                fork: target.fork,
                parent,
                tree,
                sent,
                evidence,
                sets_title: request.title.is_some() || target.open.is_none(),
            },
        })
    }

    /// Pushes, and opens or updates the pull request. Returns its URL, and is safe to repeat.
    pub async fn publish(&mut self, context: &Context) -> Result<String> {
        let Prepared {
            github,
            clone,
            parent,
            tree,
            sent,
            ..
        } = &self.prepared;
        self.read_again().await?;
        let mut commit = parent.clone();
        if let Some(message) = &self.message {
            commit = clone.text(&["commit-tree", tree, "-p", parent, "-m", message])?;
            let (fork, pushed) = (self.prepared.fork.clone(), (&*commit, &*self.branch));
            let fork = push_to_fork(github, clone, &self.repository, fork, pushed, context).await?;
            self.fork = fork.full_name;
        }
        clone.text(&["update-ref", sent, &commit])?;
        if let Some(open) = self.read_again().await? {
            self.body = description::body(&open.body.unwrap_or_default(), &self.prepared.evidence);
        }
        let mut fields = json!({"body": self.body});
        if self.prepared.sets_title {
            fields["title"] = self.title.as_str().into();
        }
        if self.number.is_none() {
            fields["head"] = format!("{}:{}", self.fork.owner, self.branch).into();
            fields["base"] = self.base.as_str().into();
            fields["draft"] = true.into();
        }
        let pull = github
            .save_pull(&self.repository, self.number, &fields)
            .await?;
        (self.number, self.title) = (Some(pull.number), pull.title);
        Ok(pull.html_url)
    }

    /// The open pull request as it is now. The question and the push may each have taken long.
    async fn read_again(&self) -> Result<Option<Pull>> {
        let Some(number) = self.number else {
            return Ok(None);
        };
        let pull = self.prepared.github.pull(&self.repository, number).await?;
        if pull.state != "open" {
            let problem = format!("{}#{number} has just been closed", self.repository);
            return Err(unready(problem, "run this again to open another"));
        }
        Ok(Some(pull))
    }
}

impl Target {
    async fn find(
        github: &GitHub,
        upstream: &Repository,
        chosen: Option<&str>,
        package: &str,
    ) -> Result<Self> {
        let (login, first) = (github.login().await?, format!("spack-agent/{package}"));
        let (mut branch, mut count) = (chosen.unwrap_or(&first).to_owned(), 1);
        // The branch of a pull request that was merged or closed is not used again.
        let open = loop {
            let pulls = github
                .pulls_from(&upstream.full_name, &format!("{login}:{branch}"))
                .await?;
            let is_unused = pulls.is_empty();
            let open = pulls.into_iter().find(|it| it.state == "open");
            if open.is_some() || is_unused || chosen.is_some() {
                break open;
            }
            count += 1;
            branch = format!("{first}-{count}");
        };
        let number = open.as_ref().map(|it| it.number);
        tracing::debug!(branch, open_pull_request = number, "chose the branch");
        let mut target = Self {
            fork: open.as_ref().and_then(|it| it.head.repo.clone()),
            login,
            branch,
            open,
        };
        if target.fork.is_none() {
            target.fork = own_fork(github, upstream, &target.login).await?;
        }
        let is_shared = |it: &Repository| it.default_branch == target.branch;
        if target.open.is_none()
            && (is_shared(upstream) || target.fork.as_ref().is_some_and(is_shared))
        {
            let problem = format!("{} is a default branch", target.branch);
            return Err(unready(
                problem,
                "name a new branch with --branch, or leave it out",
            ));
        }
        Ok(target)
    }

    fn sent(&self, upstream: &Repository, package: &str) -> String {
        let key = Digest::of([&upstream.clone_url, &self.login, &self.branch]);
        format!("refs/spack-agent/{package}/sent-{}", key.short())
    }

    fn base_branch(&self, chosen: Option<&str>, upstream: &Repository) -> Result<String> {
        match (chosen, &self.open) {
            (Some(chosen), Some(open)) if chosen != open.base.name => Err(unready(
                format!(
                    "#{} is open against {}, not {chosen}",
                    open.number, open.base.name
                ),
                "name another branch with --branch, for a second pull request",
            )),
            (_, Some(open)) => Ok(open.base.name.clone()),
            (chosen, None) => Ok(chosen.unwrap_or(&upstream.default_branch).to_owned()),
        }
    }

    /// Returns the commit at which the branch leaves upstream, and the parent of its next commit.
    ///
    /// A new branch starts where the clone left upstream. On anything newer, the directory as it is
    /// here would undo what upstream has done to it since.
    async fn fetch(
        &self,
        github: &GitHub,
        clone: &Git,
        upstream: &Repository,
        base_branch: &str,
        package: &str,
    ) -> Result<(String, String)> {
        let [base, head] = ["base", "head"].map(|it| format!("refs/spack-agent/{package}/{it}"));
        let theirs = |branch| format!("refs/heads/{branch}");
        let upstream = remote(clone, github, upstream)?;
        upstream.fetch(&[(&theirs(base_branch), &base)]).await?;
        if let Some(fork) = &self.fork
            && let fork = remote(clone, github, fork)?
            && fork.has_branch(&self.branch).await?
        {
            fork.fetch(&[(&theirs(&self.branch), &head)]).await?;
            return Ok((merge_base(clone, &head, &base).await?, clone.commit(&head)?));
        }
        let start = merge_base(clone, "HEAD", &base).await?;
        Ok((start.clone(), start))
    }
}

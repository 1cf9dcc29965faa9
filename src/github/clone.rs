//! The user's clone, and the repository on GitHub that its pull requests go to.

use std::path::Path;

use super::api::{GitHub, Repository};
use super::{Result, Slug, unready};
use crate::context::Context;
use crate::git::{self, Git, Remote};

/// Git at the top of the clone around `dir`, and the repository that its pull requests go to.
///
/// That is the `named` one, or else the remote `upstream`, or else `origin` or its parent.
pub async fn locate(
    github: &GitHub,
    dir: &Path,
    named: Option<&Slug>,
    context: &Context,
) -> Result<(Git, Repository)> {
    let top = Git::at(dir).top();
    let top = top.map_err(|it| it.hinted("the recipes must be in a git clone"))?;
    let clone = Git::at(&top).cancelled_by(&context.cancel);
    if let Some(slug) = named {
        return Ok((clone, github.repository(slug).await?));
    }
    for remote in ["upstream", "origin"] {
        let url = clone.text(&["remote", "get-url", remote]).ok();
        if let Some(slug) = url.and_then(|url| github.address.repository_at(&url)) {
            let mut repository = github.repository(&slug).await?;
            let parent = repository.parent.take().filter(|_| remote == "origin");
            tracing::debug!(remote, %slug, takes_parent = parent.is_some(), "chose the repository");
            return Ok((clone, parent.map_or(repository, |parent| *parent)));
        }
    }
    let (top, host) = (top.display(), github.address.host());
    Err(unready(
        format!("{top} has no remote named upstream or origin on {host}"),
        "name the repository with --repo OWNER/NAME; for another server, set GITHUB_API_URL",
    ))
}

/// One of the server's repositories, for `local` to fetch from and push to with the token.
pub fn remote(local: &Git, github: &GitHub, repository: &Repository) -> Result<Remote> {
    let url = github.address.clone_url(&repository.clone_url)?;
    Ok(Remote::new(local, url, github.token.as_ref()))
}

pub async fn merge_base(git: &Git, one: &str, other: &str) -> Result<String> {
    let hint = "the histories must meet; `git fetch --unshallow` completes a shallow clone";
    let found = git.run(&["merge-base", one, other]).await;
    Ok(found.map_err(|it| it.hinted(hint))?)
}

/// Whether a push was refused for changing workflows. GitHub takes upstream's changes to them for
/// the pusher's, if the fork lacks those.
pub fn is_about_workflows(error: &git::Error) -> bool {
    let signs = [
        "`workflow` scope",
        "`workflows` scope",
        "`workflows` permission",
    ];
    matches!(error, git::Error::Failed { reason, .. } if signs.iter().any(|it| reason.contains(it)))
}

pub fn with_push_hint(error: git::Error) -> git::Error {
    let hint = if is_about_workflows(&error) {
        "upstream's workflows have changed; sync your fork, or add that scope to the token"
    } else {
        "the token must be allowed to push there; if the branch has just moved, run this again"
    };
    error.hinted(hint)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{ExitStatus, Output};

    use miette::Diagnostic;

    use super::*;

    #[test]
    fn a_push_that_is_refused_for_a_workflow_says_to_sync_the_fork() {
        let refusal = |who: &str, lack: &str| {
            format!("refusing to allow {who} to create or update workflow `ci.yml` without {lack}")
        };
        let personal = refusal("a Personal Access Token", "`workflow` scope");
        let app = refusal("a GitHub App", "`workflows` permission");
        for (why, expected) in [
            (&*personal, "sync your fork"),
            (&*app, "sync your fork"),
            ("fetch first", "has just moved"),
        ] {
            let said = format!("To x\n ! [remote rejected] a -> workflow ({why})\nerror: failed\n");
            let output = Output {
                status: ExitStatus::from_raw(1 << 8),
                stdout: Vec::new(),
                stderr: said.into(),
            };
            let error = with_push_hint(git::Error::of("push".into(), Path::new(""), Ok(output)));
            let hint = error.help().unwrap().to_string();
            assert!(hint.contains(expected), "{why}");
        }
    }
}

//! The user's fork, which pull requests come from.

use std::time::Duration;

use backon::Retryable;

use super::api::{self, GitHub, Repository};
use super::clone::{is_about_workflows, remote, with_push_hint};
use super::{Result, Slug};
use crate::context::Context;
use crate::git::{self, Git};

/// The pauses, in seconds, between pushes to a fork that GitHub is still filling.
const FORK_PAUSES: [u64; 6] = [1, 2, 4, 8, 15, 30];

/// The name that a fork has, unless its owner chose another.
pub fn likely_fork(upstream: &Repository, login: &str) -> Slug {
    Slug {
        owner: login.to_owned(),
        name: upstream.full_name.name.clone(),
    }
}

/// The user's fork of `upstream`, or `upstream` itself if that is the user's.
pub async fn own_fork(
    github: &GitHub,
    upstream: &Repository,
    login: &str,
) -> Result<Option<Repository>> {
    let is_of_upstream = |it: &Repository| it.full_name == upstream.full_name;
    match github.repository(&likely_fork(upstream, login)).await {
        Ok(own) => Ok(Some(own)
            .filter(|it| is_of_upstream(it) || it.parent.as_deref().is_some_and(is_of_upstream))),
        Err(api::Error::Absent(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Pushes a commit to a branch of the `fork`, which is made if there is none, and returned.
pub async fn push_to_fork(
    github: &GitHub,
    clone: &Git,
    upstream: &Slug,
    fork: Option<Repository>,
    (commit, branch): (&str, &str),
    context: &Context,
) -> Result<Repository> {
    let (fork, pauses) = match fork {
        Some(fork) => (fork, &[][..]),
        None => (github.fork(upstream).await?, &FORK_PAUSES[..]),
    };
    let pauses: Vec<_> = pauses.iter().copied().map(Duration::from_secs).collect();
    let remote = remote(clone, github, &fork)?;
    let waiting = format!("waiting for the fork {}", fork.full_name);
    let push = (|| remote.push(commit, branch))
        .retry(pauses.into_iter())
        .when(|error| !context.cancel.is_cancelled() && !is_about_workflows(error))
        .notify(|_, _| context.progress.note(&waiting));
    let pushed = context.cancel.run_until_cancelled(push).await;
    (pushed.ok_or(git::Error::Cancelled)?).map_err(with_push_hint)?;
    Ok(fork)
}

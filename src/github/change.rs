//! A verified change as a commit's tree and message, with what its pull request would say.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::commit::Dir;
use super::verified::Verified;
use super::{Result, description};
use crate::config::Config;
use crate::files::{At, Versioned};
use crate::git::Git;

pub struct Change {
    pub tree: String,
    pub message: String,
    pub write_up: WriteUp,
}

/// A pull request's text, kept until it is opened.
#[derive(Serialize, Deserialize)]
pub struct WriteUp {
    /// The branch in the fork, by which GitHub knows whether this change has been proposed.
    pub branch: String,
    pub title: String,
    pub body: String,
}

impl Versioned for WriteUp {
    const VERSION: u64 = 1;
}

/// The branch of a package's change, which is a version or `repair`.
pub fn branch_name(package: &str, change: &str) -> String {
    format!("spack-agent/{package}-{change}")
}

impl Change {
    /// What a verified session has made of `parent`, in a `checkout` that has no other edit.
    /// `None` if it has changed nothing. The commit is to be made in `clone`.
    pub async fn verified(
        config: &Config,
        checkout: &Git,
        clone: &Git,
        parent: &str,
    ) -> Result<Option<Self>> {
        let verified = Verified::read(config)?;
        let file = &config.workspace.recipe;
        let dir = Dir::of(checkout, file.parent().unwrap_or(Path::new("")));
        // The build saw the files that git ignores too.
        let tree = dir.tree_with(parent, &["--force"]).await?;
        let earlier = dir.id_in(parent).await;
        if dir.id_in(&tree).await == earlier {
            return Ok(None);
        }
        let recipe = std::fs::read_to_string(file).at("read", file)?;
        let failures = description::first_failures(&verified.session);
        let failed: Vec<_> = failures.iter().map(|(toolchain, _)| *toolchain).collect();
        let before = dir.recipe_in(parent).await;
        let title =
            description::title(config.goal.spec.name(), before.as_deref(), &recipe, &failed);
        let subject = description::message(&title, verified.session.revision());
        let name = config.goal.spec.name();
        let branch = match verified.session.revision() {
            Some(revision) => branch_name(name, &revision.version),
            // A recipe that has changed since may need another repair.
            None => branch_name(name, &format!("repair-{:.7}", earlier.unwrap_or_default())),
        };
        let agents = &verified.agents;
        let evidence = description::evidence(&verified, &[], agents, 0);
        Ok(Some(Self {
            message: Dir::of(clone, &clone.dir).message(&subject, agents, false)?,
            write_up: WriteUp {
                body: description::body("", &evidence),
                branch,
                title,
            },
            tree,
        }))
    }
}

//! `pr open`: prepares a pull request for the verified recipe, and sends it once the user agrees.

use std::path::Path;

use serde::Serialize;

use super::{Exit, Report, Result};
use crate::config::Config;
use crate::context::Context;
use crate::github::Proposal;
pub use crate::github::Request;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    DryRun,
    Declined,
    Opened,
    Updated,
}

#[derive(Serialize)]
pub struct PullRequest {
    #[serde(flatten)]
    pub proposal: Proposal,
    pub outcome: Outcome,
    /// `None` until it is sent.
    pub url: Option<String>,
}

impl Report for PullRequest {
    fn exit(&self) -> Exit {
        Exit::met_if(self.outcome != Outcome::Declined)
    }
}

/// Works out all that would be sent, and sends nothing.
pub async fn prepare(file: &Path, request: &Request, context: &Context) -> Result<PullRequest> {
    Ok(PullRequest {
        proposal: Proposal::prepare(&Config::load(file)?, request, context).await?,
        outcome: Outcome::DryRun,
        url: None,
    })
}

/// Pushes the commit, and opens or updates the pull request.
pub async fn send(pull: &mut PullRequest, context: &Context) -> Result<()> {
    pull.outcome = (pull.proposal.number).map_or(Outcome::Opened, |_| Outcome::Updated);
    pull.url = Some(text::plain(&pull.proposal.publish(context).await?));
    Ok(())
}

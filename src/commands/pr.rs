//! `pr open`: prepares a pull request for the verified recipe, and sends it once the user agrees.

use std::path::Path;

use miette::{Diagnostic, MietteDiagnostic};
use regex::NoExpand;
use serde::Serialize;

use super::session::{config_of_session, update_command, update_meant};
use super::{Error, ErrorReport, Exit, Report, Result};
use crate::config::Config;
use crate::context::Context;
use crate::github::Proposal;
pub use crate::github::Request;
use crate::runner::Backend;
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
pub async fn prepare(
    file: &Path,
    backend: Option<Backend>,
    package: Option<&str>,
    request: &Request,
    context: &Context,
) -> Result<PullRequest> {
    let proposal = match update_meant(file, package)? {
        None => Proposal::prepare(&config_of_session(file, backend)?, request, context).await?,
        Some(update) => {
            let prepared = Proposal::prepare(&update, request, context).await;
            prepared.map_err(|error| for_an_update(&error, &update))?
        }
    };
    Ok(PullRequest {
        proposal,
        outcome: Outcome::DryRun,
        url: None,
    })
}

/// The same error, with `update` in its hint in place of `run`, which cannot find such a session.
fn for_an_update(error: &dyn Diagnostic, update: &Config) -> Error {
    let ErrorReport { message, hint } = ErrorReport::of(error);
    let run = text::built_in("spack-agent run( --resume)?");
    let hint = hint.map(|it| {
        run.replace(&it, NoExpand(&update_command(update)))
            .into_owned()
    });
    let mut error = MietteDiagnostic::new(message);
    error.help = hint;
    error.into()
}

/// Pushes the commit, and opens or updates the pull request.
pub async fn send(pull: &mut PullRequest, context: &Context) -> Result<()> {
    pull.outcome = (pull.proposal.number).map_or(Outcome::Opened, |_| Outcome::Updated);
    pull.url = Some(text::plain(&pull.proposal.publish(context).await?));
    Ok(())
}

//! `update`: adds a release to a recipe and verifies it, or else leaves the recipe as it was.

mod report;
mod sessions;

use std::num::NonZero;
use std::path::{Path, PathBuf};

pub use report::Updated;

use super::executor::Resumable;
use super::verify::{self, Comparing, Destinations, Pushing};
use super::{Choice, Exit, Report, Result, Selection, refusal};
use crate::context::Context;
use crate::repair::update::{self, Archives, Outcome, Underway};
use crate::spack::{Spec, matrix};
use sessions::Sessions;

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags")]
pub struct Request {
    #[command(flatten)]
    pub choice: Choice,

    /// The release's archive, in place of a download; may be repeated, or name a directory of them
    #[arg(long = "archive", value_name = "FILE")]
    pub archives: Vec<PathBuf>,

    /// First update the dependencies of which the release needs a newer version
    #[arg(long)]
    pub recursive: bool,

    /// Also build the new version with each of its boolean variants flipped
    #[arg(long)]
    pub variants: bool,

    /// Run the new version's own tests
    #[arg(long)]
    pub test: bool,

    /// Build the new version again, although an earlier try has built it
    #[arg(long)]
    pub rebuild: bool,

    /// How many cells run at once [default: as many as the CPUs and the memory allow]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZero<usize>>,

    #[command(flatten)]
    pub comparing: Comparing,

    #[command(flatten)]
    pub destinations: Destinations,

    #[command(flatten)]
    pub pushing: Pushing,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub executor: Resumable,
}

/// Updates one package. Once a recipe may have been edited, a fault is a part of the report.
pub async fn update(file: &Path, request: &Request, context: &Context) -> Result<Updated> {
    let spec = request.only_spec()?;
    let set_up = request
        .selection
        .resolve(file, Some(spec), "update", context);
    let set_up = Box::pin(set_up).await;
    let repository = set_up.as_ref().ok().map(|it| &it.project.repository);
    let logs = request.destinations.prepare(repository);
    let (mut setup, logs) = (set_up?, logs?);
    request.pushing.configure(&mut setup)?;
    matrix::check_recipe(spec, &setup.project.repository)?;
    for toolchain in &setup.toolchains {
        spec.allows(*toolchain)?;
    }
    request.comparing.check(&setup, context).await?;

    let archives = Archives::list(&request.archives)?;
    let underway = Underway::begin(&context.cache)?;
    let mut sessions = Sessions::new(file, request, &setup, archives, underway, context)?;
    let (mut update, had_version) = Box::pin(sessions.update(spec)).await?;
    let mut verified = None;
    if update.outcome == Outcome::Verified && request.asks_for_more() {
        let more = request.verification(&update.spec);
        match Box::pin(verify::verify(file, &more, context)).await {
            Ok(more) => verified = Some(more).inspect(|it| judge(&mut update, &it.report)),
            Err(error) => update.stop_for(&*error),
        }
    }
    if update.outcome != Outcome::Verified && context.cancel.is_cancelled() {
        (update.outcome, update.reason, update.hint) = (Outcome::Interrupted, None, None);
    }
    let (dependencies, kept) = Box::pin(sessions.end(&update)).await?;
    let verified = match verified {
        Some(verified) => verified,
        None => report::as_a_verification(&update, setup, logs, context),
    };
    Ok(Updated {
        update,
        had_version,
        dependencies,
        kept,
        verified,
    })
}

/// Holds an update that has passed to the cells that were asked for beyond its own.
fn judge(update: &mut update::Report, more: &verify::Report) {
    update.outcome = match more.exit() {
        Exit::Met => return,
        Exit::NotMet => Outcome::Failed,
        Exit::CouldNotWork => Outcome::Error,
        Exit::Interrupted => Outcome::Interrupted,
    };
    let reason = match more.push.iter().flat_map(|it| &it.errors).next() {
        Some(_) => "the new version passes, but could not be pushed".into(),
        None => format!(
            "the new version passes, but not all cells do: {}",
            more.totals()
        ),
    };
    update.reason = Some(reason);
}

impl Request {
    fn only_spec(&self) -> Result<&Spec> {
        let Choice {
            specs,
            maintainer,
            env,
        } = &self.choice;
        match &specs[..] {
            [spec] if maintainer.is_empty() && env.is_none() => Ok(spec),
            _ => Err(refusal(
                "name one package to update",
                "as in `spack-agent update zlib-ng`; `spack-agent outdated` lists those with newer releases",
            )),
        }
    }

    /// Whether a flag asks for what only `verify` does.
    fn asks_for_more(&self) -> bool {
        let Comparing {
            dependents,
            compare,
        } = &self.comparing;
        self.variants || dependents.is_some() || compare.is_some() || self.pushing.push.is_some()
    }

    fn verification(&self, spec: &Spec) -> verify::Request {
        let mut executor = self.executor.clone();
        // A submission that was cut short goes on by itself, and this one may be the first.
        executor.resume = false;
        verify::Request {
            specs: vec![spec.clone()],
            variants: self.variants,
            test: self.test,
            parallel: self.parallel,
            comparing: self.comparing.clone(),
            destinations: self.destinations.clone(),
            pushing: self.pushing.clone(),
            selection: self.selection.clone(),
            executor,
            ..verify::Request::default()
        }
    }
}

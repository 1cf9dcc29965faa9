//! `update`: adds a release to a recipe and verifies it, or else leaves the recipe as it was.

mod report;
mod sessions;

use std::num::NonZero;
use std::path::{Path, PathBuf};

pub use report::Updated;

use super::campaign::{self, Summary};
use super::executor::Resumable;
use super::verify::{self, Comparing, Destinations, Pushing};
use super::{Choice, Exit, Report, Result, Selection, refusal};
use crate::campaign::Kind;
use crate::context::Context;
use crate::repair::update::{self, Archives, Outcome, Underway};
use crate::spack::{Spec, matrix};
use sessions::Sessions;

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags")]
pub struct Request {
    #[command(flatten)]
    pub choice: Choice,

    /// Every recipe that has a newer release
    #[arg(long, conflicts_with_all = ["specs", "maintainer", "env"])]
    pub all: bool,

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

    /// How many cells, or a campaign's packages, run at once [default: by the CPUs and the memory]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZero<usize>>,

    #[command(flatten)]
    pub comparing: Comparing,

    #[command(flatten)]
    pub destinations: Destinations,

    #[command(flatten)]
    pub pushing: Pushing,

    #[command(flatten)]
    pub campaign: campaign::Options,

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

/// Updates many packages, each on a branch of its own.
pub async fn many(file: &Path, request: &Request, context: &Context) -> Result<Summary> {
    let (to, comparing) = (&request.destinations, &request.comparing);
    let on_a_branch =
        "check out a package's branch afterwards, and give it to `spack-agent verify`";
    let reports = "use --json, or `spack-agent serve --html FILE` afterwards";
    let unfit = [
        ("--variants", request.variants, on_a_branch),
        ("--dependents", comparing.dependents.is_some(), on_a_branch),
        ("--compare", comparing.compare.is_some(), on_a_branch),
        ("--push", request.pushing.push.is_some(), on_a_branch),
        ("--junit", to.junit.is_some(), reports),
        ("--markdown", to.markdown.is_some(), reports),
        ("--html", to.html.is_some(), reports),
        ("--logs", to.logs.is_some(), reports),
    ];
    if let Some((flag, _, hint)) = unfit.into_iter().find(|(_, is_given, _)| *is_given) {
        let problem = format!("{flag} is for the update of one package, and this is a campaign");
        return Err(refusal(problem, hint));
    }
    let request = campaign::Request {
        kind: Kind::Update,
        choice: &request.choice,
        selection: &request.selection,
        options: &request.campaign,
        archives: &request.archives,
        recursive: request.recursive,
        test: request.test,
        rebuild: request.rebuild,
        parallel: request.parallel,
        executor: &request.executor,
    };
    campaign::run(file, &request, context).await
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
    /// Whether it names several packages, selects some, or has a campaign's flag.
    pub fn is_campaign(&self) -> bool {
        let choice = &self.choice;
        let selects = self.all || !choice.maintainer.is_empty() || choice.env.is_some();
        selects || choice.specs.len() > usize::from(!self.campaign.is_given())
    }

    fn only_spec(&self) -> Result<&Spec> {
        self.choice.specs.first().ok_or_else(|| {
            refusal(
                "name the packages to update, or select them with --maintainer, --env or --all",
                "`spack-agent outdated` lists those with newer releases",
            )
        })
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

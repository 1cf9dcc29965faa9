//! `update`: adds a release to a recipe and verifies it, or else leaves the recipe as it was.

mod flags;
mod report;
mod sessions;
mod versions;

use std::path::{Path, PathBuf};

pub use flags::Flags;
pub(super) use report::Ended;
pub use report::Updated;
pub(super) use sessions::Sessions;

use super::campaign::{self, Summary};
use super::{Choice, Result, refusal};
use crate::campaign::Kind;
use crate::context::Context;
use crate::files::{Digest, tree};
use crate::repair::update::{Archives, Outcome, Underway, put_back_abandoned};
use crate::spack::{Spec, matrix};
use versions::Versions;

#[derive(Debug, clap::Args)]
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

    #[command(flatten)]
    pub flags: Flags,

    #[command(flatten)]
    pub campaign: campaign::Options,
}

/// Updates one package. Once a recipe may have been edited, a fault is a part of the report.
pub async fn update(file: &Path, request: &Request, context: &Context) -> Result<Updated> {
    // Setting up meets any fault of this again, and puts back a killed update that is not held.
    let Ok((checkout, identity)) = request.identity(file) else {
        return Box::pin(carry_out(file, request, None, None, context)).await;
    };
    let killed = Underway::take_over(&context.cache, &checkout, identity).unwrap_or_default();
    let has_taken_over = killed.is_some();
    let updated = Box::pin(carry_out(file, request, Some(identity), killed, context)).await;
    if has_taken_over && updated.is_err() {
        put_back_abandoned(&checkout, context).await?;
    }
    updated
}

async fn carry_out(
    file: &Path,
    request: &Request,
    identity: Option<Digest>,
    killed: Option<Underway>,
    context: &Context,
) -> Result<Updated> {
    let spec = request.only_spec()?;
    let flags = &request.flags;
    let (setup, logs) = flags.set_up(file, Some(spec), "update", context).await?;
    matrix::check_recipe(spec, &setup.project.repository)?;
    for toolchain in &setup.toolchains {
        spec.allows(*toolchain)?;
    }
    let archives = Archives::list(&request.archives)?;
    let mut sessions = Sessions::new(file, flags, &setup, killed, context)?;
    let mut versions = Versions {
        request,
        identity,
        archives,
        sessions: &mut sessions,
    };
    let (update, had_version) = Box::pin(versions.update(spec)).await?;
    let ended = Box::pin(sessions.end(update, |it| it == Outcome::Verified)).await?;
    Ok(ended.report(had_version, setup, logs, context))
}

/// Updates many packages, each on a branch of its own.
pub async fn many(file: &Path, request: &Request, context: &Context) -> Result<Summary> {
    let flags = &request.flags;
    let (to, comparing) = (&flags.destinations, &flags.comparing);
    let on_a_branch =
        "check out a package's branch afterwards, and give it to `spack-agent verify`";
    let reports = "use --json, or `spack-agent serve --html FILE` afterwards";
    let unfit = [
        ("--variants", flags.variants, on_a_branch),
        ("--dependents", comparing.dependents.is_some(), on_a_branch),
        ("--compare", comparing.compare.is_some(), on_a_branch),
        ("--push", flags.pushing.push.is_some(), on_a_branch),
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
        selection: &flags.selection,
        options: &request.campaign,
        archives: &request.archives,
        recursive: request.recursive,
        test: flags.test,
        rebuild: flags.rebuild,
        parallel: flags.parallel,
        executor: &flags.executor,
    };
    campaign::run(file, &request, context).await
}

impl Request {
    /// Whether it names several packages, selects some, or has a campaign's flag.
    pub fn is_campaign(&self) -> bool {
        let choice = &self.choice;
        let selects = self.all || !choice.maintainer.is_empty() || choice.env.is_some();
        selects || choice.specs.len() > usize::from(!self.campaign.is_given())
    }

    /// The checkout, and a digest of all that decides what the sessions do there.
    fn identity(&self, file: &Path) -> Result<(PathBuf, Digest)> {
        let (spec, flags) = (self.only_spec()?, &self.flags);
        let (settings, workspace) = flags.selection.settings(file)?;
        let host_spack = workspace.as_ref().and_then(|it| it.host_spack.clone());
        let (checkout, repository) = flags.selection.recipes(workspace, Some(spec))?;
        let archives = Archives::list(&self.archives)?;
        let archives: Vec<_> = archives.files().map(tree::stamp).collect();
        let asked = (spec, archives, self.recursive, flags.test, flags.rebuild);
        let all = format!("{:?}", (asked, settings, host_spack, repository.root));
        Ok((checkout, Digest::of([all])))
    }

    fn only_spec(&self) -> Result<&Spec> {
        self.choice.specs.first().ok_or_else(|| {
            refusal(
                "name the packages to update, or select them with --maintainer, --env or --all",
                "`spack-agent outdated` lists those with newer releases",
            )
        })
    }
}

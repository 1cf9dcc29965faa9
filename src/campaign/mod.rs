//! Many packages' updates or repairs in one command, each of which leaves a branch.
//!
//! Each package is a repair session in a private checkout of one commit, and all share the stores.
//! The campaign works in rounds. A package that is blocked by another of the campaign comes again
//! in a later round, on that one's branch, so no branch depends on which session ended first.

mod branches;
mod budget;
mod checkouts;
mod choosing;
mod dir;
mod groups;
mod pulls;
mod record;
mod rounds;
mod turn;

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use checkouts::Checkouts;
pub use dir::{Dir, Record};
pub use groups::{Group, groups};
pub use pulls::Pace;
pub use record::{Budgets, Ending, Head, Kind, Member, State, Stop};

use crate::config::{AgentSettings, RunnerSettings};
use crate::context::Context;
use crate::files::{self, Digest, RunDir};
use crate::git::{self, private};
use crate::github::{self, Drafts, Slug};
use crate::repair::update::Archives;
use crate::runner::{self, Image, Runner, slurm};
use crate::spack::{self, Project, Spec};
use crate::{repair, text};
use branches::Branches;
use budget::Watch;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("this campaign is running already, as {holder}")]
    #[diagnostic(help("wait for it or stop it; `spack-agent campaign` shows how far it is"))]
    Busy { holder: String },
    #[error("{problem}")]
    Refused {
        problem: String,
        #[help]
        hint: String,
    },
    #[error("cannot go on with the campaign")]
    #[diagnostic(help("--fresh starts it anew, and keeps its branches and what it has built"))]
    Damaged(#[source] files::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Git(#[from] git::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] private::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    GitHub(#[from] github::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Session(#[from] repair::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Spack(#[from] spack::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Runner(#[from] runner::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

type Result<T> = std::result::Result<T, Error>;

fn refused(problem: impl Into<String>, hint: impl Into<String>) -> Error {
    let (problem, hint) = (problem.into(), hint.into());
    Error::Refused { problem, hint }
}

/// What a command asks of a campaign.
pub struct Order<'a> {
    pub kind: Kind,
    pub title: String,
    /// What tells its choice of packages from another command's.
    pub identity: Value,
    pub packages: Vec<Chosen>,
    /// The user's recipes, and a runner for the jobs that belong to no package.
    pub project: &'a Project,
    pub runner: &'a Runner,
    pub settings: RunnerSettings,
    pub agent: Option<AgentSettings>,
    pub archives: Archives,
    pub building: Building,
    /// Whether a dependency that has to be updated first joins the campaign.
    pub recursive: bool,
    pub fresh: bool,
    pub budgets: Budgets,
    pub pull_requests: Option<(Pace, Option<Slug>)>,
}

/// One of the packages that a command names or selects.
#[derive(Clone)]
pub struct Chosen {
    pub spec: Spec,
    pub is_named: bool,
}

/// How the packages are built.
pub struct Building {
    pub test: bool,
    pub rebuild: bool,
    pub at_once: Option<usize>,
    pub slurm: Option<slurm::Options>,
}

/// A campaign that this process holds.
struct Campaign<'a> {
    order: &'a Order<'a>,
    dir: Dir,
    branches: Branches,
    checkouts: Checkouts,
    /// Its token is also cancelled by a budget.
    context: Context,
}

/// Starts the campaign or goes on with it, until it is done, interrupted or out of a budget.
pub async fn run(order: &Order<'_>, context: &Context) -> Result<Dir> {
    let began = Timestamp::now();
    let watch = Watch::start(order.budgets, &context.cancel);
    let mut branches = Branches::around(&order.project.repository.root, &watch.cancel)?;
    let dir = Dir::of(&context.cache, order.kind, order.key(branches.top()));
    branches.campaign = dir.id();
    let _held = dir.hold()?;
    RunDir::keep_newest(&Dir::finished(&context.cache));
    let campaign = Campaign {
        checkouts: Checkouts::of(&context.cache, &branches.clone, order.project),
        context: Context {
            cancel: watch.cancel.clone(),
            ..context.clone()
        },
        order,
        dir,
        branches,
    };
    let ready = Box::pin(campaign.begin(began)).await;
    let (mut head, members, drafts) = ready.map_err(|error| watch.explain(error))?;

    let (verified, to_propose) = mpsc::unbounded_channel();
    let (dir, since) = (&campaign.dir, head.counted_since);
    let volumes = order.runner.volumes().await?;
    let disk = watch.disk(dir, &volumes, head.started);
    let work = async {
        let proposing = pulls::open_all(&campaign, drafts.as_ref(), &members, since, to_propose);
        let building = campaign.rounds(&mut head, members.clone(), verified);
        tokio::try_join!(Box::pin(building), Box::pin(proposing))
    };
    let (worked, disk) = disk.during(work).await;
    let stop = match worked {
        Ok((starved, true)) => (starved > 0).then_some(Stop::Tokens),
        Err(error) if !watch.cancel.is_cancelled() => return Err(error),
        _ => Some(watch.stop()),
    };
    if stop == Some(Stop::Disk) {
        campaign.free_the_unfinished(&head)?;
    }
    head.ending = Some(Ending {
        at: Timestamp::now(),
        seconds: Timestamp::now()
            .duration_since(began)
            .as_secs()
            .unsigned_abs(),
        stop,
        disk,
    });
    files::save(&campaign.dir.head_file(), &head)?;
    Ok(campaign.dir)
}

impl Order<'_> {
    /// The same for the same command. Budgets, archives, the network and the executor may change.
    fn key(&self, clone: &Path) -> Digest {
        let agent = (self.agent.as_ref()).map(|it| (it.kind, &it.model));
        let settings = &self.settings;
        let places = [clone, &self.project.repository.root].map(Path::to_string_lossy);
        let parts = json!([
            self.identity,
            [self.building.test, self.recursive],
            places,
            (settings.backend, &settings.toolchains, agent),
            crate::config::project::runner_digest(settings),
        ]);
        Digest::of([parts.to_string()])
    }
}

impl Campaign<'_> {
    /// Has the packages chosen and stored, and GitHub ready, before anything is built.
    async fn begin(&self, began: Timestamp) -> Result<(Head, Vec<Member>, Option<Drafts>)> {
        let (order, progress) = (self.order, &self.context.progress);
        let earlier = match self.dir.read() {
            Err(error @ files::Error::Newer { .. }) => return Err(error.into()),
            _ if order.fresh => None,
            read => read.map_err(Error::Damaged)?,
        };
        let midway = earlier.as_ref().filter(|it| it.head.is_midway());
        let base = match midway {
            Some(record) => record.head.base.clone(),
            None => self.branches.head()?,
        };
        let mut drafts = None;
        if let Some((_, repository)) = &order.pull_requests {
            self.branches.needs_author()?;
            let (root, repository) = (&order.project.repository.root, repository.as_ref());
            drafts = Some(Drafts::prepare(root, repository, &base, &self.context).await?);
        }
        // What would be every package's error is found once.
        if let Some(options) = &order.building.slurm {
            (slurm::largest_node(options).await).map_err(spack::Error::from)?;
        }
        for toolchain in &order.settings.toolchains {
            order.runner.image(Image::Builder(*toolchain)).await?;
        }
        let edited = self.branches.uncommitted(&order.project.repository.root)?;
        if let Some(first) = edited.first() {
            progress.warn(format!(
                "the branches start from commit {base:.12}, without your uncommitted edits to {}, \
                 such as {}",
                text::count(edited.len(), "file"),
                text::plain(&first.to_string_lossy())
            ));
        }

        let was_cut_short = |it: &Record| {
            (it.head.ending).is_none_or(|ending| ending.stop == Some(Stop::Interrupted))
        };
        let counts_on = earlier.as_ref().is_some_and(was_cut_short);
        let Record { mut head, members } = match earlier {
            Some(record) if record.head.is_midway() => Box::pin(self.go_on(record)).await?,
            earlier => {
                let mut record = Box::pin(self.choose(base, earlier)).await?;
                if let Some(drafts) = &drafts {
                    pulls::pass_over_the_proposed(self, drafts, &mut record.members).await?;
                }
                record
            }
        };
        if !counts_on {
            head.counted_since = Timestamp::now();
            files::remove(&self.dir.tokens())?;
        }
        (head.began, head.budgets, head.ending) = (began, order.budgets, None);
        head.packages = members.iter().map(|it| it.package.clone()).collect();
        files::save(&self.dir.head_file(), &head)?;
        Ok((head, members, drafts))
    }

    /// Removes the sessions that were cut short, whose stages may be what has filled the disk.
    fn free_the_unfinished(&self, head: &Head) -> Result<()> {
        for package in &head.packages {
            if (self.dir.member(package)?).is_some_and(|it| it.state.is_open()) {
                files::remove(self.dir.session(package).path())?;
            }
        }
        Ok(())
    }
}

//! Campaigns: `update` of many packages, `repair`, and `campaign`, which shows one.

mod options;
mod summary;

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use serde_json::json;

pub use options::Options;
pub use summary::{Listing, Outline, Shown, Summary};

use super::executor::Resumable;
use super::selection::usable_agent;
use super::{Choice, Result, Selection, refusal};
use crate::campaign::{self, Building, Chosen, Dir, Kind, Order};
use crate::config::AgentKind;
use crate::context::Context;
use crate::files::{self, paths};
use crate::repair::update::Archives;
use crate::text;

const TITLE_WIDTH: usize = 100;

/// What `update` or `repair` asks for.
pub struct Request<'a> {
    pub kind: Kind,
    pub choice: &'a Choice,
    pub selection: &'a Selection,
    pub options: &'a Options,
    pub archives: &'a [PathBuf],
    pub recursive: bool,
    pub test: bool,
    pub rebuild: bool,
    pub parallel: Option<NonZero<usize>>,
    pub executor: &'a Resumable,
}

#[derive(Debug, clap::Args)]
pub struct Repair {
    #[command(flatten)]
    choice: Choice,

    /// Also run each package's own tests
    #[arg(long)]
    test: bool,

    /// How many packages are worked on at once [default: one for each four CPUs, from 2 to 8]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZero<usize>>,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    executor: Resumable,
}

#[derive(Debug, clap::Args)]
pub struct Show {
    /// Its name, or the start of that [default: the latest]
    #[arg(value_name = "NAME")]
    name: Option<String>,

    /// List the campaigns in the cache
    #[arg(long, conflicts_with = "name")]
    list: bool,
}

/// Verifies each spec, repairs those that fail, and leaves a branch for each repair.
pub async fn repair(file: &Path, request: &Repair, context: &Context) -> Result<Summary> {
    if request.choice.is_empty() {
        let hint = "name some specs, or select packages with --maintainer or --env";
        return Err(refusal("there is nothing to repair", hint));
    }
    let request = Request {
        kind: Kind::Repair,
        choice: &request.choice,
        selection: &request.selection,
        options: &request.options,
        archives: &[],
        recursive: false,
        test: request.test,
        rebuild: false,
        parallel: request.parallel,
        executor: &request.executor,
    };
    run(file, &request, context).await
}

/// Starts a campaign, or goes on with the one that the same request has started.
pub async fn run(file: &Path, request: &Request<'_>, context: &Context) -> Result<Summary> {
    let (choice, selection, options) = (request.choice, request.selection, request.options);
    let named = request.named()?;
    // A campaign goes on by itself, so `--resume` asks for nothing more.
    let mut executor = request.executor.clone();
    executor.resume = false;
    let slurm = executor.slurm()?;
    let archives = Archives::list(request.archives)?;
    let command = request.kind.to_string();
    // A package's default may well build where the environment's version or variant does not.
    let keeps_roots = request.kind == Kind::Repair;
    let resolved = choice.resolve(file, selection, &command, keeps_roots, context);
    let (setup, mut specs) = Box::pin(resolved).await?;
    let repository = &setup.project.repository;
    for foreign in specs.extract_if(.., |it| !repository.contains(it.name())) {
        let root = repository.root.display();
        let warning = format!("{foreign} is left out, since its recipe is not in {root}");
        context.progress.warn(warning);
    }
    for toolchain in &setup.toolchains {
        specs.iter().try_for_each(|it| it.allows(*toolchain))?;
    }
    let chosen = specs.into_iter().map(|spec| Chosen {
        is_named: named.contains(spec.name()),
        spec,
    });
    let (specs, maintainers) = (
        choice.specs.iter().map(ToString::to_string),
        &choice.maintainer,
    );
    let (settings, _) = selection.settings(file)?;
    let agent = usable_agent(file, &settings, context)?;
    let is_uncounted =
        (agent.iter()).any(|it| it.kind == AgentKind::Command && it.base_url.is_none());
    if options.budgets().tokens.is_some() && is_uncounted {
        return Err(refusal(
            "--max-tokens cannot be kept, since nothing counts what this agent's command sends",
            "set agent.base_url, so that its requests go through the broker",
        ));
    }
    let order = Order {
        kind: request.kind,
        title: request.title(),
        identity: json!([
            specs.collect::<BTreeSet<_>>(),
            BTreeSet::from_iter(maintainers),
            (choice.env.as_deref()).map(|it| paths::resolve_or_keep(it).display().to_string()),
        ]),
        packages: chosen.collect(),
        project: &setup.project,
        runner: &setup.runner,
        agent,
        settings,
        archives,
        building: Building {
            test: request.test,
            rebuild: request.rebuild,
            at_once: request.parallel.map(NonZero::get),
            slurm,
        },
        recursive: request.recursive,
        fresh: options.fresh,
        budgets: options.budgets(),
        pull_requests: options.pull_requests(),
    };
    let dir = Box::pin(campaign::run(&order, context)).await?;
    // It held only the look-up of releases.
    files::remove(setup.dir.path())?;
    Summary::read(&dir)
}

impl Request<'_> {
    /// The packages that are named. Each gets one branch, so none may be named in two ways.
    fn named(&self) -> Result<BTreeSet<&str>> {
        let specs = &self.choice.specs;
        let mut first = std::collections::BTreeMap::new();
        for spec in specs {
            let other = *first.entry(spec.name()).or_insert(spec);
            if other != spec {
                return Err(refusal(
                    format!("{other} and {spec} are one package, which gets one branch"),
                    "name it once, and the other spec in a second command",
                ));
            }
        }
        Ok(first.into_keys().collect())
    }

    fn title(&self) -> String {
        let choice = self.choice;
        let mut words = vec![self.kind.to_string()];
        words.extend(
            choice
                .maintainer
                .iter()
                .map(|it| format!("--maintainer {it}")),
        );
        words.extend(
            choice
                .env
                .iter()
                .map(|it| format!("--env {}", it.display())),
        );
        words.extend(choice.specs.iter().map(|it| text::shell_word(it.as_str())));
        words.extend(choice.is_empty().then(|| "--all".into()));
        text::one_line(&text::plain(&words.join(" ")), TITLE_WIDTH)
    }
}

/// Shows a campaign as it is now, whether it is running or not.
pub fn show(request: &Show, context: &Context) -> Result<Shown> {
    let all = Dir::all(&context.cache);
    if request.list {
        return Ok(Shown::All(Listing::read(&all, &context.progress)));
    }
    let name = request.name.as_deref().unwrap_or_default();
    let found: Vec<_> = all.iter().filter(|it| it.id().starts_with(name)).collect();
    let problem = match (&found[..], &request.name) {
        ([dir], _) | ([dir, ..], None) => return Ok(Shown::One(Summary::read(dir)?.into())),
        ([], None) => {
            let hint = "`spack-agent update A B C` or `spack-agent repair A B C` starts one";
            return Err(refusal("there is no campaign", hint));
        }
        ([], _) => format!("there is no campaign {}", text::plain(name)),
        _ => format!("several campaigns' names start with {name}"),
    };
    Err(refusal(problem, "`spack-agent campaign --list` names them"))
}

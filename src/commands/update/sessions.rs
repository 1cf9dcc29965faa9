//! The sessions of one `update` or `create`: the package's, and before it its dependencies'.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use super::flags::Flags;
use super::report::Ended;
use crate::commands::selection::{Setup, usable_agent};
use crate::commands::{Exit, Report as _, Result, verify};
use crate::config::{AgentSettings, Config, RunnerSettings, Workspace};
use crate::context::Context;
use crate::files::paths;
use crate::repair::Options;
use crate::repair::update::{self, Outcome, Report, Underway};
use crate::spack::Spec;
use crate::spack::recipe::{self, Recipe};

pub(in crate::commands) struct Sessions<'a> {
    flags: &'a Flags,
    pub(super) setup: &'a Setup,
    pub(super) context: &'a Context,
    file: &'a Path,
    pub runner: RunnerSettings,
    agent: Option<AgentSettings>,
    pub options: Options,
    pub underway: Underway,
    /// The reports of the dependencies, in the order in which they ended.
    pub(super) dependencies: Vec<Report>,
    /// The diffs of the updates that were left waiting for a dependency.
    pub(super) unmade: String,
}

impl<'a> Sessions<'a> {
    /// Begins afresh, or takes up the sessions of a command that was `killed`.
    pub fn new(
        file: &'a Path,
        flags: &'a Flags,
        setup: &'a Setup,
        killed: Option<Underway>,
        context: &'a Context,
    ) -> Result<Self> {
        let underway = killed.map_or_else(|| Underway::begin(&context.cache), Ok)?;
        let (runner, _) = flags.selection.settings(file)?;
        let agent = usable_agent(file, &runner, context)?;
        Ok(Self {
            options: Options {
                rebuild: flags.rebuild,
                parallel: flags.parallel.map(NonZero::get),
                slurm: flags.executor.slurm()?,
                is_for_push: setup.project.is_for_push,
                ..Options::default()
            },
            file,
            flags,
            setup,
            context,
            runner,
            agent,
            underway,
            dependencies: Vec::new(),
            unmade: String::new(),
        })
    }

    /// Reads a recipe, and keeps other updates from it.
    pub fn lock(&mut self, package: &str) -> Result<Recipe> {
        let file = self.setup.project.repository.recipe(package);
        self.underway.lock(&self.context.cache, package, &file)?;
        Ok(Recipe::from_bytes(
            &recipe::read_file(&file)?.unwrap_or_default(),
        ))
    }

    pub fn config(&self, spec: Spec) -> Config {
        let project = &self.setup.project;
        let workspace = Workspace {
            source: PathBuf::new(),
            packages: project.packages.path.clone(),
            repository: project.repository.clone(),
            recipe: PathBuf::new(),
            host_spack: project.host_spack.clone(),
        };
        let (dir, runner) = (self.underway.state_dir(spec.name()), self.runner.clone());
        let (agent, cache) = (self.agent.as_ref(), &self.context.cache);
        Config {
            file: paths::resolve_or_keep(self.file),
            ..Config::for_package(spec, &workspace, dir, runner, agent, cache)
        }
    }

    /// Carries a session that [`Self::underway`] lists to its end.
    pub async fn carry(&self, config: &Config, options: &Options) -> Report {
        let report = Box::pin(update::carry(config, options, self.context)).await;
        report.unwrap_or_else(|error| Report::prevented(&config.goal.spec, &error))
    }

    /// Takes a dependency's report. If that is no pass, gives the `blocked` package its reason.
    pub fn has_come_first(&mut self, report: Report, blocked: &mut Report) -> bool {
        let is_verified = report.outcome == Outcome::Verified;
        if !is_verified {
            let reason = report.reason.clone().unwrap_or(report.outcome.to_string());
            blocked.reason = Some(format!("{} has to come first: {reason}", report.spec));
            blocked.hint.clone_from(&report.hint);
            // A dependency's failure leaves this one blocked.
            if report.outcome != Outcome::Failed {
                blocked.outcome = report.outcome;
            }
        }
        self.dependencies.push(report);
        is_verified
    }

    /// Verifies what the flags ask for beyond the session. Then keeps all edits if they may
    /// `stay` with that outcome, and else takes them all back.
    pub async fn end(self, mut update: Report, stay: fn(Outcome) -> bool) -> Result<Ended> {
        let (context, mut more) = (self.context, None);
        if update.outcome == Outcome::Verified && self.flags.asks_for_more() {
            let mut request = self.flags.verification(&update.spec);
            (request.selection.externals).clone_from(&self.runner.externals);
            match Box::pin(verify::verify(self.file, &request, context)).await {
                Ok(cells) => more = Some(cells).inspect(|it| judge(&mut update, &it.report)),
                Err(error) => update.stop_for(&*error),
            }
        }
        if update.outcome != Outcome::Verified && context.cancel.is_cancelled() {
            (update.outcome, update.reason, update.hint) = (Outcome::Interrupted, None, None);
        }
        let kept = if stay(update.outcome) {
            self.underway.keep().map(|()| None)?
        } else {
            self.underway.put_back(&self.unmade, context).await?
        };
        Ok(Ended {
            update,
            dependencies: self.dependencies,
            kept,
            more,
        })
    }
}

/// Holds an update that has passed to the cells that were asked for beyond its own.
fn judge(update: &mut Report, more: &verify::Report) {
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

//! Drives a session: asks `decision` what comes next, does it, and saves each change of state.

mod brief;
mod comparing;
mod drafting;
mod guarding;
mod judging;
mod mending;
mod planning;
mod recovery;
mod submitting;
mod updating;
mod verifying;

use std::path::PathBuf;

use secrecy::SecretString;

use super::agent::{self, Planner};
use super::decision::{self, Invocation, Next};
use super::guard::Snapshot;
use super::session::{
    Attempt, Dir, GoalRecord, Held, Outcome, Session, State, Status, Step, StepResult,
};
use super::{Error, Result};
use crate::config::project::{self, recipes_digest};
use crate::config::{AgentKind, Config};
use crate::context::Context;
use crate::diagnosis::Category;
use crate::files::{self, Digest, tree};
use crate::progress::Event;
use crate::runner::{Image, Network, Runner, Toolchain, slurm};
use crate::spack::{self, Builder, Preview, Project, Request, WorkDir, matrix};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Fresh,
    Resume,
}

/// What a run does beyond its configuration.
#[derive(Clone, Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent options"
)]
pub struct Options {
    /// The release, for a goal whose version the recipe lacks.
    pub archive: Option<PathBuf>,
    /// The goal's archive, if that has been unpacked already, for a goal with no recipe.
    pub release: Option<spack::install::release::Release>,
    /// The Perl modules that are not named after their distribution, each with that.
    pub distributions: Vec<(String, String)>,
    /// Build the goal's package although a record vouches for it.
    pub rebuild: bool,
    /// How many toolchains are verified at once. `None` is as many as the host can hold.
    pub parallel: Option<usize>,
    /// How many build jobs run at once. `None` is one for each usable CPU.
    pub jobs: Option<usize>,
    /// Build in Slurm tasks.
    pub slurm: Option<slurm::Options>,
    /// Build in the store from which a push packs.
    pub is_for_push: bool,
    /// Ask no planner.
    pub only_verifies: bool,
    /// Set by [`carry`](super::update::carry). Each plan's edits are kept apart from the user's, to
    /// be taken back, and a version is added also to a recipe that computes others.
    pub is_carried: bool,
}

/// How a run ended, once it had a session.
pub struct Ending {
    pub session: Session,
    pub status: Status,
    /// What kept it from doing its work.
    pub fault: Option<Error>,
}

/// Runs the loop until the session stops.
pub async fn run(
    config: &Config,
    mode: Mode,
    options: &Options,
    github_token: Option<SecretString>,
    context: &Context,
) -> Result<Ending> {
    let dir = Dir::new(&config.state_dir);
    let (dir, earlier) = match mode {
        Mode::Fresh => (dir.hold("run")?, None),
        Mode::Resume => dir.hold_session("run").map(|(dir, it)| (dir, Some(it)))?,
    };
    let mut config = config.clone();
    let kept = earlier.as_ref().and_then(|it| it.goal().review.clone());
    config.goal.review = config.goal.review.or(kept).filter(|it| !it.is_empty());
    let config = &config;
    if let Some(session) = &earlier {
        session.check_resumable(config)?;
        if session.state.is_finished() && *session.goal() == config.goal && !options.rebuild {
            let status = Status::of(session, &dir);
            if status.state == State::Outdated {
                context.progress.note(status.reason.unwrap_or_default());
            } else if session.has_other_settings_than(config) {
                context.progress.note("a setting of [runner] has changed");
            } else {
                let note = format!("the session is {}, and its goal is the same", session.state);
                context.progress.note(note);
                return Ok(Ending {
                    session: session.clone(),
                    status,
                    fault: None,
                });
            }
        }
    }

    keep_token_from_strangers(config, earlier.as_ref(), github_token)?;
    let agent = (config.agent.kind != AgentKind::Rules)
        .then(|| Planner::new(&config.agent, config.runner.backend))
        .transpose()?;
    let mut project = project::obtain(config, context).await?;
    project.is_for_push = options.is_for_push;
    let runner = project::start_runner(config, context).await?;
    let recipes = recipes_digest(config)?;
    let mut controller = Controller {
        invocation: Invocation {
            planner: config.agent.kind,
            earlier_attempts: 0,
            max_iterations: config.runner.max_iterations,
            jobs: (options.jobs).unwrap_or_else(|| matrix::usable_cpus(config.runner.limits)),
            has_network: config.runner.network != Network::None,
            inputs: recipes,
            lacks_the_goal: false,
            is_unattended: options.is_carried,
            owes_a_script: false,
            writable: mending::writable_packages(config),
        },
        session: earlier.unwrap_or_else(|| Session::new(config, recipes)),
        builders: Vec::new(),
        config,
        options,
        context,
        dir,
        runner,
        project,
        agent,
    };
    if mode == Mode::Fresh {
        controller.clear_away().await?;
    }
    let fault = controller.drive().await.err();
    controller.conclude(fault).await
}

/// Refuses to give an agent both the GitHub token and review comments, which anyone can write.
/// An earlier goal's review counts too, since the agent's conversation still holds it.
fn keep_token_from_strangers(
    config: &Config,
    earlier: Option<&Session>,
    token: Option<SecretString>,
) -> Result<()> {
    let goals = earlier.iter().flat_map(|it| &it.goals).map(|it| &it.goal);
    let has_review = goals.chain([&config.goal]).any(|it| it.review.is_some());
    let token = token.filter(|_| has_review && config.agent.kind != AgentKind::Rules);
    let variable = token.and_then(|token| agent::hands_over(&config.agent, &token));
    variable.map_or(Ok(()), |variable| Err(Error::TokenAtRisk(variable)))
}

/// Checks and concretizes the goal in a scratch directory, outside any session.
pub async fn concretize(config: &Config, context: &Context) -> Result<Vec<(Toolchain, Preview)>> {
    let project = project::obtain(config, context).await?;
    let scratch = files::Runs::create(&context.cache, "config")?;
    // Under another owner, so that a session's jobs are left alone.
    let apart = Config {
        state_dir: scratch.path().to_owned(),
        ..config.clone()
    };
    let runner = project::start_runner(&apart, context).await?;
    let mut previews = Vec::new();
    for &toolchain in &config.runner.toolchains {
        let (progress, cancel) = (&context.progress, &context.cancel);
        let builder = Builder::open(&runner, &project, toolchain, progress, cancel).await?;
        let work = WorkDir::new(scratch.path(), toolchain.name());
        let request = request(config, work, scratch.path().join("log"));
        let preview = Box::pin(spack::preview(&builder, &request)).await;
        runner.remove_own().await?;
        previews.push((toolchain, preview?));
    }
    files::remove(scratch.path())?;
    Ok(previews)
}

struct Controller<'a> {
    config: &'a Config,
    options: &'a Options,
    context: &'a Context,
    dir: Held,
    runner: Runner,
    project: Project,
    agent: Option<Planner>,
    /// One for each toolchain.
    builders: Vec<Builder>,
    session: Session,
    invocation: Invocation,
}

impl Controller<'_> {
    async fn drive(&mut self) -> Result<()> {
        self.recover().await?;
        self.open().await?;
        loop {
            match decision::next(&self.session, &self.invocation) {
                Next::Stop(state, reason) => return self.stop(state, reason),
                _ if self.context.cancel.is_cancelled() => {
                    return Err(spack::Error::Cancelled.into());
                }
                Next::Continue => self.verify().await?,
                Next::Verify => self.begin_unplanned("verify the recipe as it is")?,
                Next::VerifyWithFewerJobs => {
                    self.invocation.jobs /= 2;
                    let jobs = self.invocation.jobs;
                    self.begin_unplanned(&format!("out of memory, so build with -j{jobs}"))?;
                }
                Next::Plan => {
                    if let Some((state, reason)) = self.plan().await? {
                        return self.stop(state, Some(reason));
                    }
                }
                Next::GiveUpOnHost => {
                    let fault = self.session.attempts.last().and_then(Attempt::host_fault);
                    return fault.map_or(Ok(()), |fault| Err(host_fault(fault)));
                }
            }
        }
    }

    /// Marks the session as running, and gets every image ready before any planner is.
    async fn open(&mut self) -> Result<()> {
        let (config, context) = (self.config, self.context);
        let dirs = &config.agent.writable_dirs;
        match self.dir.snapshot("start")? {
            Some(mut start) => start.extend(dirs)?,
            None => drop(Snapshot::take(dirs, &self.dir.guard("start"))?),
        }
        self.invocation.inputs = self.inputs_digest().await?;
        self.invocation.lacks_the_goal = config.workspace.recipe.symlink_metadata().is_err()
            || updating::lacking(config, self.options).is_some();
        // What an update had to wait for may have been done since.
        (self.session.update).take_if(|it| !it.revision.prerequisites.is_empty());
        self.renew_baseline(*self.session.goal() != config.goal)?;
        if *self.session.goal() != config.goal {
            context.progress.note("the goal has changed");
            self.session.goals.push(GoalRecord {
                goal: config.goal.clone(),
                recipes: recipes_digest(config)?,
            });
        }
        self.invocation.owes_a_script =
            !config.agent.allow_weakening && !self.earlier_scripts().is_empty();
        let is_over = |attempt: &&Attempt| attempt.outcome != Outcome::Verifying;
        self.invocation.earlier_attempts = self.session.attempts.iter().filter(is_over).count();
        self.stop(State::Running, None)?;

        if self.agent.is_none() && !config.goal.context.is_empty() {
            let warning = "the rules planner does not read goal.context; an agent would";
            context.progress.warn(warning);
        }
        if config.agent.allow_weakening {
            let warning =
                "agent.allow_weakening is on: a plan may drop versions, checksums and tests";
            context.progress.warn(warning);
        }
        for &toolchain in &config.runner.toolchains {
            let (progress, cancel) = (&context.progress, &context.cancel);
            let builder = Builder::open(&self.runner, &self.project, toolchain, progress, cancel);
            let builder = builder.await?;
            spack::toolchain::detect::check_compiler(&builder, &config.goal.spec).await?;
            self.builders.push(builder);
        }
        // Most updates need no agent, and its image takes minutes.
        let is_update =
            self.options.is_carried || updating::lacking(config, self.options).is_some();
        if let Some(image) = self.agent_image().filter(|_| !is_update) {
            self.runner.image(image).await?;
        }
        Ok(())
    }

    fn agent_image(&self) -> Option<Image> {
        self.config.agent.image(self.config.runner.toolchains[0])
    }

    fn begin_unplanned(&mut self, why: &str) -> Result<()> {
        self.announce(self.session.next_step(), why);
        self.session.begin(Outcome::Verifying, None);
        Ok(self.dir.save(&self.session)?)
    }

    fn announce(&self, step: Step, what: &str) {
        let heading = format!("step {step}: {what}");
        self.context.progress.emit(Event::Section(heading));
    }

    fn work(&self, step: Step, toolchain: Toolchain) -> WorkDir {
        let is_one_of_several = self.config.runner.toolchains.len() > 1;
        self.dir.work(step, is_one_of_several.then_some(toolchain))
    }

    /// The attempt that is being worked on.
    fn attempt(&mut self) -> &mut Attempt {
        let last = self.session.attempts.last_mut();
        last.expect("an attempt is begun before it is worked on")
    }

    fn end_attempt(&mut self, outcome: Outcome) -> Result<()> {
        self.attempt().outcome = outcome;
        if let Some(attempt) = self.session.attempts.last() {
            StepResult::save(&self.dir, attempt)?;
        }
        Ok(self.dir.save(&self.session)?)
    }

    fn stop(&mut self, state: State, reason: Option<String>) -> Result<()> {
        tracing::debug!(%state, "the session's state is set");
        (self.session.state, self.session.reason) = (state, reason);
        Ok(self.dir.save(&self.session)?)
    }

    /// Records a fault or an interruption in the session, and reports how the run ended.
    async fn conclude(mut self, fault: Option<Error>) -> Result<Ending> {
        let cancelled = self.context.cancel.is_cancelled();
        if let Some(fault) = &fault {
            // After any other fault the attempt stays open, so that a resume asks no planner.
            if cancelled && self.session.is_at(Outcome::Verifying) {
                // A build that was about to be adopted goes too.
                self.runner.remove_own().await?;
                self.end_attempt(Outcome::Interrupted)?;
            }
            let saved = match fault {
                _ if cancelled => self.stop(State::Interrupted, None),
                Error::HostFault { .. } => self.stop(State::Failed, Some(fault.to_string())),
                _ => self.stop(State::Interrupted, Some(fault.to_string())),
            };
            // On a full disk the first error is the one that matters.
            if let Err(error) = saved {
                self.context.progress.warn(error.to_string());
            }
        }
        Ok(Ending {
            status: Status::of(&self.session, &self.dir),
            fault: fault.filter(|_| !cancelled),
            session: self.session,
        })
    }

    /// The digest of [`input_dirs`]. A local source can be large, so this can be interrupted.
    async fn inputs_digest(&self) -> Result<Digest> {
        let recipes = recipes_digest(self.config)?;
        let others = input_dirs(self.config).skip(self.config.agent.writable_dirs.len());
        let others: Vec<_> = others.cloned().collect();
        self.in_background(move || {
            let others = others.iter().map(|dir| tree::digest(dir, tree::BYPRODUCTS));
            let digests = [Ok(recipes)].into_iter().chain(others);
            Ok(Digest::of(digests.collect::<files::Result<Vec<_>>>()?))
        })
        .await
    }

    /// Does slow work on files where it holds up nothing else, and Ctrl+C stops it.
    async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> files::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(spack::background(&self.context.cancel, work).await?)
    }
}

/// The request that verifies the goal, with no script and no comparison.
fn request(config: &Config, work: WorkDir, transcript: PathBuf) -> Request<'_> {
    Request {
        spec: &config.goal.spec,
        recipe: &config.workspace.recipe,
        root: None,
        uses: None,
        dirs: &config.agent.writable_dirs,
        build_local_source: config.goal.build_local_source,
        expect_files: &config.goal.expect_files,
        expect_commands: &config.goal.expect_commands,
        script: None,
        extras: spack::Extras {
            test: config.goal.test,
            ..spack::Extras::default()
        },
        comparison: None,
        jobs: matrix::usable_cpus(config.runner.limits),
        work,
        transcript,
    }
}

/// The writable recipe directories, then a local source and the site's settings.
fn input_dirs(config: &Config) -> impl Iterator<Item = &PathBuf> {
    let source = config
        .goal
        .build_local_source
        .then_some(&config.workspace.source);
    let recipes = config.agent.writable_dirs.iter();
    recipes.chain(source).chain(&config.runner.spack_config)
}

fn host_fault(failure: &spack::Failure) -> Error {
    let remedy = match failure.diagnosis.category {
        Category::OutOfMemory => "raise runner.memory, or use a larger machine",
        _ => "free some space (`spack-agent cache list` shows what is used)",
    };
    Error::HostFault {
        phase: failure.phase,
        category: failure.diagnosis.category,
        cause: failure.diagnosis.cause.clone(),
        hint: format!("{remedy}, then continue with `spack-agent run --resume`"),
    }
}

//! What a pull request may claim: a recipe that passed, is unchanged, and perhaps has proofs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Result, unready};
use crate::config::project::recipes_digest;
use crate::config::{AgentKind, Config};
use crate::files::Digest;
use crate::progress::Progress;
use crate::repair::session::{Attempt, Dir, Held, Outcome, Session, State};
use crate::runner::Toolchain;
use crate::spack::proof::{self, Statement};

/// A verified session, whose recipe and settings have not changed since.
pub struct Verified {
    pub session: Session,
    pub pass: Attempt,
    /// The agents that had a hand in the recipe.
    pub agents: BTreeSet<String>,
    /// The edits, theirs or the rules', that no program can judge.
    pub to_review: Vec<String>,
    /// The session's lock, so that no run edits the recipe meanwhile.
    held: Held,
}

pub struct Proof {
    pub statement: Statement,
    pub digest: Digest,
}

impl Verified {
    pub fn read(config: &Config) -> Result<Self> {
        let (held, session) = Dir::new(&config.state_dir).hold_session("pr open")?;
        let pass = session
            .attempts
            .last()
            .filter(|it| it.outcome == Outcome::Passed);
        let (State::Verified, Some(pass)) = (session.state, pass) else {
            let problem = format!("the session is {}, not verified", session.state);
            return Err(unready(problem, "`spack-agent run` verifies the recipe"));
        };
        session.check_resumable(config)?;
        if !session.goal().is_but_for_its_review(&config.goal) {
            let problem = "the goal has changed since the session was verified";
            return Err(unready(problem, "`spack-agent run --resume` verifies it"));
        }

        // A fresh run is how one verifies an edit, and it must not make the help be forgotten.
        let earlier = held.previous().load().ok().flatten();
        let earlier = earlier.filter(|it| it.check_resumable(config).is_ok());
        let plans = session
            .plans()
            .chain(earlier.iter().flat_map(Session::plans));
        let agents = plans
            .map(|it| it.planner)
            .filter(|it| *it != AgentKind::Rules);
        let name = |kind: AgentKind| match &config.agent.model {
            Some(model) if kind == config.agent.kind => format!("{} agent ({model})", kind.name()),
            _ => format!("{} agent", kind.name()),
        };
        let mut to_review = session.to_review().to_vec();
        for point in earlier.iter().flat_map(Session::to_review) {
            if !to_review.contains(point) {
                to_review.push(format!("From the session before: {point}"));
            }
        }
        let verified = Self {
            to_review,
            agents: agents.map(name).collect(),
            pass: pass.clone(),
            session,
            held,
        };
        verified.check_unchanged(config).map(|()| verified)
    }

    pub fn check_unchanged(&self, config: &Config) -> Result<()> {
        let problem = if self.pass.recipes != Some(recipes_digest(config)?) {
            "the recipe has changed since it was verified".into()
        } else if self.session.has_other_settings_than(config) {
            "a setting of [runner] has changed since the recipe was verified".into()
        } else if let Some(why) = self.session.why_outdated(&self.held) {
            why
        } else {
            return Ok(());
        };
        Err(unready(
            problem,
            "`spack-agent run` verifies it as it is now",
        ))
    }
}

/// The proofs that are `named`, or else those that `prove` left here or beside the configuration.
pub fn proofs(config: &Config, named: &[PathBuf], progress: &Progress) -> Result<Vec<Proof>> {
    if !named.is_empty() {
        return named.iter().map(|file| read_proof(config, file)).collect();
    }
    let mut proofs = Vec::new();
    let toolchains = Toolchain::all().iter().chain(&config.runner.toolchains);
    for &toolchain in toolchains.collect::<std::collections::BTreeSet<_>>() {
        let name = proof::default_name(config.goal.spec.name(), toolchain);
        let mut places = [name.clone(), config.file.with_file_name(name)].into_iter();
        match places
            .find(|it| it.exists())
            .map(|file| read_proof(config, &file))
        {
            Some(Ok(proof)) => proofs.push(proof),
            Some(Err(error)) => progress.warn(format!("{error}, so it is not mentioned")),
            None => {}
        }
    }
    Ok(proofs)
}

fn read_proof(config: &Config, file: &Path) -> Result<Proof> {
    let workspace = &config.workspace;
    let dir = workspace.recipe.parent().unwrap_or(&workspace.recipe);
    let reason = match Statement::read(file)? {
        Ok(statement) if statement.spec().name() != config.goal.spec.name() => {
            format!("it is of {}", statement.spec())
        }
        Ok(statement) if statement.lists(&workspace.packages, dir)? => {
            let digest = Digest::of_file(file)?;
            return Ok(Proof { statement, digest });
        }
        Ok(_) => "the recipe has changed since".into(),
        Err(why) => why,
    };
    let problem = format!("{} is no proof of this recipe: {reason}", file.display());
    Err(unready(problem, "make it again with `spack-agent prove`"))
}

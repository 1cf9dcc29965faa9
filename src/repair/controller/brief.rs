//! Gathers what an agent is told about the session.

use super::Controller;
use crate::config::Goal;
use crate::diagnosis::{self, Diagnosis};
use crate::files;
use crate::repair::Result;
use crate::repair::agent::{Brief, Origin};
use crate::repair::session::{Attempt, Outcome, Status, Step};
use crate::runner::{Access, Mount, Network, Toolchain};
use crate::spack::Preview;
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::draft::facts::{self, Facts};
use crate::spack::recipe::survey::Tree;
use crate::spack::recipe::{self, Recipe};

/// How many bytes of an interrupted build's output the agent gets.
const INTERRUPTED_BUDGET: usize = 8000;

impl Controller<'_> {
    /// The brief, and the mounts that it mentions.
    pub(super) fn brief(&self, preview: Preview) -> Result<(Brief, Vec<Mount>)> {
        let (config, session) = (self.config, &self.session);
        let layout = &self.builders[0].layout;
        // Plans that came to nothing say nothing new about the build.
        let built = session.attempts.iter().rfind(|attempt| {
            attempt.outcome == Outcome::Failed || self.dir.step_file(attempt.step, ".log").exists()
        });
        let failed = built.filter(|attempt| attempt.goal == session.current_goal());
        let (mut standing, mut rolled_back) = (failed, String::new());
        if let Some((attempt, step)) = built.and_then(|it| Some((it, it.rolled_back_to?))) {
            let diff = std::fs::read(self.dir.step_file(attempt.step, ".diff"));
            rolled_back = String::from_utf8_lossy(&diff.unwrap_or_default()).into_owned();
            for (_, failure) in failed.into_iter().flat_map(Attempt::failures) {
                rolled_back = format!("{rolled_back}\n{}", failure.diagnosis.excerpt);
            }
            // After a roll-back, the recipe fails as it did before.
            standing = session.attempts.iter().find(|it| it.step == step);
        }
        let failures = standing.into_iter().flat_map(Attempt::failures);
        let mut failures: Vec<_> = failures
            .map(|(by, it)| (by, it.diagnosis.clone()))
            .collect();
        let reported = failed.and_then(|attempt| attempt.reported.clone());
        let previewed = preview.failure.map(|failure| failure.diagnosis);
        for diagnosis in reported.into_iter().chain(previewed) {
            if failures
                .iter()
                .all(|(_, known)| known.signature != diagnosis.signature)
            {
                failures.push((layout.toolchain, diagnosis));
            }
        }

        let earlier_logs = built.map_or(Vec::new(), |attempt| self.earlier_logs(attempt.step));
        let interrupted = built.filter(|attempt| attempt.outcome == Outcome::Interrupted);
        let script = session.script_in_force().map(|step| self.dir.script(step));
        let script = script.transpose()?.flatten();
        let undone = session.attempts.last().map(Attempt::undone_because);
        let history = Status::of(session, &self.dir).attempts;
        let dirs = config.agent.writable_dirs.iter();

        let (release, pin) = self.unpacked().unzip();
        let unpacked = release.map(|dir| Mount::path(dir, "/workspace/release", Access::ReadOnly));
        let facts = self.facts(&failures)?;
        let review = self.review()?;

        let brief = Brief {
            origin: self.origin(),
            release: unpacked.as_ref().map(|mount| layout.seen(mount)),
            checksum: pin,
            revision: session.revision().cloned(),
            review: review.as_ref().map(|mount| layout.seen(mount)),
            project: facts.project,
            dependencies: facts.dependencies,
            neighbours: facts.neighbours,
            rolled_back,
            goal: config.goal.clone(),
            previous_goal: self.goal_the_agent_knows().cloned(),
            toolchains: config.runner.toolchains.clone(),
            network: config.runner.network != Network::None,
            source: self.has_source().then(|| layout.seen(&layout.source)),
            packages: layout.seen(&layout.packages),
            recipe: layout.seen_in_packages(&config.workspace.recipe),
            writable: dirs.map(|it| layout.seen_in_packages(it)).collect(),
            spack: layout.launcher(),
            earlier_logs: earlier_logs
                .iter()
                .map(|mount| layout.seen(mount))
                .collect(),
            allow_weakening: config.agent.allow_weakening,
            check_output: preview.check_output,
            concretizer_output: preview.concretizer_output,
            history: history.iter().map(ToString::to_string).collect(),
            failures,
            undone: undone.unwrap_or_default().to_vec(),
            interrupted: interrupted.map(|it| self.printed(it.step)).transpose()?,
            script: script.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        };
        let mounts = earlier_logs.into_iter().chain(unpacked).chain(review);
        Ok((brief, mounts.collect()))
    }

    /// Mounts the whole of a review, since it may not fit in the prompt.
    fn review(&self) -> Result<Option<Mount>> {
        let Some(review) = &self.config.goal.review else {
            return Ok(None);
        };
        let file = self.dir.path().join("review.txt");
        files::write(&file, review)?;
        Ok(Some(Mount::path(
            file,
            "/workspace/review.txt",
            Access::ReadOnly,
        )))
    }

    fn origin(&self) -> Origin {
        if !self.config.workspace.recipe.is_file() {
            Origin::Absent
        } else if self.session.plans().any(|plan| plan.draft.is_some()) {
            Origin::Draft
        } else {
            Origin::User
        }
    }

    fn facts(&self, failures: &[(Toolchain, Diagnosis)]) -> Result<Facts> {
        let bytes = recipe::read_file(&self.config.workspace.recipe)?;
        let recipe = Recipe::from_bytes(&bytes.unwrap_or_default());
        let missing = failures.iter().filter_map(|(_, it)| it.missing.as_ref());
        let (tree, repositories) = (Tree::open(&self.built_source()), self.repositories());
        let (spec, catalog) = (&self.config.goal.spec, Catalog(&repositories));
        Ok(facts::gather(
            spec,
            &tree,
            &recipe,
            &missing.collect::<Vec<_>>(),
            &catalog,
        ))
    }

    /// Mounts a step's logs, with a directory for each toolchain if there are several.
    fn earlier_logs(&self, step: Step) -> Vec<Mount> {
        let toolchains = &self.config.runner.toolchains;
        let mut mounts = Vec::new();
        for &toolchain in toolchains {
            let work = self.work(step, toolchain);
            let mut mount = work.earlier_logs();
            if toolchains.len() > 1 {
                mount.target.push(toolchain.name());
            }
            mounts.extend(work.logs().exists().then_some(mount));
        }
        mounts
    }

    /// The goal before this one, until an agent has planned for this one.
    fn goal_the_agent_knows(&self) -> Option<&Goal> {
        let session = &self.session;
        let has_planned = session.current_attempts().any(|attempt| {
            attempt.planner() == Some(self.config.agent.kind) && !attempt.verifications.is_empty()
        });
        let before = session
            .current_goal()
            .checked_sub(1)
            .filter(|_| !has_planned)?;
        Some(&session.goals[before].goal).filter(|it| !it.is_but_for_its_review(session.goal()))
    }

    /// The end of what an attempt's jobs printed, also after their controller was gone.
    fn printed(&self, step: Step) -> Result<String> {
        let mut logs = self.config.runner.toolchains.iter().flat_map(|toolchain| {
            let work = self.work(step, *toolchain);
            ["solve", "build", "inspect", "expect", "script"].map(|phase| work.log(phase))
        });
        let has_output = |log: &std::path::PathBuf| log.metadata().is_ok_and(|it| it.len() > 0);
        let last = logs.rfind(has_output);
        let tail = last.map(|log| diagnosis::tail(&log, INTERRUPTED_BUDGET));
        Ok(tail.transpose()?.unwrap_or_default())
    }
}

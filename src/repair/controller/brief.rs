//! Gathers what an agent is told about the session.

use super::Controller;
use crate::diagnosis::{self, Diagnosis};
use crate::files::{self, At};
use crate::repair::Result;
use crate::repair::agent::{Brief, Origin};
use crate::repair::session::{Attempt, Outcome, Status, Step};
use crate::runner::{Access, Mount, Network, Toolchain};
use crate::spack::Preview;
use crate::spack::recipe::catalog::Catalog;
use crate::spack::recipe::draft::Tree;
use crate::spack::recipe::draft::facts::{self, Facts};
use crate::spack::recipe::{self, Recipe};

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
        let mut failures: Vec<_> = (failed.iter().flat_map(|attempt| attempt.failures()))
            .map(|(toolchain, failure)| (toolchain, failure.diagnosis.clone()))
            .collect();
        // After a roll-back, the recipe fails as it did before.
        let setback = built.filter(|attempt| attempt.rolled_back_to.is_some());
        let mut rolled_back = String::new();
        if let Some(attempt) = setback {
            let diff = std::fs::read(self.dir.step_file(attempt.step, ".diff"));
            rolled_back = String::from_utf8_lossy(&diff.unwrap_or_default()).into_owned();
            rolled_back.extend(
                failures
                    .drain(..)
                    .map(|(_, it)| format!("\n{}", it.excerpt)),
            );
            let standing = attempt
                .rolled_back_to
                .and_then(|step| session.attempts.iter().find(|it| it.step == step));
            let standing = standing.into_iter().flat_map(Attempt::failures);
            failures.extend(standing.map(|(toolchain, it)| (toolchain, it.diagnosis.clone())));
        }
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
        let script = session.script_in_force().map(|step| {
            let path = self.dir.step_file(step, ".sh");
            files::if_exists(std::fs::read(&path)).at("read", &path)
        });
        let history = Status::of(session, &self.dir).attempts;
        let dirs = config.agent.writable_dirs.iter();

        let release = self.release();
        let unpacked = (release.as_ref())
            .map(|it| Mount::path(&it.dir, "/workspace/release", Access::ReadOnly));
        let facts = self.facts(&failures)?;
        let review = self.review()?;

        let brief = Brief {
            origin: self.origin(),
            release: unpacked.as_ref().map(|mount| layout.seen(mount)),
            checksum: release.map(|it| it.checksum.to_string()),
            review: review.as_ref().map(|mount| layout.seen(mount)),
            project: facts.project,
            dependencies: facts.dependencies,
            neighbours: facts.neighbours,
            rolled_back,
            goal: config.goal.clone(),
            previous_goal: self.goal_the_agent_knows().cloned(),
            toolchains: config.runner.toolchains.clone(),
            network: config.runner.network != Network::None,
            source: layout.seen(&layout.source),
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
            undone: session
                .attempts
                .last()
                .map_or(&[][..], Attempt::undone_because)
                .to_vec(),
            interrupted: interrupted.map(|it| self.printed(it.step)).transpose()?,
            script: script
                .transpose()?
                .flatten()
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        };
        Ok((
            brief,
            earlier_logs
                .into_iter()
                .chain(unpacked)
                .chain(review)
                .collect(),
        ))
    }

    /// The whole of a review, which may not fit in the prompt.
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
        let mut plans = self
            .session
            .attempts
            .iter()
            .filter_map(|it| it.plan.as_ref());
        if !self.config.workspace.recipe.is_file() {
            Origin::Absent
        } else if plans.any(|plan| plan.draft.is_some()) {
            Origin::Draft
        } else {
            Origin::User
        }
    }

    fn facts(&self, failures: &[(Toolchain, Diagnosis)]) -> Result<Facts> {
        let bytes = recipe::read_file(&self.config.workspace.recipe)?;
        let recipe = Recipe::parse(&String::from_utf8_lossy(&bytes.unwrap_or_default()));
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

    /// Each of several toolchains has a directory of its own.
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
    fn goal_the_agent_knows(&self) -> Option<&crate::config::Goal> {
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

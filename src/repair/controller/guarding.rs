//! Brackets a plan with the guard: a snapshot before it, and a ruling after.

use std::fs;
use std::path::{Path, PathBuf};

use super::Controller;
use crate::config::AgentKind;
use crate::config::project::recipes_digest;
use crate::files::{self, At, tree};
use crate::progress::Event;
use crate::repair::guard::{self, Fence, Ruling, Snapshot};
use crate::repair::session::{Outcome, Plan, Step};
use crate::repair::{Error, Result};
use crate::text;

impl Controller<'_> {
    /// Begins an attempt with a plan, and saves all that the guard needs before the planner starts.
    pub(super) fn begin_plan(&mut self, plan: Plan) -> Result<()> {
        let planner = plan.planner;
        let dirs = &self.config.agent.writable_dirs;
        files::remove(&self.dir.guard("fence"))?;
        Snapshot::take(dirs, &self.dir.guard("plan"))?;
        Snapshot::take(dirs, &self.dir.guard("before"))?;
        if self.options.is_carried {
            self.dir.edits().begin(self.session.next_step().0, dirs)?;
        }
        let plan = Plan {
            started_from: Some(recipes_digest(self.config)?),
            ..plan
        };
        self.session.begin(Outcome::Planning, Some(plan));
        self.dir.save(&self.session)?;
        if planner != AgentKind::Rules && !self.runner.backend().isolates() {
            let project = &self.project;
            let mut trees = vec![project.source.clone(), project.packages.path.clone()];
            trees.extend(project.builtin.iter().map(|it| it.checkout.path.clone()));
            trees.extend([self.dir.session_file(), self.config.file.clone()]);
            Fence::raise(&trees, dirs, &self.dir.guard("fence"))?;
        }
        Ok(())
    }

    pub(super) fn current_plan(&mut self) -> &mut Plan {
        self.attempt()
            .plan
            .get_or_insert(Plan::by(AgentKind::Rules))
    }

    /// Judges the current plan, and gives its attempt `outcome` unless the plan is undone.
    pub(super) fn guard(&mut self, mut outcome: Outcome) -> Result<()> {
        for dir in &self.config.agent.writable_dirs {
            // Only an empty directory goes: the one that was made to be mounted.
            let _ = fs::remove_dir(dir);
        }
        let fence = Fence::open(&self.dir.guard("fence"))?;
        let breaches = fence
            .map(|it| it.breaches())
            .transpose()?
            .unwrap_or_default();
        let was_undone = self.judge_edits()?;
        self.dir.edits().end(self.session.attempts.len())?;
        self.own_the_edits()?;
        if outcome == Outcome::Verifying && !breaches.is_empty() {
            outcome = Outcome::AgentFailed;
        } else if outcome == Outcome::Verifying && was_undone {
            outcome = Outcome::Undone;
        }

        let step = self.attempt().step;
        if outcome == Outcome::Verifying {
            if self.dir.step_file(step, ".sh").exists() {
                self.attempt().script = Some(step);
            }
            self.attempt().outcome = outcome;
            self.dir.save(&self.session)?;
        } else {
            files::remove(&self.dir.step_file(step, ".sh"))?;
            self.end_attempt(outcome)?;
        }
        files::remove(&self.dir.guard("plan"))?;
        files::remove(&self.dir.guard("fence"))?;
        if breaches.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> = breaches
            .iter()
            .take(10)
            .map(|it| it.display().to_string())
            .collect();
        if breaches.len() > names.len() {
            names.push(format!("and {} more", breaches.len() - names.len()));
        }
        Err(Error::Breach {
            files: text::plain(&names.join(", ")),
        })
    }

    /// Records the guard's ruling in the plan, and says whether it undid the edits.
    fn judge_edits(&mut self) -> Result<bool> {
        let kept = self.keep_a_copy()?;
        let allow_weakening = self.config.agent.allow_weakening;
        let Ruling {
            changes,
            undone_because,
            permitted,
        } = guard::judge(
            &self.start()?,
            &self.snapshot("plan")?,
            self.session.revision(),
            allow_weakening,
        )?;

        let progress = &self.context.progress;
        if !changes.diff.is_empty() {
            let step = self.attempt().step;
            files::write(&self.dir.step_file(step, ".diff"), &changes.diff)?;
            progress.emit(Event::Diff(text::plain(&changes.diff)));
        }
        if undone_because.is_empty() {
            files::remove(&kept)?;
        } else {
            self.say_undone(&undone_because, &kept);
        }
        for weakening in &permitted {
            progress.warn(format!("allowed by agent.allow_weakening: {weakening}"));
        }
        let root = &self.config.workspace.packages;
        let name =
            |it: &PathBuf| text::plain(&it.strip_prefix(root).unwrap_or(it).to_string_lossy());
        let was_undone = !undone_because.is_empty();
        let plan = self.current_plan();
        plan.files = changes.files.iter().map(name).collect();
        (plan.undone_because, plan.permitted) = (undone_because, permitted);
        Ok(was_undone)
    }

    pub(super) fn say_undone(&self, reasons: &[String], kept: &Path) {
        let (progress, kept) = (&self.context.progress, kept.display());
        for reason in reasons {
            progress.warn(format!("the plan is undone. {reason}"));
        }
        progress.note(format!(
            "the undone files, with any edits of yours since the plan began, are in {kept}"
        ));
    }

    /// Takes back the last plan, which began at `before`. Where its edits were kept apart, those
    /// that the user has made since stay.
    pub(super) fn take_back(&self, before: &Snapshot) -> Result<()> {
        if self.options.is_carried {
            let planned = self.session.attempts.iter().rfind(|it| it.plan.is_some());
            let step = planned.map_or(0, |it| it.step.0);
            return Ok(self.dir.edits().take_back(step)?);
        }
        Ok(before.restore()?)
    }

    /// Copies the writable directories before they are restored, since the user may have edited
    /// too.
    pub(super) fn keep_a_copy(&self) -> Result<PathBuf> {
        let kept = self
            .dir
            .step_file(Step(self.session.attempts.len()), ".undone");
        if !kept.exists() {
            let copy = self.dir.guard("after");
            files::fresh_dir(&copy)?;
            // Those of the plan, since the configuration may name others by now.
            for dir in self.snapshot("before")?.dirs() {
                let name = dir.file_name().unwrap_or_default();
                if let Err(error) = tree::copy(dir, &copy.join(name), tree::BYPRODUCTS) {
                    self.context.progress.warn(error.to_string());
                }
            }
            fs::rename(&copy, &kept).at("move", &copy)?;
        }
        Ok(kept)
    }
}

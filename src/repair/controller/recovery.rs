//! Deals with what an earlier controller left: its jobs, and an attempt that it did not finish.

use super::Controller;
use crate::config::AgentKind;
use crate::files;
use crate::repair::Result;
use crate::repair::session::{Attempt, Outcome, State, Step};

impl Controller<'_> {
    /// Makes room for a fresh session.
    pub(super) async fn clear_away(&mut self) -> Result<()> {
        let progress = &self.context.progress;
        if self.runner.remove_own().await? > 0 {
            progress.note("removed the jobs that the last session left");
        }
        let script = self.last_sessions_script();
        let was_undone = self.guard_the_last_sessions_plan()?;
        let progress = &self.context.progress;
        for kept in self.dir.archive()? {
            let kept = kept.path().display();
            progress.note(format!(
                "a session that this program did not write is kept in {kept}"
            ));
        }
        if let Some(step) = was_undone {
            let kept = self.dir.previous().step_file(step, ".undone");
            progress.note(format!("that copy has moved to {}", kept.display()));
        }
        self.inherit_baseline()?;
        if let Some(script) = script {
            let file = self.dir.step_file(Step::INHERITED, ".sh");
            files::write(&file, script)?;
            self.session.inherits_a_script = true;
            progress.note(format!(
                "the last session's script caught a failure, so it stays in force; \
                 if it was wrong, delete {}",
                file.display()
            ));
        }
        Ok(self.dir.save(&self.session)?)
    }

    /// The latest script that caught a failure of this spec, in this workspace, and has not passed.
    fn last_sessions_script(&self) -> Option<Vec<u8>> {
        let last = self.dir.load().ok()??;
        if last.goal().spec != self.config.goal.spec || last.check_resumable(self.config).is_err() {
            return None;
        }
        let steps = last.unpassed_scripts(Attempt::script_caught_a_failure);
        steps.iter().rev().find_map(|it| self.dir.script(*it).ok()?)
    }

    /// Rules on a plan during which the last session was killed, and gives its step if it is
    /// undone.
    fn guard_the_last_sessions_plan(&mut self) -> Result<Option<Step>> {
        let Ok(Some(before)) = self.dir.snapshot("plan") else {
            return Ok(None);
        };
        let dirs = &self.config.agent.writable_dirs;
        let is_ours = dirs.iter().any(|dir| before.covers(dir));
        let Some(last) = self.dir.load().ok().flatten().filter(|_| is_ours) else {
            if before.differs().unwrap_or(false) {
                let dirs: Vec<_> = before.dirs().map(|it| it.display().to_string()).collect();
                self.context.progress.warn(format!(
                    "the last session was killed during a plan, and its edits cannot be judged \
                     now; review {}",
                    dirs.join(", ")
                ));
            }
            return Ok(None);
        };
        let fresh = std::mem::replace(&mut self.session, last);
        let mut undone = None;
        if self.session.is_at(Outcome::Planning) {
            let note =
                "the last session was killed during a plan, so the guard rules on that first";
            self.context.progress.note(note);
            self.session.state = State::Interrupted;
            self.guard(Outcome::Interrupted)?;
            undone = Some(self.attempt().step).filter(|_| !self.attempt().stands());
        }
        self.session = fresh;
        Ok(undone)
    }

    /// Leaves the last attempt ended, or fit to be continued.
    pub(super) async fn recover(&mut self) -> Result<()> {
        if self.session.is_at(Outcome::Verifying) && !self.attempt().undone_because().is_empty() {
            self.undo()?;
        }
        if self.session.is_at(Outcome::Verifying) {
            if *self.session.goal() == self.config.goal && !self.lost_a_script().await? {
                let step = self.attempt().step;
                self.announce(step, "go on with its verification");
                return Ok(());
            }
            tracing::debug!("not adopting the verification: its goal changed, or a script is lost");
            self.end_attempt(Outcome::Interrupted)?;
        }
        // An agent must be gone before its edits are judged.
        if !self.session.attempts.is_empty() {
            self.runner.remove_own().await?;
        }
        let is_same_goal = *self.session.goal() == self.config.goal;
        if self.session.is_at(Outcome::Planning) {
            if is_same_goal && self.attempt().planner() == Some(AgentKind::Rules) {
                return self.recover_rule();
            }
            self.guard(Outcome::Interrupted)?;
        } else if self.session.is_at(Outcome::Failed) && self.attempt().rolled_back_to.is_none() {
            // The end may have come between a failure and its roll-back. Edits since then stay.
            let now = self.inputs_digest().await?;
            if self.attempt().inputs == Some(now) {
                self.roll_back()?;
            }
        }
        Ok(())
    }

    /// Finishes or drops a rule's plan. It wrote the recipe in one step, or not at all.
    fn recover_rule(&mut self) -> Result<()> {
        let before = self.dir.snapshot("plan")?;
        if before.map(|it| it.differs()).transpose()? == Some(true) {
            let step = self.attempt().step;
            self.announce(step, "go on with the rule's repair");
            return self.finish_applying();
        }
        self.session.attempts.pop();
        self.dir.save(&self.session)?;
        Ok(files::remove(&self.dir.guard("plan"))?)
    }

    /// Whether a script was started, and left no job to adopt. A script is never run twice unasked.
    async fn lost_a_script(&mut self) -> Result<bool> {
        let step = self.attempt().step;
        let jobs = self.runner.own_jobs().await?;
        let scripts = self.earlier_scripts().into_iter().map(Some).chain([None]);
        let toolchains = &self.config.runner.toolchains;
        let mut runs = scripts.flat_map(|script| toolchains.iter().map(move |it| (*it, script)));
        Ok(runs.any(|(toolchain, script)| {
            let work = self.script_work(step, toolchain, script);
            let name = work.job_name("script");
            let mut alive = jobs
                .iter()
                .filter(|job| job.running || job.exit_status().is_some());
            work.script_has_begun() && alive.all(|job| job.name != name)
        }))
    }
}

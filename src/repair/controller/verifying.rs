//! Verifies the current attempt: with every toolchain, and with every script that it has to pass.

use std::collections::BTreeSet;

use super::judging::{self, ABOUT_A_SCRIPT, BASELINE};
use super::{Controller, request};
use crate::config::project::{recipes_digest, settings_digest};
use crate::diagnosis::{Category, Diagnosis};
use crate::files::{self, At};
use crate::repair::session::{Attempt, Inputs, Outcome, Step};
use crate::repair::{Result, add_new};
use crate::runner::Toolchain;
use crate::spack::effects::{Comparison, Concretized};
use crate::spack::matrix::{self, Queued, Share};
use crate::spack::{self, Failure, Phase, Request, Until, Verification, WorkDir};

impl Controller<'_> {
    pub(super) async fn verify(&mut self) -> Result<()> {
        let config = self.config;
        let Attempt { step, script, .. } = *self.attempt();
        self.attempt().disputed_by.clear();
        if let Some(author) = script.filter(|author| *author != step) {
            match self.dir.script(author)? {
                Some(text) => files::write(&self.dir.step_file(step, ".sh"), text)?,
                // The user has withdrawn it.
                None => self.attempt().script = None,
            }
        }
        files::remove(&self.dir.step_file(step, ".log"))?;

        let baseline = self.renew_baseline(false)?;
        let objection = |toolchain: Toolchain, concretized: &Concretized| {
            let objections = judging::judge(config, &baseline, toolchain, concretized).objections;
            let first = objections.into_iter().next();
            first.filter(|_| !config.agent.allow_weakening)
        };
        let earlier = baseline.copy(&self.dir.guard(BASELINE));
        let comparison = (baseline.left != baseline.recipes).then_some(Comparison {
            earlier: &earlier,
            objection: &objection,
        });
        let inputs = self.inputs_digest().await?;
        let mut verifications = self.verify_with(None, comparison).await?;
        if let Some(slurm) = &self.options.slurm {
            verifications = Box::pin(self.submit(slurm, verifications)).await?;
        }
        self.attempt().verifications = verifications;

        let reasons = self.judge_effects(&baseline)?;
        let plan = self.attempt().plan.as_mut();
        if let Some(plan) = plan.filter(|it| !reasons.is_empty() && !it.files.is_empty()) {
            plan.undone_because = reasons;
            self.dir.save(&self.session)?;
            self.undo()?;
            return Ok(self.runner.remove_own().await.map(drop)?);
        }
        if let Some(reason) = reasons.first() {
            // The edits of an earlier plan are to blame, so there is nothing to undo.
            let diagnosis = Diagnosis::new(Category::Verification, reason, None);
            let phase = Phase::Test;
            for verification in &mut self.attempt().verifications {
                let diagnosis = diagnosis.clone();
                verification
                    .failure
                    .get_or_insert(Failure { phase, diagnosis });
            }
        }
        Box::pin(self.hold_to_the_update()).await?;
        self.run_earlier_scripts().await?;

        let passed = !self.attempt().has_failed();
        let inputs_now = self.inputs_digest().await?;
        let is_one_verification = self.builders.len() == 1 && self.earlier_scripts().is_empty();
        if passed && inputs != inputs_now && !is_one_verification {
            // Each verification notices an edit during its own phases, but not one after them.
            let note = "an input changed between two verifications; verifying again";
            self.context.progress.note(note);
            self.attempt().verifications.clear();
            return Ok(self.runner.remove_own().await.map(drop)?);
        }
        if passed {
            self.session.inputs = Some(self.take_inputs(step).await?);
        }
        let recipes = recipes_digest(config)?;
        let attempt = self.attempt();
        (attempt.recipes, attempt.inputs) = (Some(recipes), Some(inputs_now));
        self.end_attempt(if passed {
            Outcome::Passed
        } else {
            Outcome::Failed
        })?;
        self.roll_back()?;
        let is_planned = recipes == baseline.left && recipes != baseline.recipes;
        if is_planned && reasons.is_empty() && self.attempt().stands() {
            let at = self.dir.guard(BASELINE);
            baseline.add_plan(&config.agent.writable_dirs, &at)?;
        }
        self.runner.remove_own().await?;
        Ok(())
    }

    /// One verification for each toolchain: with the script in force, or with an `earlier` one.
    async fn verify_with(
        &mut self,
        earlier: Option<Step>,
        comparison: Option<Comparison<'_>>,
    ) -> Result<Vec<Verification>> {
        let Attempt {
            step,
            script,
            is_serial,
            ..
        } = *self.attempt();
        let script = earlier.or(script.map(|_| step));
        let log = self.dir.step_file(step, ".log");
        let limits = self.config.runner.limits;
        let (cells, cpus) = (self.builders.len(), self.invocation.jobs);
        let share = match self.options.parallel {
            Some(chosen) => Share::with(chosen.min(cells), cpus),
            None => Share::of(cells, cpus, limits),
        };
        tracing::debug!(%step, ?script, is_serial, ?share, "verifying");
        let mut queue = Vec::new();
        for builder in &self.builders {
            let work = self.script_work(step, builder.layout.toolchain, earlier);
            let mut request = Request {
                script: script.map(|it| self.dir.step_file(it, ".sh")),
                jobs: if is_serial { 1 } else { share.jobs },
                comparison,
                ..request(self.config, work, log.clone())
            };
            // The package's own tests have passed by then, and would build it again.
            request.extras.test &= earlier.is_none();
            request.extras.rebuild = self.options.rebuild && earlier.is_none();
            request.extras.until = self.options.slurm.as_ref().map(|_| Until::Concretize);
            let name = builder.layout.toolchain.to_string();
            queue.push(Queued {
                name,
                builder,
                request,
            });
        }
        let results = matrix::in_parallel(
            &queue,
            share.cells_at_once,
            &self.context.progress,
            async |_, result, _| result,
            |result| Some(result.as_ref().is_ok_and(|it| it.outcome().is_good())),
        );
        let verifications = results.await.into_iter().collect::<spack::Result<_>>()?;
        let mut logs = queue.iter().map(|it| it.request.work.first_failure());
        if let Some(log) = logs.find(|log| log.exists()) {
            let kept = self.dir.step_file(step, "_first_failure.log");
            std::fs::copy(log, &kept).at("write", &kept)?;
        }
        Ok(verifications)
    }

    /// Where `step` is verified: with the script in force, or with an `earlier` one.
    pub(super) fn script_work(
        &self,
        step: Step,
        toolchain: Toolchain,
        earlier: Option<Step>,
    ) -> WorkDir {
        let work = self.work(step, toolchain);
        earlier.map_or(work.clone(), |it| work.within(&format!("script-{it}")))
    }

    /// The replaced scripts that caught a failure, without those that the user has deleted.
    pub(super) fn earlier_scripts(&self) -> Vec<Step> {
        let mut steps = self
            .session
            .replaced_scripts(Attempt::script_caught_a_failure);
        steps.retain(|step| self.dir.step_file(*step, ".sh").exists());
        steps
    }

    /// Once all else has passed, runs each script that caught a failure and was then replaced.
    async fn run_earlier_scripts(&mut self) -> Result<()> {
        if self.attempt().has_failed() {
            return Ok(());
        }
        let mut points = Vec::new();
        let earlier = self.earlier_scripts();
        for step in self.session.replaced_scripts(Attempt::failed_in_its_script) {
            let mut outcome = "was replaced without having passed";
            if earlier.contains(&step) {
                let note = format!("the script of step {step} caught a failure, so it runs too");
                self.context.progress.note(note);
                let verifications = self.verify_with(Some(step), None).await?;
                if verifications.iter().all(Verification::passed) {
                    continue;
                }
                outcome = "still fails, and the one that replaced it passes";
                let mut failures = verifications.iter().flat_map(|it| &it.failure);
                let is_the_scripts = failures.all(|it| it.phase == Phase::Script);
                if !is_the_scripts || !self.config.agent.allow_weakening {
                    let attempt = self.attempt();
                    for (kept, run) in attempt.verifications.iter_mut().zip(verifications) {
                        kept.failure = kept.failure.take().or(run.failure);
                    }
                    if !is_the_scripts {
                        break;
                    }
                    attempt.disputed_by.push(step);
                }
            }
            points.push(format!("{ABOUT_A_SCRIPT} {step} {outcome}."));
        }
        add_new(&mut self.attempt().to_review, points);
        Ok(())
    }

    /// Everything that the pass of `step` was made from, as it is now.
    async fn take_inputs(&self, step: Step) -> Result<Inputs> {
        let config = self.config;
        let mut paths: BTreeSet<_> = super::input_dirs(config).cloned().collect();
        for builder in &self.builders {
            let concretized = Concretized::read(&self.work(step, builder.layout.toolchain))?;
            paths.extend(
                concretized
                    .iter()
                    .flat_map(|it| it.recipe_files(&builder.layout)),
            );
        }
        // The cached checkout is never moved, but the user's own may be.
        if config.runner.spack_checkout.is_some() || config.workspace.host_spack.is_some() {
            paths.insert(self.project.spack.path.join("lib/spack/spack"));
        }
        let settings = Some(settings_digest(config));
        self.in_background(move || Inputs::take(paths, settings))
            .await
    }
}

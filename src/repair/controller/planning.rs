//! One plan: rules first, then the agent, and always the guard.

use std::path::Path;

use super::drafting::FirstPlan;
use super::{Controller, host_fault, request, updating};
use crate::config::AgentKind;
use crate::files::{self, tree};
use crate::repair::agent::{AgentEnd, Brief, Planner, Report, Turn};
use crate::repair::guard::Snapshot;
use crate::repair::rules::{self, Edit, Proposal};
use crate::repair::session::{Outcome, Plan, State, Step};
use crate::repair::{Error, Result, decision};
use crate::runner::broker::Trouble;
use crate::runner::{Access, Job, Limits, Mount};
use crate::spack::{self, Preview, Repository, Role, WorkDir};
use crate::text;

impl Controller<'_> {
    /// Begins an attempt, or says how the session ends because no planner has a plan.
    pub(super) async fn plan(&mut self) -> Result<Option<(State, String)>> {
        self.renew_baseline(false)?;
        if self.options.only_verifies {
            let reason = "the recipe does not pass as it is".into();
            return Ok(Some((State::Failed, reason)));
        }
        let first = if self.config.workspace.recipe.symlink_metadata().is_err() {
            let drafted = self.draft().await?;
            Some((drafted, "there is no recipe, and none can be drafted"))
        } else if let Some(versions) = updating::lacking(self.config, self.options) {
            let updated = Box::pin(self.update(versions)).await?;
            Some((updated, "the version cannot be added"))
        } else {
            None
        };
        if let Some((first, problem)) = first {
            match first {
                FirstPlan::Begun => {}
                FirstPlan::Beyond(_) if self.agent.is_some() => Box::pin(self.ask_agent()).await?,
                FirstPlan::Beyond(reason) | FirstPlan::Blocked(reason) => {
                    let reason = text::plain(&format!("{problem}: {reason}"));
                    return Ok(Some((State::Failed, reason)));
                }
            }
            return Ok(None);
        }
        if self.readdress_draft()? {
            return Ok(None);
        }
        let is_finished = self.session.is_at(Outcome::Passed)
            && !decision::context_is_unread(&self.session, &self.invocation);
        let (recipe, proposal) = Box::pin(self.ask_rules()).await?;
        match proposal {
            Proposal::Edit(Edit {
                text,
                summary,
                is_on_trial,
            }) => {
                self.announce(self.session.next_step(), "repair by rule, with no model");
                let plan = Plan {
                    summary,
                    is_on_trial,
                    ..Plan::by(AgentKind::Rules)
                };
                self.apply(&recipe, &text, plan)?;
            }
            Proposal::BuildSerially => {
                self.announce(
                    self.session.next_step(),
                    "this may be a race, so build with -j1",
                );
                self.session.begin(Outcome::Verifying, None).is_serial = true;
                self.dir.save(&self.session)?;
            }
            Proposal::Nothing { reason } if is_finished => {
                return Ok(Some((
                    State::Verified,
                    format!("builds only with one job, and {reason}"),
                )));
            }
            Proposal::Nothing { reason } if self.agent.is_none() => {
                return Ok(Some((State::Failed, format!("no rule applies: {reason}"))));
            }
            Proposal::Nothing { reason } if self.is_behind_a_broken_dependency() => {
                return Ok(Some((State::Failed, reason)));
            }
            Proposal::Nothing { .. } => {
                self.note_what_is_out_of_reach();
                Box::pin(self.ask_agent()).await?;
            }
        }
        Ok(None)
    }

    /// Whether a campaign's package fails in a dependency that no agent has given it. Each package
    /// behind that one would have an agent work around the same fault.
    fn is_behind_a_broken_dependency(&self) -> bool {
        let last = self.session.standing_attempt();
        let mut failed =
            (last.iter().flat_map(|it| it.diagnoses())).filter_map(rules::failed_package);
        self.project.broken_nodes.is_some()
            && (self.session.plans()).all(|it| it.planner == AgentKind::Rules)
            && failed.any(|name| self.invocation.writable.iter().all(|it| it != name))
    }

    /// Makes `text` a `recipe`, as a plan of the rules.
    pub(super) fn apply(&mut self, recipe: &Path, text: &str, plan: Plan) -> Result<()> {
        self.context.progress.note(&plan.summary);
        self.begin_plan(plan)?;
        files::write(recipe, text)?;
        self.finish_applying()
    }

    /// Ends a plan of the rules, whose recipe is written: the guard rules on it.
    pub(super) fn finish_applying(&mut self) -> Result<()> {
        if self.current_plan().draft.is_some() {
            Snapshot::take(&self.config.agent.writable_dirs, &self.dir.guard("draft"))?;
            self.make_the_draft_the_baseline()?;
        } else if self.current_plan().is_update {
            Snapshot::take(&self.config.agent.writable_dirs, &self.dir.guard("updated"))?;
            self.make_the_update_the_baseline()?;
        }
        self.guard(Outcome::Verifying)
    }

    /// Takes back the last plan's edits, if it [fell behind](decision::fell_behind).
    pub(super) fn roll_back(&mut self) -> Result<()> {
        let behind = decision::fell_behind(&self.session, |it| self.is_untouched(it));
        let Some((step, recipes, inputs)) = behind.map(|it| (it.step, it.recipes, it.inputs))
        else {
            return Ok(());
        };
        let planned = decision::verified_plan(&self.session).map_or(0, |it| it.step.0);
        let Some(before) = self.dir.snapshot("before")? else {
            return Ok(());
        };
        let kept = self.keep_a_copy()?;
        self.take_back(&before)?;
        self.own_the_edits()?;
        let warning = format!(
            "this got no further than step {step}, so its edits are rolled back; a copy is in {}",
            kept.display()
        );
        self.context.progress.warn(warning);
        for attempt in (self.session.attempts.iter_mut()).filter(|it| it.step.0 >= planned) {
            attempt.rolled_back_to = Some(step);
            (attempt.recipes, attempt.inputs) = (recipes, inputs);
        }
        Ok(self.dir.save(&self.session)?)
    }

    /// The package repositories, in the order that Spack searches them.
    pub(super) fn repositories(&self) -> Vec<Repository> {
        self.project.repositories()
    }

    async fn ask_agent(&mut self) -> Result<()> {
        if let Some(allowance) = (self.config.agent.allowance.as_ref()).filter(|it| it.is_spent()) {
            return Err(Error::AgentFailed {
                reason: Trouble::NoTokens(allowance.most).to_string(),
                hint: "raise --max-tokens".into(),
            });
        }
        let (step, kind) = (self.session.next_step(), self.config.agent.kind);
        self.announce(step, &format!("ask the {} agent", kind.name()));
        // The agent's `spack` uses the configuration that the preview leaves here.
        let work = self.dir.work(step, None).within("plan");
        let preview = self.preview(&work).await?;
        let mut job = self.builders[0].job(Role::Agent, "agent", &work)?;
        let (brief, remains) = Box::pin(self.brief(preview, &work, &mut job.mounts)).await?;

        self.begin_plan(Plan::by(kind))?;
        let activity = self.context.progress.start("agent");
        let report = self.run_agent(&work, &brief, job).await;
        drop(remains);
        let finished = report
            .as_ref()
            .ok()
            .filter(|it| matches!(it.end, AgentEnd::Finished));
        let detail = finished.map_or("stopped".into(), |report| report.usage.to_string());
        activity.finish(finished.is_some(), detail);
        match report {
            // The agent has ended. Its plan is saved first, since it has been paid for.
            Ok(report) => {
                let taken = self.take_report(step, report);
                let removed = self.runner.remove_own().await;
                taken.and(removed.map(drop).map_err(Error::from))
            }
            Err(error) => {
                // If this fails the agent may still be at work, and a resume will guard its edits.
                self.runner.remove_own().await?;
                self.guard(Outcome::AgentFailed).and(Err(error))
            }
        }
    }

    /// The check and the concretization of the recipe as it is now.
    async fn preview(&self, work: &WorkDir) -> Result<Preview> {
        if let Some(concretized) = self.concretized_as_it_is().await? {
            tracing::debug!(work = %concretized.path().display(), "reusing its concretization");
            let scripts = [&concretized, work].map(|work| work.scripts().host_path());
            tree::copy(&scripts[0], &scripts[1], &[])?;
            return Ok(Preview::read(&concretized, None)?.bounded());
        }
        let preview = self.check_and_concretize(work).await?;
        self.remember_choice(self.builders[0].layout.toolchain, work)?;
        Ok(preview)
    }

    async fn check_and_concretize(&self, work: &WorkDir) -> Result<Preview> {
        let request = request(self.config, work.clone(), "/dev/null".into());
        let preview = spack::preview(&self.builders[0], &request).await?;
        match &preview.failure {
            Some(failure) if failure.diagnosis.category.is_host_fault() => Err(host_fault(failure)),
            _ => Ok(preview.bounded()),
        }
    }

    /// The last attempt's directory, if nothing has changed since it checked and concretized the
    /// recipe.
    pub(super) async fn concretized_as_it_is(&self) -> Result<Option<WorkDir>> {
        let inputs = Some(self.inputs_digest().await?);
        let last = self.session.current_attempts().next_back();
        let last = last.filter(|it| it.inputs == inputs && it.rolled_back_to.is_none());
        let work = last.map(|it| self.work(it.step, self.builders[0].layout.toolchain));
        Ok(work.filter(|work| work.log("solve").exists()))
    }

    async fn run_agent(&self, work: &WorkDir, brief: &Brief, mut job: Job) -> Result<Report> {
        let (Some(agent), builder) = (&self.agent, &self.builders[0]) else {
            unreachable!("only a session with an agent asks one");
        };
        work.clear("agent")?;
        let private = work.phase("agent-private");
        files::fresh_dir(&private)?;
        files::create_dir(&self.dir.agent_memory())?;

        if let Some(image) = self.agent_image() {
            job.image = self.runner.image(image).await?;
        }
        // The limits are for builds. An agent's CLI needs more than a small build does.
        job.limits = Limits::default();
        for dir in &self.config.agent.writable_dirs {
            files::create_dir(dir)?;
            let target = builder.layout.seen_in_packages(dir);
            job.mounts.push(Mount::path(dir, target, Access::ReadWrite));
        }
        let turn = Turn {
            job,
            state: &work.state("agent"),
            private: &private,
            memory: &self.dir.agent_memory(),
            conversation: self.session.conversation,
            spent: &self.session.usage(Some(self.config.agent.kind)),
            brief,
        };
        let check = async || Ok(Box::pin(self.check_and_concretize(&work.within("check"))).await?);
        Ok(match agent {
            Planner::Cli(cli) => cli.plan(&self.runner, turn, &self.context.progress).await?,
            Planner::Builtin(builtin) => Box::pin(builtin.plan(turn, check, self.context)).await?,
        })
    }

    fn take_report(&mut self, step: Step, report: Report) -> Result<()> {
        tracing::debug!(end = %report.end, usage = %report.usage, "the agent's turn has ended");
        let plan = self.current_plan();
        plan.usage = Some(report.usage);
        plan.summary = report.summary;
        match report.end {
            AgentEnd::Finished => {
                if let Some(script) = report.script {
                    files::write(&self.dir.step_file(step, ".sh"), script)?;
                }
                self.guard(Outcome::Verifying)
            }
            AgentEnd::Cancelled => {
                self.guard(Outcome::Interrupted)?;
                Err(spack::Error::Cancelled.into())
            }
            AgentEnd::Failed(fault) => {
                plan.summary.clone_from(&fault.reason);
                self.guard(Outcome::AgentFailed)?;
                let resume = "nothing was built; `spack-agent run --resume` asks again";
                Err(Error::AgentFailed {
                    reason: fault.reason,
                    hint: fault
                        .hint
                        .map_or(resume.into(), |hint| format!("{hint}; {resume}")),
                })
            }
        }
    }
}

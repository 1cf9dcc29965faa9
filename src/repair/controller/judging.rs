//! The guard's second half: holds what the recipes do to the baseline, once they have concretized.

use super::Controller;
use crate::config::Config;
use crate::config::project::{recipes_digest, settings_digest};
use crate::diagnosis::Category;
use crate::files::{self, Digest, tree};
use crate::repair::guard::{self, Baseline, Findings, Snapshot, Terms};
use crate::repair::session::{Attempt, Dir, Outcome, Plan, Session, Step};
use crate::repair::{Error, Result, add_new};
use crate::runner::Toolchain;
use crate::spack::effects::Concretized;
use crate::spack::{Tests, WorkDir};

pub(super) const BASELINE: &str = "baseline";
/// Begins a point to review that is about one session's scripts, and not about the recipes.
pub(super) const ABOUT_A_SCRIPT: &str = "The script of step";

impl Controller<'_> {
    /// Makes the baseline the recipes as they are, if the user has edited them or set a new goal.
    ///
    /// A plan's edits never become the baseline before their effects are judged.
    pub(super) fn renew_baseline(&self, is_new_goal: bool) -> Result<Baseline> {
        let (at, now) = (self.dir.guard(BASELINE), recipes_digest(self.config)?);
        let setting = setting(self.config)?;
        let earlier = Baseline::open(&at)?;
        let holds = |it: &Baseline| it.is_pending(now) || it.left == now && !is_new_goal;
        let mut baseline = match earlier {
            Some(earlier) if holds(&earlier) => earlier,
            earlier => {
                let mut baseline = self.take_baseline()?;
                if let Some(earlier) = earlier {
                    baseline.to_review = self.carried_over(&earlier)?;
                }
                baseline
            }
        };
        if baseline.setting != setting {
            baseline.setting = setting;
            baseline.choices.clear();
        }
        baseline.save(&at)?;
        Ok(baseline)
    }

    pub(super) fn make_the_draft_the_baseline(&self) -> Result<()> {
        let mut baseline = self.take_baseline()?;
        baseline.is_draft = true;
        Ok(baseline.save(&self.dir.guard(BASELINE))?)
    }

    /// Holds later plans to the recipe with its new version, of which the old one says nothing.
    pub(super) fn make_the_update_the_baseline(&self) -> Result<()> {
        let at = self.dir.guard(BASELINE);
        let earlier = Baseline::open(&at)?;
        let mut points = earlier.map_or(Ok(Vec::new()), |it| self.carried_over(&it))?;
        add_new(&mut points, self.session.to_review().to_vec());
        let mut baseline = self.take_baseline()?;
        baseline.to_review = points;
        Ok(baseline.save(&at)?)
    }

    /// A baseline of the recipes as they are, which has yet to be saved.
    fn take_baseline(&self) -> files::Result<Baseline> {
        let (config, at) = (self.config, self.dir.guard(BASELINE));
        let (now, setting) = (recipes_digest(config)?, setting(config)?);
        tracing::debug!(recipes = now.short(), "taking a new baseline");
        Baseline::take(&config.agent.writable_dirs, now, setting, &at)
    }

    /// What was to be reviewed against a baseline that is being replaced.
    fn carried_over(&self, earlier: &Baseline) -> Result<Vec<String>> {
        let mut points = earlier.to_review.clone();
        if earlier.is_pending(earlier.left) {
            let point = "The recipe was edited by hand before the effects of a plan's edits were \
                         judged, so nothing vouches for those.";
            points.push(point.into());
        }
        let mut attempts = self.session.attempts.iter();
        if let Some(last) = attempts.rfind(|it| it.recipes == Some(earlier.judged) && it.stands()) {
            let findings = self.findings(last, earlier)?;
            points.extend(findings.objections.into_iter().chain(findings.to_review));
        }
        Ok(points)
    }

    /// Takes over the last session's points to review, and its baseline if a plan's edits still
    /// await judging, provided that the recipes are as it left them.
    pub(super) fn inherit_baseline(&self) -> Result<()> {
        let (previous, now) = (self.dir.previous(), recipes_digest(self.config)?);
        let (from, at) = (previous.guard(BASELINE), self.dir.guard(BASELINE));
        let earlier = Baseline::open(&from).ok().flatten();
        let Some(earlier) = earlier.filter(|it| it.left == now) else {
            return Ok(());
        };
        let points = left_to_review(&previous, &earlier)?;
        let mut baseline = if earlier.is_pending(now) {
            tree::copy(&earlier.copy(&from), &earlier.copy(&at), &[])?;
            let note =
                "the recipe has edits of the last session's agent, which are yet to be judged";
            self.context.progress.note(note);
            earlier
        } else {
            self.take_baseline()?
        };
        add_new(&mut baseline.to_review, points);
        Ok(baseline.save(&at)?)
    }

    pub(super) fn change_baseline(&self, change: impl FnOnce(&mut Baseline)) -> Result<()> {
        let at = self.dir.guard(BASELINE);
        let Some(mut baseline) = Baseline::open(&at)? else {
            return Ok(());
        };
        change(&mut baseline);
        Ok(baseline.save(&at)?)
    }

    /// Notes that the recipes are as they are through the controller's doing, not the user's.
    pub(super) fn own_the_edits(&self) -> Result<()> {
        let now = recipes_digest(self.config)?;
        self.change_baseline(|baseline| baseline.left = now)
    }

    /// Keeps what a concretization chose, if it was of the baseline itself.
    pub(super) fn remember_choice(&self, toolchain: Toolchain, work: &WorkDir) -> Result<()> {
        let (now, concretized) = (recipes_digest(self.config)?, Concretized::read(work)?);
        self.change_baseline(|baseline| {
            if let Some(concretized) = concretized.filter(|_| baseline.recipes == now) {
                baseline.choices.insert(toolchain, concretized.choice);
            }
        })
    }

    /// The findings of every toolchain with which the spec was concretized.
    fn findings(&self, attempt: &Attempt, baseline: &Baseline) -> Result<Findings> {
        let mut all = Findings::default();
        for &toolchain in &self.config.runner.toolchains {
            if let Some(concretized) = Concretized::read(&self.work(attempt.step, toolchain))? {
                let found = judge(self.config, baseline, toolchain, &concretized);
                add_new(&mut all.objections, found.objections);
                add_new(&mut all.to_review, found.to_review);
            }
        }
        Ok(all)
    }

    /// Judges the attempt that was just verified. Returns the reasons to undo its plan.
    pub(super) fn judge_effects(&mut self, baseline: &Baseline) -> Result<Vec<String>> {
        let (config, now) = (self.config, recipes_digest(self.config)?);
        let attempt = self.attempt().clone();
        let mut is_concretized = true;
        for &toolchain in &config.runner.toolchains {
            let work = self.work(attempt.step, toolchain);
            self.remember_choice(toolchain, &work)?;
            is_concretized &= Concretized::read(&work)?.is_some();
        }
        let mut findings = Findings::default();
        if baseline.recipes != baseline.left {
            findings = self.findings(&attempt, baseline)?;
            findings.objections.extend(self.vanished_tests(&attempt));
        }
        tracing::debug!(
            objections = findings.objections.len(),
            to_review = findings.to_review.len(),
            is_concretized,
            "the guard has judged the effects"
        );
        if !findings.objections.is_empty() && !config.agent.allow_weakening {
            return Ok(guard::at_most_a_page(findings.objections));
        }
        if is_concretized && now == baseline.left {
            self.change_baseline(|baseline| baseline.judged = now)?;
        }

        let plans = standing_plans(&self.session);
        let mut points: Vec<_> = plans.iter().flat_map(|it| it.permitted.clone()).collect();
        let mut permitted = findings.objections.clone();
        permitted.retain(|it| !points.contains(it));
        add_new(&mut points, baseline.to_review.clone());
        add_new(&mut points, findings.objections);
        add_new(&mut points, findings.to_review);
        if plans.iter().any(|plan| !plan.files.is_empty()) {
            add_new(
                &mut points,
                guard::to_review(&reviewed_since(&self.dir, self.start()?)?)?,
            );
        }
        for weakening in &permitted {
            let warning = format!("allowed by agent.allow_weakening: {weakening}");
            self.context.progress.warn(warning);
        }
        let attempt = self.attempt();
        attempt.to_review = points;
        if let Some(plan) = &mut attempt.plan {
            plan.permitted.extend(permitted);
        }
        Ok(Vec::new())
    }

    /// The objection to a plan that left no test to run, after a test had failed.
    fn vanished_tests(&self, attempt: &Attempt) -> Option<String> {
        let mut tests = attempt.verifications.iter().flat_map(|it| &it.tests);
        let package = self.config.goal.spec.name();
        let failed = self.session.current_attempts().find(|it| {
            it.diagnoses().any(|it| {
                it.category == Category::Test
                    && it.package.as_deref().is_none_or(|it| it == package)
            })
        })?;
        tests.any(Tests::is_empty).then(|| {
            let step = failed.step;
            format!(
                "In {package}, the plan left no test to run, after those of step {step} failed."
            )
        })
    }

    /// Takes back the current plan, whose reasons are saved. It can be repeated after a crash.
    pub(super) fn undo(&mut self) -> Result<()> {
        let kept = self.keep_a_copy()?;
        self.take_back(&self.snapshot("before")?)?;
        self.own_the_edits()?;
        let reasons = self.attempt().undone_because().to_vec();
        self.say_undone(&reasons, &kept);
        let mut earlier = self.session.attempts.iter().rev().skip(1);
        let inherited = self.session.inherits_a_script.then_some(Step::INHERITED);
        let script = earlier.next().map_or(inherited, |it| it.script);
        let attempt = self.attempt();
        let step = attempt.step;
        if attempt.script == Some(step) {
            attempt.script = script;
        }
        attempt.verifications.clear();
        (attempt.recipes, attempt.inputs) = (None, None);
        for ending in [".sh", ".log"] {
            files::remove(&self.dir.step_file(step, ending))?;
        }
        self.end_attempt(Outcome::Undone)
    }

    /// A [snapshot](Dir::snapshot) that has to exist by now.
    pub(super) fn snapshot(&self, name: &str) -> Result<Snapshot> {
        let path = self.dir.guard(name);
        let gone = || Error::damaged(path.clone(), "the guard's copy of the recipe is gone");
        Snapshot::open(&path)?.ok_or_else(gone)
    }

    /// The directories at the start of the session, with the draft if there is one.
    pub(super) fn start(&self) -> Result<Snapshot> {
        let start = self.snapshot("start")?;
        Ok(start.with_draft(self.dir.snapshot("draft")?))
    }
}

/// Judges one toolchain's concretization against the baseline.
pub(super) fn judge(
    config: &Config,
    baseline: &Baseline,
    toolchain: Toolchain,
    concretized: &Concretized,
) -> Findings {
    let terms = Terms {
        package: config.goal.spec.name(),
        choice: baseline.choices.get(&toolchain),
        has_request: config.goal.has_request(),
        is_draft: baseline.is_draft,
        test: config.goal.test,
    };
    guard::judge_effects(concretized, &terms)
}

/// The recipes whose later edits are to be reviewed. An update gives the reasons for its own.
fn reviewed_since(dir: &Dir, start: Snapshot) -> Result<Snapshot> {
    Ok(dir.snapshot("updated")?.unwrap_or(start))
}

fn standing_plans(session: &Session) -> Vec<&Plan> {
    let attempts = session.attempts.iter().filter(|it| it.stands());
    attempts.filter_map(|it| it.plan.as_ref()).collect()
}

/// What the session in `dir` left to review if it did not finish, also of unverified plans.
fn left_to_review(dir: &Dir, baseline: &Baseline) -> Result<Vec<String>> {
    let session = dir.load().ok().flatten();
    let Some(session) = session.filter(|it| !it.state.is_finished()) else {
        return Ok(Vec::new());
    };
    let (mut points, plans) = (baseline.to_review.clone(), standing_plans(&session));
    add_new(&mut points, session.to_review().to_vec());
    points.retain(|it| !it.starts_with(ABOUT_A_SCRIPT));
    for plan in &plans {
        add_new(&mut points, plan.permitted.clone());
    }
    if plans.iter().any(|plan| !plan.files.is_empty())
        && let Ok(Some(start)) = dir.snapshot("start")
    {
        let start = start.with_draft(dir.snapshot("draft")?);
        add_new(&mut points, guard::to_review(&reviewed_since(dir, start)?)?);
    }
    Ok(points)
}

/// The digest of what, apart from the recipes, decides what the goal concretizes to.
fn setting(config: &Config) -> files::Result<Digest> {
    let site = config.runner.spack_config.as_ref();
    let site = site
        .map(|it| tree::digest(it, tree::BYPRODUCTS))
        .transpose()?;
    let goal = &config.goal;
    let spec = format!("{} {} {}", goal.spec, goal.test, goal.build_local_source);
    let parts = [Digest::of([spec]), settings_digest(config)];
    Ok(Digest::of(parts.into_iter().chain(site)))
}

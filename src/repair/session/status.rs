//! A session as it is reported: by `status`, at the end of a run, and to a planner.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::{Attempt, Dir, Outcome, Session, State, Step};
use crate::config::AgentKind;
use crate::diagnosis::{Category, Signature};
use crate::repair::Result;
use crate::repair::agent::Usage;
use crate::runner::Toolchain;
use crate::spack::{Checks, Phase, Spec, Tests, Verification};

#[derive(Debug, Serialize)]
pub struct Status {
    pub state: State,
    pub spec: Option<Spec>,
    pub reason: Option<String>,
    /// The process that is working on the session.
    pub holder: Option<String>,
    /// How often an agent was asked for a plan. `usage` counts its requests.
    pub model_calls: usize,
    pub usage: Usage,
    /// The edits that no program can judge, and the weakenings that were let through.
    pub to_review: Vec<String>,
    pub attempts: Vec<AttemptStatus>,
}

#[derive(Debug, Serialize)]
pub struct AttemptStatus {
    pub step: Step,
    pub outcome: Outcome,
    pub planner: Option<AgentKind>,
    pub summary: Option<String>,
    pub files: Vec<String>,
    pub undone_because: Vec<String>,
    pub weakenings: Vec<String>,
    /// What a draft leaves for the user to settle.
    pub open_points: Vec<String>,
    pub rolled_back_to: Option<Step>,
    pub built_with_one_job: bool,
    pub usage: Option<Usage>,
    /// The step whose script was in force, and the one whose script this plan replaced.
    pub script: Option<Step>,
    pub replaced_script: Option<Step>,
    /// The plan edited files, and Spack's hash is what it was before.
    pub dag_unchanged: bool,
    pub category: Option<Category>,
    pub cause: Option<String>,
    pub hint: Option<String>,
    pub signature: Option<Signature>,
    pub toolchains: Vec<ToolchainStatus>,
    pub log: Option<PathBuf>,
    pub diff: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct ToolchainStatus {
    pub toolchain: Toolchain,
    #[serde(rename = "failed_stage")]
    pub failed_phase: Option<Phase>,
    pub category: Option<Category>,
    pub cause: Option<String>,
    pub dag_hash: Option<String>,
    pub compilers: BTreeMap<String, String>,
    pub built: Vec<String>,
    pub from_binary_cache: Vec<String>,
    pub checks: Checks,
    pub tests: Option<Tests>,
    pub warnings: Vec<String>,
}

impl Status {
    /// Takes no lock, so it works while a controller does.
    pub fn read(dir: &Dir) -> Result<Self> {
        // In this order, a run that ends in between is not taken for one that was killed.
        let holder = dir.holder();
        let Some(session) = dir.load()? else {
            return Ok(Self {
                state: State::None,
                spec: None,
                reason: None,
                holder,
                model_calls: 0,
                usage: Usage::default(),
                to_review: Vec::new(),
                attempts: Vec::new(),
            });
        };
        Ok(Self::of(&session, dir).held_by(holder.or_else(|| dir.holder())))
    }

    /// A session that is running with no holder has lost its controller.
    #[must_use]
    pub fn held_by(mut self, holder: Option<String>) -> Self {
        self.holder = holder;
        if self.state == State::Running && self.holder.is_none() {
            self.state = State::Interrupted;
            self.reason = Some("the controller is gone; its build may still be running".into());
        }
        self
    }

    pub fn of(session: &Session, dir: &Dir) -> Self {
        let attempts = &session.attempts;
        let planners = attempts.iter().filter_map(Attempt::planner);
        let outdated = session.why_outdated(dir);
        Self {
            state: outdated.as_ref().map_or(session.state, |_| State::Outdated),
            spec: Some(session.goal().spec.clone()),
            reason: outdated.or_else(|| session.reason.clone()),
            holder: None,
            model_calls: planners.filter(|kind| *kind != AgentKind::Rules).count(),
            usage: session.usage(None),
            to_review: session.to_review().to_vec(),
            attempts: (0..attempts.len())
                .map(|index| AttemptStatus::of(&attempts[index], &attempts[..index], dir))
                .collect(),
        }
    }
}

impl AttemptStatus {
    fn of(attempt: &Attempt, earlier: &[Attempt], dir: &Dir) -> Self {
        let plan = attempt.plan.as_ref();
        let files = plan.map(|plan| plan.files.clone()).unwrap_or_default();
        let hash = |attempt: &Attempt| attempt.verifications.first()?.dag_hash.clone();
        let last_verified = earlier.iter().rfind(|it| !it.verifications.is_empty());
        let wrote_script = attempt.script == Some(attempt.step);
        let diagnosis = attempt.diagnoses().next();
        let file = |ending| Some(dir.step_file(attempt.step, ending)).filter(|it| it.exists());
        Self {
            step: attempt.step,
            outcome: attempt.outcome,
            planner: attempt.planner(),
            summary: plan.map(|plan| plan.summary.clone()),
            undone_because: attempt.undone_because().to_vec(),
            weakenings: plan.map(|plan| plan.permitted.clone()).unwrap_or_default(),
            open_points: plan.and_then(|plan| plan.draft.clone()).unwrap_or_default(),
            rolled_back_to: attempt.rolled_back_to,
            built_with_one_job: attempt.is_serial,
            usage: plan.and_then(|plan| plan.usage.clone()),
            script: attempt.script,
            replaced_script: earlier
                .last()
                .and_then(|it| it.script)
                .filter(|_| wrote_script),
            dag_unchanged: !files.is_empty()
                && hash(attempt).is_some()
                && hash(attempt) == last_verified.and_then(hash),
            files,
            category: diagnosis.map(|it| it.category),
            cause: diagnosis.map(|it| it.cause.clone()),
            hint: diagnosis.and_then(|it| it.hint.clone()),
            signature: diagnosis.map(|it| it.signature.clone()),
            toolchains: attempt
                .verifications
                .iter()
                .map(ToolchainStatus::of)
                .collect(),
            log: file(".log"),
            diff: file(".diff"),
        }
    }

    /// What there is to say, after the outcome and the planner's summary.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = self.undone_because.clone();
        let weakenings = self.weakenings.iter();
        remarks.extend(weakenings.map(|what| format!("allowed by agent.allow_weakening: {what}")));
        remarks.extend(self.open_points.iter().map(|it| format!("to settle: {it}")));
        if self.built_with_one_job {
            remarks.push("built with one job".into());
        }
        if let Some(step) = self.rolled_back_to {
            remarks.push(format!("rolled back, as it got less far than step {step}"));
        }
        if let Some(step) = self.replaced_script {
            remarks.push(format!("replaced the script of step {step}"));
        }
        if self.dag_unchanged {
            remarks.push("the edit left the DAG hash unchanged".into());
        }
        remarks.extend(self.toolchains.iter().map(ToString::to_string));
        if let (true, Some(category), Some(cause)) =
            (self.toolchains.is_empty(), self.category, &self.cause)
        {
            remarks.push(format!("its log shows a failure ({category}): {cause}"));
        }
        remarks
    }
}

/// One line, for a planner's history.
impl fmt::Display for AttemptStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}, {}: ", self.step, self.outcome)?;
        match self.planner {
            None => write!(f, "no plan")?,
            Some(planner) if self.files.is_empty() => {
                write!(f, "{} edited nothing", planner.name())?;
            }
            Some(planner) => write!(f, "{} edited {}", planner.name(), self.files.join(", "))?,
        }
        if let Some(summary) = self.summary.as_ref().and_then(|text| text.lines().next()) {
            write!(f, " ({summary})")?;
        }
        self.remarks()
            .iter()
            .try_for_each(|remark| write!(f, "; {remark}"))
    }
}

impl ToolchainStatus {
    fn of(verification: &Verification) -> Self {
        let failure = verification.failure.as_ref();
        Self {
            toolchain: verification.toolchain,
            failed_phase: failure.map(|it| it.phase),
            category: failure.map(|it| it.diagnosis.category),
            cause: failure.map(|it| it.diagnosis.cause.clone()),
            dag_hash: verification.dag_hash.as_ref().map(ToString::to_string),
            compilers: verification.compilers.clone(),
            built: verification.built.clone(),
            from_binary_cache: verification.from_binary_cache.clone(),
            checks: verification.checks.clone(),
            tests: verification.tests.clone(),
            warnings: verification.warnings.clone(),
        }
    }
}

impl fmt::Display for ToolchainStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.toolchain)?;
        if let (Some(phase), Some(category), Some(cause)) =
            (self.failed_phase, self.category, &self.cause)
        {
            return write!(f, "{phase} failed ({category}): {cause}");
        }
        write!(f, "passed")?;
        if let Some(hash) = &self.dag_hash {
            write!(f, " as /{hash:.7}")?;
        }
        for (language, compiler) in &self.compilers {
            write!(f, ", {language}={compiler}")?;
        }
        if let Some(tests) = &self.tests {
            write!(f, ", {tests}")?;
        }
        if !self.from_binary_cache.is_empty() {
            write!(
                f,
                "; from a binary cache: {}",
                self.from_binary_cache.join(", ")
            )?;
        }
        Ok(())
    }
}

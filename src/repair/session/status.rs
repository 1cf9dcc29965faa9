//! A session as it is reported: by `status`, at the end of a run, and to a planner.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Attempt, Dir, Outcome, Previous, Session, State, Step};
use crate::config::AgentKind;
use crate::diagnosis::{Category, Signature};
use crate::repair::Result;
use crate::repair::agent::Usage;
use crate::runner::Toolchain;
use crate::spack::install::steps;
use crate::spack::recipe::update::Revision;
use crate::spack::{Spec, Verification};

#[derive(Debug, Default, Serialize)]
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
    /// The edits that added the goal's version, and what they did to the one before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub previous: Vec<Previous>,
    /// The command that takes the session up again, if that is not `run --resume`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub attempts: Vec<AttemptStatus>,
    /// The nodes that are being built now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub building: Vec<Building>,
}

#[derive(Debug, Serialize)]
pub struct Building {
    pub toolchain: Toolchain,
    #[serde(flatten)]
    pub step: steps::Step,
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
    /// Whether the plan edited files, and Spack's hash is what it was before.
    pub dag_unchanged: bool,
    pub category: Option<Category>,
    pub cause: Option<String>,
    pub hint: Option<String>,
    pub signature: Option<Signature>,
    #[serde(serialize_with = "in_brief")]
    pub toolchains: Vec<Verification>,
    pub log: Option<PathBuf>,
    pub diff: Option<PathBuf>,
}

/// Writes each verification as `status --json` shows it.
fn in_brief<S: Serializer>(all: &[Verification], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(all.iter().map(|it| {
        json!({
            "toolchain": it.toolchain,
            "failed_stage": it.failed_phase(),
            "category": it.category(),
            "cause": it.cause(),
            "dag_hash": it.dag_hash,
            "compilers": it.compilers,
            "built": it.built,
            "from_binary_cache": it.from_binary_cache,
            "checks": it.checks,
            "tests": it.tests,
            "warnings": it.warnings,
        })
    }))
}

impl Status {
    /// Reads the status of the session in `dir`. It takes no lock, so it works during a run.
    pub fn read(dir: &Dir) -> Result<Self> {
        // In this order, a run that ends in between is not taken for one that was killed.
        let holder = dir.holder();
        let Some(session) = dir.load()? else {
            return Ok(Self {
                holder,
                ..Self::default()
            });
        };
        Ok(Self::of(&session, dir).held_by(holder.or_else(|| dir.holder())))
    }

    /// Adds who holds the lock. A running session that nobody holds was interrupted.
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
        let planners = session.plans().map(|plan| plan.planner);
        let outdated = session.why_outdated(dir);
        Self {
            state: outdated.as_ref().map_or(session.state, |_| State::Outdated),
            spec: Some(session.goal().spec.clone()),
            reason: outdated.or_else(|| session.reason.clone()),
            holder: None,
            model_calls: planners.filter(|kind| *kind != AgentKind::Rules).count(),
            usage: session.usage(None),
            to_review: session.to_review().to_vec(),
            revision: session.revision().cloned(),
            previous: session
                .update()
                .map_or(Vec::new(), |it| it.previous.clone()),
            command: None,
            attempts: (0..attempts.len())
                .map(|index| AttemptStatus::of(&attempts[index], &attempts[..index], dir))
                .collect(),
            building: building(session, dir),
        }
    }
}

fn building(session: &Session, dir: &Dir) -> Vec<Building> {
    let is_live =
        |it: &&Attempt| it.outcome == Outcome::Verifying && session.state == State::Running;
    let Some(attempt) = session.attempts.last().filter(is_live) else {
        return Vec::new();
    };
    let are_several = session.toolchains.len() > 1;
    let of = |&toolchain: &Toolchain| {
        let work = dir.work(attempt.step, are_several.then_some(toolchain));
        let steps = steps::Step::under_way(&work).into_iter();
        steps.map(move |step| Building { toolchain, step })
    };
    session.toolchains.iter().flat_map(of).collect()
}

impl AttemptStatus {
    fn of(attempt: &Attempt, earlier: &[Attempt], dir: &Dir) -> Self {
        let plan = attempt.plan.as_ref();
        let files = plan.map(|plan| plan.files.clone()).unwrap_or_default();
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
                && attempt.dag_hash().is_some()
                && attempt.dag_hash() == last_verified.and_then(Attempt::dag_hash),
            files,
            category: diagnosis.map(|it| it.category),
            cause: diagnosis.map(|it| it.cause.clone()),
            hint: diagnosis.and_then(|it| it.hint.clone()),
            signature: diagnosis.map(|it| it.signature.clone()),
            toolchains: attempt.verifications.clone(),
            log: file(".log"),
            diff: file(".diff"),
        }
    }

    /// The lines that follow the outcome and the planner's summary.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = self.undone_because.clone();
        let weakenings = self.weakenings.iter();
        remarks.extend(weakenings.map(|what| format!("allowed by agent.allow_weakening: {what}")));
        remarks.extend(self.open_points.iter().map(|it| format!("to settle: {it}")));
        if self.built_with_one_job {
            remarks.push("built with one job".into());
        }
        if let Some(step) = self.rolled_back_to {
            remarks.push(format!(
                "rolled back, as it got no further than step {step}"
            ));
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

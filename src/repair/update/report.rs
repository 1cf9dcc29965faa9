//! What came of one package's update or repair.

use std::path::PathBuf;

use miette::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::config::{AgentKind, Config};
use crate::diagnosis::Signature;
use crate::git::Git;
use crate::repair::agent::Usage;
use crate::repair::session::{Attempt, Dir, Plan, Previous, Session, State, Status};
use crate::repair::{Error, Result, guard, rules};
use crate::spack::matrix::Cell;
use crate::spack::recipe::update::{Prerequisite, Revision};
use crate::spack::{Spec, Verification, recipe};
use crate::text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub spec: Spec,
    pub outcome: Outcome,
    /// Why it is not verified, and what to do about that.
    pub reason: Option<String>,
    pub hint: Option<String>,
    /// The edits that add the version, and both versions. `None` if none was added.
    pub revision: Option<Revision>,
    /// Whether the previous version concretizes as before, with each toolchain.
    pub previous: Vec<Previous>,
    /// The plans after the revision or the draft whose edits were kept.
    pub repairs: Vec<Repair>,
    pub to_review: Vec<String>,
    /// All edits, for `git apply` at the top of the clone. A blocked update has not made them.
    pub diff: String,
    /// The verification of the recipe as it was left, with each toolchain.
    pub results: Vec<Cell>,
    /// The first failure's signature, and its package if that is known. It may be a dependency.
    pub signature: Option<Signature>,
    pub failed_package: Option<String>,
    pub model_calls: usize,
    pub usage: Usage,
    /// The session's directory.
    pub session: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Verified,
    Failed,
    /// Dependencies have to be updated first, so nothing was edited or built.
    Blocked,
    /// The host, a server or the agent kept it from a verdict. Another try may reach one.
    Error,
    Interrupted,
}

/// One plan of the rules or of an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repair {
    pub planner: AgentKind,
    pub summary: String,
}

impl Report {
    pub(super) fn of(
        config: &Config,
        session: &Session,
        status: Status,
        fault: Option<&Error>,
    ) -> Result<Self> {
        let (dir, revision) = (Dir::new(&config.state_dir), status.revision);
        let outcome = match status.state {
            State::Verified => Outcome::Verified,
            State::Interrupted | State::Running => Outcome::Interrupted,
            _ if revision.iter().any(|it| !it.prerequisites.is_empty()) => Outcome::Blocked,
            _ => Outcome::Failed,
        };
        let (recipe, top) = (&config.workspace.recipe, top_of(config));
        let diff = if outcome == Outcome::Blocked {
            let [now, proposed] = [recipe, &dir.proposal()].map(|it| recipe::read_file(it));
            guard::patch(&top, recipe, now?, proposed?)
        } else {
            dir.edits().patch(&top)?
        };
        let mut standing = session.current_attempts().filter(|it| it.stands());
        let last = standing.rfind(|it| !it.verifications.is_empty());
        let last = last.filter(|_| outcome != Outcome::Interrupted);
        let diagnosis = last.and_then(|it| it.diagnoses().next());
        let edited = session
            .current_attempts()
            .filter(|it| it.stands() && !it.is_update());
        let plans = edited
            .flat_map(|it| &it.plan)
            .filter(|it| !it.files.is_empty() && it.draft.is_none());
        let mut report = Self {
            spec: config.goal.spec.clone(),
            outcome,
            reason: status.reason,
            hint: diagnosis.and_then(|it| it.hint.clone()),
            revision,
            previous: status.previous,
            repairs: plans.map(Repair::of).collect(),
            to_review: status.to_review,
            diff: String::from_utf8_lossy(&diff).into_owned(),
            results: last.map_or(Vec::new(), |it| cells(config, &dir, it)),
            signature: diagnosis.map(|it| it.signature.clone()),
            failed_package: diagnosis.and_then(rules::failed_package).map(Into::into),
            model_calls: status.model_calls,
            usage: status.usage,
            session: config.state_dir.clone(),
        };
        if let Some(fault) = fault {
            report.stop_for(fault);
        }
        Ok(report)
    }

    /// The report of a package whose session has to wait for others.
    pub fn blocked(spec: &Spec) -> Self {
        Self {
            spec: spec.clone(),
            outcome: Outcome::Blocked,
            reason: None,
            hint: None,
            revision: None,
            previous: Vec::new(),
            repairs: Vec::new(),
            to_review: Vec::new(),
            diff: String::new(),
            results: Vec::new(),
            signature: None,
            failed_package: None,
            model_calls: 0,
            usage: Usage::default(),
            session: PathBuf::new(),
        }
    }

    /// The report of an update that `error` kept from having a session.
    pub fn prevented(spec: &Spec, error: &dyn Diagnostic) -> Self {
        let mut report = Self::blocked(spec);
        report.stop_for(error);
        report
    }

    /// Makes an error the outcome.
    pub fn stop_for(&mut self, error: &dyn Diagnostic) {
        // No configuration file has this session, so `run` cannot find it.
        let hint = error.help().map(|it| it.to_string());
        self.hint = hint.map(|it| it.replace("`spack-agent run --resume`", "the same command"));
        self.reason = Some(text::plain(&text::sentence(error)));
        self.outcome = Outcome::Error;
    }

    /// The dependencies that have to be updated or created first.
    pub fn prerequisites(&self) -> &[Prerequisite] {
        self.revision.as_ref().map_or(&[], |it| &it.prerequisites)
    }
}

impl Repair {
    fn of(plan: &Plan) -> Self {
        Self {
            planner: plan.planner,
            summary: plan.summary.clone(),
        }
    }
}

/// Where a diff's paths start: at the top of the clone, or of a repository that git does not know.
pub fn top_of(config: &Config) -> PathBuf {
    let packages = &config.workspace.packages;
    (Git::at(packages).top().ok()).unwrap_or_else(|| packages.clone())
}

fn cells(config: &Config, dir: &Dir, attempt: &Attempt) -> Vec<Cell> {
    let are_several = attempt.verifications.len() > 1;
    let cell = |verification: &Verification| {
        let work = dir.work(attempt.step, are_several.then_some(verification.toolchain));
        let mut cell = Cell::recorded(&config.goal.spec, verification.clone());
        cell.log.get_or_insert(dir.step_file(attempt.step, ".log"));
        cell.work = Some(work.path().to_owned());
        cell
    };
    attempt.verifications.iter().map(cell).collect()
}

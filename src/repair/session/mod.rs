//! `session.json`: a goal, and every attempt at it.

mod dir;
mod inputs;
mod scripts;
mod status;
mod step_result;
mod update;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use dir::{Dir, Held};
pub use inputs::Inputs;
pub use status::{AttemptStatus, Building, Status};
pub use step_result::StepResult;
pub use update::{Previous, Update, Verdict};

use super::agent::Usage;
use super::{Error, Result};
use crate::config::{AgentKind, Config, Goal};
use crate::diagnosis::{Diagnosis, Signature};
use crate::files::{Digest, Versioned};
use crate::runner::{self, Backend, Toolchain};
use crate::spack::{DagHash, Failure, Verification};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub state: State,
    /// Why it stopped, or what is worth knowing about a pass.
    pub reason: Option<String>,
    pub started: Timestamp,
    pub backend: Backend,
    pub toolchains: Vec<Toolchain>,
    /// Setting → value, for those that a resume may not change.
    pub fixed: BTreeMap<String, String>,
    /// Each goal that the session has had. The last is the current one.
    pub goals: Vec<GoalRecord>,
    /// The agent's conversation, which goes on from plan to plan.
    pub conversation: Uuid,
    pub attempts: Vec<Attempt>,
    /// The files and settings that the last pass was made from.
    #[serde(default, rename = "vouched")]
    pub inputs: Option<Inputs>,
    /// Whether it took over the last session's script, which had yet to pass, as that of step 0.
    #[serde(default)]
    pub inherits_a_script: bool,
    /// The last version that it has added, or would add. Ask [`Self::update`] for the goal's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<Update>,
}

impl Versioned for Session {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// There is no session. Reported, and never stored.
    #[default]
    None,
    Running,
    Interrupted,
    Failed,
    /// Two attempts failed in the same way.
    Stuck,
    /// All else passes, but a script that caught a failure was replaced and still fails.
    Disputed,
    /// An input has changed since the session finished. Reported, and never stored.
    Outdated,
    /// A log's verdict was taken at its word, and nothing was inspected.
    Accepted,
    Verified,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalRecord {
    #[serde(flatten)]
    pub goal: Goal,
    /// The digest of the writable recipe directories when the goal was set.
    pub recipes: Digest,
}

/// Numbers an attempt and its files, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step(pub usize);

/// One turn of the loop: perhaps a plan, and then a verification with each toolchain.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    pub step: Step,
    /// An index into the session's goals.
    pub goal: usize,
    pub outcome: Outcome,
    /// `None` when the recipe was verified as it was.
    pub plan: Option<Plan>,
    /// The step that wrote the script which was in force.
    pub script: Option<Step>,
    /// The digest of the writable recipe directories when the verification ended.
    pub recipes: Option<Digest>,
    /// The digest of all that a user might mend: those, a local source and the site's settings.
    pub inputs: Option<Digest>,
    /// One for each toolchain.
    pub verifications: Vec<Verification>,
    /// A failure that `result` found in a log.
    pub reported: Option<Diagnosis>,
    /// Whether it built with one job, to see whether the failure before it was a race.
    #[serde(default)]
    pub is_serial: bool,
    /// The step whose recipes were put back, because this attempt got no further.
    #[serde(default)]
    pub rolled_back_to: Option<Step>,
    /// The steps whose replaced scripts failed it, after all else had passed.
    #[serde(default)]
    pub disputed_by: Vec<Step>,
    /// The edits in force that no program can judge, for a person to review.
    #[serde(default)]
    pub to_review: Vec<String>,
}

/// How an attempt ended, or how far it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// The planner is at work, or its controller was killed.
    #[default]
    Planning,
    /// The verification is running, or is left for a resume to adopt.
    Verifying,
    Interrupted,
    #[strum(serialize = "agent failed")]
    AgentFailed,
    /// The guard undid the plan, and nothing was built.
    Undone,
    Failed,
    Accepted,
    Passed,
}

/// What a planner did to the recipes, and what the guard made of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub planner: AgentKind,
    /// What the planner says that it did, or why it failed.
    pub summary: String,
    /// The files that it changed, whether or not that was undone.
    pub files: Vec<String>,
    pub undone_because: Vec<String>,
    /// Weakenings that `agent.allow_weakening` let through.
    pub permitted: Vec<String>,
    pub usage: Option<Usage>,
    /// The digest of the writable recipe directories before it.
    #[serde(default)]
    pub started_from: Option<Digest>,
    /// The open points of a draft. `None` unless the rules wrote the recipe.
    #[serde(default)]
    pub draft: Option<Vec<String>>,
    /// Whether it is the one that added the goal's version.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_update: bool,
    /// Whether it is rolled back unless it cures the failure that it was made for, as a bound is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_trial: bool,
}

impl Session {
    pub fn new(config: &Config, recipes: Digest) -> Self {
        let goal = config.goal.clone();
        Self {
            state: State::Running,
            reason: None,
            started: Timestamp::now(),
            backend: config.runner.backend,
            toolchains: config.runner.toolchains.clone(),
            fixed: fixed_settings(config),
            goals: vec![GoalRecord { goal, recipes }],
            conversation: Uuid::new_v4(),
            attempts: Vec::new(),
            inputs: None,
            inherits_a_script: false,
            update: None,
        }
    }

    /// The index of the current goal.
    pub fn current_goal(&self) -> usize {
        self.goals.len().saturating_sub(1)
    }

    pub fn goal(&self) -> &Goal {
        &self.goals[self.current_goal()].goal
    }

    /// Whether indexes and steps point at what exists, which a hand-edited file need not do.
    fn is_consistent(&self) -> bool {
        let is_sound = |(index, attempt): (usize, &Attempt)| {
            attempt.step == Step(index + 1) && attempt.goal < self.goals.len()
        };
        !self.goals.is_empty() && self.attempts.iter().enumerate().all(is_sound)
    }

    /// Fails if a setting that is fixed for the session has changed.
    pub fn check_resumable(&self, config: &Config) -> Result<()> {
        let changed = fixed_settings(config)
            .into_iter()
            .find_map(|(setting, now)| {
                let was = self.fixed.get(&setting).filter(|was| **was != now)?.clone();
                Some(Error::SettingChanged { setting, was, now })
            });
        changed.map_or(Ok(()), Err)
    }

    pub fn next_step(&self) -> Step {
        Step(self.attempts.len() + 1)
    }

    /// Adds an attempt. It inherits the script, unless that installs another spec.
    pub fn begin(&mut self, outcome: Outcome, plan: Option<Plan>) -> &mut Attempt {
        let attempt = Attempt {
            step: self.next_step(),
            goal: self.current_goal(),
            outcome,
            plan,
            script: self.script_in_force(),
            ..Attempt::default()
        };
        self.attempts.push(attempt);
        let last = self.attempts.len() - 1;
        &mut self.attempts[last]
    }

    /// The attempts at the current goal, oldest first.
    pub fn current_attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        let goal = self.current_goal();
        self.attempts.iter().filter(move |it| it.goal == goal)
    }

    /// The last attempt at the current goal whose edits were not rolled back.
    pub fn standing_attempt(&self) -> Option<&Attempt> {
        (self.current_attempts()).rfind(|it| it.rolled_back_to.is_none())
    }

    /// The points to review, as of the last verified attempt whose edits were kept.
    pub fn to_review(&self) -> &[String] {
        let mut attempts = self.attempts.iter();
        let last = attempts.rfind(|it| it.stands() && !it.verifications.is_empty());
        last.map_or(&[], |it| &it.to_review)
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.attempts.iter().filter_map(|it| it.plan.as_ref())
    }

    /// Whether the last attempt has this outcome.
    pub fn is_at(&self, outcome: Outcome) -> bool {
        self.attempts.last().is_some_and(|it| it.outcome == outcome)
    }

    /// What `planner`, or every agent, has used so far.
    pub fn usage(&self, planner: Option<AgentKind>) -> Usage {
        let plans = self
            .plans()
            .filter(|plan| planner.is_none_or(|planner| planner == plan.planner));
        plans.filter_map(|plan| plan.usage.clone()).sum()
    }
}

fn fixed_settings(config: &Config) -> BTreeMap<String, String> {
    fn text(value: impl Serialize) -> String {
        serde_json::to_string(&value).unwrap_or_default()
    }
    let (workspace, settings) = (&config.workspace, &config.runner);
    let mut toolchains: Vec<Toolchain> = settings.toolchains.clone();
    toolchains.sort();
    let downloads = runner::volume_name(&settings.download_volume);
    [
        ("workspace.source_repository", text(&workspace.source)),
        ("workspace.writable_repository", text(&workspace.packages)),
        (
            "workspace.spack_repository",
            text(&workspace.repository.root),
        ),
        ("workspace.recipe_path", text(&workspace.recipe)),
        (
            "workspace.host_spack_executable",
            text(&workspace.host_spack),
        ),
        ("runner.backend", text(settings.backend)),
        ("runner.toolchain", text(toolchains)),
        ("runner.network", text(&settings.network)),
        ("runner.download_volume", text(downloads)),
    ]
    .map(|(setting, value)| (setting.to_owned(), value))
    .into()
}

impl Attempt {
    pub fn failures(&self) -> impl Iterator<Item = (Toolchain, &Failure)> {
        let verifications = self.verifications.iter();
        verifications.filter_map(|it| Some((it.toolchain, it.failure.as_ref()?)))
    }

    /// Every failure's diagnosis: the verifications', and then the one that `result` found.
    pub fn diagnoses(&self) -> impl Iterator<Item = &Diagnosis> {
        let found = self
            .verifications
            .iter()
            .filter_map(Verification::diagnosis);
        found.chain(&self.reported)
    }

    /// Whether a verification failed.
    pub fn has_failed(&self) -> bool {
        !self.verifications.iter().all(Verification::passed)
    }

    /// The root's DAG hash, with the first toolchain.
    pub fn dag_hash(&self) -> Option<&DagHash> {
        self.verifications.first()?.dag_hash.as_ref()
    }

    /// A failure that is the machine's, and not the recipe's.
    pub fn host_fault(&self) -> Option<&Failure> {
        let mut failures = self.failures().map(|(_, failure)| failure);
        failures.find(|failure| failure.diagnosis.category.is_host_fault())
    }

    /// Whether its plan's edits were kept.
    pub fn stands(&self) -> bool {
        self.rolled_back_to.is_none() && self.undone_because().is_empty()
    }

    /// Whether both ended badly, and in the same way.
    pub fn repeats(&self, earlier: &Self) -> bool {
        fn signatures(attempt: &Attempt) -> Vec<(Toolchain, &Signature)> {
            let failures = attempt.failures();
            failures
                .map(|(by, it)| (by, &it.diagnosis.signature))
                .collect()
        }
        match (self.outcome, earlier.outcome) {
            (Outcome::Failed, Outcome::Failed) => signatures(self) == signatures(earlier),
            (Outcome::Undone, Outcome::Undone) => self.undone_because() == earlier.undone_because(),
            _ => false,
        }
    }

    pub fn undone_because(&self) -> &[String] {
        self.plan.as_ref().map_or(&[], |plan| &plan.undone_because)
    }

    pub fn planner(&self) -> Option<AgentKind> {
        self.plan.as_ref().map(|plan| plan.planner)
    }
}

impl Plan {
    pub fn by(planner: AgentKind) -> Self {
        Self {
            planner,
            summary: String::new(),
            files: Vec::new(),
            undone_because: Vec::new(),
            permitted: Vec::new(),
            usage: None,
            started_from: None,
            draft: None,
            is_update: false,
            is_on_trial: false,
        }
    }
}

impl State {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Accepted | Self::Verified)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::samples::assert_opens_whole;
    use crate::repair::guard::Snapshot;

    #[test]
    fn the_samples_open_whole() {
        assert_opens_whole::<Session>("session/session.json");
        assert_opens_whole::<Snapshot>("session/guard/start/snapshot.json");
        for step in 1..=3 {
            assert_opens_whole::<StepResult>(&format!("session/step_{}_result.json", Step(step)));
        }
    }
}

//! `session.json`: a goal, and every attempt at it.

mod dir;
mod imported;
mod scripts;
mod status;
mod step_result;
mod vouched;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use dir::{Dir, Held};
pub use imported::Imported;
pub use status::{AttemptStatus, Status};
pub use step_result::StepResult;
pub use vouched::Vouched;

use super::agent::Usage;
use super::{Error, Result};
use crate::config::{AgentKind, Config, Goal};
use crate::diagnosis::{Diagnosis, Signature};
use crate::files::{Digest, Versioned};
use crate::runner::{self, Backend, Toolchain};
use crate::spack::{Failure, Verification};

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
    /// What the last pass was made from.
    #[serde(default)]
    pub vouched: Option<Vouched>,
    /// It began with the last session's script, as that of step 0, since that had yet to pass.
    #[serde(default)]
    pub inherits_a_script: bool,
}

impl Versioned for Session {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Only ever reported, when there is no session.
    None,
    Running,
    Interrupted,
    Failed,
    Stuck,
    /// All else passes, but a script that caught a failure was replaced and still fails.
    Disputed,
    /// Only ever reported, when an input of a finished session has changed since.
    Outdated,
    /// A log's verdict was taken at its word, and nothing was inspected.
    Accepted,
    Verified,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GoalRecord {
    #[serde(flatten)]
    pub goal: Goal,
    /// The writable recipe directories when the goal was set.
    pub recipes: Digest,
}

/// Numbers an attempt and its files, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step(pub usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub step: Step,
    /// An index into the session's goals.
    pub goal: usize,
    pub outcome: Outcome,
    /// `None` when the recipe was verified as it was.
    pub plan: Option<Plan>,
    /// The step that wrote the script which was in force.
    pub script: Option<Step>,
    /// The writable recipe directories when the verification ended.
    pub recipes: Option<Digest>,
    /// Those directories, a local source and the site's settings: what a user might mend by hand.
    pub inputs: Option<Digest>,
    /// One for each toolchain.
    pub verifications: Vec<Verification>,
    /// A failure that `result` found in a log.
    pub reported: Option<Diagnosis>,
    /// It built with one job, to see whether the failure before it was a race.
    #[serde(default)]
    pub is_serial: bool,
    /// It got less far than this step, so its plan's edits were taken back.
    #[serde(default)]
    pub rolled_back_to: Option<Step>,
    /// The steps whose replaced scripts failed it, after all else had passed.
    #[serde(default)]
    pub disputed_by: Vec<Step>,
    /// What no program can judge, of all the edits that were in force.
    #[serde(default)]
    pub to_review: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Still going, or its controller was killed.
    Planning,
    /// Still going, or left for a resume to adopt.
    Verifying,
    Interrupted,
    AgentFailed,
    /// The guard undid the plan, and nothing was built.
    Undone,
    Failed,
    Accepted,
    Passed,
}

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
    /// The writable recipe directories before it.
    #[serde(default)]
    pub started_from: Option<Digest>,
    /// Set if the rules wrote the recipe: what they could not know.
    #[serde(default)]
    pub draft: Option<Vec<String>>,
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
            vouched: None,
            inherits_a_script: false,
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
            recipes: None,
            inputs: None,
            verifications: Vec::new(),
            reported: None,
            is_serial: false,
            rolled_back_to: None,
            disputed_by: Vec::new(),
            to_review: Vec::new(),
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

    /// That of the last verified attempt whose edits were kept.
    pub fn to_review(&self) -> &[String] {
        let mut attempts = self.attempts.iter();
        let last = attempts.rfind(|it| it.stands() && !it.verifications.is_empty());
        last.map_or(&[], |it| &it.to_review)
    }

    /// What `planner`, or every agent, has used so far.
    pub fn usage(&self, planner: Option<AgentKind>) -> Usage {
        let plans = self.attempts.iter().filter_map(|it| it.plan.as_ref());
        let plans = plans.filter(|plan| planner.is_none_or(|planner| planner == plan.planner));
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

    /// The controller's own findings come first.
    pub fn diagnoses(&self) -> impl Iterator<Item = &Diagnosis> {
        let found = self.failures().map(|(_, failure)| &failure.diagnosis);
        found.chain(&self.reported)
    }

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
        }
    }
}

impl State {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Accepted | Self::Verified)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AgentFailed => f.pad("agent failed"),
            other => f.pad(&format!("{other:?}").to_lowercase()),
        }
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

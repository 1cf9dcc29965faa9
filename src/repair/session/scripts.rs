//! Which script is in force, and which earlier ones a session has yet to pass.

use std::sync::LazyLock;

use regex::Regex;

use super::{Attempt, Outcome, Session, Step};
use crate::spack::Phase;
use crate::text::built_in;

/// What bash says of a fault in the script's own text, as opposed to one that the script found.
static OWN_FAULT: LazyLock<Regex> = LazyLock::new(|| {
    let script = r"(?:/workspace/state/script|/step_\d+)\.sh: line \d+";
    let fault = r"syntax error|unexpected EOF|\w+: unbound variable";
    built_in(&format!(
        "{script}: (?:{fault})|the script exited with 0 and no verdict"
    ))
});

impl Step {
    /// The step of a script that was taken over from the last session.
    pub const INHERITED: Self = Self(0);
}

impl Session {
    /// The step that wrote the script which the next verification runs.
    pub fn script_in_force(&self) -> Option<Step> {
        let Some(last) = self.attempts.last() else {
            return self.inherited_script();
        };
        last.script.filter(|_| self.has_the_spec_of(last.goal))
    }

    /// The scripts of the attempts since the last pass that `failed`, oldest first.
    pub fn unpassed_scripts(&self, failed: fn(&Attempt) -> bool) -> Vec<Step> {
        let is_open =
            |it: &&Attempt| it.outcome != Outcome::Passed && self.has_the_spec_of(it.goal);
        let open: Vec<_> = self.attempts.iter().rev().take_while(is_open).collect();
        let inherited = self
            .inherited_script()
            .filter(|_| open.len() == self.attempts.len());
        let own = open
            .iter()
            .rev()
            .filter(|it| failed(it))
            .filter_map(|it| it.script);
        let mut steps: Vec<_> = inherited.into_iter().chain(own).collect();
        steps.dedup();
        steps
    }

    /// The [unpassed scripts](Self::unpassed_scripts) that are no longer in force.
    pub fn replaced_scripts(&self, failed: fn(&Attempt) -> bool) -> Vec<Step> {
        let mut steps = self.unpassed_scripts(failed);
        steps.retain(|step| Some(*step) != self.script_in_force());
        steps
    }

    fn inherited_script(&self) -> Option<Step> {
        (self.inherits_a_script && self.has_the_spec_of(0)).then_some(Step::INHERITED)
    }

    fn has_the_spec_of(&self, goal: usize) -> bool {
        self.goals[goal].goal.spec == self.goal().spec
    }
}

impl Attempt {
    /// Whether the script in force failed, and not only an earlier one.
    pub fn failed_in_its_script(&self) -> bool {
        self.disputed_by.is_empty() && self.failures().any(|(_, it)| it.phase == Phase::Script)
    }

    /// Whether the script in force failed for a reason that may lie in the package.
    pub fn script_caught_a_failure(&self) -> bool {
        self.failed_in_its_script()
            && self.failures().any(|(_, failure)| {
                let found = &failure.diagnosis;
                failure.phase == Phase::Script
                    && !found.category.is_host_fault()
                    && !OWN_FAULT.is_match(&found.excerpt)
            })
    }
}

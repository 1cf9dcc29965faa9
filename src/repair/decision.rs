//! What the loop does next: a pure function of the session and of this invocation so far.

use std::cmp::Ordering;

use super::session::{Attempt, Outcome, Plan, Session, State};
use crate::config::AgentKind;
use crate::diagnosis::{Category, Diagnosis};
use crate::files::Digest;
use crate::spack::{Failure, Phase};

#[derive(Debug, PartialEq, strum::Display)]
pub enum Next {
    /// Verify the recipe as it is, in a new attempt.
    Verify,
    /// Verify again with fewer build jobs at once.
    VerifyWithFewerJobs,
    /// Go on with the last attempt's verification.
    Continue,
    Plan,
    Stop(State, Option<String>),
    /// Stop for the last attempt's host fault, which no planner can mend.
    GiveUpOnHost,
}

/// What one `spack-agent run` adds to the session, for deciding.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Invocation {
    pub planner: AgentKind,
    /// How many of the session's attempts were over when this invocation began.
    pub earlier_attempts: usize,
    pub max_iterations: u32,
    pub jobs: usize,
    pub has_network: bool,
    /// As [`Attempt::inputs`], when it began.
    pub inputs: Digest,
    /// Whether the goal had no recipe then, or one without its version.
    pub lacks_the_goal: bool,
    /// Whether nobody briefs the agent, so that an interruption is no reason to ask it.
    pub is_unattended: bool,
    /// Whether a script that was replaced had yet to pass then.
    pub owes_a_script: bool,
    /// The packages whose recipes a plan may edit.
    pub writable: Vec<String>,
}

pub fn next(session: &Session, invocation: &Invocation) -> Next {
    let last = session.current_attempts().next_back();
    let next = match last {
        Some(last) if last.outcome == Outcome::Verifying => Next::Continue,
        Some(last) if last.step.0 > invocation.earlier_attempts => after(last, session, invocation),
        _ => opening(last, session, invocation),
    };
    let last = last.map(|it| (it.step, it.outcome));
    tracing::debug!(%next, ?last, ?invocation, "chose the next step");
    next
}

/// An invocation's first step. `last` is the current goal's last attempt, from an earlier one.
fn opening(last: Option<&Attempt>, session: &Session, invocation: &Invocation) -> Next {
    if invocation.lacks_the_goal {
        return Next::Plan;
    }
    // Rules know nothing that they did not know last time, but the user may have acted.
    if invocation.planner == AgentKind::Rules || invocation.is_unattended {
        return Next::Verify;
    }
    let plan_first = match last {
        None => {
            let was_cut_short = |it: &Attempt| it.outcome == Outcome::Interrupted;
            session.goal().has_request() || session.attempts.last().is_some_and(was_cut_short)
        }
        Some(last) if last.outcome == Outcome::Failed => {
            let user_edited = last.inputs.is_some_and(|then| then != invocation.inputs);
            let is_settled = !last.disputed_by.is_empty() && !invocation.owes_a_script;
            let may_pass_now = last.host_fault().is_some() || failed_fetch(last).is_some();
            tracing::debug!(
                user_edited,
                is_settled,
                may_pass_now,
                "reasons to verify first"
            );
            !(user_edited || is_settled || may_pass_now)
        }
        // An input has changed since, or it was stopped between the pass and the session's end.
        Some(last) => !matches!(last.outcome, Outcome::Passed | Outcome::Accepted),
    };
    if plan_first { Next::Plan } else { Next::Verify }
}

fn failed_fetch(attempt: &Attempt) -> Option<&Diagnosis> {
    let mut diagnoses = attempt.failures().map(|(_, failure)| &failure.diagnosis);
    diagnoses.find(|diagnosis| diagnosis.category == Category::Fetch)
}

/// The step after `last`, which ended in this invocation.
fn after(last: &Attempt, session: &Session, invocation: &Invocation) -> Next {
    if last.outcome == Outcome::Passed {
        let goal = &session.goals[last.goal];
        if settled_race(session, &invocation.writable).is_some()
            || context_is_unread(session, invocation)
        {
            return Next::Plan;
        }
        let in_vain = goal.goal.has_request() && last.recipes == Some(goal.recipes);
        let reason = in_vain.then(|| "builds; recipe unchanged".to_owned());
        return Next::Stop(State::Verified, reason);
    }
    if let Some(fault) = last.host_fault() {
        let may_fit = fault.diagnosis.category == Category::OutOfMemory
            && fault.phase == Phase::Build
            && invocation.jobs > 1;
        return if may_fit {
            Next::VerifyWithFewerJobs
        } else {
            Next::GiveUpOnHost
        };
    }
    if !last.disputed_by.is_empty() {
        let files = last.disputed_by.iter().map(|it| format!("step_{it}.sh"));
        let reason = format!(
            "a script that caught a failure was replaced, and still fails; \
             if the script was wrong, delete .spack-agent/{} and resume",
            files.collect::<Vec<_>>().join(" and ")
        );
        return Next::Stop(State::Disputed, Some(reason));
    }
    if let Some(fetch) = failed_fetch(last) {
        let is_own = (fetch.package.as_ref()).is_none_or(|it| invocation.writable.contains(it));
        // A recipe can mend its own URL, and an agent can take back a dependency that it added.
        let may_be_mended = if is_own {
            invocation.has_network
        } else {
            last.planner().is_some_and(|it| it != AgentKind::Rules)
        };
        tracing::debug!(is_own, may_be_mended, "a source could not be fetched");
        if !may_be_mended {
            let reason = "a source cannot be fetched, which no edit to the recipe would mend";
            return Next::Stop(State::Failed, Some(reason.into()));
        }
    }
    // A rule that did not help is no reason to keep the agent from trying.
    let had_its_chance = last.planner() == Some(invocation.planner);
    // Settling a race leaves the failure that the build with one job had already reached.
    let mut earlier =
        (session.current_attempts()).filter(|it| it.step != last.step && !it.is_serial);
    if let Some(twin) = earlier.find(|it| had_its_chance && last.repeats(it)) {
        let reason = format!(
            "steps {} and {} failed in the same way{}",
            twin.step,
            last.step,
            obstacle(last)
        );
        return Next::Stop(State::Stuck, Some(reason));
    }
    let this_time = session.attempts.iter().skip(invocation.earlier_attempts);
    let limit = invocation.max_iterations;
    let is_iteration = |it: &&Attempt| {
        let is_free =
            |plan: &Plan| (plan.draft.is_some() || plan.is_update) && it.outcome != Outcome::Undone;
        it.plan.as_ref().is_some_and(|plan| !is_free(plan))
    };
    if this_time.filter(is_iteration).count() >= limit as usize {
        let reason = format!(
            "out of iterations (runner.max_iterations is {limit}){}",
            session.standing_attempt().map(obstacle).unwrap_or_default()
        );
        return Next::Stop(State::Failed, Some(reason));
    }
    Next::Plan
}

/// What stopped an attempt, as the end of a reason.
fn obstacle(attempt: &Attempt) -> String {
    let cause = attempt.diagnoses().next().map(|it| &it.cause);
    let cause = cause.or(attempt.undone_because().first());
    cause.map_or(String::new(), |cause| format!(": {cause}"))
}

/// Whether the agent has yet to see the user's request, as when a draft passes at once.
pub fn context_is_unread(session: &Session, invocation: &Invocation) -> bool {
    invocation.planner != AgentKind::Rules
        && session.goal().has_request()
        && (session.current_attempts()).all(|it| it.planner() != Some(invocation.planner))
}

/// The `writable` package whose failure the last attempt got past, by building with one job.
pub fn settled_race<'a>(session: &'a Session, writable: &[String]) -> Option<&'a str> {
    let mut attempts = session.current_attempts().rev();
    let last = attempts.next().filter(|it| it.is_serial)?;
    let parallel = attempts.find(|it| it.rolled_back_to.is_none())?;
    let goal = session.goal().spec.name();
    let mut failed = (parallel.diagnoses()).map(|it| it.package.as_deref().unwrap_or(goal));
    let name = failed.next().unwrap_or(goal);
    let is_own = failed.all(|it| it == name) && writable.iter().any(|it| it == name);
    let mut causes = last.diagnoses().map(|it| &it.signature);
    let persists = causes.any(|cause| parallel.diagnoses().any(|it| it.signature == *cause));
    (is_own && !persists).then_some(name)
}

/// The attempt whose plan the last one has verified: itself, or an earlier one whose plan is on trial
/// and could not be verified for want of a source.
pub fn verified_plan(session: &Session) -> Option<&Attempt> {
    let mut attempts = session.current_attempts().rev();
    let last = attempts.next()?;
    if last.plan.is_some() {
        return Some(last);
    }
    let awaited = |it: &&Attempt| it.recipes == last.recipes && failed_fetch(it).is_some();
    let planned = attempts.take_while(awaited).find(|it| it.plan.is_some())?;
    (planned.plan.as_ref()?.is_on_trial && planned.stands()).then_some(planned)
}

/// The failed attempt that the last plan started from, if the plan got less far than it, or is on
/// trial and has not cured its failure.
///
/// `is_untouched` is true of a dependency that may be edited, and that this plan left alone.
pub fn fell_behind(session: &Session, is_untouched: impl Fn(&str) -> bool) -> Option<&Attempt> {
    let (last, planned) = (
        session.current_attempts().next_back()?,
        verified_plan(session)?,
    );
    let plan = planned.plan.as_ref().filter(|it| !it.files.is_empty())?;
    let mut attempts = (session.current_attempts().rev()).filter(|it| it.step.0 < planned.step.0);
    let before = attempts.find(|it| it.rolled_back_to.is_none() && !it.verifications.is_empty())?;
    // After a pass, a plan is new work that has to be allowed its own mistakes.
    if before.outcome != Outcome::Failed || before.recipes != plan.started_from {
        return None;
    }
    let name = session.goal().spec.name();
    let pairs = last.verifications.iter().zip(&before.verifications);
    let orders = pairs.map(|(now, then)| match (&now.failure, &then.failure) {
        // The plan has only come upon its fault, which the next plan can mend.
        (Some(now), Some(then))
            if now.diagnosis.package != then.diagnosis.package
                && now.diagnosis.package.as_deref().is_some_and(&is_untouched) =>
        {
            Ordering::Equal
        }
        (Some(now), Some(then)) if plan.is_on_trial => compare_on_trial(now, then, name),
        (Some(now), Some(then)) => compare(now, then, name),
        (now, then) => then.is_some().cmp(&now.is_some()),
    });
    let orders: Vec<_> = orders.collect();
    tracing::debug!(step = %before.step, ?orders, "how far each toolchain got, against that step");
    (orders.contains(&Ordering::Less) && !orders.contains(&Ordering::Greater)).then_some(before)
}

/// As [`compare`], where a failure that persists, or that a dependency's now hides, counts against.
fn compare_on_trial(now: &Failure, then: &Failure, package: &str) -> Ordering {
    let (is, was) = (&now.diagnosis, &then.diagnosis);
    if is.category == Category::Fetch || is.category.is_host_fault() {
        return Ordering::Equal;
    }
    let is_alike = is.signature == was.signature
        || is.excerpt.contains(&was.cause)
        || is.mismatch().is_some_and(|it| Some(it) == was.mismatch());
    let is_hidden = is.package != was.package
        && is.package.as_ref().is_some_and(|it| it != package)
        && now.phase <= then.phase;
    match compare(now, then, package) {
        _ if is_hidden || is_alike && now.phase == then.phase => Ordering::Less,
        Ordering::Equal => Ordering::Greater,
        order => order,
    }
}

/// Whether `now` came later in a verification than `then`. `Equal` also when that is not known.
fn compare(now: &Failure, then: &Failure, package: &str) -> Ordering {
    let category = now.diagnosis.category;
    // A right edit can lead to an archive that is not cached, or to a machine that is too small.
    if category == Category::Fetch || category.is_host_fault() {
        return Ordering::Equal;
    }
    let are_apart = now.diagnosis.package != then.diagnosis.package;
    let part_of_build = |Failure { diagnosis, .. }: &Failure| match diagnosis.category {
        _ if are_apart && diagnosis.package.as_ref().is_some_and(|it| it != package) => Some(0),
        Category::Checksum | Category::Patch => Some(1),
        Category::Configuration => Some(2),
        // These two alternate as one target follows another.
        Category::Compile | Category::Link => Some(3),
        Category::Install => Some(4),
        _ => None,
    };
    match (
        now.phase,
        then.phase,
        part_of_build(now),
        part_of_build(then),
    ) {
        (Phase::Build, Phase::Build, Some(now), Some(then)) => now.cmp(&then),
        (now, then, ..) => now.cmp(&then),
    }
}

#[cfg(test)]
mod tests;

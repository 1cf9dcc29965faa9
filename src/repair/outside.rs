//! What acts on a session from outside the loop: `result` and `reset`.

use std::path::{Path, PathBuf};

use super::guard::Baseline;
use super::session::{Attempt, Dir, Inputs, Outcome, State, Status, StepResult};
use super::{Error, Result};
use crate::config::project;
use crate::context::Context;
use crate::files::At;
use crate::runner::{Backend, JobInfo};
use crate::spack;

/// What `result` made of a log.
#[derive(Debug)]
pub enum Judgement {
    /// The session was finished already, and is left alone.
    Finished,
    Accepted,
    Failed,
    /// The controller's own finding stands, whatever the log says.
    Overruled,
}

/// Judges a finished log for the last attempt of an unfinished session.
pub async fn judge_log(
    state_dir: &Path,
    log: Option<&Path>,
    context: &Context,
) -> Result<(Judgement, Status)> {
    let (dir, mut session) = Dir::new(state_dir).hold_session("result")?;
    let last = session.attempts.last();
    let standing = if session.state.is_finished() {
        Some(Judgement::Finished)
    } else {
        // A plan that came to nothing does not clear the failure before it.
        let verified = session
            .attempts
            .iter()
            .rfind(|it| !is_only_a_plan(it, &dir));
        let has_failed = verified.is_some_and(Attempt::has_failed);
        let is_unguarded = |it: &Attempt| matches!(it.outcome, Outcome::Planning | Outcome::Undone);
        let owes_a_script =
            !(session.replaced_scripts(Attempt::script_caught_a_failure)).is_empty();
        tracing::debug!(has_failed, owes_a_script, "what a log cannot override");
        (has_failed || owes_a_script || last.is_some_and(is_unguarded))
            .then_some(Judgement::Overruled)
    };
    if let Some(judgement) = standing {
        return Ok((judgement, Status::of(&session, &dir)));
    }

    let runner = project::start_bare_runner(session.backend, state_dir, context).await?;
    let jobs = runner.own_jobs().await?;
    if let Some(job) = jobs.iter().find(|job| job.running) {
        return Err(Error::StillRunning(job.name.clone()));
    }
    // A job that ended unwatched is part of what the attempt's log has to answer for.
    let mut statuses = jobs.iter().filter_map(JobInfo::exit_status);
    let status = statuses
        .find(|status| *status != 0)
        .filter(|_| log.is_none());
    let (log, first_failure) = match log {
        Some(log) => (log.canonicalize().at("read", log)?, None),
        // One toolchain's verdict would speak for all.
        None if session.toolchains.len() > 1 => return Err(Error::NoLog),
        None => last.and_then(|it| logs_of(it, &dir)).ok_or(Error::NoLog)?,
    };
    let failure = spack::judge_script(&log, status, first_failure.as_deref())?;

    let attempt = match session.attempts.last_mut() {
        Some(attempt) => attempt,
        None => session.begin(Outcome::Failed, None),
    };
    attempt.reported.clone_from(&failure);
    let (outcome, state, judgement) = match failure {
        None => (Outcome::Accepted, State::Accepted, Judgement::Accepted),
        Some(_) => (Outcome::Failed, State::Failed, Judgement::Failed),
    };
    tracing::debug!(log = %log.display(), ?status, ?judgement, "judged a log");
    attempt.outcome = outcome;
    StepResult::save(&dir, attempt)?;
    if let Some(start) = dir.snapshot("start")? {
        session.inputs = Some(Inputs::take(start.dirs().cloned().collect(), None)?);
    }
    session.state = state;
    session.reason = Some(format!(
        "by the verdict in {}; nothing was inspected",
        log.display()
    ));
    dir.save(&session)?;
    runner.remove_own().await?;
    Ok((judgement, Status::of(&session, &dir)))
}

fn is_only_a_plan(attempt: &Attempt, dir: &Dir) -> bool {
    attempt.verifications.is_empty() && !dir.step_file(attempt.step, ".log").exists()
}

/// An attempt's log, and its script's own account of a failure.
fn logs_of(attempt: &Attempt, dir: &Dir) -> Option<(PathBuf, Option<PathBuf>)> {
    let existing = |path: PathBuf| path.exists().then_some(path);
    // A script that outlived its controller wrote to its own log alone.
    let script = dir.work(attempt.step, None).log("script");
    let orphaned = existing(script).filter(|_| attempt.outcome == Outcome::Verifying);
    let log = orphaned.or_else(|| existing(dir.step_file(attempt.step, ".log")))?;
    let first_failure = existing(dir.step_file(attempt.step, "_first_failure.log"));
    Some((log, first_failure))
}

/// Empties the session's directory and removes its jobs, whose number it returns.
pub async fn reset(state_dir: &Path, context: &Context) -> Result<usize> {
    let dir = Dir::new(state_dir).hold("reset")?;
    let known = dir.load().ok().flatten().map(|session| session.backend);
    let mut removed = 0;
    let may_have_jobs = |it: Backend| it.is_installed() && it.may_have_jobs(&context.cache);
    // With no readable session, jobs may be left on any backend.
    for backend in known.map_or(Backend::ALL.into(), |known| vec![known]) {
        match project::start_bare_runner(backend, state_dir, context).await {
            Ok(runner) => removed += runner.remove_own().await?,
            Err(_) if known.is_none() && !may_have_jobs(backend) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let plan = dir.snapshot("plan").ok().flatten();
    let baseline = Baseline::open(&dir.guard("baseline")).ok().flatten();
    if plan.is_some_and(|it| it.differs().unwrap_or(false))
        || baseline.is_some_and(|it| it.is_pending(it.left))
    {
        let warning = "the recipe has a plan's edits that were never judged; they are yours now";
        context.progress.warn(warning);
    }
    dir.empty()?;
    Ok(removed)
}

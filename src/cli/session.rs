//! The commands on a session: `run`, `status`, `result` and `reset`.

use std::fmt::Write;
use std::path::Path;

use console::style;
use serde_json::json;

use super::args::Run;
use super::output::{self, Output, count};
use super::{Exit, Fault, Result};
use crate::config::{self, Config};
use crate::context::Context;
use crate::github;
use crate::repair::session::{AttemptStatus, Dir, Outcome, State, Status};
use crate::repair::{self, Judgement, Mode};

const SUMMARY_WIDTH: usize = 100;

pub async fn run(file: &Path, args: &Run, output: Output, context: &Context) -> Result<Exit> {
    let mut config = Config::load(file)?;
    for toolchain in &config.runner.toolchains {
        config.goal.spec.allows(*toolchain)?;
    }
    if let Some(pull) = &args.review {
        let review = github::review(&config, pull, args.repo.as_ref(), context).await?;
        config.goal.review = Some(review);
    }
    let mode = if args.resume {
        Mode::Resume
    } else {
        Mode::Fresh
    };
    let ending = Box::pin(repair::run(&config, mode, github::token(), context)).await?;
    let fault = ending.fault.map(Fault::from);
    let mut document = json!(ending.status);
    document["error"] = json!(fault.as_ref().map(output::fault_json));
    output::eprint("\n");
    output.report(&document, || describe(&ending.status));
    if let Some(fault) = fault {
        output::explain(&fault);
        return Ok(Exit::CouldNotWork);
    }
    Ok(match ending.status.state {
        state if state.is_finished() => Exit::Met,
        State::Interrupted => Exit::Interrupted,
        _ => Exit::NotMet,
    })
}

pub fn status(file: &Path, output: Output) -> Result<Exit> {
    let dir = Dir::new(&config::state_dir(file));
    let status = Status::read(&dir)?;
    output.report(&status, || describe(&status));
    Ok(Exit::Met)
}

pub async fn result(
    file: &Path,
    log: Option<&Path>,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let (judgement, status) = repair::judge_log(&config::state_dir(file), log, context).await?;
    context.progress.note(match judgement {
        Judgement::Finished => "the session is finished, and is left alone",
        Judgement::Accepted => "the log's verdict is a pass",
        Judgement::Failed => "the log shows a failure, which the next resume hands to the planner",
        Judgement::Overruled => "a log cannot override what the controller found",
    });
    output.report(&status, || describe(&status));
    Ok(if status.state.is_finished() {
        Exit::Met
    } else {
        Exit::NotMet
    })
}

pub async fn reset(file: &Path, output: Output, context: &Context) -> Result<Exit> {
    let dir = config::state_dir(file);
    if !file.exists() && !dir.exists() {
        return Err(config::Error::NotFound(file.to_owned()).into());
    }
    let removed = repair::reset(&dir, context).await?;
    let sessions = Dir::new(&dir);
    let kept: Vec<_> = sessions.foreign_sessions();
    let document = json!({"folder": dir, "removed_jobs": removed, "kept": kept});
    output.report(&document, || {
        let jobs = count(removed, "job");
        let mut text = format!("emptied {}, and removed {jobs}\n", dir.display());
        for name in &kept {
            let _ = writeln!(
                text,
                "kept a session that this program did not write, in {name}/"
            );
        }
        text
    });
    Ok(Exit::Met)
}

fn describe(status: &Status) -> String {
    let Some(spec) = &status.spec else {
        return "no session; `spack-agent run` starts one\n".into();
    };
    let state = match status.state {
        State::Verified => style(status.state).green(),
        State::Failed | State::Stuck => style(status.state).red(),
        _ => style(status.state).yellow(),
    };
    let mut text = format!("{}: {spec}", state.bold());
    if let Some(reason) = status.reason.as_ref().or(status.holder.as_ref()) {
        let _ = write!(text, " ({reason})");
    }
    text.push('\n');
    let last = status.attempts.last().map(|it| it.step);
    let rows = (status.attempts.iter()).flat_map(|it| rows(it, Some(it.step) == last));
    let rows: Vec<_> = rows.collect();
    text += &output::table(2, &rows);

    if !status.to_review.is_empty() {
        let _ = writeln!(text, "{}", style("to review:").yellow().bold());
        for point in &status.to_review {
            let _ = writeln!(text, "  {point}");
        }
    }

    let attempts = count(status.attempts.len(), "attempt");
    let _ = match status.model_calls {
        0 => writeln!(text, "{attempts}, no model call"),
        calls if status.usage.requests == 0 => {
            writeln!(text, "{attempts}, {}", count(calls, "model call"))
        }
        calls => writeln!(
            text,
            "{attempts}, {}: {}",
            count(calls, "model call"),
            status.usage
        ),
    };
    if status.state == State::Outdated {
        text += "`spack-agent run --resume` verifies it as it is now\n";
    } else if !status.state.is_finished() {
        let last = status.attempts.last();
        if let Some(log) = last.and_then(|it| it.log.as_ref()) {
            let _ = writeln!(text, "log: {}", log.display());
        }
        if let Some(hint) = last.and_then(|it| it.hint.as_ref()) {
            let _ = writeln!(text, "{} {hint}", style("hint:").cyan().bold());
        }
        if status.holder.is_none() {
            text += "`spack-agent run --resume` continues the session\n";
        }
    }
    text
}

fn rows(attempt: &AttemptStatus, is_last: bool) -> Vec<Vec<String>> {
    let plan = attempt.planner.map(|planner| {
        let summary = attempt.summary.as_deref().unwrap_or_default();
        let summary = summary.lines().next().unwrap_or("no summary");
        let summary = console::truncate_str(summary, SUMMARY_WIDTH, "…");
        format!("{}: {summary}", planner.name())
    });
    let usage = attempt
        .usage
        .as_ref()
        .filter(|it| it.requests > 0)
        .map(ToString::to_string);
    let mut lines: Vec<String> = plan.into_iter().chain(usage).collect();
    lines.extend(attempt.remarks());
    for it in attempt.toolchains.iter().filter(|_| is_last) {
        lines.extend(
            it.checks
                .line()
                .map(|line| format!("{}: {line}", it.toolchain)),
        );
    }
    let warnings = attempt.toolchains.iter().flat_map(|it| &it.warnings);
    lines.extend(warnings.map(|warning| format!("warning: {warning}")));
    let outcome = match attempt.outcome {
        Outcome::Passed | Outcome::Accepted => style(attempt.outcome).green(),
        Outcome::Failed | Outcome::Undone | Outcome::AgentFailed => style(attempt.outcome).red(),
        _ => style(attempt.outcome).yellow(),
    };
    let mut lines = lines.into_iter();
    let first = vec![
        attempt.step.to_string(),
        outcome.to_string(),
        lines.next().unwrap_or_default(),
    ];
    let rest = lines.map(|line| vec![String::new(), String::new(), line]);
    [first].into_iter().chain(rest).collect()
}

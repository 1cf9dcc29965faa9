//! The reports of `run`, `status`, `result` and `reset`, as text.

use std::fmt::Write;

use console::style;

use super::{output, update};
use crate::commands::session::Reset;
use crate::repair::session::{AttemptStatus, Building, Outcome, State, Status};
use crate::text::count;

const SUMMARY_WIDTH: usize = 100;

pub fn describe_reset(reset: &Reset) -> String {
    let jobs = count(reset.removed_jobs, "job");
    let mut text = format!("emptied {}, and removed {jobs}\n", reset.dir.display());
    for name in &reset.kept {
        let _ = writeln!(
            text,
            "kept a session that this program did not write, in {name}/"
        );
    }
    text
}

pub fn describe(status: &Status) -> String {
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
    for Building { toolchain, step } in &status.building {
        let _ = writeln!(text, "building with {toolchain}: {step}");
    }

    text.extend(status.revision.iter().map(update::changes));
    text += &update::previous(&status.previous);
    if !status.to_review.is_empty() {
        let _ = writeln!(text, "{}", style("to review:").yellow().bold());
        for point in &status.to_review {
            let _ = writeln!(text, "  {point}");
        }
    }

    let attempts = count(status.attempts.len(), "attempt");
    let calls = count(status.model_calls, "model call");
    let _ = match (status.model_calls, status.usage.requests) {
        (0, _) => writeln!(text, "{attempts}, no model call"),
        (_, 0) => writeln!(text, "{attempts}, {calls}"),
        _ => writeln!(text, "{attempts}, {calls}: {}", status.usage),
    };
    if status.state == State::Outdated {
        let command = status.command.as_deref();
        let command = command.unwrap_or("spack-agent run --resume");
        let _ = writeln!(text, "`{command}` verifies it as it is now");
    } else if !status.state.is_finished() {
        let last = status.attempts.last();
        if let Some(log) = last.and_then(|it| it.log.as_ref()) {
            let _ = writeln!(text, "log: {}", log.display());
        }
        if let Some(hint) = last.and_then(|it| it.hint.as_ref()) {
            let _ = writeln!(text, "{} {hint}", style("hint:").cyan().bold());
        }
        if status.holder.is_none() {
            let _ = match &status.command {
                Some(command) => {
                    writeln!(text, "`{command}` starts again from the recipe as it was")
                }
                None => writeln!(text, "`spack-agent run --resume` continues the session"),
            };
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
    let mut lines = Vec::from_iter(plan);
    let usage = attempt.usage.iter().filter(|it| it.requests > 0);
    lines.extend(usage.map(ToString::to_string));
    lines.extend(attempt.remarks());
    for it in attempt.toolchains.iter().filter(|_| is_last) {
        let checks = it.checks.line();
        lines.extend(checks.map(|line| format!("{}: {line}", it.toolchain)));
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

//! A campaign's summary: its branches, then each cause once, then the totals and what to do next.

use std::fmt::Write;
use std::time::Duration;

use console::style;

use super::output::{self, Output, facts, table};
use super::style::duration;
use crate::campaign::{Group, Member, State, Stop};
use crate::commands::Exit;
use crate::commands::campaign::{Outline, Shown, Summary};
use crate::spack::recipe::update::Kind;
use crate::text::{self, count};

/// How many packages a line names before it only counts them. `--json` has them all.
const MOST_NAMES: usize = 20;

/// Prints the summary of a campaign whose command is ending.
pub fn conclude(summary: &Summary, output: Output) -> Exit {
    output::eprint("\n");
    output.report(summary, describe)
}

pub fn show(shown: &Shown) -> String {
    let row = |it: &Outline| {
        let started = it.head.started.strftime("%F %H:%M UTC").to_string();
        vec![
            it.name.clone(),
            started,
            standing(it),
            it.head.title.clone(),
        ]
    };
    match shown {
        Shown::One(summary) => describe(summary),
        Shown::All(all) if all.campaigns.is_empty() => "there is no campaign\n".into(),
        Shown::All(all) => table(0, &all.campaigns.iter().map(row).collect::<Vec<_>>()),
    }
}

fn describe(summary: &Summary) -> String {
    let outline = &summary.outline;
    let head = &outline.head;
    let mut text = format!(
        "{}\nfrom commit {:.12} of {}\n",
        style(&head.title).bold(),
        head.base,
        head.repository.display()
    );
    let of = |state| summary.members().filter(move |it| it.state == state);
    let verified: Vec<_> = of(State::Verified).flat_map(branch_rows).collect();
    if !verified.is_empty() {
        let _ = write!(
            text,
            "\n{}\n{}",
            label(State::Verified),
            table(2, &verified)
        );
    }
    for group in &summary.groups {
        text += &describe_group(group, summary);
    }
    for state in [State::Unchanged, State::Running, State::Waiting] {
        let packages: Vec<_> = of(state).map(|it| it.package.clone()).collect();
        if !packages.is_empty() {
            let _ = write!(text, "\n{} {}\n", label(state), names(&packages));
        }
    }

    let _ = write!(text, "\n{}", style(totals(outline)).bold());
    if head.passed_over > 0 {
        let _ = write!(text, "; {} more had nothing to update", head.passed_over);
    }
    let ending = head.ending.as_ref();
    let urls = of(State::Verified).filter_map(|it| it.pull_request.as_ref()?.url.as_ref());
    let (urls, usage) = (urls.count(), &outline.usage);
    let branches = outline.totals[&State::Verified];
    let _ = write!(
        text,
        "\n{}",
        facts([
            (
                "time",
                ending.map(|it| duration(Duration::from_secs(it.seconds)))
            ),
            ("disk", ending.and_then(|it| Some(it.disk?.to_string()))),
            ("agent", (usage.requests > 0).then(|| usage.to_string())),
            (
                "pull requests",
                (urls > 0).then(|| format!("{urls}, of {branches} verified"))
            ),
            (
                "diffs and logs",
                Some(outline.folder.join("packages").display().to_string())
            ),
        ])
    );
    if let Some(advice) = advice(outline) {
        let _ = writeln!(text, "{} {advice}", style("hint:").cyan().bold());
    }
    text
}

/// A verified package's row, and a row for each thing that its reviewer should know.
fn branch_rows(member: &Member) -> Vec<Vec<String>> {
    let change = match (&member.previous, &member.version) {
        (Some(previous), Some(version)) => format!("{previous} → {version}"),
        (_, version) => version.clone().unwrap_or("repaired".into()),
    };
    let changes = member.revision.iter().flat_map(|it| &it.changes);
    let others = changes.filter(|it| it.kind != Kind::Version).count();
    let mut remarks = Vec::from_iter((others > 0).then(|| count(others, "other edit")));
    if !member.stacked_on.is_empty() {
        remarks.push(format!("on top of {}", member.stacked_on.join(", ")));
    }
    remarks.extend(member.needed_by.iter().map(|it| format!("needed by {it}")));
    remarks.extend((member.usage.requests > 0).then(|| "with the agent".into()));
    let pull = member.pull_request.as_ref();
    remarks.extend(pull.and_then(|it| it.url.clone()));
    let remarks = style(remarks.join("; ")).dim().to_string();
    let mut rows = vec![vec![member.package.clone(), change, member.line(), remarks]];
    let errors = pull.iter().filter_map(|it| it.error.as_ref());
    let errors = errors.map(|it| format!("  {} no pull request: {it}", style("error:").red()));
    let points =
        (member.to_review.iter()).map(|it| format!("  {} {it}", style("review:").yellow()));
    rows.extend(points.chain(errors).map(|it| vec![it]));
    rows
}

fn describe_group(group: &Group, summary: &Summary) -> String {
    let cause = &group.cause;
    let category = cause
        .category
        .map(|it| format!(" ({it})"))
        .unwrap_or_default();
    let mut text = match group.state {
        State::Blocked => format!("\n{} {}\n", label(State::Blocked), names(&group.blocked)),
        state => format!("\n{} {}{category}\n", label(state), names(&group.packages)),
    };
    for line in cause.text.lines() {
        let _ = writeln!(text, "  | {line}");
    }
    if group.state != State::Blocked && !group.blocked.is_empty() {
        let _ = writeln!(text, "  blocks: {}", names(&group.blocked));
    }
    let mut rows = summary.results.iter();
    let first = rows.find(|it| group.packages.first() == Some(&it.member.package));
    let diff = first.and_then(|it| it.diff.as_ref());
    for (what, file) in [("log", cause.log.as_ref()), ("diff", diff)] {
        if let Some(file) = file {
            let _ = writeln!(text, "  {what}: {}", file.display());
        }
    }
    let outsider =
        (group.packages.first()).filter(|_| first.is_none() && group.state == State::Failed);
    let repair = outsider.map(|it| format!("`spack-agent repair {it}` works on that dependency"));
    for hint in cause.hint.iter().chain(&repair) {
        let _ = writeln!(text, "  {} {hint}", style("hint:").cyan().bold());
    }
    text
}

fn label(state: State) -> String {
    let word = style(format!("{state}:")).bold();
    match state {
        State::Verified | State::Unchanged => word.green(),
        State::Failed | State::Error => word.red(),
        State::Blocked | State::Waiting => word.yellow(),
        State::Running => word.cyan(),
    }
    .to_string()
}

fn names(all: &[String]) -> String {
    match all.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => all.join(", "),
    }
}

/// `3 verified, 1 failed, 2 errors`.
fn totals(outline: &Outline) -> String {
    let totals = outline.totals.iter().filter(|(_, total)| **total > 0);
    let totals: Vec<_> = totals
        .map(|(state, total)| match state {
            State::Error => text::count(*total, "error"),
            state => format!("{total} {state}"),
        })
        .collect();
    Some(totals.join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("no package".into())
}

fn standing(outline: &Outline) -> String {
    let word = match outline.head.ending {
        _ if outline.is_running => "running",
        Some(ending) if ending.stop.is_none() => "finished",
        _ => "unfinished",
    };
    format!("{word}: {}", totals(outline))
}

fn advice(outline: &Outline) -> Option<String> {
    let Some(ending) = outline.head.ending.filter(|_| !outline.is_running) else {
        return Some(if outline.is_running {
            "it is still running; `spack-agent serve` follows it".into()
        } else {
            "it was killed, and the same command goes on with it".into()
        });
    };
    let has_errors = outline.totals[&State::Error] > 0;
    match ending.stop {
        Some(stop @ Stop::Disk) => Some(format!(
            "{stop}; the same command goes on with a larger --max-disk, or after \
             `spack-agent cache prune --stores`"
        )),
        Some(stop) => Some(format!("{stop}, and the same command goes on with it")),
        None => has_errors.then(|| "the same command tries the errors again".into()),
    }
}

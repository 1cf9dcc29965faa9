//! A retry by hand: `diagnose` and `apply`.

use std::path::Path;

use console::style;

use super::args::Apply;
use super::jobs;
use crate::cli::output::{Output, table};
use crate::cli::{Exit, Result};
use crate::skill::{self, Skill, Workspace};
use crate::text;

pub fn diagnose(
    skill: &Skill,
    log: Option<&Path>,
    workspace: &Workspace,
    output: Output,
) -> Result<Exit> {
    let log = log.map_or_else(|| workspace.run_log(skill), Path::to_owned);
    let diagnosis = skill::diagnose(skill, &log)?;
    output.report(&diagnosis, || {
        let (Some(class), Some(cause)) = (&diagnosis.error_class, &diagnosis.cause) else {
            return format!("{} shows no error that the skill knows\n", jobs::word(&log));
        };
        let row = |name: &str, value: String| vec![name.to_owned(), value];
        let line = diagnosis
            .line
            .map(|line| format!(":{line}"))
            .unwrap_or_default();
        let mut rows = vec![row("at", jobs::word(&log) + &line)];
        rows.extend(
            diagnosis
                .resolved
                .then(|| row("resolved", "a later attempt succeeded".into())),
        );
        rows.extend(
            diagnosis
                .retry_rules
                .iter()
                .map(|rule| row("rule", rule.to_string())),
        );
        rows.extend(
            diagnosis
                .allowed_fields
                .iter()
                .map(|field| row("allowed", field.to_string())),
        );
        format!(
            "{} {}\n{}",
            style(format!("{}:", text::plain(class))).red().bold(),
            text::plain(cause),
            table(2, &rows)
        )
    });
    Ok(Exit::Met)
}

pub fn apply(skill: &Skill, args: &Apply, workspace: &Workspace, output: Output) -> Result<Exit> {
    let config = jobs::config(skill, args.config.as_deref(), workspace)?;
    let edits = if args.set.is_empty() {
        skill::suggested(
            skill,
            args.log.as_ref().unwrap_or(&workspace.run_log(skill)),
            &config,
        )?
    } else {
        args.set.clone()
    };
    let applied = skill::apply(skill, &config, &edits, args.yes)?;
    output.report(&applied, || {
        let result = match (applied.changes.is_empty(), applied.written) {
            (true, _) => "the configuration has these values already".into(),
            (false, true) => format!("wrote {}", jobs::word(&config)),
            (false, false) => "nothing was written; --yes applies this".into(),
        };
        format!("{}{result}\n", text::plain(&applied.diff))
    });
    Ok(Exit::Met)
}

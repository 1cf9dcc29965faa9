//! A retry by hand: `diagnose` and `apply`.

use std::path::PathBuf;

use console::style;

use super::{NOT_PLANNED, Named, word};
use crate::cli::output::{Output, facts};
use crate::commands::skills::{self, Skills};
use crate::commands::{Exit, Result};
use crate::skill::Edit;
use crate::text::plain;

#[derive(Debug, clap::Args)]
pub struct Diagnose {
    #[command(flatten)]
    skill: Named,
    /// The log [default: the last run's]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct Apply {
    #[command(flatten)]
    skill: Named,
    /// The file to change [default: the one that `plan` wrote]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Apply the retry rules for the error in this log [default: the last run's]
    #[arg(long, value_name = "FILE", conflicts_with = "set")]
    log: Option<PathBuf>,
    /// Set a field instead; may be repeated
    #[arg(long, value_name = "FIELD=VALUE")]
    set: Vec<Edit>,
    /// Write the change; without this it is only shown
    #[arg(long, short)]
    yes: bool,
}

pub fn diagnose(skills: &Skills, args: &Diagnose, output: Output) -> Result<Exit> {
    let skill = skills.load(&args.skill.name)?;
    let log = skills.log(&skill, args.log.as_deref());
    Ok(output.report(&skills::diagnose(&skill, &log)?, |found| {
        let (Some(class), Some(cause)) = (&found.error_class, &found.cause) else {
            return format!("{} shows no error that the skill knows\n", word(&log));
        };
        let line = found.line.map(|line| format!(":{line}"));
        let resolved = found.resolved.then(|| "a later attempt succeeded".into());
        let at = word(&log) + &line.unwrap_or_default();
        let mut rows = vec![("at", Some(at)), ("resolved", resolved)];
        rows.extend((found.retry_rules.iter()).map(|it| ("rule", Some(it.to_string()))));
        rows.extend((found.allowed_fields.iter()).map(|it| ("allowed", Some(it.to_string()))));
        let class = style(format!("{}:", plain(class))).red().bold();
        format!("{class} {}\n{}", plain(cause), facts(rows))
    }))
}

pub fn apply(skills: &Skills, args: &Apply, output: Output) -> Result<Exit> {
    let skill = skills.load(&args.skill.name)?;
    let config = skills
        .config(&skill, args.config.as_deref())
        .ok_or(NOT_PLANNED)?;
    let edits = if args.set.is_empty() {
        skills::suggested(&skill, &skills.log(&skill, args.log.as_deref()), &config)?
    } else {
        args.set.clone()
    };
    let applied = skills::apply(&skill, &config, &edits, args.yes)?;
    let result = match (applied.changes.is_empty(), applied.written) {
        (true, _) => "the configuration has these values already".into(),
        (false, true) => format!("wrote {}", word(&config)),
        (false, false) => "nothing was written; --yes applies this".into(),
    };
    Ok(output.report(&applied, |it| format!("{}{result}\n", plain(&it.diff))))
}

//! `skills`, `hardware`, and the `skill` commands for authors.

use std::path::{Path, PathBuf};

use super::word;
use crate::cli::output::{self, Output, table};
use crate::commands::skills::{self, Listed, Skills};
use crate::commands::{Exit, Result};
use crate::text;

#[derive(Debug, clap::Subcommand)]
pub enum SkillCommand {
    /// Write a small skill that works, to start from
    New {
        name: String,
        /// The directory to put it in [default: WORKSPACE/skills]
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Check a skill's files, without running anything
    Validate {
        /// A skill's name or its directory
        skill: String,
    },
    /// Print the JSON schema of skill.yaml
    Schema,
}

pub fn list(skills: &Skills, output: Output) -> Result<Exit> {
    let row = |listed: &Listed| match listed {
        Listed::Usable(skill) => vec![skill.name().into(), skill.description.clone()],
        Listed::Broken { name, .. } => {
            let command = format!("pkg-assistant skill validate {}", text::shell_word(name));
            vec![name.clone(), format!("broken; `{command}` says why")]
        }
    };
    Ok(output.report(&skills.list()?, |it| {
        table(0, &it.skills.iter().map(row).collect::<Vec<_>>())
    }))
}

pub fn hardware(workspace: &Path, output: Output) -> Exit {
    output.report(&skills::hardware(workspace), |it| {
        let rows = it
            .facts()
            .into_iter()
            .map(|(name, value)| vec![name, value]);
        table(0, &rows.collect::<Vec<_>>())
    })
}

pub fn author(skills: &Skills, command: &SkillCommand, output: Output) -> Result<Exit> {
    Ok(match command {
        SkillCommand::Schema => {
            output::print(&format!("{:#}\n", skills::schema()));
            Exit::Met
        }
        SkillCommand::New { name, into } => {
            let option = (into.as_ref()).map(|dir| format!(" --skills-dir {}", word(dir)));
            let command =
                format!("pkg-assistant sample --skill {name}") + &option.unwrap_or_default();
            output.report(&skills.create(name, into.as_deref())?, |it| {
                format!("wrote {}\nit works as it is: {command}\n", it.origin)
            })
        }
        SkillCommand::Validate { skill } => {
            let validation = skills.validate(skill)?;
            if let Err(error) = &validation.result {
                output::explain(error);
            }
            output.report(&validation, |it| match &it.result {
                Ok(skill) => format!("the skill {} ({}) is valid\n", it.name, skill.origin),
                Err(_) => String::new(),
            })
        }
    })
}

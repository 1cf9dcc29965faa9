//! What is at hand: `skills`, `hardware`, and the `skill` commands for authors.

use std::path::Path;

use serde_json::json;

use super::args::SkillCommand;
use crate::cli::output::{self, Output, table};
use crate::cli::{Exit, Fault, Result};
use crate::skill::{self, Catalog, Skill, Workspace};
use crate::{hardware, text};

pub fn list(catalog: &Catalog, output: Output) -> Exit {
    let (mut entries, mut rows) = (Vec::new(), Vec::new());
    for name in catalog.names() {
        let (entry, text) = match catalog.load(name) {
            Ok(skill) => (skill.described(), skill.description),
            Err(error) => (
                json!({"name": name, "error": output::message(&Fault::from(error))}),
                format!(
                    "broken; `pkg-assistant skill validate {}` says why",
                    text::shell_word(name)
                ),
            ),
        };
        entries.push(entry);
        rows.push(vec![name.to_owned(), text]);
    }
    output.report(&json!({"skills": entries}), || table(0, &rows));
    Exit::Met
}

pub fn hardware(workspace: &Path, output: Output) -> Exit {
    let found = hardware::probe(workspace);
    output.report(&found, || {
        let facts = found.facts().into_iter();
        let rows: Vec<_> = facts.map(|(name, value)| vec![name, value]).collect();
        table(0, &rows)
    });
    Exit::Met
}

pub fn author(
    command: &SkillCommand,
    catalog: &Catalog,
    workspace: &Workspace,
    output: Output,
) -> Result<Exit> {
    match command {
        SkillCommand::Schema => output::print(&format!("{:#}\n", skill::schema())),
        SkillCommand::New { name, into } => {
            let skill = Skill::create(name, into.as_ref().unwrap_or(&workspace.skills()))?;
            let option = into
                .as_ref()
                .map(|dir| format!(" --skills-dir {}", super::jobs::word(dir)));
            output.report(&skill.described(), || {
                format!(
                    "wrote {}\nit works as it is: pkg-assistant sample --skill {name}{}\n",
                    skill.origin,
                    option.unwrap_or_default()
                )
            });
        }
        SkillCommand::Validate { skill } => {
            let is_dir = !catalog.names().any(|name| name == skill)
                && (Path::new(skill).is_dir() || skill.contains('/'));
            match if is_dir {
                Skill::read(Path::new(skill))
            } else {
                catalog.load(skill)
            } {
                Ok(skill) => output.report(
                    &json!({"name": skill.name(), "valid": true, "problems": []}),
                    || format!("the skill {} ({}) is valid\n", skill.name(), skill.origin),
                ),
                Err(error) => {
                    let skill::Error::Broken { problems, .. } = &error else {
                        return Err(error.into());
                    };
                    output.report(
                        &json!({"name": skill, "valid": false, "problems": problems}),
                        String::new,
                    );
                    output::explain(&error.into());
                    return Ok(Exit::NotMet);
                }
            }
        }
    }
    Ok(Exit::Met)
}

//! `diagnose` and `apply`: find a log's error, and change a configuration as a retry would.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::error::{Error, Result};
use super::log::{Failure, Mark};
use super::rules::{self, Change, Rule};
use super::yaml::{self, edit};
use super::{Field, Skill, events, paths};
use crate::files;

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// `None` if the log shows no error.
    pub error_class: Option<String>,
    pub cause: Option<String>,
    pub line: Option<u64>,
    /// A later attempt at the same shard succeeded.
    pub resolved: bool,
    pub retry_rules: Vec<Rule>,
    pub allowed_fields: Vec<Field>,
}

/// `FIELD=VALUE`, where the value is YAML.
#[derive(Clone, Debug)]
pub struct Edit(pub Rule);

#[derive(Debug, Serialize)]
pub struct Applied {
    pub config_path: PathBuf,
    pub changes: Vec<Change>,
    pub diff: String,
    pub written: bool,
}

impl FromStr for Edit {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parts = text
            .split_once('=')
            .filter(|(_, value)| !value.trim().is_empty());
        let (field, value) = parts.ok_or("write FIELD=VALUE, such as batch_size=50")?;
        Ok(Self(Rule::set(field.trim().parse()?, yaml::value(value)?)))
    }
}

/// The failure that still stands in a log, or else the first that a retry fixed. Changes nothing.
pub fn diagnose(skill: &Skill, log: &Path) -> Result<Diagnosis> {
    // Shard → its latest failure, that failure's line, and whether a later attempt succeeded.
    let mut shards = BTreeMap::<usize, (Failure, Option<u64>, bool)>::new();
    for section in skill.patterns.read(&paths::readable(log)?)? {
        match (section.mark, section.error) {
            (Some(Mark::Attempt { shard, failure, .. }), error) => match failure {
                Some(failure) => {
                    let line = error.filter(|(found, _)| *found == failure).map(|it| it.1);
                    shards.insert(shard, (failure, line, false));
                }
                None => _ = shards.entry(shard).and_modify(|it| it.2 = true),
            },
            (_, Some((failure, line))) => {
                shards.entry(0).or_insert((failure, Some(line), false));
            }
            (_, None) => {}
        }
    }
    let found = shards.into_values().min_by_key(|(.., resolved)| *resolved);
    let (line, resolved) = found.as_ref().map_or((None, false), |it| (it.1, it.2));
    let (error_class, cause) = found.map(|(it, ..)| (it.error_class, it.cause)).unzip();
    let rules = error_class
        .as_ref()
        .and_then(|class| skill.rules.get(class));
    Ok(Diagnosis {
        retry_rules: rules.cloned().unwrap_or_default(),
        allowed_fields: skill.manifest.allowed_fields.clone(),
        error_class,
        cause,
        line,
        resolved,
    })
}

/// The edits that a retry would make to this configuration after this log.
pub fn suggested(skill: &Skill, log: &Path, config: &Path) -> Result<Vec<Edit>> {
    let refuse = |reason| {
        let problem = format!("there is nothing to apply: {reason}");
        Error::refused(problem, "name a change with --set FIELD=VALUE")
    };
    let class = diagnose(skill, log)?.error_class;
    let class = class.ok_or_else(|| refuse(format!("{} shows no error", log.display())))?;
    let changes = rules::apply_all(&skill.rules, &class, &mut read(config)?.1).map_err(refuse)?;
    let edit = |change: Change| Edit(Rule::set(change.field, change.to));
    Ok(changes.into_iter().map(edit).collect())
}

/// Makes all of the edits or none, and writes the file only if `confirmed`.
pub fn apply(skill: &Skill, config: &Path, edits: &[Edit], confirmed: bool) -> Result<Applied> {
    let mut fields = edits.iter().map(|Edit(rule)| &rule.field);
    if let Some(field) = fields.find(|field| !skill.manifest.allows(field)) {
        let allowed = super::field::listed(&skill.manifest.allowed_fields);
        let hint = format!("the skill allows only these fields: {allowed}");
        return Err(Error::refused(
            format!("`{field}` may not be changed"),
            hint,
        ));
    }
    let (before, mut value) = read(config)?;
    let (mut text, mut changes) = (before.clone(), Vec::new());
    for Edit(rule) in edits {
        let refuse = |reason| Error::Edit {
            field: rule.field.clone(),
            reason: match edit::line(&before, rule.field.steps()) {
                Some(line) => format!("{reason} ({}, line {line})", config.display()),
                None => reason,
            },
        };
        let Some(change) = rule.apply(&mut value).map_err(refuse)? else {
            continue;
        };
        if !is_like(&change.from, &change.to) {
            return Err(refuse(format!(
                "{} is another kind of value than {}",
                change.to, change.from
            )));
        }
        if let Some(batch) = &skill.manifest.config.batch
            && rule.field.covers(batch)
            && batch.get(&value).and_then(events::whole) < Some(1)
        {
            return Err(refuse(format!(
                "`{batch}`, the batch size, has to be a positive whole number"
            )));
        }
        text = edit::set(&text, &change.field, &change.to).map_err(refuse)?;
        changes.push(change);
    }
    let config_path = paths::absolute(config)?;
    let name = config.display().to_string();
    let diff = TextDiff::from_lines(&before, &text)
        .unified_diff()
        .header(&name, &name)
        .to_string();
    let written = confirmed && !changes.is_empty();
    if written {
        files::write(&config_path, text)?;
    }
    Ok(Applied {
        config_path,
        changes,
        diff,
        written,
    })
}

fn read(config: &Path) -> Result<(String, Value)> {
    let text = yaml::read(config)?;
    let mapping = yaml::mapping(&text).map_err(|reason| Error::unusable(config, reason))?;
    Ok((text, mapping.unwrap_or_default().into()))
}

fn is_like(old: &Value, new: &Value) -> bool {
    let is_kind = |old: &Value| discriminant(old) == discriminant(new);
    old.is_null() || is_kind(old) || is_kind(&yaml::unquoted(old))
}

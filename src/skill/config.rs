//! A package's configuration: rendering it, the paths and events that it names, and its physics.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::context;
use minijinja::value::Serde;
use serde_json::{Map, Value};

use super::definition::TEMPLATE;
use super::error::{Error, Result};
use super::yaml::{self, edit};
use super::{Device, EventId, Field, Skill, events, paths, template};
use crate::files::paths::expand_home;

#[derive(Clone, Debug)]
pub(super) struct Config {
    /// The file that messages name.
    pub source: PathBuf,
    /// A mapping, whose path fields are absolute.
    pub value: Value,
    /// The text that the user wrote, to give line numbers in messages.
    pub written: Arc<str>,
}

impl Config {
    pub fn read(skill: &Skill, path: &Path) -> Result<Self> {
        let text = yaml::read(path)?;
        let mapping = yaml::mapping(&text).map_err(|reason| Error::unusable(path, reason))?;
        // An empty file is what a failed copy or a forgotten save leaves. `{}` is meant.
        let mapping = mapping.ok_or_else(|| Error::Empty(path.to_owned()))?;
        let config = Self {
            source: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            value: mapping.into(),
            written: text.into(),
        };
        config.resolved(skill)
    }

    pub fn empty(source: PathBuf) -> Self {
        Self {
            source,
            value: Value::Object(Map::new()),
            written: "".into(),
        }
    }

    /// Adds the line of the field that a message names, and its quotes if they may be the cause.
    pub fn located(&self, message: &str) -> String {
        let found = edit::named_in(message)
            .and_then(|field| Some((edit::line(&self.written, field.steps())?, field)));
        let Some((line, field)) = found else {
            return message.to_owned();
        };
        let name = self.source.file_name().unwrap_or_default().display();
        let advice = match field.get(&self.value) {
            Some(value) if is_quoted(value) => "; write numbers, true and false without quotes",
            _ => "",
        };
        format!("{message} ({name}, line {line}{advice})")
    }

    fn refuse(&self, reason: &str) -> Error {
        Error::unusable(&self.source, self.located(reason))
    }

    /// Gives the fields that mean something to the engine the one form that a package expects.
    fn resolved(mut self, skill: &Skill) -> Result<Self> {
        let fields = &skill.manifest.config;
        if let Some(ids) = self.listed_events(skill)? {
            self.set(&fields.events, ids.into())?;
        }
        if let Some(field) = &fields.batch
            && let Some(size) = field.get(&self.value).and_then(events::whole)
        {
            self.set(field, size.into())?;
        }
        let source = self.source.clone();
        self.map_paths(skill, |written| {
            let expanded = written.to_str().and_then(expand_home);
            let expanded = source
                .with_file_name("")
                .join(expanded.as_deref().unwrap_or(written));
            if written.as_os_str().is_empty() || !expanded.exists() {
                return Err(format!(
                    "{:?} does not exist",
                    expanded.display().to_string()
                ));
            }
            paths::absolute(&expanded).map_err(|error| error.to_string())
        })?;
        Ok(self)
    }

    /// Renders the skill's template on this base, and carries over the keys that it leaves out.
    pub fn render(
        &self,
        skill: &Skill,
        batch: Option<u32>,
        device: Device,
    ) -> Result<(String, Self)> {
        let broken = |problem: String| skill.broken(TEMPLATE, &problem);
        let plan = context! { batch, device => Serde(device) };
        let variables = context! { base => Serde(&self.value), plan };
        let text = template::render(skill.text(TEMPLATE), &variables).map_err(broken)?;
        let invalid = |reason| broken(format!("its result is not valid: {reason}"));
        let written = yaml::mapping(&text).map_err(invalid)?;
        let is_left_out = |key: &String| written.as_ref().is_none_or(|it| !it.contains_key(key));
        let rest = self.value.as_object().into_iter().flatten();
        let rest = yaml::document(rest.filter(|(key, _)| is_left_out(key)));
        let is_empty = written.is_none() && rest.is_empty();
        let text = format!("{}\n{}", text.trim(), if is_empty { "{}\n" } else { &rest });
        let config = Self {
            source: self.source.clone(),
            value: yaml::mapping(&text)
                .map_err(invalid)?
                .unwrap_or_default()
                .into(),
            written: Arc::clone(&self.written),
        };
        let config = config.resolved(skill)?;
        if config.batch(skill).ok() != Some(batch) {
            return Err(broken(
                "it does not put `plan.batch` into the batch field".into(),
            ));
        }
        Ok((text, config))
    }

    pub fn set(&mut self, field: &Field, value: Value) -> Result<()> {
        (field.set(&mut self.value, value)).map_err(|reason| Error::edit(field, reason))
    }

    /// Replaces each path in the path fields.
    pub fn map_paths(
        &mut self,
        skill: &Skill,
        mut replace: impl FnMut(&Path) -> std::result::Result<PathBuf, String>,
    ) -> Result<()> {
        for field in &skill.manifest.config.paths {
            let refuse = |reason| self.refuse(&format!("`{field}`: {reason}"));
            let Some(mut value) = field.get(&self.value).cloned() else {
                continue;
            };
            let items = match &mut value {
                Value::Array(items) => items.as_mut_slice(),
                one => std::slice::from_mut(one),
            };
            for item in items {
                if let Value::String(path) = item {
                    let new = replace(Path::new(path)).map_err(refuse)?;
                    *path = new.to_string_lossy().into_owned();
                }
            }
            self.set(field, value)?;
        }
        Ok(())
    }

    pub fn paths(&self, skill: &Skill) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        self.clone().map_paths(skill, |path| {
            paths.push(path.to_owned());
            Ok(path.to_owned())
        })?;
        Ok(paths)
    }

    pub fn batch(&self, skill: &Skill) -> Result<Option<u32>> {
        let Some(field) = &skill.manifest.config.batch else {
            return Ok(None);
        };
        let size = field
            .get(&self.value)
            .and_then(Value::as_u64)
            .and_then(|size| u32::try_from(size).ok());
        let reason = || {
            format!(
                "`{field}`, the batch size, has to be a positive whole number; `plan` chooses one"
            )
        };
        size.filter(|size| *size > 0)
            .map(Some)
            .ok_or_else(|| self.refuse(&reason()))
    }

    /// The events that the configuration is limited to.
    pub fn events(&self, skill: &Skill) -> Result<Option<BTreeSet<EventId>>> {
        Ok(self.listed_events(skill)?.map(BTreeSet::from_iter))
    }

    fn listed_events(&self, skill: &Skill) -> Result<Option<Vec<EventId>>> {
        let field = &skill.manifest.config.events;
        let Some(value) = field.get(&self.value).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let reason = match events::listed(value) {
            _ if events::whole(value).is_some() => "one number may be an id or a count".into(),
            Ok(ids) if ids.is_empty() => "leave it out to run every event".into(),
            Ok(ids) => return Ok(Some(ids)),
            Err((_, reason)) => reason,
        };
        Err(self.refuse(&format!(
            "`{field}` has to be a list of whole numbers, such as [0, 3, 5-9]: {reason}"
        )))
    }

    /// The values that decide the results. Files count by their content, so paths are left out.
    pub fn physics(&self, skill: &Skill) -> Result<Value> {
        let mut physics = self.clone();
        physics.map_paths(skill, |_| Ok("a file".into()))?;
        for field in &skill.manifest.allowed_fields {
            field.erase(&mut physics.value);
        }
        Ok(physics.value)
    }

    pub fn text(&self) -> String {
        yaml::document(self.value.as_object().into_iter().flatten())
    }
}

fn is_quoted(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_quoted),
        Value::String(text) => yaml::value(text).is_ok_and(|it| it.is_number() || it.is_boolean()),
        _ => false,
    }
}

//! The file that a plan writes, and what of an earlier configuration there has to stay.

use std::path::{Path, PathBuf};

use similar::TextDiff;

use super::PlanRequest;
use crate::files::seal::{self, Comment};
use crate::files::{self, Digest};
use crate::skill::config::Config;
use crate::skill::error::{Error, Result};
use crate::skill::yaml::{self, edit};
use crate::skill::{Device, Skill, Workspace, paths};

pub(super) struct Target<'a> {
    skill: &'a Skill,
    request: &'a PlanRequest,
    base: Config,
    pub path: PathBuf,
    /// It is the workspace's "last plan", whatever input that was for.
    is_generated: bool,
    /// It is its own base and holds the user's edits, so only a batch that is too large is changed.
    is_edited_in_place: bool,
    /// The batch sizes to choose among, largest first, or only `None` for a skill that has none.
    pub sizes: Vec<Option<u32>>,
}

impl<'a> Target<'a> {
    pub fn of(
        skill: &'a Skill,
        request: &'a PlanRequest,
        input: &Path,
        workspace: &Workspace,
    ) -> Result<Self> {
        let generated = paths::absolute(&workspace.generated_config(skill))?;
        let base = match &request.base_config {
            Some(path) => Config::read(skill, path)?,
            None => Config::empty(generated.clone()),
        };
        let source = paths::absolute(&base.source)?;
        // The generated file may serve as its own base, but another base is never replaced.
        let mut taken = [base.paths(skill)?, vec![input.to_owned()]].concat();
        if source != generated {
            if base.value == serde_json::json!({}) {
                return Err(Error::Empty(source));
            }
            taken.push(source.clone());
        }
        let path = request.config_out.as_ref().unwrap_or(&generated);
        let path = paths::destination(path, &taken)?;
        let is_own_base = request.base_config.is_some() && source == path;
        let is_edited_in_place =
            is_own_base && !request.force && seal::objection(&path, None)?.is_some();
        let mut sizes = sizes(skill);
        if is_edited_in_place && let Ok(own @ Some(_)) = base.batch(skill) {
            sizes.retain(|size| *size < own);
            sizes.insert(0, own);
        }
        Ok(Self {
            is_generated: path == generated,
            is_edited_in_place,
            skill,
            request,
            base,
            path,
            sizes,
        })
    }

    /// Writes the file, unless that would lose the user's work. This is checked only now, since the
    /// file may have been edited while the probe ran.
    pub fn write(&self, text: String, input: Digest) -> Result<()> {
        let present = yaml::read(&self.path).ok();
        let refuse = |reason: String| {
            let problem = format!("{} is left alone, since {reason}", self.path.display());
            let hint = "name it as --base-config to keep its values, name another file with \
                        --config-out, or add --force to replace it";
            Error::refused(problem, hint)
        };
        if self.is_edited_in_place {
            return match present {
                Some(present) if present == text => Ok(()),
                Some(present) if present == *self.base.written => {
                    Ok(files::write(&self.path, text)?)
                }
                _ => Err(refuse("it was changed during the plan".into())),
            };
        }
        if !self.request.force && !seal::is_vacant(&self.path) && present.as_ref() != Some(&text) {
            let subject = Some(input).filter(|_| !self.is_generated);
            if let Some(objection) = seal::objection(&self.path, subject)? {
                return Err(refuse(objection.to_string()));
            }
            if self.request.base_config.is_none()
                && other_physics(self.skill, &self.path, &self.base)?.is_some()
            {
                let reason = "a plan with no base would put the defaults in place of its physics";
                return Err(refuse(reason.into()));
            }
        }
        let text = seal::sealed(text, Comment::Hash, Some(input));
        Ok(files::write(&self.path, text)?)
    }

    /// The text and the value at this batch size.
    pub fn at(&self, batch: Option<u32>, device: Device) -> Result<(String, Config)> {
        let Self { skill, base, .. } = self;
        if !self.is_edited_in_place {
            return base.render(skill, batch, device);
        }
        let (mut text, mut config) = (base.written.to_string(), base.clone());
        if let Some((field, size)) = skill.manifest.config.batch.as_ref().zip(batch)
            && base.batch(skill).ok() != Some(batch)
        {
            text = edit::set(&text, field, &size.into()).map_err(|it| Error::edit(field, it))?;
            config.set(field, size.into())?;
        }
        Ok((text, config))
    }
}

/// What a plan on another file, `base`, would take from `current`, as a diff: its physics, or
/// anything that the user has written there.
pub fn what_a_plan_replaces(skill: &Skill, current: &Path, base: &Path) -> Result<Option<String>> {
    if paths::absolute(base)? == paths::absolute(current)? {
        return Ok(None);
    }
    let base = Config::read(skill, base)?;
    let is_edited = seal::objection(current, None)?.is_some();
    let old = Config::read(skill, current).map(|old| physics(skill, old).text());
    let (old, new) = match (other_physics(skill, current, &base)?, old) {
        (None, _) if !is_edited => return Ok(None),
        (Some(new), Ok(old)) if !is_edited => (old, new),
        (new, old) => (yaml::read(current)?, new.map_or(old, Ok)?),
    };
    let (diff, name) = (TextDiff::from_lines(&old, &new), current.to_string_lossy());
    Ok(Some(diff.unified_diff().header(&name, &name).to_string()))
}

/// The physics of a plan on `base`, unless that is what `current` has.
fn other_physics(skill: &Skill, current: &Path, base: &Config) -> Result<Option<String>> {
    let old = Config::read(skill, current).map(|old| physics(skill, old));
    let mut new = String::new();
    // A template may derive other fields from the plan's own choices.
    for device in [Device::Gpu, Device::Cpu] {
        for batch in sizes(skill) {
            let planned = physics(skill, base.render(skill, batch, device)?.1);
            if old.as_ref().is_ok_and(|old| old.value == planned.value) {
                return Ok(None);
            }
            new = planned.text();
        }
    }
    Ok(Some(new))
}

/// The configuration without its tuning. Unlike `Config::physics`, this keeps the paths.
fn physics(skill: &Skill, mut config: Config) -> Config {
    let manifest = &skill.manifest;
    for field in manifest.allowed_fields.iter().chain(&manifest.config.batch) {
        field.erase(&mut config.value);
    }
    config
}

fn sizes(skill: &Skill) -> Vec<Option<u32>> {
    let sizes: Vec<_> = skill.manifest.batch_sizes().into_iter().map(Some).collect();
    if sizes.is_empty() { vec![None] } else { sizes }
}

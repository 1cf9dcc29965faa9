//! A skill's files, parsed and checked against one another, so that nothing later checks again.

mod review;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use super::Device;
use super::error::{Error, Result};
use super::log::Patterns;
use super::manifest::Manifest;
use super::rules::Rules;
use super::template::Formula;
use crate::files::{self, At, Cache, Digest, written};

pub(super) const TEMPLATE: &str = "templates/config.yaml.j2";
const MANIFEST: &str = "skill.yaml";
const GUIDE: &str = "SKILL.md";
const PATTERNS: &str = "log_patterns.yaml";
const RULES: &str = "retry_rules.yaml";

pub struct Skill {
    pub manifest: Manifest,
    pub description: String,
    /// `SKILL.md`, without its front matter.
    pub guidance: String,
    pub rules: Rules,
    pub origin: Origin,
    pub digest: Digest,
    pub(super) patterns: std::sync::Arc<Patterns>,
    pub(super) formulas: Formulas,
    files: Files,
}

pub(super) struct Formulas {
    pub host_memory: Formula,
    pub gpu_memory: Option<Formula>,
    pub seconds: Formula,
}

/// Path in the skill's directory → content.
pub(super) type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    BuiltIn,
    Dir(PathBuf),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built in"),
            Self::Dir(dir) => dir.display().fmt(f),
        }
    }
}

impl serde::Serialize for Origin {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What a person or an agent needs to know to use it.
impl serde::Serialize for Skill {
    fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        serde_json::json!({
            "name": self.name(),
            "description": self.description,
            "origin": self.origin,
            "guidance": self.guidance,
            "allowed_fields": self.manifest.allowed_fields,
            "command": self.manifest.command,
            "estimation": self.manifest.estimation,
        })
        .serialize(to)
    }
}

impl Skill {
    pub(super) fn parse(name: &str, origin: &Origin, mut files: Files) -> Result<Self> {
        for (name, bytes) in &mut files {
            if let Some(text) = as_on_unix(name, bytes) {
                *bytes = text.into_bytes();
            }
        }
        review::skill(name, origin.clone(), files).map_err(|problems| Error::Broken {
            skill: format!("{name} ({origin})"),
            problems,
        })
    }

    /// The digest of what decides a shard's part: all but the guide and, if no other script or
    /// command names it, the merger. So a merger can be mended without running the shards again.
    pub(super) fn shard_digest(&self) -> Digest {
        let merger = self.manifest.output.helper.as_deref().unwrap_or(GUIDE);
        let others =
            || (self.files.iter()).filter(|(name, _)| ![GUIDE, merger].contains(&&***name));
        let stem = Path::new(merger).file_stem().unwrap_or_default();
        let names_it = |text: &[u8]| memchr::memmem::find(text, stem.as_encoded_bytes()).is_some();
        let is_shared = self.text(MANIFEST).matches(merger).count() > 1
            || others().any(|(name, bytes)| name != MANIFEST && names_it(bytes));
        if is_shared {
            return self.digest;
        }
        Digest::of(others().flat_map(|(name, bytes)| [name.as_bytes(), bytes]))
    }

    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    pub(super) fn text(&self, file: &str) -> &str {
        str::from_utf8(self.files.get(file).map_or(&[], Vec::as_slice)).unwrap_or_default()
    }

    pub(super) fn containerfile(&self, device: Device) -> &str {
        let images = &self.manifest.images;
        let for_gpu = images.gpu.as_ref().filter(|_| device == Device::Gpu);
        self.text(for_gpu.unwrap_or(&images.cpu))
    }

    /// The error for a fault in the skill that shows only with real values.
    pub(super) fn broken(&self, place: &str, problem: &str) -> Error {
        Error::Broken {
            skill: format!("{} ({})", self.name(), self.origin),
            problems: vec![format!("{place}: {problem}")],
        }
    }

    pub(super) fn lacks(&self, what: &str, hint: &str) -> Error {
        Error::refused(format!("the skill {} has no {what}", self.name()), hint)
    }

    /// Copies the skill to the cache for jobs to mount, so that an edit of it does not reach them.
    pub(super) fn unpack(&self, cache: &Cache) -> Result<PathBuf> {
        let dir = cache.join(format!("skills/{}-{}", self.name(), self.digest.short()));
        for (name, bytes) in &self.files {
            let path = dir.join(name);
            if !fs::read(&path).is_ok_and(|found| found == *bytes) {
                files::write(&path, bytes)?;
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).at("write", &path)?;
            }
        }
        Ok(dir)
    }
}

/// A definition or a script as UTF-8 with Unix line endings, so that the editor that saved it
/// changes neither its effect nor the skill's digest. `None` for data, which is left as it is.
fn as_on_unix(name: &str, bytes: &[u8]) -> Option<String> {
    let text = written::unix(&written::decode(bytes).ok()?);
    let extension = Path::new(name).extension().unwrap_or_default();
    let is_source = [MANIFEST, GUIDE, PATTERNS, RULES, TEMPLATE].contains(&name)
        || extension == "py"
        || extension == "sh"
        || name.contains("Containerfile")
        || name.contains("Dockerfile")
        || text.starts_with("#!");
    is_source.then_some(text)
}

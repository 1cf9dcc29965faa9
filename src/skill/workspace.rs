//! Where a workspace keeps each skill's checkout, data and runs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::Skill;
use super::error::{Error, Result};
use crate::files::{self, At};

#[derive(Clone, Debug)]
pub struct Workspace(PathBuf);

impl Workspace {
    /// Nothing is created until it is written.
    pub fn at(root: &Path) -> Result<Self> {
        absolute(root).map(Self)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    pub fn agent_logs(&self) -> PathBuf {
        self.0.join("logs/agent")
    }

    pub fn data(&self, skill: &Skill) -> PathBuf {
        self.0.join("data").join(skill.name())
    }

    pub(super) fn checkout(&self, skill: &Skill) -> PathBuf {
        self.0.join("packages").join(skill.name())
    }

    pub fn runs(&self, skill: &Skill) -> PathBuf {
        self.all_runs().join(skill.name())
    }

    pub(super) fn all_runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn generated_config(&self, skill: &Skill) -> PathBuf {
        self.runs(skill).join("configs/generated/config.yaml")
    }

    pub fn run_log(&self, skill: &Skill) -> PathBuf {
        self.runs(skill).join("logs/run.log")
    }

    pub(super) fn report(&self, skill: &Skill, name: &str) -> PathBuf {
        self.runs(skill).join(format!("reports/{name}.json"))
    }
}

/// One name for each file, whether or not it exists yet, and one that JSON can hold.
pub(super) fn absolute(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(path).at("find", path)?;
    let resolved = whole.ancestors().find_map(|existing| {
        let rest = whole.strip_prefix(existing).ok()?.components();
        Some(
            existing
                .canonicalize()
                .ok()?
                .components()
                .chain(rest)
                .collect::<PathBuf>(),
        )
    });
    let resolved = resolved.unwrap_or(whole);
    if resolved.to_str().is_none() {
        return Err(Error::unusable(path, "its path is not valid UTF-8"));
    }
    Ok(resolved)
}

/// A file that may be replaced, and is none of those that the work reads.
pub(super) fn destination(path: &Path, taken: &[PathBuf]) -> Result<PathBuf> {
    let resolved = absolute(path)?;
    if resolved.exists() && !resolved.is_file() || path.to_string_lossy().ends_with('/') {
        return Err(Error::unusable(path, "it is not a regular file"));
    }
    if let Some(other) = taken.iter().find(|other| resolved.starts_with(other)) {
        return Err(Error::unusable(
            path,
            format!("this command needs {} for something else", other.display()),
        ));
    }
    // Found out now, not after hours of work.
    let dir = resolved.parent().unwrap_or(&resolved);
    files::create_dir(dir)?;
    tempfile::tempfile_in(dir).at("write in", dir)?;
    Ok(resolved)
}

/// Whoever reads `to`, even after a crash, sees all of the old file or all of the new.
pub(super) fn publish(from: &Path, to: &Path) -> Result<()> {
    Ok(files::write_with(to, |file| {
        io::copy(&mut File::open(from)?, file).map(drop)
    })?)
}

//! Where a workspace keeps each skill's checkout, data and runs.

use std::path::{Path, PathBuf};

use super::error::Result;
use super::{Skill, paths};
use crate::files::RunDir;

#[derive(Clone, Debug)]
pub struct Workspace(PathBuf);

impl Workspace {
    /// The workspace at `root`. Nothing is created until it is written.
    pub fn at(root: &Path) -> Result<Self> {
        paths::absolute(root).map(Self)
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

    /// A skill's directory, with the lock of one kind of command: `run`, `test`, `plan` and so on.
    pub(super) fn run_dir(&self, skill: &str, activity: &str) -> RunDir {
        RunDir::at(self.all_runs().join(skill), &format!("tmp/{activity}.lock"))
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

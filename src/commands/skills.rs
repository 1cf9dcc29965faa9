//! The commands of `pkg-assistant`.
//!
//! Most are functions of [`skill`], and are re-exported here. [`Skills`] loads the skill that they
//! take, and gives the defaults of their requests.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{ErrorReport, Exit, Report};
use crate::context::Context;
use crate::hardware::Hardware;
pub use crate::hardware::probe as hardware;
use crate::runner::{Backend, Gpus};
use crate::skill::{
    self, Applied, Catalog, Completion, Diagnosis, Overwrite, ResourcePlan, Resources, RunRequest,
    Sample, Skill, Summary, Workspace,
};
pub use crate::skill::{apply, check, diagnose, plan, run, sample, schema, suggested, test};

type Result<T> = std::result::Result<T, skill::Error>;

impl Report for Applied {}
impl Report for Diagnosis {}
impl Report for Hardware {}
impl Report for ResourcePlan {}
impl Report for Sample {}
impl Report for Skill {}

impl Report for Completion {
    fn exit(&self) -> Exit {
        Exit::met_if(self.missing.is_empty())
    }
}

impl Report for Summary {
    fn exit(&self) -> Exit {
        self.completion.exit()
    }
}

/// Where skills are found, and where their jobs run.
#[derive(Clone)]
pub struct Skills {
    pub workspace: Workspace,
    /// Directories of further skills.
    pub dirs: Vec<PathBuf>,
    pub backend: Backend,
    pub gpus: Gpus,
}

#[derive(Serialize)]
pub struct Listing {
    pub skills: Vec<Listed>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Listed {
    Usable(Box<Skill>),
    Broken { name: String, error: String },
}

impl Report for Listing {}

#[derive(Serialize)]
pub struct Validation {
    pub name: String,
    valid: bool,
    problems: Vec<String>,
    /// The skill, or the error that lists the problems.
    #[serde(skip)]
    pub result: Result<Skill>,
}

impl Report for Validation {
    fn exit(&self) -> Exit {
        Exit::met_if(self.valid)
    }
}

impl Skills {
    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::find(&self.workspace, &self.dirs)
    }

    pub fn load(&self, name: &str) -> Result<Skill> {
        self.catalog()?.load(name)
    }

    pub fn list(&self) -> Result<Listing> {
        let catalog = self.catalog()?;
        let skills = catalog.names().map(|name| match catalog.load(name) {
            Ok(skill) => Listed::Usable(skill.into()),
            Err(error) => Listed::Broken {
                name: name.to_owned(),
                error: ErrorReport::of(&error).message,
            },
        });
        let skills = skills.collect();
        Ok(Listing { skills })
    }

    /// Writes a small skill that works, in `parent` or else in the workspace.
    pub fn create(&self, name: &str, parent: Option<&Path>) -> Result<Skill> {
        Skill::create(name, parent.unwrap_or(&self.workspace.skills()))
    }

    /// Checks the files of a skill, given by its name or its directory.
    pub fn validate(&self, skill: &str) -> Result<Validation> {
        let (catalog, dir) = (self.catalog()?, Path::new(skill));
        let is_known = catalog.names().any(|name| name == skill);
        let result = if !is_known && (dir.is_dir() || skill.contains('/')) {
            Skill::read(dir)
        } else {
            catalog.load(skill)
        };
        let (name, problems) = match result {
            Ok(ref found) => (found.name(), Vec::new()),
            Err(skill::Error::Broken { ref problems, .. }) => (skill, problems.clone()),
            Err(error) => return Err(error),
        };
        Ok(Validation {
            name: name.to_owned(),
            valid: result.is_ok(),
            problems,
            result,
        })
    }

    /// The context of the commands that run jobs.
    pub fn context(&self, context: Context) -> skill::Context {
        skill::Context {
            workspace: self.workspace.clone(),
            backend: self.backend,
            cache: context.cache,
            progress: context.progress,
            cancel: context.cancel,
        }
    }

    /// The configuration that was named, or else the one that `plan` wrote, if it has run.
    pub fn config(&self, skill: &Skill, named: Option<&Path>) -> Option<PathBuf> {
        let generated = Some(self.workspace.generated_config(skill)).filter(|it| it.exists());
        named.map(Path::to_owned).or(generated)
    }

    /// The log that was named, or else the last run's.
    pub fn log(&self, skill: &Skill, named: Option<&Path>) -> PathBuf {
        named.map_or_else(|| self.workspace.run_log(skill), Path::to_owned)
    }

    /// All of this machine, with the GPUs that the user chose.
    pub fn resources(&self) -> Resources {
        Resources {
            gpus: self.gpus.clone(),
            ..Resources::default()
        }
    }

    /// A request for [`test`] or [`run`], with the defaults for all but its input. `None` if
    /// there is no [`Self::config`].
    pub fn job(&self, skill: &Skill, input: PathBuf, config: Option<&Path>) -> Option<RunRequest> {
        Some(RunRequest {
            input,
            config: self.config(skill, config)?,
            output: None,
            log: None,
            overwrite: Overwrite::SameInput,
            resources: self.resources(),
            seed: None,
            retries: 1,
        })
    }
}

//! What a caller asks of one verification.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::spack::effects::Comparison;
use crate::spack::environment::Root;
use crate::spack::{Spec, WorkDir};

/// What to verify, and where.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub spec: &'a Spec,
    pub recipe: &'a Path,
    /// What an environment says of the spec, if it is one's root.
    pub root: Option<&'a Root>,
    /// The package that it is verified as a dependent of.
    pub uses: Option<&'a str>,
    /// The recipe directories that are linted and audited. Their packages are built from source.
    pub dirs: &'a [PathBuf],
    pub build_local_source: bool,
    pub expect_files: &'a [String],
    pub expect_commands: &'a [String],
    pub script: Option<PathBuf>,
    pub extras: Extras,
    pub comparison: Option<Comparison<'a>>,
    /// Build jobs at once.
    pub jobs: usize,
    pub work: WorkDir,
    /// Every phase's output is appended to this file.
    pub transcript: PathBuf,
}

impl Request<'_> {
    /// The packages whose recipes are in question, so that no external may stand in for them.
    pub fn goals(&self) -> Vec<&str> {
        [self.spec.name()].into_iter().chain(self.uses).collect()
    }
}

/// What a verification does only when it is asked to.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Build the root although a record vouches for it.
    pub rebuild: bool,
    /// Run the root's own tests. Most run during its build, so this rebuilds it too.
    pub test: bool,
    /// Find out whether a declared conflict made the concretization fail, which takes more
    /// concretizations.
    pub name_conflicts: bool,
    pub target: Target,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
}

/// The phase after which a verification ends early, and so is no pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    Concretize,
}

/// The processor to concretize for, where the spec names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    #[default]
    Host,
    /// The host's family, such as `x86_64`, so that other hosts can run what is built.
    Generic,
}

//! The files of one verification: a directory and a log for each phase, and the spec file.

use std::path::{Path, PathBuf};

use crate::files;
use crate::runner::{Access, Mount};

/// What a script's job makes in its directory just before the script starts.
pub const SCRIPT_BEGUN: &str = ".begun";

#[derive(Clone, Debug)]
pub struct WorkDir {
    path: PathBuf,
    /// Tells this verification's jobs from the owner's others.
    name: String,
}

impl WorkDir {
    pub fn new(parent: &Path, name: &str) -> Self {
        Self {
            path: parent.join(name),
            name: name.to_owned(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn within(&self, name: &str) -> Self {
        Self {
            path: self.path.join(name),
            name: self.job_name(name),
        }
    }

    pub fn job_name(&self, phase: &str) -> String {
        format!("{}/{phase}", self.name)
    }

    pub fn owns(&self, job_name: &str) -> bool {
        job_name.starts_with(&self.job_name(""))
    }

    /// The only directory that a phase can write to, apart from the store and the caches.
    pub fn phase(&self, phase: &str) -> PathBuf {
        self.path.join(phase)
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    pub fn log(&self, phase: &str) -> PathBuf {
        self.logs().join(format!("{phase}.log"))
    }

    /// The controller's copy of a script's own account of its failure.
    pub fn first_failure(&self) -> PathBuf {
        self.log("first_failure")
    }

    /// Whether a script has started, by its marker or its output. It may be silent or clear its
    /// directory, and an empty log is made before its job.
    pub fn script_has_begun(&self) -> bool {
        self.phase("script").join(SCRIPT_BEGUN).exists()
            || self.log("script").metadata().is_ok_and(|log| log.len() > 0)
    }

    /// The controller's copy of the concretization's result.
    pub fn spec_file(&self) -> PathBuf {
        self.path.join("spec.json")
    }

    /// Removes what an earlier run of a phase left.
    pub fn clear(&self, phase: &str) -> files::Result<()> {
        files::create_dir(&self.logs())?;
        files::remove(&self.log(phase))?;
        files::fresh_dir(&self.phase(phase))
    }

    /// Mounts a phase's directory.
    pub fn state(&self, phase: &str) -> Mount {
        Mount::path(self.phase(phase), "/workspace/state", Access::ReadWrite)
    }

    pub fn scripts(&self) -> Mount {
        Mount::path(self.path.join("kit"), "/opt/spack-agent", Access::ReadOnly)
    }

    pub(super) fn spack_command(&self) -> Mount {
        let script = self.path.join("kit/spack.sh");
        Mount::path(script, "/usr/local/bin/spack", Access::ReadOnly)
    }

    pub fn earlier_logs(&self) -> Mount {
        Mount::path(self.logs(), "/workspace/state/logs", Access::ReadOnly)
    }

    pub fn spec(&self) -> Mount {
        let target = "/workspace/state/spec.json";
        Mount::path(self.spec_file(), target, Access::ReadOnly)
    }
}

//! The Apptainer backend, for hosts with no Podman, no root and no subuid range.
//!
//! Apptainer makes the namespaces, the root and the binds. `enter.sh` then adds what Apptainer has
//! no option for, gives up its privileges, and waits. The job starts only once the runner has read
//! the container back from `/proc`. Apptainer keeps no state, so the job's directory has it all.

mod findings;
mod images;
mod jobs;
mod layers;
mod limits;
mod mounts;
mod readback;
mod setup;
mod store;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use tokio::process::Child;
use tokio::sync::OnceCell;

use super::error::{ApptainerError, Result};
use super::podman::Podman;
use super::tether::{self, Tether};
use crate::files::{self, At, Cache};
pub(super) use jobs::{exec, exit_code, remove_remains, stop};
pub(super) use store::Store;

pub(super) struct Apptainer {
    pub store: Store,
    /// The program, once it has been looked for. Volumes and imports need none.
    pub program: OnceLock<PathBuf>,
    /// What builds the images, once it has been needed.
    podman: OnceCell<Podman>,
    private_dir: PathBuf,
    /// Removes the private directory when this process ends.
    _tether: Child,
    /// Set once Apptainer has failed with limits, and worked without.
    refuses_limits: AtomicBool,
    /// The same for a FUSE mount.
    refuses_fuse: AtomicBool,
}

/// The directory of its images, volumes and jobs.
pub(super) fn root(cache: &Cache) -> PathBuf {
    cache.join("apptainer")
}

impl Apptainer {
    pub fn new(cache: &Cache) -> Result<Self> {
        make_own(&root(cache))?;
        let dir = tether::private_dir()?;
        let private_dir = dir.path().to_owned();
        let mut tether = Tether::new(dir);
        tether.command.args(["sleep", "infinity"]);
        let nowhere = File::create("/dev/null").at("open", "/dev/null")?;
        Ok(Self {
            store: Store::of(cache),
            program: OnceLock::new(),
            podman: OnceCell::new(),
            private_dir,
            _tether: tether.spawn(&nowhere)?,
            refuses_limits: AtomicBool::new(false),
            refuses_fuse: AtomicBool::new(false),
        })
    }

    /// A directory that is private to this process, and goes with it.
    pub fn private_dir(&self) -> &Path {
        &self.private_dir
    }

    fn program(&self) -> Result<&Path> {
        if let Some(program) = self.program.get() {
            return Ok(program);
        }
        let found = which::which("apptainer").map_err(|_| ApptainerError::NoProgram)?;
        Ok(self.program.get_or_init(|| found))
    }
}

/// Makes a directory that is closed to others, and whose files get the user's own group. A project's
/// directory hands down another, and an overlay cannot change a file of a group that it cannot name.
fn make_own(dir: &Path) -> Result<()> {
    files::create_dir(dir)?;
    Ok(fs::set_permissions(dir, Permissions::from_mode(0o700)).at("protect", dir)?)
}

//! Starts a program that cannot outlive the controller, and that Ctrl+C does not reach.

use std::env;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::error::Result;
use crate::files::At;

/// The longest path that leaves room for two directories and a name in a socket's 107 bytes.
const LONGEST_PARENT: usize = 60;

/// A directory of mode 0700, whose path is short and needs no quoting in Podman's options.
pub(super) fn private_dir() -> Result<TempDir> {
    ["XDG_RUNTIME_DIR", "TMPDIR"]
        .into_iter()
        .filter_map(|name| env::var(name).ok())
        .filter(|path| path.starts_with('/') && path.len() <= LONGEST_PARENT)
        .filter(|path| is_plain(path))
        .find_map(|path| private_dir_in(Path::new(&path)).ok())
        .map_or_else(|| private_dir_in(Path::new("/tmp")), Ok)
}

/// Whether a path needs no quoting in the options of Podman, Apptainer or a mount.
pub(super) fn is_plain(path: &str) -> bool {
    path.chars()
        .all(|c| c.is_ascii_alphanumeric() || "/_.-".contains(c))
}

pub(super) fn private_dir_in(parent: &Path) -> Result<TempDir> {
    let dir = tempfile::Builder::new()
        .prefix("spack-agent-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent);
    Ok(dir.at("create a directory in", parent)?)
}

/// Has a Podman command use the same Podman as every other.
pub(super) fn keep_local(command: &mut Command) {
    // These would point Podman at another machine, or at a socket that is not ours.
    for name in ["CONTAINER_HOST", "CONTAINER_CONNECTION", "LISTEN_FDS"] {
        command.env_remove(name);
    }
    // An image build mounts overlays from there, whose options have no quoting.
    if env::var_os("TMPDIR").is_some_and(|path| !is_plain(&path.to_string_lossy())) {
        command.env_remove("TMPDIR");
    }
    // Slurm passes on a login's runtime directory, which the compute node does not have.
    if env::var_os("XDG_RUNTIME_DIR").is_some_and(|path| !PathBuf::from(path).is_dir()) {
        command.env_remove("XDG_RUNTIME_DIR");
    }
}

/// Writes a command line to the debug log.
pub(super) fn log_command<'a>(words: impl Iterator<Item = &'a OsStr>) {
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    tracing::debug!(argv = %words.join(" "), "Podman command");
}

/// A program that is about to be started under `tether.sh`.
pub(super) struct Tether {
    /// The shell that runs it. The caller adds the program and its arguments.
    pub command: Command,
    dir: TempDir,
}

impl Tether {
    /// Prepares to run a program in `dir`, which is removed when it ends.
    pub fn new(dir: TempDir) -> Self {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", include_str!("tether.sh"), "tether.sh"])
            .arg(dir.path())
            .current_dir(dir.path())
            .stdin(Stdio::piped())
            .process_group(0);
        keep_local(&mut command);
        Self { command, dir }
    }

    /// The program and its arguments, which follow the shell's own four.
    pub fn words(&self) -> impl Iterator<Item = &OsStr> {
        self.command.as_std().get_args().skip(4)
    }

    /// Starts the program. It is ended when the child's `stdin` is dropped.
    pub fn spawn(mut self, output: &File) -> Result<Child> {
        let spawned = output.try_clone().and_then(|stdout| {
            let stderr = stdout.try_clone()?;
            self.command.stdout(stdout).stderr(stderr).spawn()
        });
        let child = spawned.at("run", "/bin/sh")?;
        self.dir.disable_cleanup(true);
        Ok(child)
    }
}

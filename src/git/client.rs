//! Runs git. It never prompts, and runs no hook or file system monitor.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs, io};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio_util::sync::CancellationToken;

use super::{Error, Result};
use crate::files::{self, At};
use crate::text;

/// The variables that are removed from git's environment. In a git hook they would point it at the
/// user's repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

/// The environment of every command: ask nothing, refresh no index in passing, and speak English.
const VARIABLES: [(&str, &str); 4] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("LC_ALL", "C"),
];

/// The settings of every command: run no program of the repository's, and leave nothing running
/// afterwards.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "maintenance.auto=false",
    "gc.auto=0",
    "submodule.recurse=false",
];

/// Git in one directory. It has no `Debug`, since its environment may hold a token.
#[derive(Clone, Default)]
#[must_use]
pub struct Git {
    pub dir: PathBuf,
    settings: Vec<String>,
    env: Vec<(&'static str, OsString)>,
    cancel: CancellationToken,
    has_own_group: bool,
}

impl Git {
    pub fn at(dir: &Path) -> Self {
        let dir = dir.to_owned();
        Self {
            dir,
            ..Self::default()
        }
    }

    /// The same, in another directory.
    pub fn moved_to(mut self, dir: &Path) -> Self {
        dir.clone_into(&mut self.dir);
        self
    }

    /// Adds a `name=value` setting, which outranks every configuration file.
    pub fn setting(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().to_owned()));
        self
    }

    /// Forbids every transfer, including those by which a partial clone fills itself.
    pub fn offline(self) -> Self {
        self.env("GIT_ALLOW_PROTOCOL", "")
    }

    /// Has `cancel` stop [`Self::run`].
    pub fn cancelled_by(mut self, cancel: &CancellationToken) -> Self {
        self.cancel = cancel.clone();
        self
    }

    /// Has cancelling kill git's children too. They can then no longer read the terminal.
    pub fn in_own_group(mut self) -> Self {
        self.has_own_group = true;
        self
    }

    /// What a command prints. It blocks, so it is for commands that are soon done.
    pub fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        self.finish(args, self.command(args).output())
    }

    /// [`Self::bytes`] as text, without the last newline.
    pub fn text(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        self.bytes(args).map(|bytes| chomped(&bytes))
    }

    /// The names that a command prints, given `-z`.
    pub fn paths(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<PathBuf>> {
        let bytes = self.bytes(args)?;
        let names = bytes.split(|byte| *byte == 0).filter(|it| !it.is_empty());
        Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
    }

    /// [`Self::text`] for a command that may take long: it does not block, and can be cancelled.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(self.command(args));
        let child = command.kill_on_drop(true).spawn();
        let child = child.map_err(|error| Error::of(name(args), &self.dir, Err(error)))?;
        let group = child.id().and_then(|id| i32::try_from(id).ok());
        let mut output = std::pin::pin!(child.wait_with_output());
        let Some(ended) = self.cancel.run_until_cancelled(&mut output).await else {
            if let Some(group) = group.filter(|_| self.has_own_group) {
                // The group may have ended by itself.
                killpg(Pid::from_raw(group), Signal::SIGKILL).ok();
                output.await.ok();
            }
            tracing::debug!(command = name(args), "git was cancelled");
            return Err(Error::Cancelled);
        };
        self.finish(args, ended).map(|bytes| chomped(&bytes))
    }

    /// The hash of the commit that `revision` names.
    pub fn commit(&self, revision: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")])
    }

    /// Whether two commits change the same files in the same way, whatever their parents are.
    pub fn is_same_edit(&self, one: &str, other: &str) -> Result<bool> {
        let edit = |commit| self.text(&["diff-tree", "-r", "--no-commit-id", commit, "--"]);
        Ok(edit(one)? == edit(other)?)
    }

    /// The top of the working tree.
    pub fn top(&self) -> Result<PathBuf> {
        let top = self.bytes(&["rev-parse", "--show-toplevel"])?;
        Ok(OsStr::from_bytes(top.strip_suffix(b"\n").unwrap_or(&top)).into())
    }

    fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        // A user's `insteadOf` can turn an address into an SSH one, and ssh prompts by itself.
        if env::var_os("GIT_SSH_COMMAND").is_none() && env::var_os("GIT_SSH").is_none() {
            command.env("GIT_SSH_COMMAND", "ssh -o BatchMode=yes");
        }
        let own = self.settings.iter().map(String::as_str);
        command.args(SETTINGS.into_iter().chain(own).flat_map(|it| ["-c", it]));
        command.args(args).envs(VARIABLES).envs(self.env.clone());
        command.current_dir(&self.dir).stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.has_own_group {
            command.process_group(0);
        }
        command
    }

    fn finish(&self, args: &[impl AsRef<OsStr>], ended: io::Result<Output>) -> Result<Vec<u8>> {
        let words = args.iter().map(|it| it.as_ref().to_string_lossy());
        // The settings and the environment are left out, as that is how a token travels.
        tracing::debug!(
            dir = %self.dir.display(),
            args = text::one_line(&words.collect::<Vec<_>>().join(" "), 400),
            code = ended.as_ref().ok().and_then(|it| it.status.code()),
            "ran git"
        );
        match ended {
            Ok(output) if output.status.success() => Ok(output.stdout),
            ended => Err(Error::of(name(args), &self.dir, ended)),
        }
    }
}

fn name(args: &[impl AsRef<OsStr>]) -> String {
    let first = args.first().map(|it| it.as_ref().to_string_lossy());
    first.unwrap_or_default().into_owned()
}

fn chomped(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)).into_owned()
}

/// Readies a new repository for a stranger's files: whoever runs git there runs no filter or hook.
///
/// `info/attributes` outranks each `.gitattributes`, which could name a filter that the user has.
pub fn distrust(git_dir: &Path) -> files::Result<()> {
    let verbatim = "* -filter -text -ident -working-tree-encoding !diff\n";
    files::write(&git_dir.join("info/attributes"), verbatim)?;
    let file = git_dir.join("config");
    let settings = fs::read_to_string(&file).at("read", &file)?;
    files::write(
        &file,
        settings + "[core]\nhooksPath = /dev/null\nfsmonitor = false\n",
    )
}

/// Whether text is a plain branch, tag or hash, which git cannot take for an option or a range.
pub fn is_reference(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+/".contains(c);
    text.len() <= 200
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_plain)
        && !text.contains("..")
}

#[cfg(test)]
impl Git {
    /// Runs a line of words, whatever the user's own settings are. It must succeed.
    pub fn setup(dir: &Path, line: &str) -> String {
        let git = Self::at(dir).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let git = git
            .setting("user.name=test")
            .setting("user.email=test@localhost");
        git.text(&line.split(' ').collect::<Vec<_>>()).unwrap()
    }
}

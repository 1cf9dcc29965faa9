//! The few git commands that checkouts need. None of them ever prompts.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio_util::sync::CancellationToken;

use super::upstream::{Error, Wanted};

/// Set when this program runs in a git hook, where they would point git at the user's repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];

const FETCH_SETTINGS: [&str; 6] = [
    "credential.helper=",
    "core.hooksPath=/dev/null",
    // Spack's scripts and patches do not survive CRLF.
    "core.autocrlf=false",
    // Maintenance would carry on in the background, in a directory that is about to be renamed.
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
];

/// For a repository's `info/attributes`. It outranks each `.gitattributes`, which could name a
/// filter that the user has, and so run a program on the host.
pub const VERBATIM: &str = "* -filter -text -ident -working-tree-encoding !diff\n";

/// Whether text is a plain branch, tag or hash, which git cannot take for an option or a range.
pub fn is_reference(text: &str) -> bool {
    text.len() <= 200
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-+/".contains(c))
        && !text.contains("..")
}

/// The commit that `revision` names, if the directory is the top of a checkout that knows it.
pub fn commit(dir: &Path, revision: &str) -> Option<String> {
    // Naming the git directory stops the search in parent directories, and works whoever owns it.
    // This command runs nothing that the checkout configures, provided that it cannot fetch.
    let output = command(dir)
        .env("GIT_ALLOW_PROTOCOL", "")
        .args(["--git-dir=.git", "rev-parse", "--verify", "--quiet"])
        .arg(format!("{revision}^{{commit}}"))
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Fills an empty directory with one commit and no history.
pub async fn fetch(wanted: &Wanted, dir: &Path, cancel: &CancellationToken) -> Result<(), Error> {
    let steps: [&[&str]; 3] = [
        &["init", "--quiet", "--template="],
        &[
            "fetch",
            "--quiet",
            "--depth=1",
            "--",
            &wanted.url,
            &wanted.reference,
        ],
        &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
    ];
    for step in steps {
        let mut command = command(dir);
        command.args(FETCH_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.args(step).process_group(0);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let child = tokio::process::Command::from(command)
            .kill_on_drop(true)
            .spawn()
            .map_err(Error::NoGit)?;
        let group = child.id().and_then(|id| i32::try_from(id).ok());
        let mut output = std::pin::pin!(child.wait_with_output());
        let Some(output) = cancel.run_until_cancelled(&mut output).await else {
            // The transfer is done by git's children. The group may have ended by itself.
            group.map(|id| killpg(Pid::from_raw(id), Signal::SIGKILL));
            output.await.ok();
            return Err(Error::Cancelled);
        };
        let output = output.map_err(Error::NoGit)?;
        if !output.status.success() {
            return Err(Error::Fetch {
                url: wanted.url.clone(),
                reference: wanted.reference.clone(),
                reason: complaint(&output.stderr).unwrap_or_else(|| output.status.to_string()),
                path: wanted.dir.clone(),
            });
        }
    }
    Ok(())
}

pub fn complaint(stderr: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(stderr);
    let line = (text.lines())
        .find_map(|line| {
            line.strip_prefix("fatal: ")
                .or(line.strip_prefix("error: "))
        })
        .or(text.lines().next())?;
    Some(line.replace(char::is_control, ""))
}

pub fn command(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).stdin(Stdio::null());
    command.envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ASKPASS", ""),
        ("LC_ALL", "C"),
    ]);
    // A user's `insteadOf` can turn the address into an SSH one.
    if env::var_os("GIT_SSH_COMMAND").is_none() && env::var_os("GIT_SSH").is_none() {
        command.env("GIT_SSH_COMMAND", "ssh -o BatchMode=yes");
    }
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command
}

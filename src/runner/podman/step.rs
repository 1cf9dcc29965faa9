//! Runs a command that builds, pulls, saves or loads an image, and shows its output as it comes.

use std::fs::{self, File};
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::process::Child;
use tokio::time::{Instant, timeout};

use super::tether::{Tether, log_command};
use crate::files::{self, At};
use crate::runner::error::{Error, Result};
use crate::runner::process::{self, Process};
use crate::runner::tail::Tail;
use crate::runner::{Mask, Runner};
use crate::text;

const STOP_PATIENCE: Duration = Duration::from_secs(1);
const REASON_LENGTH: usize = 300;

/// Runs a program that does `verb` to `image`, as an activity of its own.
pub(super) async fn run(tether: Tether, verb: &str, image: &str, runner: &Runner) -> Result<()> {
    let activity = format!("image {}", image.trim_start_matches("localhost/"));
    let dir = runner.shared.settings.cache.join("images");
    let log = dir.join(format!("{}.log", file_stem(image)));
    files::create_dir(&dir)?;
    let output = File::create(&log).at("create", &log)?;
    let mut tail = Tail::open(&log, &activity, &runner.progress, Mask::default())?;

    let start = Instant::now();
    log_command(tether.words());
    let mut child = tether.spawn(&output)?;
    // `wait` would close it, which is the sign to stop.
    let stdin = child.stdin.take();
    let started = runner.progress.start(&activity);
    let cancel = &runner.shared.cancel;
    let heartbeat = runner.shared.settings.heartbeat;
    let result = tokio::select! {
        () = cancel.cancelled() => Err(Error::Cancelled),
        Err(error) = tail.follow(Duration::ZERO, heartbeat) => Err(error),
        status = child.wait() => match status {
            Ok(status) if status.success() => Ok(()),
            _ => Err(Error::Tool {
                action: format!("{verb} {image}"),
                reason: reason(&String::from_utf8_lossy(&fs::read(&log).unwrap_or_default())),
                log,
            }),
        },
    };
    interrupt(&mut child).await;
    drop(stdin);
    let _ = timeout(STOP_PATIENCE, child.wait()).await;

    let shown = tail.finish(cancel).await;
    let detail = match &result {
        Ok(()) => "ready".into(),
        Err(Error::Cancelled) => "interrupted".into(),
        Err(_) => format!("cannot {verb} it"),
    };
    tracing::debug!(verb, image, result = detail, took = ?start.elapsed(), "Podman command ended");
    started.finish(result.is_ok(), detail);
    result.and(shown)
}

/// Fails the `RUN` instruction in progress, so that Podman removes its working container.
///
/// Told to stop, Podman exits at once and leaves that container behind.
async fn interrupt(tether: &mut Child) {
    let root = tether
        .id()
        .and_then(|id| Process::with_id(id.try_into().ok()?));
    let Some(root) = root else { return };
    let mut contained = process::family(|process| process == root);
    contained.retain(|process| process.nesting() > root.nesting());
    for process in &contained {
        process.signal(Signal::SIGKILL);
    }
    if !contained.is_empty() {
        let _ = timeout(STOP_PATIENCE, tether.wait()).await;
    }
}

/// The first complaint of apt, pip or npm, since Podman's own only repeats the instruction.
fn reason(output: &str) -> String {
    let output = text::plain(output);
    let lines = || {
        output
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
    };
    let starts = ["E: ", "ERROR: ", "npm ERR! code ", "npm error code "];
    let complaint = lines().find(|line| starts.iter().any(|start| line.starts_with(start)));
    let line = complaint.or_else(|| lines().next_back());
    let line = text::redact(line.unwrap_or("it printed nothing"));
    format!("{:.REASON_LENGTH$}", line.trim_start_matches("Error: "))
}

/// An image's name as that of its log and its lock.
pub(super) fn file_stem(image: &str) -> String {
    let name = image.trim_start_matches("localhost/");
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_is_the_package_managers_own() {
        let podman = "Error: building at STEP \"RUN apt-get\": exit status 100\n\n";
        let apt = "E: Unable to locate package gcc";
        assert_eq!(reason(&format!("STEP 3/5\n{apt}\n{podman}")), apt);
        assert!(reason(podman).starts_with("building at STEP"));
    }
}

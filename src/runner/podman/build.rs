//! Builds an image and its parents, showing the output as it comes.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use nix::sys::signal::Signal;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

use super::tether::{self, Tether};
use super::{Podman, findings, site, workarounds};
use crate::files::{self, At, Lock, LockMode};
use crate::progress::Event;
use crate::runner::error::{Error, Result};
use crate::runner::image::{Definition, Parent};
use crate::runner::process::{self, Process};
use crate::runner::tail::Tail;
use crate::runner::{Image, ImageId, Mask, Runner, secrets};
use crate::text;

const LOCK_PAUSE: Duration = Duration::from_millis(200);
const STOP_PATIENCE: Duration = Duration::from_secs(1);
const REASON_LENGTH: usize = 300;

impl Podman {
    pub fn image<'a>(&'a self, image: Image, runner: &'a Runner) -> BoxFuture<'a, Result<ImageId>> {
        Box::pin(async move { self.image_from(image.definition(), runner).await })
    }

    pub(in crate::runner) async fn image_from(
        &self,
        definition: Definition<'_>,
        runner: &Runner,
    ) -> Result<ImageId> {
        let name = definition.exact_name(self.base_image.as_deref());
        if let Some(id) = self.image_id(&name).await? {
            return Ok(id);
        }
        // A child's lock is always taken before its parent's, so there is no deadlock.
        let _lock = self.lock(&definition.name, runner).await?;
        if self.image_id(&name).await?.is_none() {
            self.build(definition, &name, runner).await?;
        }
        self.image_id(&name).await?.ok_or(Error::ImageGone(name))
    }

    /// Kept with Podman's storage, since builders that share it need not share a cache directory.
    pub(super) async fn lock(&self, image: &str, runner: &Runner) -> Result<Lock> {
        let store = self.info().await?.store.as_ref();
        let dir = match store.and_then(|store| store.run_root.as_ref()) {
            Some(run_root) => Path::new(run_root).join("spack-agent"),
            None => runner.shared.settings.cache.join("images"),
        };
        let path = dir.join(format!("{}.lock", file_stem(image)));
        let mut told = false;
        loop {
            if runner.shared.cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            if let Some(lock) = Lock::try_take(&path, LockMode::Exclusive)? {
                return Ok(lock);
            }
            if !std::mem::replace(&mut told, true) {
                let note = format!("waiting for another build of {image}");
                runner.progress.note(note);
            }
            sleep(LOCK_PAUSE).await;
        }
    }

    async fn build(
        &self,
        definition: Definition<'_>,
        exact_name: &str,
        runner: &Runner,
    ) -> Result<()> {
        // Storage is easiest to change before there is anything in it.
        for finding in self.info().await?.store.iter().flat_map(findings::room) {
            if let Some(remedy) = finding.remedy {
                runner.warn_once(&format!("Podman's storage: {}; {remedy}", finding.detail));
            }
        }
        let names = [&format!("localhost/{}", definition.name), exact_name];
        let mut options = Vec::from(names.map(|name| format!("--tag={name}")));
        for (argument, parent) in definition.parents {
            let id = match parent {
                Parent::Base => self.base(runner).await?,
                Parent::Chosen(name) => self.chosen(&name, runner).await?,
                Parent::Built(parent) => self.image(parent, runner).await?,
            };
            options.push(format!("--build-arg={argument}={id}"));
        }
        self.build_file(definition.containerfile, &definition.name, &options, runner)
            .await
    }

    pub async fn build_file(
        &self,
        containerfile: &str,
        name: &str,
        options: &[String],
        runner: &Runner,
    ) -> Result<()> {
        let ulimits = workarounds::ulimits().map(|(kind, n)| format!("--ulimit={kind}={n}:{n}"));
        let dir = tether::private_dir()?;
        let (context, site) = (dir.path().join("context"), dir.path().join("site"));
        files::write(&context.join("Containerfile"), containerfile)?;
        write_site(&site)?;

        let mut tether = Tether::new(dir);
        tether
            .command
            .args(self.command)
            .args(["build", "--layers", "--force-rm", "--pull=never"])
            // The one network that works on every host, and reaches a proxy on its loopback.
            .args(["--network=host", "--security-opt=label=disable"])
            .arg(format!("--volume={}:/run/site:ro", site.display()))
            .args(ulimits)
            .args(options)
            .arg(context);
        step(tether, "build", name, runner).await
    }
}

/// Build arguments would stay in the image's history, and a mirror's address may hold a password.
fn write_site(dir: &Path) -> Result<()> {
    files::create_dir(dir)?;
    let mut variables = site::mirrors();
    if let Some(bundle) = site::ca_bundle() {
        fs::copy(&bundle, dir.join("ca-bundle.crt")).at("copy", &bundle)?;
        let names = site::BUNDLE_VARIABLES.into_iter();
        variables.extend(names.map(|name| (name.into(), "/run/site/ca-bundle.crt".into())));
    }
    let script = secrets::exports(variables.iter().map(|(name, value)| (&**name, &**value)))?;
    Ok(files::write(&dir.join("env"), script)?)
}

/// Runs a program that does `verb` to `image`, as an activity of its own.
pub(super) async fn step(tether: Tether, verb: &str, image: &str, runner: &Runner) -> Result<()> {
    let activity = format!("image {}", image.trim_start_matches("localhost/"));
    let dir = runner.shared.settings.cache.join("images");
    let log = dir.join(format!("{}.log", file_stem(image)));
    files::create_dir(&dir)?;
    let output = File::create(&log).at("create", &log)?;
    let mut tail = Tail::open(&log, &activity, &runner.progress, Mask::default())?;

    let start = Instant::now();
    let mut child = tether.spawn(&output)?;
    // `wait` would close it, which is the sign to stop.
    let leash = child.stdin.take();
    runner.progress.emit(Event::Started {
        activity: activity.clone(),
    });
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
    drop(leash);
    let _ = timeout(STOP_PATIENCE, child.wait()).await;

    let shown = tail.finish(cancel).await;
    runner.progress.emit(Event::Finished {
        activity,
        ok: result.is_ok(),
        elapsed: start.elapsed(),
        detail: match &result {
            Ok(()) => "ready".into(),
            Err(Error::Cancelled) => "interrupted".into(),
            Err(_) => format!("cannot {verb} it"),
        },
    });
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

fn file_stem(image: &str) -> String {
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

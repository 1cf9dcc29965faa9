//! Upstream checkouts: the user's own, the cached one, or a fresh clone, in that order.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Git;
pub use super::is_reference;
use crate::files::{self, At, Cache, Lock, LockMode};
use crate::git;
use crate::progress::{Event, Progress};

const LOCK_POLL: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(10);
const FETCH_SETTINGS: [&str; 4] = [
    "credential.helper=",
    // Spack's scripts and patches do not survive CRLF.
    "core.autocrlf=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Upstream {
    Spack,
    SpackPackages,
    /// Never cloned: it only stands in for a release archive that cannot be had.
    CompilerWrapper,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    /// The canonical path.
    pub path: PathBuf,
    /// `None` for a plain directory.
    pub commit: Option<String>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("there is no checkout of {name} at {reference}, and {why}")]
    #[diagnostic(help(
        "clone {url}, check out {reference}, and put it at {}", path.display()
    ))]
    Missing {
        name: String,
        why: &'static str,
        url: String,
        reference: String,
        path: PathBuf,
    },
    #[error("cannot fetch {reference} from {url}: {reason}")]
    #[diagnostic(help(
        "check the network, and that this is a branch, a tag or a full commit hash; \
         or put a checkout of it at {}", path.display()
    ))]
    Fetch {
        url: String,
        reference: String,
        reason: String,
        path: PathBuf,
    },
    #[error("the checkout {} is not at {reference}", path.display())]
    #[diagnostic(help("check out {reference} there, or do not ask for that version"))]
    OtherVersion { path: PathBuf, reference: String },
    #[error("{0:?} cannot be the name of a branch, tag or commit")]
    #[diagnostic(help("give one such as develop or v1.1.0"))]
    BadReference(String),
    #[error("cannot run git")]
    #[diagnostic(help("install git, or name a checkout of your own"))]
    NoGit(#[source] io::Error),
    #[error("interrupted")]
    Cancelled,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] crate::files::Error),
}

impl Checkout {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = fs::canonicalize(path).at("open the checkout", path)?;
        fs::read_dir(&path).at("open the checkout", &path)?;
        let commit = commit(&path, "HEAD");
        Ok(Self { path, commit })
    }

    /// The commit that a branch, tag or hash stands for here.
    fn resolve(&self, reference: &str) -> Option<String> {
        commit(&self.path, reference).or_else(|| commit(&self.path, &format!("origin/{reference}")))
    }

    fn is_at(&self, reference: &str) -> bool {
        self.commit.is_some() && self.resolve(reference) == self.commit
    }

    /// Opens a checkout, unless its directory is missing or empty, as a bind mount leaves it.
    pub fn if_present(path: &Path) -> Option<Self> {
        fs::read_dir(path).ok()?.next()?.ok()?;
        Self::open(path).ok()
    }
}

/// The commit that `revision` names, if `dir` is the top of a checkout that knows it.
fn commit(dir: &Path, revision: &str) -> Option<String> {
    // Naming the git directory stops the search in parent directories, and works whoever owns it.
    // The command runs nothing that the checkout configures, provided that it cannot fetch.
    let git = Git::at(dir).env("GIT_DIR", ".git").offline();
    git.commit(revision).ok()
}

impl Upstream {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The commit that this program is tested with.
    pub fn pin(self) -> &'static str {
        let mut pins = include_str!("pins.txt").lines();
        let pin = pins.find_map(|line| line.strip_prefix(self.name())?.strip_prefix(' '));
        pin.expect("every upstream has a line in pins.txt")
    }

    /// The checkout in the cache, at whatever version it has. Never clones.
    pub fn cached(self, cache: &Cache) -> Option<Checkout> {
        Checkout::if_present(&self.origin(cache).dir)
    }

    /// Finds or clones a checkout. With a `reference`, it is at that version or there is an error.
    pub async fn obtain(
        self,
        cache: &Cache,
        own: Option<&Path>,
        reference: Option<&str>,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Checkout, Error> {
        let origin = self.origin(cache);
        origin.obtain(own, reference, progress, cancel).await
    }

    fn origin(self, cache: &Cache) -> Origin {
        let url = format!("https://github.com/spack/{}.git", self.name());
        let mut origin = Origin::new(self.name(), &url, self.pin(), cache);
        if self == Self::CompilerWrapper {
            origin.forbidden = Some("it is never cloned");
        }
        origin
    }
}

/// Where one project comes from, and where it is kept.
pub struct Origin {
    name: String,
    url: String,
    pin: String,
    dir: PathBuf,
    /// Why `url` may not be contacted.
    forbidden: Option<&'static str>,
}

impl Origin {
    pub fn new(name: &str, url: &str, pin: &str, cache: &Cache) -> Self {
        Self {
            name: name.to_owned(),
            url: url.to_owned(),
            pin: pin.to_owned(),
            dir: cache.join("upstream").join(name),
            forbidden: crate::files::offline().then_some("SPACK_AGENT_OFFLINE forbids cloning it"),
        }
    }

    /// See [`Upstream::obtain`].
    pub async fn obtain(
        &self,
        own: Option<&Path>,
        reference: Option<&str>,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Checkout, Error> {
        if let Some(bad) = reference.filter(|reference| !is_reference(reference)) {
            return Err(Error::BadReference(bad.to_owned()));
        }
        if let Some(path) = own {
            tracing::debug!(name = self.name, path = %path.display(), "using the user's checkout");
            let checkout = Checkout::open(path)?;
            return match reference {
                Some(reference) if !checkout.is_at(reference) => Err(Error::OtherVersion {
                    path: checkout.path,
                    reference: reference.to_owned(),
                }),
                _ => Ok(checkout),
            };
        }
        let cached = Checkout::if_present(&self.dir);
        tracing::debug!(
            name = self.name,
            reference,
            ?cached,
            "looked for a cached checkout"
        );
        match (cached, reference) {
            (Some(cached), None) => {
                if cached.commit.is_some() && !cached.is_at(&self.pin) {
                    progress.warn(format!(
                        "{} is not at the tested version, {}; remove it to get that one",
                        cached.path.display(),
                        self.pin
                    ));
                }
                Ok(cached)
            }
            (Some(cached), Some(reference)) if cached.is_at(reference) => Ok(cached),
            (None, reference) if reference.is_none_or(|reference| reference == self.pin) => {
                let wanted = self.download(&self.pin, &self.dir)?;
                self.clone_once(&wanted, progress, cancel).await
            }
            (cached, reference) => {
                let reference = reference.unwrap_or(&self.pin);
                self.other_version(cached, reference, progress, cancel)
                    .await
            }
        }
    }

    /// Obtains a version beside the cached checkout, which another session may be using.
    async fn other_version(
        &self,
        cached: Option<Checkout>,
        reference: &str,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Checkout, Error> {
        // No reference holds a `~`, so no two share a directory.
        let name = format!("{}@{}", self.name, reference.replace('/', "~"));
        let dir = self.dir.with_file_name(name);
        if let Some(checkout) = Checkout::if_present(&dir) {
            return Ok(checkout);
        }
        let nearby = cached.and_then(|cached| Some((cached.resolve(reference)?, cached.path)));
        let wanted = match nearby {
            Some((commit, path)) => Wanted {
                url: path.to_string_lossy().into_owned(),
                reference: commit,
                dir,
            },
            None => self.download(reference, &dir)?,
        };
        self.clone_once(&wanted, progress, cancel).await
    }

    fn download(&self, reference: &str, dir: &Path) -> Result<Wanted, Error> {
        let (url, reference) = (self.url.clone(), reference.to_owned());
        match self.forbidden {
            None => Ok(Wanted {
                url,
                reference,
                dir: dir.to_owned(),
            }),
            Some(why) => Err(Error::Missing {
                name: self.name.clone(),
                why,
                url,
                reference,
                path: dir.to_owned(),
            }),
        }
    }

    /// Clones under a lock, so that the directory appears whole or not at all.
    async fn clone_once(
        &self,
        wanted: &Wanted,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Checkout, Error> {
        let hidden = |ending| self.dir.with_file_name(format!(".{}.{ending}", self.name));
        let _lock = self.lock(&hidden("lock"), progress, cancel).await?;
        if let Some(checkout) = Checkout::if_present(&wanted.dir) {
            return Ok(checkout);
        }
        let partial = hidden("partial");
        files::fresh_dir(&partial)?;
        let name = format!("clone {}", self.name);
        let activity = progress.start(&name);
        let fetched = with_heartbeat(&name, progress, wanted.fetch(&partial, cancel)).await;
        activity.finish(fetched.is_ok(), &wanted.reference);
        if let Err(error) = fetched {
            files::remove(&partial)?;
            return Err(error);
        }
        fs::rename(&partial, &wanted.dir).at("create", &wanted.dir)?;
        Checkout::open(&wanted.dir)
    }

    async fn lock(
        &self,
        path: &Path,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Lock, Error> {
        let mut told = false;
        loop {
            if let Some(lock) = Lock::try_take(path, LockMode::Exclusive)? {
                return Ok(lock);
            }
            if !std::mem::replace(&mut told, true) {
                progress.note(format!(
                    "waiting for another process to clone {}",
                    self.name
                ));
            }
            let pause = tokio::time::sleep(LOCK_POLL);
            cancel
                .run_until_cancelled(pause)
                .await
                .ok_or(Error::Cancelled)?;
        }
    }
}

/// A clone to make.
struct Wanted {
    url: String,
    reference: String,
    dir: PathBuf,
}

impl Wanted {
    /// Fills an empty directory with the one commit, and no history.
    async fn fetch(&self, empty: &Path, cancel: &CancellationToken) -> Result<(), Error> {
        let git = Git::at(empty).cancelled_by(cancel).in_own_group();
        let git = FETCH_SETTINGS.into_iter().fold(git, Git::setting);
        let Self { url, reference, .. } = self;
        for step in [
            &["init", "--quiet", "--template="][..],
            &["fetch", "--quiet", "--depth=1", "--", url, reference],
            &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
        ] {
            git.run(step).await.map_err(|error| match error {
                git::Error::NoGit(source) => Error::NoGit(source),
                git::Error::Cancelled => Error::Cancelled,
                git::Error::Failed { reason, .. } => Error::Fetch {
                    url: url.clone(),
                    reference: reference.clone(),
                    reason,
                    path: self.dir.clone(),
                },
            })?;
        }
        Ok(())
    }
}

async fn with_heartbeat<T>(name: &str, progress: &Progress, work: impl Future<Output = T>) -> T {
    let (started, mut work) = (Instant::now(), std::pin::pin!(work));
    loop {
        if let Ok(result) = tokio::time::timeout(HEARTBEAT, &mut work).await {
            return result;
        }
        let (activity, elapsed) = (name.to_owned(), started.elapsed());
        progress.emit(Event::Heartbeat { activity, elapsed });
    }
}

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
    #[diagnostic(help("give one such as develop, v1.1.0 or 1.1"))]
    BadReference(String),
    #[error("cannot run git")]
    #[diagnostic(help("install git, or name a checkout of your own"))]
    NoGit(#[source] io::Error),
    #[error("interrupted")]
    Cancelled,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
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

    /// That one, and those of other versions beside it.
    pub fn all_cached(self, cache: &Cache) -> Vec<Checkout> {
        let entries = fs::read_dir(cache.join("upstream")).into_iter().flatten();
        let is_ours = |entry: &fs::DirEntry| {
            entry.file_name().to_string_lossy().split('@').next() == Some(self.name())
        };
        let dirs = entries.flatten().filter(is_ours);
        (dirs.filter_map(|entry| Checkout::if_present(&entry.path()))).collect()
    }

    /// Whether [`Self::obtain`] needs no network for that version.
    pub fn is_at_hand(self, cache: &Cache, reference: Option<&str>) -> bool {
        let cached = self.cached(cache);
        let Some(reference) = reference.filter(|it| is_reference(it)) else {
            return cached.is_some();
        };
        cached.is_some_and(|it| it.resolve(reference).is_some())
            || Checkout::if_present(&self.place(cache, reference)).is_some()
    }

    /// Where the checkout of a version is looked for.
    pub fn place(self, cache: &Cache, reference: &str) -> PathBuf {
        let origin = self.origin(cache);
        if reference == origin.pin && self.cached(cache).is_none() {
            return origin.dir;
        }
        origin.other_version(None, reference).dir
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
#[derive(Clone)]
pub struct Origin {
    name: String,
    url: String,
    /// The version that is cloned.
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
            forbidden: files::offline().then_some("SPACK_AGENT_OFFLINE forbids cloning it"),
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
        tracing::debug!(name = self.name, reference, ?cached, "looked in the cache");
        let wanted = match (cached, reference) {
            (Some(cached), None) => {
                if cached.commit.is_some() && !cached.is_at(&self.pin) {
                    let (path, pin) = (cached.path.display(), &self.pin);
                    progress.warn(format!(
                        "{path} is not at the tested version, {pin}; remove it to get that one"
                    ));
                }
                return Ok(cached);
            }
            (Some(cached), Some(reference)) if cached.is_at(reference) => return Ok(cached),
            (cached, Some(reference)) if cached.is_some() || reference != self.pin => {
                &self.other_version(cached, reference)
            }
            _ => self,
        };
        wanted.clone_once(progress, cancel).await
    }

    /// The origin of another version, kept beside the cached checkout since that may be in use.
    fn other_version(&self, cached: Option<Checkout>, reference: &str) -> Self {
        let mut other = self.clone();
        // No reference holds a `~`, so no two share a directory.
        let name = format!("{}@{}", self.name, reference.replace('/', "~"));
        other.dir.set_file_name(name);
        reference.clone_into(&mut other.pin);
        if let Some(cached) = cached
            && let Some(commit) = cached.resolve(reference)
        {
            other.url = cached.path.to_string_lossy().into_owned();
            (other.pin, other.forbidden) = (commit, None);
        }
        other
    }

    /// Clones under a lock, so that the directory appears whole or not at all.
    async fn clone_once(
        &self,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Checkout, Error> {
        let Self { name, dir, .. } = self;
        if let Some(checkout) = Checkout::if_present(dir) {
            return Ok(checkout);
        } else if let Some(why) = self.forbidden {
            return Err(Error::Missing {
                name: name.clone(),
                why,
                url: self.url.clone(),
                reference: self.pin.clone(),
                path: dir.clone(),
            });
        }
        let [lock, partial] =
            ["lock", "partial"].map(|it| dir.with_file_name(format!(".{name}.{it}")));
        let waiting = || progress.note(format!("waiting for another process to clone {name}"));
        let lock = Lock::wait(&lock, LockMode::Exclusive, cancel, waiting).await?;
        let _lock = lock.ok_or(Error::Cancelled)?;
        if let Some(checkout) = Checkout::if_present(dir) {
            return Ok(checkout);
        }
        files::fresh_dir(&partial)?;
        let name = format!("clone {name}");
        let activity = progress.start(&name);
        let fetched = with_heartbeat(&name, progress, self.fetch(&partial, cancel)).await;
        activity.finish(fetched.is_ok(), &self.pin);
        if let Err(error) = fetched {
            files::remove(&partial)?;
            return Err(error);
        }
        fs::rename(&partial, dir).at("create", dir)?;
        Checkout::open(dir)
    }

    /// Fills an empty directory with the one commit, and no history.
    async fn fetch(&self, empty: &Path, cancel: &CancellationToken) -> Result<(), Error> {
        let git = Git::at(empty).cancelled_by(cancel).in_own_group();
        let git = FETCH_SETTINGS.into_iter().fold(git, Git::setting);
        for step in [
            &["init", "--quiet", "--template="][..],
            &["fetch", "--quiet", "--depth=1", "--", &self.url, &self.pin],
            &["checkout", "--quiet", "--detach", "FETCH_HEAD"],
        ] {
            git.run(step).await.map_err(|error| match error {
                git::Error::NoGit(source) => Error::NoGit(source),
                git::Error::Cancelled => Error::Cancelled,
                git::Error::Failed { reason, .. } => Error::Fetch {
                    url: self.url.clone(),
                    reference: self.pin.clone(),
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

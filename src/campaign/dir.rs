//! Where a campaign's files are, and how campaigns are found in the cache.
//!
//! ```text
//! campaigns/KIND-KEY/campaign.json      its `Head`
//!   packages/NAME/package.json          a `Member`
//!   packages/NAME/change.diff           its change, verified or not
//!   packages/NAME/pull-request.json     the title and the description of a verified change
//!   packages/NAME/session/              its repair session
//!   broken/  tokens/                    the nodes that failed, and what agents have used
//! ```

use std::path::{Path, PathBuf};
use std::{fs, process};

use serde::{Deserialize, Serialize};

use super::record::{Head, Kind, Member, State};
use super::{Error, Result};
use crate::files::{self, Cache, Digest, HeldDir, RunDir, paths};
use crate::repair::session;
use crate::runner::broker::Allowance;
use crate::text;

const LOCK: &str = "campaign.lock";

/// A campaign's directory, which need not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dir(PathBuf);

/// A campaign as its files are now.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub head: Head,
    /// In the head's order.
    #[serde(rename = "results")]
    pub members: Vec<Member>,
}

impl Dir {
    pub fn root(cache: &Cache) -> PathBuf {
        cache.join("campaigns")
    }

    /// The directory of the campaign that `key` identifies.
    pub fn of(cache: &Cache, kind: Kind, key: Digest) -> Self {
        let path = Self::root(cache).join(format!("{kind}-{}", key.short()));
        Self(paths::resolve_or_keep(&path))
    }

    /// Every campaign in the cache, the latest to start or end first.
    pub fn all(cache: &Cache) -> Vec<Self> {
        let entries = fs::read_dir(Self::root(cache)).into_iter().flatten();
        let mut dirs: Vec<_> = entries.flatten().map(|it| Self(it.path())).collect();
        let written = |dir: &Self| dir.head_file().metadata().and_then(|it| it.modified()).ok();
        dirs.retain(|dir| written(dir).is_some());
        dirs.sort_by_cached_key(|dir| std::cmp::Reverse(written(dir)));
        dirs
    }

    /// Those that have come to their end, the latest first.
    pub fn finished(cache: &Cache) -> Vec<PathBuf> {
        let has_finished = |dir: &Self| {
            !dir.is_live() && (dir.head()).is_ok_and(|head| head.is_some_and(|it| !it.is_midway()))
        };
        let dirs = Self::all(cache).into_iter().filter(has_finished);
        dirs.map(|dir| dir.0).collect()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Its name, such as `update-3f9c1a2b4d5e`.
    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().display().to_string()
    }

    pub fn head_file(&self) -> PathBuf {
        self.0.join("campaign.json")
    }

    pub(super) fn members_dir(&self) -> PathBuf {
        self.0.join("packages")
    }

    pub(super) fn member_dir(&self, package: &str) -> PathBuf {
        self.members_dir().join(package)
    }

    pub fn member_file(&self, package: &str) -> PathBuf {
        self.member_dir(package).join("package.json")
    }

    /// The file of a package's change. There is none if nothing was changed.
    pub fn diff_file(&self, package: &str) -> PathBuf {
        self.member_dir(package).join("change.diff")
    }

    pub(super) fn write_up_file(&self, package: &str) -> PathBuf {
        self.member_dir(package).join("pull-request.json")
    }

    pub fn session(&self, package: &str) -> session::Dir {
        session::Dir::new(&self.member_dir(package).join("session"))
    }

    pub(super) fn broken_nodes(&self) -> PathBuf {
        self.0.join("broken")
    }

    pub(super) fn tokens(&self) -> PathBuf {
        self.0.join("tokens")
    }

    /// The tokens that count against its budget. They are counted only if it has one.
    pub fn tokens_spent(&self) -> u64 {
        Allowance::used_in(&self.tokens())
    }

    /// Whether a command is working on it.
    pub fn is_live(&self) -> bool {
        RunDir::at(&self.0, LOCK).is_held()
    }

    /// Takes the lock, so that this process alone works on it.
    pub fn hold(&self) -> Result<HeldDir> {
        let dir = RunDir::at(&self.0, LOCK);
        let mut held = dir.hold()?.ok_or_else(|| Error::Busy {
            holder: text::plain(dir.signature().as_deref().unwrap_or("another process")),
        })?;
        let host = nix::unistd::gethostname().unwrap_or_default();
        held.sign(&format!("process {} on {}", process::id(), host.display()))?;
        Ok(held)
    }

    pub fn head(&self) -> files::Result<Option<Head>> {
        files::load(&self.head_file())
    }

    /// One package. Unless the campaign [is live](Self::is_live), a running one has been killed.
    pub fn member(&self, package: &str) -> files::Result<Option<Member>> {
        files::load(&self.member_file(package))
    }

    /// The head and every package. It takes no lock.
    pub fn read(&self) -> files::Result<Option<Record>> {
        let is_live = self.is_live();
        let Some(head) = self.head()? else {
            return Ok(None);
        };
        let mut members = Vec::new();
        for package in &head.packages {
            members.extend(self.member(package)?);
        }
        for member in members.iter_mut().filter(|_| !is_live) {
            if member.state == State::Running {
                member.state = State::Waiting;
            }
        }
        Ok(Some(Record { head, members }))
    }

    pub(super) fn save(&self, member: &Member) -> files::Result<()> {
        files::save(&self.member_file(&member.package), member)
    }
}

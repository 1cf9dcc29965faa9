//! The private checkouts in which packages are worked on.
//!
//! Spack indexes every recipe at each new path. So a clone has only as many checkouts as packages
//! have ever run at once, and they serve one package after another, and one campaign after another.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Result;
use super::dir::Dir;
use crate::config::Workspace;
use crate::files::{self, Cache, Lock, LockMode, RunDir, Versioned, paths};
use crate::git::{Git, private};
use crate::spack::{Project, Repository};

const LOCK: &str = "lock";
const OCCUPANT: &str = "occupant.json";
const FILES: &str = "files";

/// The checkouts of one clone.
pub struct Checkouts {
    root: PathBuf,
    clone: Git,
    original: private::Original,
    packages: PathBuf,
    repository: Repository,
    host_spack: Option<PathBuf>,
}

/// A checkout that this process alone uses, until the value is dropped.
pub struct Checkout<'a> {
    all: &'a Checkouts,
    dir: PathBuf,
    _lock: Lock,
}

/// The package whose edits a checkout has.
#[derive(Serialize, Deserialize)]
pub struct Occupant {
    pub campaign: Dir,
    pub package: String,
    pub commit: String,
}

impl Versioned for Occupant {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Occupant {
    fn of(dir: &Path) -> Option<Self> {
        files::load(&dir.join(OCCUPANT)).ok().flatten()
    }

    /// Whether its session was cut short, and can go on only here.
    fn will_return(&self) -> bool {
        let member = self.campaign.member(&self.package).ok().flatten();
        member.is_some_and(|it| it.state.is_open())
            && self.campaign.session(&self.package).session_file().exists()
    }
}

impl Checkouts {
    pub fn root(cache: &Cache) -> PathBuf {
        Dir::root(cache).join("checkouts")
    }

    /// The directories of the checkouts that nobody is using, or will come back to.
    pub fn idle(cache: &Cache) -> Vec<PathBuf> {
        let clones = std::fs::read_dir(Self::root(cache)).into_iter().flatten();
        let dirs = (clones.flatten()).flat_map(|it| RunDir::ended_in(&it.path(), LOCK));
        let is_awaited = |dir: &PathBuf| Occupant::of(dir).is_some_and(|it| it.will_return());
        dirs.filter(|dir| !is_awaited(dir)).collect()
    }

    pub(super) fn of(cache: &Cache, clone: &Git, project: &Project) -> Self {
        let packages = project.packages.path.clone();
        let original = private::Original::of(&clone.dir, &packages);
        Self {
            root: paths::resolve_or_keep(&Self::root(cache).join(original.key())),
            clone: clone.clone(),
            original,
            repository: project.repository.clone(),
            host_spack: project.host_spack.clone(),
            packages,
        }
    }

    /// The checkout in which a `package` of the `campaign` was cut short, or else a free one. One
    /// that another campaign's package was cut short in is taken last, and that package starts over.
    pub(super) fn take(&self, campaign: &Dir, package: Option<&str>) -> Result<Checkout<'_>> {
        let dir = |number: usize| self.root.join(number.to_string());
        let mut known: Vec<_> = (1..usize::MAX)
            .map(dir)
            .take_while(|it| it.exists())
            .collect();
        let new = (known.len() + 1..).map(dir);
        let rank = |dir: &PathBuf| match Occupant::of(dir).filter(Occupant::will_return) {
            None => Some(1),
            Some(it) if it.campaign.path() != campaign.path() => Some(2),
            Some(it) => (Some(&*it.package) == package).then_some(0),
        };
        known.retain(|dir| rank(dir).is_some());
        known.sort_by_cached_key(rank);
        for dir in known.into_iter().chain(new) {
            if let Some(lock) = Lock::try_take(&dir.join(LOCK), LockMode::Exclusive)? {
                tracing::debug!(dir = %dir.display(), package, "took a checkout");
                return Ok(Checkout {
                    all: self,
                    dir,
                    _lock: lock,
                });
            }
        }
        unreachable!("there is no end to the new ones")
    }
}

impl Checkout<'_> {
    /// Where this checkout has what the user has at `path`.
    fn twin_of(&self, path: &Path) -> PathBuf {
        self.all.original.place_in(&self.dir.join(FILES), path)
    }

    /// Whether it is as this occupant left it.
    pub fn has(&self, occupant: &Occupant) -> bool {
        Occupant::of(&self.dir).is_some_and(|it| {
            it.campaign.path() == occupant.campaign.path()
                && (&it.package, &it.commit) == (&occupant.package, &occupant.commit)
        })
    }

    /// Makes it hold `commit`, and nobody's edits.
    pub async fn reset(&self, commit: &str) -> Result<()> {
        files::remove(&self.dir.join(OCCUPANT))?;
        let clone = &self.all.clone;
        private::check_out(clone, commit, &self.twin_of(&clone.dir))
            .await
            .map(drop)?;
        Ok(())
    }

    pub fn give_to(&self, occupant: &Occupant) -> Result<()> {
        Ok(files::save(&self.dir.join(OCCUPANT), occupant)?)
    }

    /// Its recipes, in the place of the user's. It names no source and no recipe.
    pub fn workspace(&self) -> Workspace {
        let all = self.all;
        Workspace {
            source: PathBuf::new(),
            packages: self.twin_of(&all.packages),
            repository: Repository {
                root: self.twin_of(&all.repository.root),
                ..all.repository.clone()
            },
            recipe: PathBuf::new(),
            host_spack: all.host_spack.clone(),
        }
    }

    /// Git at its top. It runs none of the user's filters, and writes objects to the user's clone.
    pub fn git(&self) -> Result<Git> {
        let clone = &self.all.clone;
        let objects = private::git_path(clone, "objects")?;
        let sharing = clone.text(&["config", "--default=umask", "core.sharedRepository"])?;
        let git = clone.clone().moved_to(&self.twin_of(&clone.dir));
        let git = git.setting(format!("core.sharedRepository={sharing}"));
        Ok(git.env("GIT_OBJECT_DIRECTORY", objects))
    }
}

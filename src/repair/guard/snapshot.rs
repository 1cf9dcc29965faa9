//! A copy of the directories that a planner may write, to compare them with and to go back to.
//!
//! Contents are stored by digest, and the list that names them is written last. So a snapshot is
//! either whole or absent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::changes::{Change, MAX_FILE_BYTES, MAX_FILES, Refusal};
use crate::files::paths::resolve_or_keep;
use crate::files::tree::STATE_DIR;
use crate::files::{self, At, Digest, Error, Result, Versioned, if_exists, untrusted};

/// What running Python or Ruff leaves behind. It is no edit, and is never kept.
pub const CACHES: [&str; 2] = ["__pycache__", ".ruff_cache"];

const LIST: &str = "snapshot.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(skip)]
    at: PathBuf,
    #[serde(rename = "folders")]
    dirs: Vec<Dir>,
    /// The directories once the rules had written a recipe that this snapshot lacks.
    #[serde(skip)]
    pub draft: Option<Box<Self>>,
}

impl Versioned for Snapshot {
    const VERSION: u64 = 1;
}

#[derive(Debug, Serialize, Deserialize)]
struct Dir {
    path: PathBuf,
    /// `path` without the links that the user had. A link found later is the planner's.
    real: PathBuf,
    /// By real path, so a directory comes before what it holds. Empty if the directory did not
    /// exist.
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    #[serde(rename = "folder")]
    Dir {
        mode: u32,
    },
    File {
        mode: u32,
        size: u64,
        digest: Digest,
    },
    Link {
        target: PathBuf,
    },
    Special,
}

/// What is on disk now. A path that cannot be read has no metadata.
type Listing = BTreeMap<PathBuf, Option<Metadata>>;

impl Snapshot {
    /// Copies `dirs` into the directory `at`, replacing any snapshot that is there.
    pub fn take(dirs: &[PathBuf], at: &Path) -> Result<Self> {
        files::remove(&at.join(LIST))?;
        files::fresh_dir(&at.join("contents"))?;
        let mut snapshot = Self {
            at: resolve_or_keep(at),
            dirs: Vec::new(),
            draft: None,
        };
        snapshot.extend(dirs)?;
        Ok(snapshot)
    }

    pub fn open(at: &Path) -> Result<Option<Self>> {
        let stored = files::load::<Self>(&at.join(LIST))?;
        let at = resolve_or_keep(at);
        Ok(stored.map(|stored| Self { at, ..stored }))
    }

    /// Adds those of `dirs` that the snapshot lacks, as they are now.
    pub fn extend(&mut self, dirs: &[PathBuf]) -> Result<()> {
        for path in dirs {
            if self.covers(path) {
                continue;
            }
            let real = resolve_or_keep(path);
            let mut entries = BTreeMap::new();
            for path in self.list(&real)?.0.into_keys() {
                let entry = self.keep(&path)?;
                entries.insert(path, entry);
            }
            self.dirs.push(Dir {
                path: path.clone(),
                real,
                entries,
            });
        }
        files::save(&self.at.join(LIST), self)
    }

    /// Puts the directories back as they were. It can be repeated after a crash.
    ///
    /// A restored file gets a new modification time, so that Spack indexes it again.
    pub fn restore(&self) -> Result<()> {
        self.remove_caches()?;
        for dir in &self.dirs {
            for (path, entry) in &dir.entries {
                self.put_back(path, entry)?;
            }
            for path in self.list(&dir.real)?.0.keys() {
                // Whatever lay below a removed path has gone with it.
                let has_parent = path.parent().is_some_and(|p| dir.entries.contains_key(p));
                if !dir.entries.contains_key(path) && (has_parent || *path == dir.real) {
                    files::remove(path)?;
                }
            }
            for (path, entry) in dir.entries.iter().rev() {
                if let Entry::Dir { mode } = entry {
                    set_mode(path, *mode)?;
                }
            }
        }
        Ok(())
    }

    /// Whether the directories differ from the snapshot now.
    pub fn differs(&self) -> Result<bool> {
        Ok(!self.compare()?.is_empty())
    }

    #[must_use]
    pub fn with_draft(self, draft: Option<Self>) -> Self {
        let draft = draft.map(Box::new);
        Self { draft, ..self }
    }

    pub fn dirs(&self) -> impl Iterator<Item = &PathBuf> {
        self.dirs.iter().map(|dir| &dir.path)
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.dirs.iter().any(|f| path.starts_with(&f.path))
    }

    /// What a regular file held.
    pub(super) fn content(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.stored(self.dirs.iter().find_map(|dir| {
            let relative = path.strip_prefix(&dir.path).ok()?;
            dir.entries.get(&dir.real.join(relative))
        }))
    }

    pub(super) fn remove_caches(&self) -> Result<()> {
        for dir in &self.dirs {
            for cache in self.list(&dir.real)?.1 {
                // A directory that the planner made read-only must not stand in the way of its
                // undoing.
                let parent = cache.parent().unwrap_or(&dir.real);
                let mode = mode_of(&fs::symlink_metadata(parent).at("read", parent)?);
                set_mode(parent, mode | 0o700)?;
                files::remove(&cache)?;
                set_mode(parent, mode)?;
            }
        }
        Ok(())
    }

    pub(super) fn compare(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for dir in &self.dirs {
            let (now, _) = self.list(&dir.real)?;
            let paths: BTreeSet<_> = dir.entries.keys().chain(now.keys()).collect();
            for path in paths {
                if changes.len() > MAX_FILES {
                    break;
                }
                changes.extend(self.change(dir, path, &now)?);
            }
        }
        Ok(changes)
    }

    fn change(&self, dir: &Dir, real: &Path, now: &Listing) -> Result<Option<Change>> {
        let entry = dir.entries.get(real);
        let metadata = now.get(real).and_then(Option::as_ref);
        let relative = real.strip_prefix(&dir.real).unwrap_or(real);
        let is_unchanged = entry.zip(metadata).is_some_and(|(e, m)| e.matches(real, m));
        if is_unchanged {
            return Ok(None);
        }
        let mut refusal = now
            .get(real)
            .and_then(|now| Refusal::of(real, now.as_ref()));
        let only_dirs = entry.is_none_or(|entry| matches!(entry, Entry::Dir { .. }))
            && metadata.is_none_or(Metadata::is_dir);
        if only_dirs && refusal.is_none() {
            return Ok(None);
        }
        let mut after = None;
        if refusal.is_none() && metadata.is_some_and(Metadata::is_file) {
            after = read(real, MAX_FILE_BYTES);
            refusal = after.is_none().then_some(Refusal::Unreadable);
        }
        let path: PathBuf = dir.path.iter().chain(relative).collect();
        let name = dir.path.parent().and_then(|p| path.strip_prefix(p).ok());
        let name = name.unwrap_or(&path).to_string_lossy();
        Ok(Some(Change {
            name: name.replace(char::is_control, "?"),
            before: self.stored(entry)?,
            after,
            refusal,
            path,
        }))
    }

    /// Everything at or below `root`, and apart from it the caches. No link is followed.
    fn list(&self, root: &Path) -> Result<(Listing, Vec<PathBuf>)> {
        if root
            .parent()
            .is_some_and(|above| resolve_or_keep(above) != above)
        {
            return Err(Error::Refused {
                path: root.to_owned(),
                reason: "a directory above it has become a symbolic link".into(),
            });
        }
        let (mut listing, mut caches) = (Listing::new(), Vec::new());
        let Some(top) = if_exists(fs::symlink_metadata(root)).at("read", root)? else {
            return Ok((listing, caches));
        };
        let is_dir = top.is_dir();
        listing.insert(root.to_owned(), Some(top));
        if !is_dir {
            return Ok((listing, caches));
        }
        let walk = WalkDir::new(root).min_depth(1).into_iter();
        for entry in walk.filter_entry(|entry| {
            let is_cache = CACHES.iter().any(|cache| entry.file_name() == *cache);
            caches.extend(is_cache.then(|| entry.path().to_owned()));
            let is_ours = entry.file_name() == STATE_DIR && self.at.starts_with(entry.path());
            !is_cache && !is_ours
        }) {
            match entry {
                Ok(entry) => {
                    let metadata = fs::symlink_metadata(entry.path()).ok();
                    listing.insert(entry.path().to_owned(), metadata)
                }
                Err(error) => listing.insert(error.path().unwrap_or(root).to_owned(), None),
            };
        }
        Ok((listing, caches))
    }

    fn keep(&self, path: &Path) -> Result<Entry> {
        let metadata = fs::symlink_metadata(path).at("read", path)?;
        let mode = mode_of(&metadata);
        Ok(if metadata.is_dir() {
            // What cannot be listed now could not be put back.
            fs::read_dir(path).at("list", path)?;
            Entry::Dir { mode }
        } else if metadata.is_symlink() {
            let target = fs::read_link(path).at("read", path)?;
            Entry::Link { target }
        } else if metadata.is_file() {
            let bytes = fs::read(path).at("read", path)?;
            let (size, digest) = (bytes.len() as u64, Digest::of([&bytes]));
            files::write(&self.content_path(digest), bytes)?;
            Entry::File { mode, size, digest }
        } else {
            Entry::Special
        })
    }

    fn content_path(&self, digest: Digest) -> PathBuf {
        self.at.join("contents").join(digest.to_string())
    }

    fn stored(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>> {
        let Some(Entry::File { size, digest, .. }) = entry else {
            return Ok(None);
        };
        let path = self.content_path(*digest);
        match read(&path, *size) {
            Some(bytes) if Digest::of([&bytes]) == *digest => Ok(Some(bytes)),
            _ => Err(Error::Damaged {
                path,
                reason: "it is not the copy that the snapshot made".into(),
            }),
        }
    }

    /// Restores one entry, whose parent is a real and writable directory by now.
    fn put_back(&self, path: &Path, entry: &Entry) -> Result<()> {
        let now = if_exists(fs::symlink_metadata(path)).at("read", path)?;
        let is_dir = now.as_ref().is_some_and(Metadata::is_dir);
        match entry {
            Entry::Dir { mode } => {
                if !is_dir {
                    files::remove(path)?;
                    files::create_dir(path)?;
                }
                set_mode(path, mode | 0o700)
            }
            _ if now.is_some_and(|now| entry.matches(path, &now)) => Ok(()),
            Entry::File { mode, .. } => {
                let bytes = self.stored(Some(entry))?.unwrap_or_default();
                if is_dir {
                    files::remove(path)?;
                }
                // A rename replaces a link or a pipe without touching what is behind it.
                files::write_with(path, |file| {
                    file.write_all(&bytes)?;
                    file.set_permissions(Permissions::from_mode(*mode))
                })
            }
            Entry::Link { target } => {
                files::remove(path)?;
                symlink(target, path).at("restore", path)
            }
            // A pipe or a socket has no content to put back.
            Entry::Special => files::remove(path),
        }
    }
}

impl Entry {
    fn matches(&self, path: &Path, now: &Metadata) -> bool {
        match self {
            Self::Dir { mode } => now.is_dir() && mode_of(now) == *mode,
            Self::File { mode, size, digest } => {
                now.is_file()
                    && (mode_of(now), now.len()) == (*mode, *size)
                    && read(path, *size).is_some_and(|bytes| Digest::of([bytes]) == *digest)
            }
            Self::Link { target } => fs::read_link(path).is_ok_and(|now| now == *target),
            Self::Special => !(now.is_dir() || now.is_file() || now.is_symlink()),
        }
    }
}

fn read(path: &Path, limit: u64) -> Option<Vec<u8>> {
    untrusted::read(path.parent()?, path.file_name()?, limit).ok()?
}

fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// Sets a mode unless it is right already, since only the owner may set one.
fn set_mode(path: &Path, mode: u32) -> Result<()> {
    if mode_of(&fs::symlink_metadata(path).at("read", path)?) == mode {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode)).at("set the mode of", path)
}

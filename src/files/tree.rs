//! Whole directories: their digest, a cheap way to notice changes, and copies. No link is followed.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use super::{At, Digest, Result, background, create_dir, if_exists};

/// The session directory, which is never part of a tree that it happens to lie in.
pub const STATE_DIR: &str = ".spack-agent";

/// What people's tools keep beside a source or a recipe, and no build reads as an input.
pub const BYPRODUCTS: &[&str] = &[STATE_DIR, ".git", "__pycache__", ".ruff_cache"];

/// Each entry at or below `root` whose name is not in `skip`, in a fixed order.
///
/// Paths are relative to `root`. A missing `root` has no entries. A file that this process's output
/// is redirected to is passed over, since it never stops changing.
pub fn entries(root: &Path, skip: &[&str]) -> Result<Vec<(PathBuf, Metadata)>> {
    if if_exists(fs::metadata(root)).at("read", root)?.is_none() {
        return Ok(Vec::new());
    }
    let output: Vec<_> = outputs().collect();
    let is_output = |path: &Path| output.iter().any(|file| file == path);
    WalkDir::new(root)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| {
            let is_skipped = skip.iter().any(|name| entry.file_name() == *name);
            entry.depth() == 0 || !(is_skipped || is_output(entry.path()))
        })
        .map(|entry| {
            background::check().at("list", root)?;
            let entry = entry.at("list", root)?;
            let metadata = if entry.depth() == 0 {
                fs::metadata(root).at("read", root)?
            } else {
                fs::symlink_metadata(entry.path()).at("read", entry.path())?
            };
            let relative = entry.path().strip_prefix(root).unwrap_or(entry.path());
            Ok((relative.to_owned(), metadata))
        })
        .collect()
}

/// Where this process's standard output and error go.
pub fn outputs() -> impl Iterator<Item = PathBuf> {
    let descriptors = ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter();
    descriptors.filter_map(|fd| fs::read_link(fd).ok())
}

/// `root.join(relative)`, without the trailing slash that an empty `relative` would add.
fn below(root: &Path, relative: &Path) -> PathBuf {
    root.components().chain(relative.components()).collect()
}

/// Digests the names, contents, link targets and executable bits in a directory, or of one file.
pub fn digest(root: &Path, skip: &[&str]) -> Result<Digest> {
    let mut parts = Vec::new();
    for (relative, metadata) in entries(root, skip)? {
        let path = below(root, &relative);
        let content = if metadata.is_file() {
            let executable = metadata.mode() & 0o100 != 0;
            let kind: &[u8] = if executable { b"program" } else { b"file" };
            Digest::of([kind, Digest::of_file(&path)?.as_ref()])
        } else if metadata.is_symlink() {
            let target = fs::read_link(&path).at("read", &path)?;
            Digest::of([b"link", target.as_os_str().as_bytes()])
        } else {
            Digest::of([if metadata.is_dir() { "folder" } else { "other" }])
        };
        parts.push(Digest::of([
            relative.as_os_str().as_bytes(),
            content.as_ref(),
        ]));
    }
    Ok(Digest::of(parts))
}

/// The bytes in a directory's files, as far as they can be listed.
pub fn size(root: &Path) -> u64 {
    let entries = WalkDir::new(root).into_iter().flatten();
    let entries = entries.take_while(|_| background::check().is_ok());
    let found = entries.filter_map(|entry| fs::symlink_metadata(entry.path()).ok());
    found.filter(Metadata::is_file).map(|file| file.len()).sum()
}

/// Copies a directory's files and links to `to`, keeping modes and modification times.
pub fn copy(from: &Path, to: &Path, skip: &[&str]) -> Result<()> {
    for (relative, metadata) in entries(from, skip)? {
        let (source, target) = (below(from, &relative), below(to, &relative));
        if metadata.is_dir() {
            create_dir(&target)?;
        } else if metadata.is_symlink() {
            symlink(fs::read_link(&source).at("read", &source)?, &target).at("write", &target)?;
        } else if metadata.is_file() {
            copy_file(&source, &target)?;
            // Make and Spack's index both compare these times.
            let modified = metadata.modified().at("read", &source)?;
            File::open(&target)
                .and_then(|file| file.set_modified(modified))
                .at("write", &target)?;
        }
    }
    Ok(())
}

/// Copies a file and its mode. Unlike `fs::copy`, it can be cancelled in the middle of a large one.
pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let source = File::open(from).at("copy", from)?;
    let copied = File::create(to).and_then(|mut target| {
        target.set_permissions(source.metadata()?.permissions())?;
        while io::copy(&mut (&source).take(16 << 20), &mut target)? > 0 {
            background::check()?;
        }
        Ok(())
    });
    copied.at("copy", from)
}

/// When a file last changed, its inode and its length.
pub type Stamp = (SystemTime, u64, u64);

/// The stamp of one file or directory. `None` if it is not there.
pub fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().as_ref().map(stamp_of)
}

fn stamp_of(metadata: &Metadata) -> Stamp {
    (changed_at(metadata), metadata.ino(), metadata.len())
}

/// When each file in some trees last changed. Unlike a digest, this also shows an undone edit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamps(BTreeMap<PathBuf, Stamp>);

impl Stamps {
    pub fn take<P: AsRef<Path>>(roots: impl IntoIterator<Item = P>, skip: &[&str]) -> Result<Self> {
        let mut stamps = BTreeMap::new();
        for root in roots {
            for (relative, metadata) in entries(root.as_ref(), skip)? {
                if !metadata.is_dir() {
                    stamps.insert(below(root.as_ref(), &relative), stamp_of(&metadata));
                }
            }
        }
        Ok(Self(stamps))
    }

    /// The files that were added, removed or written between `self` and `later`.
    pub fn changes<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a Path> {
        let written = |(path, stamp): &(&PathBuf, &_)| self.0.get(*path) != Some(*stamp);
        let removed = |path: &&PathBuf| !later.0.contains_key(*path);
        let written = later.0.iter().filter(written).map(|(path, _)| path);
        written
            .chain(self.0.keys().filter(removed))
            .map(PathBuf::as_path)
    }

    /// A digest that a later process gets too, unless a file has been added, removed or written.
    pub fn digest(&self) -> Digest {
        Digest::of(self.0.iter().map(|(path, (changed, inode, length))| {
            let age = changed.duration_since(SystemTime::UNIX_EPOCH);
            let stamp = format!("{} {inode} {length}", age.unwrap_or_default().as_nanos());
            Digest::of([path.as_os_str().as_bytes(), stamp.as_bytes()])
        }))
    }

    /// A file that changed after `start`. Times in the future come from a file server's clock.
    pub fn changed_since(&self, start: SystemTime) -> Option<&Path> {
        let window = start..=SystemTime::now();
        let mut files = self.0.iter();
        let (path, _) = files.find(|(_, (changed, ..))| window.contains(changed))?;
        Some(path)
    }
}

fn changed_at(metadata: &Metadata) -> SystemTime {
    let seconds = u64::try_from(metadata.ctime()).unwrap_or(0);
    let nanoseconds = u32::try_from(metadata.ctime_nsec()).unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::files;

    fn sample() -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("src/main.c"), "int main;").unwrap();
        symlink("src/main.c", dir.path().join("link")).unwrap();
        dir
    }

    #[test]
    fn every_kind_of_edit_changes_the_digest() {
        let edits: [fn(&Path); 5] = [
            |root| fs::write(root.join("src/main.c"), "int mian;").unwrap(),
            |root| fs::rename(root.join("src"), root.join("lib")).unwrap(),
            |root| fs::write(root.join("empty"), "").unwrap(),
            |root| fs::remove_file(root.join("link")).unwrap(),
            |root| {
                let mode = fs::Permissions::from_mode(0o755);
                fs::set_permissions(root.join("src/main.c"), mode).unwrap();
            },
        ];
        for edit in edits {
            let dir = sample();
            let before = digest(dir.path(), BYPRODUCTS).unwrap();
            edit(dir.path());
            assert_ne!(digest(dir.path(), BYPRODUCTS).unwrap(), before);
        }
    }

    #[test]
    fn a_copy_without_byproducts_has_the_same_digest() {
        let (dir, other) = (sample(), tempfile::tempdir().unwrap());
        files::write(&dir.path().join(".spack-agent/session.json"), "{}").unwrap();
        copy(dir.path(), other.path(), BYPRODUCTS).unwrap();
        assert_eq!(
            digest(dir.path(), BYPRODUCTS).unwrap(),
            digest(other.path(), &[]).unwrap()
        );
    }

    #[test]
    fn stamps_name_a_file_that_was_replaced_by_the_same_bytes() {
        let dir = sample();
        let file = dir.path().join("src/main.c");
        let before = Stamps::take([dir.path()], &[]).unwrap();
        files::write(&file, "int main;").unwrap();
        let after = Stamps::take([dir.path()], &[]).unwrap();
        assert_eq!(before.changes(&after).collect::<Vec<_>>(), [&file]);
    }
}

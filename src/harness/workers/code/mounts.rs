//! The files that a code worker may touch: a list of mounts, enforced as a container would.
//!
//! No symbolic link is followed, so a path stays inside the mount that its spelling names.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::files::Digest;
use crate::harness::capability::{Entry, Files};
use crate::harness::kernel::locked;
use crate::harness::tool::Failure;
use crate::runner::{Access, Backend, Mount, Source};

const LARGEST_EDITED: u64 = 4 << 20;
/// Files that are never writable, since they choose programs for the host's git to run.
const GIT_SETTINGS: [&str; 2] = [".gitattributes", ".gitmodules"];

type Result<T> = std::result::Result<T, Failure>;

pub struct Dirs {
    files: Arc<dyn Files>,
    mounts: Vec<Mount>,
    backend: Backend,
    /// What a relative path starts from.
    workdir: PathBuf,
    changes: Mutex<BTreeMap<PathBuf, Change>>,
}

/// A file's SHA-256 before and after an attempt. `None` where there was no file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Digest>,
    pub after: Option<Digest>,
}

/// A path that lies in a mount.
struct Place {
    seen: PathBuf,
    root: PathBuf,
    relative: PathBuf,
    is_writable: bool,
}

impl Dirs {
    /// The files of these mounts, spelt as a job of `backend` would see them.
    pub fn new(
        files: Arc<dyn Files>,
        mounts: Vec<Mount>,
        backend: Backend,
        workdir: PathBuf,
    ) -> Self {
        Self {
            files,
            mounts,
            backend,
            workdir,
            changes: Mutex::default(),
        }
    }

    pub fn open(&self, path: &Path) -> Result<Box<dyn Read>> {
        let Place { root, relative, .. } = self.place(path)?;
        (self.files.open(&root, &relative)?).ok_or_else(|| missing(path))
    }

    /// The whole of a file that is to be edited.
    pub fn text(&self, path: &Path) -> Result<String> {
        let Place { root, relative, .. } = self.place(path)?;
        let bytes = self.files.read(&root, &relative, LARGEST_EDITED)?;
        String::from_utf8(bytes.ok_or_else(|| missing(path))?)
            .map_err(|_| Failure::new(format!("{} is not UTF-8 text", path.display())))
    }

    /// What a directory holds, less what is hidden.
    pub fn list(&self, path: &Path) -> Result<Vec<Entry>> {
        let place = self.place(path)?;
        let mut entries = self.files.list(&place.root, &place.relative)?;
        entries.retain(|entry| self.place(&place.seen.join(&entry.name)).is_ok());
        Ok(entries)
    }

    /// The files at or below `path`, in order.
    pub fn walk(&self, path: &Path) -> Result<impl Iterator<Item = PathBuf> + use<'_>> {
        let is_dir = self.open(path).is_err() && self.list(path).map(|_| true)?;
        let mut pending = vec![(self.short(&self.place(path)?.seen), is_dir)];
        Ok(std::iter::from_fn(move || {
            loop {
                let (path, is_dir) = pending.pop()?;
                if !is_dir {
                    return Some(path);
                }
                let entries = self.list(&path).unwrap_or_default().into_iter().rev();
                pending.extend(entries.map(|it| (path.join(it.name), it.is_dir)));
            }
        }))
    }

    /// Replaces or creates a file, or with `None` removes it.
    pub fn put(&self, path: &Path, text: Option<&str>) -> Result<()> {
        let place = self.place(path)?;
        let is_setting = |name: &&str| place.seen.file_name().is_some_and(|it| it == *name);
        if !place.is_writable || GIT_SETTINGS.iter().any(is_setting) {
            let hint = format!("you may write in {}", self.listed(Self::is_writable));
            return Err(Failure::new(format!("{} is read-only", path.display())).hint(hint));
        }
        let (root, relative) = (&place.root, &place.relative);
        let before = (self.files.read(root, relative, LARGEST_EDITED)?).map(Digest::of_bytes);
        match text {
            Some(text) => self.files.write(root, relative, text.as_bytes())?,
            None if before.is_some() => self.files.remove(root, relative)?,
            None => return Err(missing(path)),
        }
        let path = self.short(&place.seen);
        let first = Change {
            path: path.clone(),
            before,
            after: None,
        };
        locked(&self.changes).entry(path).or_insert(first).after = text.map(Digest::of_bytes);
        Ok(())
    }

    /// The files that differ from what they were.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes: Vec<_> = locked(&self.changes).values().cloned().collect();
        changes.retain(|change| change.before != change.after);
        changes
    }

    fn place(&self, path: &Path) -> Result<Place> {
        let outside = || {
            let readable = self.listed(|mount| !mount.source.is_cover());
            Failure::new(format!("{} is outside your directories", path.display()))
                .hint(format!("you may read in {readable}"))
        };
        let mut seen = PathBuf::new();
        for component in self.workdir.join(path).components() {
            match component {
                Component::ParentDir => drop(seen.pop()),
                other => seen.push(other),
            }
        }
        // The innermost mount, and of equals the last.
        let around = (self.mounts.iter()).filter_map(|mount| {
            Some((mount, seen.strip_prefix(mount.path_in(self.backend)).ok()?))
        });
        let innermost = around.rev().min_by_key(|(_, rest)| rest.iter().count());
        let (mount, relative) = innermost.ok_or_else(outside)?;
        let is_git = |name: &std::ffi::OsStr| name.eq_ignore_ascii_case(".git");
        if let Source::Hidden(_) = mount.source {
            let reason = "git ignores it, or it holds a secret";
            let hidden = format!("{} is hidden: {reason}", path.display());
            return Err(Failure::new(hidden));
        }
        if mount.source.is_cover() || relative.iter().any(is_git) {
            return Err(outside());
        }
        Ok(Place {
            root: mount.host_path(),
            relative: relative.to_owned(),
            is_writable: Self::is_writable(mount),
            seen,
        })
    }

    fn is_writable(mount: &Mount) -> bool {
        mount.access == Access::ReadWrite && !mount.source.is_cover()
    }

    fn listed(&self, is_wanted: impl Fn(&Mount) -> bool) -> String {
        let mounts = self.mounts.iter().filter(|mount| is_wanted(mount));
        let paths = mounts.map(|mount| mount.path_in(self.backend).display().to_string());
        paths.collect::<Vec<_>>().join(", ")
    }

    fn short(&self, seen: &Path) -> PathBuf {
        seen.strip_prefix(&self.workdir).unwrap_or(seen).to_owned()
    }
}

fn missing(path: &Path) -> Failure {
    Failure::new(format!("{} does not exist", path.display()))
}

#[cfg(test)]
pub(super) mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::files;

    /// `/all` can be read, `/all/own` written, and `/all/private` is hidden.
    pub fn dirs() -> (tempfile::TempDir, Dirs) {
        let scratch = tempfile::tempdir().unwrap();
        let at = |path| scratch.path().join(path);
        for file in [
            "all/other",
            "all/own/file",
            "all/private/file",
            "all/.git/config",
            "outside",
        ] {
            files::write(&at(file), "one\ntwo\n").unwrap();
        }
        symlink(at("outside"), at("all/own/link")).unwrap();
        symlink(at("absent"), at("all/own/dangling")).unwrap();
        symlink("../..", at("all/own/up")).unwrap();
        let hidden = Mount::new(Source::Empty, "/all/private", Access::ReadWrite);
        let mounts = vec![
            Mount::path(at("all"), "/all", Access::ReadOnly),
            Mount::path(at("all/own"), "/all/own", Access::ReadWrite),
            hidden,
        ];
        let dirs = Dirs::new(
            Arc::new(crate::harness::plugins::Disk),
            mounts,
            Backend::default(),
            "/all".into(),
        );
        (scratch, dirs)
    }

    #[test]
    fn no_path_escapes_by_a_link_or_by_its_spelling() {
        let (scratch, dirs) = dirs();
        let outside = scratch.path().join("outside");
        for (path, reason) in [
            ("own/link", "symbolic link"),
            ("own/dangling", "symbolic link"),
            ("own/up/outside", "symbolic link"),
            ("own/up/new/file", "symbolic link"),
            ("../outside", "outside your directories"),
            (outside.to_str().unwrap(), "outside your directories"),
            ("private/file", "outside your directories"),
            ("own/../.git/config", "outside your directories"),
            ("own/.GIT/config", "outside your directories"),
        ] {
            let path = Path::new(path);
            for failure in [
                dirs.open(path).err(),
                dirs.walk(path).err(),
                dirs.put(path, Some("new")).err(),
                dirs.put(path, None).err(),
            ] {
                assert!(failure.unwrap().message.contains(reason), "{path:?}");
            }
        }
        for path in ["other", "own/../other", "own2/file", "own/.gitattributes"] {
            let failure = dirs.put(Path::new(path), Some("new")).unwrap_err();
            assert!(failure.message.contains("read-only"), "{failure}");
        }
        assert_eq!(std::fs::read(outside).unwrap(), b"one\ntwo\n");
        assert_eq!(scratch.path().read_dir().unwrap().count(), 2);
        assert_eq!(dirs.changes(), []);
    }

    #[test]
    fn a_walk_enters_no_link_and_nothing_hidden() {
        let (_scratch, dirs) = dirs();
        let found = dirs.walk(Path::new(".")).unwrap();
        let found: Vec<_> = found.map(|it| it.display().to_string()).collect();
        assert_eq!(
            found,
            ["other", "own/dangling", "own/file", "own/link", "own/up"]
        );
    }

    #[test]
    fn changes_are_counted_from_the_first_state() {
        let (_scratch, dirs) = dirs();
        let put = |path: &str, text| dirs.put(Path::new(path), text).unwrap();
        put("own/new", Some("x"));
        put("/all/own/new", None);
        put("own/file", Some("x"));
        put("own/file", Some("y"));
        let expected = Change {
            path: "own/file".into(),
            before: Some(Digest::of_bytes("one\ntwo\n")),
            after: Some(Digest::of_bytes("y")),
        };
        assert_eq!(dirs.changes(), [expected]);
    }
}

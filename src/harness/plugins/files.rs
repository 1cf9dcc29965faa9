//! This machine's files, confined to a directory: no path leaves it, and no link is followed.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::files::{self, At, untrusted};
use crate::harness::capability::{Entry, Files};
use crate::harness::tool::Failure;
use crate::harness::{NoSettings, Offer};

pub struct Disk;

pub fn offer() -> Offer {
    Offer::new("files", |_: NoSettings, scope| {
        Ok(scope.provide::<dyn Files>(Arc::new(Disk))?)
    })
    .provides::<dyn Files>()
}

/// `path` without its `.` parts, once it is known to stay below `root`. It need not exist.
fn confined(root: &Path, path: &Path) -> Result<PathBuf, Failure> {
    let mut inside = PathBuf::new();
    for component in path.components() {
        let reason = match component {
            Component::CurDir => continue,
            Component::Normal(name) => {
                inside.push(name);
                if !root.join(&inside).is_symlink() {
                    continue;
                }
                format!("{} is a symbolic link", inside.display())
            }
            _ => "it leaves its directory".into(),
        };
        return Err(Failure::new(format!(
            "refusing {}: {reason}",
            path.display()
        )));
    }
    Ok(inside)
}

impl Files for Disk {
    fn read(&self, root: &Path, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Failure> {
        Ok(untrusted::read(root, confined(root, path)?, limit)?)
    }

    fn write(&self, root: &Path, path: &Path, bytes: &[u8]) -> Result<(), Failure> {
        let whole = root.join(confined(root, path)?);
        if whole.is_dir() {
            return Err(Failure::new(format!("{} is a directory", path.display())));
        }
        Ok(files::write(&whole, bytes)?)
    }

    fn remove(&self, root: &Path, path: &Path) -> Result<(), Failure> {
        Ok(std::fs::remove_file(root.join(confined(root, path)?)).at("remove", path)?)
    }

    fn open(&self, root: &Path, path: &Path) -> Result<Option<Box<dyn Read>>, Failure> {
        Ok(untrusted::open(root, confined(root, path)?)?.map(|file| Box::new(file) as _))
    }

    fn list(&self, root: &Path, path: &Path) -> Result<Vec<Entry>, Failure> {
        let mut found = Vec::new();
        for entry in (root.join(confined(root, path)?).read_dir()).at("list", path)? {
            let entry = entry.at("list", path)?;
            found.push(Entry {
                name: entry.file_name().into(),
                is_dir: entry.file_type().at("list", path)?.is_dir(),
            });
        }
        found.sort();
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_the_directory_by_dots_or_by_a_link() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (root, kept) = (root.path(), outside.path().join("kept"));
        std::fs::write(&kept, "old").unwrap();
        std::os::unix::fs::symlink(outside.path(), root.join("link")).unwrap();
        for path in [Path::new("link/kept"), Path::new("new/../../kept"), &kept] {
            assert!(Disk.read(root, path, 9).is_err(), "{path:?}");
            assert!(Disk.write(root, path, b"new").is_err(), "{path:?}");
            assert!(Disk.remove(root, path).is_err(), "{path:?}");
        }
        assert_eq!(std::fs::read(&kept).unwrap(), b"old");

        Disk.write(root, Path::new("./a/b"), b"new").unwrap();
        assert_eq!(
            Disk.list(root, Path::new("a")).unwrap()[0].name,
            Path::new("b")
        );
        assert_eq!(
            Disk.read(root, Path::new("a/b"), 9).unwrap().unwrap(),
            b"new"
        );
    }
}

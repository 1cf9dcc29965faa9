//! The controller's own files: written atomically, with a format version.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::fcntl::OFlag;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{At, Error, Result, Staged, background};

/// A JSON object that is stored with a `schema_version` key.
pub trait Versioned: Serialize + DeserializeOwned {
    const VERSION: u64;
    /// Whether it can be made again, and so may replace what a newer version wrote.
    const IS_CACHE: bool = false;
}

/// Writes a value. Unless it is a cache, it never replaces one of a newer version.
pub fn save<T: Versioned>(path: &Path, value: &T) -> Result<()> {
    #[derive(Serialize)]
    struct Stored<'a, T> {
        schema_version: u64,
        #[serde(flatten)]
        value: &'a T,
    }
    if !T::IS_CACHE {
        refuse_newer::<T>(path)?;
    }
    let stored = Stored {
        schema_version: T::VERSION,
        value,
    };
    let mut bytes = serde_json::to_vec_pretty(&stored).at("write", path)?;
    bytes.push(b'\n');
    write(path, bytes)
}

/// Reads a stored value, or `None` if there is no such file.
pub fn load<T: Versioned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = if_exists(fs::read(path)).at("read", path)? else {
        return Ok(None);
    };
    let damaged = |reason: String| Error::Damaged {
        path: path.to_owned(),
        reason,
    };
    let value: serde_json::Value =
        serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
    let found = value["schema_version"].as_u64();
    let found = found.ok_or_else(|| damaged("it has no schema_version".into()))?;
    check_version(path, found, T::VERSION)?;
    serde_json::from_value(value)
        .map(Some)
        .map_err(|error| damaged(error.to_string()))
}

/// Fails if a newer version wrote the file. A command asks before it begins what would replace it.
pub fn refuse_newer<T: Versioned>(path: &Path) -> Result<()> {
    let bytes = path.is_file().then(|| fs::read(path).ok()).flatten();
    let found = bytes.and_then(|bytes| version_of(&bytes));
    found.map_or(Ok(()), |found| check_version(path, found, T::VERSION))
}

/// The `schema_version` of a JSON object, whatever else it holds.
pub fn version_of(json: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Stored {
        schema_version: u64,
    }
    let stored: Stored = serde_json::from_slice(json).ok()?;
    Some(stored.schema_version)
}

pub fn check_version(path: &Path, found: u64, known: u64) -> Result<()> {
    if found <= known {
        return Ok(());
    }
    let path = path.to_owned();
    Err(Error::Newer { path, found, known })
}

/// Replaces a file so that a reader, or a crash, sees all of the old or all of the new.
///
/// Missing directories are created, and an existing file keeps its permissions.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file| file.write_all(bytes.as_ref()))
}

/// [`write`], for what is too large to hold in memory.
pub fn write_with(
    path: &Path,
    produce: impl FnOnce(&mut fs::File) -> io::Result<()>,
) -> Result<()> {
    Staged::write(path, produce)?.commit()
}

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at("create", path)
}

/// Leaves an empty directory at `path`, whatever was there.
pub fn fresh_dir(path: &Path) -> Result<()> {
    remove(path)?;
    create_dir(path)
}

/// Removes a file, a link or a whole directory. It is no error if there is none.
pub fn remove(path: &Path) -> Result<()> {
    let Some(metadata) = if_exists(fs::symlink_metadata(path)).at("remove", path)? else {
        return Ok(());
    };
    if !metadata.is_dir() {
        return fs::remove_file(path).at("remove", path);
    }
    if remove_tree(path).is_ok() {
        return Ok(());
    }
    background::check().at("remove", path)?;
    // Builds leave read-only directories behind; Go's module cache is the usual one.
    fs::set_permissions(path, Permissions::from_mode(0o700)).at("remove", path)?;
    for entry in fs::read_dir(path).at("remove", path)? {
        remove(&entry.at("remove", path)?.path())?;
    }
    fs::remove_dir(path).at("remove", path)
}

/// `fs::remove_dir_all`, which can be cancelled at each entry. Entries are reached through their
/// directory's descriptor, so a job that swaps a directory for a link cannot lead it elsewhere.
fn remove_tree(dir: &Path) -> io::Result<()> {
    let flags = (OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).bits();
    let opened = fs::File::options()
        .read(true)
        .custom_flags(flags)
        .open(dir)?;
    for entry in fs::read_dir(format!("/proc/self/fd/{}", opened.as_raw_fd()))? {
        background::check()?;
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_dir(dir)
}

/// Whether a path, which need not exist yet, leads into a directory, also by way of links.
pub fn is_within(path: &Path, dir: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or(path.to_owned());
    let existing = path.ancestors().find_map(|it| it.canonicalize().ok());
    existing.is_some_and(|it| it.starts_with(dir))
}

/// Turns "no such file" into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        name: String,
    }

    impl Versioned for Sample {
        const VERSION: u64 = 1;
    }

    fn load_text(text: &str) -> Result<Option<Sample>> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("sample.json");
        fs::write(&path, text).unwrap();
        load(&path)
    }

    #[test]
    fn a_saved_value_loads_again() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("new/sample.json");
        assert_eq!(load::<Sample>(&path).unwrap(), None);
        let sample = Sample { name: "é".into() };
        save(&path, &sample).unwrap();
        assert_eq!(load(&path).unwrap(), Some(sample));
    }

    #[test]
    fn a_newer_format_is_not_called_damaged() {
        let newer = load_text(r#"{"schema_version": 2, "other": true}"#);
        assert!(matches!(newer, Err(Error::Newer { found: 2, .. })));
    }

    #[test]
    fn only_a_cache_replaces_a_newer_file() {
        #[derive(Serialize, Deserialize)]
        struct Cached {}
        impl Versioned for Cached {
            const VERSION: u64 = 1;
            const IS_CACHE: bool = true;
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let (path, newer) = (file.path(), r#"{"other": [], "schema_version": 2}"#);
        fs::write(path, newer).unwrap();
        let saved = save(path, &Sample { name: "x".into() });
        assert!(matches!(saved, Err(Error::Newer { found: 2, .. })));
        assert_eq!(fs::read_to_string(path).unwrap(), newer);
        save(path, &Cached {}).unwrap();
        assert_eq!(version_of(&fs::read(path).unwrap()), Some(1));
    }

    #[test]
    fn anything_else_is_damaged() {
        for text in ["", "[]", r#"{"name": "x"}"#, r#"{"schema_version": 1}"#] {
            let loaded = load_text(text);
            assert!(matches!(loaded, Err(Error::Damaged { .. })), "{text}");
        }
    }

    #[test]
    fn rewriting_keeps_the_mode() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("script");
        write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
        write(&path, "new").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
}

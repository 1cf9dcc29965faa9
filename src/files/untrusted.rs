//! Reading what a job left behind: no link is followed, and sizes are bounded.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use nix::fcntl::OFlag;

use super::{At, Error, Result, if_exists};

/// Joins `relative` to the trusted `root`, refusing `..` and links. `None` if nothing is there.
pub fn resolve(root: &Path, relative: impl AsRef<Path>) -> Result<Option<PathBuf>> {
    let relative = relative.as_ref();
    let mut path = root.to_owned();
    for component in relative.components() {
        let Component::Normal(name) = component else {
            return Err(refused(relative, "it leaves its directory"));
        };
        path.push(name);
        match if_exists(fs::symlink_metadata(&path)).at("read", &path)? {
            None => return Ok(None),
            Some(found) if found.is_symlink() => {
                return Err(refused(&path, "it is a symbolic link"));
            }
            Some(_) => {}
        }
    }
    Ok(Some(path))
}

/// Opens a regular file below `root`.
pub fn open(root: &Path, relative: impl AsRef<Path>) -> Result<Option<File>> {
    let Some(path) = resolve(root, relative)? else {
        return Ok(None);
    };
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    let file = File::options()
        .read(true)
        .custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits())
        .open(&path)
        .at("read", &path)?;
    if file.metadata().at("read", &path)?.is_file() {
        Ok(Some(file))
    } else {
        Err(refused(&path, "it is not a regular file"))
    }
}

/// Reads a regular file of at most `limit` bytes below `root`.
pub fn read(root: &Path, relative: impl AsRef<Path>, limit: u64) -> Result<Option<Vec<u8>>> {
    let path = root.join(&relative);
    let file = open(root, relative)?;
    file.map(|file| whole(file, &path, limit)).transpose()
}

pub(super) fn whole(file: File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (mut bytes, length) = (Vec::new(), file.metadata().at("read", path)?.len());
    if length <= limit {
        // It may still be growing.
        file.take(limit + 1)
            .read_to_end(&mut bytes)
            .at("read", path)?;
    }
    if length.max(bytes.len() as u64) > limit {
        return Err(refused(path, &too_large(limit)));
    }
    Ok(bytes)
}

pub(super) fn too_large(limit: u64) -> String {
    match limit.trailing_zeros() {
        20.. => format!("it is larger than {} MiB", limit >> 20),
        10.. => format!("it is larger than {} KiB", limit >> 10),
        _ => format!("it is larger than {limit} bytes"),
    }
}

/// Copies a regular file below `root` to `to`, and says whether there was anything to copy.
pub fn copy(root: &Path, relative: impl AsRef<Path>, to: &Path) -> Result<bool> {
    let mut file = match open(root, relative) {
        Ok(Some(file)) => file,
        Ok(None) | Err(Error::Refused { .. }) => return Ok(false),
        Err(error) => return Err(error),
    };
    let mut copy = File::create(to).at("write", to)?;
    Ok(io::copy(&mut file, &mut copy).at("write", to)? > 0)
}

pub(super) fn refused(path: &Path, reason: &str) -> Error {
    Error::Refused {
        path: path.to_owned(),
        reason: reason.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_small_regular_files_inside_the_directory_are_read() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("stage");
        fs::create_dir(&root).unwrap();
        fs::write(dir.path().join("outside"), "x").unwrap();
        fs::write(root.join("small"), "1234").unwrap();
        fs::write(root.join("large"), "12345").unwrap();
        symlink("../outside", root.join("link")).unwrap();
        symlink("..", root.join("up")).unwrap();
        nix::unistd::mkfifo(&root.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

        assert_eq!(read(&root, "small", 4).unwrap().unwrap(), b"1234");
        assert_eq!(read(&root, "absent", 4).unwrap(), None);
        for name in ["large", "link", "up/outside", "../outside", "/etc", "pipe"] {
            let result = read(&root, name, 4);
            assert!(matches!(result, Err(Error::Refused { .. })), "{name}");
        }
    }
}

//! A file that has no name until it is whole, so that a crash leaves no part of it behind.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use tempfile::{Builder, TempPath};

use super::{At, Result};

/// The next content of a file, which is on its disk already.
pub struct Staged {
    file: File,
    /// Set where the file system has no nameless files, as NFS has not.
    name: Option<TempPath>,
    target: PathBuf,
}

impl Staged {
    /// Writes the content. Missing directories are created, and a file keeps its permissions.
    pub fn write(target: &Path, produce: impl FnOnce(&mut File) -> io::Result<()>) -> Result<Self> {
        fs::create_dir_all(dir_of(target)).at("create", dir_of(target))?;
        let written = Self::open(target).and_then(|mut staged| {
            if let Some(old) = target.symlink_metadata().ok().filter(fs::Metadata::is_file) {
                staged.file.set_permissions(old.permissions())?;
            }
            produce(&mut staged.file)?;
            staged.file.sync_data()?;
            Ok(staged)
        });
        written.at("write", target)
    }

    fn open(target: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true);
        options.custom_flags(OFlag::O_TMPFILE.bits());
        let (file, name) = match options.open(dir_of(target)) {
            Ok(file) if handle(&file).exists() => (file, None),
            _ => {
                let (file, name) = Builder::new()
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(dir_of(target))?
                    .into_parts();
                (file, Some(name))
            }
        };
        let target = target.to_owned();
        Ok(Self { file, name, target })
    }

    /// Puts it in the target's place, in one step.
    pub fn commit(self) -> Result<()> {
        let Self { file, name, target } = self;
        let link = |name: &Path| {
            let follow = AtFlags::AT_SYMLINK_FOLLOW;
            nix::unistd::linkat(AT_FDCWD, &handle(&file), AT_FDCWD, name, follow)
                .map_err(io::Error::from)
        };
        let name = match name {
            Some(name) => name,
            // A link cannot replace a file, and so has to be renamed.
            None => (Builder::new().make_in(dir_of(&target), link))
                .at("write", &target)?
                .into_temp_path(),
        };
        name.persist(&target).at("write", &target)
    }
}

fn dir_of(file: &Path) -> &Path {
    let parent = file.parent().filter(|it| !it.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

fn handle(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_crash_before_the_commit_leaves_the_old_file_and_nothing_else() {
        // Every tmpfs has nameless files.
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = dir.path().join("package.py");
        fs::write(&path, "old").unwrap();
        let state = || {
            let count = fs::read_dir(dir.path()).unwrap().count();
            (count, fs::read_to_string(&path).unwrap())
        };
        let staged = Staged::write(&path, |file| file.write_all(b"new")).unwrap();
        assert_eq!(state(), (1, "old".into()));
        staged.commit().unwrap();
        assert_eq!(state(), (1, "new".into()));
    }
}

//! The mounts that a container must have, in the order in which they are made.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{getegid, geteuid};

use crate::runner::container::existing;
use crate::runner::error::{Error, Result};
use crate::runner::{Access, Mount, Source};
use crate::{files, hardware};

/// One mount, with the real path of its source.
#[derive(Debug)]
pub(super) struct Wanted {
    pub target: PathBuf,
    pub kind: Kind,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    ReadOnly(PathBuf),
    ReadWrite(PathBuf),
    Overlay(PathBuf),
    Empty,
    /// Whatever is at the target, if anything, is covered.
    Hidden,
}

impl Wanted {
    pub fn source(&self) -> Option<&Path> {
        match &self.kind {
            Kind::ReadOnly(path) | Kind::ReadWrite(path) | Kind::Overlay(path) => Some(path),
            Kind::Empty | Kind::Hidden => None,
        }
    }

    pub fn is_nested(&self, all: &[Self]) -> bool {
        all.iter().any(|outer| self.below(outer).is_some())
    }

    /// Its target's path from that of `outer`, if it lies in that mount.
    pub fn below(&self, outer: &Self) -> Option<&Path> {
        let relative = self.target.strip_prefix(&outer.target).ok();
        relative.filter(|it| !it.as_os_str().is_empty())
    }
}

/// The mounts, with each after those that it lies in.
pub(super) fn in_order(mounts: &[Mount]) -> Result<Vec<Wanted>> {
    let wanted = |mount: &Mount| {
        let source = || existing(&mount.host_path());
        let kind = match (&mount.source, mount.access) {
            (Source::Empty, _) => Kind::Empty,
            (Source::Hidden(_), _) => Kind::Hidden,
            (_, Access::ReadOnly) => Kind::ReadOnly(source()?),
            (_, Access::ReadWrite) => Kind::ReadWrite(source()?),
            (_, Access::Overlay) => Kind::Overlay(source()?),
        };
        let target = mount.target.components().collect();
        Ok(Wanted { target, kind })
    };
    let mut all = mounts.iter().map(wanted).collect::<Result<Vec<_>>>()?;
    all.sort_by_key(|it| it.target.components().count());
    // A link could put a job's files in the place of programs that `enter.sh` has yet to run.
    for inner in all.iter().filter(|it| it.source().is_some()) {
        let mut outers = all.iter().rev();
        if let Some((outer, path)) = outers.find_map(|it| Some((it, inner.below(it)?)))
            && let Some(dir) = outer.source()
            && !files::is_within(&dir.join(path), dir)
        {
            let (path, dir) = (path.display(), dir.display());
            return Err(Error::Start(format!("{path} leads out of {dir}")));
        }
    }
    Ok(all)
}

/// Whether the kernel's overlay would let a job change the files in `dir`. It refuses most parallel
/// file systems, and cannot copy a file whose owner or group the container has no number for.
pub(super) fn suits_kernel(dir: &Path) -> bool {
    let own = (geteuid().as_raw(), getegid().as_raw());
    let is_own = dir.metadata().is_ok_and(|it| (it.uid(), it.gid()) == own);
    is_own && matches!(hardware::network_file_system(dir), None | Some("NFS"))
}

/// The `fuse-overlayfs` that comes with this Apptainer, or any other, if this user may use FUSE.
pub(super) fn fuse_overlayfs(apptainer: &Path) -> Option<PathBuf> {
    const NAME: &str = "fuse-overlayfs";
    let device = File::options().read(true).write(true).open("/dev/fuse");
    device.ok()?;
    let program = apptainer.canonicalize().ok()?;
    let [own, beside] =
        ["../libexec/apptainer/bin", "."].map(|dir| program.with_file_name(dir).join(NAME));
    let mut all = [own].into_iter().chain(which::which(NAME)).chain([beside]);
    all.find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_follows_no_link_out_of_the_one_that_it_lies_in() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/usr/bin", dir.path().join("link")).unwrap();
        let mount = |target: &str| Mount::path(dir.path(), target, Access::ReadWrite);
        let ordered = in_order(&[mount("/work/new/"), mount("/work")]).unwrap();
        assert_eq!(ordered[1].below(&ordered[0]), Some(Path::new("new")));
        let refused = in_order(&[mount("/work/link"), mount("/work")]).unwrap_err();
        assert!(refused.to_string().contains("link leads out"), "{refused}");
    }
}

//! Unpacks an image's layers into one directory, as an ordinary user.
//!
//! A layer is not trusted. Its links are followed as a container would follow them, so that no
//! entry reaches a file outside.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tar::EntryType;

use crate::files::background::Cancellable;
use crate::files::{self, At};

/// Starts the name of an entry that removes a file of a lower layer.
const WHITEOUT: &[u8] = b".wh.";
/// Follows that, in the entry that removes all that lower layers have in its directory.
const OPAQUE: &[u8] = b".wh..opq";
const MOST_LINKS: usize = 40;
const BUFFER: usize = 1 << 20;

/// Lays a layer over what is in `root`. Devices, owners and setuid bits are left out.
pub(super) fn apply(layer: impl Read, root: &Path) -> files::Result<()> {
    let mut archive = tar::Archive::new(BufReader::with_capacity(BUFFER, Cancellable(layer)));
    let mut added = HashSet::new();
    for entry in archive.entries().at("unpack into", root)? {
        let mut entry = entry.at("unpack into", root)?;
        let place = entry.path().and_then(|path| place(root, &path));
        let Some((dir, name)) = place.at("unpack into", root)? else {
            continue;
        };
        let path = dir.join(&name);
        match name.as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => keep_only(&added, &dir)?,
            Some(b"" | b"." | b"..") => {}
            Some(name) => files::remove(&dir.join(OsStr::from_bytes(name)))?,
            None => {
                let is_dir = path.symlink_metadata().is_ok_and(|it| it.is_dir());
                if !(is_dir && entry.header().entry_type().is_dir()) {
                    files::create_dir(&dir)?;
                    files::remove(&path)?;
                }
                create(&mut entry, &path, root).at("write", &path)?;
                added.extend(path.ancestors().map(Path::to_owned));
            }
        }
    }
    Ok(())
}

fn create(entry: &mut tar::Entry<impl Read>, path: &Path, root: &Path) -> io::Result<()> {
    match entry.header().entry_type() {
        EntryType::Directory => {
            fs::create_dir_all(path)?;
            // Its owner has to fill it, and one day remove it.
            let mode = entry.header().mode()? & 0o1777 | 0o700;
            fs::set_permissions(path, Permissions::from_mode(mode))
        }
        EntryType::Link => {
            let original = place(root, &entry.link_name()?.unwrap_or_default())?;
            let (dir, name) = original.ok_or(io::ErrorKind::InvalidData)?;
            let original = dir.join(name);
            // BeeGFS and AFS link only within a directory.
            fs::hard_link(&original, path).or_else(|error| match original.symlink_metadata() {
                Ok(found) if found.is_file() => fs::copy(&original, path).map(drop),
                _ => Err(error),
            })
        }
        EntryType::Regular | EntryType::GNUSparse | EntryType::Symlink => {
            entry.unpack(path).map(drop)
        }
        _ => Ok(()),
    }
}

/// Removes from a directory, at any depth, what this layer has not `added`.
fn keep_only(added: &HashSet<PathBuf>, dir: &Path) -> files::Result<()> {
    let entries = files::if_exists(fs::read_dir(dir)).at("read", dir)?;
    for entry in entries.into_iter().flatten() {
        let entry = entry.at("read", dir)?;
        if !added.contains(&entry.path()) {
            files::remove(&entry.path())?;
        } else if entry.file_type().is_ok_and(|it| it.is_dir()) {
            keep_only(added, &entry.path())?;
        }
    }
    Ok(())
}

/// The real directory of an entry, and its name. `None` for the root itself.
fn place(root: &Path, path: &Path) -> io::Result<Option<(PathBuf, OsString)>> {
    let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(None);
    };
    Ok(Some((root.join(resolve_in(root, dir)?), name.to_owned())))
}

/// Where `path` leads for a process whose root is `root`, as a path from there. It need not exist.
pub(super) fn resolve_in(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let backwards = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let (mut left, mut reached, mut links) = (backwards(path), PathBuf::new(), 0);
    while let Some(name) = left.pop() {
        match name.as_bytes() {
            b"/" => reached.clear(),
            b"." => {}
            b".." => drop(reached.pop()),
            _ => match fs::read_link(root.join(&reached).join(&name)) {
                Ok(_) if links == MOST_LINKS => return Err(nix::errno::Errno::ELOOP.into()),
                Ok(target) => {
                    links += 1;
                    left.extend(backwards(&target));
                }
                Err(_) => reached.push(name),
            },
        }
    }
    Ok(reached)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    /// A layer of `dir/`, `file`, `link -> target` and `hard = original`. Each file holds `text`.
    fn layer(text: &str, entries: &[&str]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for entry in entries {
            let (name, kind, target) = match entry.split(' ').collect::<Vec<_>>()[..] {
                [name, "->", target] => (name, EntryType::Symlink, target),
                [name, "=", original] => (name, EntryType::Link, original),
                _ if entry.ends_with('/') => (*entry, EntryType::Directory, ""),
                _ => (*entry, EntryType::Regular, ""),
            };
            let (mut header, text) = (
                tar::Header::new_gnu(),
                if kind.is_file() { text } else { "" },
            );
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(0o4555);
            header.set_size(text.len() as u64);
            header.set_cksum();
            archive.append(&header, text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn files_in(root: &Path) -> Vec<String> {
        let all = tree::entries(root, &[]).unwrap().into_iter();
        let files = all.filter(|(_, found)| found.is_file());
        let line = |path: PathBuf| {
            let text = fs::read_to_string(root.join(&path)).unwrap();
            format!("{} {text}", path.display())
        };
        files.map(|(path, _)| line(path)).collect()
    }

    #[test]
    fn a_layer_replaces_and_removes_what_lower_ones_have() {
        let root = tempfile::tempdir().unwrap();
        let lower = [
            "./",
            "a/",
            "a/gone",
            "a/kept",
            "a/hard = a/kept",
            "b/c/old",
            "d/e",
            "f",
        ];
        let upper = [
            "a/.wh.gone",
            "a/kept",
            "b/c/new",
            "b/.wh..wh..opq",
            "d",
            "f/",
            "f/g",
        ];
        apply(&layer("1", &lower)[..], root.path()).unwrap();
        apply(&layer("2", &upper)[..], root.path()).unwrap();
        let expected = ["a/hard 1", "a/kept 2", "b/c/new 2", "d 2", "f/g 2"];
        assert_eq!(files_in(root.path()), expected);
        let mode = root.path().join("d").metadata().unwrap().permissions();
        assert_eq!(mode.mode() & 0o7777, 0o555);
    }

    #[test]
    fn no_entry_reaches_outside() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("root");
        files::write(&dir.path().join("mine"), "untouched").unwrap();
        let absolute = format!("out -> {}", dir.path().display());
        let entries = [
            "../a",
            "up -> ../..",
            "up/b",
            &absolute,
            "out/.wh.mine",
            "out/.wh..wh..opq",
            "link -> ../mine",
            "link",
            ".wh...",
            "up/.wh.mine",
        ];
        apply(&layer("1", &entries)[..], &root).unwrap();
        let expected = ["mine untouched", "root/a 1", "root/b 1", "root/link 1"];
        assert_eq!(files_in(dir.path()), expected);
        for entries in [&["hard = ../mine"][..], &["loop -> loop", "loop/a"]] {
            assert!(apply(&layer("1", entries)[..], &root).is_err());
        }
    }
}

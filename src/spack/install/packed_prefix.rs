//! A prefix as one file, which another store can take in exactly as it was built.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use super::ledger::{self, MANIFEST};
use crate::files::background::Cancellable;
use crate::files::{self, At, Digest, tree, untrusted};

pub fn pack(prefix: &Path, archive: &Path) -> files::Result<()> {
    let entries = tree::entries(prefix, &[])?;
    files::write_with(archive, |file| {
        let mut tar = tar::Builder::new(BufWriter::new(file));
        // The first is the prefix itself.
        for (name, metadata) in entries.iter().skip(1) {
            let (path, mut header) = (prefix.join(name), tar::Header::new_gnu());
            header.set_metadata(metadata);
            if metadata.is_file() {
                let bytes = Cancellable(File::open(path)?).take(metadata.len());
                tar.append_data(&mut header, name, bytes)?;
            } else if metadata.is_symlink() {
                let target = fs::read_link(path)?;
                // `append_link` tidies a short target, which would change the prefix's digest.
                match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                    Ok(()) => tar.append_data(&mut header, name, io::empty())?,
                    Err(_) => tar.append_link(&mut header, name, target)?,
                }
            } else {
                tar.append_data(&mut header, name, io::empty())?;
            }
        }
        tar.into_inner()?.into_inner()?;
        Ok(())
    })
}

/// Puts an archive at `prefix` in a store, if its files have this digest. The prefix appears whole
/// or not at all, since what a killed build leaves may be taken for finished.
pub fn unpack(archive: &Path, digest: Digest, store: &Path, prefix: &Path) -> files::Result<()> {
    let (parent, target) = (prefix.parent().unwrap_or(prefix), store.join(prefix));
    untrusted::resolve(store, parent)?;
    let partial = target.with_added_extension("part");
    files::fresh_dir(&partial)?;
    let placed = (|| {
        let file = BufReader::new(File::open(archive).at("read", archive)?);
        let mut tar = tar::Archive::new(Cancellable(file));
        tar.unpack(&partial).at("unpack", archive)?;
        if ledger::digest(&partial)? != digest {
            return Err(files::Error::Damaged {
                path: archive.to_owned(),
                reason: "its files are not those that were built".into(),
            });
        }
        // The ledger reads from it when the prefix was written to this disk.
        let manifest = File::open(partial.join(MANIFEST));
        (manifest.and_then(|it| it.set_modified(SystemTime::now()))).at("write", &partial)?;
        fs::rename(&partial, &target).at("write", &target)
    })();
    placed.and(files::remove(&partial))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_prefix_arrives_as_it_was_built_or_not_at_all() {
        let dir = tempfile::tempdir().unwrap();
        let [built, archive, store] = ["built", "a.tar", "store"].map(|it| dir.path().join(it));
        let deep = format!("lib/{}/libz.so.1", "long".repeat(40));
        for file in ["bin/tool", MANIFEST, &deep] {
            files::write(&built.join(file), "CONTENT").unwrap();
        }
        fs::set_permissions(built.join("bin/tool"), fs::Permissions::from_mode(0o555)).unwrap();
        symlink(&deep, built.join("libz.so")).unwrap();
        symlink("/opt/spack-store/./other//lib/", built.join("elsewhere")).unwrap();
        files::create_dir(&built.join("empty")).unwrap();
        let digest = ledger::digest(&built).unwrap();
        pack(&built, &archive).unwrap();
        unpack(&archive, digest, &store, "linux/z-1.3".as_ref()).unwrap();
        assert_eq!(ledger::digest(&store.join("linux/z-1.3")).unwrap(), digest);

        let whole = fs::read(&archive).unwrap();
        let mut changed = whole.clone();
        changed[memchr::memmem::find(&whole, b"CONTENT").unwrap()] ^= 1;
        for bytes in [&changed[..], &whole[..2048]] {
            fs::write(&archive, bytes).unwrap();
            assert!(unpack(&archive, digest, &store, "other/z".as_ref()).is_err());
            assert_eq!(fs::read_dir(store.join("other")).unwrap().count(), 0);
        }
    }
}

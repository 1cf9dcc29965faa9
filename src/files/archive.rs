//! Files that travel between hosts: a plain tar that opens with a list of its files' digests.
//!
//! An archive that arrives is not trusted. It holds regular files only, and is not compressed, so
//! it cannot unpack to more than its own size.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::background::Cancellable;
use super::{At, Digest, Error, Result};
use crate::files;

const MANIFEST: &str = "manifest.json";
const VERSION: u64 = 1;
const MANIFEST_LIMIT: u64 = 64 << 20;
const TOO_MANY: &str = "its list of files is larger than 64 MiB";
const NAME_LIMIT: u64 = 4096;
const BUFFER: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    schema_version: u64,
    kind: String,
    files: BTreeMap<String, Digest>,
}

/// Something that is not as it should be, and in what way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub name: String,
    pub reason: String,
}

impl Difference {
    pub fn new(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            reason: reason.into(),
        }
    }
}

/// Whether a name stays inside the directory that it is joined to, and has no other spelling.
pub fn is_plain(name: &str) -> bool {
    !name.contains(char::is_control) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Replaces `path` with an archive of `files`, each given with its name in the archive.
pub fn write(path: &Path, kind: &str, files: &[(String, PathBuf)]) -> Result<()> {
    // Renaming over a device, or a link such as /dev/stdout, would destroy it.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file")).at("write", path);
    }
    refuse_newer(path)?;
    let digest = |(name, file): &(String, PathBuf)| Ok((name.clone(), Digest::of_file(file)?));
    let manifest = Manifest {
        schema_version: VERSION,
        kind: kind.to_owned(),
        files: files.iter().map(digest).collect::<Result<_>>()?,
    };
    let manifest = serde_json::to_vec(&manifest).at("write", path)?;
    if manifest.len() as u64 > MANIFEST_LIMIT {
        return Err(io::Error::other(TOO_MANY)).at("write", path);
    }
    files::write_with(path, |out| {
        let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER, out));
        let mut append = |name: &str, size, mode, bytes: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(size);
            header.set_mode(mode);
            archive.append_data(&mut header, name, Cancellable(bytes).take(size))
        };
        append(MANIFEST, manifest.len() as u64, 0o644, &mut &manifest[..])?;
        for (name, file) in files {
            let mut file = File::open(file)?;
            let found = file.metadata()?;
            append(name, found.len(), mode(&found.permissions()), &mut file)?;
        }
        archive.into_inner()?.into_inner()?;
        Ok(())
    })
}

/// Fails if the file is an archive that a newer version wrote.
pub fn refuse_newer(path: &Path) -> Result<()> {
    let Ok(file) = open(path) else { return Ok(()) };
    let mut archive = tar::Archive::new(file);
    match next(&mut archive.entries().at("read", path)?.raw(true)) {
        Ok(Some((name, entry))) if name == MANIFEST => read_manifest(entry, path, "").map(drop),
        _ => Ok(()),
    }
}

/// The mode that an archive stores, which says only whether the file is a program.
pub fn mode(permissions: &Permissions) -> u32 {
    match permissions.mode() & 0o100 {
        0 => 0o644,
        _ => 0o755,
    }
}

/// Whether a file starts as an archive does, even with one byte changed.
pub fn is_archive(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    (open(path)?.take(512).read_to_end(&mut start)).at("read", path)?;
    Ok(start.starts_with(MANIFEST.as_bytes()) || start.get(257..262) == Some(b"ustar"))
}

/// Opens an archive, which must be a regular file: a pipe or a device could be endless.
fn open(path: &Path) -> Result<File> {
    if path.metadata().at("read", path)?.is_file() {
        return File::open(path).at("read", path);
    }
    Err(Error::Refused {
        path: path.to_owned(),
        reason: "it is not a regular file".into(),
    })
}

/// Unpacks an archive into an empty directory, and lists all that is wrong with it. Unless that
/// list is empty, the directory's contents are of no use.
pub fn unpack(path: &Path, kind: &str, into: &Path) -> Result<Vec<Difference>> {
    let mut archive = tar::Archive::new(BufReader::with_capacity(BUFFER, open(path)?));
    let mut entries = archive.entries().at("read", path)?.raw(true);
    let manifest = match next(&mut entries) {
        Ok(Some((name, entry))) if name == MANIFEST => read_manifest(entry, path, kind)?,
        _ => None,
    };
    let Some(Manifest { mut files, .. }) = manifest else {
        let reason = format!("it is missing or damaged, so this is no usable {kind}");
        return Ok(vec![Difference::new(MANIFEST, reason)]);
    };

    let (mut wrong, mut last) = (Vec::new(), MANIFEST.to_owned());
    loop {
        let (name, mut entry) = match next(&mut entries) {
            Ok(Some(found)) => found,
            Ok(None) => break,
            Err(_) => {
                let reason = "the archive is damaged or cut off after this file";
                wrong.push(Difference::new(last, reason));
                return Ok(wrong);
            }
        };
        let reason = match files.remove(&name) {
            _ if !is_plain(&name) => Some("its name could leave the archive's directory"),
            _ if !entry.header().entry_type().is_file() => Some("it is not a regular file"),
            None => Some("the manifest does not list it, or it comes twice"),
            Some(listed) => {
                let found = if wrong.is_empty() {
                    extract(&mut entry, &into.join(&name))?
                } else {
                    Digest::of_stream(&mut entry).at("read", path)?
                };
                (found != listed).then_some("its digest is not the one in the manifest")
            }
        };
        wrong.extend(reason.map(|reason| Difference::new(&name, reason)));
        last = name;
    }
    let missing = files.into_keys();
    wrong.extend(missing.map(|name| Difference::new(name, "it is missing from the archive")));
    Ok(wrong)
}

/// The next entry and its name. The tar crate would read a long name without a limit.
fn next<'a, R: Read>(
    entries: &mut tar::Entries<'a, R>,
) -> io::Result<Option<(String, tar::Entry<'a, R>)>> {
    let Some(entry) = entries.next().transpose()? else {
        return Ok(None);
    };
    if !entry.header().entry_type().is_gnu_longname() {
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        return Ok(Some((name, entry)));
    }
    let mut name = String::new();
    entry.take(NAME_LIMIT).read_to_string(&mut name)?;
    let named = entries.next().transpose()?;
    Ok(named.map(|entry| (name.trim_end_matches('\0').to_owned(), entry)))
}

/// Parses into types only, since a `serde_json::Value` can take a hundred times the text's size.
fn read_manifest(
    mut entry: tar::Entry<'_, impl Read>,
    path: &Path,
    kind: &str,
) -> Result<Option<Manifest>> {
    if entry.size() > MANIFEST_LIMIT {
        return Err(Error::Refused {
            path: path.to_owned(),
            reason: TOO_MANY.into(),
        });
    }
    let mut json = Vec::new();
    entry.read_to_end(&mut json).at("read", path)?;
    let found = files::version_of(&json).unwrap_or_default();
    files::check_version(path, found, VERSION)?;
    let manifest = serde_json::from_slice(&json).ok();
    Ok(manifest.filter(|it: &Manifest| found == VERSION && it.kind == kind))
}

fn extract(entry: &mut tar::Entry<'_, impl Read>, to: &Path) -> Result<Digest> {
    files::create_dir(to.parent().unwrap_or(to))?;
    let asked = Permissions::from_mode(entry.header().mode().unwrap_or_default());
    let mut options = File::options();
    let file = options.write(true).create_new(true).mode(mode(&asked));
    let mut file = BufWriter::with_capacity(BUFFER, file.open(to).at("write", to)?);
    io::copy(&mut Cancellable(entry), &mut file).at("write", to)?;
    file.into_inner().at("write", to)?;
    Digest::of_file(to)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn wrong_in(bytes: &[u8]) -> Result<Vec<String>> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a.tar");
        fs::write(&path, bytes).unwrap();
        let wrong = unpack(&path, "sample", &dir.path().join("out"))?;
        assert!(fs::read_dir(&dir).unwrap().count() <= 2, "a file escaped");
        Ok(wrong.into_iter().map(|found| found.name).collect())
    }

    /// An archive of one empty entry, which its manifest lists.
    fn forged(version: u64, name: &str, kind: tar::EntryType) -> Vec<u8> {
        let files = serde_json::json!({name: Digest::of_bytes("")});
        let manifest = format!(r#"{{"schema_version":{version},"kind":"sample","files":{files}}}"#);
        let mut archive = tar::Builder::new(Vec::new());
        for (name, kind, text) in [
            (MANIFEST, tar::EntryType::Regular, manifest.as_str()),
            (name, kind, ""),
        ] {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(text.len() as u64);
            header.set_cksum();
            archive.append(&header, text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn a_changed_byte_or_a_lost_end_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let (file, path) = (dir.path().join("file"), dir.path().join("a.tar"));
        fs::write(&file, "CONTENT").unwrap();
        let name = format!("deep/{}", "long".repeat(40));
        write(&path, "sample", &[(name.clone(), file)]).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        assert!(wrong_in(&bytes).unwrap().is_empty());
        assert_eq!(unpack(&path, "other", dir.path()).unwrap().len(), 1);

        let at = memchr::memmem::find(&bytes, b"CONTENT").unwrap();
        assert_eq!(wrong_in(&bytes[..at + 3]).unwrap()[0], name);
        assert_eq!(wrong_in(&bytes[..1024]).unwrap(), [name.as_str()]);
        bytes[at] ^= 1;
        assert_eq!(wrong_in(&bytes).unwrap(), [name]);
    }

    #[test]
    fn a_huge_or_deep_manifest_is_refused() {
        let opening = |size, text: &str| {
            let mut header = tar::Header::new_gnu();
            header.set_path(MANIFEST).unwrap();
            header.set_size(size);
            header.set_cksum();
            wrong_in(&[header.as_bytes(), text.as_bytes()].concat())
        };
        let refusal = opening(MANIFEST_LIMIT + 1, "").unwrap_err().to_string();
        assert!(refusal.ends_with("larger than 64 MiB"), "{refusal}");
        let deep = format!(r#"{{"schema_version":1,"files":{}"#, "[".repeat(500_000));
        assert_eq!(opening(deep.len() as u64, &deep).unwrap(), [MANIFEST]);
    }

    #[test]
    fn only_regular_files_with_plain_names_are_unpacked() {
        use tar::EntryType::{Fifo, GNUSparse, Link, Regular, Symlink};
        assert!(wrong_in(&forged(1, "a/b", Regular)).unwrap().is_empty());
        for name in ["../b", "a/../../b", "/dev/null", "./b", "a\nb"] {
            assert_eq!(wrong_in(&forged(1, name, Regular)).unwrap(), [name]);
        }
        for kind in [Symlink, Link, Fifo, GNUSparse] {
            assert_eq!(wrong_in(&forged(1, "b", kind)).unwrap(), ["b"]);
        }
        let newer = wrong_in(&forged(2, "b", Regular));
        assert!(matches!(newer, Err(Error::Newer { found: 2, .. })));
    }
}

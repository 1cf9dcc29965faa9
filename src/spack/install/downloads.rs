//! The download volume: source archives, which Spack finds by their checksum.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::archive::{self, Difference};
use crate::files::{self, At, Digest, tree, untrusted};
use crate::runner::Volume;
use crate::spack::toolchain::layout::SOURCE_CACHE;

pub const DEFAULT_VOLUME: &str = "spack-agent-downloads";

/// Holds a file for each name that an archive was added under, with its checksum.
const NAMES: &str = "names";

/// Holds a directory for each checksum, with a file for each URL that it was seen with.
const ORIGINS: &str = "origins";

/// The records' directories. In an export they start with a dot, and all else is the source
/// cache's.
const RECORDS: [&str; 2] = [NAMES, ORIGINS];
const RECORD_LIMIT: u64 = 64 << 10;

/// Holds the id of the last hand-over that a volume took part in.
const HANDED_OVER: &str = "handed-over";

const EXPORT: &str = "export of downloads";

/// What became of an export's files.
#[derive(Debug, Default, serde::Serialize)]
pub struct Imported {
    pub added: usize,
    pub already_there: usize,
    pub left_out: Vec<Difference>,
}

fn archives() -> PathBuf {
    Path::new(SOURCE_CACHE).join("_source-cache/archive")
}

/// The regular files below a directory of the volume, by their paths from there.
fn files_below(volume: &Path, dir: impl AsRef<Path>) -> files::Result<Vec<(PathBuf, Metadata)>> {
    let dir = untrusted::resolve(volume, dir)?;
    let mut entries = dir.map_or(Ok(Vec::new()), |dir| tree::entries(&dir, &[]))?;
    entries.retain(|(_, found)| found.is_file());
    Ok(entries)
}

/// Stores a file under its bare checksum. The build gives it the extension that Spack expects.
pub fn keep(volume: &Volume, file: &Path) -> files::Result<Digest> {
    let copy = tempfile::NamedTempFile::new_in(&volume.dir).at("write in", &volume.dir)?;
    tree::copy_file(file, copy.path())?;
    let digest = Digest::of_file(copy.path())?;
    let name = digest.to_string();
    let relative = archives().join(&name[..2]);
    // Recipes write to this volume, so it may hold links.
    untrusted::resolve(&volume.dir, &relative)?;
    let dir = volume.dir.join(relative);
    files::create_dir(&dir)?;
    copy.persist(dir.join(name)).at("write in", &dir)?;
    Ok(digest)
}

/// Keeps a file that the user gave, and remembers its name, by which a draft finds it.
pub fn add(volume: &Volume, file: &Path) -> files::Result<Digest> {
    let digest = keep(volume, file)?;
    if let Some(added_as) = file.file_name() {
        let record = Path::new(NAMES).join(added_as);
        untrusted::resolve(&volume.dir, &record)?;
        files::write(&volume.dir.join(record), digest.to_string())?;
    }
    Ok(digest)
}

/// The archive that was last added under this file name, if it is still what it was.
pub fn named(volume: &Volume, name: &str) -> files::Result<Option<PathBuf>> {
    let record = untrusted::read(&volume.dir, Path::new(NAMES).join(name), 64)?;
    let text = String::from_utf8_lossy(&record.unwrap_or_default()).into_owned();
    Digest::try_from(text).map_or(Ok(None), |digest| with_checksum(volume, digest))
}

/// The archive that has this checksum.
pub fn with_checksum(volume: &Volume, digest: Digest) -> files::Result<Option<PathBuf>> {
    // After an import, it may have only the name that a build gave it.
    let dir = archives().join(&digest.to_string()[..2]);
    for (path, _) in files_below(&volume.dir, &dir)? {
        let file = volume.dir.join(&dir).join(path);
        if checksum(&file) == Some(digest) && Digest::of_file(&file)? == digest {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

/// The file names that any archive was added under.
pub fn names(volume: &Volume) -> files::Result<Vec<String>> {
    let records = records_in(&volume.dir, Path::new(NAMES))?.into_iter();
    Ok(records.map(|(name, _)| name).collect())
}

/// The file names that an archive was added under.
pub fn names_of(volume: &Path, checksum: &str) -> files::Result<Vec<String>> {
    let records = records_in(volume, Path::new(NAMES))?.into_iter();
    let own = records.filter(|(_, bytes)| bytes == checksum.as_bytes());
    Ok(own.map(|(name, _)| name).collect())
}

/// Keeps a record about a checksum or a commit. One is never changed, so writers need no lock.
pub fn remember(volume: &Path, pin: &str, record: String) -> files::Result<()> {
    let path = origins_of(pin).join(Digest::of_bytes(&record).short());
    untrusted::resolve(volume, &path)?;
    files::write(&volume.join(path), record)
}

pub fn remembered(volume: &Path, pin: &str) -> files::Result<Vec<Vec<u8>>> {
    let records = records_in(volume, &origins_of(pin))?.into_iter();
    Ok(records.map(|(_, bytes)| bytes).collect())
}

/// The directory of the records about a pin. It is named by a digest, since a pin is any text.
fn origins_of(pin: &str) -> PathBuf {
    Path::new(ORIGINS).join(Digest::of_bytes(pin).to_string())
}

/// The names and contents of a directory's records. One that cannot be read says nothing.
fn records_in(volume: &Path, dir: &Path) -> files::Result<Vec<(String, Vec<u8>)>> {
    let read = |(path, _): (PathBuf, _)| {
        let bytes = untrusted::read(volume, dir.join(&path), RECORD_LIMIT).ok()??;
        Some((path.into_os_string().into_string().ok()?, bytes))
    };
    let records = files_below(volume, dir)?.into_iter();
    Ok(records.filter_map(read).collect())
}

/// The checksums of the archives that the volume holds.
pub fn list(volume: &Volume) -> files::Result<Vec<Digest>> {
    let entries = files_below(&volume.dir, archives())?.into_iter();
    let mut checksums: Vec<_> = entries.filter_map(|(path, _)| checksum(&path)).collect();
    checksums.dedup();
    Ok(checksums)
}

/// The checksum that an archive's name promises.
fn checksum(archive: &Path) -> Option<Digest> {
    let name = archive.file_name()?.to_str()?.split('.').next()?;
    Digest::try_from(name.to_owned()).ok()
}

/// Writes the volume's sources and its records to one file, and says how many sources there are.
pub fn export(volume: &Volume, file: &Path) -> files::Result<usize> {
    let mut sources = Vec::new();
    let mut add = |dir: &str, path: &Path, exported_in: &str| {
        if let Some(name) = path.to_str().filter(|name| archive::is_plain(name)) {
            let file = volume.dir.join(dir).join(name);
            sources.push((format!("{exported_in}{name}"), file));
        }
        sources.len()
    };
    let mut count = 0;
    for (path, found) in files_below(&volume.dir, SOURCE_CACHE)? {
        let is_unfinished = path.to_string_lossy().contains("/.tmp.");
        // What `add` stored has a second name once a build has used it.
        let is_twin = found.nlink() > 1 && path.extension().is_none();
        if !is_unfinished && !is_twin {
            count = add(SOURCE_CACHE, &path, "");
        }
    }
    for records in RECORDS {
        for (path, _) in files_below(&volume.dir, records)? {
            add(records, &path, &format!(".{records}/"));
        }
    }
    archive::write(file, EXPORT, &sources)?;
    Ok(count)
}

/// Adds an export's sources to the volume. Of a damaged export, nothing is added.
pub fn import(volume: &Volume, file: &Path) -> files::Result<Imported> {
    let unpacked = tempfile::tempdir_in(&volume.dir).at("write in", &volume.dir)?;
    if let Some(wrong) = archive::unpack(file, EXPORT, unpacked.path())?.first() {
        return Err(files::Error::Damaged {
            path: file.to_owned(),
            reason: format!("{}: {}", wrong.name, wrong.reason),
        });
    }
    let mut imported = Imported::default();
    for (path, _) in files_below(unpacked.path(), "")? {
        let new = unpacked.path().join(&path);
        let record = RECORDS.into_iter().find_map(|records| {
            let name = path.strip_prefix(format!(".{records}")).ok()?;
            name.file_name().map(|_| (Path::new(records).join(name), 0))
        });
        let (relative, sources) = record.unwrap_or((Path::new(SOURCE_CACHE).join(&path), 1));
        let promised = checksum(&path).filter(|_| relative.starts_with(archives()));
        if untrusted::resolve(&volume.dir, &relative)?.is_some() {
            imported.already_there += sources;
        } else if promised.is_none() || promised == Some(Digest::of_file(&new)?) {
            let target = volume.dir.join(relative);
            files::create_dir(target.parent().unwrap_or(&volume.dir))?;
            fs::rename(new, &target).at("write", &target)?;
            imported.added += sources;
        } else {
            let reason = "it does not have the checksum that it is named for";
            let left_out = Difference::new(path.to_string_lossy(), reason);
            imported.left_out.push(left_out);
        }
    }
    Ok(imported)
}

/// Leaves the volume's sources in a new directory, for nodes with a volume of their own.
pub fn hand_over(volume: &Volume, dir: &Path) -> files::Result<()> {
    let (partial, id) = (dir.with_extension("part"), uuid::Uuid::new_v4());
    files::fresh_dir(&partial)?;
    export(volume, &partial.join("export"))?;
    for holder in [&partial, &volume.dir] {
        files::write(&holder.join(HANDED_OVER), id.to_string())?;
    }
    fs::rename(partial, dir).at("write", dir)
}

/// Imports what was handed over, unless this volume is its origin or has it already.
pub fn take_over(volume: &Volume, dir: &Path) -> files::Result<()> {
    let id = fs::read(dir.join(HANDED_OVER)).at("read", dir)?;
    if !untrusted::read(&volume.dir, HANDED_OVER, 64).is_ok_and(|own| own.as_ref() == Some(&id)) {
        import(volume, &dir.join("export"))?;
        files::write(&volume.dir.join(HANDED_OVER), id)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first holds one archive, which has this checksum.
    fn two_volumes(root: &Path) -> ([Volume; 2], Digest) {
        let volumes = ["first", "second"].map(|name| {
            let (name, dir) = (name.to_owned(), root.join(name));
            files::create_dir(&dir).unwrap();
            Volume { name, dir }
        });
        let archive = root.join("app-1.tar.gz");
        files::write(&archive, "the archive").unwrap();
        let checksum = add(&volumes[0], &archive).unwrap();
        (volumes, checksum)
    }

    #[test]
    fn a_node_gets_the_submitters_sources_once() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        let ([login, node], checksum) = two_volumes(root.path());
        hand_over(&login, &at("shared")).unwrap();
        take_over(&node, &at("shared")).unwrap();
        assert_eq!(list(&node).unwrap(), [checksum]);

        files::remove(&at("shared/export")).unwrap();
        for volume in [login, node] {
            take_over(&volume, &at("shared")).unwrap();
        }
    }

    #[test]
    fn an_archive_is_found_by_its_name_after_an_export_and_an_import() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        let ([from, to], _) = two_volumes(root.path());
        let bare = named(&from, "app-1.tar.gz").unwrap().unwrap();
        fs::hard_link(&bare, bare.with_extension("tar.gz")).unwrap();

        assert_eq!(export(&from, &at("export")).unwrap(), 1);
        assert_eq!(import(&to, &at("export")).unwrap().added, 1);
        let found = named(&to, "app-1.tar.gz").unwrap().unwrap();
        assert_eq!(fs::read_to_string(found).unwrap(), "the archive");
    }
}

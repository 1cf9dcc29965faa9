//! Shows an agent what builds have written, read-only and without the secrets that they wrote down.
//!
//! A stage or a prefix may have gigabytes, so it is mounted, and only its unfit files are covered.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::files::{self, At, Digest, background};
use crate::runner::{Access, Mount, Source};
use crate::text::{self, Holding};

/// Directories that keep a build's environment or a remote's address, partly compressed.
const RECORDS: [&str; 2] = [".spack", ".git"];

/// What becomes of a file that holds a secret.
pub enum Secrets {
    /// The agent's own tools redact whatever they read.
    LeftToTheReader,
    /// A text gives way to a redacted copy, which is kept in this directory.
    Redacted(PathBuf),
    /// For a backend that cannot put one file in another's place.
    Hidden,
}

pub struct Sight {
    secrets: Secrets,
    /// The files that the agent is kept from, by name and length. A build may have copied one.
    private: BTreeMap<(OsString, u64), Vec<PathBuf>>,
    /// The paths at which the agent finds a cover, or an empty directory.
    covered: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Hidden,
    Redacted,
}

/// By the path below the directory that is shown.
type Covers = BTreeMap<PathBuf, Cover>;

impl Sight {
    /// For the agent whose job has these `mounts`.
    pub fn new(mounts: &[Mount], secrets: Secrets) -> Self {
        let mut private = BTreeMap::<_, Vec<_>>::new();
        let hidden = (mounts.iter()).filter(|it| matches!(it.source, Source::Hidden(_)));
        for entry in hidden.flat_map(|it| WalkDir::new(it.host_path())).flatten() {
            if let Ok(found) = entry.metadata()
                && found.is_file()
                && found.len() > 0
            {
                let key = (entry.file_name().to_owned(), found.len());
                private.entry(key).or_default().push(entry.into_path());
            }
        }
        let is_cover = |it: &&Mount| matches!(it.source, Source::Hidden(_) | Source::Empty);
        let covered = mounts.iter().filter(is_cover).map(|it| it.target.clone());
        Self {
            secrets,
            private,
            covered: covered.collect(),
        }
    }

    /// Whether the agent is kept from a path below `root`, where it sees one of its own mounts.
    pub fn is_covered(&self, root: &Path, relative: &Path) -> bool {
        let mut within = self.covered.iter().flat_map(|it| it.strip_prefix(root));
        within.any(|it| relative.starts_with(it))
    }

    /// The mount of `dir`, and at most `most` covers within it. None at all if nothing is left.
    pub fn show(&self, dir: &Mount, most: usize) -> files::Result<Vec<Mount>> {
        let root = dir.host_path();
        let mut covers = self.covers(&root)?;
        merge(&mut covers, most);
        if covers.contains_key(Path::new("")) {
            return Ok(Vec::new());
        }
        let mut mounts = vec![dir.clone()];
        for (relative, cover) in covers {
            let path = root.join(&relative);
            let source = match (&self.secrets, cover) {
                (Secrets::Redacted(copies), Cover::Redacted) => {
                    let name = Digest::of([path.as_os_str().as_encoded_bytes()]);
                    let copy = copies.join(name.to_string());
                    let original = File::open(&path).at("read", &path)?;
                    files::write_with(&copy, |it| text::copy_redacted(original, it))?;
                    Source::Path(copy)
                }
                _ => Source::Hidden(path),
            };
            let target = dir.target.join(relative);
            mounts.push(Mount::new(source, target, Access::ReadOnly));
        }
        Ok(mounts)
    }

    fn covers(&self, root: &Path) -> files::Result<Covers> {
        let mut covers = Covers::new();
        let mut walk = WalkDir::new(root).into_iter();
        while let Some(entry) = walk.next() {
            background::check().at("list", root)?;
            let (path, cover) = match &entry {
                // What the controller cannot read, a container's root may.
                Err(error) => (error.path().unwrap_or(root), Some(Cover::Hidden)),
                Ok(it) if it.file_type().is_file() => {
                    let cover = self.cover(it.path());
                    (it.path(), cover.unwrap_or(Some(Cover::Hidden)))
                }
                Ok(it) if it.file_type().is_dir() && is_record(it.path()) => {
                    walk.skip_current_dir();
                    (it.path(), Some(Cover::Hidden))
                }
                Ok(_) => continue,
            };
            let Some(cover) = cover else { continue };
            let relative = path.strip_prefix(root).unwrap_or(Path::new(""));
            match relative.ancestors().find(|it| can_be_mounted(it)) {
                Some(around) if around != relative => hide(&mut covers, around),
                _ if relative.ancestors().any(|it| covers.contains_key(it)) => {}
                _ => drop(covers.insert(relative.to_owned(), cover)),
            }
        }
        Ok(covers)
    }

    fn cover(&self, path: &Path) -> io::Result<Option<Cover>> {
        if self.is_private(path) {
            return Ok(Some(Cover::Hidden));
        }
        if let Secrets::LeftToTheReader = self.secrets {
            return Ok(None);
        }
        Ok(match text::holding(path)? {
            Holding::NoSecret => None,
            Holding::SecretInText => Some(Cover::Redacted),
            Holding::SecretInBinary => Some(Cover::Hidden),
        })
    }

    /// Whether it is a copy of a file that the agent is kept from.
    pub fn is_private(&self, path: &Path) -> bool {
        let key = path.file_name().zip(path.metadata().ok());
        let key = key.map(|(name, found)| (name.to_owned(), found.len()));
        let Some(alike) = key.and_then(|key| self.private.get(&key)) else {
            return false;
        };
        let digest = Digest::of_file(path).ok();
        // A hidden directory may hold the session, and so the very file.
        (alike.iter()).any(|it| it != path && Digest::of_file(it).ok() == digest)
    }
}

fn is_record(dir: &Path) -> bool {
    RECORDS.iter().any(|name| dir.ends_with(name))
}

/// Whether every backend can name it. Some take their mounts as a list with commas and colons.
fn can_be_mounted(relative: &Path) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "/._+-@= ".contains(c);
    relative.to_str().is_some_and(|it| it.chars().all(is_plain))
}

/// Covers a whole directory, in place of what is below it.
fn hide(covers: &mut Covers, dir: &Path) {
    if !dir.ancestors().any(|it| covers.contains_key(it)) {
        covers.retain(|path, _| !path.starts_with(dir));
        covers.insert(dir.to_owned(), Cover::Hidden);
    }
}

/// Gets by with `most` covers, by hiding the directories that have the most, such as one of test
/// keys. Those at the top, such as `include` or `spack-src`, go last.
fn merge(covers: &mut Covers, most: usize) {
    while covers.len() > most {
        let mut counts = BTreeMap::<&Path, usize>::new();
        for parent in covers.keys().filter_map(|it| it.parent()) {
            *counts.entry(parent).or_default() += 1;
        }
        let fullest = counts.into_iter().max_by_key(|(dir, count)| {
            let depth = dir.iter().count();
            (depth.min(2), *count, depth)
        });
        let Some(dir) = fullest.map(|(dir, _)| dir.to_path_buf()) else {
            return;
        };
        hide(covers, &dir);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const SECRET: &str = "A_TOKEN=made-up\n";

    /// Each mount below `/seen`, with what a reader finds there.
    fn shown(sight: &Sight, dir: &Path, most: usize) -> Vec<String> {
        let mounts = sight.show(&Mount::path(dir, "/seen", Access::ReadOnly), most);
        let describe = |mount: Mount| {
            assert_eq!(mount.access, Access::ReadOnly);
            let found = match &mount.source {
                Source::Path(path) => std::fs::read_to_string(path).unwrap_or_default(),
                _ => "hidden".into(),
            };
            format!("{} {found}", mount.target.display()).trim().into()
        };
        mounts.unwrap().into_iter().map(describe).collect()
    }

    #[test]
    fn secrets_records_and_copies_of_private_files_are_covered_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let at = |path: &str| dir.path().join(path);
        text::keep_secret("made-up-in-an-object");
        for (path, text) in [
            ("ignored/notes", "mine"),
            ("stage/copied/notes", "mine"),
            ("stage/other/notes", "ours"),
            ("stage/env.txt", SECRET),
            ("stage/odd/a,b", SECRET),
            ("stage/a.o", "\0made-up-in-an-object"),
            ("stage/b.o", "\0A_TOKEN=some-format"),
            ("stage/.spack/out.gz", ""),
        ] {
            files::write(&at(path), text).unwrap();
        }
        symlink("env.txt", at("stage/link")).unwrap();
        let hidden = Source::Hidden(at("ignored"));
        let hidden = [Mount::new(hidden, "/ignored", Access::ReadOnly)];
        let seen = |secrets| shown(&Sight::new(&hidden, secrets), &at("stage"), 10);

        let mut expected = vec![
            "/seen",
            "/seen/.spack hidden",
            "/seen/a.o hidden",
            "/seen/copied/notes hidden",
            "/seen/env.txt A_TOKEN=[redacted]",
            "/seen/odd hidden",
        ];
        assert_eq!(seen(Secrets::Redacted(at("copies"))), expected);
        expected[4] = "/seen/env.txt hidden";
        assert_eq!(seen(Secrets::Hidden), expected);
        let expected = [expected[0], expected[1], expected[3]];
        assert_eq!(seen(Secrets::LeftToTheReader), expected);
    }

    #[test]
    fn too_many_secrets_cost_their_directory_and_at_last_the_whole() {
        let dir = tempfile::tempdir().unwrap();
        for path in ["env", "src/a/one", "src/keys/1", "src/keys/2", "src/keys/3"] {
            files::write(&dir.path().join(path), SECRET).unwrap();
        }
        let seen = |most| shown(&Sight::new(&[], Secrets::Hidden), dir.path(), most);
        assert_eq!(
            seen(3)[2..],
            ["/seen/src/a/one hidden", "/seen/src/keys hidden"]
        );
        assert_eq!(seen(2)[1..], ["/seen/env hidden", "/seen/src hidden"]);
        assert_eq!(seen(1), [""; 0]);
    }
}

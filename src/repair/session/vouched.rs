//! The files that a finished session vouches for, to notice when one of them is edited later.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Dir, Session};
use crate::config::Config;
use crate::files::{Digest, Result, tree};
use crate::repair::guard::Snapshot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vouched {
    trees: BTreeMap<PathBuf, Tree>,
    /// The names of the files that the run's own output went to, which are no input.
    outputs: Vec<String>,
    /// The settings that choose Spack, its other recipes and the image.
    pub settings: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tree {
    content: Digest,
    /// Of its files' times and sizes, so that a large source is read again only once it is touched.
    stamp: Digest,
}

impl Vouched {
    pub fn take(paths: Vec<PathBuf>, settings: Option<Digest>) -> Result<Self> {
        let is_inside = |file: &PathBuf| paths.iter().any(|path| file.starts_with(path));
        let outputs = tree::outputs().filter(is_inside);
        let outputs = outputs.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        let outputs: Vec<_> = outputs.collect();
        let (mut trees, skip) = (BTreeMap::new(), skipped(&outputs));
        for path in paths {
            if let std::collections::btree_map::Entry::Vacant(entry) = trees.entry(path) {
                let stamp = stamp(entry.key(), &skip)?;
                let content = tree::digest(entry.key(), &skip)?;
                entry.insert(Tree { content, stamp });
            }
        }
        Ok(Self {
            trees,
            outputs,
            settings,
        })
    }

    /// A file or directory that is no longer what it was, or cannot be read.
    pub fn changed(&self) -> Option<&Path> {
        let skip = skipped(&self.outputs);
        let (path, _) = self.trees.iter().find(|(path, was)| {
            stamp(path, &skip).ok() != Some(was.stamp)
                && tree::digest(path, &skip).ok() != Some(was.content)
        })?;
        Some(path)
    }
}

impl Session {
    /// Why a finished session's result no longer holds, if it does not.
    pub fn why_outdated(&self, dir: &Dir) -> Option<String> {
        let state = Some(self.state).filter(|it| it.is_finished())?;
        let what = match &self.vouched {
            Some(vouched) => vouched.changed()?.display().to_string(),
            None if self.has_its_last_inputs(dir) => return None,
            None => "the recipe, or another input,".into(),
        };
        Some(format!(
            "{} has changed since it was {state}",
            crate::text::plain(&what)
        ))
    }

    /// For a session that has only one digest of its inputs, and not their paths.
    fn has_its_last_inputs(&self, dir: &Dir) -> bool {
        let Some(then) = self.attempts.last().and_then(|it| it.inputs) else {
            return true;
        };
        let digest = |path: &PathBuf| tree::digest(path, tree::BYPRODUCTS).ok();
        let now = || {
            let start = Snapshot::open(&dir.guard("start")).ok()??;
            let recipes = start.dirs().map(digest).collect::<Option<Vec<_>>>()?;
            let mut parts = vec![Digest::of(recipes)];
            if self.goal().build_local_source {
                let source = self.fixed.get("workspace.source_repository")?;
                parts.push(digest(&serde_json::from_str(source).ok()?)?);
            }
            Some(parts)
        };
        now().is_some_and(|parts| {
            let is_it = |site| Digest::of(parts.iter().copied().chain(site)) == then;
            is_it(None) || sites(dir).any(|site| is_it(digest(&site)))
        })
    }
}

/// The `runner.spack_config` of each configuration whose session is in `dir`.
fn sites(dir: &Dir) -> impl Iterator<Item = PathBuf> {
    let beside = dir.path().parent().and_then(|it| it.read_dir().ok());
    let files = beside.into_iter().flatten().flatten().map(|it| it.path());
    let files = files.filter(|it| it.is_file() && it.extension().is_some_and(|it| it == "toml"));
    files.filter_map(|file| Config::load(&file).ok()?.runner.spack_config)
}

fn skipped(outputs: &[String]) -> Vec<&str> {
    let outputs = outputs.iter().map(String::as_str);
    tree::BYPRODUCTS.iter().copied().chain(outputs).collect()
}

fn stamp(root: &Path, skip: &[&str]) -> Result<Digest> {
    let stamps = tree::entries(root, skip)?.into_iter().map(|(path, file)| {
        let changed = (!file.is_dir()).then(|| (file.ctime(), file.ctime_nsec(), file.len()));
        let stamp = format!("{changed:?} {}", file.ino());
        Digest::of([path.as_os_str().as_bytes(), stamp.as_bytes()])
    });
    Ok(Digest::of(stamps))
}

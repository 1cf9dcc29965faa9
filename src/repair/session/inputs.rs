//! What a finished session was verified from, so that a later edit is noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Dir, Session};
use crate::config::Config;
use crate::config::project::settings_digest;
use crate::files::{Digest, Result, tree};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    trees: BTreeMap<PathBuf, Tree>,
    /// The names of the files that the run's own output went to, which are no input.
    outputs: Vec<String>,
    /// The digest of the settings that choose Spack, its other recipes and the image.
    settings: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tree {
    content: Digest,
    /// The digest of its files' times and sizes. Until that changes, `content` is not taken again.
    stamp: Digest,
}

impl Inputs {
    /// Digests each of `paths`, a file or a directory.
    pub fn take(paths: BTreeSet<PathBuf>, settings: Option<Digest>) -> Result<Self> {
        let is_inside = |file: &PathBuf| paths.iter().any(|path| file.starts_with(path));
        let outputs = tree::outputs().filter(is_inside);
        let outputs = outputs.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        let outputs: Vec<_> = outputs.collect();
        let (mut trees, skip) = (BTreeMap::new(), skipped(&outputs));
        for path in paths {
            let (stamp, content) = (stamp(&path, &skip)?, tree::digest(&path, &skip)?);
            trees.insert(path, Tree { content, stamp });
        }
        Ok(Self {
            trees,
            outputs,
            settings,
        })
    }

    /// A file or directory that is no longer what it was, or cannot be read.
    fn changed(&self) -> Option<&Path> {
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
        let what = match &self.inputs {
            Some(inputs) => inputs.changed()?.display().to_string(),
            None if self.has_its_last_inputs(dir) => return None,
            None => "the recipe, or another input,".into(),
        };
        Some(format!(
            "{} has changed since it was {state}",
            crate::text::plain(&what)
        ))
    }

    /// Whether `config` chooses another Spack, other recipes or another image than the pass had.
    pub fn has_other_settings_than(&self, config: &Config) -> bool {
        let settings = self.inputs.as_ref().and_then(|it| it.settings);
        settings.is_some_and(|then| then != settings_digest(config))
    }

    /// Whether nothing has changed, for a stored session that has no [`Inputs`] but one digest.
    fn has_its_last_inputs(&self, dir: &Dir) -> bool {
        let Some(then) = self.attempts.last().and_then(|it| it.inputs) else {
            return true;
        };
        let digest = |path: &PathBuf| tree::digest(path, tree::BYPRODUCTS).ok();
        let now = || {
            let start = dir.snapshot("start").ok()??;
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
    Ok(tree::Stamps::take([root], skip)?.digest())
}

//! Which of the user's files a job is kept from: those that git ignores, and settings with secrets.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::files::{self, untrusted};
use crate::git::ignored;
use crate::runner::{Access, Mount, Source};
use crate::spack::recipe::repository::MANIFEST;
use crate::spack::{Layout, Result};
use crate::text;

const RECIPE: &str = "package.py";
/// The largest file that is searched for secrets. A larger one is no list of settings.
const LARGEST_SETTINGS: u64 = 1 << 20;

impl Layout {
    /// Mounts that hide private files within `mounts`. `is_models` says that a model steers the
    /// job.
    pub fn hidden(&self, mounts: &[Mount], is_models: bool) -> Result<Vec<Mount>> {
        // A recipe on the host can read the user's whole home.
        if !is_models && !self.backend.isolates() {
            return Ok(Vec::new());
        }
        let mut private = Vec::new();
        for checkout in self.users_checkouts() {
            let root = checkout.host_path();
            let mut paths = git_settings(&root);
            paths.retain(|file| holds_secret(file));
            if is_models {
                paths.extend(self.ignored_below(&root)?);
            }
            private.extend(paths.into_iter().map(|path| (checkout, path)));
        }
        // The user's own recipes need the site's mirrors, and so their credentials.
        let is_stranger = is_models || self.project.is_pull_request;
        if let Some(site) = self.site.as_ref().filter(|_| is_stranger) {
            let entries = fs::read_dir(&site.target).into_iter().flatten().flatten();
            let files = entries.map(|entry| entry.path());
            private.extend(files.filter(|it| holds_secret(it)).map(|it| (site, it)));
        }

        let mut hidden = BTreeMap::new();
        for (around, path) in private {
            learn(&path);
            // A site's tree may hold a checkout, and so show its files a second time.
            let holds = |it: &&Mount| mounts.contains(it) && path.starts_with(it.host_path());
            for around in self.trees.iter().filter(holds).chain([around]) {
                let target = self.seen_in(around, &path);
                let is_covered =
                    |it: &Mount| it.source == Source::Empty && target.starts_with(&it.target);
                if !mounts.iter().any(is_covered) {
                    hidden.insert(target, Source::Hidden(path.clone()));
                }
            }
        }
        let mount = |(target, source)| Mount::new(source, target, Access::ReadOnly);
        Ok(hidden.into_iter().map(mount).collect())
    }

    /// The checkouts that a person works in, and not those that this tool has cloned.
    fn users_checkouts(&self) -> impl Iterator<Item = &Mount> {
        let clones = self.project.cache.join("upstream").canonicalize().ok();
        // The host's Spack keeps what it runs with among its ignored files.
        let spack = (!self.backend.uses_host_spack()).then_some(&self.spack);
        let all = [&self.source, &self.packages].into_iter();
        all.chain(&self.builtin).chain(spack).filter(move |mount| {
            let path = mount.host_path();
            clones.as_ref().is_none_or(|it| !path.starts_with(it))
        })
    }

    /// What git ignores, apart from the recipes: those are the task, whatever git makes of them.
    fn ignored_below(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let recipes = self.project.repository.packages_dir();
        let mut private = Vec::new();
        for path in ignored::below(root)? {
            if path.is_dir() && (recipes.starts_with(&path) || path.parent() == Some(&recipes)) {
                private.extend(self.ignored_below(&path)?);
            } else if !path.ends_with(MANIFEST) && !is_part_of_a_recipe(&path, &recipes) {
                private.push(path);
            }
        }
        Ok(private)
    }
}

/// The files of a checkout that a proof does not pass on: ignored ones that are named with a dot,
/// or that hold a secret. Other ignored files stay, since a build may need them.
pub struct Private<'a> {
    pub checkout: &'a Path,
    /// Asked of git when it is first needed.
    ignored: Option<Vec<PathBuf>>,
}

impl<'a> Private<'a> {
    pub fn within(checkout: &'a Path) -> Self {
        let ignored = None;
        Self { checkout, ignored }
    }

    pub fn contains(&mut self, file: &Path) -> files::Result<bool> {
        if self.ignored.is_none() {
            self.ignored = Some(ignored::below(self.checkout)?);
        }
        let mut ignored = self.ignored.iter().flatten();
        let around = ignored.find(|path| file.starts_with(path));
        Ok(around.is_some_and(|it| has_dot(it) || has_dot(file) || holds_secret(file)))
    }
}

fn has_dot(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether it is a `package.py`, or what one names, such as a patch.
fn is_part_of_a_recipe(path: &Path, recipes: &Path) -> bool {
    let mut dirs = path.ancestors().skip(1);
    let Some(dir) = dirs.find(|it| it.parent() == Some(recipes)) else {
        return false;
    };
    let name = path.strip_prefix(dir).unwrap_or(path).to_string_lossy();
    let recipe = text(&dir.join(RECIPE));
    let ends = if path.is_dir() { "\"'/" } else { "\"'" };
    let is_named = |end| ['"', '\''].map(|start| format!("{start}{name}{end}"));
    name == RECIPE || (ends.chars().flat_map(is_named)).any(|quoted| recipe.contains(&quoted))
}

/// A clone's settings and its submodules', where a remote's address or a header may hold a token.
fn git_settings(checkout: &Path) -> Vec<PathBuf> {
    let modules = WalkDir::new(checkout.join(".git/modules")).into_iter();
    let modules = modules.filter_entry(|entry| entry.file_name() != "objects");
    let files = modules.flatten().map(walkdir::DirEntry::into_path);
    let own = checkout.join(".git/config");
    files
        .chain([own])
        .filter(|it| it.ends_with("config"))
        .collect()
}

fn holds_secret(file: &Path) -> bool {
    let text = text(file);
    text::redact(&text) != text
}

/// Has the secrets of a file such as `.env` redacted by value, since a build can still print them.
fn learn(file: &Path) {
    if has_dot(file) || file.extension().is_some_and(|it| it == "env") {
        text::keep_secrets_of(&text(file));
    }
}

/// A small regular file's text. Empty for anything else.
fn text(file: &Path) -> String {
    let (dir, name) = file.parent().zip(file.file_name()).unzip();
    let (dir, name) = (dir.unwrap_or(file), name.unwrap_or_default());
    let bytes = untrusted::read(dir, name, LARGEST_SETTINGS);
    String::from_utf8_lossy(&bytes.ok().flatten().unwrap_or_default()).into_owned()
}

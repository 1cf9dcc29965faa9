//! What a branch has done to a repository's recipes, according to git.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use similar::{ChangeTag, TextDiff};

use super::recipe::{Directive, Recipe, Value};
use super::repository::MANIFEST;
use super::{Repository, Spec};
use crate::store::{self, upstream::git};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ChangesError {
    #[error("cannot run git")]
    #[diagnostic(help("install git, or name the specs"))]
    NoGit(#[source] io::Error),
    #[error("cannot compare {} with {base}: {reason}", folder.display())]
    #[diagnostic(help(
        "the recipes must be in a git clone that has the base and the history since; \
         in GitHub Actions set `fetch-depth: 0`, and in GitLab `GIT_DEPTH: 0`"
    ))]
    Git {
        folder: PathBuf,
        base: String,
        reason: String,
    },
}

type Result<T> = std::result::Result<T, ChangesError>;

/// The working tree, with what is not committed, against the commit at which it left a base.
pub struct Changes<'a> {
    repository: &'a Repository,
    base: String,
    fork: String,
}

impl<'a> Changes<'a> {
    pub fn since(repository: &'a Repository, base: &str) -> Result<Self> {
        let mut changes = Self {
            repository,
            base: base.to_owned(),
            fork: String::new(),
        };
        let fork = changes.git(&["merge-base", "--end-of-options", base, "HEAD"])?;
        String::from_utf8_lossy(&fork)
            .trim()
            .clone_into(&mut changes.fork);
        // Git would report no change there, which would pass for a success.
        if changes.git(&["check-ignore", "--quiet", MANIFEST]).is_ok() {
            return Err(changes.fault("the clone around it ignores it".into()));
        }
        Ok(changes)
    }

    /// The commit at which the branch left the base.
    pub fn fork(&self) -> &str {
        &self.fork
    }

    /// The top of the clone, which annotations name files from.
    pub fn top(&self) -> Result<PathBuf> {
        let top = self.git(&["rev-parse", "--show-toplevel"])?;
        Ok(OsStr::from_bytes(top.trim_ascii_end()).into())
    }

    /// The files that differ, below the repository's root.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let diff = [
            "diff",
            "--name-only",
            "--no-renames",
            "--relative",
            "-z",
            &self.fork,
            "--",
        ];
        let mut names = self.git(&diff)?;
        names.extend(self.git(&["ls-files", "--others", "--exclude-standard", "-z"])?);
        let names = names
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty());
        let paths = names.map(|name| self.repository.root.join(OsStr::from_bytes(name)));
        let is_bytecode = |path: &PathBuf| path.iter().any(|part| part == "__pycache__");
        Ok(paths.filter(|path| !is_bytecode(path)).collect())
    }

    /// What to build, for the packages that these files belong to. A removed one has nothing.
    pub fn specs(&self, files: &[PathBuf]) -> Vec<Spec> {
        let packages = self.repository.packages_dir();
        let folders = files
            .iter()
            .filter_map(|file| file.strip_prefix(&packages).ok()?.iter().next());
        let mut specs = Vec::new();
        for folder in folders.collect::<BTreeSet<_>>() {
            let name = self.repository.name_of(&folder.to_string_lossy());
            let folder = packages.join(folder);
            let recipe = folder.join("package.py");
            let Ok(now) = fs::read(&recipe) else { continue };
            let has_others = files
                .iter()
                .any(|it| it.starts_with(&folder) && *it != recipe);
            let before = self.before(&recipe).unwrap_or_default();
            let touched = touched(&name, &before, &String::from_utf8_lossy(&now), has_others);
            specs.extend(touched.iter().filter_map(|text| text.parse::<Spec>().ok()));
        }
        specs
    }

    /// A file's text at the fork, if it was there.
    pub fn before(&self, file: &Path) -> Option<String> {
        let relative = file.strip_prefix(&self.repository.root).ok()?;
        let object = format!("{}:./{}", self.fork, relative.to_str()?);
        let bytes = self.git(&["cat-file", "blob", &object]).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn git(&self, args: &[&str]) -> Result<Vec<u8>> {
        let folder = &self.repository.root;
        let mut command = git::command(folder);
        // A partial clone would fetch the objects that it lacks.
        command.envs(store::offline().then_some(("GIT_ALLOW_PROTOCOL", "")));
        let output = command.args(args).output().map_err(ChangesError::NoGit)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let complaint = git::complaint(&output.stderr);
        Err(self.fault(complaint.unwrap_or("they share no commit".into())))
    }

    fn fault(&self, reason: String) -> ChangesError {
        ChangesError::Git {
            folder: self.repository.root.clone(),
            base: self.base.clone(),
            reason,
        }
    }
}

/// The lines of `now`, counted from 1, that `before` does not have.
pub(super) fn new_lines(before: &str, now: &str) -> BTreeSet<usize> {
    let (before, now) = (before.replace("\r\n", "\n"), now.replace("\r\n", "\n"));
    let diff = TextDiff::from_lines(&before, &now);
    let added = diff
        .iter_all_changes()
        .filter(|it| it.tag() == ChangeTag::Insert);
    added.filter_map(|it| Some(it.new_index()? + 1)).collect()
}

/// Each new or altered version, and the default one if anything else was touched.
fn touched(name: &str, before: &str, now: &str, has_other_files: bool) -> Vec<String> {
    let (old, new) = (Recipe::parse(before), Recipe::parse(now));
    let is_true =
        |it: &Directive, key| it.call.keywords.get(key) == Some(&Value::Code("True".into()));
    // A branch moves, and Spack refuses a deprecated version.
    let releases: Vec<_> = (new.named("version"))
        .filter(|it| !it.call.keywords.contains_key("branch") && !is_true(it, "deprecated"))
        .filter_map(|it| Some((it, it.version()?)))
        .collect();
    let is_new = |it: &Directive| old.named("version").all(|known| known.call != it.call);
    let mut specs = Vec::new();
    for (_, version) in releases.iter().filter(|(it, _)| is_new(it)) {
        let mut all = new.named("version").filter_map(Directive::version);
        // `@1.2` also means 1.2.1.
        let is_ambiguous = all.any(|other| other != *version && other.starts_with(version));
        specs.push(format!(
            "{name}@{}{version}",
            if is_ambiguous { "=" } else { "" }
        ));
    }
    let preferred = releases.iter().find(|(it, _)| is_true(it, "preferred"));
    let has_default = (preferred.or(releases.first())).is_some_and(|(it, _)| is_new(it));
    let has_more = has_other_files || without_versions(&old, before) != without_versions(&new, now);
    if specs.is_empty() || (has_more && !has_default) {
        specs.insert(0, name.to_owned());
    }
    specs
}

fn without_versions<'a>(recipe: &Recipe, text: &'a str) -> Vec<&'a str> {
    let is_version = |number| recipe.named("version").any(|it| it.lines.contains(&number));
    let lines = (1..)
        .zip(text.lines())
        .filter(|(number, _)| !is_version(*number));
    lines
        .map(|(_, line)| line)
        .filter(|line| !line.trim().is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = "class A(Package):\n    version('2.0', sha256='b')\n    \
        version('1.0.1', sha256='a')\n    depends_on('zlib')\n";

    #[test]
    fn new_versions_are_built_and_the_default_when_more_has_changed() {
        let newest = "    version('2.1', sha256='c')\n    version('2.0'";
        let older = "    version('1.0', sha256='c')\n    depends_on";
        let branch = "    version('main', branch='main')\n    version('2.0'";
        let (first, last, other) = ("    version('2.0'", "    depends_on", ("zlib", "xz"));
        for (edits, expected) in [
            (&[(first, newest)][..], &["a@2.1"][..]),
            (&[(first, newest), other], &["a@2.1"]),
            (&[(last, older)], &["a@=1.0"]),
            (&[(last, older), other], &["a", "a@=1.0"]),
            (&[("sha256='a'", "sha256='z'")], &["a@1.0.1"]),
            (&[(first, branch)], &["a"]),
            (&[other], &["a"]),
        ] {
            let edit = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
            let now = edits.iter().fold(BEFORE.to_owned(), edit);
            assert_eq!(touched("a", BEFORE, &now, false), expected, "{now}");
        }
        assert_eq!(touched("a", "", BEFORE, false), ["a@2.0", "a@1.0.1"]);
    }
}

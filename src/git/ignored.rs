//! Finds the files that git ignores, which is where people keep their tokens and private notes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Error, Git};
use crate::files::tree::STATE_DIR;
use crate::files::{self, At, Cache, Result};

/// Names that count as ignored without a rule, unless they are tracked. Ours holds whole logs.
const PRIVATE: [&str; 8] = [
    STATE_DIR,
    ".env",
    ".env.*",
    ".envrc",
    ".git-credentials",
    ".netrc",
    ".npmrc",
    ".pypirc",
];
/// Directories that are never reported: tools make them by the thousand, and of nothing private.
const CACHES: [&str; 2] = ["__pycache__", ".ruff_cache"];

/// The outermost files and directories below `root` that git ignores, also in nested repositories.
///
/// Links and empty directories hold nothing, and are left out. A `root` that is in no repository,
/// or that is ignored as a whole, is judged by its own `.gitignore` files and the user's global
/// one.
pub fn below(root: &Path) -> Result<Vec<PathBuf>> {
    let listing = list(root, &[])?;
    // Keyed by bytes, which hash far faster than paths do. A nested repository ends in a slash.
    let (mut names, mut dirs) = (HashSet::new(), HashSet::new());
    for name in listing.iter().map(|it| it.components().as_path()) {
        names.insert(name.as_os_str());
        for dir in name.ancestors().skip(1) {
            if !dirs.insert(dir.as_os_str()) {
                break;
            }
        }
    }

    let mut ignored = Vec::new();
    let mut walk = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        // What cannot be listed cannot be read by a job either.
        let Ok(entry) = entry else { continue };
        let (path, kind) = (entry.path(), entry.file_type());
        let name = path.strip_prefix(root).unwrap_or(path).as_os_str();
        if dirs.contains(name) {
            continue;
        }
        if kind.is_dir() {
            walk.skip_current_dir();
        }
        let is_own =
            entry.file_name() == ".git" || CACHES.iter().any(|it| entry.file_name() == *it);
        if names.contains(name) {
            if kind.is_dir() && path.join(".git").exists() {
                ignored.extend(below(path)?);
            }
        } else if !is_own && (kind.is_file() || (kind.is_dir() && has_entries(path))) {
            ignored.push(path.to_owned());
        }
    }
    ignored.sort();
    Ok(ignored)
}

/// Whether git ignores a file, by the rules of `below`. `here` is a directory that is worked in,
/// and so counts as the top of whatever lies in it.
pub fn contains(file: &Path, here: &Path) -> Result<bool> {
    let Ok(file) = file.canonicalize() else {
        return Ok(false);
    };
    let dir = file.parent().unwrap_or(&file);
    let is_top = |it: &&Path| *it == here || it.join(".git").exists();
    let root = dir.ancestors().find(is_top).unwrap_or(dir);
    let name = file.strip_prefix(root).unwrap_or(&file);
    Ok(list(root, &[name])?.is_empty())
}

fn has_entries(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|mut it| it.next().is_some())
}

/// The files that are tracked or not ignored, below `root` and among `only` if any are given.
fn list(root: &Path, only: &[&Path]) -> Result<Vec<PathBuf>> {
    let mut args = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ]
    .map(OsString::from)
    .to_vec();
    args.extend(PRIVATE.map(|name| format!("--exclude={name}").into()));
    args.push("--".into());
    args.extend(only.iter().map(OsString::from));
    let git = Git::at(root);
    let is_judged = root.join(".git").exists()
        || (git.text(&["check-ignore", "-q", "."])).is_err_and(|it| it.is_no());
    let git = git.env("GIT_LITERAL_PATHSPECS", "1");
    // Git also refuses a repository that is damaged, or another user's.
    if let Some(Ok(listing)) = is_judged.then(|| git.paths(&args)) {
        return Ok(listing);
    }
    let git = git.env("GIT_DIR", empty_repository()?);
    match git.env("GIT_WORK_TREE", root).paths(&args) {
        Err(Error::NoGit(error)) => Err(error).at("run git in", root),
        listed => (listed.map_err(io::Error::other)).at("find the files that git ignores in", root),
    }
}

/// An empty repository. It stays in the cache, so that a killed process leaves none behind.
fn empty_repository() -> Result<PathBuf> {
    let dir = Cache::from_env()?.join("empty.git");
    if !dir.join("HEAD").exists() {
        files::create_dir(&dir.join("objects"))?;
        files::create_dir(&dir.join("refs"))?;
        files::write(&dir.join("HEAD"), "ref: refs/heads/main\n")?;
    }
    Ok(dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ignored_files_are_found_with_or_without_a_repository_and_in_nested_ones() {
        let scratch = tempfile::tempdir().unwrap();
        let root = &scratch.path().canonicalize().unwrap();
        for (name, text) in [
            (".gitignore", "*.key\nout/\n"),
            (".env", ""),
            ("forced.key", ""),
            ("new/a.c", ""),
            ("new/[a].key", ""),
            ("new/__pycache__/a.key", ""),
            ("nested/.gitignore", "notes\n"),
            ("nested/notes", ""),
            ("out/.gitignore", "own\n"),
            ("out/own", ""),
            ("out/other", ""),
        ] {
            files::write(&root.join(name), text).unwrap();
        }
        let found = |dir: &str| {
            let paths = below(&root.join(dir)).unwrap().into_iter();
            let names = paths.map(|it| it.strip_prefix(root).unwrap().display().to_string());
            names.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(found(""), ".env forced.key nested/notes new/[a].key out");
        for line in ["init", "init nested", "add --force forced.key"] {
            Git::setup(root, line);
        }
        assert_eq!(found(""), ".env nested/notes new/[a].key out");
        assert_eq!(found("new"), "new/[a].key");
        assert_eq!(found("out"), "out/own");
        for (file, here, expected) in [
            ("new/[a].key", "new", true),
            ("forced.key", "", false),
            ("nested/notes", "", true),
            ("out/other", "", true),
            ("out/other", "out", false),
        ] {
            let is_ignored = contains(&root.join(file), &root.join(here)).unwrap();
            assert_eq!(is_ignored, expected, "{file} from {here}");
        }
    }
}

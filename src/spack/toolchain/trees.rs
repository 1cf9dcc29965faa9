//! A site's trees, such as `/sw`: which may be mounted, and the mounts that show one to a job.

use std::collections::BTreeSet;
use std::path::{self, Component, Path, PathBuf};
use std::{env, fs};

use crate::files::{Cache, paths};
use crate::runner::{Access, Mount, Source};

const TAKEN: &str = include_str!("taken-paths.txt");
/// The one directory that a site and a container share. Its entries are mounted one by one.
const SHARED: &str = "/opt";
/// What a home directory keeps keys and tokens in.
const KEYS: [&str; 6] = [".aws", ".docker", ".gnupg", ".kube", ".netrc", ".ssh"];

/// Why a directory cannot be mounted.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{} {fault}", path.display())]
pub struct Unmountable {
    path: PathBuf,
    fault: String,
    #[help]
    pub hint: &'static str,
}

/// Checks a directory that the user named, and gives its absolute path. Links in it stay, since
/// the site's settings and binaries name the tree by them.
pub fn accept(named: &Path) -> Result<PathBuf, Unmountable> {
    let refusal = |fault: String, hint| Unmountable {
        path: named.to_owned(),
        fault,
        hint,
    };
    let paths =
        fs::read_dir(named).and_then(|_| Ok((path::absolute(named)?, named.canonicalize()?)));
    let (path, real) = paths.map_err(|error| {
        let hint = "name one directory of this machine; jobs see it at the same path";
        refusal(format!("cannot be read: {error}"), hint)
    })?;
    let climbs = path.components().any(|it| it == Component::ParentDir);
    let path: PathBuf = if climbs { &real } else { &path }.components().collect();
    match objection(&path).or_else(|| objection(&real)) {
        Some((fault, hint)) => Err(refusal(fault, hint)),
        None => Ok(path),
    }
}

/// What speaks against mounting an absolute path, and a hint.
fn objection(path: &Path) -> Option<(String, &'static str)> {
    let narrower = "name the directories in it that hold the software";
    let home = env::home_dir().and_then(|it| it.canonicalize().ok());
    let has_keys = |name: &&str| path.iter().any(|it| it == *name) || path.join(name).exists();
    if path.to_str().is_none() {
        let hint = "rename it; Podman cannot mount such a path";
        Some(("is not valid UTF-8".into(), hint))
    } else if is_reserved(path) {
        let hint = "move the software, or leave it to Spack to build";
        Some(("is a path that the container itself uses".into(), hint))
    } else if TAKEN.lines().any(|pattern| fits(pattern, path)) {
        let hint = "name the directories in it that hold the software, or use --system-packages";
        Some(("would hide the container's own files".into(), hint))
    } else if home.is_some_and(|home| home.starts_with(path)) {
        let fault = "would show the keys and tokens in your home directory to every recipe";
        Some((fault.into(), narrower))
    } else if let Some((what, _)) = private().find(|(_, it)| it.starts_with(path)) {
        Some((format!("would show {what} to every recipe"), narrower))
    } else if settings().is_some_and(|it| path.starts_with(it)) {
        Some((
            "is among your settings, which hold tokens".into(),
            "keep software elsewhere",
        ))
    } else {
        let keys = KEYS.into_iter().find(has_keys)?;
        Some((format!("would show {keys} to every recipe"), narrower))
    }
}

/// The real paths that no job may see, and what each holds. Podman's socket is in a temporary one.
fn private() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let places = [
        (
            "Podman's socket in $XDG_RUNTIME_DIR",
            variable("XDG_RUNTIME_DIR"),
        ),
        ("Podman's socket in $TMPDIR", variable("TMPDIR")),
        (
            "the logs in spack-agent's cache",
            Cache::from_env().ok().map(|it| it.join("")),
        ),
        ("your settings and their tokens", settings()),
    ];
    let places = places
        .into_iter()
        .filter_map(|(what, path)| Some((what, path?)));
    let places = places.filter(|(_, path)| path.is_absolute());
    places.map(|(what, path)| (what, paths::resolve_or_keep(&path)))
}

/// The directory of the user's settings for all programs, such as `~/.config`.
fn settings() -> Option<PathBuf> {
    Some(paths::resolve_or_keep(paths::user_config("")?.parent()?))
}

/// Whether a path lies where no mount can put anything, such as in `/opt/spack`.
pub fn is_reserved(path: &Path) -> bool {
    let mut wholes = TAKEN.lines().filter_map(|line| line.strip_suffix("/**"));
    wholes.any(|pattern| path.ancestors().any(|it| fits(pattern, it)))
}

fn fits(pattern: &str, path: &Path) -> bool {
    let path = path.to_string_lossy();
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == path;
    };
    let middle = path.strip_prefix(head).and_then(|it| it.strip_suffix(tail));
    middle.is_some_and(|it| !it.contains('/'))
}

/// The read-only mounts that show these trees at the paths that name them, and at their real ones.
pub fn mounts(trees: &[PathBuf]) -> Vec<Mount> {
    let mut targets = Vec::new();
    for path in trees.iter().flat_map(|it| parts(it)) {
        targets.extend(path.canonicalize().iter().flat_map(|it| parts(it)));
        targets.push(path);
    }
    targets.sort();
    targets.dedup_by(|later, earlier| later.starts_with(earlier));

    let mut mounts = Vec::new();
    for target in targets {
        let real = target.canonicalize().unwrap_or_else(|_| target.clone());
        // A Slurm node has other such places than the host that accepted the tree.
        let seen = private().filter(|(_, it)| it.is_dir() && *it != real);
        let seen: BTreeSet<_> = seen
            .filter_map(|(_, it)| Some(target.join(it.strip_prefix(&real).ok()?)))
            .collect();
        mounts.extend(
            seen.into_iter()
                .map(|at| Mount::new(Source::Empty, at, Access::ReadWrite)),
        );
        mounts.push(Mount::path(real, target, Access::ReadOnly));
    }
    mounts
}

/// A tree, or those of its entries that may be mounted if the container has files there too.
fn parts(tree: &Path) -> Vec<PathBuf> {
    if tree != Path::new(SHARED) {
        return vec![tree.to_owned()];
    }
    let entries = fs::read_dir(tree).into_iter().flatten().flatten();
    let is_fit = |path: &PathBuf| {
        let real = path.canonicalize();
        let is_fit = real.is_ok_and(|real| objection(path).or(objection(&real)).is_none());
        tracing::debug!(path = %path.display(), is_mounted = is_fit, "an entry of {SHARED}");
        is_fit
    };
    entries.map(|entry| entry.path()).filter(is_fit).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_tree_may_lie_among_the_containers_files_and_may_not_replace_them() {
        let fault = |path: &str| objection(Path::new(path)).map(|(fault, _)| fault);
        for free in ["/opt", "/sw", "/usr/tce", "/usr/local/cuda", "/opt/spack2"] {
            assert_eq!(fault(free), None, "{free}");
        }
        for taken in ["/", "/usr", "/usr/local", "/usr/lib/x86_64-linux-gnu"] {
            assert!(fault(taken).unwrap().contains("would hide"), "{taken}");
        }
        for ours in ["/opt/spack/opt", "/opt/spack-agent-externals", "/run/user"] {
            assert!(fault(ours).unwrap().contains("itself uses"), "{ours}");
        }
        assert!(fault("/home/other/.ssh/old").unwrap().contains(".ssh"));
    }

    #[test]
    fn a_linked_tree_is_seen_by_both_names_and_nothing_is_mounted_twice() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("disk/zlib")).unwrap();
        symlink("disk", root.join("sw")).unwrap();
        let trees =
            ["sw/", "sw/zlib", "disk/zlib/../zlib"].map(|it| accept(&root.join(it)).unwrap());
        assert_eq!(trees[0].as_os_str(), root.join("sw").as_os_str());
        let expected = ["disk", "sw"];
        let expected =
            expected.map(|it| Mount::path(root.join("disk"), root.join(it), Access::ReadOnly));
        assert_eq!(mounts(&trees), expected);
    }
}

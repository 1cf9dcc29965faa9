//! Finds the package repository that a directory stands for, where no configuration names it.

use std::fs;
use std::path::{Path, PathBuf};

use super::repository::{INDEX, MANIFEST, Repository, RepositoryError};
use crate::files::At;
use crate::spack::spec::Spec;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LocateError {
    #[error("there is no package repository in or around {}", .0.display())]
    #[diagnostic(help("run this in a clone of spack-packages, or name one with --packages"))]
    Nothing(PathBuf),
    #[error("{} holds several package repositories: {names}", dir.display())]
    #[diagnostic(help("name one with --packages"))]
    Several { dir: PathBuf, names: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Repository(#[from] RepositoryError),
}

/// The checkout to mount, and the repository in it. `dir` may be above or inside either.
pub fn locate(dir: &Path, spec: Option<&Spec>) -> Result<(PathBuf, Repository), LocateError> {
    let dir = fs::canonicalize(dir).at("open", dir);
    let dir = dir.map_err(RepositoryError::from)?;
    let above = |file| dir.ancestors().find(|it| it.join(file).is_file());
    let roots = match above(MANIFEST) {
        Some(root) => vec![root.to_owned()],
        None => Repository::find_in(above(INDEX).unwrap_or(&dir)),
    };
    let repository = match &roots[..] {
        [] => return Err(LocateError::Nothing(dir)),
        [root] => Repository::open(root)?,
        _ => choose(&roots, spec).ok_or_else(|| {
            let relative = |root: &PathBuf| {
                let root = root.strip_prefix(&dir).unwrap_or(root);
                root.display().to_string()
            };
            LocateError::Several {
                names: roots.iter().map(relative).collect::<Vec<_>>().join(", "),
                dir: dir.clone(),
            }
        })?,
    };
    tracing::debug!(root = %repository.root.display(), among = roots.len(), "chose the repository");
    Ok((checkout_of(&repository), repository))
}

/// The only repository that fits the spec, or else `builtin`.
fn choose(roots: &[PathBuf], spec: Option<&Spec>) -> Option<Repository> {
    let all = roots.iter().filter_map(|root| Repository::open(root).ok());
    let fits = |repository: &Repository| {
        spec.is_none_or(|spec| match spec.namespace() {
            Some(namespace) => repository.namespace == namespace,
            None => repository.contains(spec.name()),
        })
    };
    let mut fitting: Vec<_> = all.filter(fits).collect();
    if fitting.len() > 1 {
        fitting.retain(|repository| !repository.needs_builtin());
    }
    fitting.pop().filter(|_| fitting.is_empty())
}

/// The top of a clone of recipes, which has Ruff's settings, or else the repository's own.
///
/// Jobs see all of it. So a project that only keeps some recipes beside its own files, which may
/// be private, does not count.
fn checkout_of(repository: &Repository) -> PathBuf {
    let top = repository.top();
    let is_top = |dir: &&Path| dir.join(INDEX).is_file() || dir.join(".git").exists();
    let levels = if top.ends_with("repos") { 2 } else { 1 };
    let near = top.ancestors().take(levels).find(is_top);
    let listing = || top.ancestors().find(|it| it.join(INDEX).is_file());
    near.or_else(listing).unwrap_or(top).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    fn make(root: &Path, package: &str) {
        files::write(&root.join(MANIFEST), "repo: {api: v2.0}").unwrap();
        files::write(&root.join(format!("packages/{package}/package.py")), "").unwrap();
    }

    #[test]
    fn every_directory_of_a_clone_stands_for_the_clone() {
        let clone = tempfile::tempdir().unwrap();
        let clone = clone.path().canonicalize().unwrap();
        let root = clone.join("repos/spack_repo/builtin");
        make(&root, "zlib");
        let index = "repo_index: {paths: [repos/spack_repo/builtin]}";
        files::write(&clone.join(INDEX), index).unwrap();
        files::create_dir(&clone.join("stacks")).unwrap();
        for inside in [
            ".",
            "repos",
            "stacks",
            "repos/spack_repo/builtin/packages/zlib",
        ] {
            let (checkout, repository) = locate(&clone.join(inside), None).unwrap();
            assert_eq!((&checkout, &repository.root), (&clone, &root), "{inside}");
        }
    }

    #[test]
    fn a_clone_is_the_checkout_only_if_it_is_one_of_recipes() {
        for (dir, expected) in [("", ""), ("repos", ""), ("spack-recipes", "spack-recipes")] {
            let clone = tempfile::tempdir().unwrap();
            let clone = clone.path().canonicalize().unwrap();
            files::create_dir(&clone.join(".git")).unwrap();
            make(&clone.join(dir).join("spack_repo/local"), "one");
            assert_eq!(locate(&clone, None).unwrap().0, clone.join(expected));
        }
    }

    #[test]
    fn the_spec_chooses_among_several() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap().join("site");
        files::create_dir(&top).unwrap();
        assert!(matches!(locate(&top, None), Err(LocateError::Nothing(_))));
        make(&top.join("spack_repo/a"), "one");
        make(&top.join("spack_repo/b"), "two");
        let (checkout, repository) = locate(&top, Some(&"two@1".parse().unwrap())).unwrap();
        assert_eq!((checkout, &*repository.namespace), (top.clone(), "b"));
        let error = locate(&top, None).unwrap_err().to_string();
        assert!(error.ends_with("spack_repo/a, spack_repo/b"), "{error}");
    }
}

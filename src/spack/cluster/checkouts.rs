//! The shared directories that tasks read long after they were submitted, and what they held then.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::tree::{self, BYPRODUCTS, Stamps};
use crate::files::{Digest, Versioned};
use crate::spack::recipe::repository::MANIFEST;
use crate::spack::{Error, Project, Repository, Result};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkouts {
    trees: BTreeMap<PathBuf, Tree>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tree {
    digest: Digest,
    /// The names of files that the command itself writes there.
    results: Vec<String>,
}

impl Versioned for Checkouts {
    const VERSION: u64 = 1;
}

fn skipped(results: &[String]) -> Vec<&str> {
    let results = results.iter().map(String::as_str);
    results.chain(BYPRODUCTS.iter().copied()).collect()
}

impl Checkouts {
    /// The source counts if it is built, which `results` says, and then without those files.
    pub fn of(project: &Project, results: Option<&[&str]>) -> Result<Self> {
        let mut checkouts = Self::default();
        checkouts.add_repository(&project.repository)?;
        if let Some(builtin) = &project.builtin {
            checkouts.add_repository(&builtin.repository)?;
        }
        let spack = project.spack.path.join("lib/spack");
        let wrapper = project.compiler_wrapper.as_ref().map(|it| &it.path);
        for path in [&spack].into_iter().chain(wrapper).chain(&project.site) {
            checkouts.add(path, &[])?;
        }
        if let Some(results) = results {
            checkouts.add(&project.source, results)?;
        }
        Ok(checkouts)
    }

    fn add_repository(&mut self, repository: &Repository) -> Result<()> {
        self.add(&repository.packages_dir(), &[])?;
        self.add(&repository.root.join("build_systems"), &[])?;
        self.add(&repository.root.join(MANIFEST), &[])
    }

    fn add(&mut self, path: &Path, results: &[&str]) -> Result<()> {
        // A node cannot tell where the submitter's output goes.
        let outputs = tree::outputs().filter(|file| file.starts_with(path));
        let outputs = outputs.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()));
        let results: Vec<_> = outputs.chain(results.iter().map(|&it| it.into())).collect();
        let digest = tree::digest(path, &skipped(&results))?;
        self.trees.insert(path.to_owned(), Tree { digest, results });
        Ok(())
    }

    /// One that no longer holds what it held.
    pub fn changed(&self) -> Result<Option<PathBuf>> {
        for (path, Tree { digest, results }) in &self.trees {
            if tree::digest(path, &skipped(results))? != *digest {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// The result of `work`, if nothing was changed before it or during it, even for a moment.
    pub async fn guard<T>(&self, work: impl AsyncFnOnce() -> T) -> Result<T> {
        let stamps = || {
            let trees = self.trees.iter();
            let each = trees.map(|(path, tree)| Stamps::take([path], &skipped(&tree.results)));
            each.collect::<crate::files::Result<Vec<_>>>()
        };
        let before = stamps()?;
        if let Some(path) = self.changed()? {
            return Err(Error::Outdated(path));
        }
        let result = Box::pin(work()).await;
        for (before, after) in before.iter().zip(&stamps()?) {
            if let Some(path) = before.changes(after).next() {
                return Err(Error::Outdated(path.to_owned()));
            }
        }
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::{self, Cache};
    use crate::git::upstream::Checkout;
    use crate::runner::{Gpus, Limits, Network};
    use crate::spack::project::Builtin;

    fn project(root: &Path) -> Project {
        let checkout = |name| Checkout {
            path: root.join(name),
            commit: None,
        };
        Project {
            source: root.join("source"),
            packages: checkout("own"),
            repository: Repository::empty_in(&root.join("own")),
            builtin: Some(Builtin {
                checkout: checkout("behind"),
                repository: Repository::empty_in(&root.join("behind")),
            }),
            spack: checkout("spack"),
            host_spack: None,
            is_pull_request: false,
            base: None,
            compiler_wrapper: Some(checkout("wrapper")),
            site: Some(root.join("site")),
            state_dir: root.join("state"),
            cache: Cache::at(root.join("cache")),
            download_volume: String::new(),
            network: Network::None,
            limits: Limits::default(),
            gpus: Gpus::None,
            solve_timeout: crate::spack::SOLVE_TIMEOUT,
        }
    }

    #[test]
    fn all_that_a_task_reads_counts_and_its_results_do_not() {
        let root = tempfile::tempdir().unwrap();
        let project = project(root.path());
        for (file, counts) in [
            ("own/spack_repo/builtin/packages/a/package.py", true),
            ("own/spack_repo/builtin/repo.yaml", true),
            ("behind/spack_repo/builtin/packages/a/package.py", true),
            ("behind/spack_repo/builtin/build_systems/cmake.py", true),
            ("spack/lib/spack/spack/spec.py", true),
            ("wrapper/cc.sh", true),
            ("site/packages.yaml", true),
            ("source/main.c", true),
            ("source/a.proof.json", false),
            ("spack/lib/spack/__pycache__/spec.pyc", false),
        ] {
            let checkouts = Checkouts::of(&project, Some(&["a.proof.json"])).unwrap();
            files::write(&root.path().join(file), "new").unwrap();
            assert_eq!(checkouts.changed().unwrap().is_some(), counts, "{file}");
        }
    }

    #[tokio::test]
    async fn work_counts_only_on_what_was_submitted() {
        let root = tempfile::tempdir().unwrap();
        let project = project(root.path());
        let edit = |text| files::write(&project.repository.recipe("a"), text).unwrap();
        edit("submitted");
        let checkouts = Checkouts::of(&project, None).unwrap();

        edit("other");
        let before = checkouts.guard(async || edit("submitted")).await;
        assert!(matches!(before, Err(Error::Outdated(path)) if path.ends_with("packages")));
        edit("submitted");
        assert_eq!(checkouts.guard(async || 7).await.unwrap(), 7);
        let during = checkouts.guard(async || ["other", "submitted"].map(edit));
        assert!(matches!(during.await, Err(Error::Outdated(path)) if path.ends_with("package.py")));
    }
}

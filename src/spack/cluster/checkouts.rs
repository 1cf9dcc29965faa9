//! The shared directories that tasks read long after they were submitted, and what they held then.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::files::tree::{self, BYPRODUCTS, Stamps};
use crate::files::{self, Digest, Versioned};
use crate::spack::recipe::repository::MANIFEST;
use crate::spack::{Error, Project, Repository, Result, background};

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
    /// Digests what a task reads. With `results`, that includes the source, without those files.
    pub fn of(project: &Project, results: Option<Vec<String>>) -> Result<Self> {
        let mut checkouts = Self::default();
        checkouts.add_repository(&project.repository)?;
        if let Some(builtin) = &project.builtin {
            checkouts.add_repository(&builtin.repository)?;
        }
        for repository in &project.environment.repositories {
            checkouts.add_repository(repository)?;
        }
        let spack = project.spack.path.join("lib/spack");
        let wrapper = project.compiler_wrapper.as_ref().map(|it| &it.path);
        for path in [&spack].into_iter().chain(wrapper).chain(&project.site) {
            checkouts.add(path, Vec::new())?;
        }
        if let Some(results) = results {
            checkouts.add(&project.source, results)?;
        }
        Ok(checkouts)
    }

    fn add_repository(&mut self, repository: &Repository) -> Result<()> {
        self.add(&repository.packages_dir(), Vec::new())?;
        self.add(&repository.root.join("build_systems"), Vec::new())?;
        self.add(&repository.root.join(MANIFEST), Vec::new())
    }

    fn add(&mut self, path: &Path, mut results: Vec<String>) -> Result<()> {
        // A node cannot tell where the submitter's output goes.
        let outputs = tree::outputs().filter(|file| file.starts_with(path));
        let outputs = outputs.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()));
        results.splice(..0, outputs);
        let digest = tree::digest(path, &skipped(&results))?;
        self.trees.insert(path.to_owned(), Tree { digest, results });
        Ok(())
    }

    /// A directory that no longer holds what it held.
    pub fn changed(&self) -> Result<Option<PathBuf>> {
        for (path, Tree { digest, results }) in &self.trees {
            if tree::digest(path, &skipped(results))? != *digest {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// The earlier command's checkouts in `record`, if they are unchanged. If the user `asked` for
    /// a resume, anything else is an error.
    pub fn resumable(record: &Path, asked: bool) -> Result<Option<Self>> {
        let Some(earlier) = files::load::<Self>(record)? else {
            return if asked {
                Err(Error::NothingToResume)
            } else {
                Ok(None)
            };
        };
        match earlier.changed() {
            Ok(None) => Ok(Some(earlier)),
            _ if !asked => Ok(None),
            Ok(Some(path)) => Err(Error::CannotResume(path)),
            Err(error) => Err(error),
        }
    }

    fn stamps(&self) -> files::Result<Vec<Stamps>> {
        let trees = self.trees.iter();
        (trees.map(|(path, tree)| Stamps::take([path], &skipped(&tree.results)))).collect()
    }

    /// The result of `work`, if nothing was changed before it or during it, even for a moment.
    pub async fn guard<T>(
        &self,
        cancel: &CancellationToken,
        work: impl AsyncFnOnce() -> T,
    ) -> Result<T> {
        let [first, last] = [self.clone(), self.clone()];
        let look = move || Result::Ok((first.stamps()?, first.changed()?));
        let (before, changed) = background(cancel, look).await?;
        if let Some(path) = changed {
            return Err(Error::Outdated(path));
        }
        let result = Box::pin(work()).await;
        let after = background(cancel, move || last.stamps()).await?;
        for (before, after) in before.iter().zip(&after) {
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
    use crate::files::Cache;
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
            release: None,
            host_spack: None,
            is_pull_request: false,
            base: None,
            compiler_wrapper: Some(checkout("wrapper")),
            site: Some(root.join("site")),
            mounts: Vec::new(),
            externals: Vec::new(),
            environment: crate::spack::Reach::default(),
            build_cache: None,
            is_for_push: false,
            signing_key: None,
            broken_nodes: None,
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
            let checkouts = Checkouts::of(&project, Some(vec!["a.proof.json".into()])).unwrap();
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
        let cancel = &CancellationToken::new();

        edit("other");
        let before = checkouts.guard(cancel, async || edit("submitted")).await;
        assert!(matches!(before, Err(Error::Outdated(path)) if path.ends_with("packages")));
        edit("submitted");
        assert_eq!(checkouts.guard(cancel, async || 7).await.unwrap(), 7);
        let during = checkouts.guard(cancel, async || ["other", "submitted"].map(edit));
        assert!(matches!(during.await, Err(Error::Outdated(path)) if path.ends_with("package.py")));
    }
}

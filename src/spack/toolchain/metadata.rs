//! Where Spack keeps its package index and its own bytecode between jobs.
//!
//! Every checkout is mounted at the same path, so a cache that two of them shared would serve one
//! checkout's recipes for the other's. The directories are therefore keyed by host paths.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::{self, At, Cache, Digest, RunDir, tree};
use crate::runner::Backend;
use crate::spack::Project;

/// The top of these caches. Everything below it can be made again.
pub fn root(cache: &Cache) -> PathBuf {
    cache.join("metadata")
}

/// For a pull request, the directory that takes all that its jobs would write to stores and caches.
pub fn throwaway(project: &Project) -> Option<PathBuf> {
    (project.is_pull_request).then(|| project.state_dir.join(RunDir::SCRATCH))
}

#[derive(Clone, Debug)]
pub struct Metadata {
    /// The directory for one Spack and one `builtin` repository.
    family: PathBuf,
    /// The index of one repository in front of them.
    pub index: PathBuf,
    /// The indexes that a new one is copied from. For a pull request they are the user's.
    seeds: PathBuf,
}

impl Metadata {
    pub fn of(project: &Project, backend: Backend) -> Self {
        // Every kind of container has the checkouts at the same paths, and so one index serves all.
        let backend = if backend.isolates() {
            Backend::default()
        } else {
            backend
        };
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let family = Digest::of([
            format!("{backend:?} {:?}", project.spack_identity()).into_bytes(),
            bytes(&project.spack.path),
            bytes(&project.builtin_repository().root),
        ]);
        let users = root(&project.cache).join(family.short());
        let family = throwaway(project).map_or(users.clone(), |it| it.join("metadata"));
        let own = [&project.repository]
            .into_iter()
            .chain(&project.environment.repositories);
        let index = Digest::of(own.map(|it| bytes(&it.root)));
        Self {
            index: family.join("index").join(index.short()),
            seeds: users.join("index"),
            family,
        }
    }

    /// Spack's bytecode and its `user_cache_path`.
    pub fn shared(&self) -> PathBuf {
        self.family.join("shared")
    }

    /// The externals that were detected in an image.
    pub fn tools(&self, key: Digest) -> PathBuf {
        self.family.join(format!("tools-{}.json", key.short()))
    }

    /// What an inspection found in a dependency's prefix.
    pub fn survey(&self, key: Digest) -> PathBuf {
        self.family.join(format!("surveys/{}.json", key.short()))
    }

    /// Creates the directories. `recipes` are the paths at which jobs see recipes.
    pub fn prepare(&self, recipes: &[PathBuf]) -> files::Result<()> {
        let bytecode = self.shared().join("bytecode");
        for path in recipes {
            // Python does without bytecode where a file is in the way of its directory.
            let blocked = bytecode.join(path.strip_prefix("/").unwrap_or(path));
            if !blocked.ancestors().any(Path::is_file) {
                files::remove(&blocked)?;
                files::write(&blocked, "")?;
            }
        }
        if !self.index.exists() {
            self.seed_index()?;
        }
        Ok(())
    }

    /// Starts the index as a copy of a sibling's of `builtin`, which takes ten seconds to make.
    fn seed_index(&self) -> files::Result<()> {
        files::create_dir(&self.family.join("index"))?;
        let new = tempfile::tempdir_in(&self.family).at("write in", &self.family)?;
        for sibling in fs::read_dir(&self.seeds).into_iter().flatten().flatten() {
            let indexes = builtin_indexes(&sibling.path());
            for index in &indexes {
                let target = new.path().join(index);
                files::create_dir(target.parent().unwrap_or(new.path()))?;
                tree::copy(&sibling.path().join(index), &target, &[])?;
            }
            if !indexes.is_empty() {
                break;
            }
        }
        match fs::rename(new.path(), &self.index) {
            // Another process was faster.
            Err(_) if self.index.exists() => Ok(()),
            renamed => renamed.at("create", &self.index),
        }
    }
}

fn builtin_indexes(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for kind in ["patches", "providers", "tags"] {
        let Ok(Some(path)) = files::untrusted::resolve(dir, kind) else {
            continue;
        };
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            if is_file && name.starts_with("builtin-specfile") && name.ends_with("-index.json") {
                found.push(Path::new(kind).join(name));
            }
        }
    }
    found
}

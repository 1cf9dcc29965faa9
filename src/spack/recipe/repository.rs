//! A package repository on disk, and where Spack looks for a recipe in it.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::files::{self, At, written};

pub const MANIFEST: &str = "repo.yaml";
pub const INDEX: &str = "spack-repo-index.yaml";
const MAX_YAML_BYTES: u64 = 64 << 10;
/// How deep repositories are looked for: enough for `var/spack/repos/spack_repo/site/team`.
const SEARCH_DEPTH: usize = 6;

/// Names that get a `_` in front as a directory of API v2, which is a Python module.
const PYTHON_KEYWORDS: &str = "and as assert async await break class continue def del elif else \
    except finally for from global if import in is lambda nonlocal not or pass raise return try \
    while with yield";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// The canonical path of the directory that holds `repo.yaml`.
    pub root: PathBuf,
    pub namespace: String,
    pub api: Api,
    pub subdirectory: PathBuf,
}

/// The major version of Spack's package API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    V1,
    V2,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RepositoryError {
    #[error("{} is not a package repository: it has no {MANIFEST}", .0.display())]
    #[diagnostic(help(
        "name the directory that holds {MANIFEST}, or make one with `spack repo create`"
    ))]
    NoManifest(PathBuf),
    #[error("{} is not valid: {reason}", path.display())]
    #[diagnostic(help("compare it with a repository made by `spack repo create`"))]
    Invalid { path: PathBuf, reason: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

#[derive(Deserialize)]
struct Manifest {
    repo: Settings,
}

#[derive(Deserialize)]
struct Settings {
    namespace: Option<String>,
    api: Option<String>,
    subdirectory: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Index {
    repo_index: IndexPaths,
}

#[derive(Deserialize)]
struct IndexPaths {
    paths: Vec<PathBuf>,
}

impl Repository {
    pub fn open(root: &Path) -> Result<Self, RepositoryError> {
        let root = fs::canonicalize(root).at("open", root)?;
        let path = root.join(MANIFEST);
        if !path.exists() {
            return Err(RepositoryError::NoManifest(root));
        }
        let Manifest { repo } = read_yaml(&path)?;
        Self::from_settings(root, repo).map_err(|reason| RepositoryError::Invalid { path, reason })
    }

    fn from_settings(root: PathBuf, settings: Settings) -> Result<Self, String> {
        let version = settings.api.as_deref().unwrap_or("v1.0");
        let api = match version.split_once('.') {
            Some(("v1", minor)) if minor.parse::<u32>().is_ok() => Api::V1,
            Some(("v2", minor)) if minor.parse::<u32>().is_ok() => Api::V2,
            _ => {
                return Err(format!(
                    "api is {version:?}, and only v1.N and v2.N are known"
                ));
            }
        };
        let namespace = match (api, settings.namespace) {
            (Api::V1, written) => written.ok_or("it has no namespace")?,
            (Api::V2, written) => {
                let implied = namespace_of(&root)
                    .ok_or("a repository of API v2 must lie below a directory named spack_repo")?;
                if let Some(written) = written.filter(|written| *written != implied) {
                    return Err(format!(
                        "its namespace is {written:?}, but its path says {implied:?}"
                    ));
                }
                implied
            }
        };
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if namespace.is_empty() || !namespace.chars().all(is_word) {
            return Err(format!("{namespace:?} cannot be a namespace"));
        }
        let subdirectory = settings.subdirectory.unwrap_or_else(|| "packages".into());
        let packages = root.join(&subdirectory);
        if !stays_inside(&subdirectory) {
            return Err("its subdirectory leaves the repository".into());
        }
        if !packages.is_dir() {
            return Err(format!("there is no directory {}", packages.display()));
        }
        Ok(Self {
            root,
            namespace,
            api,
            subdirectory,
        })
    }

    /// Both numbers of the package API that its manifest asks for.
    pub fn package_api(&self) -> Option<(u32, u32)> {
        let Manifest { repo } = read_yaml(&self.root.join(MANIFEST)).ok()?;
        let version = repo.api.as_deref().unwrap_or("v1.0");
        let (major, minor) = version.strip_prefix('v')?.split_once('.')?;
        major.parse().ok().zip(minor.parse().ok())
    }

    /// The roots of the repositories in a checkout: those that its index lists, in that order, or
    /// else those near its top, which may be the checkout itself.
    pub fn find_in(checkout: &Path) -> Vec<PathBuf> {
        let is_root = |dir: &Path| dir.join(MANIFEST).is_file();
        let listed = read_yaml::<Index>(&checkout.join(INDEX));
        let mut roots: Vec<PathBuf> = (listed.into_iter())
            .flat_map(|index| index.repo_index.paths)
            .filter(|path| stays_inside(path))
            .map(|path| checkout.join(path))
            .filter(|dir| is_root(dir))
            .collect();
        if !roots.is_empty() {
            return roots;
        }
        let mut dirs = WalkDir::new(checkout)
            .max_depth(SEARCH_DEPTH)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| {
                let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                entry.depth() == 0 || (entry.file_type().is_dir() && !hidden)
            });
        while let Some(dir) = dirs.next() {
            if let Some(dir) = dir.ok().filter(|dir| is_root(dir.path())) {
                roots.push(dir.into_path());
                dirs.skip_current_dir();
            }
        }
        roots
    }

    /// The directory that Spack must see to load this: with API v2, the one above `spack_repo`.
    pub fn top(&self) -> &Path {
        match self.api {
            Api::V1 => &self.root,
            Api::V2 => (self.root.ancestors())
                .nth(self.namespace.split('.').count() + 1)
                .unwrap_or(&self.root),
        }
    }

    /// Whether it needs `builtin` beside it, for its compilers and build systems.
    pub fn needs_builtin(&self) -> bool {
        self.namespace != "builtin"
    }

    /// The directory that holds one directory for each package.
    pub fn packages_dir(&self) -> PathBuf {
        self.root.join(&self.subdirectory).components().collect()
    }

    /// Where Spack looks for a package's `package.py`, whether or not it is there.
    pub fn recipe(&self, name: &str) -> PathBuf {
        let mut dir = name.to_owned();
        if self.api == Api::V2 {
            dir = dir.replace('-', "_");
            let is_keyword = PYTHON_KEYWORDS.split(' ').any(|word| word == dir);
            if is_keyword || dir.starts_with(|c: char| c.is_ascii_digit()) {
                dir.insert(0, '_');
            }
        }
        self.packages_dir().join(dir).join("package.py")
    }

    /// The name of the package that a directory in [`Self::packages_dir`] holds.
    pub fn name_of(&self, dir: &str) -> String {
        match self.api {
            Api::V1 => dir.to_owned(),
            Api::V2 => dir.trim_start_matches('_').replace('_', "-"),
        }
    }

    /// The names of the packages that have a directory here, in no order.
    pub fn names(&self) -> Vec<String> {
        let dirs = fs::read_dir(self.packages_dir()).into_iter().flatten();
        let dirs = dirs.flatten().map(|entry| entry.file_name());
        dirs.map(|dir| self.name_of(&dir.to_string_lossy()))
            .collect()
    }

    /// Whether Spack would find a recipe by exactly this name.
    pub fn contains(&self, name: &str) -> bool {
        self.can_hold(name) && self.recipe(name).is_file()
    }

    /// Whether a package here could have this name. API v2 allows no capital and no underscore.
    pub fn can_hold(&self, name: &str) -> bool {
        let allowed = |c: char| match self.api {
            Api::V1 => c.is_ascii_alphanumeric() || c == '-' || c == '_',
            Api::V2 => c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-',
        };
        !name.is_empty() && !name.starts_with('-') && name.chars().all(allowed)
    }
}

/// The namespace that a path implies: `…/spack_repo/site/team` is `site.team`.
fn namespace_of(root: &Path) -> Option<String> {
    let root = root.to_string_lossy();
    let (_, below) = root.rsplit_once("/spack_repo/")?;
    Some(below.replace('/', "."))
}

fn stays_inside(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, RepositoryError> {
    let text = written::read(path, MAX_YAML_BYTES)?;
    written::yaml::parse(&text).map_err(|reason| RepositoryError::Invalid {
        path: path.to_owned(),
        reason,
    })
}

#[cfg(test)]
impl Repository {
    /// Makes a `builtin` repository with no recipe in it.
    pub fn empty_in(dir: &Path) -> Self {
        let root = dir.join("spack_repo/builtin");
        files::write(&root.join(MANIFEST), "repo:\n  api: v2.2\n").unwrap();
        files::create_dir(&root.join("packages")).unwrap();
        Self::open(&root).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;
    use crate::files;

    fn make(root: &Path, manifest: &str) -> PathBuf {
        files::write(&root.join(MANIFEST), manifest).unwrap();
        files::create_dir(&root.join("packages")).unwrap();
        root.to_owned()
    }

    #[test]
    fn api_v2_directories_are_python_modules() {
        let dir = tempfile::tempdir().unwrap();
        let manifest = "\u{feff}repo:\r\n  api: v2.2\r\n";
        let root = make(&dir.path().join("spack_repo/site/team"), manifest);
        let repository = Repository::open(&root).unwrap();
        assert_eq!(repository.namespace, "site.team");
        for (name, dir) in [("py-foo", "py_foo"), ("7zip", "_7zip"), ("pass", "_pass")] {
            let recipe = repository.root.join(format!("packages/{dir}/package.py"));
            assert_eq!(repository.recipe(name), recipe);
            assert!(!repository.contains(name));
            files::write(&recipe, "").unwrap();
            assert!(repository.contains(name));
            assert!(!repository.contains(dir));
        }
        assert!(!repository.contains("../packages/py-foo"));
    }

    #[test]
    fn api_v1_directories_are_the_names() {
        let dir = tempfile::tempdir().unwrap();
        let root = make(dir.path(), "repo:\n  namespace: old\n  subdirectory: ''\n");
        let repository = Repository::open(&root).unwrap();
        assert_eq!(
            repository.recipe("py-foo"),
            repository.root.join("py-foo/package.py")
        );
    }

    #[test]
    fn a_manifest_that_spack_would_refuse_is_refused() {
        let mut bomb = "a0: &a0 [x, x]\n".to_owned();
        for n in 1..40 {
            writeln!(bomb, "a{n}: &a{n} [*a{0}, *a{0}]", n - 1).unwrap();
        }
        for (manifest, reason) in [
            ("repo: {api: v1.0}", "it has no namespace"),
            ("repo: {api: v3.0}", "only v1.N and v2.N"),
            (
                "repo: {api: v2.0, namespace: other}",
                "its path says \"site\"",
            ),
            (
                "repo: {api: v2.0, subdirectory: ../..}",
                "leaves the repository",
            ),
            (
                "repo: {api: v2.0, subdirectory: recipes}",
                "there is no directory",
            ),
            ("repo:\n  api: [\n", "line 2"),
            (&"#".repeat(65 << 10), "larger than 64 KiB"),
            (&(bomb + "repo: {api: v2.0}"), "aliases repeat too much"),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let root = make(&dir.path().join("spack_repo/site"), manifest);
            let error = Repository::open(&root).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn the_index_is_preferred_to_a_search() {
        let dir = tempfile::tempdir().unwrap();
        let checkout = dir.path();
        let [a, b, ..] = ["repos/a", "repos/b", "repos/b/inner", ".git/c"]
            .map(|root| make(&checkout.join(root), ""));
        assert_eq!(Repository::find_in(checkout), [a.clone(), b.clone()]);
        assert_eq!(Repository::find_in(&a), [a]);
        files::write(
            &checkout.join(INDEX),
            "repo_index: {paths: [repos/b, gone]}",
        )
        .unwrap();
        assert_eq!(Repository::find_in(checkout), [b]);
    }
}

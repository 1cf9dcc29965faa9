//! The directory that holds all that an offline build may read, apart from its image.
//!
//! It has regular files only, with one time and two modes, so that it is the same whether it was
//! copied from checkouts or unpacked from a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::leftovers::Leftovers;
use super::resource::{Kind, Resource};
use super::{Error, Result, files_in};
use crate::files::tree::{self, BYPRODUCTS, Stamps};
use crate::files::{self, At, Cache, Digest, archive};
use crate::git::upstream::Checkout;
use crate::runner::{Gpus, Limits, Network};
use crate::spack::concretize::graph::{Graph, NodeReport};
use crate::spack::project::Builtin;
use crate::spack::toolchain::private::Private;
use crate::spack::{DagHash, Project, Reach, Release, Repository, SOLVE_TIMEOUT};

const SPEC_FILE: &str = "spec.json";
const DOWNLOADS: &str = "downloads";
pub const PACKAGES: &str = "packages";
const BUILTIN: &str = "spack-packages";
const SOURCE: &str = "source";
const WRAPPER: &str = "compiler-wrapper";
const SPACK: &str = "spack";

/// Each checkout's name here, and where jobs see it.
const MOUNTS: [(&str, &str); 4] = [
    (PACKAGES, "/workspace/packages"),
    (BUILTIN, "/opt/spack-packages"),
    (SOURCE, "/workspace/source"),
    (WRAPPER, "/opt/compiler-wrapper"),
];

/// The parts of Spack that are taken. A user's own also holds settings, caches and packages.
const OF_SPACK: [&str; 4] = ["bin", "lib", "share", "etc/spack/defaults"];
/// The licence files that go with each checkout, since a bundle passes it on.
const LICENCES: [&str; 4] = ["COPYRIGHT", "LICENSE-APACHE", "LICENSE-MIT", "NOTICE"];

/// Every file's time: the start of 2000, since zip files cannot hold the start of the epoch.
const FILE_TIME: Duration = Duration::from_hours(262_968);

/// What a build needs to know of the concretization.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The package repositories, by their names among the materials.
    repository: String,
    builtin: Option<String>,
    /// Its exact text.
    pub spec_file: String,
    /// What the concretization reported of each node.
    nodes: BTreeMap<DagHash, NodeReport>,
}

impl Plan {
    pub fn new(project: &Project, spec_file: String, nodes: BTreeMap<DagHash, NodeReport>) -> Self {
        let name = |mount, checkout: &Checkout, repository: &Repository| {
            let below = repository.root.strip_prefix(&checkout.path);
            joined(mount, below.unwrap_or(&repository.root))
        };
        let builtin = project.builtin.as_ref();
        Self {
            repository: name(PACKAGES, &project.packages, &project.repository),
            builtin: builtin.map(|it| name(BUILTIN, &it.checkout, &it.repository)),
            spec_file,
            nodes,
        }
    }

    /// Its graph, if no name in it could leave a directory: a plan may come from a stranger.
    pub fn graph(&self) -> std::result::Result<Graph, String> {
        let file = serde_json::from_str(&self.spec_file).map_err(|error| error.to_string())?;
        let graph = Graph::new(file, self.nodes.clone())?;
        let packages = graph.nodes().iter().map(|node| &node.name);
        let odd = (packages.clone().find(|name| name.contains('/'))).or_else(|| {
            let mut names = packages.chain(self.repositories());
            names.find(|name| !archive::is_plain(name))
        });
        match odd {
            Some(name) => Err(format!("{name:?} cannot be a name")),
            None => Ok(graph),
        }
    }

    fn repositories(&self) -> impl Iterator<Item = &String> {
        [&self.repository].into_iter().chain(&self.builtin)
    }
}

fn joined(name: &str, below: &Path) -> String {
    let path: PathBuf = Path::new(name).iter().chain(below).collect();
    path.display().to_string()
}

/// The name here of a path that a job reported.
fn name_of(seen: &Path) -> Result<String> {
    let mut mounts = MOUNTS.into_iter();
    let name = mounts.find_map(|(name, at)| Some(joined(name, seen.strip_prefix(at).ok()?)));
    let name = name.filter(|name| archive::is_plain(name));
    name.ok_or_else(|| foreign(seen, "it is in none of the checkouts"))
}

fn foreign(path: &Path, reason: &'static str) -> Error {
    let path = path.to_owned();
    Error::Foreign { path, reason }
}

/// The checkouts of a project, by their names here.
pub fn checkouts(project: &Project) -> BTreeMap<&'static str, Checkout> {
    let builtin = project.builtin.as_ref().map(|it| it.checkout.clone());
    let all = [
        (PACKAGES, Some(project.packages.clone())),
        (BUILTIN, builtin),
        (SOURCE, Some(plain(project.source.clone()))),
        (WRAPPER, project.compiler_wrapper.clone()),
        (SPACK, Some(project.spack.clone())),
    ];
    let present = |(name, checkout): (_, Option<_>)| Some((name, checkout?));
    all.into_iter().filter_map(present).collect()
}

fn plain(path: PathBuf) -> Checkout {
    Checkout { path, commit: None }
}

/// The directory, and the graph that it is for.
#[derive(Clone)]
pub struct Materials {
    pub dir: PathBuf,
    pub plan: Arc<Plan>,
    pub graph: Arc<Graph>,
}

impl Materials {
    /// The materials of a plan, or what is wrong with it.
    pub fn new(dir: PathBuf, plan: Plan) -> std::result::Result<Self, String> {
        let (graph, plan) = (plan.graph()?.into(), plan.into());
        Ok(Self { dir, plan, graph })
    }

    /// The Spack among them.
    pub fn release(&self) -> Option<Release> {
        Release::at(&self.dir.join(SPACK))
    }

    /// Copies the spec file, Spack, the graph's recipes and the checkouts that are built in place.
    /// Returns the originals' stamps, as they are after the copy.
    pub fn gather(&self, project: &Project) -> Result<Stamps> {
        let mut names = self.built_in_place()?;
        for seen in self.graph.nodes().iter().flat_map(|it| &it.recipe_files) {
            names.insert(name_of(seen)?);
        }
        for repository in self.plan.repositories() {
            // Spack itself imports build systems, for recipes of the first API.
            names.extend(["repo.yaml", "build_systems"].map(|it| format!("{repository}/{it}")));
        }
        names.extend(OF_SPACK.map(|part| format!("{SPACK}/{part}")));
        for checkout in [SPACK, PACKAGES, BUILTIN] {
            names.extend(LICENCES.map(|file| format!("{checkout}/{file}")));
        }

        files::write(&self.dir.join(SPEC_FILE), &self.plan.spec_file)?;
        let mut originals = Vec::new();
        for (mount, checkout) in checkouts(project) {
            // One for all of a checkout's parts, since git takes a second to list what it ignores.
            let mut private = Private::within(&checkout.path);
            for name in names.iter().filter(|it| Path::new(it).starts_with(mount)) {
                let package = &self.graph.root().name;
                let leftovers = (mount == SOURCE).then(|| Leftovers::of(&checkout.path, package));
                originals.extend(self.copy(name, &mut private, leftovers.as_ref())?);
            }
        }
        Ok(Stamps::take(originals, &[])?)
    }

    /// Copies a part of a checkout, following links within it. Returns the files that it read.
    fn copy(
        &self,
        name: &str,
        private: &mut Private<'_>,
        leftovers: Option<&Leftovers>,
    ) -> Result<Vec<PathBuf>> {
        let (checkout, mut originals) = (private.checkout, Vec::new());
        let from = checkout.join(name.split_once('/').map_or("", |(_, part)| part));
        let walk = WalkDir::new(&from).follow_links(true).into_iter();
        let is_input = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !BYPRODUCTS.iter().any(|skip| entry.file_name() == *skip)
        };
        for entry in walk.filter_entry(is_input) {
            let entry = match entry.map_err(std::io::Error::from) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entry => entry.at("list", &from)?,
            };
            let path = entry.path();
            let real = path.canonicalize().at("read", path)?;
            if !real.starts_with(checkout) {
                return Err(foreign(path, "it is a link that leaves its checkout"));
            }
            if entry.file_type().is_file() && leftovers.is_some_and(|it| it.contains(&real)) {
                continue;
            }
            if entry.file_type().is_file() && private.contains(&real)? {
                continue;
            }
            let name = joined(name, path.strip_prefix(&from).unwrap_or(path));
            if !archive::is_plain(&name) || name.contains(char::REPLACEMENT_CHARACTER) {
                return Err(foreign(path, "its name is not printable text"));
            }
            let to = self.dir.join(name);
            if entry.file_type().is_file() && !to.exists() {
                files::create_dir(to.parent().unwrap_or(&self.dir))?;
                tree::copy_file(&real, &to)?;
                originals.push(real);
            }
        }
        Ok(originals)
    }

    fn built_in_place(&self) -> Result<BTreeSet<String>> {
        let nodes = self.graph.installable();
        let dirs = nodes.filter_map(|node| node.dev_path.as_deref());
        dirs.map(name_of).collect()
    }

    /// The name here of a file in the download volume.
    pub fn download(path: &str) -> String {
        format!("{DOWNLOADS}/{path}")
    }

    pub fn downloads(&self) -> PathBuf {
        self.dir.join(DOWNLOADS)
    }

    /// Digests every file: Spack's and a checkout's as one tree, and the others one by one.
    pub fn describe(&self) -> Result<Vec<Resource>> {
        let mut trees: BTreeMap<_, _> = (self.built_in_place()?.into_iter())
            .chain([SPACK.to_owned()])
            .map(|name| (name, String::new()))
            .collect();
        let mut names = files_in(&self.dir)?;
        names.sort();
        let mut resources = Vec::new();
        for name in &names {
            let digest = Digest::of_file(&self.dir.join(name))?;
            let tree = trees.iter_mut().find_map(|(root, listing)| {
                Some((name.strip_prefix(root)?.strip_prefix('/')?, listing))
            });
            let kind = match name.split('/').next() {
                Some(SPEC_FILE) => Kind::SpecFile,
                Some(DOWNLOADS) => Kind::Source,
                _ => Kind::Recipe,
            };
            match tree {
                // in-toto's `dirHash` is the digest of what sha256sum prints.
                Some((below, listing)) => _ = writeln!(listing, "{digest}  {below}"),
                None => resources.push(Resource::new(kind, name, &digest)),
            }
        }
        for (root, listing) in trees.iter().filter(|(_, listing)| !listing.is_empty()) {
            let kind = [Kind::Checkout, Kind::Spack][usize::from(root == SPACK)];
            resources.push(Resource::new(kind, root, &Digest::of_bytes(listing)));
        }
        Ok(resources)
    }

    /// A project of these files alone. Spack's indexes and bytecode start empty, in `cache`.
    pub fn project(&self, cache: &Path, limits: Limits) -> Result<Project> {
        self.normalize()?;
        let dir = |name: &str| -> Result<PathBuf> {
            let path = self.dir.join(name);
            files::create_dir(&path)?;
            Ok(path)
        };
        let repository = |name: &str| -> Result<Repository> {
            dir(&format!("{name}/packages"))?;
            let opened = Repository::open(&self.dir.join(name));
            opened.map_err(|error| Error::Unusable(error.to_string()))
        };
        let builtin = match &self.plan.builtin {
            Some(name) => Some(Builtin {
                checkout: plain(dir(BUILTIN)?),
                repository: repository(name)?,
            }),
            None => None,
        };
        dir(DOWNLOADS)?;
        Ok(Project {
            source: dir(SOURCE)?,
            packages: plain(dir(PACKAGES)?),
            repository: repository(&self.plan.repository)?,
            builtin,
            spack: plain(dir(SPACK)?),
            release: self.release(),
            host_spack: None,
            compiler_wrapper: Some(plain(dir(WRAPPER)?)),
            is_pull_request: false,
            base: None,
            site: None,
            mounts: Vec::new(),
            externals: Vec::new(),
            environment: Reach::default(),
            build_cache: None,
            is_for_push: false,
            signing_key: None,
            broken_nodes: None,
            state_dir: cache.to_owned(),
            cache: Cache::at(cache.to_owned()),
            download_volume: String::new(),
            network: Network::None,
            limits,
            gpus: Gpus::default(),
            solve_timeout: SOLVE_TIMEOUT,
        })
    }

    /// Gives every file one time and a plain mode. No digest covers them, yet builds act on them.
    fn normalize(&self) -> Result<()> {
        for name in files_in(&self.dir)? {
            let path = self.dir.join(name);
            let settled = File::open(&path).and_then(|file| {
                let mode = archive::mode(&file.metadata()?.permissions());
                file.set_permissions(Permissions::from_mode(mode))?;
                file.set_modified(SystemTime::UNIX_EPOCH + FILE_TIME)
            });
            settled.at("write", &path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(name: &str, repository: &str) -> Plan {
        let hash = "a".repeat(32);
        let file = json!({"spec": {"nodes": [{"name": name, "version": "1", "hash": hash}]}});
        let nodes = json!({&hash: {"files": [], "prefix": hash, "unresolved_libraries": []}});
        Plan {
            repository: repository.into(),
            builtin: None,
            spec_file: file.to_string(),
            nodes: serde_json::from_value(nodes).unwrap(),
        }
    }

    #[test]
    fn a_plan_cannot_name_a_path_outside_the_materials() {
        assert!(plan("app", "packages/repo").graph().is_ok());
        for (name, repository) in [("/app", "packages"), ("app", "../x"), ("app", "/x")] {
            assert!(
                plan(name, repository).graph().is_err(),
                "{name} {repository}"
            );
        }
        assert!(name_of(Path::new("/workspace/packages/../../etc")).is_err());
        assert!(name_of(Path::new("/etc")).is_err());
    }

    #[test]
    fn a_link_is_copied_as_its_file_unless_it_leaves_the_checkout() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().canonicalize().unwrap().join(name);
        for file in ["checkout/common.patch", "checkout/app/package.py", "secret"] {
            files::write(&at(file), file).unwrap();
        }
        let link = |to, name| std::os::unix::fs::symlink(to, at(name)).unwrap();
        link("../common.patch", "checkout/app/fix.patch");
        link("nowhere", "checkout/app/dangling");
        let materials = Materials::new(at("materials"), plan("app", "packages")).unwrap();
        let checkout = at("checkout");
        let copy = || materials.copy("packages/app", &mut Private::within(&checkout), None);
        copy().unwrap();
        let copied = files_in(&at("materials/packages/app")).unwrap();
        assert_eq!(copied, ["fix.patch", "package.py"]);
        link("../../secret", "checkout/app/other.patch");
        assert!(matches!(copy(), Err(Error::Foreign { .. })));
    }
}

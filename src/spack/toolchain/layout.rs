//! What each kind of job may touch: the mounts and the environment around Spack.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::metadata::{self, Metadata};
use super::trees;
use super::work_dir::WorkDir;
use crate::files::{self, At, Digest, tree};
use crate::runner::{Access, Backend, Mount, Source, Toolchain, Volume};
use crate::spack::project::paths::awkward;
use crate::spack::{BuildCache, Project, Result, background};

/// Spack's `source_cache`, inside the download volume.
pub const SOURCE_CACHE: &str = "source";
/// The variable that lists the ready-made externals' scopes for `python.sh`.
pub const READY_MADE_SCOPES: &str = "SPACK_AGENT_READY_MADE";
const MPI_VARIABLES: &str = include_str!("mpi.env");

/// What a job is for, which decides what it may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Loads recipes, and has no store.
    Concretize,
    Build,
    /// Uses what was built. All that it writes is thrown away.
    Use,
    /// Sees Spack and the recipes, but not the downloads, the site's trees or the whole store.
    Agent,
}

/// Every mount of one toolchain's jobs, read-only until a [`Role`] says otherwise.
#[derive(Clone, Debug)]
pub struct Layout {
    pub project: Project,
    pub toolchain: Toolchain,
    pub backend: Backend,
    pub source: Mount,
    pub packages: Mount,
    pub store: Mount,
    pub downloads: Mount,
    /// For a proof: its sources cannot be written, it has no mirror, and it checks its isolation.
    pub is_sealed: bool,
    pub index: Mount,
    pub metadata: Metadata,
    pub wrapper: Option<Mount>,
    pub spack: Mount,
    pub builtin: Option<Mount>,
    pub site: Option<Mount>,
    /// The site's software.
    pub trees: Vec<Mount>,
    shared: Mount,
}

impl Layout {
    pub fn new(
        project: Project,
        toolchain: Toolchain,
        backend: Backend,
        store: Volume,
        downloads: Volume,
    ) -> Self {
        let path = |source: &Path, target: &str| Mount::path(source, target, Access::ReadOnly);
        let volume = |it, target| Mount::new(Source::Volume(it), target, Access::ReadOnly);
        let metadata = Metadata::of(&project, backend);
        let (builtin, wrapper) = (project.builtin.as_ref(), project.compiler_wrapper.as_ref());
        Self {
            toolchain,
            backend,
            is_sealed: false,
            source: path(&project.source, "/workspace/source"),
            packages: path(&project.packages.path, "/workspace/packages"),
            store: volume(store, "/opt/spack-store"),
            downloads: volume(downloads, "/var/cache/spack"),
            index: path(&metadata.index, "/var/cache/spack-agent/index"),
            shared: path(&metadata.shared(), "/var/cache/spack-agent/shared"),
            spack: path(&project.spack.path, "/opt/spack"),
            builtin: builtin.map(|behind| path(&behind.checkout.path, "/opt/spack-packages")),
            wrapper: wrapper.map(|checkout| path(&checkout.path, "/opt/compiler-wrapper")),
            // At its own path, so that the absolute paths in its files hold.
            site: (project.site.as_ref()).map(|site| Mount::path(site, site, Access::ReadOnly)),
            trees: trees::mounts(project.trees()),
            metadata,
            project,
        }
    }

    /// A proof's layout, with a directory of `sources` in place of the download volume.
    pub fn sealed(project: Project, toolchain: Toolchain, store: Volume, sources: &Path) -> Self {
        let mut layout = Self::new(project, toolchain, Backend::default(), store.clone(), store);
        layout.downloads.source = Source::Path(sources.to_owned());
        layout.is_sealed = true;
        layout
    }

    /// Where jobs find a mount.
    pub fn seen(&self, mount: &Mount) -> PathBuf {
        mount.path_in(self.backend)
    }

    /// Where jobs find a host path that lies in a checkout of recipes. Any other is mounted at its
    /// own path.
    pub fn seen_in_packages(&self, path: &Path) -> PathBuf {
        let mut checkouts = [&self.packages].into_iter().chain(&self.builtin);
        let around = checkouts.find(|it| path.starts_with(it.host_path()));
        around.map_or(path.to_owned(), |mount| self.seen_in(mount, path))
    }

    /// The build cache that dependencies may come from. A proof builds them all, and a stranger's
    /// recipe sees none of a site's binaries.
    pub fn build_cache(&self) -> Option<&BuildCache> {
        let is_allowed = !self.is_sealed && !self.project.is_pull_request;
        self.project.build_cache.as_ref().filter(|_| is_allowed)
    }

    /// An environment's repositories and mirrors, and the build cache, each at its own path.
    fn brought_along(&self) -> Vec<Mount> {
        let reach = &self.project.environment;
        let roots = reach.repositories.iter().map(|it| it.root.as_path());
        let mut dirs: BTreeSet<_> = roots
            .filter(|it| self.seen_in_packages(it) == *it)
            .collect();
        dirs.extend(reach.mirrors.iter().map(PathBuf::as_path));
        dirs.extend(self.build_cache().and_then(|it| it.place.directory()));
        let is_new = |dir: &&Path| {
            !self
                .trees
                .iter()
                .chain(&self.site)
                .any(|it| it.target == *dir)
        };
        let mount = |dir| Mount::path(dir, dir, Access::ReadOnly);
        dirs.into_iter().filter(is_new).map(mount).collect()
    }

    pub fn seen_in(&self, mount: &Mount, path: &Path) -> PathBuf {
        let relative = path.strip_prefix(mount.host_path());
        let mut seen = self.seen(mount);
        seen.extend(relative.unwrap_or(path));
        seen
    }

    /// The host path of a recipe file that a job named, if it is in a mount that holds recipes.
    pub fn recipe_on_host(&self, seen: &Path) -> Option<PathBuf> {
        let brought = self.brought_along();
        let mounts = [&self.packages, &self.shared, &self.source].into_iter();
        let mounts = mounts.chain(&self.builtin).chain(&self.site);
        let mut mounts = mounts.chain(&self.trees).chain(&brought);
        let below = |mount: &Mount| {
            let relative = seen.strip_prefix(self.seen(mount)).ok()?;
            let plain = relative.iter().all(|part| part != "..");
            plain.then(|| mount.host_path().join(relative))
        };
        if self.backend.isolates() {
            return mounts.find_map(below);
        }
        Some(seen.to_owned())
    }

    pub fn launcher(&self) -> PathBuf {
        match &self.project.host_spack {
            Some(launcher) if self.backend.uses_host_spack() => launcher.clone(),
            _ => self.seen(&self.spack).join("bin/spack"),
        }
    }

    pub fn builtin_root(&self) -> PathBuf {
        let mount = self.builtin.as_ref().unwrap_or(&self.packages);
        self.seen_in(mount, &self.project.builtin_repository().root)
    }

    /// Where Spack builds a directory that it will write to. Without an overlay, in a copy.
    pub fn build_dir(&self, mount: &Mount) -> PathBuf {
        if self.backend.has_overlays() {
            return mount.target.clone();
        }
        // The path is part of the DAG hash. Sessions share the wrapper, and its lock guards it.
        let session = (*mount == self.source).then_some(self.project.state_dir.as_path());
        let parts = [
            &mount.host_path(),
            &self.seen(&self.store),
            session.unwrap_or(Path::new("")),
        ];
        let key = Digest::of(parts.map(|path| path.as_os_str().as_bytes()));
        metadata::root(&self.project.cache).join(format!("copy-{}", key.short()))
    }

    /// The mount that a `dev_path` stands for.
    pub fn built_from(&self, dev_path: &Path) -> Option<&Mount> {
        let mut mounts = [&self.source].into_iter().chain(&self.wrapper);
        mounts.find(|mount| self.build_dir(mount) == dev_path)
    }

    /// Copies a mount afresh to its [`Self::build_dir`], if the backend has no overlays.
    pub async fn refresh_build_dir(&self, mount: &Mount, cancel: &CancellationToken) -> Result<()> {
        if self.backend.has_overlays() {
            return Ok(());
        }
        let (original, copy) = (self.seen(mount), self.build_dir(mount));
        let refresh = move || {
            files::remove(&copy)?;
            tree::copy(&original, &copy, &[tree::STATE_DIR])
        };
        background(cancel, refresh).await
    }

    /// Where builds are staged, if `work` has a path that build systems could not work below.
    pub fn stages_elsewhere(&self, work: &WorkDir) -> Option<PathBuf> {
        awkward(&self.seen(&work.state("build")))?;
        let key = Digest::of([work.path().as_os_str().as_bytes()]).short();
        Some(metadata::root(&self.project.cache).join(format!("stage-{key}")))
    }

    /// Empties the [`Self::stages_elsewhere`], if any, and links the build's `stage` to it.
    pub fn link_stages(&self, work: &WorkDir) -> files::Result<()> {
        let Some(stages) = self.stages_elsewhere(work) else {
            return Ok(());
        };
        files::fresh_dir(&stages)?;
        let link = work.phase("build").join("stage");
        symlink(stages, &link).at("create", &link)
    }

    pub fn mounts(&self, role: Role) -> Vec<Mount> {
        use Access::{Overlay, ReadOnly, ReadWrite};
        // `None` leaves an empty directory in the volume's place.
        let (packages, store, downloads, caches) = match role {
            Role::Concretize => (ReadOnly, None, Some(ReadWrite), ReadWrite),
            Role::Build => (ReadOnly, Some(ReadWrite), Some(ReadWrite), ReadWrite),
            Role::Use => (Overlay, Some(Overlay), Some(Overlay), Overlay),
            Role::Agent => (ReadOnly, None, None, Overlay),
        };
        let downloads = downloads.map(|access| match access {
            _ if self.is_sealed => ReadOnly,
            _ if self.project.is_pull_request => Overlay,
            access => access,
        });
        let with = |mount: &Mount, access: Option<Access>| match access {
            Some(access) => Mount::new(mount.source.clone(), &mount.target, access),
            None => empty(mount.target.clone()),
        };
        let mut mounts = vec![
            self.source.clone(),
            with(&self.packages, Some(packages)),
            with(&self.store, store),
            with(&self.downloads, downloads),
            with(&self.index, Some(caches)),
            with(&self.shared, Some(caches)),
            self.spack.clone(),
        ];
        let optional = [&self.builtin, &self.wrapper, &self.site];
        mounts.extend(optional.into_iter().flatten().cloned());
        if role != Role::Agent {
            mounts.extend(self.brought_along());
            let is_site = |it: &&Mount| {
                self.site
                    .as_ref()
                    .is_some_and(|site| site.target == it.target)
            };
            mounts.extend(self.trees.iter().filter(|it| !is_site(it)).cloned());
        }
        let masks = self.masks(&mounts);
        mounts.extend(masks);
        mounts
    }

    /// Hides the controller's own files, and the settings that a user's Spack has for their host.
    fn masks(&self, mounts: &[Mount]) -> Vec<Mount> {
        let mut masks = Vec::new();
        for private in [&self.project.state_dir, &self.project.cache.join("records")] {
            let holds = |mount: &&Mount| private.starts_with(mount.host_path());
            let around = mounts.iter().filter(holds).filter(|_| private.exists());
            masks.extend(around.map(|mount| empty(self.seen_in(mount, private))));
        }
        let defaults = self.project.spack.path.join("etc/spack/defaults");
        if defaults.is_dir() {
            let settings = self.spack.target.join("etc/spack");
            let target = settings.join("defaults");
            masks.extend([
                empty(settings),
                Mount::path(defaults, target, Access::ReadOnly),
            ]);
        }
        masks
    }

    pub fn environment(&self, state: &Path, work: &WorkDir) -> BTreeMap<String, String> {
        let shared = self.seen(&self.shared);
        let mut paths = vec![
            ("SPACK_PYTHON", self.seen(&work.scripts()).join("python.sh")),
            ("SPACK_ROOT", self.seen(&self.spack)),
            ("SPACK_USER_CACHE_PATH", shared.join("user")),
            ("SPACK_USER_CONFIG_PATH", state.join("user-config")),
            ("SPACK_SYSTEM_CONFIG_PATH", state.join("system-config")),
            ("SPACK_AGENT_BYTECODE", shared.join("bytecode")),
            ("SPACK_AGENT_SOURCE", self.seen(&self.source)),
            ("SPACK_AGENT_STATE", state.to_owned()),
        ];
        paths.extend(self.project.site.clone().map(|at| ("SPACK_AGENT_SITE", at)));
        if self.backend.uses_host_spack() {
            let mut search = self.launcher().with_file_name("").into_os_string();
            search.push(":");
            search.push(env::var_os("PATH").unwrap_or_default());
            paths.push(("PATH", search.into()));
            // Spack names its job server's pipe in MAKEFLAGS, unquoted.
            let temporary = awkward(&env::temp_dir());
            paths.extend(temporary.map(|_| ("TMPDIR", "/tmp".into())));
            let python = env::var_os("SPACK_PYTHON").filter(|python| !python.is_empty());
            paths.extend(python.map(|python| ("SPACK_AGENT_PYTHON", python.into())));
        }
        let text = |(name, path): (&str, PathBuf)| (name.to_owned(), path.display().to_string());
        let mut environment: BTreeMap<_, _> = paths.into_iter().map(text).collect();
        environment.insert("PYTHONUNBUFFERED".into(), "1".into());
        environment.extend(self.mpi_variables());
        let scopes = self.ready_made_scopes(&[]);
        environment.extend((!scopes.is_empty()).then(|| (READY_MADE_SCOPES.into(), scopes)));
        environment
    }

    /// The value of [`READY_MADE_SCOPES`]. The `goals` are left out, so that they get built.
    pub fn ready_made_scopes(&self, goals: &[&str]) -> String {
        let externals = self.project.externals.iter();
        let externals = externals.filter(|it| !goals.contains(&it.package()));
        let scopes: Vec<_> = externals.map(|it| it.scope()).collect();
        scopes.join(" ")
    }

    /// What `mpirun` needs. On the host, the user's own values stand.
    fn mpi_variables(&self) -> impl Iterator<Item = (String, String)> {
        let is_isolated = self.backend.isolates();
        let lines = MPI_VARIABLES.lines().filter(|it| !it.starts_with('#'));
        let lines = lines.take_while(move |it| is_isolated || !it.starts_with('['));
        let variables = lines.filter_map(|line| line.split_once('='));
        let variables =
            variables.filter(move |(name, _)| is_isolated || env::var_os(name).is_none());
        variables.map(|(name, value)| (name.to_owned(), value.to_owned()))
    }
}

/// A `/dev/shm` that only the job's memory limits. Podman's own has 64 MB, which MPI soon fills.
pub(super) fn shared_memory() -> Mount {
    empty("/dev/shm".into())
}

fn empty(target: PathBuf) -> Mount {
    Mount::new(Source::Empty, target, Access::ReadWrite)
}

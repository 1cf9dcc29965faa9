//! Turns a [`Job`] into Apptainer's options, and the calls that follow `enter.sh`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::unistd::{geteuid, gethostname};

use super::mounts::{self, Kind, Wanted};
use super::store::Unpacked;
use crate::files::{self, At};
use crate::runner::container::{self, CAPABILITIES, Contents};
use crate::runner::error::{Error, Result};
use crate::runner::job_dir::Dir;
use crate::runner::{Access, Job, Mount, Network, Source, hidden, secrets, tether};

/// Where Apptainer binds what `enter.sh` mounts from. Nothing is left there when the job starts.
pub(super) const STAGING: &str = "/.job/staging";
/// Where `--nv` puts the driver's libraries.
pub(super) const DRIVER: &str = "/.singularity.d";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What every container has. `--no-mount` and the last two undo a site's `apptainer.conf`.
const OPTIONS: [&str; 9] = [
    "--userns",
    "--containall",
    "--cleanenv",
    "--no-eval",
    "--no-umask",
    "--pwd=/",
    "--no-mount=home,cwd,tmp,hostfs,bind-paths",
    "--no-rocm",
    "--no-nv",
];
/// Makes a user the container's root, and nobody else anything.
const AS_ROOT: [&str; 3] = ["--fakeroot", "--ignore-subuid", "--ignore-fakeroot-command"];

/// The directories in which one container is set up.
pub(super) struct Places<'a> {
    pub dir: &'a Dir,
    /// A private directory with a plain path, which has to last until the container has started.
    pub links: &'a Path,
    /// The program for overlays that the kernel cannot give.
    pub fuse_overlayfs: Option<PathBuf>,
}

pub(super) struct Setup<'a> {
    places: Places<'a>,
    /// What follows `apptainer exec`, up to the image.
    pub options: Vec<String>,
    pub script: String,
    pub mounts: Vec<Wanted>,
    pub uses_fuse: bool,
    /// The plain name of each path that Apptainer is given.
    linked: BTreeMap<PathBuf, String>,
    staged: BTreeMap<(PathBuf, &'static str), String>,
}

impl<'a> Setup<'a> {
    pub fn new(job: &Job, image: &Unpacked, places: Places<'a>) -> Result<Self> {
        let mounts = mounts::in_order(&write_files(job, image, &places)?)?;
        let mut setup = Self {
            places,
            options: OPTIONS.map(String::from).into(),
            script: include_str!("enter.sh").into(),
            mounts: Vec::new(),
            uses_fuse: false,
            linked: BTreeMap::new(),
            staged: BTreeMap::new(),
        };
        setup.isolate(job)?;
        for mount in &mounts {
            setup.add(mount, &mounts)?;
        }
        if !setup.staged.is_empty() {
            let staged: Vec<_> = setup.staged.values().cloned().collect();
            let words = ["umount", "-n", "--lazy"].into_iter();
            setup.call(words.chain(staged.iter().map(String::as_str)))?;
        }
        setup.choose_root(job, &mounts)?;
        let (capabilities, workdir) = (capabilities(), job.workdir.to_string_lossy());
        let start = ["start", &capabilities, container::SECRETS, &workdir].into_iter();
        let argv = job.argv.iter().map(String::as_str);
        setup.call(start.chain(container::wrapper(job)).chain(argv))?;
        let root = setup.link(&image.root)?;
        setup.options.push(root);
        Ok(Self { mounts, ..setup })
    }

    fn isolate(&mut self, job: &Job) -> Result<()> {
        if geteuid().is_root() {
            // The host's root needs no capability to change the kernel's settings there.
            self.call(["protect", "/proc"])?;
        } else {
            self.options.extend(AS_ROOT.map(String::from));
        }
        if job.network == Network::None {
            self.options
                .extend(["--net", "--network=none"].map(String::from));
            self.call(["replace_sys"])?;
        } else {
            self.call(["protect_sys"])?;
        }
        if !job.gpus.is_empty() {
            self.options.retain(|option| option != "--no-nv");
            self.options.push("--nv".into());
        }
        Ok(())
    }

    /// Lets the job write to its root, or only `enter.sh`, or nobody, which is the quickest.
    fn choose_root(&mut self, job: &Job, mounts: &[Wanted]) -> Result<()> {
        if !job.read_only_root {
            let changes = self.places.dir.scratch().join("root");
            files::create_dir(&changes)?;
            let changes = self.link(&changes)?;
            self.options.push(format!("--overlay={changes}"));
        } else if (mounts.iter()).any(|it| !it.is_nested(mounts) && !is_direct(it, mounts)) {
            // It gets only mount points, so the few megabytes that a site allows are enough.
            self.options.push("--writable-tmpfs".into());
            self.call(["protect", "/"])?;
        }
        Ok(())
    }

    fn add(&mut self, mount: &Wanted, all: &[Wanted]) -> Result<()> {
        let target = &*mount.target.to_string_lossy();
        let (source, access) = match &mount.kind {
            Kind::Empty => return self.call(["empty", target]),
            Kind::Hidden => {
                let note = self.stage(&hidden::note(self.places.links)?, "ro")?;
                return self.call(["hide", &note, target]);
            }
            Kind::Overlay(source) => return self.add_overlay(source, mount, all),
            Kind::ReadOnly(source) => (source, "ro"),
            Kind::ReadWrite(source) => (source, "rw"),
        };
        if is_direct(mount, all) {
            return self.bind(source, target, access);
        }
        let staged = self.stage(source, access)?;
        self.call(["attach", &staged, target])
    }

    fn add_overlay(&mut self, source: &Path, mount: &Wanted, all: &[Wanted]) -> Result<()> {
        let (scratch, number) = (self.places.dir.scratch(), self.staged.len());
        let changes = scratch.join(number.to_string());
        for name in ["upper", "work"] {
            files::create_dir(&changes.join(name))?;
        }
        let (target, suits_kernel) = (mount.target.to_string_lossy(), mounts::suits_kernel(source));
        if let Some(program) = self.places.fuse_overlayfs.clone().filter(|_| !suits_kernel) {
            let (program, lower) = (self.link(&program)?, self.link(source)?);
            let (dir, staged) = (self.link(&changes)?, format!("{STAGING}/{number}"));
            self.options.push(format!(
                "--fusemount=host:{program} -f -o lowerdir={lower} -o upperdir={dir}/upper \
                 -o workdir={dir}/work -o squash_to_root -o fsync=0 {staged}"
            ));
            self.staged.insert((changes, "fuse"), staged.clone());
            self.uses_fuse = true;
            return self.call(["attach_fuse", &staged, &target]);
        }
        let function = if suits_kernel { "overlay" } else { "copy" };
        let (changes, lower) = (self.stage(&changes, "rw")?, self.stage(source, "ro")?);
        let covered = all.iter().filter_map(|inner| inner.below(mount));
        let covered = covered.filter(|path| source.join(path).is_dir());
        let covered: Vec<_> = (covered.map(|it| format!("--exclude=./{}", it.display()))).collect();
        let words = [function, &lower, &changes, &target].into_iter();
        self.call(words.chain(covered.iter().map(String::as_str)))
    }

    /// Has Apptainer bind a path for `enter.sh`, and says where.
    fn stage(&mut self, source: &Path, access: &'static str) -> Result<String> {
        let key = (source.to_owned(), access);
        if let Some(staged) = self.staged.get(&key) {
            return Ok(staged.clone());
        }
        let staged = format!("{STAGING}/{}", self.staged.len());
        self.bind(source, &staged, access)?;
        self.staged.insert(key, staged.clone());
        Ok(staged)
    }

    fn bind(&mut self, source: &Path, target: &str, access: &str) -> Result<()> {
        let source = self.link(source)?;
        self.options
            .push(format!("--bind={source}:{target}:{access}"));
        Ok(())
    }

    /// A link to a path, since Apptainer splits its options at commas, colons and spaces.
    fn link(&mut self, path: &Path) -> Result<String> {
        if let Some(link) = self.linked.get(path) {
            return Ok(link.clone());
        }
        let link = self.places.links.join(self.linked.len().to_string());
        symlink(path, &link).at("create", &link)?;
        let link = link.to_string_lossy().into_owned();
        self.linked.insert(path.to_owned(), link.clone());
        Ok(link)
    }

    fn call<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) -> Result<()> {
        let line = shlex::try_join(words).map_err(|error| Error::Start(error.to_string()))?;
        let _ = writeln!(self.script, "{line}");
        Ok(())
    }
}

/// Whether Apptainer itself binds a mount at its target. That is quicker, but it comes before all
/// that `enter.sh` does, and makes no mount point in another mount.
fn is_direct(mount: &Wanted, all: &[Wanted]) -> bool {
    matches!(mount.kind, Kind::ReadOnly(_) | Kind::ReadWrite(_))
        && tether::is_plain(&mount.target.to_string_lossy())
        && !mount.is_nested(all)
}

/// A job's capabilities, as `setpriv` takes them.
pub(super) fn capabilities() -> String {
    format!("-all,+{}", CAPABILITIES.join(",+").to_lowercase())
}

/// Writes the job's whole environment and its `/etc/hosts`, and gives all its mounts.
fn write_files(job: &Job, image: &Unpacked, places: &Places) -> Result<Vec<Mount>> {
    let [environment, hosts] = ["environment", "hosts"].map(|name| places.links.join(name));
    let Contents { mut mounts, env } = Contents::of(job, places.dir, &environment);

    // Unlike a tmpfs, a directory is something that Apptainer can bind.
    let is_tmp = |it: &&mut Mount| it.source == Source::Empty && it.target == Path::new("/tmp");
    if let Some(tmp) = mounts.iter_mut().find(is_tmp) {
        let dir = places.dir.scratch().join("tmp");
        files::create_dir(&dir)?;
        *tmp = Mount::path(dir, "/tmp", Access::ReadWrite);
    }

    let of_image = image.env.iter().filter_map(|it| it.split_once('='));
    let mut all = BTreeMap::from([("PATH", PATH), ("HOME", "/root")]);
    all.extend(of_image.filter(|(name, _)| secrets::is_name(name)));
    all.extend(env.iter().map(|(name, value)| (&**name, &**value)));
    let libraries = match all.get(LIBRARY_PATH) {
        None | Some(&"") => format!("{DRIVER}/libs"),
        Some(own) => format!("{own}:{DRIVER}/libs"),
    };
    all.extend((!job.gpus.is_empty()).then_some((LIBRARY_PATH, &*libraries)));
    let text = secrets::exports(all)? + &container::secret_exports(job)?;
    fs::write(&environment, text).at("write", &environment)?;

    // MPI and many test suites look up the machine's own name.
    let (name, mut text) = (gethostname().unwrap_or_default(), Vec::new());
    if job.network != Network::None {
        text = fs::read("/etc/hosts").unwrap_or_default();
    }
    text.extend(format!("\n127.0.0.1 localhost {}\n::1 localhost\n", name.display()).bytes());
    fs::write(&hosts, text).at("write", &hosts)?;
    mounts.push(Mount::path(hosts, "/etc/hosts", Access::ReadOnly));

    // The wrapper counts the kernel's kills for memory there.
    let hierarchies = [
        ("/sys/fs/cgroup/memory", "tasks"),
        ("/sys/fs/cgroup", "cgroup.procs"),
    ];
    let mut hierarchies = hierarchies.into_iter();
    if let Some((dir, _)) = hierarchies.find(|(dir, sign)| Path::new(dir).join(sign).exists()) {
        mounts.push(Mount::path(dir, "/.job/cgroup", Access::ReadOnly));
    }
    Ok(mounts)
}

//! Apptainer's images: each is a directory in the cache, named by its id, with Podman's archive and
//! the root that was unpacked from it.
//!
//! A directory costs a tenth of a SIF file to make, and needs neither FUSE nor setuid to run. It
//! gets its name only when it is whole, so that any number of machines can share the store.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layers;
use crate::files::{self, At, Cache, Digest, Lock, LockMode, Versioned, background, tree};
use crate::hardware::Bytes;
use crate::runner::error::{Error, Result};
use crate::runner::{ImageId, ImageInfo, Runner, image_names, saved};

const ARCHIVE: &str = "image.tar";
const DESCRIPTION: &str = "image.json";
const ROOT: &str = "root";
const NAMES: &str = "names.json";
/// The extension of an image's directory while it is filled or removed.
const PARTIAL: &str = "part";

pub struct Store {
    pub dir: PathBuf,
}

/// What a job needs of an image.
pub(super) struct Unpacked {
    pub root: PathBuf,
    /// Its variables, each as `NAME=VALUE`.
    pub env: Vec<String>,
}

impl Unpacked {
    /// An image with no files, for a job that mounts all its programs.
    pub fn empty(root: PathBuf) -> Result<Self> {
        for name in ["dev", "proc", "sys", "etc", "tmp"] {
            files::create_dir(&root.join(name))?;
        }
        let env = Vec::new();
        Ok(Self { root, env })
    }
}

#[derive(Serialize, Deserialize)]
struct Description {
    env: Vec<String>,
    labels: BTreeMap<String, String>,
    size: Bytes,
}

impl Versioned for Description {
    const VERSION: u64 = 1;
}

/// The images by the names that Podman gives them.
#[derive(Default, Serialize, Deserialize)]
struct Names {
    names: BTreeMap<String, Named>,
}

impl Versioned for Names {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Named {
    pub id: Digest,
    /// Whether the user chose it, so that it stands whatever Podman has.
    pub is_imported: bool,
}

impl Store {
    pub fn of(cache: &Cache) -> Self {
        let dir = super::root(cache).join("images");
        Self { dir }
    }

    pub fn has(&self, id: Digest) -> bool {
        self.dir_of(id).join(DESCRIPTION).is_file()
    }

    /// The file that an image was unpacked from.
    pub fn archive(&self, id: Digest) -> PathBuf {
        self.dir_of(id).join(ARCHIVE)
    }

    pub(super) fn unpacked(&self, image: &ImageId) -> Result<Unpacked> {
        let gone = || Error::ImageGone(format!("{:.12}", image.0));
        let dir = self.dir_of(image.digest().ok_or_else(gone)?);
        let description: Description = files::load(&dir.join(DESCRIPTION))?.ok_or_else(gone)?;
        Ok(Unpacked {
            root: dir.join(ROOT),
            env: description.env,
        })
    }

    /// The image that has this name, if it is here.
    pub(super) fn named(&self, name: &str) -> Result<Option<Named>> {
        let named = self.names()?.names.remove(name);
        Ok(named.filter(|it| self.has(it.id)))
    }

    /// Gives an image the name that says which definition it is of, and the plain one.
    pub async fn name(
        &self,
        exact: &str,
        id: Digest,
        is_imported: bool,
        runner: &Runner,
    ) -> Result<()> {
        let _lock = self.lock("names", runner, || ()).await?;
        let mut names = self.names()?;
        names.names.retain(|_, it| self.has(it.id));
        for name in image_names::plain(exact).into_iter().chain([exact]) {
            names.names.insert(name.into(), Named { id, is_imported });
        }
        Ok(files::save(&self.dir.join(NAMES), &names)?)
    }

    /// Takes in an image that was saved.
    pub async fn load(&self, id: Digest, file: &Path, runner: &Runner) -> Result<ImageId> {
        let fetch = |to: PathBuf| async move { link_or_copy(file, &to, runner).await };
        self.add(id, runner, fetch).await
    }

    pub async fn save(&self, id: Digest, file: &Path, runner: &Runner) -> Result<()> {
        link_or_copy(&self.archive(id), file, runner).await
    }

    /// Unpacks an image unless it is here. `fetch` writes its archive to the path that it is given.
    /// Of several processes that want the same image, one does this and the others wait.
    pub(super) async fn add<F: Future<Output = Result<()>>>(
        &self,
        id: Digest,
        runner: &Runner,
        fetch: impl FnOnce(PathBuf) -> F,
    ) -> Result<ImageId> {
        let image = ImageId(id.to_string());
        if self.has(id) {
            return Ok(image);
        }
        let (short, progress) = (id.short(), &runner.progress);
        let say = || {
            progress.note(format!(
                "waiting for another command to unpack image {short}"
            ));
        };
        let _lock = self.lock(&image.0, runner, say).await?;
        if self.has(id) {
            return Ok(image);
        }
        let (whole, partial) = (self.dir_of(id), self.dir_of(id).with_extension(PARTIAL));
        // What a killed command left is of no use.
        remove(vec![whole.clone(), partial.clone()], runner).await?;
        files::create_dir(&partial)?;
        let mut result = fetch(partial.join(ARCHIVE)).await;
        if result.is_ok() {
            let activity = progress.start(format!("unpack image {short}"));
            let dir = partial.clone();
            let unpacked = background::run(runner.cancellation(), move || unpack(id, &dir)).await;
            result = unpacked.unwrap_or(Err(Error::Cancelled));
            activity.finish(result.is_ok(), "");
        }
        if let Err(error) = result {
            // After Ctrl+C it is left for the next try, or for `cache prune`.
            let _ = remove(vec![partial], runner).await;
            return Err(error);
        }
        fs::rename(&partial, &whole).at("write", &whole)?;
        Ok(image)
    }

    /// Every image, and what a command that was killed has left of one.
    pub fn list(&self) -> Result<Vec<ImageInfo>> {
        let entries = files::if_exists(fs::read_dir(&self.dir)).at("read", &self.dir)?;
        let (names, mut images) = (self.names()?.names, Vec::new());
        for path in entries.into_iter().flatten().flatten().map(|it| it.path()) {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let (true, Ok(id)) = (path.is_dir(), Digest::try_from(stem.into_owned())) else {
                continue;
            };
            let unnamed = |what: &str, size| ImageInfo {
                name: format!("{what} {}", id.short()),
                id: ImageId(id.to_string()),
                size,
                outdated: true,
                customization: None,
            };
            let description = files::load::<Description>(&path.join(DESCRIPTION))?;
            let Some(Description { labels, size, .. }) = description.filter(|_| self.has(id))
            else {
                let is_idle = Lock::try_take(&self.lock_file(&id.to_string()), LockMode::Shared)?;
                images.extend(is_idle.map(|_| unnamed("part of", Bytes(tree::size(&path)))));
                continue;
            };
            let own = names.iter().filter(|(_, it)| it.id == id);
            let own: Vec<_> = own.map(|(name, _)| name.clone()).collect();
            let label = |name: &str| labels.get(name).cloned();
            let info = image_names::describe(ImageId(id.to_string()), &own, label, size);
            let info = info.filter(|_| !own.is_empty());
            images.push(info.unwrap_or_else(|| unnamed("unnamed", size)));
        }
        Ok(images)
    }

    pub async fn remove(&self, id: Digest, runner: &Runner) -> Result<()> {
        let _lock = self.lock(&id.to_string(), runner, || ()).await?;
        let dir = self.dir_of(id);
        // From here on nobody takes it for whole.
        files::remove(&dir.join(DESCRIPTION))?;
        remove(vec![dir.with_extension(PARTIAL), dir], runner).await
    }

    fn dir_of(&self, id: Digest) -> PathBuf {
        self.dir.join(id.to_string())
    }

    pub fn is_named(&self, id: Digest) -> Result<bool> {
        Ok(self.names()?.names.values().any(|it| it.id == id))
    }

    fn names(&self) -> Result<Names> {
        Ok(files::load(&self.dir.join(NAMES))?.unwrap_or_default())
    }

    fn lock_file(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.lock"))
    }

    async fn lock(&self, name: &str, runner: &Runner, on_wait: impl FnOnce()) -> Result<Lock> {
        let path = self.lock_file(name);
        let lock = Lock::wait(&path, LockMode::Exclusive, runner.cancellation(), on_wait);
        lock.await?.ok_or(Error::Cancelled)
    }
}

/// Checks the archive in `dir`, and unpacks it beside itself.
fn unpack(id: Digest, dir: &Path) -> Result<()> {
    let root = dir.join(ROOT);
    files::create_dir(&root)?;
    let settings = saved::read(&dir.join(ARCHIVE), id, |it| Ok(layers::apply(it, &root)?))?;
    // Apptainer makes no mount point for these, and Podman's images need none.
    for name in ["dev", "proc", "sys"] {
        files::create_dir(&root.join(layers::resolve_in(&root, name.as_ref()).at("read", &root)?))?;
    }
    // A crash must not leave an image that looks whole, and has empty files.
    let synced = File::open(dir).and_then(|it| Ok(nix::unistd::syncfs(it)?));
    synced.at("write in", dir)?;
    let description = Description {
        env: settings.env.unwrap_or_default(),
        labels: settings.labels.unwrap_or_default(),
        size: Bytes(tree::size(dir)),
    };
    Ok(files::save(&dir.join(DESCRIPTION), &description)?)
}

async fn link_or_copy(from: &Path, to: &Path, runner: &Runner) -> Result<()> {
    let (from, to) = (from.to_owned(), to.to_owned());
    let copy = move || fs::hard_link(&from, &to).or_else(|_| tree::copy_file(&from, &to));
    let copied = background::run(runner.cancellation(), copy).await;
    Ok(copied.ok_or(Error::Cancelled)??)
}

async fn remove(dirs: Vec<PathBuf>, runner: &Runner) -> Result<()> {
    let remove = move || dirs.iter().try_for_each(|dir| files::remove(dir));
    let removed = background::run(runner.cancellation(), remove).await;
    Ok(removed.ok_or(Error::Cancelled)??)
}

#[test]
fn the_samples_open_whole() {
    use crate::files::samples::assert_opens_whole;

    assert_opens_whole::<Names>("apptainer/names.json");
    assert_opens_whole::<Description>("apptainer/image.json");
}

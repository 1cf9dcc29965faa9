//! Gets, lists and removes the images that jobs run in, whichever backend keeps them.

use std::path::Path;

use nix::unistd::geteuid;

use super::apptainer::Store;
use super::error::{Error, Result};
use super::image::Definition;
use super::{Engine, Image, ImageId, ImageInfo, ImageState, Runner, Toolchain};
use crate::files::Digest;

impl Runner {
    /// The image's id, after building it if it is missing or outdated.
    pub async fn image(&self, image: Image) -> Result<ImageId> {
        // A stored session or proof may name a toolchain whose file has gone.
        let (Image::Builder(toolchain) | Image::Agent(toolchain)) = image;
        toolchain.name().parse::<Toolchain>()?;
        if let Some(given) = self.shared.given_image.get() {
            return Ok(given.clone());
        }
        self.build(&self.customization().definition(image)).await
    }

    /// [`image`](Self::image) for one that a skill defines, which is named
    /// `spack-agent-skill:<tag>`.
    pub async fn skill_image(&self, tag: &str, containerfile: &str) -> Result<ImageId> {
        let definition = self.customization().definition_of_skill(tag, containerfile);
        self.build(&definition).await
    }

    pub(super) async fn build(&self, definition: &Definition) -> Result<ImageId> {
        match self.engine() {
            Engine::Podman(podman) => podman.image(definition, self).await,
            Engine::Apptainer(_, apptainer) => Box::pin(apptainer.image(definition, self)).await,
            Engine::Host(_) => Ok(ImageId::host()),
        }
    }

    pub async fn image_state(&self, image: Image) -> Result<ImageState> {
        match self.engine() {
            Engine::Podman(podman) => podman.image_state(image).await,
            Engine::Apptainer(_, apptainer) => {
                let definition = self.customization().definition(image);
                apptainer.image_state(&definition, self).await
            }
            Engine::Host(_) => Ok(ImageState::Current(ImageId::host())),
        }
    }

    /// The images that this tool has built or unpacked, and what that left in a cache.
    pub async fn images(&self) -> Result<Vec<ImageInfo>> {
        let mut images = match self.engine() {
            Engine::Podman(podman) => podman.images().await?,
            Engine::Apptainer(_, apptainer) => apptainer.store.list()?,
            Engine::Host(_) => Vec::new(),
        };
        images.sort_by(|a, b| (a.outdated, &a.name).cmp(&(b.outdated, &b.name)));
        Ok(images)
    }

    pub async fn remove_image(&self, id: &ImageId) -> Result<()> {
        match self.engine() {
            Engine::Podman(podman) => podman.remove_image(id).await,
            Engine::Apptainer(local, apptainer) => {
                let mut running = local.running().into_iter();
                match running.find(|it| it.container.iter().any(|it| it.image == *id)) {
                    Some(user) => Err(Error::ImageInJob {
                        image: format!("{:.12}", id.0),
                        job: user.name,
                    }),
                    None => apptainer.store.remove(digest(id)?, self).await,
                }
            }
            Engine::Host(_) => Ok(()),
        }
    }

    /// The image with this id, if either backend has it on this host.
    pub async fn find_image(&self, id: Digest) -> Result<Option<ImageId>> {
        if let Engine::Apptainer(_, apptainer) = self.engine() {
            return Box::pin(apptainer.find_image(id, self)).await;
        }
        let (podman, store) = (self.podman()?, Store::of(&self.shared.settings.cache));
        match podman.image_id(&id.to_string()).await? {
            None if store.has(id) => Ok(Some(podman.load(id, &store.archive(id), self).await?)),
            found => Ok(found),
        }
    }

    /// Whether a job may have this image, of which a stranger has given the id.
    ///
    /// Under Apptainer an image's own programs finish the container, and root's could change the
    /// kernel's settings. So root gets only what was built or imported here, which has a name.
    pub async fn may_run(&self, id: Digest) -> Result<bool> {
        match self.engine() {
            Engine::Apptainer(_, apptainer) if geteuid().is_root() => {
                Box::pin(apptainer.is_named(id, self)).await
            }
            _ => Ok(true),
        }
    }

    /// Writes an image, without its names, to a new file.
    pub async fn save_image(&self, id: &ImageId, file: &Path) -> Result<()> {
        match self.engine() {
            Engine::Apptainer(_, apptainer) => apptainer.store.save(digest(id)?, file, self).await,
            _ => self.podman()?.save(id, file, self).await,
        }
    }

    /// Takes in an image that was saved. The file need not be trusted: it must hold the image
    /// with this id, and cannot take a name from another.
    pub async fn load_image(&self, id: Digest, file: &Path) -> Result<ImageId> {
        match self.engine() {
            Engine::Apptainer(_, apptainer) => Box::pin(apptainer.store.load(id, file, self)).await,
            _ => self.podman()?.load(id, file, self).await,
        }
    }
}

fn digest(id: &ImageId) -> Result<Digest> {
    id.digest().ok_or_else(|| Error::ImageGone(id.to_string()))
}

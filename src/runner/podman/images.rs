//! Finds, lists and removes images.

use podman_api::models::{ImageData, LibpodImageSummary};
use podman_api::opts::{ImageListOpts, ImageTagOpts};

use super::{ApiError, Podman, api};
use crate::files::Digest;
use crate::hardware::Bytes;
use crate::runner::error::{Error, Result};
use crate::runner::image::Definition;
use crate::runner::image_names::{self, BASE_LABEL, CUSTOMIZATION_LABEL};
use crate::runner::{Image, ImageId, ImageInfo, ImageState};

impl Podman {
    pub async fn image_state(&self, image: Image) -> Result<ImageState> {
        let definition = self.customization.definition(image);
        if let Some(id) = self.current(&definition).await? {
            return Ok(ImageState::Current(id));
        }
        Ok(match self.image_id(&definition.local_name()).await? {
            Some(_) => ImageState::Outdated,
            None => ImageState::Missing,
        })
    }

    /// The image that has this definition, unless the name of the user's base image has moved on to
    /// another since. A base that is no longer on this host outdates nothing.
    pub async fn current(&self, definition: &Definition) -> Result<Option<ImageId>> {
        let Some(image) = self.inspect(&definition.exact_name()).await? else {
            return Ok(None);
        };
        let built_on = image.labels.as_ref().and_then(|it| it.get(BASE_LABEL));
        let base = self.chosen_base(definition).await?;
        let has_moved = built_on.zip(base).is_some_and(|(then, now)| *then != now.0);
        Ok(image.id.filter(|_| !has_moved).map(ImageId))
    }

    /// What an image of this definition is to remember of how it was built.
    pub(super) async fn labels(&self, definition: &Definition) -> Result<Vec<(&str, String)>> {
        let base = self.chosen_base(definition).await?;
        let base = base.map(|id| (BASE_LABEL, id.0));
        let words = definition.customization.clone();
        let words = words.map(|words| (CUSTOMIZATION_LABEL, words));
        Ok(base.into_iter().chain(words).collect())
    }

    async fn chosen_base(&self, definition: &Definition) -> Result<Option<ImageId>> {
        match definition.chosen_base() {
            Some(name) => self.image_id(name).await,
            None => Ok(None),
        }
    }

    /// The id of the image with this name, if it is on this host.
    pub async fn image_id(&self, name: &str) -> Result<Option<ImageId>> {
        let image = self.inspect(name).await?;
        Ok(image.and_then(|it| it.id).map(ImageId))
    }

    pub async fn is_named(&self, id: Digest) -> Result<bool> {
        let image = self.inspect(&id.to_string()).await?;
        let names = image.and_then(|it| it.repo_tags);
        Ok(names.is_some_and(|it| !it.is_empty()))
    }

    async fn inspect(&self, name: &str) -> Result<Option<ImageData>> {
        let image = self.libpod.images().get(name);
        match api::send("inspect image", name, || image.inspect()).await {
            Ok(image) => Ok(Some(image)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(self.cannot("look an image up")(error)),
        }
    }

    pub async fn images(&self) -> Result<Vec<ImageInfo>> {
        let all = self.all_images().await?.into_iter();
        Ok(all.filter_map(describe).collect())
    }

    /// Gives an image a name, which another may lose.
    pub async fn name_image(&self, id: &ImageId, name: &str) -> Result<()> {
        let (repository, tag) = name.split_once(':').unwrap_or((name, "latest"));
        let options = ImageTagOpts::builder().repo(repository).tag(tag).build();
        let image = self.libpod.images().get(&id.0);
        let named = api::send("tag image", name, || image.tag(&options)).await;
        named.map_err(self.cannot("name an image"))
    }

    pub async fn remove_image(&self, id: &ImageId) -> Result<()> {
        let is_it = |found: &Option<String>| found.as_ref() == Some(&id.0);
        let Some(image) = self.all_images().await?.into_iter().find(|i| is_it(&i.id)) else {
            return Ok(());
        };
        let mut names = image.names.unwrap_or_default();
        if names.is_empty() {
            names.push(id.0.clone());
        }
        let containers = self.containers(|| None).await?;
        if let Some(user) = containers.into_iter().find(|one| is_it(&one.image_id)) {
            return Err(Error::ImageInUse {
                image: names.swap_remove(0),
                container: user.names.unwrap_or_default().concat(),
            });
        }
        // By id, an image with two names goes only by force, and force takes containers too.
        for name in names {
            let image = self.libpod.images().get(&name);
            match api::send("remove image", &name, || image.delete()).await {
                Err(error) if error.is_not_found() => {}
                removed => removed.map_err(self.cannot("remove an image"))?,
            }
        }
        Ok(())
    }

    async fn all_images(&self) -> Result<Vec<LibpodImageSummary>> {
        let (options, images) = (ImageListOpts::default(), self.libpod.images());
        let listed = api::send("list images", "", || images.list(&options)).await;
        listed.map_err(self.cannot("list images"))
    }
}

fn describe(summary: LibpodImageSummary) -> Option<ImageInfo> {
    let size = Bytes(summary.size.and_then(|n| n.try_into().ok()).unwrap_or(0));
    let (names, labels) = (summary.names.unwrap_or_default(), summary.labels);
    let label = |name: &str| labels.as_ref()?.get(name).cloned();
    image_names::describe(ImageId(summary.id?), &names, label, size)
}

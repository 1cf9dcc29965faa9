//! Gets an image into Apptainer's store: from an import, or from Podman where there is one.

use std::path::PathBuf;

use super::Apptainer;
use crate::files::Digest;
use crate::runner::error::{ApptainerError, Error, Result};
use crate::runner::image::{Definition, SKILL_IMAGES};
use crate::runner::podman::Podman;
use crate::runner::{Image, ImageId, ImageState, Runner};
use crate::text;

impl Apptainer {
    /// The id of the image that has this definition. One that was converted follows Podman's, so
    /// that both backends name the same image.
    pub async fn image(&self, definition: &Definition, runner: &Runner) -> Result<ImageId> {
        self.program()?;
        let name = definition.exact_name();
        let kept = self.store.named(&name)?;
        let from_podman = async {
            let podman = self.podman(runner).await?;
            if kept.is_some() && podman.image_id(&name).await?.is_none() {
                return Err(Error::ImageGone(name.clone()));
            }
            Ok((podman, podman.image(definition, runner).await?))
        };
        let built = match kept {
            Some(kept) if kept.is_imported => return Ok(ImageId(kept.id.to_string())),
            _ => from_podman.await,
        };
        match (built, kept) {
            (Ok((podman, image)), _) => {
                let id = self.convert(podman, &image, runner).await?;
                if kept.is_none_or(|it| it.id != id) {
                    self.store.name(&name, id, false, runner).await?;
                }
                Ok(image)
            }
            (Err(Error::Cancelled), _) => Err(Error::Cancelled),
            (Err(error), Some(kept)) => {
                tracing::debug!(name, %error, "reusing an image that Podman cannot give");
                Ok(ImageId(kept.id.to_string()))
            }
            (Err(error), None) => Err(self.lacking(definition, &error)),
        }
    }

    pub async fn image_state(
        &self,
        definition: &Definition,
        runner: &Runner,
    ) -> Result<ImageState> {
        if let Some(kept) = self.store.named(&definition.exact_name())? {
            return Ok(ImageState::Current(ImageId(kept.id.to_string())));
        }
        if let Err(error) = self.podman(runner).await {
            return Err(self.lacking(definition, &error));
        }
        Ok(match self.store.named(&definition.local_name())? {
            Some(_) => ImageState::Outdated,
            None => ImageState::Missing,
        })
    }

    /// The image with this id, if it is in the store or Podman has it.
    pub async fn find_image(&self, id: Digest, runner: &Runner) -> Result<Option<ImageId>> {
        if self.store.has(id) {
            return Ok(Some(ImageId(id.to_string())));
        }
        let in_podman = async {
            let podman = self.podman(runner).await?;
            Ok((podman, podman.image_id(&id.to_string()).await?))
        };
        match in_podman.await {
            Ok((podman, Some(image))) => {
                self.convert(podman, &image, runner).await?;
                Ok(Some(image))
            }
            Err(Error::Cancelled) => Err(Error::Cancelled),
            // Where Apptainer is chosen, Podman is often missing or does not work.
            Ok((_, None)) | Err(_) => Ok(None),
        }
    }

    /// Whether the store or Podman has a name for the image.
    pub async fn is_named(&self, id: Digest, runner: &Runner) -> Result<bool> {
        if self.store.is_named(id)? {
            return Ok(true);
        }
        match self.podman(runner).await {
            Ok(podman) => podman.is_named(id).await,
            Err(Error::Cancelled) => Err(Error::Cancelled),
            Err(_) => Ok(false),
        }
    }

    async fn podman(&self, runner: &Runner) -> Result<&Podman> {
        let connect = || Podman::connect(&runner.shared.settings, runner.cancellation());
        self.podman.get_or_try_init(connect).await
    }

    async fn convert(&self, podman: &Podman, image: &ImageId, runner: &Runner) -> Result<Digest> {
        let id = image
            .digest()
            .ok_or_else(|| Error::ImageGone(image.to_string()))?;
        let save = |file: PathBuf| async move { podman.save(image, &file, runner).await };
        self.store.add(id, runner, save).await?;
        Ok(id)
    }

    /// The error for an image that is not here, and that Podman did not give because of `cause`.
    fn lacking(&self, definition: &Definition, cause: &Error) -> Error {
        let has_other = matches!(self.store.named(&definition.local_name()), Ok(Some(_)));
        let why = match cause {
            Error::NoPodman if has_other => "has only one of another definition".into(),
            Error::NoPodman => "there is no Podman to build it".into(),
            Error::Tool { log, .. } => format!("Podman {cause} (see {})", log.display()),
            _ => format!("Podman cannot build it: {}", text::sentence(cause)),
        };
        ApptainerError::NoImage {
            image: definition.name.clone(),
            why,
            export: export_command(definition),
        }
        .into()
    }
}

/// The command that exports an image of this definition.
fn export_command(definition: &Definition) -> String {
    let skill = definition.name.strip_prefix(SKILL_IMAGES);
    let choice = match (
        Image::named(&definition.name),
        skill.and_then(|it| it.rsplit_once('-')),
    ) {
        (Some((Image::Builder(toolchain), _)), _) => format!(" --toolchain {toolchain}"),
        (Some((Image::Agent(toolchain), _)), _) => format!(" --toolchain {toolchain} --agent"),
        (None, Some((skill, _))) => format!(" --skill {skill}"),
        (None, None) => String::new(),
    };
    let settings = definition.customization.as_ref();
    let settings =
        settings.map(|it| format!(" with the flags or the configuration for an image {it}"));
    format!(
        "`spack-agent image export images.tar{choice}`{}",
        settings.unwrap_or_default()
    )
}

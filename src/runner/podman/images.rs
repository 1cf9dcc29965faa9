//! Finds, lists and removes images.

use std::sync::LazyLock;

use podman_api::models::{ImageData, LibpodImageSummary};
use podman_api::opts::ImageListOpts;
use regex::Regex;

use super::{ApiError, Podman, api};
use crate::hardware::Bytes;
use crate::runner::error::{Error, Result};
use crate::runner::image::{Definition, SKILL_IMAGES};
use crate::runner::{Customization, Image, ImageId, ImageInfo, ImageState};
use crate::text;

/// The label of our images, which every `FROM` of every Containerfile sets.
const LABEL: &str = "spack-agent.image";
/// The label with the id of the user's base image.
const BASE_LABEL: &str = "spack-agent.base";
/// The label that says in words what the settings have changed in an image.
const CUSTOMIZATION_LABEL: &str = "spack-agent.customization";

/// The name of a toolchain's image with its digest, by which it is known once its file is gone.
static EXACT_NAME: LazyLock<Regex> =
    LazyLock::new(|| text::built_in("^(localhost/spack-agent-(?:builder|agent):.+)-[0-9a-f]{12}$"));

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
    pub(super) async fn current(&self, definition: &Definition) -> Result<Option<ImageId>> {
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

    async fn inspect(&self, name: &str) -> Result<Option<ImageData>> {
        let image = self.libpod.images().get(name);
        match api::send("inspect image", name, image.inspect()).await {
            Ok(image) => Ok(Some(image)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(self.cannot("look an image up")(error)),
        }
    }

    pub async fn images(&self) -> Result<Vec<ImageInfo>> {
        let all = self.all_images().await?.into_iter();
        let mut ours: Vec<_> = all.filter_map(describe).collect();
        ours.sort_by(|a, b| (a.outdated, &a.name).cmp(&(b.outdated, &b.name)));
        Ok(ours)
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
            match api::send("remove image", &name, image.delete()).await {
                Err(error) if error.is_not_found() => {}
                removed => removed.map_err(self.cannot("remove an image"))?,
            }
        }
        Ok(())
    }

    async fn all_images(&self) -> Result<Vec<LibpodImageSummary>> {
        let (options, images) = (ImageListOpts::default(), self.libpod.images());
        let listed = api::send_past_races("list images", "", || images.list(&options)).await;
        listed.map_err(self.cannot("list images"))
    }
}

/// An image as `cache list` shows it, or `None` if it is not ours. The label alone does not tell,
/// since a user's image that extends ours inherits it.
fn describe(summary: LibpodImageSummary) -> Option<ImageInfo> {
    let (names, labels) = (summary.names.unwrap_or_default(), summary.labels);
    let label = |name| labels.as_ref()?.get(name).cloned();
    let short = |name: &String| name.replacen("localhost/", "", 1);
    let is_skills = |name: &String| name.starts_with(&format!("localhost/{SKILL_IMAGES}"));
    let is_our_name = |name: &String| {
        let extends_it = |it: &String| EXACT_NAME.is_match(it) && it.starts_with(name);
        is_skills(name) || names.iter().any(extends_it) || Image::named(&short(name)).is_some()
    };
    // Only a skill knows its definition, and only its project the settings of a customized image.
    // But the plain name moves on to each newer build.
    let is_newest = |plain: &String| names.iter().any(|it| it.starts_with(&format!("{plain}-")));
    let current = |name: &String| {
        let plain = EXACT_NAME
            .captures(name)
            .map_or(&**name, |it| &name[..it[1].len()]);
        let plain = plain.to_owned();
        let (is_current, is_custom) = match Image::named(&short(&plain)) {
            Some((image, is_custom)) => {
                // A variable such as oneAPI's customizes even this definition.
                let usual = Customization::default().definition(image);
                if is_custom || usual.customization.is_some() {
                    (names.contains(&plain) && is_newest(&plain), is_custom)
                } else {
                    (usual.exact_name() == *name, false)
                }
            }
            None => (is_skills(name) && is_newest(name), false),
        };
        is_current.then(|| (short(&plain), is_custom))
    };
    let (image, is_custom) = names.iter().find_map(current).unzip();
    let name = match (&image, names.iter().max_by_key(|name| name.len())) {
        (Some(image), _) => image.clone(),
        (None, Some(name)) if names.iter().all(is_our_name) => short(name),
        (None, Some(_)) => return None,
        (None, None) => format!("build cache ({})", label(LABEL)?),
    };
    Some(ImageInfo {
        name,
        id: ImageId(summary.id?),
        size: Bytes(summary.size.and_then(|n| n.try_into().ok()).unwrap_or(0)),
        outdated: image.is_none(),
        customization: label(CUSTOMIZATION_LABEL).filter(|_| is_custom == Some(true)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::Toolchain;

    fn listed(names: &[&str], labelled: bool) -> Option<(String, bool)> {
        let labels = labelled.then(|| serde_json::json!({LABEL: "builder"}));
        let summary = serde_json::json!({"Id": "1", "Names": names, "Labels": labels});
        let info = describe(serde_json::from_value(summary).unwrap())?;
        Some((info.name, info.outdated))
    }

    #[test]
    fn only_our_own_images_are_ever_called_outdated() {
        let gcc = Image::Builder(Toolchain::default());
        let new = &*Customization::default().definition(gcc).exact_name();
        let old = "localhost/spack-agent-builder:gcc-0123456789ab";
        let found = |name: &str, outdated| Some((name.to_owned(), outdated));
        assert_eq!(
            listed(&[new], true),
            found("spack-agent-builder:gcc", false)
        );
        assert_eq!(
            listed(&[old], true),
            found("spack-agent-builder:gcc-0123456789ab", true)
        );
        assert_eq!(listed(&[], true), found("build cache (builder)", true));
        assert_eq!(listed(&[old, "localhost/kept:1"], true), None);
        assert_eq!(listed(&["localhost/extended:1"], true), None);
        assert_eq!(listed(&[], false), None);

        let removed = [
            "localhost/spack-agent-builder:mine-0123456789ab",
            "localhost/spack-agent-builder:mine",
        ];
        let outdated = found("spack-agent-builder:mine-0123456789ab", true);
        assert_eq!(listed(&removed, true), outdated);
        assert_eq!(listed(&removed[1..], true), None);

        let custom = [
            "localhost/spack-agent-builder:gcc_12.01234567-0123456789ab",
            "localhost/spack-agent-builder:gcc_12.01234567",
        ];
        let current = found("spack-agent-builder:gcc_12.01234567", false);
        assert_eq!(listed(&custom, true), current);
        assert!(listed(&custom[..1], true).is_some_and(|(_, outdated)| outdated));

        let skill = [
            "localhost/spack-agent-skill:a-cpu-1f",
            "localhost/spack-agent-skill:a-cpu",
        ];
        assert_eq!(
            listed(&skill, true),
            found("spack-agent-skill:a-cpu", false)
        );
        assert_eq!(
            listed(&skill[..1], true),
            found("spack-agent-skill:a-cpu-1f", true)
        );
    }
}

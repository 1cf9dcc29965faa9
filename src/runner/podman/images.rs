//! Finds, lists and removes images.

use std::sync::LazyLock;

use podman_api::models::LibpodImageSummary;
use podman_api::opts::ImageListOpts;
use regex::Regex;

use super::{ApiError, Podman, api};
use crate::hardware::Bytes;
use crate::runner::error::{Error, Result};
use crate::runner::image::SKILL_IMAGES;
use crate::runner::{Image, ImageId, ImageInfo, ImageState};
use crate::text;

/// The label of our images, which every `FROM` of every Containerfile sets.
const LABEL: &str = "spack-agent.image";

/// The name of a toolchain's image with its digest, by which it is known once its file is gone.
static EXACT_NAME: LazyLock<Regex> =
    LazyLock::new(|| text::built_in("^localhost/spack-agent-(builder|agent):.+-[0-9a-f]{12}$"));

impl Podman {
    pub async fn image_state(&self, image: Image) -> Result<ImageState> {
        if let Some(id) = self.image_id(&self.exact_name(image)).await? {
            return Ok(ImageState::Current(id));
        }
        Ok(match self.image_id(&image.local_name()).await? {
            Some(_) => ImageState::Outdated,
            None => ImageState::Missing,
        })
    }

    fn exact_name(&self, image: Image) -> String {
        image.definition().exact_name(self.base_image.as_deref())
    }

    /// The id of the image with this name, if it is on this host.
    pub async fn image_id(&self, name: &str) -> Result<Option<ImageId>> {
        let image = self.libpod.images().get(name);
        match api::send("inspect image", name, image.inspect()).await {
            Ok(image) => Ok(image.id.map(ImageId)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(self.cannot("look an image up")(error)),
        }
    }

    pub async fn images(&self) -> Result<Vec<ImageInfo>> {
        let current: Vec<_> = Image::all()
            .map(|image| (image, self.exact_name(image)))
            .collect();
        let all = self.all_images().await?.into_iter();
        let mut ours: Vec<_> = all.filter_map(|one| describe(one, &current)).collect();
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
fn describe(summary: LibpodImageSummary, current: &[(Image, String)]) -> Option<ImageInfo> {
    let names = summary.names.unwrap_or_default();
    let is_skills = |name: &String| name.starts_with(&format!("localhost/{SKILL_IMAGES}"));
    let is_our_name = |name: &String| {
        let extends_it = |it: &String| EXACT_NAME.is_match(it) && it.starts_with(name);
        is_skills(name)
            || names.iter().any(extends_it)
            || Image::all().any(|ours| name.starts_with(&ours.local_name()))
    };
    // Only the skill knows its definition, but the plain name moves on to each newer build.
    let has_exact_name = |name: &&String| {
        names
            .iter()
            .any(|exact| exact.starts_with(&format!("{name}-")))
    };
    let skills = names
        .iter()
        .filter(|name| is_skills(name))
        .find(has_exact_name);
    let image = current.iter().find(|(_, exact)| names.contains(exact));
    let image = (image.map(|(image, _)| image.to_string()))
        .or_else(|| skills.map(|name| name.replacen("localhost/", "", 1)));
    let name = match (&image, names.iter().max_by_key(|name| name.len())) {
        (Some(image), _) => image.clone(),
        (None, Some(name)) if names.iter().all(is_our_name) => name.replacen("localhost/", "", 1),
        (None, Some(_)) => return None,
        (None, None) => format!("build cache ({})", summary.labels?.get(LABEL)?),
    };
    Some(ImageInfo {
        name,
        id: ImageId(summary.id?),
        size: Bytes(summary.size.and_then(|n| n.try_into().ok()).unwrap_or(0)),
        outdated: image.is_none(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::Toolchain;

    fn listed(names: &[&str], labelled: bool) -> Option<(String, bool)> {
        let labels = labelled.then(|| serde_json::json!({LABEL: "builder"}));
        let summary = serde_json::json!({"Id": "1", "Names": names, "Labels": labels});
        let exact = "localhost/spack-agent-builder:gcc-new".to_owned();
        let current = [(Image::Builder(Toolchain::default()), exact)];
        let info = describe(serde_json::from_value(summary).unwrap(), &current)?;
        Some((info.name, info.outdated))
    }

    #[test]
    fn only_our_own_images_are_ever_called_outdated() {
        let (new, old) = (
            "localhost/spack-agent-builder:gcc-new",
            "localhost/spack-agent-builder:gcc-old",
        );
        let found = |name: &str, outdated| Some((name.to_owned(), outdated));
        assert_eq!(
            listed(&[new], true),
            found("spack-agent-builder:gcc", false)
        );
        assert_eq!(
            listed(&[old], true),
            found("spack-agent-builder:gcc-old", true)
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

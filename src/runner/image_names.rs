//! Tells by an image's names and labels whether it is ours, and whether it is still current.

use std::sync::LazyLock;

use regex::Regex;

use super::image::SKILL_IMAGES;
use super::{Customization, Image, ImageId, ImageInfo};
use crate::hardware::Bytes;
use crate::text;

/// The label of our images, which every `FROM` of every Containerfile sets.
const LABEL: &str = "spack-agent.image";
/// The label with the id of the user's base image.
pub(super) const BASE_LABEL: &str = "spack-agent.base";
/// The label that says in words what the settings have changed in an image.
pub(super) const CUSTOMIZATION_LABEL: &str = "spack-agent.customization";

/// The name of a toolchain's image with its digest, by which it is known once its file is gone.
static EXACT_NAME: LazyLock<Regex> =
    LazyLock::new(|| text::built_in("^(localhost/spack-agent-(?:builder|agent):.+)-[0-9a-f]{12}$"));

/// The name that each newer build takes over, if `exact` names a toolchain's or a skill's image
/// with the digest of its definition.
pub(super) fn plain(exact: &str) -> Option<&str> {
    static OURS: LazyLock<Regex> = LazyLock::new(|| {
        let plain = r"localhost/spack-agent-(?:builder|agent|skill):[0-9A-Za-z_][0-9A-Za-z_.-]*";
        text::built_in(&format!("^({plain})-[0-9a-f]{{12}}$"))
    });
    Some(OURS.captures(exact)?.get(1)?.as_str())
}

/// An image as `cache list` shows it, or `None` if it is not ours. The label alone does not tell,
/// since a user's image that extends ours inherits it.
pub(super) fn describe(
    id: ImageId,
    names: &[String],
    label: impl Fn(&str) -> Option<String>,
    size: Bytes,
) -> Option<ImageInfo> {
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
        id,
        size,
        outdated: image.is_none(),
        customization: label(CUSTOMIZATION_LABEL).filter(|_| is_custom == Some(true)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::Toolchain;

    fn listed(names: &[&str], labelled: bool) -> Option<(String, bool)> {
        let label = |name: &str| (labelled && name == LABEL).then(|| "builder".into());
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let info = describe(ImageId("1".into()), &names, label, Bytes(0))?;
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

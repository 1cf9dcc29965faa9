//! The images that the tool builds, their names, and the definitions that they are built from.

use std::env;

use serde::{Deserialize, Serialize};

use super::addition::Addition;
use super::build_scripts;
use super::job::ImageId;
use super::toolchain::{Toolchain, takes_base};
use crate::files::Digest;
use crate::hardware::Bytes;

/// What the names of the images that skills bring begin with.
pub(super) const SKILL_IMAGES: &str = "spack-agent-skill:";

/// What stands between a toolchain's tag and the digest of a [`Customization`].
const CUSTOM: char = '.';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    Builder(Toolchain),
    /// The builder, with the Copilot CLI.
    Agent(Toolchain),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageState {
    Current(ImageId),
    /// Built from another definition.
    Outdated,
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ImageInfo {
    pub name: String,
    pub id: ImageId,
    /// Its size, with the layers that it shares with other images.
    pub size: Bytes,
    /// Whether its definition has changed, so that no job would run in it today.
    pub outdated: bool,
    /// What sets it apart from its toolchain's usual image.
    pub customization: Option<String>,
}

/// What the user's settings change in every toolchain's image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Customization {
    /// The image that ours are built on, in place of Debian's.
    pub base: Option<String>,
    /// The layers on top, lowest first.
    pub additions: Vec<Addition>,
}

pub(super) struct Definition {
    pub name: String,
    pub containerfile: String,
    /// The build arguments that name an image.
    pub parents: Vec<(&'static str, Parent)>,
    /// What the settings have changed in it, in words.
    pub customization: Option<String>,
}

pub(super) enum Parent {
    Debian,
    /// An image that the user named.
    Chosen(String),
    Built(Box<Definition>),
}

impl Customization {
    /// With no `base`, the environment may name one.
    pub fn new(base: Option<String>, additions: Vec<Addition>) -> Self {
        let base = base.or_else(|| env::var("SPACK_AGENT_BASE_IMAGE").ok());
        let base = base.filter(|name| !name.is_empty());
        Self { base, additions }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// The tag of a toolchain's images, which also names its store.
    pub fn tag(&self, toolchain: Toolchain) -> String {
        match self.describe(toolchain) {
            Some(words) => format!("{}{CUSTOM}{:.8}", toolchain.tag(), digest(&words)),
            None => toolchain.tag(),
        }
    }

    /// An image's name, as in `spack-agent-builder:gcc`.
    pub fn name(&self, image: Image) -> String {
        match image {
            Image::Builder(toolchain) => format!("spack-agent-builder:{}", self.tag(toolchain)),
            Image::Agent(toolchain) => format!("spack-agent-agent:{}", self.tag(toolchain)),
        }
    }

    /// What it changes in this toolchain's image, if anything.
    pub fn describe(&self, toolchain: Toolchain) -> Option<String> {
        let base = self.base_of(toolchain).map(|base| format!("on {base}"));
        let added = self.additions.iter().map(|it| format!("with {}", it.name));
        let parts: Vec<_> = base.into_iter().chain(added).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// The image that a setting puts beneath a toolchain's, in place of the one that its file gives.
    fn base_of(&self, toolchain: Toolchain) -> Option<String> {
        let image = toolchain.image();
        image
            .base_by_variable()
            .or_else(|| match toolchain.parent() {
                Some(parent) => self.base_of(parent),
                None if image.from.is_none() && takes_base(&image.text) => self.base.clone(),
                None => None,
            })
    }

    pub(super) fn definition(&self, image: Image) -> Definition {
        let without_additions = Self {
            base: self.base.clone(),
            additions: Vec::new(),
        };
        let builder = |of: &Self, it| Parent::Built(of.definition(Image::Builder(it)).into());
        let (containerfile, parents) = match image {
            Image::Builder(toolchain) if self.additions.is_empty() => {
                let image = toolchain.image();
                let chosen = image.base_by_variable().or_else(|| image.from.clone());
                let base = (chosen.map(Parent::Chosen))
                    .or_else(|| Some(builder(self, toolchain.parent()?)));
                (image.text.clone(), self.based_on(base, &image.text))
            }
            Image::Builder(toolchain) => {
                let layers: String = self.additions.iter().map(Addition::layer).collect();
                let parent = ("BASE", builder(&without_additions, toolchain));
                (super::toolchain::on_base(&layers), vec![parent])
            }
            Image::Agent(toolchain) => (
                include_str!("../../containers/Containerfile.agent").to_owned(),
                vec![
                    ("BASE", builder(self, toolchain)),
                    ("GCC", builder(&without_additions, Toolchain::default())),
                ],
            ),
        };
        let (Image::Builder(toolchain) | Image::Agent(toolchain)) = image;
        Definition {
            name: self.name(image),
            containerfile: build_scripts::pin(&containerfile),
            parents,
            customization: self.describe(toolchain),
        }
    }

    pub(super) fn definition_of_skill(&self, tag: &str, containerfile: &str) -> Definition {
        Definition {
            name: format!("{SKILL_IMAGES}{tag}"),
            containerfile: containerfile.to_owned(),
            parents: self.based_on(None, containerfile),
            customization: None,
        }
    }

    /// The parents of a Containerfile: none if it names its own image, or else `base` or the usual.
    fn based_on(&self, base: Option<Parent>, containerfile: &str) -> Vec<(&'static str, Parent)> {
        let base = base.or_else(|| self.base.clone().map(Parent::Chosen));
        Vec::from_iter(takes_base(containerfile).then(|| ("BASE", base.unwrap_or(Parent::Debian))))
    }
}

impl Image {
    /// The image that has this name when nothing is customized, and whether the name is of a
    /// customized one. `None` if its toolchain is not defined.
    pub(super) fn named(name: &str) -> Option<(Self, bool)> {
        let (kind, tag): (fn(_) -> _, _) = match name.split_once(':')? {
            ("spack-agent-builder", tag) => (Self::Builder, tag),
            ("spack-agent-agent", tag) => (Self::Agent, tag),
            _ => return None,
        };
        let is_digest = |it: &str| it.len() == 8 && it.chars().all(|c| c.is_ascii_hexdigit());
        let custom = tag.rsplit_once(CUSTOM).filter(|it| is_digest(it.1));
        let toolchain = Toolchain::tagged(custom.map_or(tag, |it| it.0))?;
        Some((kind(toolchain), custom.is_some()))
    }
}

impl Definition {
    pub fn local_name(&self) -> String {
        format!("localhost/{}", self.name)
    }

    /// The name that says which definition an image was built from.
    pub fn exact_name(&self) -> String {
        let mut parts = vec![build_scripts::without_comments(&self.containerfile)];
        for (_, parent) in &self.parents {
            parts.push(match parent {
                Parent::Debian => String::new(),
                Parent::Built(definition) => definition.exact_name(),
                Parent::Chosen(name) => name.clone(),
            });
        }
        format!("{}-{}", self.local_name(), Digest::of(parts).short())
    }

    /// The user's image that lies at the bottom of this one, if any.
    pub fn chosen_base(&self) -> Option<&str> {
        match &self.parents.first()?.1 {
            Parent::Debian => None,
            Parent::Chosen(name) => Some(name),
            Parent::Built(definition) => definition.chosen_base(),
        }
    }
}

fn digest(text: &str) -> String {
    Digest::of_bytes(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn custom(base: Option<&str>, packages: &str) -> Customization {
        let packages = Addition::system_packages(packages).unwrap();
        Customization {
            base: base.map(Into::into),
            additions: Vec::from_iter(Addition::of_system_packages(&packages)),
        }
    }

    #[test]
    fn each_base_and_each_set_of_additions_has_a_tag_of_its_own() {
        let clang = Toolchain::named("clang@18");
        let tag = |base, packages| custom(base, packages).tag(clang);
        assert_eq!(tag(None, ""), "clang_18");
        assert_eq!(tag(None, "a,b"), tag(None, "b a a"));
        let others = [tag(Some("x"), ""), tag(Some("y"), ""), tag(Some("x"), "a")];
        assert!(others[0] != others[1] && others[0] != others[2]);
        for tag in others {
            let named = Image::named(&format!("spack-agent-agent:{tag}"));
            assert_eq!(named, Some((Image::Agent(clang), true)));
        }
    }

    #[test]
    fn the_agents_image_is_built_on_the_one_with_the_additions() {
        let (custom, gcc) = (custom(None, "bc"), Toolchain::default());
        let agent = custom.definition(Image::Agent(gcc));
        let Parent::Built(base) = &agent.parents[0].1 else {
            panic!("it is built on no image of ours");
        };
        assert_eq!(base.name, custom.name(Image::Builder(gcc)));
        assert!(base.containerfile.contains(r#"\"apt\":[\"bc\"]"#));
    }

    #[test]
    fn oneapi_shares_the_layers_of_gcc() {
        let steps = |name| build_scripts::without_comments(&Toolchain::named(name).image().text);
        assert!(steps("oneapi").starts_with(&steps("gcc")));
    }

    #[test]
    fn each_parent_is_an_argument_of_its_file() {
        let toolchains = Toolchain::all().iter().copied();
        let images = toolchains.flat_map(|it| [Image::Builder(it), Image::Agent(it)]);
        for definition in images.map(|it| Customization::default().definition(it)) {
            for (argument, _) in definition.parents {
                let line = format!("FROM ${{{argument}}}");
                assert!(definition.containerfile.contains(&line), "{line}");
            }
        }
    }
}

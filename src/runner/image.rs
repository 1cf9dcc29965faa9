//! The images that the tool builds, and the definitions that they are built from.

use std::{env, fmt};

use serde::Serialize;

use super::job::ImageId;
use super::toolchain::{Toolchain, takes_base};
use crate::files::Digest;
use crate::hardware::Bytes;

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
}

/// What the names of the images that skills bring begin with.
pub(super) const SKILL_IMAGES: &str = "spack-agent-skill:";

pub(super) struct Definition<'a> {
    pub name: String,
    pub containerfile: &'a str,
    /// The build arguments that name an image.
    pub parents: Vec<(&'static str, Parent)>,
}

pub(super) enum Parent {
    /// Debian, or the user's replacement for it.
    Base,
    /// An image that the user named.
    Chosen(String),
    Built(Image),
}

impl Image {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        Toolchain::all()
            .iter()
            .flat_map(|&toolchain| [Self::Builder(toolchain), Self::Agent(toolchain)])
    }

    pub(super) fn definition(self) -> Definition<'static> {
        let builder = |toolchain| Parent::Built(Self::Builder(toolchain));
        let (containerfile, parents) = match self {
            Self::Builder(toolchain) => {
                let image = toolchain.image();
                let chosen = image.base_variable.iter().flat_map(env::var);
                let base = (chosen.filter(|name| !name.is_empty()).map(Parent::Chosen))
                    .chain(toolchain.parent().map(builder))
                    .next();
                (&*image.text, based_on(base, &image.text))
            }
            Self::Agent(toolchain) => (
                include_str!("../../containers/Containerfile.agent"),
                vec![
                    ("BASE", builder(toolchain)),
                    ("GCC", builder(Toolchain::default())),
                ],
            ),
        };
        Definition {
            name: self.to_string(),
            containerfile,
            parents,
        }
    }

    pub(super) fn local_name(self) -> String {
        format!("localhost/{self}")
    }
}

impl<'a> Definition<'a> {
    pub fn of_skill(tag: &str, containerfile: &'a str) -> Self {
        Self {
            name: format!("{SKILL_IMAGES}{tag}"),
            containerfile,
            parents: based_on(None, containerfile),
        }
    }

    /// The name that says which definition an image was built from, given the user's base image.
    pub fn exact_name(&self, base: Option<&str>) -> String {
        let mut parts = vec![instructions(self.containerfile)];
        for (_, parent) in &self.parents {
            parts.push(match parent {
                Parent::Base => base.unwrap_or_default().to_owned(),
                Parent::Built(image) => image.definition().exact_name(base),
                Parent::Chosen(name) => name.clone(),
            });
        }
        let digest = Digest::of(parts).short();
        format!("localhost/{}-{digest}", self.name)
    }
}

/// The parents of a Containerfile: none if it names its own image, or else `base` or Debian.
fn based_on(base: Option<Parent>, containerfile: &str) -> Vec<(&'static str, Parent)> {
    Vec::from_iter(takes_base(containerfile).then(|| ("BASE", base.unwrap_or(Parent::Base))))
}

/// A Containerfile without its comments, since a new image id means rebuilding everything in a
/// store.
fn instructions(containerfile: &str) -> String {
    let lines = containerfile.lines().map(str::trim);
    let kept = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    kept.collect::<Vec<_>>().join("\n")
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Builder(toolchain) => format!("spack-agent-builder:{toolchain}"),
            Self::Agent(toolchain) => format!("spack-agent-agent:{toolchain}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_base_outdates_every_descendant() {
        let image = Image::Agent(Toolchain::named("clang")).definition();
        let name = image.exact_name(None);
        assert!(name.starts_with("localhost/spack-agent-agent:clang-"));
        assert_ne!(name, image.exact_name(Some("site/debian")));
    }

    #[test]
    fn oneapi_shares_the_layers_of_gcc() {
        let steps = |name| instructions(&Toolchain::named(name).image().text);
        assert!(steps("oneapi").starts_with(&steps("gcc")));
    }

    #[test]
    fn comments_are_no_part_of_a_definition() {
        assert_eq!(instructions("# a\nFROM b\n\nRUN c\n"), "FROM b\nRUN c");
    }

    #[test]
    fn each_parent_is_an_argument_of_its_file() {
        for definition in Image::all().map(Image::definition) {
            for (argument, _) in definition.parents {
                let line = format!("FROM ${{{argument}}}");
                assert!(definition.containerfile.contains(&line), "{line}");
            }
        }
    }
}

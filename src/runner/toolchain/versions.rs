//! Toolchains such as `gcc@12`, which follow from the `[versions]` of the file for `gcc`.

use std::env::consts::ARCH;

use super::definition::{Definition, Image};
use crate::runner::addition;

/// Whether text is a version such as `12` or `12.4`, in the one way to write it.
pub fn is_version(text: &str) -> bool {
    let is_number = |it: &str| {
        it.parse::<u16>()
            .is_ok_and(|number| number.to_string() == it)
    };
    text.split('.').count() <= 3 && text.split('.').all(is_number)
}

/// The definition of `family@version`, if the family has versions.
pub fn define(family: &Definition, version: &str) -> Option<Definition> {
    let versions = family.versions.as_ref().filter(|_| is_version(version))?;
    let platform = ARCH.replace("x86_64", "64");
    let instructions = addition::first_of(&versions.sources, Some(version))
        .replace("{version}", version)
        .replace("{major}", version.split('.').next()?)
        .replace("{platform}", &format!("linux-{platform}"));
    let parent = versions.parent.as_ref().unwrap_or(&family.name);
    Some(Definition {
        name: format!("{}@{version}", family.name),
        system: Some(false),
        compilers: family.compilers.at(family.c_package(), version),
        image: Image::on(parent, &instructions),
        versions: None,
        ..family.clone()
    })
}

//! Carries images to a host that cannot build them, in one archive with their names and ids.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::image::Definition;
use super::{Engine, Image, ImageId, Runner, image_names};
use crate::files::archive::{self, Difference};
use crate::files::{self, Digest, Versioned, background};
use crate::text;

const ARCHIVE: &str = "export of images";
const LISTING: &str = "images.json";

/// An image, and the definition that it was built from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedImage {
    /// Its name with the digest of that definition.
    name: String,
    id: Digest,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    images: Vec<NamedImage>,
}

impl Versioned for Listing {
    const VERSION: u64 = 1;
}

impl NamedImage {
    /// Its name as `cache list` shows it, as in `spack-agent-builder:gcc`.
    pub fn name(&self) -> &str {
        let plain = image_names::plain(&self.name).unwrap_or(&self.name);
        plain.trim_start_matches("localhost/")
    }

    pub fn id(&self) -> ImageId {
        ImageId(self.id.to_string())
    }
}

impl Runner {
    /// [`image`](Self::image), to be exported.
    pub async fn named_image(&self, image: Image) -> Result<NamedImage> {
        self.named(self.customization().definition(image)).await
    }

    /// [`skill_image`](Self::skill_image), to be exported.
    pub async fn named_skill_image(&self, tag: &str, containerfile: &str) -> Result<NamedImage> {
        let definition = self.customization().definition_of_skill(tag, containerfile);
        self.named(definition).await
    }

    async fn named(&self, definition: Definition) -> Result<NamedImage> {
        let id = self.build(&definition).await?.digest();
        Ok(NamedImage {
            name: definition.exact_name(),
            id: id.ok_or(Error::NeedsPodman)?,
        })
    }

    /// Writes the images to one file. `scratch` is an empty directory with room for them.
    pub async fn export(&self, images: &[NamedImage], scratch: &Path, file: &Path) -> Result<()> {
        let mut parts = vec![(LISTING.to_owned(), scratch.join(LISTING))];
        let listing = Listing {
            images: images.to_vec(),
        };
        files::save(&parts[0].1, &listing)?;
        for id in images.iter().map(|it| it.id).collect::<BTreeSet<_>>() {
            let (name, path) = part(id, scratch);
            self.save_image(&ImageId(id.to_string()), &path).await?;
            parts.push((name, path));
        }
        let activity = self.progress.start(format!("write {}", file.display()));
        let file = file.to_owned();
        let write = move || archive::write(&file, ARCHIVE, &parts);
        let written = background::run(&self.shared.cancel, write).await;
        activity.finish(matches!(written, Some(Ok(()))), "");
        Ok(written.ok_or(Error::Cancelled)??)
    }

    /// Takes in the images of such a file, under their names. If one is refused, none gets a name.
    pub async fn import(&self, file: &Path, scratch: &Path) -> Result<Vec<NamedImage>> {
        if !self.backend().uses_images() {
            return Err(Error::NeedsPodman);
        }
        let activity = self.progress.start(format!("check {}", file.display()));
        let (from, to) = (file.to_owned(), scratch.to_owned());
        let images = background::run(&self.shared.cancel, move || unpack(&from, &to)).await;
        activity.finish(matches!(images, Some(Ok(_))), "");
        let images = images.ok_or(Error::Cancelled)??;
        for id in images.iter().map(|it| it.id).collect::<BTreeSet<_>>() {
            self.load_image(id, &part(id, scratch).1).await?;
        }
        for image in &images {
            if let Engine::Apptainer(_, apptainer) = self.engine() {
                (apptainer.store.name(&image.name, image.id, true, self)).await?;
                continue;
            }
            for name in image_names::plain(&image.name)
                .into_iter()
                .chain([&*image.name])
            {
                self.podman()?.name_image(&image.id(), name).await?;
            }
        }
        Ok(images)
    }
}

/// An image's name in the archive, and its path in `dir`.
fn part(id: Digest, dir: &Path) -> (String, PathBuf) {
    let name = format!("{id}.tar");
    let path = dir.join(&name);
    (name, path)
}

/// Unpacks an archive that is whole, and lists its images.
fn unpack(file: &Path, into: &Path) -> Result<Vec<NamedImage>> {
    let refuse = |name: &str, reason: &str| {
        let (file, name) = (file.display(), text::one_line(name, 200));
        Error::ImageRefused(format!("{name} in {file}: {reason}"))
    };
    if !archive::is_archive(file)? {
        return Err(Error::NoExport(file.to_owned()));
    }
    let wrong = archive::unpack(file, ARCHIVE, into)?;
    if let Some(Difference { name, reason }) = wrong.first() {
        return Err(refuse(name, reason));
    }
    let listing = files::load::<Listing>(&into.join(LISTING))?;
    let listing = listing.ok_or_else(|| refuse(LISTING, "it is missing"))?;
    for image in &listing.images {
        if image_names::plain(&image.name).is_none() {
            let reason = "it is the name of no toolchain's or skill's image";
            return Err(refuse(&image.name, reason));
        }
        if !part(image.id, into).1.is_file() {
            return Err(refuse(&image.name, "its image is missing"));
        }
    }
    Ok(listing.images)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::samples;

    #[test]
    fn the_sample_opens_whole() {
        let dir = tempfile::tempdir().unwrap();
        let images = unpack(&samples::path(1, "images.tar"), dir.path()).unwrap();
        assert_eq!(images[0].name(), "spack-agent-skill:sample-cpu");
        let stored = samples::stored(&dir.path().join(LISTING));
        assert_eq!(
            samples::lost(&stored, &Listing { images }),
            ["/schema_version"]
        );
    }

    #[test]
    fn a_compressed_file_is_not_called_damaged() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("images.tar.gz");
        files::write(&file, b"\x1f\x8b\x08").unwrap();
        assert!(matches!(unpack(&file, dir.path()), Err(Error::NoExport(_))));
    }

    #[test]
    fn a_file_can_give_only_our_own_names() {
        let unpacked = |name: &str| {
            let dir = tempfile::tempdir().unwrap();
            let (at, id) = (|name| dir.path().join(name), Digest::of(["image"]));
            let images = vec![NamedImage {
                name: name.into(),
                id,
            }];
            files::save(&at(LISTING), &Listing { images }).unwrap();
            let parts = [LISTING.into(), part(id, dir.path()).0].map(|name| (name, at(LISTING)));
            archive::write(&at("file"), ARCHIVE, &parts).unwrap();
            unpack(&at("file"), &at("out"))
        };
        assert!(unpacked("localhost/spack-agent-builder:gcc-0123456789ab").is_ok());
        for name in [
            "localhost/spack-agent-builder:gcc",
            "localhost/spack-agent-base:trixie-0123456789ab",
            "localhost/mine:1-0123456789ab",
            "localhost/spack-agent-skill:../a-0123456789ab",
        ] {
            assert!(
                matches!(unpacked(name), Err(Error::ImageRefused(_))),
                "{name}"
            );
        }
    }
}

//! An image as `podman save` writes it. The file is not trusted, but its id is: that is the digest
//! of its configuration, which has the digest of each layer.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::Path;

use serde::Deserialize;

use super::error::{Error, Result};
use crate::files::{At, Digest};

const MANIFEST: &str = "manifest.json";
const JSON_LIMIT: u64 = 16 << 20;

/// An entry of an archive's manifest. Podman reads these keys in any case, so one that is spelt
/// otherwise must not slip through.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Listed {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

/// Where each of an archive's files starts, and its length.
type Places = BTreeMap<String, (u64, u64)>;

/// What an image says of how to run it.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Settings {
    pub env: Option<Vec<String>>,
    pub labels: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Configuration {
    config: Option<Settings>,
    rootfs: Layers,
}

#[derive(Deserialize)]
struct Layers {
    diff_ids: Vec<String>,
}

/// Fails if loading this archive could do more than add the image `id`.
pub(super) fn check(path: &Path, id: Digest) -> Result<()> {
    let file = File::open(path).at("read", path)?;
    index(&file, id).map(drop).map_err(|it| refusal(&it))
}

/// Gives `each` the image's layers, lowest first, once all their digests have been checked.
pub(super) fn read(
    path: &Path,
    id: Digest,
    mut each: impl FnMut(Take<&File>) -> Result<()>,
) -> Result<Settings> {
    let file = File::open(path).at("read", path)?;
    let (settings, layers) = verify(&file, id).map_err(|it| refusal(&it))?;
    for place in layers {
        each(part(&file, place).at("read", path)?)?;
    }
    Ok(settings)
}

fn verify(file: &File, id: Digest) -> io::Result<(Settings, Vec<(u64, u64)>)> {
    let (image, places) = index(file, id)?;
    let swapped = || io::Error::other(format!("it is not image {}", id.short()));
    let place = |name: &String| places.get(name).copied().ok_or_else(swapped);
    let mut json = Vec::new();
    let text = part(file, place(&image.config)?)?;
    text.take(JSON_LIMIT).read_to_end(&mut json)?;
    if Digest::of_bytes(&json) != id {
        return Err(swapped());
    }
    let Configuration { config, rootfs } = serde_json::from_slice(&json)?;
    if rootfs.diff_ids.len() != image.layers.len() {
        return Err(swapped());
    }
    let mut layers = Vec::new();
    for (name, expected) in image.layers.iter().zip(&rootfs.diff_ids) {
        let layer = place(name)?;
        if format!("sha256:{}", Digest::of_stream(part(file, layer)?)?) != *expected {
            let (number, id) = (layers.len() + 1, id.short());
            let reason = format!("layer {number} is damaged, or is not that of image {id}");
            return Err(io::Error::other(reason));
        }
        layers.push(layer);
    }
    Ok((config.unwrap_or_default(), layers))
}

/// The archive's one image, which must be `id` and have no name, and the places of its files.
fn index(file: &File, id: Digest) -> io::Result<(Listed, Places)> {
    let mut archive = tar::Archive::new(file);
    let (mut manifest, mut places) = (None::<Vec<Listed>>, Places::new());
    for entry in archive.entries_with_seek()?.raw(true) {
        let entry = entry?;
        let kind = entry.header().entry_type();
        // Any other kind could give the next entry a name that is not seen here.
        if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
            return Err(io::Error::other("it has an entry of an unusual kind"));
        }
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if !name.contains(MANIFEST) {
            places.insert(name, (entry.raw_file_position(), entry.size()));
        } else if manifest.is_some() {
            return Err(io::Error::other("it has two manifests"));
        } else {
            manifest = Some(serde_json::from_reader(entry.take(JSON_LIMIT))?);
        }
    }
    let reason = match <[Listed; 1]>::try_from(manifest.unwrap_or_default()) {
        Ok([image]) if image.repo_tags.iter().flatten().next().is_some() => {
            "it would take a name from an image on this host".into()
        }
        Ok([image]) if image.config == format!("{id}.json") => return Ok((image, places)),
        _ => format!("it does not hold exactly image {}", id.short()),
    };
    Err(io::Error::other(reason))
}

fn part(mut file: &File, (start, length): (u64, u64)) -> io::Result<Take<&File>> {
    file.seek(SeekFrom::Start(start))?;
    Ok(file.take(length))
}

fn refusal(error: &io::Error) -> Error {
    Error::ImageRefused(error.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn is_refused(manifests: &[Value]) -> bool {
        let mut archive = tar::Builder::new(tempfile::tempfile().unwrap());
        for text in manifests.iter().map(Value::to_string) {
            let mut header = tar::Header::new_ustar();
            header.set_size(text.len() as u64);
            (archive.append_data(&mut header, MANIFEST, text.as_bytes())).unwrap();
        }
        let mut file = archive.into_inner().unwrap();
        file.rewind().unwrap();
        index(&file, Digest::of(["image"])).is_err()
    }

    #[test]
    fn only_the_one_nameless_image_is_loaded() {
        let config = format!("{}.json", Digest::of(["image"]));
        let good = json!([{"Config": config, "RepoTags": [], "Layers": []}]);
        let with = |key: &str, value: Value| {
            let mut manifest = good.clone();
            manifest[0][key] = value;
            [manifest]
        };
        assert!(!is_refused(std::slice::from_ref(&good)));
        assert!(is_refused(&with("RepoTags", json!(["localhost/a:1"]))));
        assert!(is_refused(&with("repotags", json!(["localhost/a:1"]))));
        assert!(is_refused(&with("Config", json!("other.json"))));
        assert!(is_refused(&[good.clone(), good]));
        assert!(is_refused(&[]));
    }

    /// An archive with a manifest for `id`, and this configuration and layer.
    fn layers_of(id: Digest, configuration: &str, layer: &str) -> Result<Vec<String>> {
        let config = format!("{id}.json");
        let manifest = json!([{"Config": config, "RepoTags": [], "Layers": ["a.tar"]}]).to_string();
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut archive = tar::Builder::new(file.as_file());
        for (name, text) in [
            ("a.tar", layer),
            (&config, configuration),
            (MANIFEST, &manifest),
        ] {
            let mut header = tar::Header::new_ustar();
            header.set_size(text.len() as u64);
            (archive.append_data(&mut header, name, text.as_bytes())).unwrap();
        }
        archive.finish().unwrap();
        let mut layers = Vec::new();
        read(file.path(), id, |layer| {
            layers.push(io::read_to_string(layer).unwrap());
            Ok(())
        })?;
        Ok(layers)
    }

    #[test]
    fn the_id_pins_the_configuration_and_each_layer() {
        let describing = |layer| {
            let digest = format!("sha256:{}", Digest::of_bytes(layer));
            json!({"rootfs": {"diff_ids": [digest]}}).to_string()
        };
        let (right, other) = (describing("right"), describing("other"));
        let id = Digest::of_bytes(&right);
        assert_eq!(layers_of(id, &right, "right").unwrap(), ["right"]);
        for (configuration, expected) in [(&right, "layer 1 is damaged"), (&other, "is not image")]
        {
            let refused = layers_of(id, configuration, "other").unwrap_err();
            assert!(refused.to_string().contains(expected), "{refused}");
        }
    }
}

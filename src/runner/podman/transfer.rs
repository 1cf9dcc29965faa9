//! Carries an image to another host, as a file.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::Path;

use serde::Deserialize;

use super::tether::{self, Tether};
use super::{Podman, step};
use crate::files::{At, Digest};
use crate::runner::error::{Error, Result};
use crate::runner::{ImageId, Runner};

const MANIFEST: &str = "manifest.json";
const MANIFEST_LIMIT: u64 = 1 << 20;

/// An entry of an archive's manifest. Podman reads these keys in any case, so one that is spelt
/// otherwise must not slip through.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Listed {
    config: String,
    repo_tags: Option<Vec<String>>,
    #[serde(rename = "Layers")]
    _layers: Vec<String>,
}

impl Podman {
    pub async fn save(&self, id: &ImageId, file: &Path, runner: &Runner) -> Result<()> {
        File::create(file).at("create", file)?;
        let arguments = ["save", "--quiet", "--output=image.tar", &id.0];
        let name = format!("{:.12}", id.0);
        step::run(self.beside(file, &arguments)?, "save", &name, runner).await
    }

    pub async fn load(&self, id: Digest, file: &Path, runner: &Runner) -> Result<ImageId> {
        let objection = objection(File::open(file).at("read", file)?, id);
        if let Some(reason) = objection.unwrap_or_else(|error| Some(error.to_string())) {
            return Err(Error::ImageRefused(reason));
        }
        // `podman load` would also try formats whose names have not been checked.
        let arguments = ["pull", "--quiet", "docker-archive:image.tar"];
        step::run(self.beside(file, &arguments)?, "load", &id.short(), runner).await?;
        let loaded = self.image_id(&id.to_string()).await?;
        loaded.ok_or_else(|| Error::ImageRefused(format!("it is not image {}", id.short())))
    }

    /// Loads an image unless it is here. Of several processes that want the same image, one loads
    /// it and the others wait.
    pub async fn load_once(&self, id: Digest, file: &Path, runner: &Runner) -> Result<()> {
        if self.image_id(&id.to_string()).await?.is_none() {
            let _lock = self.lock(&id.short(), runner).await?;
            if self.image_id(&id.to_string()).await?.is_none() {
                self.load(id, file, runner).await?;
            }
        }
        Ok(())
    }

    /// A command that finds `file` as `image.tar`, since Podman cuts a path at its first colon.
    fn beside(&self, file: &Path, arguments: &[&str]) -> Result<Tether> {
        let dir = tether::private_dir()?;
        let link = dir.path().join("image.tar");
        symlink(file, &link).at("create", &link)?;
        let mut tether = Tether::new(dir);
        tether.command.args(self.command).args(arguments);
        Ok(tether)
    }
}

/// Why loading this archive could do more than add the image `id`.
fn objection(file: File, id: Digest) -> io::Result<Option<String>> {
    let mut archive = tar::Archive::new(file);
    let mut manifests = Vec::new();
    for entry in archive.entries_with_seek()?.raw(true) {
        let entry = entry?;
        let kind = entry.header().entry_type();
        // Any other kind could give the next entry a name that is not seen here.
        if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
            return Ok(Some("it has an entry of an unusual kind".into()));
        }
        if String::from_utf8_lossy(&entry.path_bytes()).contains(MANIFEST) {
            if !manifests.is_empty() {
                return Ok(Some("it has two manifests".into()));
            }
            let listed: Vec<Listed> = serde_json::from_reader(entry.take(MANIFEST_LIMIT))?;
            manifests.push(listed);
        }
    }
    Ok(match manifests.pop().as_deref() {
        Some([image]) if image.repo_tags.iter().flatten().next().is_some() => {
            Some("it would take a name from an image on this host".into())
        }
        Some([image]) if image.config == format!("{id}.json") => None,
        _ => Some(format!("it does not hold exactly image {}", id.short())),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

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
        !matches!(objection(file, Digest::of(["image"])), Ok(None))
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
}

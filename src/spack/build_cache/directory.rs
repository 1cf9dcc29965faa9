//! A directory in the third layout of Spack's build caches: manifests that name blobs by checksum.

use std::fs;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{self, At, Digest, untrusted};

pub const INDEX: &str = "v3/manifests/index/index.manifest.json";
pub const KEYS: &str = "v3/manifests/key";
pub const KEY_INDEX: &str = "v3/manifests/key/keys.manifest.json";
pub const SPECS: &str = "v3/manifests/spec";
const LAYOUT: &str = "v3/layout.json";
const LARGEST_MANIFEST: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    data: Vec<Blob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Blob {
    content_length: u64,
    media_type: String,
    compression: String,
    checksum_algorithm: String,
    checksum: Digest,
}

impl Manifest {
    /// Its text. gpg cuts a long line short, so it has many.
    pub fn text(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }
}

impl Blob {
    fn path(&self) -> PathBuf {
        let checksum = self.checksum.to_string();
        ["blobs", "sha256", &checksum[..2], &checksum]
            .iter()
            .collect()
    }
}

/// A cache, or what a job has left in the same form.
#[derive(Clone)]
pub struct Directory(pub PathBuf);

impl Directory {
    /// A manifest, signed or not. `None` if it is absent or cannot be read as one.
    pub fn manifest(&self, path: impl AsRef<Path>) -> Option<Manifest> {
        let bytes = untrusted::read(&self.0, path, LARGEST_MANIFEST).ok()??;
        let text = String::from_utf8(bytes).ok()?;
        let json = text.get(text.find('{')?..=text.rfind('}')?)?;
        serde_json::from_str(json).ok()
    }

    /// Copies a manifest's blobs here, each in one step, and only if it has its checksum.
    pub fn take_blobs(&self, manifest: &Manifest, from: &Self) -> files::Result<()> {
        for blob in &manifest.data {
            let (source, target) = (from.0.join(blob.path()), self.0.join(blob.path()));
            if Digest::of_file(&target).is_ok_and(|it| it == blob.checksum) {
                continue;
            }
            let damaged = |reason: &str| files::Error::Damaged {
                path: source.clone(),
                reason: reason.into(),
            };
            let mut file =
                untrusted::open(&from.0, blob.path())?.ok_or_else(|| damaged("it is gone"))?;
            if Digest::of_stream(&file).at("read", &source)? != blob.checksum {
                return Err(damaged("it does not have its checksum"));
            }
            file.rewind().at("read", &source)?;
            files::write_with(&target, |copy| io::copy(&mut file, copy).map(drop))?;
        }
        Ok(())
    }

    /// Writes a manifest's text, unless that is there already.
    pub fn put(&self, path: impl AsRef<Path>, text: &[u8]) -> files::Result<()> {
        let path = self.0.join(path);
        if fs::read(&path).is_ok_and(|old| old == text) {
            return Ok(());
        }
        files::write(&path, text)
    }

    /// Marks it as a cache of this layout.
    pub fn declare(&self) -> files::Result<()> {
        if self.0.join(LAYOUT).exists() {
            return Ok(());
        }
        self.put(LAYOUT, br#"{"signing": "gpg"}"#)
    }

    /// Offers a public key to `spack buildcache keys`.
    pub fn add_key(&self, fingerprint: &str, key: &[u8]) -> files::Result<()> {
        let blob = Blob {
            content_length: key.len() as u64,
            media_type: "application/pgp-keys".into(),
            compression: "none".into(),
            checksum_algorithm: "sha256".into(),
            checksum: Digest::of_bytes(key),
        };
        self.put(blob.path(), key)?;
        let manifest = Manifest {
            version: 3,
            data: vec![blob],
        };
        let path = format!("{KEYS}/{fingerprint}.key.manifest.json");
        self.put(path, manifest.text().as_bytes())
    }

    pub fn has_keys(&self) -> bool {
        let mut entries = fs::read_dir(self.0.join(KEYS))
            .into_iter()
            .flatten()
            .flatten();
        entries.any(|it| {
            it.file_name()
                .to_string_lossy()
                .ends_with(".key.manifest.json")
        })
    }
}

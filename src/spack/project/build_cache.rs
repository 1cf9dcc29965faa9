//! A build cache that dependencies are taken from, and the key that they must be signed with.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

use crate::files::{self, Digest, paths, written};
use crate::runner::{Mount, Network};
use crate::spack::Project;

const LARGEST_KEY: u64 = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildCache {
    pub place: Place,
    /// A file of public keys.
    pub key: PathBuf,
    pub key_digest: Digest,
}

/// Where a build cache is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Place {
    Server(Url),
    Directory(PathBuf),
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BuildCacheError {
    #[error("a build cache has no key to check its signatures with")]
    #[diagnostic(help(
        "name its public key's file with --build-cache-key or runner.build_cache_key"
    ))]
    NoKey,
    #[error("a build cache's key is named, but no build cache")]
    #[diagnostic(help("name it with --build-cache or runner.build_cache"))]
    OnlyKey,
    #[error("{} holds a secret key, which every recipe would be able to read", .0.display())]
    #[diagnostic(help("name a file that `gpg --export --armor KEY` wrote"))]
    Secret(PathBuf),
    #[error("{} holds no public key", .0.display())]
    #[diagnostic(help("name a file that `gpg --export --armor KEY` wrote"))]
    NotPublic(PathBuf),
    #[error("the build cache is on a server, and the network is none")]
    #[diagnostic(help("give the jobs a network, or name a copy of the cache in a directory"))]
    Unreachable,
    #[error("{} is inside {}, where recipes could read it", key.display(), mount.display())]
    #[diagnostic(help("keep the signing key outside every directory that jobs see"))]
    Exposed { key: PathBuf, mount: PathBuf },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] files::Error),
}

impl BuildCache {
    /// Joins the two settings, of which neither is of use alone.
    pub fn of(
        place: Option<&Place>,
        key: Option<&Path>,
        network: &Network,
    ) -> Result<Option<Self>, BuildCacheError> {
        let (place, key) = match (place, key) {
            (Some(place), Some(key)) => (place.clone(), key.to_owned()),
            (Some(_), None) => return Err(BuildCacheError::NoKey),
            (None, Some(_)) => return Err(BuildCacheError::OnlyKey),
            (None, None) => return Ok(None),
        };
        if place.directory().is_none() && *network == Network::None {
            return Err(BuildCacheError::Unreachable);
        }
        let bytes = written::bytes(&key, LARGEST_KEY)?;
        let text = String::from_utf8_lossy(&bytes);
        // Without armour, a file starts with its first packet's tag, in the old form or the new.
        if text.contains("PRIVATE KEY") || matches!(bytes.first(), Some(0x94..=0x97 | 0xc5)) {
            return Err(BuildCacheError::Secret(key));
        }
        if !text.contains("PGP PUBLIC KEY") && !matches!(bytes.first(), Some(0x98..=0x9b | 0xc6)) {
            return Err(BuildCacheError::NotPublic(key));
        }
        let key_digest = Digest::of_bytes(&bytes);
        Ok(Some(Self {
            place,
            key,
            key_digest,
        }))
    }
}

impl Project {
    /// Fails if a job with these mounts could read the signing key.
    pub(in crate::spack) fn check_signing_key(
        &self,
        mounts: &[Mount],
    ) -> Result<(), BuildCacheError> {
        let Some(key) = &self.signing_key else {
            return Ok(());
        };
        let shown = mounts.iter().filter(|it| !it.source.is_cover());
        let mut dirs = shown.map(|it| paths::resolve_or_keep(&it.host_path()));
        dirs.find(|it| key.starts_with(it)).map_or(Ok(()), |mount| {
            let key = key.clone();
            Err(BuildCacheError::Exposed { key, mount })
        })
    }
}

impl Place {
    /// The server that a text names. `None` if it is a path. The error is a hint.
    pub fn server(text: &str) -> Result<Option<Self>, &'static str> {
        if !text.contains("://") {
            return Ok(None);
        }
        let url = Url::parse(text).map_err(|_| "give a directory, or a whole http or https URL")?;
        if url.password().is_some() || !url.username().is_empty() || url.query().is_some() {
            return Err("a mirror that needs credentials belongs in runner.spack_config");
        }
        match url.scheme() {
            "http" | "https" => Ok(Some(Self::Server(url))),
            "file" => match url.to_file_path().map(std::fs::canonicalize) {
                Ok(Ok(dir)) if dir.is_dir() => Ok(Some(Self::Directory(dir))),
                _ => Err("name a directory that exists"),
            },
            _ => Err("signatures are checked only in a directory, or over http or https"),
        }
    }

    pub fn directory(&self) -> Option<&Path> {
        match self {
            Self::Directory(dir) => Some(dir),
            Self::Server(_) => None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(url) => url.fmt(f),
            Self::Directory(dir) => dir.display().fmt(f),
        }
    }
}

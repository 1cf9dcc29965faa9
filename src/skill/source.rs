//! The files that a job reads, each with the digest of its content.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::paths::readable;
use crate::files::{Digest, tree};
use crate::git::upstream::Checkout;

/// Names that are left out of a directory's digest, since they decide no result.
pub const NOT_READ: &[&str] = &[
    tree::STATE_DIR,
    ".git",
    "__pycache__",
    ".ruff_cache",
    ".venv",
    "venv",
];

/// A file or a directory that a job reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    pub digest: Digest,
}

/// Everything outside the skill and the configuration that decides a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    pub input: Source,
    /// Those of the path fields, in order.
    pub files: Vec<Source>,
    pub upstream: Option<Source>,
    pub upstream_commit: Option<String>,
}

impl Source {
    pub fn is_intact(&self) -> bool {
        Self::take(&self.path).is_ok_and(|now| now == *self)
    }

    pub fn take(path: &Path) -> Result<Self> {
        let digest = if path.is_dir() {
            tree::digest(path, NOT_READ)?
        } else {
            Digest::of_file(&readable(path)?)?
        };
        Ok(Self {
            path: path.to_owned(),
            digest,
        })
    }
}

impl Sources {
    pub fn take(input: &Path, files: &[PathBuf], upstream: Option<Checkout>) -> Result<Self> {
        let files = files.iter().map(|path| Source::take(path));
        let (checkout, commit) = upstream.map(|it| (it.path, it.commit)).unzip();
        Ok(Self {
            input: Source::take(input)?,
            files: files.collect::<Result<_>>()?,
            upstream: checkout.as_deref().map(Source::take).transpose()?,
            upstream_commit: commit.flatten(),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Source> {
        [&self.input]
            .into_iter()
            .chain(&self.files)
            .chain(&self.upstream)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.all().map(|source| source.digest))
    }
}

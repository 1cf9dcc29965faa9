//! The files that `--env` stands for, and what can be wrong with them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::files::written::{self, yaml};
use crate::files::{At, paths};
use crate::spack::{Error, Result};

const MANIFEST: &str = "spack.yaml";
const LOCK: &str = "spack.lock";

/// An environment's files. At least one of the two is there.
#[derive(Debug)]
pub struct Files {
    pub(super) manifest: Option<PathBuf>,
    /// With a lock, the manifest gives only its repositories, mirrors and externals.
    pub(super) lock: Option<PathBuf>,
    /// The one that the user chose.
    pub named: PathBuf,
}

impl Files {
    /// Finds them from a manifest, a lock, or their directory.
    pub fn at(path: &Path) -> Result<Self> {
        let named = if path.is_dir() {
            let mut files = [MANIFEST, LOCK].into_iter().map(|name| path.join(name));
            let nothing = || unusable(path, format!("it has no {MANIFEST} and no {LOCK}"));
            files.find(|it| it.exists()).ok_or_else(nothing)?
        } else {
            path.to_owned()
        };
        written::open(&named, u64::MAX)?;
        // Paths in a manifest start from where it is named, although it may be a link.
        let whole = std::path::absolute(&named).at("find", &named)?;
        let dir = whole.parent().unwrap_or(&whole);
        let dir = fs::canonicalize(dir).at("open", dir)?;
        let named = dir.join(whole.file_name().unwrap_or_default());
        if named.to_str().is_none() {
            return Err(Error::NotText(named));
        }
        let is_lock = named.extension().is_some_and(|it| it == "lock");
        let beside = Some(dir.join(MANIFEST)).filter(|it| it.is_file());
        Ok(Self {
            manifest: if is_lock { beside } else { Some(named.clone()) },
            lock: is_lock.then(|| named.clone()),
            named,
        })
    }

    /// Whether a lock lies beside the manifest that was chosen.
    pub(super) fn has_unused_lock(&self) -> bool {
        self.lock.is_none()
            && self.named.ends_with(MANIFEST)
            && self.named.with_file_name(LOCK).exists()
    }

    /// The directory that the manifest names as `builtin`. Spack cannot be asked, since it does not
    /// start without one.
    pub fn builtin(&self) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct Manifest {
            spack: BTreeMap<String, Value>,
        }
        let file = self.manifest.as_ref()?;
        let Manifest { spack } = yaml::parse(&written::read(file, yaml::LARGEST).ok()?).ok()?;
        let repositories = spack.get("repos").or(spack.get("repos:"))?;
        let builtin = repositories.get("builtin")?;
        let text = builtin.get("destination").unwrap_or(builtin).as_str()?;
        let text = text.replace("${env}", ".").replace("$env", ".");
        fs::canonicalize(file.parent()?.join(paths::expand_home(&text)?)).ok()
    }
}

/// The error for an environment that cannot be verified as it is written.
pub(super) fn unusable(file: &Path, problem: impl AsRef<str>) -> Error {
    Error::Environment {
        file: file.to_owned(),
        problem: super::root::shown(problem.as_ref()),
    }
}

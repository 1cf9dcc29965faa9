//! The scripts that run beside Spack, and the JSON that the controller exchanges with them.
//!
//! Each request and report is a serde type beside the code that uses it, and a `TypedDict` in
//! `messages.py`. A test in `spack/tests` compares the two.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Phase, Result};
use crate::files::{self, At, Digest, untrusted};

/// This directory without its Rust and its bytecode, as `build.rs` copies it.
static EMBEDDED: Dir = include_dir!("$OUT_DIR/scripts");

/// A digest of the scripts that survey a prefix, so that no survey outlasts a change to them.
pub fn inspection_digest() -> Digest {
    let mut scripts = files::embedded(&EMBEDDED);
    scripts.retain(|(name, _)| Path::new(name).starts_with("inspection"));
    Digest::of(scripts.iter().map(|(_, text)| text))
}

/// One verification's copy of the scripts, which its jobs mount read-only.
#[derive(Clone)]
pub struct Scripts {
    dir: PathBuf,
    /// `dir` and Spack's launcher, as jobs see them.
    seen: PathBuf,
    spack: PathBuf,
}

impl Scripts {
    pub fn write(dir: PathBuf, seen: PathBuf, spack: PathBuf) -> files::Result<Self> {
        let scripts = Self { dir, seen, spack };
        for (name, text) in files::embedded(&EMBEDDED) {
            scripts.put(name, text)?;
        }
        for program in ["python.sh", "spack.sh"].map(|name| scripts.dir.join(name)) {
            fs::set_permissions(&program, Permissions::from_mode(0o755)).at("write", &program)?;
        }
        Ok(scripts)
    }

    /// Writes a script's request, and returns the path at which the script finds it.
    pub fn request(&self, name: &str, request: &(impl Serialize + JsonSchema)) -> Result<String> {
        self.put(name, &serde_json::to_vec(request).at("write", name)?)?;
        Ok(self.path(name))
    }

    /// Where jobs find one of these files.
    pub fn path(&self, name: &str) -> String {
        self.seen.join(name).display().to_string()
    }

    /// The command line that runs a script inside Spack.
    pub fn spack_python(
        &self,
        script: &str,
        args: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        let launcher = self.spack.display().to_string();
        let head = [launcher, "python".into(), self.path(script)];
        head.into_iter().chain(args).collect()
    }

    /// Adds a file, or replaces it in one step, since a job to be adopted may be reading it.
    pub fn put(&self, name: impl AsRef<Path>, bytes: &[u8]) -> files::Result<()> {
        let path = self.dir.join(name);
        match fs::read(&path) {
            Ok(old) if old == bytes => Ok(()),
            Ok(_) => files::write(&path, bytes),
            // No need to wait for the disk: what a crash cuts short is replaced next time.
            Err(_) => {
                files::create_dir(path.parent().unwrap_or(&self.dir))?;
                fs::write(&path, bytes).at("write", &path)
            }
        }
    }
}

/// Reads a file that a job left in `dir`. Only those that grow with a graph may be very large.
pub fn read(dir: &Path, name: &str) -> files::Result<Option<Vec<u8>>> {
    let may_be_large = ["report.json", "spec.json", "survey.json"].contains(&name);
    untrusted::read(dir, name, if may_be_large { 256 << 20 } else { 16 << 20 })
}

/// Reads the JSON that a phase's script left in `dir`, if it got that far.
pub fn report<T: DeserializeOwned>(dir: &Path, name: &str, phase: Phase) -> Result<Option<T>> {
    let Some(json) = read(dir, name)? else {
        return Ok(None);
    };
    serde_json::from_slice(&json).map_err(|error| Error::report(phase, name, error))
}

//! The compilers and build tools that an image, or the host, offers to Spack as externals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::layout::Role;
use crate::diagnosis;
use crate::files::{self, Digest, Lock, LockMode, Versioned, untrusted};
use crate::runner::{Backend, End, Toolchain};
use crate::spack::scripts::Scripts;
use crate::spack::{Error, Result, WorkDir};

pub const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];

const ACTIVITY: &str = "find the compilers";

/// Using these as they are spares most recipes an hour of building.
const BUILD_TOOLS: [&str; 11] = [
    "autoconf", "automake", "cmake", "gmake", "libtool", "m4", "meson", "ninja", "perl", "pkgconf",
    "python",
];

const INTEL: &str = "intel-oneapi-compilers";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tools {
    /// Package → the entries of its `externals` in `packages.yaml`.
    pub externals: BTreeMap<String, Vec<serde_json::Value>>,
}

impl Versioned for Tools {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Tools {
    /// The Spack package that must compile `language`. Only Intel's own image has ifx.
    pub fn compiler(&self, toolchain: Toolchain, language: &str) -> &'static str {
        let mut intel = self.externals.get(INTEL).into_iter().flatten();
        let has_ifx = intel.any(|it| it["extra_attributes"]["compilers"]["fortran"].is_string());
        match (toolchain, language) {
            (Toolchain::Oneapi, _) if has_ifx => INTEL,
            (Toolchain::Gcc, _) | (_, "fortran") => "gcc",
            (Toolchain::Clang, _) => "llvm",
            _ => INTEL,
        }
    }

    /// Asks Spack, once for each image. The `goal` is left out, so that its recipe gets built.
    pub async fn detect(builder: &Builder, goal: &str, work: &WorkDir) -> Result<Self> {
        let toolchain = builder.layout.toolchain;
        let mut names: Vec<&str> = BUILD_TOOLS.into_iter().filter(|n| *n != goal).collect();
        let compilers = LANGUAGES.map(|language| Self::default().compiler(toolchain, language));
        names.extend(compilers);
        names.dedup();

        let image = builder.image.to_string();
        let key = Digest::of(names.iter().chain([&image.as_str()]));
        let saved = builder.layout.metadata.tools(key);
        // Unlike an image, the host changes.
        let is_fixed = builder.runner.backend() == Backend::Podman;
        // Of cells that start together, one asks and the others wait for its answer.
        let _lock = loop {
            let lock = Lock::try_take(&saved.with_extension("lock"), LockMode::Exclusive)?;
            if let (true, Ok(Some(tools))) = (is_fixed, files::load(&saved)) {
                return Ok(tools);
            }
            match lock {
                Some(lock) => break lock,
                None => builder.pause().await?,
            }
        };

        let activity = builder.progress.start(ACTIVITY);
        let tools = Self::ask_spack(builder, &names, work).await;
        activity.finish(tools.is_ok(), "");
        let tools = tools?;
        for package in compilers {
            if !tools.externals.contains_key(package) {
                return Err(Error::NoCompiler { package, toolchain });
            }
        }
        files::save(&saved, &tools)?;
        Ok(tools)
    }

    async fn ask_spack(builder: &Builder, names: &[&str], work: &WorkDir) -> Result<Self> {
        let scripts = Scripts::write(&builder.layout, work, &Self::default(), None)?;
        let mut job = builder.job(Role::Concretize, "detect", work)?;
        work.clear("detect")?;
        let out = builder
            .layout
            .seen(&work.state("detect"))
            .join("tools.json");
        job.argv = scripts.spack_python("detect.py", [out.display().to_string()]);
        job.argv.extend(names.iter().map(ToString::to_string));
        job.activity = ACTIVITY.into();
        let outcome = builder.run_once(&job).await?;
        let found = untrusted::read(&work.phase("detect"), "tools.json", 1 << 20)?;
        match (outcome.end, found.map(|json| serde_json::from_slice(&json))) {
            (End::Exited(0), Some(Ok(externals))) => Ok(Self { externals }),
            _ => Err(Error::Unusable {
                output: diagnosis::tail(&job.log, 2000)?,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn oneapi_compiles_fortran_only_where_it_has_ifx() {
        for (compilers, expected) in [
            (json!({"c": "icx"}), "gcc"),
            (json!({"fortran": "ifx"}), INTEL),
        ] {
            let external = json!({"extra_attributes": {"compilers": compilers}});
            let tools = Tools {
                externals: [(INTEL.to_owned(), vec![external])].into(),
            };
            assert_eq!(tools.compiler(Toolchain::Oneapi, "fortran"), expected);
            assert_eq!(tools.compiler(Toolchain::Clang, "fortran"), "gcc");
        }
    }
}

//! The compilers and build tools that an image, or the host, offers to Spack as externals.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::{At, Versioned};
use crate::runner::{Compiler, Toolchain};
use crate::spack::spec::{OtherToolchain, Spec, is_in};
use crate::spack::{Error, Result};

pub const LANGUAGES: [&str; 3] = ["c", "cxx", "fortran"];

/// By package, as `detect.py` reports them.
pub type Externals = BTreeMap<String, Vec<External>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tools {
    pub externals: Externals,
    /// The libraries among them that the graph uses as programs, once there is a graph.
    #[serde(skip)]
    pub unlinked: BTreeSet<String>,
}

/// A row of `tools.tsv`.
pub struct Tool {
    pub package: &'static str,
    is_library: bool,
    pub version_command: Option<&'static str>,
}

impl Tool {
    pub fn all() -> impl Iterator<Item = Self> {
        let rows = include_str!("tools.tsv").lines();
        rows.filter(|row| !row.starts_with('#')).filter_map(|row| {
            let mut cells = row.split('\t');
            Some(Self {
                package: cells.next()?,
                is_library: cells.next()? == "library",
                version_command: cells.next(),
            })
        })
    }
}

impl From<Externals> for Tools {
    fn from(externals: Externals) -> Self {
        Self {
            externals,
            unlinked: BTreeSet::new(),
        }
    }
}

/// One entry of a package's `externals` in `packages.yaml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct External {
    pub spec: String,
    pub prefix: PathBuf,
    /// Whatever the recipe's detection adds, such as a compiler's program for each language.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra_attributes: Map<String, Value>,
}

impl Versioned for Tools {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl External {
    /// The `14.2.0` of `gcc@14.2.0+binutils`.
    fn version(&self) -> &str {
        let (_, rest) = self.spec.split_once('@').unwrap_or_default();
        let mut words = rest.trim_start_matches('=').split([' ', '+', '~', '%']);
        words.next().unwrap_or_default()
    }
}

impl Tools {
    /// The externals that Spack is configured with, and the libraries that are held back.
    pub fn offered_and_held_back(&self) -> (Externals, Externals) {
        let is_library = |name| Tool::all().any(|it| it.is_library && name == it.package);
        let externals = self.externals.clone().into_iter();
        externals.partition(|(name, _)| !is_library(name.clone()) || self.unlinked.contains(name))
    }

    /// Says of a package that has to be built which of its versions is here, if one is on offer.
    pub fn misfit(&self, package: &str) -> Option<String> {
        let (offered, _) = self.offered_and_held_back();
        let version = offered.get(package)?.last()?.version();
        Some(format!("{package}@{version}"))
    }

    /// What must compile `language`: the toolchain's first choice that is here.
    pub fn compiler(&self, toolchain: Toolchain, language: &str) -> Compiler {
        toolchain.compiler(language, |compiler| self.compiles(compiler, language))
    }

    fn compiles(&self, compiler: Compiler, language: &str) -> bool {
        let externals = self.matching(compiler);
        let mut programs = externals.filter_map(|it| it.extra_attributes.get("compilers"));
        programs.any(|it| it[language].is_string())
    }

    /// Fails if the concretization with this log wanted a language that has no compiler here. The log
    /// alone does not tell, since Spack says so of every language whenever it finds no solution.
    pub fn check_languages(&self, toolchain: Toolchain, log: &Path) -> Result<()> {
        for language in LANGUAGES {
            if self.compiles(self.compiler(toolchain, language), language) {
                continue;
            }
            let complaint = format!("valid provider for virtual {language}");
            let lines = BufReader::new(File::open(log).at("read", log)?).split(b'\n');
            let mut lines = lines.map_while(std::io::Result::ok);
            if lines.any(|line| line.trim_ascii().ends_with(complaint.as_bytes())) {
                return Err(Error::NoLanguage {
                    language,
                    toolchain,
                });
            }
        }
        Ok(())
    }

    /// Fails if a compiler is missing, or if a user's toolchain leaves Spack a choice of versions:
    /// it would take the newest, and a pass would say nothing of the one that was meant.
    pub fn check(&self, toolchain: Toolchain) -> Result<()> {
        for compiler in LANGUAGES.map(|language| self.compiler(toolchain, language)) {
            let versions: BTreeSet<_> = self.matching(compiler).map(External::version).collect();
            let package = compiler.0;
            if versions.is_empty() {
                return Err(Error::NoCompiler { package, toolchain });
            }
            if versions.len() > 1 && compiler.versions().is_none() && !toolchain.is_shipped() {
                return Err(Error::SeveralCompilers {
                    package,
                    toolchain,
                    versions: Vec::from_iter(versions).join(", "),
                });
            }
        }
        Ok(())
    }

    /// Refuses a spec that names another compiler than the toolchain's, or another version of it.
    pub fn allow(
        &self,
        spec: &Spec,
        toolchain: Toolchain,
    ) -> std::result::Result<(), OtherToolchain> {
        let found = self.matching(self.compiler(toolchain, "c"));
        let versions: Vec<_> = found.map(External::version).collect();
        spec.allows_one_of(toolchain, &versions)
    }

    fn matching(&self, compiler: Compiler) -> impl Iterator<Item = &External> {
        let externals = self.externals.get(compiler.package()).into_iter().flatten();
        externals.filter(move |it| has_version(compiler, it.version()))
    }
}

/// Whether a version of the compiler's package is one that it allows.
pub fn has_version(compiler: Compiler, version: &str) -> bool {
    compiler.versions().is_none_or(|it| is_in(version, it))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn oneapi_compiles_fortran_only_where_it_has_ifx() {
        let intel = "intel-oneapi-compilers";
        for (compilers, expected) in [
            (json!({"c": "icx"}), "gcc"),
            (json!({"fortran": "ifx"}), intel),
        ] {
            let mut external = External::default();
            (external.extra_attributes).insert("compilers".into(), compilers);
            let tools = Tools::from(Externals::from([(intel.to_owned(), vec![external])]));
            let fortran = |toolchain| tools.compiler(Toolchain::named(toolchain), "fortran").0;
            assert_eq!([fortran("oneapi"), fortran("clang")], [expected, "gcc"]);
        }
    }
}

//! The inspection: `survey` finds what a prefix holds and what happens when it is used, the pure
//! functions here judge that, and `phase` decides which prefixes to look at.

mod blame;
mod compiler;
mod files;
pub mod gpu;
mod libraries;
mod metadata;
mod modules;
pub mod phase;
mod programs;
pub mod survey;
#[cfg(test)]
mod tests;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Check;
use crate::diagnosis::{Category, Missing};
use crate::files::Versioned;
use crate::runner::Toolchain;

/// What `survey.py` reports about one prefix.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Survey {
    #[serde(flatten)]
    files: files::Files,
    #[serde(flatten)]
    marks: compiler::Marks,
    libraries: Vec<libraries::Library>,
    /// The externals in a prefix such as `/usr` whose libraries cannot be told from the image's.
    silent_externals: Vec<String>,
    /// What `spack load` raises.
    load_error: Option<String>,
    /// It was built from an archive with a checksum, which has a version of its own.
    is_release: bool,
    /// Whether programs could be kept from the host. Otherwise none was started.
    is_confined: bool,
    programs: Vec<programs::Program>,
    modules: Vec<modules::Module>,
    /// The languages whose modules it has, but which `spack load` does not make importable.
    out_of_reach: Vec<modules::Language>,
    python: Option<metadata::Python>,
}

impl Versioned for Survey {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Survey {
    /// The checks that had something to look at.
    pub fn checks(&self, promise: &Promise) -> impl Iterator<Item = Check> {
        let has_metadata = self.python.as_ref().is_some_and(|it| !it.own.is_empty());
        let checks = [
            (Check::Files, true),
            (Check::Libraries, !self.libraries.is_empty()),
            (Check::Compiler, self.marks.was_linked_here(promise)),
            (Check::Programs, self.programs_started() > 0),
            (Check::Modules, !self.modules.is_empty()),
            (Check::Metadata, has_metadata),
        ];
        (checks.into_iter()).filter_map(|(check, has_run)| has_run.then_some(check))
    }

    /// Whether it has no program, and nothing to compile or link against.
    fn has_only_modules(&self) -> bool {
        self.programs.is_empty()
            && self.files.public_libraries == 0
            && self.files.headers.is_empty()
    }

    fn programs_started(&self) -> usize {
        self.programs.iter().filter(|it| it.was_started()).count()
    }

    /// What was looked at, such as `files: 3, libraries: 4, programs started: 1`.
    pub fn summary(&self) -> String {
        let mut names: Vec<_> = self.libraries.iter().map(|it| &it.name).collect();
        names.sort();
        names.dedup();
        let counts = [
            ("files", self.files.files),
            ("libraries", names.len()),
            ("programs started", self.programs_started()),
            (
                "modules loaded",
                self.modules.iter().filter(|it| it.has_loaded()).count(),
            ),
        ];
        let counts = counts
            .iter()
            .filter(|(what, count)| *count > 0 || *what == "files");
        let counts: Vec<_> = counts.map(|(what, n)| format!("{what}: {n}")).collect();
        counts.join(", ")
    }
}

/// What a node's recipe and its place in the graph promise.
pub struct Promise<'a> {
    pub toolchain: Toolchain,
    /// The version of its C or C++ compiler, if the toolchain asks for a particular one.
    pub compiler_version: Option<&'a str>,
    pub name: &'a str,
    pub version: &'a str,
    pub languages: Vec<&'a str>,
    pub build_system: &'a str,
    /// It has no source, and gathers other packages.
    pub is_bundle: bool,
    /// It may not come from a binary cache.
    pub needs_source_build: bool,
    /// The name and version of all that it needs at run time, however indirectly.
    pub run_time: Vec<(&'a str, &'a str)>,
    /// It is for GPUs, and the jobs were given none.
    pub lacks_gpu: bool,
    pub unresolved_libraries: &'a [String],
    pub store: &'a Path,
}

/// One thing that is wrong with a prefix.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub cause: String,
    pub category: Category,
    pub missing: Option<Missing>,
    pub hint: Option<&'static str>,
    pub extent: Extent,
}

/// How much of a package an objection makes unusable.
#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    Whole,
    /// A program, a library or a module, by the name that a log would use for it.
    Part(String),
    /// It may work, but is not what the recipe says.
    Promise,
}

impl From<String> for Objection {
    fn from(cause: String) -> Self {
        Self {
            cause,
            category: Category::Install,
            missing: None,
            hint: None,
            extent: Extent::Promise,
        }
    }
}

/// A module of `python`, `perl` or `r`, by the name that a failed build would give it.
fn missing_module(language: &str, name: &str) -> Missing {
    match language {
        "perl" => Missing::PerlModule(name.replace('/', "::")),
        "r" => Missing::RPackage(name.into()),
        _ => Missing::PythonModule(name.split('.').next().unwrap_or(name).into()),
    }
}

impl Objection {
    fn to_whole(cause: impl Into<String>) -> Self {
        Self {
            extent: Extent::Whole,
            ..cause.into().into()
        }
    }

    fn to_part(path: &str, cause: String) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        Self {
            extent: Extent::Part(name.to_owned()),
            ..cause.into()
        }
    }

    fn hinted(self, hint: &'static str) -> Self {
        let hint = Some(hint);
        Self { hint, ..self }
    }

    /// Marks it as one that a run-time dependency would mend.
    fn undeclared(self, missing: Option<Missing>) -> Self {
        Self {
            category: Category::MissingDependency,
            missing,
            ..self.hinted(r#"declare what provides it, with `type=("build", "run")`"#)
        }
    }
}

/// All that is wrong with a prefix, the most basic first.
#[derive(Debug, Default)]
pub struct Findings {
    pub objections: Vec<Objection>,
    pub warnings: Vec<String>,
}

pub fn judge(survey: &Survey, promise: &Promise) -> Findings {
    let mut findings = Findings::default();
    files::judge(survey, promise, &mut findings);
    if let Some(error) = &survey.load_error {
        let objection = Objection::to_whole(format!("`spack load` fails: {error}"));
        (findings.objections).push(objection.hinted("correct `setup_run_environment`"));
        return findings;
    }
    libraries::judge(survey, promise, &mut findings);
    match compiler::judge(&survey.marks, promise) {
        Ok(warning) => findings.warnings.extend(warning),
        Err(objection) => findings.objections.push(objection),
    }
    if let Some(python) = &survey.python {
        python.judge(promise, survey.is_release, &mut findings);
    }
    modules::judge(survey, &mut findings);
    programs::judge(survey, promise, &mut findings);
    findings
}

//! Whether the loader finds each library that the binaries need, and finds it in a dependency.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Findings, Objection, Promise, Survey};
use crate::diagnosis::{Category, Missing};

const SYSTEM_LIBRARIES: &str = include_str!("system-libraries.txt");
const DRIVER_LIBRARIES: &str = include_str!("driver-libraries.txt");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Library {
    pub name: String,
    path: Option<PathBuf>,
    /// One of the binaries that need it.
    needed_by: String,
    /// That binary is a program in `bin` or `sbin`.
    by_command: bool,
    /// That binary is directly in `lib` or `lib64`, where others link to it.
    by_public: bool,
    /// It is not found, but whatever loads that binary brings it along.
    is_supplied: bool,
    /// The declared external that it belongs to.
    #[serde(default)]
    external: Option<String>,
}

impl Library {
    /// Whether it need not be there when the package is verified.
    pub(super) fn may_be_absent(&self, survey: &Survey, promise: &Promise) -> bool {
        // Spack lets `*` stand for every library, which suits only a vendor's binaries.
        let is_exacting = self.by_command && survey.marks.was_linked_here(promise);
        let names_something = |pattern: &str| !matches(pattern, "lib.so.1");
        let mut patterns = (promise.unresolved_libraries.iter())
            .filter(|pattern| !is_exacting || names_something(pattern));
        is_driver(&self.name) || patterns.any(|it| matches(it, &self.name))
    }

    pub(super) fn is_absent(&self) -> bool {
        self.path.is_none()
    }
}

pub(super) fn judge(survey: &Survey, promise: &Promise, findings: &mut Findings) {
    let libraries = survey.libraries.iter();
    for library in libraries.filter(|it| !it.may_be_absent(survey, promise)) {
        let Library {
            name, needed_by, ..
        } = library;
        if library.is_supplied {
            let warning =
                || format!("{needed_by} finds {name} only when the package's own programs load it");
            findings.warnings.extend(library.by_public.then(warning));
            continue;
        }
        let Some(path) = &library.path else {
            let cause = format!("{needed_by} needs {name}, which cannot be found");
            let hint = "install that library, and give whatever needs it an RPATH to its directory";
            (findings.objections).push(Objection::to_part(needed_by, cause).hinted(hint));
            continue;
        };
        let is_declared = path.starts_with(promise.store) || library.external.is_some();
        if is_declared || is_listed(SYSTEM_LIBRARIES, name) {
            continue;
        }
        let cause = format!("{needed_by} links to the system's {name}");
        if survey.silent_externals.is_empty() {
            let stem = name.split(".so").next().unwrap_or(name);
            findings.objections.push(Objection {
                category: Category::MissingDependency,
                missing: Some(Missing::Library(stem.trim_start_matches("lib").into())),
                hint: Some("depend on the package that provides it, or turn off what uses it"),
                ..format!("{cause}, which the recipe does not declare").into()
            });
        } else {
            let externals = survey.silent_externals.join(" or ");
            let warning = format!("{cause}, which may belong to the external {externals}");
            findings.warnings.push(warning);
        }
    }
}

pub(super) fn is_driver(name: &str) -> bool {
    is_listed(DRIVER_LIBRARIES, name)
}

fn is_listed(list: &str, name: &str) -> bool {
    let mut patterns = list.lines().filter(|line| !line.starts_with('#'));
    patterns.any(|pattern| matches(pattern, name))
}

/// Whether a name fits a pattern. `*` stands for any text, as in a recipe's `unresolved_libraries`.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == name;
    };
    name.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|rest| matches(tail, rest)))
    })
}

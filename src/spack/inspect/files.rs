//! Whether a prefix is whole, and holds something to use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metadata::Python;
use super::{Findings, Objection, Promise, Survey};

/// The build systems that make code, whether or not a recipe declares a language.
const OF_CODE: [&str; 6] = [
    "autotools",
    "cmake",
    "makefile",
    "meson",
    "perl",
    "python_pip",
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[expect(clippy::struct_field_names, reason = "they are the survey's keys")]
pub struct Files {
    built_here: bool,
    pub files: usize,
    files_with_content: usize,
    /// Those that are neither documents nor an installer's records.
    working_files: usize,
    /// Licences, change logs and the like.
    notices: usize,
    pub headers: Vec<String>,
    /// How many are directly in `lib` or `lib64`.
    pub public_libraries: usize,
    damaged: Vec<String>,
    dead_links: Vec<Link>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Link {
    path: String,
    target: String,
}

pub(super) fn judge(survey: &Survey, promise: &Promise, findings: &mut Findings) {
    let files = &survey.files;
    if !files.built_here && promise.needs_source_build {
        let cause = "the prefix has no record of a build from source";
        findings.objections.push(Objection::to_whole(cause));
    }
    for Link { path, target } in &files.dead_links {
        let cause = format!("{path} is a link to {target}, which is not installed");
        findings.objections.push(Objection::to_part(path, cause));
    }
    let gathers =
        promise.languages.is_empty() && survey.python.as_ref().is_some_and(Python::is_bundle);
    match emptiness(survey, promise) {
        Some(_) if gathers => {
            let warning = "it installs no module of its own, and only requires others";
            findings.warnings.push(warning.into());
        }
        cause => findings.objections.extend(cause.map(Objection::to_whole)),
    }
    // Spack rewrites the paths in what it takes from a binary cache.
    if let (Some(file), true) = (files.damaged.first(), files.built_here) {
        let cause = format!("{file} is missing, or differs from Spack's manifest");
        findings.objections.push(Objection::to_part(file, cause));
    }
    if files.public_libraries > 0
        && files.headers.is_empty()
        && survey.programs.is_empty()
        && survey.modules.is_empty()
        && !promise.languages.contains(&"fortran")
    {
        let warning = "it installs libraries and no headers, so nothing can be compiled against it";
        findings.warnings.push(warning.into());
    }
}

/// Why the prefix holds nothing to use, if that is so.
fn emptiness(survey: &Survey, promise: &Promise) -> Option<&'static str> {
    let files = &survey.files;
    let is_manual =
        (promise.name.split('-')).any(|it| ["doc", "docs", "man", "manpages"].contains(&it));
    let is_code = !promise.languages.is_empty()
        || OF_CODE.contains(&promise.build_system)
        || promise.run_time.iter().any(|(name, _)| *name == "r");
    match (files.files, files.files_with_content, files.working_files) {
        _ if promise.is_bundle => None,
        (0, ..) => Some("nothing was installed"),
        (_, 0, _) => Some("only empty files were installed"),
        (_, filled, 0) if (is_code && !is_manual) || filled == files.notices => {
            Some("only licences, documents and metadata were installed")
        }
        _ => None,
    }
}

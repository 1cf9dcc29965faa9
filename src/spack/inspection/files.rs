//! Whether a prefix is whole, and holds something to use.

use serde::{Deserialize, Serialize};

use super::{Findings, Objection, Promise, Survey};

/// The build systems whose packages are there to be imported.
const OF_MODULES: [&str; 2] = ["python_pip", "perl"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::struct_field_names, reason = "they are the survey's keys")]
pub struct Files {
    built_here: bool,
    pub files: usize,
    files_with_content: usize,
    /// Those that are neither documents nor an installer's records.
    working_files: usize,
    pub headers: Vec<String>,
    /// How many are directly in `lib` or `lib64`.
    pub public_libraries: usize,
    damaged: Vec<String>,
    dead_links: Vec<Link>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    (findings.objections).extend(hollowness(survey, promise).map(Objection::to_whole));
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

fn hollowness(survey: &Survey, promise: &Promise) -> Option<&'static str> {
    let files = &survey.files;
    let is_code = !promise.languages.is_empty()
        || OF_MODULES.contains(&promise.build_system)
        || promise.run_time.iter().any(|(name, _)| *name == "r");
    // Python has bundles of its own, whose metadata is all that there is.
    let mut distributions = survey.python.iter().flat_map(|python| &python.own);
    let is_meta = promise.languages.is_empty() && distributions.any(|it| !it.requires.is_empty());
    match (files.files, files.files_with_content, files.working_files) {
        _ if promise.is_bundle || is_meta => None,
        (0, ..) => Some("nothing was installed"),
        (_, 0, _) => Some("only empty files were installed"),
        (.., 0) if is_code => Some("only licences, documents and metadata were installed"),
        _ => None,
    }
}

//! Whether a failure is the fault of a dependency that was installed badly.

use super::{Extent, Findings, Objection, Promise, Survey};
use crate::diagnosis::{Category, Diagnosis, Missing};
use crate::spack::recipe::catalog;

/// Whether a dependency's install could explain a build that failed in this way.
pub fn is_possible(category: Category) -> bool {
    use Category::{
        Compile, Configuration, Install, Link, MissingDependency, RecipeException, Test, Unknown,
    };
    matches!(
        category,
        MissingDependency
            | Configuration
            | Compile
            | Link
            | Test
            | Install
            | RecipeException
            | Unknown
    )
}

/// The objection that makes all of a dependency unusable.
pub fn fatal(findings: &Findings) -> Option<&Objection> {
    (findings.objections.iter()).find(|it| it.extent == Extent::Whole)
}

/// The objection to a part of a dependency that a failure names.
pub fn named<'a>(findings: &'a Findings, failure: &str) -> Option<&'a Objection> {
    let is_apart = |it: char| !it.is_alphanumeric() && !"._+-".contains(it);
    let is_named = |name: &str| failure.split(is_apart).any(|word| word == name);
    let is_it = |it: &&Objection| matches!(&it.extent, Extent::Part(name) if is_named(name));
    findings.objections.iter().find(is_it)
}

/// What a link dependency should have installed, if the failure is for lack of that.
pub fn omission(survey: &Survey, promise: &Promise, failure: &Diagnosis) -> Option<Objection> {
    let (headers, libraries) = (&survey.files.headers, survey.files.public_libraries);
    let (name, missing) = (promise.name, failure.missing.as_ref()?);
    let is_it = |it: &catalog::Dependency| catalog::equivalents(&it.name).contains(&name);
    let listed = catalog::listed(missing).map(|providers| providers.iter().any(is_it));
    let is_provider = listed.unwrap_or_else(|| catalog::guesses(missing).iter().any(is_it));
    let lack = match missing {
        Missing::Header(header)
            if listed == Some(true)
                && !headers.iter().any(|it| it.ends_with(header))
                && !header.contains('/') =>
        {
            format!("no {header}")
        }
        Missing::Library(_) if is_provider && libraries == 0 => "no library".into(),
        Missing::Header(_) | Missing::Library(_) | Missing::CmakePackage(_)
            if is_provider && headers.is_empty() =>
        {
            "no headers".into()
        }
        // A header seldom has its package's name. Only a Fortran library has a use without any.
        Missing::Header(_)
            if listed.is_none()
                && headers.is_empty()
                && libraries > 0
                && survey.programs.is_empty()
                && survey.modules.is_empty()
                && !promise.languages.contains(&"fortran") =>
        {
            "no headers".into()
        }
        _ => return None,
    };
    let cause = format!(
        "{name} installed {lack}, so its dependent fails: {}",
        failure.cause
    );
    Some(cause.into())
}

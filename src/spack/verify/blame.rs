//! Keeps a recipe from the blame for what an untested Spack does differently.

use crate::diagnosis::Category;
use crate::spack::phase::Halt;
use crate::spack::{Error, Phase, Project, release};

/// Turns a failure into an error if the Spack is untested, and nothing points at any package.
pub fn spack_or_recipe(halt: Halt, project: &Project) -> Halt {
    match (halt, project.untested_release()) {
        (Halt::Fault(error), _) => Halt::Fault(naming_spack(error, project)),
        (Halt::Failed(failure), Some(untested))
            if failure.phase <= Phase::Build
                && failure.diagnosis.category == Category::Unknown
                && failure.diagnosis.package.is_none()
                && failure.diagnosis.line.is_some() =>
        {
            tracing::debug!(%untested, "no pattern knows the failure, and no package had begun");
            release::Error::misfit(&untested.version, &failure.diagnosis.cause).into()
        }
        (halt, _) => halt,
    }
}

/// Adds Spack's version to an error that it may explain.
pub fn naming_spack(error: Error, project: &Project) -> Error {
    match (error, &project.release, project.untested_release()) {
        (Error::Unusable { output, .. }, Some(release), _) => Error::Unusable {
            spack: format!("Spack {release}"),
            output,
        },
        (error @ Error::Report { .. }, _, Some(untested)) => {
            release::Error::misfit(&untested.version, &error.to_string()).into()
        }
        (error, ..) => error,
    }
}

//! A Python, R or Perl package that has no recipe yet: where its releases are published.

use std::env;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::listing::{Reach, Scheme, Script, describe, loopback_hint};
use super::versions::History;
use crate::diagnosis::Missing;
use crate::spack::install::fetch::shown;
use crate::spack::install::origins::source::{Answer, Kind};
use crate::spack::recipe::catalog;
use crate::spack::recipe::request;
use crate::spack::recipe::survey::Bounds;
use crate::spack::{Builder, Error, Result, WorkDir};

const FIND: Script = Script {
    name: "find",
    report: "found.json",
};
const BRING_IT: &str = "name its archive with --archive";

#[derive(Serialize, JsonSchema)]
pub struct FindRequest<'a> {
    scheme: Scheme,
    name: &'a str,
    /// The archive of a package that needs it, whose server may have it too.
    near: Option<&'a str>,
    /// The Python index that the user has chosen.
    index: Option<String>,
    reach: Reach,
}

#[derive(Deserialize, JsonSchema)]
pub struct Publications {
    /// Of one version's, the one that Spack is surest to unpack comes first.
    files: Vec<Published>,
    gap: Option<Answer>,
}

/// A release's source archive.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct Published {
    pub version: String,
    pub url: String,
    /// Its checksum, if the index states one.
    pub sha256: Option<String>,
}

/// The newest release that has `wanted` within `versions`. `near` is the URL of an archive that
/// needs it.
///
/// [`Error::NoSuchRelease`] says that there is none, and [`Error::Unobtainable`] that an index did
/// not answer.
pub async fn find(
    builder: &Builder,
    work: &WorkDir,
    wanted: &Missing,
    versions: &Bounds,
    near: Option<&str>,
) -> Result<Published> {
    let what = format!("the {}", catalog::describe(wanted));
    let none = |problem: String| Error::NoSuchRelease {
        problem: shown(&problem),
        hint: BRING_IT.into(),
    };
    let (scheme, name) = match wanted {
        Missing::PythonModule(name) => (Scheme::Python, name),
        Missing::RPackage(name) => (Scheme::R, name),
        Missing::PerlModule(name) => (Scheme::Perl, name),
        _ => return Err(none(format!("no index has {what}"))),
    };
    let request = FindRequest {
        scheme,
        name,
        near: near.filter(|it| it.starts_with("http") && request::homepage(it).is_none()),
        index: chosen_index(),
        reach: Reach::of(builder),
    };
    let activity = builder.progress.start(format!("find {what}"));
    let found: Result<Publications> = FIND.run(builder, work, "find a package", &request).await;
    let published = found.and_then(|found| match &found.gap {
        None => newest(found.files, scheme, versions)
            .ok_or_else(|| none(format!("{what} has no release in {versions}"))),
        Some(gap) if gap.kind == Kind::Missing => {
            Err(none(format!("no index has {what}: {}", describe(gap))))
        }
        Some(gap) => Err(Error::Unobtainable {
            problem: shown(&format!("{what} cannot be looked up: {}", describe(gap))),
            hint: format!(
                "{}; or {BRING_IT}",
                loopback_hint(builder, gap).unwrap_or("check the network")
            ),
        }),
    });
    let url = published.as_ref().map(|it| shown(&it.url));
    activity.finish(published.is_ok(), url.unwrap_or_default());
    published
}

/// pip's index, without the password that a recipe must not have.
fn chosen_index() -> Option<String> {
    let mut index = Url::parse(&env::var("PIP_INDEX_URL").ok()?).ok()?;
    // Only a URL with no host refuses, and that has neither.
    let _ = (index.set_username(""), index.set_password(None));
    Some(index.into())
}

fn newest(files: Vec<Published>, scheme: Scheme, versions: &Bounds) -> Option<Published> {
    let listed: Vec<_> = files.iter().map(|it| it.version.clone()).collect();
    let mut releases = History::of(&[], scheme).newer(&listed).into_iter();
    let version = match scheme {
        // What is asked for is a module's version, which need not be its distribution's.
        Scheme::Perl => releases.next().or(listed.into_iter().next()),
        _ => releases.find(|it| versions.allows(it)),
    }?;
    files.into_iter().find(|it| it.version == version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_final_release_within_the_bounds_is_taken() {
        let newest = |scheme, listed: &str, bounds| {
            let file = |version: &str| Published {
                version: version.into(),
                url: String::new(),
                sha256: None,
            };
            let files = listed.split(' ').map(file).collect();
            newest(files, scheme, &Bounds::parse(bounds)).map(|it| it.version)
        };
        for (scheme, listed, bounds, expected) in [
            (Scheme::Python, "1.9 1.10 2.0rc1 2.0.dev1", "", Some("1.10")),
            (Scheme::Python, "1.9 1.10 2.0", "<1.10", Some("1.9")),
            (Scheme::Python, "1.9", ">=2", None),
            (Scheme::R, "1.1-9 1.1-10", ">=1.0", Some("1.1-10")),
            (Scheme::Perl, "1.42 1.5", ">=6", Some("1.5")),
            (Scheme::Perl, "20240102", "", Some("20240102")),
        ] {
            assert_eq!(newest(scheme, listed, bounds).as_deref(), expected);
        }
    }
}

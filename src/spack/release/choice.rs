//! From `runner.spack_ref` to a checkout. Users name a version, where git knows tags and branches.

use std::path::Path;

use super::{Release, numbers, refuse_unless_supported};
use crate::context::Context;
use crate::files::{self, Cache};
use crate::git::upstream::{Checkout, Upstream};
use crate::spack::Result;

/// The `1.1` of `v1.1`, if all of `reference` is a version of two or three numbers.
fn version_in(reference: &str) -> Option<&str> {
    let version = reference.strip_prefix(['v', 'V']).unwrap_or(reference);
    let parts = version.split('.').count();
    (matches!(parts, 2 | 3) && numbers(version).len() == parts).then_some(version)
}

/// Upstream's name for what the user asked for: a release's tag, or the branch of a series.
pub(super) fn upstream_name(asked: &str) -> String {
    match version_in(asked) {
        Some(series) if numbers(series).len() == 2 => format!("releases/v{series}"),
        Some(version) => format!("v{version}"),
        None if asked == "latest" => "releases/latest".into(),
        None => asked.into(),
    }
}

/// The Spack at `top`, if it is the version that was asked for, or of that series.
fn fitting(top: &Path, asked: &str) -> Option<Release> {
    let (version, release) = (version_in(asked)?, Release::at(top)?);
    let is_of_series =
        numbers(version).len() == 2 && numbers(&release.version).starts_with(&numbers(version));
    (is_of_series || release.version == version).then_some(release)
}

/// Where a version comes from.
enum Source {
    /// A checkout that states this version, whatever git calls it.
    Fitting(Checkout),
    Reference(String),
}

fn source(cache: &Cache, asked: &str) -> Source {
    let name = upstream_name(asked);
    let names = [asked, &name].into_iter();
    if let Some(known) = { names }.find(|it| Upstream::Spack.is_at_hand(cache, Some(it))) {
        return Source::Reference(known.into());
    }
    let ranked = (Upstream::Spack.all_cached(cache).into_iter()).filter_map(|checkout| {
        let version = fitting(&checkout.path, asked)?.version;
        let is_released = version_in(&version).is_some();
        // What develop was before a release stands in only where the release cannot be had.
        (is_released || files::offline()).then(|| ((is_released, numbers(&version)), checkout))
    });
    match ranked.max_by(|a, b| a.0.cmp(&b.0)) {
        Some((_, newest)) => Source::Fitting(newest),
        None => Source::Reference(name),
    }
}

/// What [`obtain`] would have to fetch, if the user has no checkout of their own.
pub fn missing(cache: &Cache, asked: Option<&str>) -> Option<String> {
    let spack = Upstream::Spack;
    match asked.map(|asked| source(cache, asked)) {
        None => (!spack.is_at_hand(cache, None)).then(|| spack.pin().to_owned()),
        // It is refused, and so never fetched.
        Some(_) if asked.is_some_and(|it| refuse_early(it).is_err()) => None,
        Some(Source::Fitting(_)) => None,
        Some(Source::Reference(name)) => (!spack.is_at_hand(cache, Some(&name))).then_some(name),
    }
}

/// Fails if the name alone shows an unsupported Spack.
fn refuse_early(asked: &str) -> Result<()> {
    let version = version_in(asked.strip_prefix("releases/").unwrap_or(asked));
    Ok(version.map_or(Ok(()), refuse_unless_supported)?)
}

/// Finds or clones the Spack that was `asked` for. The user's `own` must be that one.
pub async fn obtain(
    own: Option<&Path>,
    asked: Option<&str>,
    context: &Context,
) -> Result<Checkout> {
    let (cache, progress, cancel) = (&context.cache, &context.progress, &context.cancel);
    asked.map_or(Ok(()), refuse_early)?;
    let reference = match (own, asked) {
        (_, None) => None,
        (Some(own), Some(asked)) if fitting(own, asked).is_some() => None,
        (Some(_), Some(asked)) => Some(asked.to_owned()),
        (None, Some(asked)) => match source(cache, asked) {
            Source::Fitting(checkout) => {
                tracing::debug!(asked, ?checkout, "a cached Spack states that version");
                return Ok(checkout);
            }
            Source::Reference(name) => Some(name),
        },
    };
    tracing::debug!(asked, reference, "chose a Spack");
    let found = Upstream::Spack.obtain(cache, own, reference.as_deref(), progress, cancel);
    Ok(found.await?)
}

//! Adds a release to a recipe as a maintainer would, with no model and without running any of it.

mod address;
mod call;
mod diff;
mod hunks;
mod identity;
mod leftovers;
mod line;
pub(super) mod needs;
mod patches;
mod revision;
#[cfg(test)]
mod tests;
mod when;

use std::collections::BTreeMap;
use std::path::Path;

pub use needs::demand::{Demand, Failed};
pub use patches::name as patch_name;
pub use revision::{Change, Fate, Kind, Patch, Prerequisite, Revision};
pub use when::Span;

use super::catalog::Catalog;
use super::survey::Tree;
use super::{Recipe, Value};
use crate::files::Digest;
use crate::spack::spec::Version;
use crate::text;

pub struct Subject<'a> {
    pub package: &'a str,
    /// The recipe's text, and its directory, which holds its patches.
    pub recipe: &'a str,
    pub dir: &'a Path,
    pub release: Release<'a>,
    /// The unpacked source of [`previous`], if it could be had.
    pub previous_tree: Option<&'a Tree>,
    /// Those of [`url_patches`] that could be had, by their `sha256`.
    pub fetched_patches: &'a BTreeMap<String, Vec<u8>>,
    pub catalog: &'a Catalog<'a>,
}

/// The release that is to be added.
pub struct Release<'a> {
    pub version: &'a str,
    pub pin: Pin<'a>,
    pub tree: &'a Tree,
}

/// What fixes a release's content.
pub enum Pin<'a> {
    Archive(Archive<'a>),
    Commit {
        tag: Option<&'a str>,
        commit: &'a str,
    },
}

#[derive(Clone, Copy)]
pub struct Archive<'a> {
    pub checksum: Digest,
    /// The URL that Spack derives for the version from the recipe as it is, if it can.
    pub derived_url: Option<&'a str>,
    /// Where it was found. `None` for a file that the user gave.
    pub url: Option<&'a str>,
    /// The name of the file, which for `--archive` is whatever the user called it.
    pub file_name: &'a str,
    /// The one directory that it unpacks to, if there is one.
    pub top_directory: Option<&'a str>,
}

/// Why the release cannot be added.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The archive is not that version of that package. No planner should go on.
    #[error("{0}")]
    WrongArchive(String),
    /// The recipe has the version already.
    #[error("{0}")]
    Declared(String),
    /// The rules cannot write the line. An agent may.
    #[error("{0}")]
    Beyond(String),
}

/// The recipe's new text, and what was done to it.
pub fn revise(subject: &Subject) -> Result<(String, Revision), Refusal> {
    let (package, name) = (subject.package, subject.release.version);
    let recipe = Recipe::parse(subject.recipe);
    let version = new_version(&recipe, subject)?;
    let mut revision = Revision {
        package: package.to_owned(),
        version: name.to_owned(),
        previous: previous(&recipe, name),
        changes: Vec::new(),
        patches: Vec::new(),
        open_points: identity::check(&recipe, subject)?,
        prerequisites: Vec::new(),
    };
    let text = line::add(&recipe, subject, &version, &mut revision)?;
    let text = patches::bound(text, subject, &mut revision);
    let release = |version, tree| needs::Release { version, tree };
    let old = revision.previous.as_deref().zip(subject.previous_tree);
    let needs = needs::revise(&needs::Subject {
        package,
        text: &text,
        new: release(name, subject.release.tree),
        old: old.map(|(version, tree)| release(version, tree)),
        catalog: subject.catalog,
    });
    let text = needs.text;
    revision.changes.extend(needs.changes);
    revision.open_points.extend(needs.open_points);
    revision.prerequisites = needs.prerequisites;
    let leftovers = leftovers::find(&recipe, &Recipe::parse(&text), &revision);
    revision.open_points.extend(leftovers);
    for point in &mut revision.open_points {
        *point = text::plain(point);
    }
    Ok((text, revision))
}

/// The release's version, if the recipe can take it.
fn new_version(recipe: &Recipe, subject: &Subject) -> Result<Version, Refusal> {
    let (package, name) = (subject.package, subject.release.version);
    if let Some(line) = recipe.syntax_error {
        return Err(Refusal::Beyond(format!(
            "the recipe of {package} has a syntax error on line {line}"
        )));
    }
    let is_plain = !name.is_empty() && !name.contains(|c: char| c == '=' || c.is_whitespace());
    let Some(version) = Version::parse(name).filter(|it| is_plain && !it.is_branch()) else {
        let name = text::one_line(name, 80);
        return Err(Refusal::WrongArchive(format!(
            "`{name}` cannot be the version of a release"
        )));
    };
    let mut declared = recipe.declared("version").into_iter();
    match declared.find(|it| Version::parse(it).as_ref() == Some(&version)) {
        Some(same) => Err(Refusal::Declared(format!(
            "{package} has version {same} already"
        ))),
        None => Ok(version),
    }
}

/// The version that a new one follows: the newest release below it that the recipe declares, be
/// it deprecated or not. A branch is no release.
pub fn previous(recipe: &Recipe, version: &str) -> Option<String> {
    let releases = line::releases(recipe);
    Some(
        line::below(&releases, &Version::parse(version)?)?
            .name
            .into(),
    )
}

/// The URL and the `sha256` of each patch that would be downloaded for `version`, unless it is
/// compressed.
pub fn url_patches(recipe: &Recipe, version: &str) -> Vec<(String, String)> {
    let patches = recipe.named("patch").filter(|it| it.may_hold_for(version));
    let plain = patches.filter(|it| !it.call.keywords.contains_key("archive_sha256"));
    let found = plain.filter_map(|it| {
        let url = it.call.argument(0, "url_or_filename")?.text()?;
        let sum = it.call.keywords.get("sha256").and_then(Value::text)?;
        url.contains("://")
            .then(|| (url.to_owned(), sum.to_owned()))
    });
    found.collect()
}

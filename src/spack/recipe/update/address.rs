//! Whether a new version's line needs a `url=` of its own, and which.
//!
//! A renamed archive is followed on the line alone. A `url_for_version` or another `pypi` would
//! change the package's hash, and so rebuild every older version.

use std::sync::LazyLock;

use regex::Regex;

use super::Archive;
use crate::spack::recipe::request::{ending, file_name};
use crate::spack::recipe::{Directive, Recipe, Value};
use crate::spack::spec::naming;
use crate::text::built_in;

/// A file on a Python package index: by its project's name, or by its own digest.
static ON_INDEX: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"^(\w+://[^/]+/packages)/(?:[\w.]+/\w/([^/]+)|\w\w/\w\w/\w{40,})/[^/]+$")
});

/// Endings that stand for one format.
const SYNONYMS: [(&str, &str); 4] = [
    (".tgz", ".tar.gz"),
    (".tbz2", ".tar.bz2"),
    (".tbz", ".tar.bz2"),
    (".txz", ".tar.xz"),
];

#[derive(Debug)]
pub struct Address {
    pub url: String,
    /// Whether the line has to say it.
    pub is_written: bool,
    /// The file name that the recipe would have asked for, if that is another.
    pub renamed_from: Option<String>,
}

/// Where the archive is. `model` is the neighbour's line. `None` if nothing tells.
pub fn address(
    recipe: &Recipe,
    package: &str,
    model: Option<&Directive>,
    version: &str,
    archive: &Archive,
) -> Option<Address> {
    let own = model.and_then(|it| Some((it.call.keywords.get("url")?.text()?, it.version()?)));
    let continued = own.and_then(|(url, old)| continued(url, old, version));
    let derived = archive.derived_url;
    let url = if let Some(found) = archive.url {
        on_index(found, file_name(found))
            .filter(|_| derived.is_some_and(|it| file_name(it) == file_name(found)))
            .and(derived)
            .unwrap_or(found)
            .to_owned()
    } else {
        let is_given = |url: &&str| file_name(url) == archive.file_name;
        let likely = (continued.as_deref().filter(is_given))
            .or(derived.filter(is_given))
            .or(continued.as_deref())
            .or(derived)?;
        renamed(likely, package, archive).unwrap_or_else(|| likely.to_owned())
    };
    let has_other_name = |it: &&str| file_name(it) != file_name(&url);
    // These stand for several URLs, of which Spack tries each.
    let has_mirrors = (recipe.attributes.iter())
        .any(|it| matches!(it.name.as_str(), "cran" | "urls") || it.name.ends_with("_mirror_path"));
    let is_derived = derived.is_some_and(|it| it == url || has_mirrors && !has_other_name(&it));
    let expected = continued.as_deref().or(derived);
    Some(Address {
        is_written: !is_derived || own.is_some() && !has_url_of_its_own(recipe),
        renamed_from: (expected.filter(has_other_name).filter(|_| !is_derived))
            .map(|it| file_name(it).to_owned()),
        url,
    })
}

/// Whether the class says where its versions are. Otherwise Spack derives a version's URL from the
/// nearest line that has one.
pub fn has_url_of_its_own(recipe: &Recipe) -> bool {
    let is_url = |name: &str| {
        matches!(name, "url" | "urls" | "pypi" | "cran") || name.ends_with("_mirror_path")
    };
    let mut attributes = recipe.attributes.iter();
    attributes.any(|it| is_url(&it.name) && it.value != Value::Code("None".into()))
        || recipe.defines("url_for_version")
}

/// The URL of version `old`, for version `new`. `None` if it does not spell the version.
fn continued(url: &str, old: &str, new: &str) -> Option<String> {
    // A directory is often named for the series, as in `1.2/foo-1.2.3.tar.gz`.
    let series = |version: &str| version.split('.').take(2).collect::<Vec<_>>().join(".");
    let (scheme, rest) = url.split_once("://")?;
    let (host, path) = rest.split_once('/')?;
    let path = [".", "_", "-", ""].into_iter().find_map(|separator| {
        let [from, to] = [old, new].map(|it| it.replace('.', separator));
        let piece = |piece: &str| match piece.strip_suffix(&series(old)) {
            Some(start @ ("" | "v")) if !piece.contains(&from) => start.to_owned() + &series(new),
            _ => replace_number(piece, &from, &to),
        };
        let changed = path.split('/').map(piece).collect::<Vec<_>>().join("/");
        (changed != path && path.contains(&from)).then_some(changed)
    })?;
    let url = format!("{scheme}://{host}/{path}");
    Some(on_index(&url, file_name(&url)).unwrap_or(url))
}

/// Replaces `from` where it is no part of a longer number.
pub fn replace_number(text: &str, from: &str, to: &str) -> String {
    let mut result = text.to_owned();
    for (at, _) in text.rmatch_indices(from) {
        let is_digit = |c: char| c.is_ascii_digit();
        if !text[..at].ends_with(is_digit) && !text[at + from.len()..].starts_with(is_digit) {
            result.replace_range(at..at + from.len(), to);
        }
    }
    result
}

/// The lasting URL of `file` in the project that `url` is of, if that is on a Python index.
fn on_index(url: &str, file: &str) -> Option<String> {
    let found = ON_INDEX.captures(url)?;
    let wheel = file.strip_suffix(".whl");
    let (kind, name) = match wheel {
        Some(stem) => (stem.rsplit('-').nth(2)?, stem.split('-').next()?),
        None => ("source", file.rsplit_once('-')?.0),
    };
    let project = found.get(2).map_or(name, |it| it.as_str());
    let letter = project.chars().next()?;
    Some(format!("{}/{kind}/{letter}/{project}/{file}", &found[1]))
}

/// The URL that a file of the user's must have, where it shows that `likely` is not quite it.
///
/// Its own name proves little, since distributions and mirrors rename what they keep.
fn renamed(likely: &str, package: &str, archive: &Archive) -> Option<String> {
    let (expected, given) = (file_name(likely), archive.file_name);
    let name = if is_wheel(given) {
        given.to_owned()
    } else {
        let (old, new) = (ending(expected), ending(given).or(ending(expected))?);
        let stem = old.and_then(|it| expected.strip_suffix(it));
        let is_respelt =
            |name: &&str| stem.is_none_or(|it| naming::letters(it) == naming::letters(name));
        let own = given.strip_suffix(new).filter(is_respelt);
        let top = archive.top_directory.filter(is_respelt);
        let respelt = if ON_INDEX.is_match(likely) {
            // An index has come to take only names in lower case, with `_` between their words.
            let is_normal = |it: &&str| {
                let name = it.rsplit_once('-').map_or(*it, |it| it.0);
                !name.contains(|c: char| c.is_uppercase() || ".-".contains(c))
            };
            own.filter(|_| stem.is_some() || own == top)
                .or(top.filter(is_normal))
        } else {
            let is_a_mirrors = |it: &&str| it.rsplit_once('-').is_some_and(|it| it.0 == package);
            own.filter(|it| stem.is_some() && own == top && !is_a_mirrors(it))
        };
        let old = old.filter(|old| format_of(old) == format_of(new));
        format!("{}{}", respelt.or(stem)?, old.unwrap_or(new))
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    if name == expected || !name.chars().all(is_plain) {
        return None;
    }
    let at = likely.rfind(expected)?;
    let beside = format!("{}{name}{}", &likely[..at], &likely[at + expected.len()..]);
    Some(on_index(likely, &name).unwrap_or(beside))
}

fn format_of(ending: &str) -> &str {
    let synonym = SYNONYMS.iter().find(|it| it.0 == ending);
    synonym.map_or(ending, |it| it.1)
}

pub fn is_wheel(file: &str) -> bool {
    file.rsplit_once('.').is_some_and(|it| it.1 == "whl")
}

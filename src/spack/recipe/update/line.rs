//! Writes the `version` directive, in its place among the others and in their style.

use std::sync::LazyLock;

use regex::Regex;

use super::address::{self, Address, is_wheel};
use super::call::{self, Written};
use super::revision::{Change, Kind, Revision};
use super::{Pin, Refusal, Subject};
use crate::spack::recipe::layout::quoted;
use crate::spack::recipe::request::{ending, file_name};
use crate::spack::recipe::{Directive, Recipe, Scope, Value};
use crate::spack::spec::Version;
use crate::text::built_in;

/// The arguments that say how a source is fetched, and so hold for the next version too.
const OF_ARCHIVES: [&str; 4] = ["expand", "extension", "fetch_options", "no_cache"];
const OF_CHECKOUTS: [&str; 6] = [
    "git",
    "submodules",
    "submodules_delete",
    "get_full_repo",
    "git_sparse_paths",
    "no_cache",
];

static OF_THE_PAST: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?i)\d\.\d|deprecat|previous|\bold|\bcve\b"));

/// A `version` directive that names a release, as opposed to a branch.
pub struct Declared<'a> {
    pub name: &'a str,
    pub version: Version,
    pub directive: &'a Directive,
}

/// The recipe's releases, in the order of its text.
pub fn releases(recipe: &Recipe) -> Vec<Declared<'_>> {
    let live = (recipe.named("version")).filter(|it| !it.scopes.iter().any(Scope::is_dead));
    let releases = live.filter_map(|directive| {
        let name = directive.version()?;
        let version = Version::parse(name).filter(|it| !it.is_branch())?;
        (!directive.call.keywords.contains_key("branch")).then_some(Declared {
            name,
            version,
            directive,
        })
    });
    releases.collect()
}

/// The newest of the releases that are older than `new`.
pub fn below<'a, 'r>(releases: &'a [Declared<'r>], new: &Version) -> Option<&'a Declared<'r>> {
    let older = releases.iter().rev().filter(|it| it.version < *new);
    older.max_by_key(|it| &it.version)
}

fn above<'a, 'r>(releases: &'a [Declared<'r>], new: &Version) -> Option<&'a Declared<'r>> {
    let newer = releases.iter().filter(|it| it.version > *new);
    newer.min_by_key(|it| &it.version)
}

/// The recipe's text with the version's line, which is noted in `revision`.
pub fn add(
    recipe: &Recipe,
    subject: &Subject,
    new: &Version,
    revision: &mut Revision,
) -> Result<String, Refusal> {
    let releases = releases(recipe);
    let model = below(&releases, new).or(above(&releases, new));
    refuse_tables(recipe, subject.package, model)?;
    let place = Place::find(recipe, &releases, new).ok_or_else(|| {
        let package = subject.package;
        Refusal::Beyond(format!("{package} has no `version` on a line of its own"))
    })?;

    let (name, model) = (subject.release.version, model.map(|it| it.directive));
    let (changes, open_points) = (&mut revision.changes, &mut revision.open_points);
    let (arguments, why) = match &subject.release.pin {
        Pin::Commit { tag, commit } => {
            let tag_and_commit = tag.map(|it| ("tag", it)).into_iter();
            let pins = tag_and_commit.chain([("commit", *commit)]);
            let mut arguments: Vec<_> = pins.map(|(key, it)| (key, quoted(it))).collect();
            arguments.extend(carried(recipe, model, &OF_CHECKOUTS));
            if subject.release.tree.has(".gitmodules") && !recipe.text().contains("submodules") {
                open_points.push(format!(
                    "{name} has submodules, which the recipe does not fetch"
                ));
            }
            let why = tag.map_or("this is its commit".into(), |it| {
                format!("its tag is {it}, which can move, so the commit is given too")
            });
            (arguments, why)
        }
        Pin::Archive(archive) => {
            let address = address::address(recipe, subject.package, model, name, archive);
            let address = address.ok_or_else(|| {
                let package = subject.package;
                Refusal::Beyond(format!(
                    "{package} does not tell the URL of {name}'s archive"
                ))
            })?;
            refuse_to_move_others(recipe, &releases, new, &address)?;
            let file = file_name(&address.url);
            if let Some(old) = &address.renamed_from {
                changes.push(Change {
                    kind: Kind::Url,
                    written: format!("url={}", quoted(&address.url)),
                    why: format!("the archive is named {file}, and no longer {old}"),
                    file: None,
                });
            }
            if address.is_written && archive.url.is_none() {
                open_points.push(format!(
                    "the URL of {name} was worked out from the recipe and the archive: {}",
                    address.url
                ));
            }
            let mut arguments = vec![("sha256", quoted(&archive.checksum.to_string()))];
            arguments.extend(of_archive(recipe, model, name, &address));
            (arguments, format!("the checksum is that of {file}"))
        }
    };

    let written = place.write(recipe, name, model, arguments);
    let version = Change {
        kind: Kind::Version,
        written: written.one_line(),
        why,
        file: None,
    };
    changes.insert(0, version);
    if let Some(Scope::If(condition)) = place.block.and_then(|it| it.scopes.last()) {
        open_points.push(format!(
            "{name} is declared only if {condition}, as its neighbour is"
        ));
    }
    let mut preferred = recipe.named("version").filter(|it| is(it, "preferred"));
    let preferred = preferred.find_map(Directive::version);
    if let (Some(preferred), None) = (preferred, above(&releases, new)) {
        open_points.push(format!(
            "{preferred} has `preferred=True`, so {name} is not the default version"
        ));
    }
    let addition = written.text() + if place.is_spaced { "\n\n" } else { "\n" };
    Ok(call::insert(recipe, place.lines_above, &addition))
}

/// Refuses a recipe in which a release is more than one line that can be copied.
fn refuse_tables(recipe: &Recipe, package: &str, model: Option<&Declared>) -> Result<(), Refusal> {
    let is_computed = |it: &&Directive| {
        let is_in_loop = it.scopes.iter().any(|it| matches!(it, Scope::For(_)));
        (it.version().is_none() || is_in_loop) && !it.call.keywords.contains_key("branch")
    };
    if let Some(computed) = recipe.named("version").find(is_computed) {
        return Err(Refusal::Beyond(format!(
            "the versions of {package} come from a table or a loop, on line {}",
            computed.lines.start()
        )));
    }
    let Some(Declared { name, .. }) = model else {
        return Ok(());
    };
    let same = recipe.named("version");
    let same = same.filter(|it| it.version() == Some(name) && !it.scopes.is_empty());
    match same.count() {
        count @ 2.. => Err(Refusal::Beyond(format!(
            "{package} has {count} archives of {name}, each under its own condition"
        ))),
        _ => Ok(()),
    }
}

/// Refuses a new name where Spack would derive a later version's URL from it.
fn refuse_to_move_others(
    recipe: &Recipe,
    releases: &[Declared],
    new: &Version,
    address: &Address,
) -> Result<(), Refusal> {
    let has = |it: &Declared, key: &str| it.directive.call.keywords.contains_key(key);
    let next = above(releases, new).filter(|it| has(it, "sha256") && !has(it, "url"));
    match next {
        Some(next) if address.renamed_from.is_some() && !address::has_url_of_its_own(recipe) => {
            Err(Refusal::Beyond(format!(
                "the archive has a new name, from which Spack would also derive the URL of {}",
                next.name
            )))
        }
        _ => Ok(()),
    }
}

type Arguments = Vec<(&'static str, String)>;

/// What an archive's line says besides its checksum.
fn of_archive(
    recipe: &Recipe,
    model: Option<&Directive>,
    name: &str,
    address: &Address,
) -> Arguments {
    // Such as `f"file://{os.getcwd()}/foo-1.2.tar"`, whose value holds only where it is computed.
    let computed = model
        .filter(|_| address.renamed_from.is_none())
        .and_then(|model| {
            model
                .call
                .keywords
                .get("url")
                .filter(|it| it.text().is_none())?;
            let written = Written::of(recipe, model)?;
            let code = written.get("url")?;
            Some(address::replace_number(code, model.version()?, name)).filter(|it| it != code)
        });
    let url = computed.or(address.is_written.then(|| quoted(&address.url)));
    let mut arguments = Vec::from_iter(url.map(|it| ("url", it)));
    arguments.extend(carried(recipe, model, &OF_ARCHIVES));
    let was_wheel = address.renamed_from.as_deref().is_some_and(is_wheel);
    let is_wheel = is_wheel(file_name(&address.url));
    arguments.retain(|(key, _)| match *key {
        "expand" => !is_wheel && !was_wheel,
        "extension" => address.renamed_from.is_none() || ending(&address.url).is_none(),
        _ => true,
    });
    arguments.extend(is_wheel.then(|| ("expand", "False".into())));
    arguments
}

/// Those of `keys` that the neighbour has, on its line or from a block around it.
fn carried(recipe: &Recipe, model: Option<&Directive>, keys: &[&'static str]) -> Arguments {
    let Some(model) = model else {
        return Vec::new();
    };
    let written = Written::of(recipe, model);
    let argument = |key: &&'static str| {
        let own = written.as_ref().and_then(|it| it.get(key));
        let inherited = || model.call.keywords.get(*key).map(Value::to_string);
        Some((*key, own.map(str::to_owned).or_else(inherited)?))
    };
    keys.iter().filter_map(argument).collect()
}

fn is(directive: &Directive, flag: &str) -> bool {
    let value = directive.call.keywords.get(flag);
    value.is_some_and(|it| *it != Value::Code("False".into()))
}

/// Where the line goes.
struct Place<'a> {
    lines_above: usize,
    margin: String,
    /// A directive of the block that it joins. `None` above a block that it must stay out of.
    block: Option<&'a Directive>,
    /// Whether a blank line follows it.
    is_spaced: bool,
}

impl<'a> Place<'a> {
    fn find(recipe: &'a Recipe, releases: &[Declared<'a>], new: &Version) -> Option<Self> {
        let (older, newer) = (below(releases, new), above(releases, new));
        let can_join = |it: &&Declared| {
            let (own, model) = (it.directive, older.or(newer).unwrap_or(it).directive);
            let is_beside = own.statement == model.statement && own.scopes == model.scopes;
            own.lines == own.statement || is_beside && !is_set_apart(recipe, own)
        };
        let is_nearer = |it: &&Declared| {
            let shared = |other: &Declared| other.version.parts_shared_with(new);
            older.is_none_or(|older| !can_join(&older) || shared(it) > shared(older))
        };
        if let Some(newer) = newer.filter(can_join).filter(is_nearer) {
            return Self::after(recipe, newer.directive);
        }
        // The newest goes above all, also where an older one is listed first.
        let mut listed = releases.iter().filter(|_| newer.is_none());
        let first = listed.find(|it| {
            it.name.starts_with(char::is_numeric)
                && (can_join(it) || is_set_apart(recipe, it.directive))
        });
        match first.or(older).or(newer) {
            Some(next) if can_join(&next) => Self::before(recipe, releases, next.directive),
            Some(apart) => Some(Self::before_its_block(recipe, apart.directive)),
            None => Self::after(recipe, recipe.named("version").last()?),
        }
    }

    fn before(recipe: &Recipe, releases: &[Declared], directive: &'a Directive) -> Option<Self> {
        let lines: Vec<_> = recipe.text().lines().collect();
        let (start, end) = (*directive.lines.start(), *directive.lines.end());
        let comments = comments_above(&lines, start);
        let mut ends = releases.iter().map(|it| *it.directive.lines.end());
        let is_first = ends.all(|end| end + comments.len() + 1 != start);
        // Above the first release, a comment is the list's heading, unless it is about the past.
        let owns_comments = !is_first || comments.iter().any(|it| OF_THE_PAST.is_match(it));
        let is_spaced = end > start
            && lines.get(end).is_some_and(|it| it.trim().is_empty())
            && lines.get(end + 1).is_some_and(|it| it.trim() == "version(");
        Some(Self {
            lines_above: start - 1 - if owns_comments { comments.len() } else { 0 },
            is_spaced,
            ..Self::after(recipe, directive)?
        })
    }

    fn before_its_block(recipe: &Recipe, directive: &Directive) -> Self {
        let lines: Vec<_> = recipe.text().lines().collect();
        let start = *directive.statement.start();
        let head = lines[start - 1];
        Self {
            lines_above: start - 1 - comments_above(&lines, start).len(),
            margin: head[..head.len() - head.trim_start().len()].to_owned(),
            block: None,
            is_spaced: true,
        }
    }

    fn after(recipe: &Recipe, directive: &'a Directive) -> Option<Self> {
        Some(Self {
            lines_above: *directive.lines.end(),
            margin: Written::of(recipe, directive)?.margin,
            block: Some(directive),
            is_spaced: false,
        })
    }

    /// The directive, with its arguments in the neighbour's order and without those that its block
    /// gives it.
    fn write(
        &self,
        recipe: &Recipe,
        name: &str,
        model: Option<&Directive>,
        mut arguments: Arguments,
    ) -> Written {
        if let Some((block, own)) = self
            .block
            .and_then(|it| Some((it, Written::of(recipe, it)?)))
        {
            let inherited = |key: &str| block.call.keywords.get(key).map(Value::to_string);
            arguments
                .retain(|(key, it)| own.get(key).is_some() || inherited(key).as_ref() != Some(it));
        }
        let model = model.and_then(|it| Written::of(recipe, it));
        let position = |key: &str| model.as_ref()?.keywords().position(|it| it == key);
        if arguments.iter().all(|(key, _)| position(key).is_some()) {
            arguments.sort_by_key(|(key, _)| position(key));
        }
        let mut written = Written::new("version");
        written.margin.clone_from(&self.margin);
        written.is_exploded = (model.as_ref())
            .is_some_and(|it| it.is_exploded && it.keywords().count() <= arguments.len());
        written.push(quoted(name));
        for (key, code) in arguments {
            written.set(key, code);
        }
        written
    }
}

/// Whether a block around the directive says something of it that a new version must not share.
fn is_set_apart(recipe: &Recipe, directive: &Directive) -> bool {
    let written = Written::of(recipe, directive);
    let is_inherited = |key: &&str| written.as_ref().is_none_or(|it| it.get(key).is_none());
    let mut flags = ["deprecated", "preferred"].into_iter();
    flags.any(|it| is(directive, it) && is_inherited(&it))
}

/// The lines of comment that end just above line `number`.
fn comments_above<'t>(lines: &[&'t str], number: usize) -> Vec<&'t str> {
    let earlier = lines[..number - 1].iter().rev().copied();
    (earlier.take_while(|it| it.trim_start().starts_with('#'))).collect()
}

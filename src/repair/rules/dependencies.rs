//! Declares a dependency that the build found missing, and corrects a misspelt one.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Decision, Edit, demands, survey};
use crate::diagnosis::Missing;
use crate::spack::Phase;
use crate::spack::recipe::catalog::{self, Catalog, Dependency, describe};
use crate::spack::recipe::survey::{Tree, base_name, makefile};
use crate::spack::recipe::update::Demand;
use crate::spack::recipe::{LANGUAGES, Recipe};
use crate::text::built_in;

static UNKNOWN: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"unknown package '([\w.-]+)' in 'depends_on'"));

pub fn missing(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let missing = case.diagnosis.missing.as_ref()?;
    if let Some(edit) = retyped(case, recipe, missing) {
        return Some(Ok(edit));
    }
    let dependencies = match missing {
        Missing::Language(name) => languages(case, recipe, name),
        _ => provider(case, recipe, missing),
    };
    Some(dependencies.and_then(|dependencies| {
        let mut text = recipe.text().to_owned();
        for dependency in &dependencies {
            let edited = Recipe::parse(&text).with_dependency(
                &dependency.name,
                dependency.kind,
                case.versions,
            );
            text = edited.ok_or("the recipe has no package class with a directive in it")?;
        }
        let names: Vec<_> = dependencies.iter().map(|d| d.name.as_str()).collect();
        let (names, thing) = (names.join(" and "), describe(missing));
        let summary = format!("depend on {names}: the build found no {thing}");
        Edit::new(Some(text), summary)
    }))
}

/// Gives a dependency the type without which it could not be found, if it is declared without.
fn retyped(case: &Case, recipe: &Recipe, missing: &Missing) -> Option<Edit> {
    let kind = match missing {
        Missing::Tool(_) if case.phase == Some(Phase::Inspect) => "run",
        Missing::Header(_) | Missing::Library(_) => "link",
        Missing::Tool(_) | Missing::CmakePackage(_) | Missing::PkgConfig(_) => "build",
        _ => return None,
    };
    let demand = Demand {
        package: Catalog(case.repositories).provider_for(missing, recipe)?,
        kinds: vec![kind],
        ..Demand::default()
    };
    let is_declared = demand.is_declared(recipe, &demands::failed(case, recipe, &demand).ok()?);
    let why = format!("the {} was not found", describe(missing));
    is_declared.then(|| demands::meet(case, recipe, &[demand], &why).ok())?
}

pub fn misspelt(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let wrong = UNKNOWN.captures(&case.diagnosis.cause)?.get(1)?.as_str();
    let mut names = Catalog(case.repositories).respell(wrong);
    names.retain(|name| name != case.package);
    Some(match &names[..] {
        [] => Err(format!("no package has a name like {wrong}")),
        [right] => Edit::new(
            recipe.with_dependency_renamed(wrong, right),
            format!("depend on {right}: no package is called {wrong}"),
        ),
        several => Err(format!("{wrong} could mean {}", several.join(" or "))),
    })
}

/// The missing language, and those that the build would miss next, each at the cost of a build.
fn languages(case: &Case, recipe: &Recipe, missing: &str) -> Decision<Vec<Dependency>> {
    if !LANGUAGES.contains(&missing) {
        return Err(format!("Spack has no language {missing}"));
    }
    if recipe.depends_on(missing) {
        return Err(format!("the recipe already depends on {missing}"));
    }
    let mut needed = vec![missing];
    // Many of CMake's own modules probe with C, whatever the project is written in.
    needed.extend(recipe.builds_with("CMake").then_some("c"));
    for language in survey(case, recipe).into_iter().flat_map(|it| it.languages) {
        needed.push(language);
    }
    let lacks = |name: &&str| needed.contains(name) && !recipe.depends_on(name);
    let lacking = LANGUAGES.into_iter().filter(lacks);
    Ok(lacking.map(Dependency::tool).collect())
}

fn provider(case: &Case, recipe: &Recipe, missing: &Missing) -> Decision<Vec<Dependency>> {
    let thing = describe(missing);
    let catalog = Catalog(case.repositories);
    if catalog::listed(missing).is_none() && is_own(case.tree, missing) {
        return Err(format!("the {thing} is part of the project itself"));
    }
    let found = catalog.provider(missing);
    let mut found = found.ok_or_else(|| format!("no known package provides the {thing}"))?;
    if matches!(missing, Missing::Tool(_)) && case.phase == Some(Phase::Inspect) {
        found.kind = Some("run");
    }

    let equivalents = catalog::equivalents(&found.name);
    if equivalents.contains(&case.package) || recipe.provides(&found.name) {
        return Err(format!(
            "the {thing} would come from {} itself",
            case.package
        ));
    }
    // An update may have left a dependency to the older versions, which the build needs after all.
    let lowest = (case.versions).and_then(|it| it.trim_start_matches(['@', '=']).split(':').next());
    let is_declared = |name: &&&str| {
        let mut named = (recipe.directives.iter()).filter(|it| it.dependency() == Some(name));
        named.any(|it| lowest.is_none_or(|version| it.may_hold_for(version)))
    };
    if let Some(declared) = equivalents.iter().find(is_declared) {
        return Err(format!("the recipe already depends on {declared}"));
    }
    let mut dependencies = Vec::new();
    // Spack sets a dependency's search path, but the program that reads it must be there too.
    let has_reader = catalog::equivalents("pkgconfig")
        .iter()
        .any(|name| recipe.depends_on(name) || *name == case.package);
    if matches!(missing, Missing::PkgConfig(_)) && !has_reader && catalog.has("pkgconfig") {
        dependencies.push(Dependency::tool("pkgconfig"));
    }
    dependencies.push(found);
    Ok(dependencies)
}

/// Whether the source holds or makes the missing thing.
///
/// Then a path or the order is wrong, and a package that happens to share its name would not help.
fn is_own(tree: &Tree, missing: &Missing) -> bool {
    let Missing::Header(header) = missing else {
        return is_made(tree, missing);
    };
    let names = ["", ".in", ".cmake", ".cmake.in"].map(|suffix| format!("{header}{suffix}"));
    let is_it = |file: &str| names.iter().any(|name| Path::new(file).ends_with(name));
    tree.files().any(is_it) || is_made(tree, missing)
}

/// Whether one of the project's Makefiles has a rule for it.
pub fn is_made(tree: &Tree, missing: &Missing) -> bool {
    match missing {
        Missing::Header(path) => makefile::makes(tree, base_name(path)),
        Missing::Library(name) => makefile::makes(tree, &format!("lib{name}.")),
        _ => false,
    }
}

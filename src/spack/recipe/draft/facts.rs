//! What can be looked up for a planner, so that it need not guess names, versions or variants.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use super::about;
use crate::diagnosis::Missing;
use crate::spack::recipe::catalog::{self, Catalog};
use crate::spack::recipe::request;
use crate::spack::recipe::survey::{Survey, Tree, licence};
use crate::spack::recipe::{LANGUAGES, Recipe};
use crate::spack::spec::Spec;
use crate::text::built_in;

const MAX_DEPENDENCIES: usize = 40;
const MAX_VERSIONS: usize = 8;
const MAX_NEIGHBOURS: usize = 3;
/// The longest recipe that is shown as an example.
const MAX_NEIGHBOUR_BYTES: usize = 5000;

static DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| built_in(r#"depends_on\(\s*"([a-z0-9-]+)"#));

#[derive(Debug, Default)]
pub struct Facts {
    /// What the build files say.
    pub project: String,
    /// A line for each likely dependency.
    pub dependencies: String,
    /// The texts of recipes like the one that is needed, the nearest first.
    pub neighbours: String,
}

/// Looks the facts up. `missing` is what the failed builds lacked.
pub fn gather(
    spec: &Spec,
    tree: &Tree,
    recipe: &Recipe,
    missing: &[&Missing],
    catalog: &Catalog,
) -> Facts {
    let mut systems = request::systems(spec);
    systems.sort_by_key(|system| !recipe.builds_with(system.class()));
    let survey = Survey::of(tree, &systems);

    let needs = survey
        .iter()
        .flat_map(|it| &it.needs)
        .map(|need| &need.thing);
    let provided = |thing| catalog.provider(thing).map(|it| it.name);
    let declared = recipe.directives.iter().filter_map(|it| it.dependency());
    let mut names: Vec<String> = Vec::new();
    let lacking = missing.iter().copied().filter_map(provided);
    for name in lacking
        .chain(declared.map(str::to_owned))
        .chain(needs.filter_map(provided))
    {
        if !names.contains(&name) && name != spec.name() && !LANGUAGES.contains(&name.as_str()) {
            names.push(name);
        }
    }
    names.truncate(MAX_DEPENDENCIES);
    Facts {
        project: survey
            .as_ref()
            .map(|it| project(it, tree, catalog))
            .unwrap_or_default(),
        dependencies: names.iter().map(|name| dependency(name, catalog)).collect(),
        neighbours: survey
            .map(|it| neighbours(spec.name(), &it, &names, catalog))
            .unwrap_or_default(),
    }
}

fn project(survey: &Survey, tree: &Tree, catalog: &Catalog) -> String {
    let mut text = format!(
        "build system: {}, in ./{}\n",
        survey.system.class(),
        survey.dir
    );
    let languages: Vec<_> = survey.languages.iter().copied().collect();
    let _ = writeln!(text, "languages: {}", languages.join(", "));
    let licence = licence(tree, survey);
    let _ = writeln!(
        text,
        "licence: {}",
        licence.unwrap_or_else(|why| format!("unclear, as {why}"))
    );
    if let Some(version) = &survey.version {
        let _ = writeln!(text, "version: {version}");
    }
    for (tool, versions) in &survey.tools {
        let _ = writeln!(text, "builds with {tool}{versions}");
    }
    for need in &survey.needs {
        let provider = catalog.provider(&need.thing);
        let provider = provider.map_or("no package".into(), |it| it.name);
        let thing = catalog::describe(&need.thing);
        let _ = writeln!(
            text,
            "looks for the {thing}{}{} (in Spack: {provider})",
            need.versions, need.gate
        );
    }
    for gate in &survey.downloads {
        let _ = writeln!(text, "downloads during the build{gate}");
    }
    for switch in &survey.switches {
        let default = switch
            .default
            .map_or("worked out", |on| if on { "on" } else { "off" });
        let description = about::prose(&switch.description, 100);
        let _ = writeln!(
            text,
            "option {} ({default} by default): {description}",
            switch.option
        );
    }
    if !survey.installs.is_empty() {
        let _ = writeln!(text, "installs {}", survey.installs.join(", "));
    }
    text
}

/// A line with the versions and the default variants that a package's recipe has.
pub fn dependency(name: &str, catalog: &Catalog) -> String {
    let Some(recipe) = catalog.recipe(name) else {
        let providers: Vec<_> = catalog::providers_of(name).collect();
        return match (&providers[..], &catalog.respell(name)[..]) {
            ([], []) => format!("{name}: no recipe has this name\n"),
            ([], near) => format!(
                "{name}: no recipe has this name; the nearest: {}\n",
                near.join(", ")
            ),
            _ => format!("{name}: virtual, provided by {}\n", providers.join(", ")),
        };
    };
    let mut versions = recipe.declared("version");
    if versions.len() > MAX_VERSIONS {
        let oldest = versions.pop().unwrap_or_default();
        versions.truncate(MAX_VERSIONS - 1);
        versions.extend(["...".into(), oldest]);
    }
    let variants = recipe.named("variant").filter_map(|variant| {
        let name = variant.call.argument(0, "name")?.text()?;
        Some(
            match variant.call.argument(1, "default")?.plain().as_str() {
                "True" => format!("+{name}"),
                "False" => format!("~{name}"),
                value => format!("{name}={value}"),
            },
        )
    });
    let variants: Vec<_> = variants.collect();
    let variants = if variants.is_empty() {
        "none".into()
    } else {
        variants.join(" ")
    };
    format!(
        "{name}: versions {}; variants {variants}\n",
        versions.join(", ")
    )
}

/// Recipes with the same build system that share the most dependencies and languages.
fn neighbours(package: &str, survey: &Survey, names: &[String], catalog: &Catalog) -> String {
    let base = format!("({}Package", survey.system.class());
    let languages = survey.languages.iter().copied();
    let own: BTreeSet<&str> = names.iter().map(String::as_str).chain(languages).collect();
    let mut scored = Vec::new();
    for name in catalog.names().into_iter().filter(|name| name != package) {
        let text = catalog.text(&name).unwrap_or_default();
        if text.len() <= MAX_NEIGHBOUR_BYTES && text.contains(&base) {
            let found = DEPENDENCY.captures_iter(&text);
            let other: BTreeSet<&str> = found.filter_map(|it| Some(it.get(1)?.as_str())).collect();
            let shared = 1000 * own.intersection(&other).count() / own.union(&other).count().max(1);
            let distance = strsim::levenshtein(package, &name);
            scored.push((std::cmp::Reverse(shared), distance, name, text));
        }
    }
    scored.sort();
    let nearest = scored.into_iter().take(MAX_NEIGHBOURS);
    let texts: Vec<_> = nearest
        .map(|(_, _, name, text)| format!("# The recipe of {name}\n{text}"))
        .collect();
    texts.join("\n")
}

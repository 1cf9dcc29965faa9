//! The build systems that a recipe offers, which of them is the default, and whether it builds at
//! all.

use super::Loss;
use super::condition::is_live;
use crate::spack::recipe::{Directive, Recipe, Value};
use crate::text;

const CLASSES: &str = include_str!("base_classes.tsv");

pub fn losses(old: &Recipe, new: &Recipe) -> Vec<Loss> {
    let mut losses = Vec::new();
    let mut lose = |what| losses.push(Loss::new("build system", what));
    let (before, after) = (systems(old), systems(new));
    let is_unsure = old.named("build_system").any(Directive::is_damaged);
    match (before.first(), after.first()) {
        (Some(from), to) if Some(from) != to && !is_unsure => {
            let to = to.map_or("none", String::as_str);
            lose(format!("changed the build system from {from} to {to}"));
        }
        _ => {
            for lost in before.iter().filter(|s| !after.contains(s) && !is_unsure) {
                lose(format!("removed the build system {lost}"));
            }
        }
    }
    // Other bases bring variants, versions and tests. An unknown one may just be misspelt.
    let kept = bases(new);
    for base in bases(old).into_iter().filter(|base| !kept.contains(base)) {
        let is_respelt = || kept.iter().any(|k| strsim::osa_distance(k, base) <= 2);
        if role(base).map_or_else(|| !is_respelt(), |role| role == "+") {
            lose(format!("removed the base class {base}"));
        }
    }
    if has_code(old) && !has_code(new) {
        lose("made it a package without code, so that nothing is built".into());
    }
    losses
}

fn role(class: &str) -> Option<&'static str> {
    text::rows(CLASSES).find_map(|(name, role)| (name == class).then_some(role))
}

fn bases(recipe: &Recipe) -> Vec<&str> {
    let bases = recipe.package().into_iter().flat_map(|class| &class.bases);
    bases.map(String::as_str).collect()
}

/// The build systems that a recipe offers, with the default first.
fn systems(recipe: &Recipe) -> Vec<String> {
    let declared = recipe.named("build_system").filter(|d| is_live(&d.scopes));
    let Some(call) = declared.last().map(|directive| &directive.call) else {
        let roles = bases(recipe).into_iter().filter_map(role);
        let systems = roles.filter(|role| !matches!(*role, "+" | "-"));
        return systems.map(str::to_owned).collect();
    };
    let values = call
        .keywords
        .get("default")
        .into_iter()
        .chain(&call.positional);
    let names = values.flat_map(|value| match value {
        Value::Call(conditional) => conditional.positional.as_slice(),
        other => other.items(),
    });
    names.map(Value::plain).collect()
}

pub fn has_code(recipe: &Recipe) -> bool {
    let mut set = recipe.attributes.iter().filter(|a| a.name == "has_code");
    !bases(recipe).contains(&"BundlePackage")
        && set.all(|attribute| attribute.value.plain() == "True")
        && recipe
            .methods
            .iter()
            .all(|method| method.name != "has_code")
}

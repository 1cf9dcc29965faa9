//! What git says of the recipe that declares a source.

use super::source::Source;
use crate::git::upstream::Upstream;
use crate::spack::recipe::{Recipe, text_of};
use crate::spack::{Changes, Project};

/// Whether the working tree declares the source otherwise than the project's base does.
pub fn is_new(project: &Project, source: &Source) -> bool {
    let base = project.base.as_deref().unwrap_or("HEAD");
    texts(project, source, base)
        .is_some_and(|(then, now)| declaration(&then, source) != declaration(&now, source))
}

/// Whether the recipe is as it was in a commit of spack-packages that leads to the tested one.
pub fn is_upstreams(project: &Project, source: &Source) -> bool {
    texts(project, source, Upstream::SpackPackages.pin()).is_some_and(|(then, now)| then == now)
}

/// The recipe where the branch left `base`, and now. `None` if git cannot tell.
fn texts(project: &Project, source: &Source, base: &str) -> Option<(String, String)> {
    let mut repositories = [&project.repository, project.builtin_repository()].into_iter();
    let repository = repositories.find(|it| it.contains(&source.package))?;
    let file = repository.recipe(&source.package);
    let then = Changes::since(repository, base).ok()?.before(&file);
    Some((then.unwrap_or_default(), text_of(&file)?))
}

/// The parts of a recipe that decide where the source is fetched from.
fn declaration(text: &str, source: &Source) -> Vec<String> {
    let recipe = Recipe::parse(text);
    let is_address = |name: &str| {
        ["url", "urls", "git", "pypi", "cran", "bioc"].contains(&name)
            || name.ends_with("_mirror_path")
    };
    let attributes = recipe.attributes.iter().filter(|it| is_address(&it.name));
    let calls = recipe.directives.iter().map(|it| it.call.to_string());
    let methods = (recipe.methods.iter()).filter(|it| it.name == "url_for_version");
    (attributes.map(|it| it.value.to_string()))
        .chain(calls.filter(|call| call.contains(&source.pin)))
        .chain(methods.map(|it| it.code.clone()))
        .chain(recipe.digests.iter().find(|it| **it == source.pin).cloned())
        .collect()
}

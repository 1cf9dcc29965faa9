//! Finds a package by the name under which it is published, and among those that a recipe uses.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Catalog, equivalents, guesses, is_built_in, listed};
use crate::diagnosis::Missing;
use crate::spack::recipe::Recipe;
use crate::spack::spec::naming::letters;
use crate::text::built_in;

/// The attribute that names a project. To find it so costs far less than to parse the recipe.
static PROJECT: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"\n +(pypi|cran|bioc) *= *[(\s]*["']([A-Za-z0-9._-]+)"#));

impl Catalog<'_> {
    /// Whether a recipe's `pypi`, `cran` or `bioc` names what is wanted. `None` if it has none.
    fn publishes(&self, package: &str, wanted: &Missing) -> Option<bool> {
        let (name, keys) = match wanted {
            Missing::PythonModule(name) => (name, &["pypi"][..]),
            Missing::RPackage(name) => (name, &["cran", "bioc"][..]),
            _ => return None,
        };
        let text = self.text(package)?;
        let own = (PROJECT.captures_iter(&text)).find(|it| keys.contains(&&it[1]))?;
        Some(letters(&own[2]) == letters(name))
    }

    /// The package that is published as what is wanted, under a name that custom does not give it.
    pub(super) fn publisher(&self, wanted: &Missing) -> Option<String> {
        let (Missing::PythonModule(name) | Missing::RPackage(name)) = wanted else {
            return None;
        };
        let name = letters(name);
        // To read every recipe would take seconds.
        let is_akin = |package: &String| {
            let own = letters(package.trim_start_matches("py-").trim_start_matches("r-"));
            own.len().min(name.len()) > 2 && (own.contains(&name) || name.contains(&own))
        };
        let mut akin = self.names().into_iter().filter(is_akin);
        akin.find(|package| self.publishes(package, wanted) == Some(true))
    }

    /// The library whose own recipe builds the Python module of its name, as `vtk` does.
    pub fn with_bindings(&self, wanted: &Missing) -> Option<String> {
        let Missing::PythonModule(name) = wanted else {
            return None;
        };
        let recipe = self.recipe(name)?;
        let extends = (recipe.named("extends")).any(|it| it.dependency() == Some("python"));
        extends.then(|| name.clone())
    }

    /// The distribution that a Perl module such as `A::B::C` seems part of: that of `A::B` or `A`.
    /// A namespace whose other modules have recipes, as `DateTime::Format` does, is one of plug-ins.
    pub fn perl_distribution(&self, module: &str) -> Option<String> {
        for (at, _) in module.rmatch_indices("::") {
            let parent = Missing::PerlModule(module[..at].to_owned());
            if is_built_in(&parent) {
                return None;
            }
            if let Some(found) = self.provider(&parent) {
                return Some(found.name);
            }
            let start = guesses(&parent).pop()?.name + "-";
            if self.names().iter().any(|it| it.starts_with(&start)) {
                return None;
            }
        }
        None
    }

    /// The package that gives `recipe` what its source asks for: one that it has, if one will do.
    pub fn provider_for(&self, wanted: &Missing, recipe: &Recipe) -> Option<String> {
        let names = |all: Vec<super::Dependency>| all.into_iter().map(|it| it.name);
        let listed: Vec<_> = names(listed(wanted).unwrap_or_default()).collect();
        let guessed: Vec<_> = names(guesses(wanted)).collect();
        let used = |name: &String| {
            let own = equivalents(name)
                .into_iter()
                .find(|it| recipe.depends_on(it));
            own.map(str::to_owned)
        };
        let used = listed.iter().chain(&guessed).find_map(used);
        if used.is_some() || is_built_in(wanted) {
            return used;
        }
        let own = recipe.directives.iter().filter_map(|it| it.dependency());
        let mut own = own.collect::<BTreeSet<_>>().into_iter();
        if let Some(own) = own.find(|it| self.publishes(it, wanted) == Some(true)) {
            return Some(own.to_owned());
        }
        // `py-magic` is not `python-magic`, but a project that was renamed keeps its recipe.
        let is_other = |at, name: &str| at > 0 && self.publishes(name, wanted) == Some(false);
        let guessed = guessed.iter().enumerate();
        let guessed = guessed.filter(|(at, it)| listed.is_empty() && !is_other(*at, it));
        let mut candidates = listed.iter().chain(guessed.map(|it| it.1));
        let found = candidates.find(|it| self.has(it)).cloned();
        found
            .or_else(|| self.publisher(wanted))
            .or_else(|| match wanted {
                // A C++ project's bindings come from its own recipe.
                Missing::PythonModule(name) => recipe.depends_on(name).then(|| name.clone()),
                _ => None,
            })
    }
}

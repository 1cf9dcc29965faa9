//! The packages that a command works on: by name, by maintainer, or from an environment.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::selection::{Selection, Setup};
use super::{Result, environment, refusal};
use crate::context::Context;
use crate::spack::environment::{Environment, roots};
use crate::spack::recipe::{self, Recipe, Value};
use crate::spack::{Repository, Spec, matrix};
use crate::text;

// The flags that choose packages. Each adds to the others.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Choice {
    /// The packages, such as zlib-ng or py-six
    #[arg(value_name = "PACKAGE")]
    pub specs: Vec<Spec>,

    /// The packages whose recipes name these maintainers, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub maintainer: Vec<String>,

    /// The roots of an environment: its spack.yaml, its spack.lock, or its directory
    #[arg(long, value_name = "PATH")]
    pub env: Option<PathBuf>,
}

impl Choice {
    /// Whether nothing is chosen, which stands for every recipe of the repository.
    pub fn is_empty(&self) -> bool {
        self.specs.is_empty() && self.maintainer.is_empty() && self.env.is_none()
    }

    /// Resolves `selection`, and lists the packages: the named ones as they were written, and then
    /// the others as bare names, or with `keeps_roots` as the environment has them. None comes twice.
    pub(super) async fn resolve(
        &self,
        file: &Path,
        selection: &Selection,
        command: &str,
        keeps_roots: bool,
        context: &Context,
    ) -> Result<(Setup, Vec<Spec>)> {
        let (mut selection, mut files) = (selection.clone(), None);
        if let Some(path) = &self.env {
            files = Some(environment::locate(path, file, &mut selection, context).await?);
        }
        let first = self.specs.first();
        let mut setup = selection.resolve(file, first, command, context).await?;
        let repository = &setup.project.repository;
        for spec in &self.specs {
            matrix::check_recipe(spec, repository)?;
        }
        let mut others = maintained_by(&self.maintainer, repository)?;
        if self.is_empty() {
            others = packages_of(repository).into_iter().collect();
        }
        let mut listed = Vec::new();
        if let Some(files) = &files {
            let reader = setup.builder(0, context).await?;
            let environment = Environment::read(files, &reader, &mut setup.project).await?;
            // Its repositories are now the project's.
            let builder = setup.builder(0, context).await?;
            listed = Box::pin(roots::listed(&environment, &builder)).await?;
        }
        if !keeps_roots {
            others.extend(listed.drain(..).map(|(it, _)| it.name().to_owned()));
        }

        let (mut specs, mut seen) = (self.specs.clone(), HashSet::new());
        specs.retain(|it| seen.insert(it.clone()));
        for warning in add_roots(&mut specs, listed) {
            context.progress.warn(warning);
        }
        let mut seen: HashSet<_> = specs.iter().map(|it| it.name().to_owned()).collect();
        for name in others.into_iter().filter(|it| seen.insert(it.clone())) {
            specs.push(name.parse()?);
        }
        if specs.is_empty() {
            let root = setup.project.repository.root.display();
            let hint = "name a repository of recipes with --packages";
            return Err(refusal(format!("there is no recipe in {root}"), hint));
        }
        Ok((setup, specs))
    }
}

/// Adds each package's first root that can be built, and says which roots are left out.
fn add_roots(specs: &mut Vec<Spec>, roots: Vec<(Spec, Option<String>)>) -> Vec<String> {
    let mut warnings = Vec::new();
    for (root, skip) in roots {
        match (skip, specs.iter().find(|it| it.name() == root.name())) {
            (_, Some(first)) if *first == root => {}
            (Some(reason), _) => warnings.push(format!("the root {root} is left out: {reason}")),
            (_, Some(first)) => warnings.push(format!(
                "the root {root} is left out, since its package is built as {first}"
            )),
            (None, None) => specs.push(root),
        }
    }
    warnings
}

fn packages_of(repository: &Repository) -> BTreeSet<String> {
    let names = repository.names().into_iter();
    names.filter(|it| repository.contains(it)).collect()
}

/// The packages whose own recipes name one of the `wanted`. A build system's maintainers, whom
/// Spack adds to each of its packages, do not count.
fn maintained_by(wanted: &[String], repository: &Repository) -> Result<Vec<String>> {
    let handle = |name: &str| name.trim().trim_start_matches('@').to_lowercase();
    let wanted: BTreeSet<_> = wanted.iter().map(|it| handle(it)).collect();
    let (mut packages, mut known) = (Vec::new(), BTreeSet::new());
    if wanted.is_empty() {
        return Ok(packages);
    }
    for package in packages_of(repository) {
        let text = recipe::text_of(&repository.recipe(&package)).unwrap_or_default();
        let lower = text.to_lowercase();
        // Parsing thousands of recipes would take seconds.
        if wanted.iter().any(|it| lower.contains(it)) {
            let own: BTreeSet<_> = maintainers(&Recipe::parse(&text)).map(handle).collect();
            packages.extend((!own.is_disjoint(&wanted)).then_some(package));
            known.extend(own);
        }
    }
    match wanted.difference(&known).next() {
        Some(name) => Err(refusal(
            format!(
                "no recipe in {} names the maintainer \"{}\"",
                repository.root.display(),
                text::plain(name)
            ),
            "give a GitHub name, as it stands in a recipe's maintainers(...)",
        )),
        None => Ok(packages),
    }
}

/// Those of the directive, and of the attribute that older recipes have.
fn maintainers(recipe: &Recipe) -> impl Iterator<Item = &str> {
    let directives = recipe.named("maintainers");
    let attributes = recipe.attributes.iter();
    let attributes = attributes.filter(|it| it.name == "maintainers");
    (directives.flat_map(|it| &it.call.positional))
        .chain(attributes.flat_map(|it| it.value.items()))
        .filter_map(Value::text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn a_root_keeps_its_version_and_variants_and_none_is_dropped_in_silence() {
        let root = |text: &str, skip: Option<&str>| (text.parse().unwrap(), skip.map(Into::into));
        let roots = vec![
            root("a@1.2+mpi", None),
            root("a@1.2+mpi", None),
            root("a@1.3", None),
            root("b", Some("it is an external")),
        ];
        let mut specs = Vec::new();
        assert_eq!(add_roots(&mut specs, roots).len(), 2);
        assert_eq!(specs, ["a@1.2+mpi".parse::<Spec>().unwrap()]);
    }

    #[test]
    fn a_maintainer_has_the_recipes_that_name_them_and_no_others() {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::empty_in(dir.path());
        for (name, line) in [
            ("directive", "maintainers(\n        'one', 'Two')"),
            ("attribute", "maintainers = ['two']"),
            ("comment", "homepage = 'two'  # maintainers('two')"),
            ("longer", "maintainers('twofold')"),
        ] {
            let text = format!("class X(Package):\n    {line}\n");
            files::write(&repository.recipe(name), text).unwrap();
        }
        let of = |names: &[&str]| {
            let names: Vec<_> = names.iter().map(ToString::to_string).collect();
            maintained_by(&names, &repository).map_err(|it| it.to_string())
        };
        assert_eq!(of(&["@TWO"]).unwrap(), ["attribute", "directive"]);
        assert_eq!(of(&["one", "twofold"]).unwrap(), ["directive", "longer"]);
        assert!(of(&["one", "on"]).unwrap_err().ends_with("\"on\""));
        assert!(of(&[""]).is_err());
    }
}

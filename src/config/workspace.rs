//! The `[workspace]` table: the checkouts, and the recipe's place in them.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use serde::Deserialize;

use super::Workspace;
use super::value::{Checked, Text, because, directory, existing, optional, path_from, required};
use crate::files::paths;
use crate::spack::{Repository, Spec};

const BUILTIN: &str = "repos/spack_repo/builtin";
const RECIPE: &str = "package.py";

/// The table as written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    source_repository: Text,
    writable_repository: Text,
    spack_repository: Option<Text>,
    recipe_path: Option<Text>,
    host_spack_executable: Option<Text>,
}

impl Table {
    /// Resolves the table's paths. `goal` is `spec` as written, and `dir` is the file's directory.
    pub fn resolve(&self, goal: &Text, spec: &Spec, dir: &Path) -> Checked<Workspace> {
        let checkout =
            |value, name, example| directory(required(value, ["workspace", name], example)?, dir);
        let writable = &self.writable_repository;
        let source = checkout(&self.source_repository, "source_repository", "~/src/foo")?;
        let packages = checkout(writable, "writable_repository", "~/src/spack-packages")?;
        let repository = match &self.spack_repository {
            Some(value) => open_inside(value, &existing(value, &packages)?, &packages)?,
            None => find_repository(writable, &packages, spec)?,
        };
        let recipe = match &self.recipe_path {
            Some(value) => written_recipe(value, &repository)?,
            None => named_recipe(goal, spec.name(), &repository)?,
        };
        let is_goal = recipe == paths::resolve_or_keep(&repository.recipe(spec.name()));
        let own = &repository.namespace;
        if let Some(other) = spec.namespace().filter(|it| is_goal && it != own) {
            return Err(goal.fault(
                format!("takes its recipe from {other}, but the one to edit is in {own}"),
                format!("remove `{other}.` from the spec, or set workspace.spack_repository"),
            ));
        }
        Ok(Workspace {
            source,
            packages,
            repository,
            recipe,
            host_spack: optional(&self.host_spack_executable, |it| executable(it, dir))?,
        })
    }

    /// Refuses a writable repository that starts below `spack_repo`: a container sees nothing
    /// above it.
    pub fn check_mountable(&self, workspace: &Workspace) -> Checked<()> {
        let top = workspace.repository.top();
        if top.starts_with(&workspace.packages) {
            return Ok(());
        }
        Err(self.writable_repository.fault(
            "leaves out the spack_repo directory, which Spack needs to see",
            format!("name {}", top.display()),
        ))
    }
}

/// Opens the repository at `root`, which must lie in `checkout` with its recipes.
fn open_inside(value: &Text, root: &Path, checkout: &Path) -> Checked<Repository> {
    let inside = |path: &Path| {
        let path = paths::resolve_or_keep(path);
        if path.starts_with(checkout) {
            return Ok(());
        }
        Err(value.fault(
            format!(
                "leads to {}, outside the writable repository",
                path.display()
            ),
            format!(
                "the package repository and its recipes must lie in {}",
                checkout.display()
            ),
        ))
    };
    inside(root)?;
    let repository = Repository::open(root).map_err(|error| because(value, &error))?;
    inside(&repository.packages_dir())?;
    Ok(repository)
}

/// Finds `builtin`, or else the only repository that fits the spec.
fn find_repository(value: &Text, checkout: &Path, spec: &Spec) -> Checked<Repository> {
    let builtin = checkout.join(BUILTIN);
    if builtin.exists()
        && spec
            .namespace()
            .is_none_or(|namespace| namespace == "builtin")
    {
        return open_inside(value, &builtin, checkout);
    }
    let roots = Repository::find_in(checkout);
    let fits = |root: &&PathBuf| {
        Repository::open(root).is_ok_and(|repository| match spec.namespace() {
            Some(namespace) => repository.namespace == namespace,
            None => repository.contains(spec.name()),
        })
    };
    match (
        &roots[..],
        &roots.iter().filter(fits).collect::<Vec<_>>()[..],
    ) {
        ([], _) => Err(value.fault(
            format!(
                "names {}, which holds no package repository",
                checkout.display()
            ),
            "name a clone of spack-packages, or a directory with a repo.yaml in it or below it",
        )),
        ([root], _) | (_, &[root]) => open_inside(value, root, checkout),
        _ => {
            let names: Vec<_> = (roots.iter())
                .map(|root| {
                    root.strip_prefix(checkout)
                        .unwrap_or(root)
                        .to_string_lossy()
                })
                .collect();
            Err(value.fault(
                format!("holds several package repositories: {}", names.join(", ")),
                format!(
                    "set workspace.spack_repository to one, or write the spec as NAMESPACE.{}",
                    spec.name()
                ),
            ))
        }
    }
}

/// The recipe of the package that `value` names.
pub fn named_recipe(value: &Text, name: &str, repository: &Repository) -> Checked<PathBuf> {
    if !repository.can_hold(name) {
        let likely = name
            .to_lowercase()
            .trim_start_matches('_')
            .replace('_', "-");
        let hint = if repository.can_hold(&likely) {
            format!("did you mean {likely}?")
        } else {
            "give a package's name alone, such as py-numpy".into()
        };
        let fault = format!(
            "names {name:?}, which no package in {} can be called",
            repository.namespace
        );
        return Err(value.fault(fault, hint));
    }
    confined(value, &repository.recipe(name), repository)
}

fn written_recipe(value: &Text, repository: &Repository) -> Checked<PathBuf> {
    let mut path = path_from(value, &repository.root)?;
    if path.extension().is_none() {
        path.push(RECIPE);
    }
    confined(value, &path, repository)
}

/// Resolves a recipe's path, and makes sure that its directory is one package's and nothing more:
/// that directory is what an agent may write to.
fn confined(value: &Text, path: &Path, repository: &Repository) -> Checked<PathBuf> {
    let example = repository.subdirectory.join("zlib").join(RECIPE);
    let hint = format!(
        "give a path under {}, such as {}",
        repository.root.display(),
        example.display()
    );
    let recipe = paths::resolve(path).map_err(|error| {
        let fault = format!(
            "leads to {}, which cannot be followed: {error}",
            path.display()
        );
        value.fault(
            fault,
            "remove the broken link or the file that is in the way",
        )
    })?;
    let packages = paths::resolve_or_keep(&repository.packages_dir());
    if !recipe.starts_with(&packages) && !recipe.starts_with(&repository.root) {
        let fault = format!("leaves the package repository, for {}", recipe.display());
        return Err(value.fault(fault, hint));
    }
    let dir = (recipe.parent())
        .filter(|dir| dir.parent() == Some(&packages))
        .filter(|_| recipe.ends_with(RECIPE) && (recipe.is_file() || !recipe.exists()))
        .and_then(|dir| dir.file_name()?.to_str())
        .ok_or_else(|| value.fault("is not a package.py in a package's own directory", &hint))?;
    let name = repository.name_of(dir);
    let proper = repository.recipe(&name);
    if !repository.can_hold(&name) || !proper.ends_with(Path::new(dir).join(RECIPE)) {
        let name = name.to_lowercase();
        let proper = repository.recipe(&name);
        let hint = match proper.strip_prefix(&repository.root) {
            Ok(proper) if repository.can_hold(&name) => {
                format!("Spack looks for {}", proper.display())
            }
            _ => hint,
        };
        return Err(value.fault(
            format!("is in {dir:?}, a directory that Spack would not read"),
            hint,
        ));
    }
    Ok(recipe)
}

fn executable(value: &Text, base: &Path) -> Checked<PathBuf> {
    let path = existing(value, base)?;
    if path.is_file() && access(&path, AccessFlags::X_OK).is_ok() {
        return Ok(path);
    }
    let fault = format!("names {}, which is not a program", path.display());
    Err(value.fault(fault, "name bin/spack in a Spack checkout"))
}

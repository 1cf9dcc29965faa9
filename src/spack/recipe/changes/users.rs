//! The recipes that use a module, a class or a package, and a cheap sample of them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::releases::Release;
use crate::files::{Digest, tree};
use crate::spack::recipe::repository::Repository;
use crate::spack::recipe::{Directive, Recipe, text_of};
use crate::text::built_in;

/// How many users stand for all.
const SAMPLE: usize = 3;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?m)^[ \t]*(?:from +([0-9A-Za-z_.]+) +)?import +(\([^)]*\)|[^\n#]*)")
});

pub struct User {
    pub name: String,
    file: PathBuf,
    pub text: String,
    /// Whether the archive of its first version is in the download volume.
    pub is_cached: bool,
}

/// Every recipe of a repository, cheapest first.
pub struct Users<'a> {
    repository: &'a Repository,
    all: Vec<User>,
}

/// A few users, and how many there are in all.
pub struct Sample<'a> {
    pub chosen: Vec<&'a User>,
    pub of: usize,
}

impl<'a> Users<'a> {
    /// Reads every recipe. One is cheap if its archive is `cached`, and it has few dependencies.
    pub fn of(repository: &'a Repository, cached: &[Digest]) -> Self {
        let read = repository.names().into_iter().filter_map(|name| {
            let file = repository.recipe(&name);
            let text = text_of(&file)?;
            let first = text.split_once("sha256=").and_then(|it| it.1.get(1..65));
            let first = first.and_then(|it| Digest::try_from(it.to_owned()).ok());
            let is_cached = first.is_some_and(|it| cached.contains(&it));
            Some(User {
                name,
                file,
                text,
                is_cached,
            })
        });
        let mut all: Vec<_> = read.collect();
        all.sort_by_cached_key(|user| {
            let User { name, text, .. } = user;
            let count = |word| text.matches(word).count();
            // The default build system of one that has several may be another.
            let doubts = count("build_system(") + count("conflicts(") + count("requires(");
            (
                !user.is_cached,
                doubts,
                count("depends_on("),
                text.len(),
                name.clone(),
            )
        });
        Self { repository, all }
    }

    pub fn any(&self) -> Sample<'_> {
        sample(self.all.iter(), |_| true)
    }

    /// Those that import a file, also by way of other shared modules. Direct ones come first.
    pub fn importing(&self, file: &Path) -> Sample<'_> {
        sample(self.importers(&[file.to_owned()]).into_iter(), |_| true)
    }

    /// Each module outside the recipes' directories, such as a build system's, with its text.
    fn shared(&self) -> impl Iterator<Item = (PathBuf, String)> {
        let (root, packages) = (&self.repository.root, self.repository.packages_dir());
        let skipped = packages.file_name().and_then(|it| it.to_str());
        let shared = tree::entries(
            root,
            &skipped.into_iter().chain([".git"]).collect::<Vec<_>>(),
        );
        let shared = shared
            .into_iter()
            .flatten()
            .map(|(path, _)| root.join(path));
        let shared = shared.filter(|path| path.extension().is_some_and(|it| it == "py"));
        shared.filter_map(|path| text_of(&path).map(|text| (path, text)))
    }

    fn importers(&self, files: &[PathBuf]) -> Vec<&User> {
        let mut others: Vec<_> = (self.shared())
            .map(|(path, text)| (self.imports(&path, &text), path))
            .collect();
        let own = BTreeSet::from_iter(files.to_owned());
        let mut reached = own.clone();
        while let Some(at) = others
            .iter()
            .position(|(imports, _)| !imports.is_disjoint(&reached))
        {
            reached.insert(others.swap_remove(at).1);
        }

        let mut users = Vec::new();
        for user in self.all.iter().filter(|it| !own.contains(&it.file)) {
            let imports = self.imports(&user.file, &user.text);
            users.extend(
                (!imports.is_disjoint(&reached)).then_some((imports.is_disjoint(&own), user)),
            );
        }
        users.sort_by_key(|(is_indirect, _)| *is_indirect);
        users.into_iter().map(|(_, user)| user).collect()
    }

    /// Those whose class extends the one in a recipe's file.
    pub fn extending(&self, file: &Path, class: &str) -> Sample<'_> {
        let extends = |user: &&User| {
            user.text.contains(class)
                && self.imports(&user.file, &user.text).contains(file)
                && (Recipe::parse(&user.text).classes.iter())
                    .any(|it| it.bases.iter().any(|base| base == class))
        };
        sample(self.all.iter().filter(extends), |_| true)
    }

    /// Those that depend on a package. Where it can, it takes those that always do.
    pub fn depending_on(&self, package: &str) -> Sample<'_> {
        let always =
            |it: &Directive| it.dependency() == Some(package) && it.conditions().is_empty();
        let users = self.naming(package).into_iter();
        sample(users, |recipe| recipe.directives.iter().any(always))
    }

    /// All that declare a dependency on a package, under any condition.
    pub fn naming(&self, package: &str) -> Vec<&User> {
        let declares = declares(package);
        self.all.iter().filter(|it| declares(&it.text)).collect()
    }

    /// All that import a shared module that declares one.
    pub fn inheriting(&self, package: &str) -> Vec<&User> {
        let declares = declares(package);
        let modules = self.shared().filter(|(_, text)| declares(text));
        match &modules.map(|(path, _)| path).collect::<Vec<_>>()[..] {
            [] => Vec::new(),
            modules => self.importers(modules),
        }
    }

    /// Each recipe, and what `read` finds in the shared modules that it imports itself.
    pub fn with_imported<T: Clone>(&self, read: impl Fn(&str) -> Vec<T>) -> Vec<(&User, Vec<T>)> {
        let modules: HashMap<_, _> = (self.shared())
            .map(|(path, it)| (path, read(&it)))
            .collect();
        let found = |user: &User| {
            let imports = self.imports(&user.file, &user.text).into_iter();
            imports
                .filter_map(|it| modules.get(&it))
                .flatten()
                .cloned()
                .collect()
        };
        self.all.iter().map(|user| (user, found(user))).collect()
    }

    /// The files of this repository that a file's imports would run, whether or not they exist.
    fn imports(&self, file: &Path, text: &str) -> BTreeSet<PathBuf> {
        let (root, mut files) = (&self.repository.root, BTreeSet::new());
        let own = format!("spack_repo.{}.", self.repository.namespace);
        for found in IMPORT.captures_iter(text) {
            let from = found.get(1).map_or("", |it| it.as_str());
            let names = found[2].trim_matches(['(', ')']).split(',');
            for name in names.filter_map(|it| it.split_whitespace().next()) {
                let module = from.trim_start_matches('.');
                let dotted = format!("{module}.{name}");
                let dotted = dotted.trim_start_matches('.');
                let (start, rest) = match from.len() - module.len() {
                    0 => (Some(root.as_path()), dotted.strip_prefix(&own)),
                    dots => (file.ancestors().nth(dots), Some(dotted)),
                };
                let Some((start, rest)) = start.zip(rest) else {
                    continue;
                };
                let mut path = start.to_owned();
                for part in rest.split('.') {
                    path.push(part);
                    files.extend([path.with_extension("py"), path.join("__init__.py")]);
                }
            }
        }
        files
    }
}

/// A test of whether a text declares a dependency on `package`.
fn declares(package: &str) -> impl Fn(&str) -> bool {
    let pattern = format!(
        r#"(?:depends_on|extends)\(\s*f?["']{}[@"' +~%^]"#,
        regex::escape(package)
    );
    let pattern = Regex::new(&pattern).ok();
    move |text| pattern.as_ref().is_some_and(|it| it.is_match(text))
}

/// The first few that can be built unattended and `fit`, or else the first.
fn sample<'a>(users: impl Iterator<Item = &'a User>, fits: impl Fn(&Recipe) -> bool) -> Sample<'a> {
    let users: Vec<_> = users.collect();
    let is_fit = |user: &&User| {
        let recipe = Recipe::parse(&user.text);
        let has_release = Release::all(&recipe).iter().any(Release::can_be_built);
        has_release && !user.text.contains("manual_download") && fits(&recipe)
    };
    let mut fit = users.iter().copied().filter(is_fit);
    let first = fit.next().or(users.first().copied());
    Sample {
        chosen: first.into_iter().chain(fit).take(SAMPLE).collect(),
        of: users.len(),
    }
}

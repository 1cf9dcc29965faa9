//! What to build for a change: the specs that it reaches, and what they leave untested.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::reach::{Edit, Reached, SkipIf};
use super::releases::Release;
use super::users::{Sample, Users};
use super::{Changes, MANIFEST, Result};
use crate::files::Digest;
use crate::runner::Toolchain;
use crate::spack::recipe::repository::Repository;
use crate::spack::recipe::{Recipe, text_of};
use crate::spack::spec::{Spec, is_in};
use crate::text::{markdown, plain};

/// How many specs one file's edit adds to the new versions and the default one.
const MOST_SPECS: usize = 12;
const MOST_LISTED: usize = 12;
/// The methods that only a dependent's build calls, by the start of their names.
const FOR_DEPENDENTS: [&str; 4] = ["setup_dependent_", "libs", "headers", "command"];

#[derive(Default)]
pub struct Affected {
    /// The specs to build, each once.
    pub specs: Vec<Spec>,
    /// When each spec that was chosen on a guess may be skipped.
    pub skip_if: HashMap<Spec, SkipIf>,
    /// What was sampled or left out. A recipe's words stand in them as Markdown code.
    pub warnings: Vec<String>,
}

impl Affected {
    /// Selects the specs. A sample prefers recipes whose checksums are `cached` in the download
    /// volume.
    pub fn by(changes: &Changes<'_>, toolchains: &[Toolchain], cached: &[Digest]) -> Result<Self> {
        let repository = changes.repository;
        let (packages, mut shared) = (repository.packages_dir(), Vec::new());
        let mut dirs = BTreeMap::<PathBuf, Vec<String>>::new();
        for file in changes.files()? {
            let below = file.strip_prefix(&packages).ok().and_then(Path::to_str);
            match below.and_then(|it| it.split_once('/')) {
                Some((dir, rest)) => {
                    let others = dirs.entry(packages.join(dir)).or_default();
                    others.extend((rest != "package.py").then(|| rest.to_owned()));
                }
                None => shared.push(file),
            }
        }
        let read = OnceCell::new();
        let users = || read.get_or_init(|| Users::of(repository, cached));
        let mut affected = Self::default();
        for (dir, others) in &dirs {
            let name = repository.name_of(&dir.file_name().unwrap_or_default().to_string_lossy());
            let file = dir.join("package.py");
            let before = changes.before(&file);
            let Some(now) = text_of(&file) else {
                if before.is_some() || file.exists() {
                    affected.add_lost(&name, &file, users());
                }
                continue;
            };
            let (recipe, old) = (Recipe::parse(&now), before.as_deref().unwrap_or_default());
            let edit = Edit::new(old, &recipe, others);
            affected.add_package(&name, &Recipe::parse(old), &edit, toolchains);
            if before.is_some() && !edit.changed.is_empty() {
                affected.add_users(&name, &file, &edit, users());
            }
        }
        for file in &shared {
            if let Some(module) = module_of(file, repository) {
                affected.add_shared(changes, &module, users(), toolchains);
            }
        }
        Ok(affected)
    }

    /// Warns of changes to the checkout's other repositories, since a command verifies one.
    pub fn warn_of_other_repositories(&mut self, changes: &Changes<'_>, checkout: &Path) {
        let roots = Repository::find_in(checkout).into_iter();
        let others = roots.filter_map(|root| Repository::open(&root).ok());
        for other in others.filter(|it| it.root != changes.repository.root) {
            let files = Changes::since(&other, &changes.fork).and_then(|it| it.files());
            if files.is_ok_and(|files| !files.is_empty()) {
                let name = code(&other.namespace);
                self.warn(format!(
                    "the repository {name} changed too; verify it with --packages"
                ));
            }
        }
    }

    /// Adds each new or altered version, the default one if more has changed, and what that
    /// reaches.
    pub(super) fn add_package(
        &mut self,
        name: &str,
        old: &Recipe,
        edit: &Edit<'_>,
        toolchains: &[Toolchain],
    ) {
        let is_new = |it: &&Release| {
            old.named("version")
                .all(|was| was.call != it.directive.call)
        };
        let default = edit.default().filter(|it| !is_new(it)).map(|it| it.version);
        let spec = |version: Option<&str>, settings: &str| match version {
            Some(version) if Some(version) != default => {
                // `@1.2` also means 1.2.1.
                let mut all = edit.releases.iter().map(|it| it.version);
                let is_ambiguous = all.clone().any(|it| it == version)
                    && all.any(|other| other != version && is_in(other, version));
                let sign = if is_ambiguous { "=" } else { "" };
                format!("{name}@{sign}{version}{settings}")
            }
            _ => format!("{name}{settings}"),
        };
        let new = edit.releases.iter().filter(is_new);
        let (built, unfit): (Vec<_>, Vec<_>) = new.partition(|it| it.can_be_built());
        if built.is_empty() || !edit.changed.is_empty() {
            self.add(&spec(edit.default().map(|it| it.version), ""), None);
        }
        for release in &built {
            self.add(&spec(Some(release.version), ""), None);
        }

        let mut reach = edit.reach(toolchains);
        reach
            .versions
            .extend(unfit.iter().map(|it| it.version.to_owned()));
        let text = |it: &Reached| spec(it.version.as_deref(), &it.settings);
        let taken = self.add_bounded(&mut reach.specs, text);
        let versions = taken.iter().filter_map(|it| it.version.as_deref());
        for version in versions
            .chain(built.iter().map(|it| it.version))
            .chain(default)
        {
            reach.versions.remove(version);
        }
        let name = code(name);
        if !reach.versions.is_empty() {
            let versions = list(&reach.versions);
            self.warn(format!(
                "the change also reaches {name} at {versions}, which is not built"
            ));
        }
        if !reach.unmet.is_empty() {
            let conditions = list(&reach.unmet);
            self.warn(format!(
                "a change to {name} holds only with {conditions}, which is not tried"
            ));
        }
    }

    /// Adds up to `MOST_SPECS` of `reached`, and returns those that are among the specs afterwards.
    fn add_bounded<'r>(
        &mut self,
        reached: &'r mut [Reached],
        text: impl Fn(&Reached) -> String,
    ) -> Vec<&'r Reached> {
        reached.sort_by_key(|it| it.rank);
        let (most, mut taken, mut left) =
            (self.specs.len() + MOST_SPECS, Vec::new(), BTreeSet::new());
        for one in &*reached {
            let text = text(one);
            if self.specs.len() < most || self.specs.iter().any(|it| it.as_str() == text) {
                self.add(&text, Some(one.skip_if));
                taken.push(one);
            } else {
                left.insert(text);
            }
        }
        if !left.is_empty() {
            self.warn(format!(
                "the change also reaches {}, which is not built",
                list(&left)
            ));
        }
        taken
    }

    /// Adds recipes that run this one's code: its subclasses, and for some methods its dependents.
    fn add_users(&mut self, name: &str, file: &Path, edit: &Edit<'_>, users: &Users<'_>) {
        if let Some(class) = edit.recipe.package() {
            self.add_sample(name, "extend", &users.extending(file, &class.name));
        }
        let mut methods = edit.changed.iter().filter_map(|it| it.method.as_deref());
        if methods.any(|method| FOR_DEPENDENTS.iter().any(|it| method.starts_with(it))) {
            self.add_sample(name, "depend on", &users.depending_on(name));
        }
    }

    /// Adds the users of a recipe that is gone or cannot be read.
    fn add_lost(&mut self, name: &str, file: &Path, users: &Users<'_>) {
        if file.exists() {
            self.add(name, None);
        }
        self.add_sample(name, "depend on", &users.depending_on(name));
        self.add_sample(name, "import", &users.importing(file));
    }

    fn add_shared(
        &mut self,
        changes: &Changes<'_>,
        file: &Path,
        users: &Users<'_>,
        toolchains: &[Toolchain],
    ) {
        let repository = changes.repository;
        let name = file
            .strip_prefix(&repository.root)
            .unwrap_or(file)
            .to_string_lossy();
        let is_above_all = file.ends_with("__init__.py")
            && file
                .parent()
                .is_some_and(|it| repository.packages_dir().starts_with(it));
        let sample = if is_above_all || name == MANIFEST {
            users.any()
        } else {
            users.importing(file)
        };
        self.add_sample(&name, "use", &sample);
        let Some(user) = sample.chosen.first() else {
            if file.exists() {
                self.warn(format!(
                    "no recipe uses {}, so its change is not tested",
                    code(&name)
                ));
            }
            return;
        };
        if let Some(now) = text_of(file).filter(|_| name != MANIFEST) {
            let module = Recipe::parse(&now);
            let edit = Edit::new(&changes.before(file).unwrap_or_default(), &module, &[]);
            let mut reached = edit.reach(toolchains).specs;
            for one in &mut reached {
                // The user may take another class of the module, which lacks the variant.
                one.skip_if = SkipIf::Unsatisfiable;
            }
            self.add_bounded(&mut reached, |it| format!("{}{}", user.name, it.settings));
        }
    }

    fn add_sample(&mut self, changed: &str, verb: &str, sample: &Sample<'_>) {
        let names: Vec<_> = sample.chosen.iter().map(|it| &it.name).collect();
        for name in &names {
            self.add(name, Some(SkipIf::Conflict));
        }
        if !names.is_empty() {
            let (changed, of, names) = (code(changed), sample.of, list(names));
            self.warn(format!(
                "{changed} changed, and is tested by {names}, of the recipes that {verb} it ({of} in all)"
            ));
        }
    }

    /// Adds a spec. One that is added twice keeps the stricter condition for skipping it.
    fn add(&mut self, text: &str, skip_if: Option<SkipIf>) {
        let Ok(spec) = text.parse::<Spec>() else {
            return self.warn(format!("{} is no spec, and is not built", code(text)));
        };
        tracing::debug!(%spec, ?skip_if, "the change reaches a spec");
        let is_known = self.specs.contains(&spec);
        let earlier = self.skip_if.remove(&spec);
        let skip_if = if is_known {
            earlier.min(skip_if)
        } else {
            skip_if
        };
        self.skip_if.extend(skip_if.map(|it| (spec.clone(), it)));
        self.specs.extend((!is_known).then_some(spec));
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// The file that recipes load a shared file by: itself, or a module beside it that names it.
fn module_of(file: &Path, repository: &Repository) -> Option<PathBuf> {
    let is_python = |path: &Path| path.extension().is_some_and(|it| it == "py");
    if is_python(file) || file == repository.root.join(MANIFEST) {
        return Some(file.to_owned());
    }
    let name = file.file_name()?.to_str()?;
    let beside = std::fs::read_dir(file.parent()?)
        .ok()?
        .flatten()
        .map(|it| it.path());
    beside
        .filter(|it| is_python(it) && text_of(it).is_some_and(|text| text.contains(name)))
        .min()
}

pub(super) fn code(text: &str) -> String {
    markdown::code(&plain(text))
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter().map(|it| code(it.as_ref()));
    let listed = items
        .by_ref()
        .take(MOST_LISTED)
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

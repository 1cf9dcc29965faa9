//! What a release declares, in the names of Spack's packages and of its recipe's variants.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::line::{Line, words};
use super::{Release, Subject};
use crate::diagnosis::Missing;
use crate::spack::recipe::catalog::{self, Catalog};
use crate::spack::recipe::survey::{Bounds, Gate, Need, Survey, System, Tree, join};
use crate::spack::recipe::update::when::When;
use crate::spack::recipe::{Directive, Recipe, Value, changes};
use crate::spack::spec::Version;
use crate::text::one_line;

/// The tools that a recipe of any class may run, and whose build files then give a floor.
const TOOLS: [(System, &str); 3] = [
    (System::Cmake, "cmake"),
    (System::Meson, "meson"),
    (System::Cargo, "rust"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Python, R or Perl.
    Interpreter,
    /// A package of one of those, whose metadata lists every one that is needed.
    #[default]
    Package,
    /// What the build system itself runs.
    Tool,
    /// What a build file looks for, as far as reading it can tell.
    Library,
    Language,
}

/// One thing that a release needs.
#[derive(Clone, Debug, Default)]
pub struct Want {
    /// Its name in Spack. If it has no recipe, the name that it would have by custom.
    pub name: String,
    pub has_recipe: bool,
    pub role: Role,
    /// Its versions, and terms such as `+toml`.
    pub asks: When,
    /// Its types. None stand for Spack's default.
    pub kinds: Vec<String>,
    /// The terms under which it is needed, such as `+mpi`.
    pub terms: Vec<String>,
    pub pythons: Bounds,
    /// The one platform that needs it.
    pub platform: Option<&'static str>,
    /// Whether the release may do without it. Its versions count only if the recipe has it.
    pub is_optional: bool,
    pub is_backend: bool,
    /// What the release calls it, and the file that does.
    pub thing: Option<Missing>,
    pub file: String,
    /// The releases that its recipe has and that are not deprecated. `None` if they are computed,
    /// or if any will do.
    pub known: Option<Vec<String>>,
}

/// The recipes of the dependencies, which both releases and several lines of each may ask for.
pub type Parsed = RefCell<BTreeMap<String, Option<Recipe>>>;

#[derive(Default)]
pub struct Declared {
    /// Those of the build systems that the recipe's class names.
    pub surveys: Vec<Survey>,
    pub wants: Vec<Want>,
}

/// The build systems that a recipe's class names. A Makefile declares nothing.
pub fn systems(recipe: &Recipe) -> impl Iterator<Item = System> {
    let all = System::ALL.iter().copied();
    all.filter(|it| *it != System::Makefile && recipe.builds_with(it.class()))
}

fn survey(recipe: &Recipe, tree: &Tree, system: System) -> Option<Survey> {
    let named = (recipe.attributes.iter()).find(|it| it.name == system.dir_attribute());
    let named = named.and_then(|it| Survey::in_dir(tree, system, &join("", it.value.text()?)));
    named.or_else(|| Survey::of(tree, &[system]))
}

/// Of a crate and the workspaces above it, the one that asks for the latest compiler.
fn strictest_crate(tree: &Tree, manifest: &str) -> Option<Survey> {
    // The last of equals counts, which is then the workspace that a crate inherits from.
    let dirs = manifest.rmatch_indices('/').map(|(at, _)| &manifest[..at]);
    let surveys = (dirs.chain([""])).filter_map(|dir| Survey::in_dir(tree, System::Cargo, dir));
    surveys.max_by_key(|it| Version::parse(it.tools.first()?.1.list().trim_end_matches(':')))
}

/// The on/off variant of a recipe that `version` has under a name such as that of an extra.
pub fn variant<'a>(recipe: &'a Recipe, name: &str, version: &str) -> Option<(&'a str, bool)> {
    let spelt = |name: &str| name.to_lowercase().replace('_', "-");
    recipe.named("variant").find_map(|it: &Directive| {
        let own = it.call.argument(0, "name")?.text()?;
        let is_on = match it.call.argument(1, "default") {
            Some(Value::Text(_)) => return None,
            default => default == Some(&Value::Code("True".into())),
        };
        let when = When::of(&it.conditions())?;
        (spelt(own) == spelt(name) && when.versions.holds(version)).then_some((own, is_on))
    })
}

/// What a release's surveys ask of a recipe.
pub fn wants(
    subject: &Subject,
    recipe: &Recipe,
    release: Release,
    surveys: &[Survey],
    parsed: &Parsed,
) -> Vec<Want> {
    let reader = Reader {
        catalog: subject.catalog,
        parsed,
        recipe,
        version: release.version,
    };
    let mut all: Vec<Want> = Vec::new();
    let lines = Line::all(recipe);
    let has = |name| {
        lines
            .iter()
            .any(|it| it.name == name && it.applies_to(release.version))
    };
    let has_choice = recipe
        .named("build_system")
        .any(|it| it.call.positional.len() > 1);
    for survey in surveys {
        // A recipe that generates `configure` knows which of the Autotools that takes.
        let is_chosen = survey.system == System::Python
            || survey.system == System::Autotools && has("autoconf");
        let mut wants = reader.tools(survey, is_chosen);
        wants.extend(survey.needs.iter().filter_map(|it| reader.need(it, survey)));
        wants.extend(Reader::languages(survey));
        for want in wants.iter_mut().filter(|_| has_choice) {
            (want.terms).push(format!("build_system={}", survey.system.variant()));
        }
        all.extend(wants);
    }
    for (system, tool) in TOOLS {
        if !recipe.builds_with(system.class()) && has(tool) {
            let named = (surveys.iter())
                .find_map(|it| it.cargo_manifest.as_deref())
                .filter(|_| system == System::Cargo);
            let survey = match named {
                Some(manifest) => strictest_crate(release.tree, manifest),
                None => survey(recipe, release.tree, system),
            };
            all.extend(survey.iter().flat_map(|it| reader.tools(it, true)));
        }
    }
    all.retain(|it| it.name != subject.package);
    all
}

impl Declared {
    pub fn read(subject: &Subject, recipe: &Recipe, release: Release, parsed: &Parsed) -> Self {
        let surveys = systems(recipe).filter_map(|it| survey(recipe, release.tree, it));
        let surveys: Vec<_> = surveys.collect();
        Self {
            wants: wants(subject, recipe, release, &surveys, parsed),
            surveys,
        }
    }

    /// The first and a late release of each series of Python that the release allows.
    pub fn pythons(&self) -> Vec<String> {
        let all = (6..22).flat_map(|minor| [0, 99].map(|patch| format!("3.{minor}.{patch}")));
        let own = self
            .wants
            .iter()
            .find(|it| it.role == Role::Interpreter && it.name == "python");
        let allowed = |it: &String| own.is_none_or(|own| own.asks.versions.holds(it));
        let allowed: Vec<_> = all.clone().filter(allowed).collect();
        if allowed.is_empty() {
            all.collect()
        } else {
            allowed
        }
    }

    pub fn of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Want> {
        self.wants.iter().filter(move |it| it.name == name)
    }
}

struct Reader<'a> {
    catalog: &'a Catalog<'a>,
    parsed: &'a Parsed,
    recipe: &'a Recipe,
    version: &'a str,
}

impl Reader<'_> {
    fn tools(&self, survey: &Survey, is_optional: bool) -> Vec<Want> {
        let tools = survey.tools.iter().map(|(name, versions)| Want {
            role: Role::Tool,
            kinds: words("build"),
            is_optional,
            file: survey.file.clone(),
            ..self.package(name, versions, &[])
        });
        tools.collect()
    }

    /// A Python project's C files need not be compiled, so they declare nothing.
    fn languages(survey: &Survey) -> impl Iterator<Item = Want> {
        let declared = (survey.languages.iter()).filter(|_| survey.system != System::Python);
        declared.map(|name| Want {
            name: (*name).to_owned(),
            has_recipe: true,
            role: Role::Language,
            is_optional: survey.optional_languages.contains(name),
            kinds: words("build"),
            file: survey.file.clone(),
            ..Want::default()
        })
    }

    fn need(&self, need: &Need, survey: &Survey) -> Option<Want> {
        let (terms, is_optional) = match &need.gate {
            Gate::Always => (Vec::new(), false),
            Gate::Option(option, value) => match self.variant_for(option, survey) {
                Some(name) => (
                    vec![format!("{}{name}", if *value { '+' } else { '~' })],
                    false,
                ),
                // An extra that no variant offers is nothing to this recipe.
                None if need.kind.is_some() => return None,
                None => {
                    let default = survey.switch(option).and_then(|it| it.default);
                    let is_left = !self.recipe.text().contains(option.as_str());
                    (Vec::new(), !is_left || default != Some(*value))
                }
            },
            Gate::Maybe | Gate::Never => (Vec::new(), true),
        };
        let found = self.catalog.provider_for(&need.thing, self.recipe);
        if found.is_none() && catalog::is_built_in(&need.thing) {
            return None;
        }
        let mut extras = need.extras.clone();
        let found = found.or_else(|| {
            extras.push("python".into());
            self.catalog.with_bindings(&need.thing)
        });
        let name =
            found.or_else(|| Some(catalog::guesses(&need.thing).into_iter().next()?.name))?;
        let role = match (need.kind, name.as_str()) {
            (None, _) => Role::Library,
            (_, "python" | "r" | "perl") => Role::Interpreter,
            _ => Role::Package,
        };
        let custom = || match need.thing {
            Missing::Tool(_) => Some("build"),
            _ => self.catalog.provider(&need.thing)?.kind,
        };
        let mut want = Want {
            role,
            kinds: need.kind.or_else(custom).map(words).unwrap_or_default(),
            terms,
            pythons: need.pythons.clone(),
            platform: need.is_linux_only.then_some("linux"),
            is_optional,
            is_backend: need.kind == Some("build")
                && matches!(&need.thing, Missing::PythonModule(it) if survey.backend.as_ref() == Some(it)),
            thing: Some(need.thing.clone()),
            file: need.file.clone(),
            ..self.package(&name, &need.versions, &extras)
        };
        // `--with-foo` only suggests that there is such a library.
        if let (System::Autotools, Missing::CmakePackage(name)) = (survey.system, &need.thing) {
            let name = name.trim_start_matches("lib").to_owned();
            (want.is_optional, want.thing) = (true, Some(Missing::Library(name)));
        }
        want.use_spacks_numbers();
        Some(want)
    }

    /// The variant that sets one of the project's options.
    fn variant_for(&self, option: &str, survey: &Survey) -> Option<String> {
        let text = self.recipe.text();
        let passed = text.split_once(&format!("from_variant(\"{option}\", \""));
        let passed = passed.and_then(|(_, rest)| rest.split('"').next());
        let customary = survey
            .switch(option)?
            .variant(survey.name.as_deref().unwrap_or_default());
        let mut names = [passed, Some(option), customary.as_deref()]
            .into_iter()
            .flatten();
        names.find_map(|it| Some(variant(self.recipe, it, self.version)?.0.to_owned()))
    }

    /// What the catalog knows of a package that is wanted in some versions, and with some extras.
    fn package(&self, name: &str, versions: &Bounds, extras: &[String]) -> Want {
        let mut want = Want {
            name: name.to_owned(),
            has_recipe: self.catalog.has(name) || self.recipe.depends_on(name),
            ..Want::default()
        };
        want.asks.versions = versions.clone();
        if versions.is_any() && extras.is_empty() {
            return want;
        }
        let mut parsed = self.parsed.borrow_mut();
        let recipe = parsed.entry(name.to_owned());
        let Some(recipe) = &*recipe.or_insert_with(|| self.catalog.recipe(name)) else {
            return want;
        };
        let releases = changes::Release::all(recipe);
        let usable = releases.iter().filter(|it| it.can_be_built());
        let known: Vec<_> = usable.map(|it| it.version.to_owned()).collect();
        want.asks.versions = versions.spelt_for(&known);
        if let Some(newest) = known.iter().find(|it| versions.allows(it)) {
            let off =
                (extras.iter()).filter_map(|it| variant(recipe, it, newest).filter(|it| !it.1));
            want.asks.terms = off.map(|(name, _)| format!("+{name}")).collect();
        }
        let is_listed = recipe.named("version").all(|it| it.version().is_some());
        want.known = (is_listed && !releases.is_empty()).then_some(known);
        want
    }
}

impl Line {
    /// The line that says what is wanted, for every version.
    pub fn of(want: &Want) -> Self {
        Self {
            name: want.name.clone(),
            asks: want.asks.clone(),
            kinds: want.kinds.clone(),
            when: When {
                terms: want.terms.clone(),
                ..When::default()
            },
            pythons: want.pythons.clone(),
            ..Self::default()
        }
    }
}

impl Want {
    /// Whether its recipe has a release within `versions`, as far as that can be told.
    pub fn has_release_in(&self, versions: &Bounds) -> bool {
        let fits = |known: &Vec<String>| known.iter().any(|it| versions.allows(it));
        versions.is_any() || self.known.as_ref().is_none_or(fits)
    }

    /// Its versions, less a ceiling that means nothing.
    pub fn meant(&self) -> Bounds {
        let versions = &self.asks.versions;
        if is_below_python_4(&self.name, versions) {
            return versions.floor();
        }
        versions.clone()
    }

    /// The first argument of its `depends_on`.
    pub fn spec(&self) -> String {
        let asks = self.asks.to_string();
        let is_apart = self.asks.versions.is_any() && !asks.starts_with(['+', '~']);
        let spec = format!("{}{}{asks}", self.name, if is_apart { " " } else { "" });
        spec.trim().replace('"', "'")
    }

    /// When it is needed, whatever the version of the package that needs it.
    pub fn condition(&self) -> When {
        let mut terms = self.terms.clone();
        terms.extend(self.platform.map(|it| format!("platform={it}")));
        terms.extend((!self.pythons.is_any()).then(|| format!("^python{}", self.pythons)));
        When {
            terms,
            ..When::default()
        }
    }

    pub fn is_only_for_build(&self) -> bool {
        self.kinds == ["build"]
    }

    /// Such as `py-gast@0.7: with +x`, for a sentence.
    pub fn described(&self) -> String {
        let mut words = format!("{}{}", self.name, self.asks.versions);
        if !self.terms.is_empty() {
            words = format!("{words} with {}", self.terms.join(" "));
        }
        if !self.pythons.is_any() {
            words = format!("{words} on python{}", self.pythons);
        }
        one_line(&words, 200)
    }

    /// Drops or mends the versions where the release does not count them as Spack does.
    fn use_spacks_numbers(&mut self) {
        let major = |version: &str| version.split(['.', ':']).next()?.parse::<u64>().ok();
        let versions = &self.asks.versions;
        let known = self.known.as_deref().unwrap_or_default();
        let is_virtual = catalog::providers_of(&self.name).next().is_some();
        let is_unlike = match &self.thing {
            // A virtual's versions are those of an interface.
            _ if self.role == Role::Library && is_virtual => true,
            // FreeType 2.13 is 26.1 to pkg-config.
            Some(Missing::PkgConfig(_)) => {
                let newest = known.iter().filter_map(|it| major(it)).max();
                (major(&versions.list()).zip(newest)).is_some_and(|(own, newest)| own > newest + 1)
            }
            // A module that is not its distribution's main one may have numbers of its own.
            Some(thing @ Missing::PerlModule(_)) if self.role == Role::Package => {
                let is_main = catalog::guesses(thing)
                    .iter()
                    .any(|it| it.name == self.name);
                self.asks.versions = as_decimal(versions, known);
                !is_main && !self.has_release_in(&self.asks.versions)
            }
            _ => false,
        };
        if is_unlike {
            self.asks.versions = Bounds::default();
        }
    }
}

/// Whether the ceiling is that of `python<4`, which is a figure of speech.
pub fn is_below_python_4(name: &str, versions: &Bounds) -> bool {
    name == "python" && versions.ceiling().list() == ":3"
}

/// A Perl module's floor in numbers that Spack orders alike. To Perl, 1.3 is later than 1.25.
fn as_decimal(versions: &Bounds, known: &[String]) -> Bounds {
    let number = |text: &str| text.parse::<f64>().ok();
    let Some(floor) = versions.list().strip_suffix(':').and_then(number) else {
        return versions.clone();
    };
    let meets = |it: &&String| number(it).map_or(versions.allows(it), |it| it >= floor);
    if known.iter().all(|it| meets(&it) == versions.allows(it)) {
        return versions.clone();
    }
    // `known` is in Spack's order, the highest first.
    if let Some(lowest) = known.iter().rfind(meets) {
        return Bounds::at_least(lowest);
    }
    let decimals = known
        .iter()
        .filter_map(|it| Some(it.split_once('.')?.1.len()));
    let decimals = decimals.max().unwrap_or_default();
    Bounds::at_least(&format!("{floor:.decimals$}"))
}

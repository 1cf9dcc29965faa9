//! The recipes that depend directly on a package, as specs that are sure to use it.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::affected::code;
use super::reach::Edit;
use super::users::{User, Users};
use crate::files::Digest;
use crate::runner::Toolchain;
use crate::spack::recipe::catalog::providers_of;
use crate::spack::recipe::repository::Repository;
use crate::spack::recipe::{LANGUAGES, Recipe, Statement, statements, text_of};
use crate::spack::spec::{Spec, VersionList};
use crate::text::{built_in, count};

/// A dependency's name, and the rest of its line.
static DEPENDENCY: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"(?:depends_on|extends)\(\s*f?["']([\w-]+)(.*)"#));

#[derive(Clone, Debug)]
pub struct Dependent {
    /// Such as `app +xml ^lib@2.0`.
    pub spec: Spec,
    /// The spec that it is a dependent of: `lib@2.0`.
    pub of: Spec,
    /// With any version and variants of that package, if `of` asks for some: `app +xml ^lib`.
    pub unpinned: Option<Spec>,
    /// A base class has the dependency, under conditions that the recipe may never meet.
    pub is_inherited: bool,
}

/// How to choose among a repository's recipes.
pub struct Search<'a> {
    pub repository: &'a Repository,
    pub toolchains: &'a [Toolchain],
    /// How many for each spec. `None` is all.
    pub most: Option<usize>,
    /// The checksums in the download volume.
    pub cached: &'a [Digest],
    /// If not, a recipe whose archive is missing cannot be built however cheap it is.
    pub is_online: bool,
    /// The packages whose other versions or variants have changed too. A recipe that cannot take
    /// the spec of one is built with what it can take.
    pub changed_elsewhere: &'a [&'a str],
}

impl Search<'_> {
    /// The dependents of each spec, the cheapest first, and a warning for those that are left out.
    pub fn dependents_of(&self, specs: &[Spec]) -> (Vec<Dependent>, Vec<String>) {
        let users = Users::of(self.repository, self.cached);
        let inherited = users.with_imported(needs_of_heirs);
        let needs = inherited.iter().map(|(user, inherited)| {
            let own = needs_in(&user.text, |rest| !rest.contains("when=\"+"));
            let all = own.chain(inherited.iter().map(String::as_str));
            (user.name.as_str(), all.collect())
        });
        let needs: HashMap<_, _> = needs.collect();
        let (mut chosen, mut warnings) = (Vec::<Dependent>::new(), Vec::new());
        for spec in specs {
            let Some(text) = text_of(&self.repository.recipe(spec.name())) else {
                continue;
            };
            let names = names_of(spec.name(), &Recipe::parse(&text));
            let mut candidates = candidates(&users, &names);
            candidates.retain(|(user, _)| user.name != spec.name());
            let built = closure(spec.name(), &needs);
            candidates.sort_by_cached_key(|(user, _)| {
                let cost = closure(&user.name, &needs).difference(&built).count();
                (!self.is_online && !user.is_cached, cost)
            });

            let any = (spec.name().parse().ok())
                .filter(|_| self.changed_elsewhere.contains(&spec.name()));
            let (all, mut taken, mut unfit) = (candidates.len(), 0, 0);
            for (user, is_inherited) in candidates {
                if self.most == Some(taken) {
                    break;
                }
                let taking = |of| self.dependent(user, is_inherited, &names, of);
                let Some(dependent) = taking(spec).or_else(|| taking(any.as_ref()?)) else {
                    unfit += 1;
                    continue;
                };
                taken += 1;
                let is_known = specs.contains(&dependent.spec)
                    || chosen.iter().any(|it| it.spec == dependent.spec);
                chosen.extend((!is_known).then_some(dependent));
            }
            warnings.extend(left_out(spec, all, taken, unfit));
        }
        (chosen, warnings)
    }

    /// The spec of `user` that takes `of` and is nearest to its default, if it has one.
    fn dependent(
        &self,
        user: &User,
        is_inherited: bool,
        names: &[String],
        of: &Spec,
    ) -> Option<Dependent> {
        if user.text.contains("manual_download") {
            return None;
        }
        let own = if is_inherited {
            String::new()
        } else {
            self.settings(user, names, of)?
        };
        let with = |dependency: &str| format!("{}{own} ^{dependency}", user.name).parse().ok();
        Some(Dependent {
            spec: with(of.as_str())?,
            unpinned: with(of.name()).filter(|_| of.as_str() != of.name()),
            of: of.clone(),
            is_inherited,
        })
    }

    /// The version and variants with which a recipe depends on one of `names`, and allows `of`.
    fn settings(&self, user: &User, names: &[String], of: &Spec) -> Option<String> {
        let recipe = Recipe::parse(&user.text);
        let edit = Edit::new(&user.text, &recipe, &[]);
        let (default, all) = (edit.default().map(|it| it.version), statements(&user.text));
        let wanted = of.root_parts().into_iter().find_map(versions_in);
        let (mut ways, mut barred) = (Vec::new(), BTreeSet::new());
        for (statement, named) in all.iter().filter_map(|it| Some((it, dependency(it)?))) {
            if !names.iter().any(|it| it == named.name()) {
                continue;
            }
            let allowed = named.root_parts().into_iter().find_map(versions_in);
            let is_barred = named.name() == of.name()
                && (allowed.zip(wanted.as_ref())).is_some_and(|(a, b)| !a.intersects(b));
            for case in &statement.cases {
                for way in edit.ways(case, self.toolchains) {
                    if is_barred {
                        barred.insert(way);
                    } else {
                        ways.push(way);
                    }
                }
            }
        }
        ways.retain(|(version, settings)| {
            let always = (*version, String::new());
            !barred.contains(&always) && !barred.contains(&(*version, settings.clone()))
        });
        let distance = |(version, settings): &(Option<&str>, String)| {
            (*version != default, settings.matches(' ').count())
        };
        let (version, settings) = ways.into_iter().min_by_key(distance)?;
        let version = version.filter(|_| version != default);
        Some(version.map_or(String::new(), |it| format!("@={it}")) + &settings)
    }
}

/// A package's name, and the virtual packages that it provides. Every C recipe needs a compiler.
fn names_of(package: &str, recipe: &Recipe) -> Vec<String> {
    let provided = recipe.named("provides").flat_map(|it| &it.call.positional);
    let provided = provided.filter_map(|it| it.text()?.parse::<Spec>().ok());
    let mut names: BTreeSet<_> = provided.map(|it| it.name().to_owned()).collect();
    names.retain(|it| !LANGUAGES.contains(&it.as_str()));
    names.insert(package.to_owned());
    names.into_iter().collect()
}

/// Each recipe that depends on one of `names`, and whether only its base class says so.
fn candidates<'a>(users: &'a Users<'_>, names: &[String]) -> Vec<(&'a User, bool)> {
    let own = names.iter().flat_map(|it| users.naming(it));
    let inherited = names.iter().flat_map(|it| users.inheriting(it));
    let mut seen = BTreeSet::new();
    let all = (own.map(|it| (it, false))).chain(inherited.map(|it| (it, true)));
    all.filter(|(user, _)| seen.insert(&user.name)).collect()
}

/// What a `depends_on` or an `extends` asks for, unless only the package's tests need it.
fn dependency(statement: &Statement) -> Option<Spec> {
    let directive = statement.directive.as_deref()?;
    let has = |word: &str| statement.strings.iter().any(|it| it == word);
    let is_for_tests = has("test") && !["build", "link", "run"].into_iter().any(has);
    let text = statement.strings.first()?;
    // Of a computed spec, such as f"hdf5@{version}", only the name is known.
    let name = text.split(['@', '{', ' ']).next()?;
    let spec = text.parse().or_else(|_| name.parse()).ok();
    spec.filter(|_| matches!(directive, "depends_on" | "extends") && !is_for_tests)
}

fn versions_in(part: &str) -> Option<VersionList> {
    VersionList::parse(part.strip_prefix('@')?)
}

/// What a build system's module makes each of its recipes need, such as Rust or Python.
fn needs_of_heirs(module: &str) -> Vec<String> {
    let counts = |rest: &str| !rest.contains("when=") || rest.contains("build_system=");
    needs_in(module, counts).map(str::to_owned).collect()
}

/// The dependencies the rest of whose line `counts`. A provider stands for a virtual package.
fn needs_in(text: &str, counts: fn(&str) -> bool) -> impl Iterator<Item = &str> {
    let always = DEPENDENCY
        .captures_iter(text)
        .filter(move |it| counts(&it[2]));
    let names = always.filter_map(|it| Some(it.get(1)?.as_str()));
    let names = names.filter(|it| !LANGUAGES.contains(it));
    names.map(|it| providers_of(it).next().unwrap_or(it))
}

/// A package and all that it needs, by which its cost is estimated.
fn closure<'a>(package: &'a str, needs: &HashMap<&str, Vec<&'a str>>) -> BTreeSet<&'a str> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![package]);
    while let Some(name) = pending.pop() {
        if found.insert(name) {
            pending.extend(needs.get(name).into_iter().flatten());
        }
    }
    found
}

fn left_out(spec: &Spec, all: usize, taken: usize, unfit: usize) -> Option<String> {
    let (spec, recipes) = (code(spec.as_str()), count(all, "recipe"));
    let built = format!("{taken} of the {recipes} that can depend on {spec} are built");
    match unfit {
        _ if all == 0 => Some(format!("no recipe depends on {spec}")),
        0 => (taken < all).then_some(built),
        _ => Some(format!(
            "{built}; {unfit} cannot take it here, or cannot be built unattended"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    const RECIPES: [(&str, &str); 12] = [
        ("lib", "provides('lib-api'); provides('c')"),
        ("plain", "depends_on('lib'); depends_on('c')"),
        (
            "heavy",
            "depends_on('lib'); depends_on('plain'); depends_on('deep')",
        ),
        ("deep", "depends_on('x'); depends_on('y'); depends_on('c')"),
        ("virtual", "depends_on('lib-api@1'); depends_on('x')"),
        (
            "optional",
            "variant('xml', default=False); depends_on('lib', when='+xml')",
        ),
        ("formerly", "depends_on('lib', when='@:1')"),
        (
            "capped",
            "depends_on('lib'); depends_on('lib@:1', when='@2:')",
        ),
        ("never", "depends_on('lib@:1')"),
        ("tests", "depends_on('lib', type='test')"),
        ("mac", "depends_on('lib', when='platform=darwin')"),
        ("heir", "from spack_repo.builtin.build_systems import house"),
    ];

    fn dependents(spec: &str, most: Option<usize>) -> (Vec<String>, Vec<String>) {
        among(&RECIPES, spec, most, &[])
    }

    fn among(
        recipes: &[(&str, &str)],
        spec: &str,
        most: Option<usize>,
        changed_elsewhere: &[&str],
    ) -> (Vec<String>, Vec<String>) {
        let dir = tempfile::tempdir().unwrap();
        let repository = Repository::empty_in(dir.path());
        for (name, body) in recipes {
            let body = body.replace("; ", "\n    ");
            let text =
                format!("class A(Package):\n    version('2')\n    version('1')\n    {body}\n");
            files::write(&repository.recipe(name), text).unwrap();
        }
        let house = repository.root.join("build_systems/house.py");
        files::write(&house, "class House:\n    depends_on('lib')\n").unwrap();
        let cargo = repository.root.join("build_systems/cargo.py");
        files::write(&cargo, "class Cargo:\n    depends_on('rust')\n").unwrap();
        let search = Search {
            repository: &repository,
            toolchains: &[Toolchain::default()],
            most,
            cached: &[],
            is_online: true,
            changed_elsewhere,
        };
        let (chosen, warnings) = search.dependents_of(&[spec.parse().unwrap()]);
        let specs = chosen.iter().map(|it| it.spec.to_string());
        (specs.collect(), warnings)
    }

    #[test]
    fn each_dependent_gets_the_version_and_variants_with_which_it_takes_the_spec() {
        let (mut specs, warnings) = dependents("lib@2 +pic", None);
        let costly = specs.split_off(specs.len() - 2);
        assert_eq!(costly, ["virtual ^lib@2 +pic", "heavy ^lib@2 +pic"]);
        specs.sort();
        let cheap = ["capped@=1", "formerly@=1", "heir", "optional +xml", "plain"];
        assert_eq!(specs, cheap.map(|it| format!("{it} ^lib@2 +pic")));
        let warning = "7 of the 10 recipes that can depend on `lib@2 +pic` are built; 3 cannot \
                       take it here, or cannot be built unattended";
        assert_eq!(warnings, [warning]);
    }

    #[test]
    fn what_a_build_system_needs_counts_as_cost() {
        let short = "from spack_repo.builtin.build_systems import cargo; depends_on('lib')";
        let recipes = [
            ("lib", "pass"),
            ("rust", "depends_on('x'); depends_on('y')"),
            ("short", short),
            ("long", "depends_on('lib'); depends_on('x')"),
        ];
        assert_eq!(among(&recipes, "lib", Some(1), &[]).0, ["long ^lib"]);
    }

    #[test]
    fn one_that_is_held_to_old_versions_is_built_if_those_have_changed_too() {
        let (specs, _) = among(&RECIPES, "lib@2", None, &["lib"]);
        assert!(specs.contains(&"never ^lib".into()), "{specs:?}");
        assert!(specs.contains(&"plain ^lib@2".into()) && !specs.contains(&"plain ^lib".into()));
    }

    #[test]
    fn a_limit_keeps_the_cheapest_and_says_what_is_left() {
        let (specs, warnings) = dependents("x", Some(1));
        assert_eq!(specs, [""; 0], "x has no recipe");
        assert_eq!(warnings, [""; 0]);
        let (specs, warnings) = dependents("lib", Some(7));
        assert!(specs.contains(&"never ^lib".into()) && specs[6] == "virtual ^lib");
        assert!(warnings[0].starts_with("7 of the 10"), "{warnings:?}");
        assert_eq!(
            dependents("heavy", None).1,
            ["no recipe depends on `heavy`"]
        );
    }
}

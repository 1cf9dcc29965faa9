//! Declares a Python, R or Perl module that the build or the installed package lacks.

use std::iter;
use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Decision, Edit, demands};
use crate::diagnosis::Missing;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::catalog::{Catalog, describe};
use crate::spack::recipe::survey::{Bounds, Tree};
use crate::spack::recipe::update::Demand;
use crate::text::built_in;

/// The inspection's objection to a `Requires-Dist` that the graph lacks.
static REQUIRED: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"\S+ requires ([\w.-]+)([^\n]*?), which is not among its run-time dependencies")
});
/// R's list of the packages that it lacks, and one name in it.
static UNAVAILABLE: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"dependenc(?:y|ies) (.+) not available",
        r"['‘]([\w.]+)['’]",
    ]
    .map(built_in)
});
static DOTTED: LazyLock<Regex> = LazyLock::new(|| built_in(r"No module named '(\w+(?:\.\w+)+)'"));

pub fn is_module(thing: &Missing) -> bool {
    matches!(
        thing,
        Missing::PythonModule(_) | Missing::RPackage(_) | Missing::PerlModule(_)
    )
}

pub fn missing(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let diagnosis = case.diagnosis;
    let missing = diagnosis.missing.as_ref().filter(|it| is_module(it))?;
    let thing = describe(missing);
    if is_own(case.tree, missing) {
        return Some(Err(format!("the {thing} is part of the project itself")));
    }
    if demands::is_a_checks_own(case) {
        return Some(Err(format!(
            "a check wants the {thing}, which the package itself does not use"
        )));
    }
    let demand = |(thing, versions): (Missing, Bounds)| {
        Some(Demand {
            package: provider(case, recipe, &thing)?,
            versions,
            kinds: kinds(case, &thing),
            removal: None,
        })
    };
    let mut all = lacking(case, missing).into_iter();
    let Some(first) = all.next().and_then(demand) else {
        return Some(Err(format!("no known package provides the {thing}")));
    };
    let demands: Vec<_> = iter::once(first).chain(all.filter_map(demand)).collect();
    let why = if case.is_at_run_time() {
        format!("once installed, it finds no {thing}")
    } else {
        format!("the build found no {thing}")
    };
    Some(demands::meet(case, recipe, &demands, &why))
}

/// The missing module, and the others that the failure names, each of which would cost a build.
fn lacking(case: &Case, missing: &Missing) -> Vec<(Missing, Bounds)> {
    let (line, excerpt) = (&case.diagnosis.cause, &case.diagnosis.excerpt);
    let required = [line, excerpt].map(|text| REQUIRED.captures_iter(text));
    let required = required.into_iter().flatten();
    let required = required.map(|it| (Missing::PythonModule(it[1].into()), Bounds::parse(&it[2])));
    let [list, name] = &*UNAVAILABLE;
    let list = list.captures(line).and_then(|it| it.get(1));
    let names = name.captures_iter(list.map_or("", |it| it.as_str()));
    let unavailable = names.map(|it| (Missing::RPackage(it[1].into()), Bounds::default()));
    let (own, others): (Vec<_>, Vec<_>) =
        (required.chain(unavailable)).partition(|(thing, _)| thing == missing);
    let own = own.into_iter().next();
    let own = own.unwrap_or_else(|| (missing.clone(), Bounds::default()));
    iter::once(own).chain(others).collect()
}

/// The package that has a module, or the one that it is a part of.
pub fn provider(case: &Case, recipe: &Recipe, module: &Missing) -> Option<String> {
    let catalog = Catalog(case.repositories);
    let own = |module: &Missing| catalog.provider_for(module, recipe);
    match module {
        Missing::PythonModule(top) => {
            // A namespace such as `jaraco` is shared by many packages.
            let dotted = DOTTED.captures(&case.diagnosis.cause);
            let dotted = dotted.filter(|it| it[1].starts_with(&format!("{top}.")));
            let found = dotted.and_then(|it| own(&Missing::PythonModule(it[1].into())));
            (found.or_else(|| own(module))).or_else(|| catalog.with_bindings(module))
        }
        Missing::PerlModule(name) => own(module).or_else(|| catalog.perl_distribution(name)),
        _ => own(module),
    }
}

/// The types that a module's package must have.
pub fn kinds(case: &Case, module: &Missing) -> Vec<&'static str> {
    // R loads all that a package imports as it installs it.
    if case.is_at_run_time() || matches!(module, Missing::RPackage(_)) {
        return vec!["build", "run"];
    }
    let tree = case.tree;
    let is_for_tests = demands::sign(case.diagnosis).is_some_and(|sign| {
        let is_test = |file: &&str| file.starts_with("t/") || file.starts_with("test");
        demands::shows(tree, tree.files().filter(is_test), &sign)
            && !demands::shows(tree, tree.files().filter(|it| !is_test(it)), &sign)
    });
    vec![if is_for_tests { "test" } else { "build" }]
}

/// Whether the source has the module, where the build would install it from.
pub fn is_own(tree: &Tree, module: &Missing) -> bool {
    let paths = match module {
        Missing::PythonModule(name) => vec![format!("{name}.py"), format!("{name}/__init__.py")],
        Missing::PerlModule(name) => vec![format!("{}.pm", name.replace("::", "/"))],
        _ => return false,
    };
    let is_in = |dir: &str| paths.iter().any(|path| tree.has(&format!("{dir}{path}")));
    ["", "src/", "lib/"].into_iter().any(is_in)
}

//! Bounds a dependency: from above if it has removed what the source uses, and as the build asks.

use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Decision, Edit, demands, modules};
use crate::diagnosis::{Mismatch, Missing};
use crate::spack::Phase;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::catalog::{Catalog, describe, namesakes};
use crate::spack::recipe::survey::Bounds;
use crate::spack::recipe::update::Demand;
use crate::spack::spec::Version;
use crate::text::{built_in, one_line};

/// A name of Python's private C API that is gone, or has changed its parameters.
static PRIVATE: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"(?:declaration of|undeclared|arguments to) \w+ ['‘]|undefined symbol: ";
    built_in(&format!(
        r"(?:{before})(_Py\w+)|['‘](_Py\w+)['’] (?:undeclared|was not declared)"
    ))
});
/// The package whose prefix holds the file of a traceback's frame.
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"File "(?:[^"]*/(py-[a-z0-9-]+)-\d[^/]*-[a-z2-7]{32}/)?[^"]*""#));
/// Messages with a whole range, which may have a ceiling. One without a `name` is about Python.
static RANGES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"requires a different Python: \S+ not in '(?<range>[^']+)'",
        r" requires Python (?<range>.+), and was given ",
        r"^\S+ requires (?<name>[\w.-]+)(?<range>[<>=~!].+), and was given ",
    ]
    .map(built_in)
});

/// Something that the source uses, and the first release of a package that lacks it.
struct Removal {
    what: String,
    package: &'static str,
    since: String,
}

impl Removal {
    fn of(mismatch: Option<Mismatch>) -> Option<Self> {
        match mismatch? {
            Mismatch::Removed {
                what,
                package,
                since,
            } => Some(Self {
                what,
                package,
                since: since.to_owned(),
            }),
            Mismatch::TooOld { .. } => None,
        }
    }

    /// A private name that no table has is taken to have gone with the Python in use.
    fn private(case: &Case) -> Option<Self> {
        let found = PRIVATE.captures(&case.diagnosis.cause)?;
        let numbers: Vec<_> = case.attempted.graph.get("python")?.split('.').collect();
        Some(Self {
            what: found.get(1).or(found.get(2))?.as_str().to_owned(),
            package: "python",
            since: numbers.get(..2)?.join("."),
        })
    }
}

pub fn ceiling(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let diagnosis = case.diagnosis;
    let first = Removal::of(diagnosis.mismatch()).or_else(|| Removal::private(case))?;
    // A module of the project may have the name of one that Python had.
    if (diagnosis.missing.as_ref()).is_some_and(|it| modules::is_own(case.tree, it)) {
        return None;
    }
    if demands::is_a_checks_own(case) {
        let what = first.what;
        return Some(Err(format!(
            "a check uses {what}, and the package itself does not"
        )));
    }
    if let Some(user) = dependency_that_uses(case, &first) {
        return Some(Err(format!(
            "it is {user} that uses {}, so the ceiling on {} belongs in its recipe",
            first.what, first.package
        )));
    }
    // The errors further down may need a lower ceiling still, which would cost another Python.
    let errors = (diagnosis.excerpt.lines()).filter(|line| line.contains(" error: "));
    let others = errors.filter_map(|line| Removal::of(Mismatch::of(line)));
    let removal = others.fold(first, |lowest, other| {
        let is_lower = Version::parse(&other.since) < Version::parse(&lowest.since);
        if other.package == lowest.package && is_lower {
            other
        } else {
            lowest
        }
    });
    let what = one_line(&removal.what, 45);
    let release = format!("{}@{}", removal.package, removal.since);
    let why = format!("the source uses {what}, which was removed in {release}");
    let demand = Demand {
        package: removal.package.to_owned(),
        versions: Bounds::parse(&format!("<{}", removal.since)),
        kinds: tool_kinds(case),
        removal: Some((what, release)),
    };
    Some(demands::meet(case, recipe, &[demand], &why))
}

/// The dependency in which a traceback ends, if the package's own source does not use the thing.
fn dependency_that_uses<'a>(case: &Case<'a>, removal: &Removal) -> Option<&'a str> {
    let frame = FRAME.captures_iter(&case.diagnosis.excerpt).last()?;
    let user = frame.get(1)?.as_str();
    let (tree, sign) = (case.tree, demands::sign(case.diagnosis)?);
    let is_another = ![case.package, removal.package].contains(&user);
    let is_unused = tree.files().next().is_some() && !demands::shows(tree, tree.files(), &sign);
    (is_another && is_unused).then_some(user)
}

fn tool_kinds(case: &Case) -> Vec<&'static str> {
    if case.is_at_run_time() {
        vec!["run"]
    } else {
        vec!["build"]
    }
}

/// What the failure asks for, and in which versions.
fn asked(case: &Case) -> Option<(Missing, Bounds)> {
    let line = &case.diagnosis.cause;
    if let Some(found) = RANGES.iter().find_map(|it| it.captures(line)) {
        let thing = match found.name("name") {
            Some(name) => Missing::PythonModule(name.as_str().into()),
            None => Missing::Tool("python".into()),
        };
        return Some((thing, Bounds::parse(&found["range"])));
    }
    match case.diagnosis.mismatch()? {
        Mismatch::TooOld { thing, floor } => {
            // Cargo lists each crate with its own floor.
            let others = case.diagnosis.excerpt.lines().filter_map(Mismatch::of);
            let range = others.fold(Bounds::at_least(&floor), |range, other| match other {
                Mismatch::TooOld { thing: same, floor } if same == thing => {
                    range.and(&Bounds::at_least(&floor)).unwrap_or(range)
                }
                _ => range,
            });
            Some((thing, range))
        }
        Mismatch::Removed { .. } => None,
    }
}

pub fn named_range(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let (thing, range) = asked(case).filter(|(_, range)| !range.is_any())?;
    // What a user's command wants of its tools is no need of the package's.
    if case.phase > Some(Phase::Test) {
        return None;
    }
    let catalog = Catalog(case.repositories);
    let (package, kinds) = match &thing {
        Missing::Tool(name) if catalog.has(name) => (Some(name.clone()), tool_kinds(case)),
        Missing::Tool(_) => (catalog.provider_for(&thing, recipe), tool_kinds(case)),
        // A project's own words are trusted only with a dependency that the recipe has.
        Missing::Library(_) => {
            let graph = &case.attempted.graph;
            let is_used = |name: &String| recipe.depends_on(name) && graph.contains_key(name);
            let package = namesakes(&thing).into_iter().find(is_used)?;
            (Some(package), Vec::new())
        }
        _ if modules::is_module(&thing) => (
            modules::provider(case, recipe, &thing),
            modules::kinds(case, &thing),
        ),
        _ => (catalog.provider_for(&thing, recipe), Vec::new()),
    };
    let thing_named = describe(&thing);
    let Some(package) = package else {
        return Some(Err(format!("no known package provides the {thing_named}")));
    };
    let given = case.attempted.graph.get(&package);
    // A library that is not there at all may need pkgconfig too, and is seldom too old once it is.
    if kinds.is_empty() && !recipe.depends_on(&package) && case.diagnosis.missing.is_some() {
        return None;
    }
    // The failure shows only the side on which the graph's version lies outside.
    let mut sides = [range.floor(), range.ceiling()].into_iter();
    let side = given.and_then(|given| sides.find(|side| !side.holds(given)));
    let demand = Demand {
        package,
        versions: side.unwrap_or(range),
        kinds,
        removal: None,
    };
    let why = match given {
        Some(given) => format!("the source asks for that, and was given {given}"),
        None => format!("the source asks for that of the {thing_named}"),
    };
    Some(demands::meet(case, recipe, &[demand], &why))
}

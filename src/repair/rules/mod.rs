//! The planner that needs no model: it knows the repairs of the commonest failures.
//!
//! A rule adds to a recipe, or corrects a dependency. None touches a checksum or a check.

mod attempted;
mod bounds;
mod building;
mod declarations;
mod demands;
mod dependencies;
mod inclusion;
mod modules;
mod probes;
mod prototypes;
mod strictness;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

pub use attempted::Attempted;

use crate::diagnosis::{Category, Diagnosis};
use crate::files::Result;
use crate::spack::recipe::survey::{Survey, System, Tree};
use crate::spack::recipe::{self, Recipe};
use crate::spack::{Phase, Repository};
use crate::text::built_in;

const NO_PLACE: &str = "the recipe's own code leaves no safe place for the repair";

/// A repair, or why it cannot be made. `None` is for a failure that is not of the rule's kind.
type Rule = fn(&Case, &Recipe) -> Option<Decision<Edit>>;

/// Each rule, with its name in the debug log. The first that knows the failure decides.
const RULES: [(&str, Rule); 10] = [
    ("old CMake policies", building::old_cmake_policies),
    ("ceiling", bounds::ceiling),
    ("named range", bounds::named_range),
    ("missing module", modules::missing),
    ("missing dependency", dependencies::missing),
    ("misspelt dependency", dependencies::misspelt),
    ("downloads", building::downloads),
    ("named compiler", building::named_compiler),
    ("undeclared function", declarations::declare),
    ("stricter compiler", strictness::relax),
];

/// A failure, and all that a rule may look at.
pub struct Case<'a> {
    pub diagnosis: &'a Diagnosis,
    /// The phase that failed. `None` for a failure that `result` found in a log.
    pub phase: Option<Phase>,
    /// The package's version and its dependencies', as the failed graph had them.
    pub attempted: &'a Attempted,
    /// Other releases of the package with their sources, if the failure [asks](compares_releases).
    pub others: &'a [(String, Tree)],
    /// Language → `name@version`, as the failed build had them.
    pub compilers: &'a BTreeMap<String, String>,
    /// The package to repair: the goal's, or a dependency that may be edited.
    pub package: &'a str,
    pub recipe: &'a Path,
    pub tree: &'a Tree,
    /// The versions to which the repair is kept, such as `@2:`, after an update.
    pub versions: Option<&'a str>,
    /// The package repositories, in the order that Spack searches them.
    pub repositories: &'a [Repository],
    /// Whether the build ran several jobs, and has not yet failed like this with one.
    pub may_be_a_race: bool,
}

impl Case<'_> {
    /// Whether the package was installed, and failed as it was used.
    fn is_at_run_time(&self) -> bool {
        self.phase > Some(Phase::Build)
    }
}

/// The whole text of a repaired recipe, and a line that says what was done.
#[derive(Debug, PartialEq, Eq)]
pub struct Edit {
    pub text: String,
    pub summary: String,
    /// Whether it is taken back unless the next verification shows that it cured the failure.
    pub is_on_trial: bool,
}

impl Edit {
    /// An edit, or the refusal if `text` is `None`, since the recipe had no place for the repair.
    fn new(text: Option<String>, summary: String) -> Decision<Self> {
        let text = text.ok_or(NO_PLACE)?;
        Ok(Self {
            text,
            summary,
            is_on_trial: false,
        })
    }

    fn on_trial(self) -> Self {
        Self {
            is_on_trial: true,
            ..self
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Proposal {
    Edit(Edit),
    /// Verify the recipe as it is, with one job.
    BuildSerially,
    Nothing {
        reason: String,
    },
}

/// What a rule decides, or the reason why it does not apply.
type Decision<T> = std::result::Result<T, String>;

/// The package whose build failed, or to whose recipe Spack's audit objects.
pub fn failed_package(diagnosis: &Diagnosis) -> Option<&str> {
    static AUDITED: LazyLock<Regex> = LazyLock::new(|| built_in(r"^spack audit: ([\w.-]+): "));
    let audited = AUDITED.captures(&diagnosis.cause).and_then(|it| it.get(1));
    (audited.map(|it| it.as_str())).or(diagnosis.package.as_deref())
}

/// Says that a dependency failed whose recipe may not be edited, and how to allow that.
pub fn out_of_reach(dependency: &str, repositories: &[Repository]) -> String {
    let elsewhere = repositories.first().filter(|it| !it.contains(dependency));
    let copy = elsewhere.map(|own| format!("copy its recipe into {}, and ", own.namespace));
    format!(
        "the dependency {dependency} failed, and may not be edited; to allow that, \
         {}add \"{dependency}\" to agent.writable_packages",
        copy.unwrap_or_default()
    )
}

/// Whether the sources of the package's other releases would tell which of them need the repair.
pub fn compares_releases(diagnosis: &Diagnosis) -> bool {
    demands::sign(diagnosis).is_some()
}

/// Works out a repair. It writes nothing.
pub fn propose(case: &Case) -> Result<Proposal> {
    let recipe = read(case.recipe)?;
    let is_serial = recipe.as_ref().is_ok_and(|it| it.defines("parallel"));
    Ok(match recipe.and_then(|recipe| edit(case, &recipe)) {
        Ok(edit) => Proposal::Edit(edit),
        Err(_) if case.may_be_a_race && !is_serial && building::looks_like_a_race(case) => {
            Proposal::BuildSerially
        }
        Err(reason) => Proposal::Nothing { reason },
    })
}

/// The repair of a race that a build with one job has shown.
pub fn declare_serial(recipe: &Path, versions: Option<&str>) -> Result<Proposal> {
    let summary = "set `parallel = False`: the build fails only with several jobs";
    let text = |it: Recipe| match versions {
        None => it.with_attribute("parallel", "False"),
        Some(versions) => {
            let head = "    @property\n    def parallel(self):\n";
            let property =
                format!("{head}        return not self.spec.satisfies(\"{versions}\")\n");
            it.with_member(it.package().filter(|_| !it.defines("parallel"))?, &property)
        }
    };
    let edit = |it: Recipe| Edit::new(text(it), summary.into());
    Ok(match read(recipe)?.and_then(edit) {
        Ok(edit) => Proposal::Edit(edit),
        Err(reason) => Proposal::Nothing { reason },
    })
}

fn read(path: &Path) -> Result<Decision<Recipe>> {
    Ok(match recipe::read_file(path)?.map(String::from_utf8) {
        None => Err(format!("there is no recipe at {}", path.display())),
        Some(Err(_)) => Err("the recipe is not valid UTF-8".to_owned()),
        Some(Ok(text)) => Ok(Recipe::parse(&text)),
    })
}

fn edit(case: &Case, recipe: &Recipe) -> Decision<Edit> {
    if let Some(failed) = failed_package(case.diagnosis).filter(|it| *it != case.package) {
        return Err(out_of_reach(failed, case.repositories));
    }
    if let Some(line) = recipe.syntax_error {
        return Err(format!("the recipe has a syntax error on line {line}"));
    }
    // What a probe got wrong fails later, and in any way.
    by_kind(case, recipe).or_else(|reason| probes::repair(case, recipe).ok_or(reason))
}

fn by_kind(case: &Case, recipe: &Recipe) -> Decision<Edit> {
    let diagnosis = case.diagnosis;
    for (name, rule) in RULES {
        if let Some(decision) = rule(case, recipe) {
            tracing::debug!(
                rule = name,
                repairs = decision.is_ok(),
                "a rule knows the failure"
            );
            return decision;
        }
    }
    tracing::debug!(category = %diagnosis.category, "no rule knows the failure");
    Err(match diagnosis.category {
        Category::Checksum => {
            "the archive is not the one that the recipe pins, and no rule accepts another".into()
        }
        Category::Test | Category::Verification => format!(
            "a check failed, and no rule removes one: {}",
            diagnosis.cause
        ),
        category => format!("none covers this failure ({category}): {}", diagnosis.cause),
    })
}

/// What the project's files say, for a build system that the recipe uses.
fn survey(case: &Case, recipe: &Recipe) -> Option<Survey> {
    let mut systems = System::ALL.to_vec();
    systems.retain(|system| recipe.builds_with(system.class()));
    Survey::of(case.tree, &systems)
}

#[cfg(test)]
mod tests;

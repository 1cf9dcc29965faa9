//! Repairs of how a build is driven: its options, its compilers and its number of jobs.

use std::sync::LazyLock;

use regex::Regex;

use super::{Case, Decision, Edit, NO_PLACE, dependencies, survey};
use crate::diagnosis::Category;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::survey::{Gate, System, makefile};
use crate::text::built_in;

/// The signs of a race: a file that another job had yet to make, or was still writing.
static RACE: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"No rule to make target '[^']*\.\w+', needed by",
        r"(?:Cannot|Can't) open module file|Reading module .* Unexpected EOF",
        r"\.(?:o|lo|a|la|so|Tpo|Po)['’]?: (?:No such file|file truncated|file not recognized)",
        r"Text file busy|malformed archive|cannot create directory .*File exists",
    ];
    built_in(&signs.join("|"))
});

pub fn looks_like_a_race(case: &Case) -> bool {
    let diagnosis = case.diagnosis;
    RACE.is_match(&diagnosis.cause)
        || (diagnosis.missing.as_ref()).is_some_and(|it| dependencies::is_made(case.tree, it))
}

/// Turns off the tests or examples that download. Tests still run when Spack is asked for them.
pub fn downloads(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    if case.diagnosis.category != Category::NetworkInBuild {
        return None;
    }
    let nothing = "the build downloads, and no option for tests or examples turns that off";
    let Some(survey) = survey(case, recipe) else {
        return Some(Err(nothing.into()));
    };
    let project = survey.name.as_deref().unwrap_or(case.package);
    let mut switches: Vec<_> = survey.switches.iter().collect();
    switches
        .retain(|it| it.builds_more_than_needed(project) && !recipe.text().contains(&it.option));
    switches.retain(|it| !it.makes_warnings_errors(project));
    let gates = |option: &str| {
        let mut gates = survey.downloads.iter();
        gates.any(|gate| matches!(gate, Gate::Option(name, _) if name == option))
    };
    if switches.iter().any(|it| gates(&it.option)) {
        switches.retain(|it| gates(&it.option));
    }
    if switches.is_empty() || survey.downloads == [Gate::Always] {
        return Some(Err(nothing.into()));
    }
    let is_builder = recipe
        .builder(survey.system.class())?
        .name
        .ends_with("Builder");
    let package = if is_builder { "self.pkg" } else { "self" };
    let arguments = switches.iter().map(|it| it.leaving_out(project, package));
    let options: Vec<_> = switches.iter().map(|it| it.option.as_str()).collect();
    let summary = format!("set {}, to leave out what downloads", options.join(" and "));
    Some(with_arguments(
        case,
        recipe,
        survey.system,
        arguments,
        summary,
    ))
}

/// Sets CMake's policy floor, without which CMake 4 refuses a project that asks for less than 3.5.
pub fn old_cmake_policies(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    const FLOOR: &str = "CMAKE_POLICY_VERSION_MINIMUM";
    let message = &case.diagnosis.cause;
    // Where the setting cannot be given, or has not helped, CMake gets a ceiling.
    let can_help = recipe.builds_with("CMake") && !recipe.text().contains(FLOOR);
    if !message.contains("Compatibility with CMake < 3.5") || !can_help {
        return None;
    }
    let argument = format!("self.define(\"{FLOOR}\", \"3.5\")");
    let summary = format!("set {FLOOR}: this CMake refuses the project's old minimum");
    Some(with_arguments(
        case,
        recipe,
        System::Cmake,
        [argument],
        summary,
    ))
}

fn with_arguments(
    case: &Case,
    recipe: &Recipe,
    system: System,
    arguments: impl IntoIterator<Item = String>,
    summary: String,
) -> Decision<Edit> {
    let mut text = recipe.text().to_owned();
    for argument in arguments {
        let recipe = Recipe::parse(&text);
        let place = recipe
            .builder(system.class())
            .zip(system.arguments_method());
        let edited = place.and_then(|(class, method)| {
            recipe.with_argument(class, method, &argument, case.versions)
        });
        text = edited.ok_or(NO_PLACE)?;
    }
    Edit::new(Some(text), summary)
}

/// Hands Spack's compilers to a Makefile that names the system's, and so ignores the toolchain.
pub fn named_compiler(case: &Case, recipe: &Recipe) -> Option<Decision<Edit>> {
    let message = &case.diagnosis.cause;
    if !message.starts_with("the binaries were compiled by") {
        return None;
    }
    let hook = makefile::compiler_hook(case.tree, |language| recipe.depends_on(language));
    let can_help = recipe.builds_with("Makefile") && !recipe.defines("use_spack_compilers");
    let Some(hook) = hook.filter(|_| can_help) else {
        return Some(Err(
            "the build chose its own compiler, and no Makefile shows where".into(),
        ));
    };
    let when = case.versions.map(|it| format!(", when=\"{it}\""));
    let hook = hook.replacen(
        "\"build\"",
        &format!("\"build\"{}", when.unwrap_or_default()),
        1,
    );
    let text = recipe
        .builder("Makefile")
        .and_then(|class| recipe.with_member(class, &hook));
    let summary = "use Spack's compilers: the Makefile names the system's".into();
    Some(Edit::new(text, summary))
}

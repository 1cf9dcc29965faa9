//! The variants and dependencies of a Python, R or Perl recipe, whose metadata lists what it needs.

use std::fmt::Write;

use super::Subject;
use super::choices::Choices;
use crate::spack::recipe::Recipe;
use crate::spack::recipe::layout::{bracketed, quoted};
use crate::spack::recipe::survey::{Gate, Survey, System, Tree};
use crate::spack::recipe::update::needs::{self, Dependency, Lacking};

/// The packages that mark an extra as one for the project's developers, whatever it is called.
const DEVELOPERS_TOOLS: &str = "pytest coverage tox nox mypy flake8 pylint ruff black pre-commit \
    sphinx mkdocs twine build pytest-cov";

/// A Python build requirement, and the tool that it runs.
const BACKEND_TOOLS: [(&str, &str); 5] = [
    ("scikit-build", "cmake"),
    ("scikit-build-core", "cmake"),
    ("meson-python", "meson"),
    ("maturin", "rust"),
    ("setuptools-rust", "rust"),
];

/// Leaves out the extras that only a project's developers want, unless the spec asks for them.
pub fn drop_developers_extras(survey: &mut Survey, wanted: &[&str]) {
    let tools = DEVELOPERS_TOOLS.split(' ');
    let gates: Vec<_> = (tools.flat_map(|tool| survey.python_needs(tool)))
        .map(|need| need.gate.clone())
        .collect();
    survey.switches.retain(|it| {
        let is_wanted = wanted.contains(&it.option.replace('-', "_").as_str());
        is_wanted || !gates.contains(&Gate::Option(it.option.clone(), true))
    });
}

/// The paragraphs of `depends_on`, and what Spack lacks. The choices keep only the variants that
/// bring something which Spack has, and the libraries that no line here names.
pub fn dependencies(
    subject: &Subject,
    survey: &Survey,
    version: &str,
    choices: &mut Choices,
) -> (Vec<String>, Vec<Lacking>) {
    let tree = subject.tree;
    let find = |choices: &Choices| {
        let outline = needs::Subject {
            package: subject.spec.name(),
            text: &outline(survey, version, choices),
            new: needs::Release { version, tree },
            old: None,
            catalog: subject.catalog,
        };
        needs::first_needs(&outline, survey)
    };
    let names = |line: &str, name: &str| {
        let recipe = Recipe::parse(&format!("class A(Package):\n{line}"));
        recipe.depends_on(name) || recipe.declared("variant") == [name]
    };
    let mut found = find(choices);
    let unmet = found.lines.iter().filter(|it| it.is_unmet);
    let mut unmet: Vec<_> = unmet.filter_map(|it| it.variant.clone()).collect();
    unmet.retain(|it| !subject.spec.switches().contains(&it.as_str()));
    if !unmet.is_empty() {
        (choices.variants).retain(|line| !unmet.iter().any(|it| names(line, it)));
        found = find(choices);
    }
    choices.open_points.extend(found.open_points);

    let brought = found.lines.iter().filter_map(|it| it.variant.as_deref());
    let used: Vec<_> = brought.chain(subject.spec.switches()).collect();
    (choices.variants).retain(|line| used.iter().any(|it| names(line, it)));
    let taken = found.lines.iter().map(|it| it.package.as_str());
    let taken: Vec<_> = taken.chain(["python", "r", "perl"]).collect();
    (choices.dependencies).retain(|line| !taken.iter().any(|it| names(line, it)));

    let paragraph = |belongs: fn(&Dependency) -> bool| {
        let lines = found.lines.iter().filter(|it| belongs(it));
        lines.map(|it| it.text.as_str()).collect::<String>()
    };
    let groundwork = paragraph(|it| it.is_groundwork);
    let required = paragraph(|it| !it.is_groundwork && it.variant.is_none());
    let mut paragraphs = match survey.system {
        System::Python => vec![groundwork, required],
        _ => vec![groundwork + &required],
    };
    paragraphs.push(paragraph(|it| !it.is_groundwork && it.variant.is_some()));
    paragraphs.push(for_tests(survey, subject, &taken));
    (paragraphs, found.lacking)
}

/// As much of the recipe as its dependencies are worked out from.
fn outline(survey: &Survey, version: &str, choices: &Choices) -> String {
    let (class, variants) = (survey.system.class(), choices.variants.concat());
    let mut text = format!("class A({class}Package):\n    version(\"{version}\")\n{variants}");
    for (backend, tool) in BACKEND_TOOLS {
        if survey.python_needs(backend).next().is_some() {
            let _ = writeln!(text, "    depends_on(\"{tool}\", type=\"build\")");
        }
    }
    text
}

/// The lines for what only the tests need, as far as Spack has it.
fn for_tests(survey: &Survey, subject: &Subject, taken: &[&str]) -> String {
    let (catalog, empty) = (subject.catalog, Recipe::parse(""));
    let providers = survey.for_tests.iter();
    let mut names: Vec<_> = (providers.filter_map(|it| catalog.provider_for(it, &empty)))
        .filter(|it| it != subject.spec.name() && !taken.contains(&it.as_str()))
        .collect();
    names.sort();
    names.dedup();
    let line = |it: &String| bracketed(4, "depends_on(", &[quoted(it), "type=\"test\"".into()]);
    names.iter().map(line).collect()
}

/// The method without which a `Makefile.PL` cannot load the installer that comes with it. Perl has
/// not searched the current directory since 5.26.
pub fn perl_methods(tree: &Tree) -> Vec<String> {
    let script = tree.text("Makefile.PL");
    let is_needed = script.contains("use inc::") && !script.contains("use lib");
    let method = "    def setup_build_environment(self, env: EnvironmentModifications) -> None:\n        \
        # Makefile.PL loads its installer from the inc directory.\n        \
        env.set(\"PERL_USE_UNSAFE_INC\", \"1\")\n";
    Vec::from_iter(is_needed.then(|| method.to_owned()))
}

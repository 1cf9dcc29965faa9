//! Reads `pyproject.toml`, and the literal lists of a `setup.py`.

use std::sync::LazyLock;

use regex::Regex;
use toml::{Table, Value};

use super::{Bounds, Form, Gate, Need, Survey, Switch};
use crate::diagnosis::Missing;
use crate::spack::recipe::draft::capture;
use crate::spack::recipe::draft::tree::{Tree, join};
use crate::text::built_in;

const AT_RUN_TIME: &str = "build run";

static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"^\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*\(?([^;)]*)\)?\s*(?:;(.*))?$")
});
static PYTHON_MARKER: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"^\s*python(?:_full)?_version\s*([<>]=?\s*["'][\d.]+)["']\s*$"#));
static INSTALL_REQUIRES: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"install_requires\s*=\s*\[((?:[^\]"']|"[^"]*"|'[^']*')*)\]"#));
static STRING: LazyLock<Regex> = LazyLock::new(|| built_in(r#""[^"]*"|'[^']*'"#));

/// Whether `dir` holds a Python project. Any project may keep tools' settings in `pyproject.toml`.
pub fn is_project(tree: &Tree, dir: &str) -> bool {
    let text = tree.text(&join(dir, "pyproject.toml"));
    let tables = ["[project]", "[build-system]", "[tool.poetry]"];
    tables.iter().any(|table| text.contains(table)) || tree.has(&join(dir, "setup.py"))
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    let file: Table = tree
        .text(&survey.path("pyproject.toml"))
        .parse()
        .unwrap_or_default();
    let file = Value::Table(file);
    let at = |path: &str| path.split('.').try_fold(&file, |value, key| value.get(key));
    let text = |path: &str| at(path).and_then(Value::as_str).map(str::to_owned);
    let table = |path: &str| at(path).and_then(Value::as_table).into_iter().flatten();

    survey.name = text("project.name");
    survey.version = text("project.version");
    survey.description = text("project.description");
    survey.licence = text("project.license").or_else(|| text("project.license.text"));
    let homepage = table("project.urls").find(|(key, _)| key.eq_ignore_ascii_case("homepage"));
    survey.homepage = homepage
        .and_then(|(_, url)| url.as_str())
        .map(str::to_owned);
    survey.languages.extend(tree.languages());
    if tree
        .main_files()
        .any(|file| file.rsplit('.').next() == Some("pyx"))
    {
        survey.languages.insert("c");
    }

    let mut need = |requirement: &str, kind, gate: &Gate| {
        survey.needs.extend(parse(requirement, kind, gate));
    };
    if let Some(versions) = text("project.requires-python") {
        need(&format!("python{versions}"), AT_RUN_TIME, &Gate::Always);
    }
    let builders = at("build-system.requires").map_or(vec!["setuptools"], strings);
    for requirement in builders {
        need(requirement, "build", &Gate::Always);
    }
    let setup = tree.text(&join(&survey.dir, "setup.py"));
    let listed = STRING.find_iter(capture(&INSTALL_REQUIRES, &setup).unwrap_or_default());
    let listed = listed.map(|found| &found.as_str()[1..found.len() - 1]);
    for requirement in at("project.dependencies")
        .map(strings)
        .into_iter()
        .flatten()
        .chain(listed)
    {
        need(requirement, AT_RUN_TIME, &Gate::Always);
    }
    for (extra, requirements) in table("project.optional-dependencies") {
        for requirement in strings(requirements) {
            need(requirement, AT_RUN_TIME, &Gate::Option(extra.clone(), true));
        }
    }
    for (extra, _) in table("project.optional-dependencies") {
        survey.add_switch(Switch {
            option: extra.clone(),
            description: format!("Add the dependencies of the {extra} extra"),
            default: Some(false),
            form: Form::PythonExtra,
        });
    }
    let scripts = table("project.scripts").map(|(name, _)| format!("bin/{name}"));
    survey.installs.extend(scripts);
}

fn strings(value: &Value) -> Vec<&str> {
    let items = value.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}

fn parse(requirement: &str, kind: &'static str, gate: &Gate) -> Option<Need> {
    let found = REQUIREMENT.captures(requirement)?;
    let mut need = Need {
        versions: Bounds::parse(&found[2]),
        kind: Some(kind),
        ..Need::new(Missing::PythonModule(found[1].to_owned()), gate.clone())
    };
    if let Some(marker) = found.get(3) {
        match capture(&PYTHON_MARKER, marker.as_str()) {
            Some(comparison) => need.pythons = Bounds::parse(&comparison.replace(['"', '\''], "")),
            None => need.gate = Gate::Maybe,
        }
    }
    Some(need)
}

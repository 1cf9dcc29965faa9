//! Reads `pyproject.toml`: the standard tables, and those of Flit, Poetry and setuptools.

use toml::{Table, Value};

use super::requirement::{Requirement, normalised};
use super::{Source, classified, homepage, listed_in};
use crate::spack::recipe::survey::{Bounds, Survey, Tree, at};

fn text(file: &Value, path: &str) -> Option<String> {
    at(file, path)?.as_str().map(str::to_owned)
}

fn table<'a>(
    file: &'a Value,
    path: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    at(file, path)
        .and_then(Value::as_table)
        .into_iter()
        .flatten()
}

/// A list's items, or else the value alone.
fn items(value: &Value) -> &[Value] {
    (value.as_array()).map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn strings(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

/// The source of the standard tables, and those of the tools' own. What only this file can tell
/// goes into the survey.
pub fn read(tree: &Tree, survey: &mut Survey) -> (Source, [Source; 3]) {
    let name = survey.path("pyproject.toml");
    let file = Value::Table(tree.text(&name).parse().unwrap_or_else(|_| {
        survey.unread.push(format!("{name} is not valid TOML"));
        Table::new()
    }));
    let mut source = project(&file, &name);
    let listed = at(&file, "build-system.requires");
    source.build = Requirement::all(listed.into_iter().flat_map(strings)).collect();
    survey.lists_build_needs = listed.is_some();
    for hooks in [
        "tool.hatch.build.hooks",
        "tool.hatch.build.targets.wheel.hooks",
    ] {
        let is_on = |hook: &&Value| hook.get("enable-by-default") != Some(&Value::Boolean(false));
        let hooks = table(&file, hooks).map(|it| it.1).filter(is_on);
        let lists = hooks.filter_map(|hook| hook.get("dependencies"));
        source
            .build
            .extend(Requirement::all(lists.flat_map(strings)));
    }
    survey.cargo_manifest = text(&file, "tool.maturin.manifest-path").map(|it| survey.path(&it));
    let module = text(&file, "build-system.build-backend");
    survey.backend = backend(module.as_deref().unwrap_or("setuptools"), &source.build);
    if module.is_none() && survey.backend.is_none() && survey.unread.is_empty() {
        source.build.extend(Requirement::all(["setuptools"]));
        source.file.clone_from(&survey.file);
        survey.backend = Some("setuptools".into());
    }

    let cmake = text(&file, "tool.scikit-build.cmake.version").map(|it| Bounds::parse(&it));
    let floor = text(&file, "tool.scikit-build.cmake.minimum-version");
    let cmake = cmake.or(floor.map(|it| Bounds::at_least(&it)));
    survey.tools.extend(cmake.map(|it| ("cmake", it)));
    let scripts = table(&file, "project.scripts").map(|(name, _)| format!("bin/{name}"));
    survey.installs.extend(scripts);
    let dynamic = setuptools(&file, &name, tree, &survey.dir);
    (source, [poetry(&file, &name), flit(&file, &name), dynamic])
}

/// The requirement that provides a backend's module, such as `poetry.core.masonry.api`.
fn backend(module: &str, requirements: &[Requirement]) -> Option<String> {
    let module = normalised(&module.replace("mesonpy", "meson-python")) + "-";
    let names = requirements.iter().map(Requirement::name);
    let providing = names.filter(|name| module.starts_with(&format!("{name}-")));
    providing.max_by_key(String::len)
}

fn project(file: &Value, name: &str) -> Source {
    let pages = table(file, "project.urls");
    let pages = pages.filter_map(|(label, url)| Some((label.as_str(), url.as_str()?)));
    let classifiers = at(file, "project.classifiers").into_iter();
    let mut source = Source {
        name: text(file, "project.name"),
        version: text(file, "project.version"),
        description: text(file, "project.description"),
        homepage: homepage(pages),
        classified: classified(classifiers.flat_map(strings)),
        licence: text(file, "project.license").or_else(|| text(file, "project.license.text")),
        python: text(file, "project.requires-python"),
        ..Source::new(name)
    };
    if let Some(list) = at(file, "project.dependencies") {
        source.add("", strings(list));
    }
    for (extra, list) in table(file, "project.optional-dependencies") {
        source.add(extra, strings(list));
    }
    source
}

/// The table of Flit before version 3.2.
fn flit(file: &Value, name: &str) -> Source {
    let mut source = Source {
        name: text(file, "tool.flit.metadata.dist-name"),
        homepage: text(file, "tool.flit.metadata.home-page"),
        python: text(file, "tool.flit.metadata.requires-python"),
        ..Source::new(name)
    };
    if let Some(list) = at(file, "tool.flit.metadata.requires") {
        source.add("", strings(list));
    }
    for (extra, list) in table(file, "tool.flit.metadata.requires-extra") {
        source.add(extra, strings(list));
    }
    source
}

/// The requirements files that setuptools is told to read.
fn setuptools(file: &Value, name: &str, tree: &Tree, dir: &str) -> Source {
    let mut source = Source::new(name);
    let required = at(file, "tool.setuptools.dynamic.dependencies").map(|it| ("", it));
    let optional = table(file, "tool.setuptools.dynamic.optional-dependencies");
    for (key, value) in (required.into_iter()).chain(optional.map(|(key, it)| (key.as_str(), it))) {
        let lines = listed_in(tree, dir, value.get("file").into_iter().flat_map(strings));
        source.is_partial |= lines.is_none() && key.is_empty();
        source.add(key, lines.as_deref());
    }
    let mut dynamic = at(file, "project.dynamic").into_iter().flat_map(strings);
    // Where there is neither of these, a plug-in of the backend computes the list.
    let is_left_to_setup = ["setup.py", "setup.cfg"].map(|it| tree.has(&super::join(dir, it)));
    if dynamic.any(|it| it == "dependencies")
        && required.is_none()
        && is_left_to_setup == [false; 2]
    {
        source.required = Some(Vec::new());
        source.is_partial = true;
    }
    source
}

fn poetry(file: &Value, name: &str) -> Source {
    let own = |key: &str| text(file, &format!("tool.poetry.{key}"));
    let mut source = Source {
        name: own("name"),
        version: own("version"),
        description: own("description"),
        homepage: own("homepage").or_else(|| own("repository")),
        licence: own("license"),
        python: own("dependencies.python").map(|it| comparisons(&it)),
        ..Source::new(name)
    };
    for (package, choices) in table(file, "tool.poetry.dependencies") {
        source.add("", []);
        for choice in items(choices).iter().filter(|_| package != "python") {
            let versions = text(choice, "version").or(choice.as_str().map(str::to_owned));
            let extras: Vec<_> = choice.get("extras").into_iter().flat_map(strings).collect();
            let versions = comparisons(&versions.unwrap_or_default());
            let line = format!("{package}[{}]{versions}", extras.join(","));

            let pythons = comparisons(&text(choice, "python").unwrap_or_default());
            let pythons = pythons.split(',').filter_map(|it| {
                let (operator, version) = it.split_at(it.find(|c: char| c.is_ascii_digit())?);
                Some(format!("python_full_version {operator} '{version}'"))
            });
            let platform = text(choice, "platform").map(|it| format!("sys_platform == '{it}'"));
            let markers = text(choice, "markers").map(|it| format!("({it})"));
            let marker = (pythons.chain(platform).chain(markers)).collect::<Vec<_>>();
            let marker = marker.join(" and ");

            if choice.get("optional").and_then(Value::as_bool) != Some(true) {
                source.add(&format!(":{marker}"), [line.as_str()]);
                continue;
            }
            for (extra, members) in table(file, "tool.poetry.extras") {
                if strings(members).any(|it| normalised(it) == normalised(package)) {
                    source.add(&format!("{extra}:{marker}"), [line.as_str()]);
                }
            }
        }
    }
    source
}

/// One of Poetry's constraints, such as `^1.2`, as standard comparisons. A choice of ranges, which
/// has none, is left open.
fn comparisons(constraint: &str) -> String {
    let parts = constraint.split(',').map(|it| it.replace(' ', ""));
    let parts = parts.filter(|it| !it.is_empty() && it != "*" && !constraint.contains('|'));
    let standard = parts.map(|part| {
        let version = part.trim_start_matches(['^', '~']);
        let numbers: Vec<_> = version.split('.').collect();
        let kept = match part.as_bytes() {
            [b'^', ..] => numbers.iter().position(|it| *it != "0").map(|at| at + 1),
            [b'~', b'0'..=b'9', ..] => Some(2),
            [b'0'..=b'9', ..] => return format!("=={part}"),
            _ => return part,
        };
        let series = &numbers[..kept.unwrap_or(usize::MAX).min(numbers.len())];
        format!(">={version},=={}.*", series.join("."))
    });
    standard.collect::<Vec<_>>().join(",")
}

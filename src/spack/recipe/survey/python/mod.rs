//! Reads a Python project from all the files that may describe it.
//!
//! Each file is a [`Source`], and each fact comes from the first source that states it.

mod metadata;
mod pyproject;
mod requirement;
mod setup_cfg;
mod setup_py;

use std::sync::LazyLock;

use regex::Regex;

use super::licence::is_clear;
use super::{
    AT_RUN_TIME, Bounds, Form, Gate, Need, Survey, Switch, Tree, bare_words, is_spdx, join,
};
use crate::diagnosis::Missing;
use crate::text::built_in;
use requirement::Requirement;

/// The labels among a project's URLs that can stand for its homepage, the best first.
const PAGES: &str =
    "homepage home website source sourcecode repository github code documentation docs";

/// What a build file says when it compiles something.
static COMPILES: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(ext[-_]modules|cffi_modules|cythonize|maturin|rust_extensions)|Extension\(|build_ext|build_clib|scikit.build|skbuild|mesonpy|\.poetry\.build\b|(?m:^build = )",
    )
});

/// What one file says. A list is `None` if the file leaves it to another.
#[derive(Default)]
struct Source {
    file: String,
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    homepage: Option<String>,
    licence: Option<String>,
    /// The licence that its classifiers name, if they name just one.
    classified: Option<String>,
    /// The versions of Python, such as `>=3.9`.
    python: Option<String>,
    build: Vec<Requirement>,
    required: Option<Vec<Requirement>>,
    /// Those of the extras.
    optional: Option<Vec<Requirement>>,
    /// Whether the file computes some of what it requires.
    is_partial: bool,
}

impl Source {
    fn new(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            ..Self::default()
        }
    }

    /// Adds the requirements under one of setuptools' keys: `extra`, `extra:marker` or `:marker`.
    fn add<'a>(&mut self, key: &str, lines: impl IntoIterator<Item = &'a str>) {
        let (extra, marker) = key.split_once(':').unwrap_or((key, ""));
        let list = match extra.trim() {
            "" => &mut self.required,
            _ => &mut self.optional,
        };
        let all = Requirement::all(lines).map(|it| it.under(extra.trim(), marker));
        list.get_or_insert_default().extend(all);
    }
}

/// The file that makes `dir` a Python project. Any project may keep tools' settings in
/// `pyproject.toml`.
pub fn main_file(tree: &Tree, dir: &str) -> Option<String> {
    let [pyproject, setup] = ["pyproject.toml", "setup.py"].map(|it| join(dir, it));
    let text = tree.text(&pyproject);
    let tables = ["[project]", "[build-system]", "[tool.poetry]"];
    if tables.iter().any(|table| text.contains(table)) {
        return Some(pyproject);
    }
    let wheel = || metadata::of_wheel(tree, dir).map(str::to_owned);
    tree.has(&setup).then_some(setup).or_else(wheel)
}

pub fn read(tree: &Tree, survey: &mut Survey) {
    let is_wheel = survey.file.ends_with("METADATA");
    let mut sources = Vec::new();
    if is_wheel {
        sources.push(metadata::core(tree, &survey.file));
    } else {
        let (standard, of_tool) = pyproject::read(tree, survey);
        sources.push(standard);
        // The backend has worked these two out from the files that follow them.
        sources.push(metadata::core(tree, &survey.path("PKG-INFO")));
        let name = sources.iter().find_map(|it| it.name.clone());
        sources.extend(metadata::egg_info(tree, &survey.dir, name.as_deref()));
        sources.extend(of_tool);
        sources.push(setup_cfg::read(tree, &survey.dir));
        sources.push(setup_py::read(tree, &survey.path("setup.py")));
    }
    describe(&sources, survey);
    read_needs(&sources, survey);

    // Many a pure project has C files among its data.
    let files = ["pyproject.toml", "setup.py", "setup.cfg"].map(|it| tree.text(&survey.path(it)));
    let code = files.join("\n");
    let mut signs = COMPILES.captures_iter(&code).peekable();
    if signs.peek().is_none() {
        return;
    }
    // What these compile may be generated, or only linked by the C compiler.
    (survey.languages).extend(signs.any(|it| it.get(1).is_some()).then_some("c"));
    survey.languages.extend(tree.languages());
    let mut endings = tree.main_files().filter_map(|it| it.rsplit('.').next());
    (survey.languages).extend(endings.any(|it| it == "pyx").then_some("c"));
}

fn describe(sources: &[Source], survey: &mut Survey) {
    let first = |fact: fn(&Source) -> &Option<String>| {
        let mut stating = sources.iter();
        stating.find_map(|it| Some((fact(it).clone()?, it.file.clone())))
    };
    survey.name = first(|it| &it.name).unzip().0;
    survey.description = first(|it| &it.description).unzip().0;
    survey.homepage = first(|it| &it.homepage).unzip().0;
    (survey.version, survey.version_file) = first(|it| &it.version).unzip();
    let licences =
        || (sources.iter()).filter_map(|it| Some((it.licence.clone()?, it.file.clone())));
    let classified = first(|it| &it.classified);
    let licence = (licences().find(|it| is_spdx(&it.0)))
        .or_else(|| licences().chain(classified).find(|it| is_clear(&it.0)))
        .or_else(|| licences().next());
    (survey.licence, survey.licence_file) = licence.unzip();
}

fn read_needs(sources: &[Source], survey: &mut Survey) {
    if let Some((source, versions)) = sources
        .iter()
        .find_map(|it| Some((it, it.python.as_ref()?)))
    {
        survey.needs.push(Need {
            versions: Bounds::parse(versions),
            kind: Some(AT_RUN_TIME),
            ..Need::new(Missing::PythonModule("python".into()), Gate::Always)
        });
        survey.credit(&source.file);
    }
    for source in sources {
        requirement::add(&source.build, "build", &source.file, survey);
    }
    let stating = sources.iter().find(|it| it.required.is_some());
    // A file that lists nothing may still pass a list that it computes.
    let unsure = stating.or(sources.last()).filter(|it| it.is_partial);
    let note = |it: &Source| {
        format!(
            "{} computes what it requires, so there may be more",
            it.file
        )
    };
    survey.unread.extend(unsure.map(note));
    if let Some(source) = stating {
        let required = source.required.as_deref().unwrap_or_default();
        requirement::add(required, AT_RUN_TIME, &source.file, survey);
    }
    if let Some(source) = sources.iter().find(|it| it.optional.is_some()) {
        let optional = source.optional.as_deref().unwrap_or_default();
        requirement::add(optional, AT_RUN_TIME, &source.file, survey);
    }
    for gate in survey
        .needs
        .iter()
        .map(|it| it.gate.clone())
        .collect::<Vec<_>>()
    {
        if let Gate::Option(extra, _) = gate {
            survey.add_switch(Switch {
                description: format!("Add the dependencies of the {extra} extra"),
                option: extra,
                default: Some(false),
                form: Form::PythonExtra,
            });
        }
    }
}

/// The best of a project's labelled URLs.
fn homepage<'a>(pages: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    let ranked = pages.filter_map(|(label, url)| {
        let label = bare_words(label).replace(' ', "");
        Some((PAGES.split(' ').position(|it| it == label)?, url))
    });
    ranked.min().map(|(_, url)| url.trim().to_owned())
}

/// The name in the only classifier for a licence: `GPLv3+` of `License :: ... :: GNU ... (GPLv3+)`.
fn classified<'a>(classifiers: impl Iterator<Item = &'a str>) -> Option<String> {
    let own = classifiers.filter(|it| it.starts_with("License ::") && !it.ends_with("Approved"));
    let [only] = own.collect::<Vec<_>>()[..] else {
        return None;
    };
    let name = only.rsplit([':', '(']).next()?;
    Some(name.trim_end_matches(')').trim().to_owned())
}

/// The lines of the requirements files that a project refers to. `None` if one is absent.
fn listed_in<'a>(tree: &Tree, dir: &str, files: impl Iterator<Item = &'a str>) -> Option<String> {
    let files = files.map(|file| join(dir, file.trim()));
    let texts = files.map(|file| tree.has(&file).then(|| tree.text(&file)));
    Some(texts.collect::<Option<Vec<_>>>()?.join("\n"))
}

//! What a project's build files say, in terms that hold for every build system.

mod autotools;
mod bounds;
mod cargo;
mod cmake;
mod fields;
mod go;
mod licence;
pub mod makefile;
mod meson;
mod native;
mod perl;
mod perl_script;
mod python;
mod r;
mod switch;
mod tree;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use strum::{IntoStaticStr, VariantArray};

pub use bounds::{Bounds, before, without_zeros};
pub use licence::{bare_words, is_spdx, licence, licence_files};
pub use switch::{Form, Purpose, Switch};
pub use tree::{Tree, base_name, depth, join, language_of};

use crate::diagnosis::Missing;
use crate::text::built_in;

/// Where a project that has no build file at its top tends to keep one.
const DIRS: [&str; 6] = ["", "src", "source", "cmake", "build/cmake", "python"];

/// The type of a dependency that a Python, R or Perl package loads.
pub const AT_RUN_TIME: &str = "build run";

/// A build system. They are in order of preference: the earlier ones know best where to install.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum System {
    #[default]
    #[strum(serialize = "CMake")]
    Cmake,
    Meson,
    Autotools,
    Python,
    Cargo,
    Go,
    Makefile,
    R,
    Perl,
}

impl System {
    pub const ALL: &[Self] = Self::VARIANTS;
    /// Those for which a first recipe can be written.
    pub const DRAFTED: &[Self] = Self::VARIANTS;

    /// What its packages' names start with, if they are modules of an interpreter.
    pub fn prefix(self) -> Option<&'static str> {
        match self {
            Self::Python => Some("py-"),
            Self::R => Some("r-"),
            Self::Perl => Some("perl-"),
            _ => None,
        }
    }

    /// What Spack's classes for it start with.
    pub fn class(self) -> &'static str {
        self.into()
    }

    /// Its value of the `build_system` variant.
    pub fn variant(self) -> String {
        match self {
            Self::Python => "python_pip".into(),
            _ => self.class().to_lowercase(),
        }
    }

    /// The method that returns the build system's arguments.
    pub fn arguments_method(self) -> Option<&'static str> {
        match self {
            Self::Cmake => Some("cmake_args"),
            Self::Meson => Some("meson_args"),
            Self::Autotools => Some("configure_args"),
            _ => None,
        }
    }

    /// The attribute by which a recipe names the directory of the main build file.
    pub fn dir_attribute(self) -> &'static str {
        match self {
            Self::Cmake => "root_cmakelists_dir",
            Self::Meson => "root_mesonlists_dir",
            Self::Autotools => "configure_directory",
            _ => "build_directory",
        }
    }

    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Cmake => &["CMakeLists.txt"],
            Self::Meson => &["meson.build"],
            Self::Autotools => &["configure.ac", "configure.in", "configure"],
            Self::Python => &["pyproject.toml", "setup.py"],
            Self::Makefile => &["GNUmakefile", "makefile", "Makefile"],
            Self::R => &["DESCRIPTION"],
            Self::Perl => &["META.json", "META.yml", "Makefile.PL", "Build.PL"],
            Self::Cargo => &["Cargo.toml"],
            Self::Go => &["go.mod"],
        }
    }
}

/// When a part of a build file takes effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gate {
    Always,
    /// While one of the project's options has this value.
    Option(String, bool),
    /// It depends on something that only running the build file would show.
    Maybe,
    Never,
}

impl Gate {
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Never, _) | (_, Self::Never) => Self::Never,
            (Self::Always, gate) | (gate, Self::Always) => gate.clone(),
            _ if self == other => self.clone(),
            _ => Self::Maybe,
        }
    }

    #[must_use]
    pub fn negated(&self) -> Self {
        match self {
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            Self::Maybe => Self::Maybe,
            Self::Option(name, value) => Self::Option(name.clone(), !value),
        }
    }
}

/// The `if` blocks around a statement.
#[derive(Default)]
struct Branches(Vec<Branch>);

struct Branch {
    this: Gate,
    /// That neither this branch nor an earlier one is taken.
    rest: Gate,
}

impl Branches {
    pub fn open(&mut self, condition: Gate) {
        self.0.push(Branch {
            rest: condition.negated(),
            this: condition,
        });
    }

    /// Moves to the next branch. An `else` is one whose condition always holds.
    pub fn next(&mut self, condition: &Gate) {
        if let Some(branch) = self.0.last_mut() {
            branch.this = branch.rest.and(condition);
            branch.rest = branch.rest.and(&condition.negated());
        }
    }

    pub fn close(&mut self) {
        self.0.pop();
    }

    pub fn within(&self, outer: &Gate) -> Gate {
        (self.0.iter()).fold(outer.clone(), |gate, branch| gate.and(&branch.this))
    }
}

/// Something that the build looks for.
#[derive(Clone, Debug)]
pub struct Need {
    pub thing: Missing,
    pub versions: Bounds,
    /// When it is looked for. `Maybe` also stands for what the build can do without.
    pub gate: Gate,
    /// The dependency's type, where the build file tells.
    pub kind: Option<&'static str>,
    /// The Pythons that need it.
    pub pythons: Bounds,
    /// Whether macOS does without it.
    pub is_linux_only: bool,
    /// The optional parts that a Python requirement asks for, as `fsspec[http]` does.
    pub extras: Vec<String>,
    /// The file that declares it.
    pub file: String,
}

impl Need {
    pub fn new(thing: Missing, gate: Gate) -> Self {
        Self {
            thing,
            gate,
            versions: Bounds::default(),
            kind: None,
            pythons: Bounds::default(),
            is_linux_only: false,
            extras: Vec::new(),
            file: String::new(),
        }
    }
}

/// A program of a Cargo or a Go project.
#[derive(Debug)]
pub struct Program {
    pub name: String,
    /// The directory of its crate, or of its Go package.
    pub dir: String,
    /// The features that Cargo must be asked for to build it.
    pub features: Vec<String>,
}

impl Program {
    fn new(name: &str, dir: &str) -> Self {
        Self {
            name: name.to_owned(),
            dir: dir.to_owned(),
            features: Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    pub system: System,
    /// The directory of the main build file, which is empty for the top.
    pub dir: String,
    /// The main build file.
    pub file: String,
    pub languages: BTreeSet<&'static str>,
    /// Those of the languages that only some option or platform turns on.
    pub optional_languages: BTreeSet<&'static str>,
    pub needs: Vec<Need>,
    /// What it names but never needs here: for tests, for other platforms, or as a suggestion.
    pub unneeded: Vec<Missing>,
    /// What could not be read. Unless this is empty, there may be more needs.
    pub unread: Vec<String>,
    /// The Python distribution that drives the build.
    pub backend: Option<String>,
    /// Whether a Python project lists all that its build needs, as it must for an isolated one.
    pub lists_build_needs: bool,
    /// The `Cargo.toml` of a Python project's extension, if it names one.
    pub cargo_manifest: Option<String>,
    /// What an R package needs besides other ones, in its author's words.
    pub system_requirements: Option<String>,
    pub switches: Vec<Switch>,
    /// Spack's names of tools that the build system itself needs.
    pub tools: Vec<(&'static str, Bounds)>,
    /// Files under the prefix that every build installs.
    pub installs: Vec<String>,
    pub programs: Vec<Program>,
    /// Whether a Cargo project has a lock file.
    pub is_locked: bool,
    /// When the build downloads something.
    pub downloads: Vec<Gate>,
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub homepage: Option<String>,
    pub licence: Option<String>,
    /// Where the version and the licence stand, if not in the main build file.
    pub version_file: Option<String>,
    pub licence_file: Option<String>,
    /// What follows the description, where a project has more than a line of it.
    pub details: Option<String>,
    /// The repository that an R package says it was published in.
    pub registry: Option<String>,
    /// What only a Perl distribution's tests require.
    pub for_tests: Vec<Missing>,
}

/// What one of a project's files calls it.
#[derive(Debug, PartialEq, Eq)]
pub struct Identity {
    pub name: Option<String>,
    pub version: String,
    pub file: String,
}

/// The version that each build system at the top of a project states.
pub fn identities(tree: &Tree) -> Vec<Identity> {
    let surveys = System::ALL.iter().filter(|it| **it != System::Makefile);
    let surveys = surveys.filter_map(|system| Survey::in_dir(tree, *system, ""));
    let identity = |survey: Survey| {
        Some(Identity {
            name: survey.name,
            version: survey.version?,
            file: survey.version_file.unwrap_or(survey.file),
        })
    };
    surveys.filter_map(identity).collect()
}

impl Survey {
    /// Reads the build files of the first of `systems` that the project has.
    pub fn of(tree: &Tree, systems: &[System]) -> Option<Self> {
        let in_dir = |dir: &&str| {
            let mut found = systems.iter().filter_map(|it| Self::in_dir(tree, *it, dir));
            let first = found.next()?;
            // A library for Rust or Go beside C sources is their bindings.
            let is_binding = matches!(first.system, System::Cargo | System::Go)
                && first.programs.is_empty()
                && tree.languages().next().is_some();
            is_binding.then(|| found.next()).flatten().or(Some(first))
        };
        DIRS.iter().find_map(in_dir)
    }

    /// Reads one system's build files in one directory, if they are there.
    pub fn in_dir(tree: &Tree, system: System, dir: &str) -> Option<Self> {
        let mut files = system.files().iter().map(|file| join(dir, file));
        let file = match system {
            System::Python => python::main_file(tree, dir),
            _ => files.find(|file| tree.has(file)),
        };
        let mut survey = Self {
            system,
            dir: dir.to_owned(),
            file: file?,
            ..Self::default()
        };
        match system {
            System::Cmake => cmake::read(tree, &mut survey),
            System::Meson => meson::read(tree, &mut survey),
            System::Autotools => autotools::read(tree, &mut survey),
            System::Python => python::read(tree, &mut survey),
            System::Makefile => makefile::read(tree, &mut survey),
            System::R => r::read(tree, &mut survey),
            System::Perl => perl::read(tree, &mut survey),
            System::Cargo => cargo::read(tree, &mut survey),
            System::Go => go::read(tree, &mut survey),
        }
        survey.credit(&survey.file.clone());
        switch::tie_needs(&mut survey);
        let never = survey.needs.extract_if(.., |it| it.gate == Gate::Never);
        survey.unneeded.extend(never.map(|need| need.thing));
        Some(survey)
    }

    /// Has each of these Perl modules' needs name its distribution, whose versions are others.
    pub fn ask_for_distributions(&mut self, distributions: &[(String, String)]) {
        for (module, distribution) in distributions {
            let module = Missing::PerlModule(module.clone());
            for need in self.needs.iter_mut().filter(|it| it.thing == module) {
                need.thing = Missing::PerlModule(distribution.replace('-', "::"));
                need.versions = Bounds::default();
            }
        }
    }

    /// Names `file` as that of the latest needs, which have none yet.
    fn credit(&mut self, file: &str) {
        let latest = self.needs.iter_mut().rev();
        for need in latest.take_while(|need| need.file.is_empty()) {
            file.clone_into(&mut need.file);
        }
    }

    fn add_language(&mut self, language: &'static str, gate: &Gate) {
        let is_new = self.languages.insert(language);
        if *gate == Gate::Always {
            self.optional_languages.remove(language);
        } else if is_new {
            self.optional_languages.insert(language);
        }
    }

    /// The needs for one Python distribution, whose name is in lower case and with `-`.
    pub fn python_needs(&self, name: &str) -> impl Iterator<Item = &Need> + use<'_> {
        let thing = Missing::PythonModule(name.to_owned());
        self.needs.iter().filter(move |it| it.thing == thing)
    }

    pub fn switch(&self, option: &str) -> Option<&Switch> {
        self.switches.iter().find(|it| it.option == option)
    }

    fn add_switch(&mut self, switch: Switch) {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if switch.option.chars().all(is_word) && self.switch(&switch.option).is_none() {
            self.switches.push(switch);
        }
    }

    fn path(&self, name: &str) -> String {
        join(&self.dir, name)
    }
}

/// The first group of the first match.
pub fn capture<'a>(regex: &Regex, text: &'a str) -> Option<&'a str> {
    Some(regex.captures(text)?.get(1)?.as_str())
}

/// The value at a path such as `project.name` in a TOML file.
fn at<'a>(file: &'a toml::Value, path: &str) -> Option<&'a toml::Value> {
    path.split('.').try_fold(file, |value, key| value.get(key))
}

/// Reads a list of modules such as `glib-2.0 >= 2.40 zlib`.
fn pkg_config_needs(modules: &str, gate: &Gate) -> Vec<Need> {
    static MODULE: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"([^\s<>=,\[\]]+)\s*([<>=]+\s*\S+)?"));
    let found = MODULE
        .captures_iter(modules)
        .filter(|it| !it[1].contains(['$', '\\']));
    let need = |found: regex::Captures| Need {
        versions: Bounds::parse(found.get(2).map_or("", |it| it.as_str())),
        ..Need::new(Missing::PkgConfig(found[1].to_owned()), gate.clone())
    };
    found.map(need).collect()
}

/// Nothing for `Always`, and otherwise words to follow what the gate is on.
impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Always => Ok(()),
            Self::Option(name, true) => write!(f, " if {name} is on"),
            Self::Option(name, false) => write!(f, " if {name} is off"),
            Self::Maybe => f.write_str(" optionally, or under some condition"),
            Self::Never => f.write_str(" never"),
        }
    }
}

#[cfg(test)]
mod tests;

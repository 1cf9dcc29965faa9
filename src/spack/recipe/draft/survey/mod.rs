//! What a project's build files say, in terms that hold for every build system.

mod autotools;
mod cmake;
pub mod makefile;
mod meson;
mod python;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use strum::{IntoStaticStr, VariantArray};

use super::bounds::Bounds;
use super::switch::{Form, Switch};
use super::tree::{Tree, join};
use crate::diagnosis::Missing;
use crate::text::built_in;

/// Where a project that has no build file at its top tends to keep one.
const DIRS: [&str; 6] = ["", "src", "source", "cmake", "build/cmake", "python"];

/// A build system. They are in order of preference: the earlier ones know best where to install.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum System {
    #[default]
    #[strum(serialize = "CMake")]
    Cmake,
    Meson,
    Autotools,
    Python,
    Makefile,
}

impl System {
    pub const ALL: &[Self] = Self::VARIANTS;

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
            Self::Python | Self::Makefile => None,
        }
    }

    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Cmake => &["CMakeLists.txt"],
            Self::Meson => &["meson.build"],
            Self::Autotools => &["configure.ac", "configure.in", "configure"],
            Self::Python => &["pyproject.toml", "setup.py"],
            Self::Makefile => &["GNUmakefile", "makefile", "Makefile"],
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
}

impl Need {
    fn new(thing: Missing, gate: Gate) -> Self {
        Self {
            thing,
            gate,
            versions: Bounds::default(),
            kind: None,
            pythons: Bounds::default(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    pub system: System,
    /// The directory of the main build file, which is empty for the top.
    pub dir: String,
    pub languages: BTreeSet<&'static str>,
    pub needs: Vec<Need>,
    pub switches: Vec<Switch>,
    /// Spack's names of tools that the build system itself needs.
    pub tools: Vec<(&'static str, Bounds)>,
    /// Files under the prefix that every build installs.
    pub installs: Vec<String>,
    /// When the build downloads something.
    pub downloads: Vec<Gate>,
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub homepage: Option<String>,
    pub licence: Option<String>,
}

impl Survey {
    /// Reads the build files of the first of `systems` that the project has.
    pub fn of(tree: &Tree, systems: &[System]) -> Option<Self> {
        let (system, dir) = DIRS.iter().find_map(|dir| {
            let is_there = |system: &&System| match system {
                System::Python => python::is_project(tree, dir),
                _ => (system.files().iter()).any(|file| tree.has(&join(dir, file))),
            };
            Some((*systems.iter().find(is_there)?, dir))
        })?;
        let mut survey = Self {
            system,
            dir: (*dir).to_owned(),
            ..Self::default()
        };
        match system {
            System::Cmake => cmake::read(tree, &mut survey),
            System::Meson => meson::read(tree, &mut survey),
            System::Autotools => autotools::read(tree, &mut survey),
            System::Python => python::read(tree, &mut survey),
            System::Makefile => makefile::read(tree, &mut survey),
        }
        survey.needs.retain(|need| need.gate != Gate::Never);
        Some(survey)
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

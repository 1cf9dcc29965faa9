//! What a recipe does for a concretized spec, as `effects.py` reports it. The guard judges it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Layout;
use crate::runner::Toolchain;

/// Asks a verification to evaluate the edited recipes beside their earlier texts, before it builds.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    /// Holds the earlier state of each edited directory, under that directory's name.
    pub earlier: &'a Path,
    /// Gives the reason why nothing may be built, if there is one.
    pub objection: &'a (dyn Fn(Toolchain, &Concretized) -> Option<String> + Sync),
}

impl fmt::Debug for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Comparison({})", self.earlier.display())
    }
}

/// What a concretization that succeeded has left in its directory.
#[derive(Debug)]
pub struct Concretized {
    pub choice: Choice,
    /// Empty unless a [`Comparison`] was asked for.
    pub effects: Vec<Effects>,
    /// The files of every recipe in the graph, as jobs see them.
    pub(super) files: Vec<PathBuf>,
}

/// The version and the variants that the concretizer chose for the root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub version: String,
    #[serde(default, rename = "parameters")]
    pub variants: BTreeMap<String, Value>,
}

/// One edited package of the graph.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Effects {
    pub name: String,
    pub is_root: bool,
    /// The variants that the goal sets on it.
    pub asked: Vec<String>,
    /// `None` for a recipe that is new.
    pub before: Option<Evaluation>,
    /// Why the earlier text does not load. `before` is then of the first plan's that does, or
    /// empty.
    pub unloadable: Option<String>,
    /// The lists of checks and exceptions that today's text names, and the earlier one does not.
    #[serde(default)]
    pub newly_named: Vec<String>,
    /// It is compiled as C, and not as C++.
    #[serde(default)]
    pub is_c_alone: bool,
    pub now: Evaluation,
}

/// What one text of a recipe declares, and does.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evaluation {
    /// What could not be loaded.
    pub failures: Vec<String>,
    pub as_is: Option<Rehearsal>,
    pub changes: Vec<VariantChange>,
    /// Attributes that list checks, or exceptions to them.
    pub lists: BTreeMap<String, Vec<String>>,
    pub versions: Option<Versions>,
    pub variants: BTreeMap<String, Definition>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Versions {
    /// The one that the recipe alone would choose for the goal.
    pub preferred: Option<String>,
    /// Oldest first, without branches.
    pub releases: Vec<String>,
}

/// A variant as its recipe defines it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Definition {
    /// In the form that a spec file has.
    pub default: Value,
    /// A dependency, a patch, a resource or a provided virtual depends on it.
    pub is_condition: bool,
}

/// The build as it would be with another value of one variant.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct VariantChange {
    pub variant: String,
    /// As the spec has it, such as `+mpi`.
    pub from: String,
    /// That value, if the variant is a boolean.
    pub is_on: Option<bool>,
    pub rehearsal: Rehearsal,
}

/// What a recipe's phases did when no program ran and no file changed.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rehearsal {
    pub calls: Vec<Call>,
    /// The steps that raised an error, so that their later calls are not known.
    pub failures: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Call {
    pub kind: CallKind,
    pub name: String,
    pub words: Vec<String>,
    /// Its exit status is ignored.
    #[serde(default)]
    pub may_fail: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallKind {
    /// A program, with its arguments.
    Run,
    /// Flags or environment variables, each as `NAME=VALUE`.
    Set,
    /// A change to a file, with its paths or its new lines.
    Edit,
    /// The pattern of a text that is replaced.
    Match,
}

impl Concretized {
    /// The directories and modules of every node's recipe, on the host.
    pub fn recipe_files<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = PathBuf> {
        (self.files.iter()).filter_map(|file| layout.recipe_on_host(file))
    }
}

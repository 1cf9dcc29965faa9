//! What an update did to a recipe, and why, as it is stored and written up.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

/// The edits that add one version to a recipe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub package: String,
    pub version: String,
    /// The version that it was compared with. See [`super::previous`].
    pub previous: Option<String>,
    pub changes: Vec<Change>,
    /// What became of each patch that would have applied to the new version.
    pub patches: Vec<Patch>,
    /// What the release does not tell, for the user to settle.
    pub open_points: Vec<String>,
    /// The dependencies that have to be updated or created before the new version can concretize.
    pub prerequisites: Vec<Prerequisite>,
}

/// One edit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub kind: Kind,
    /// The directive as it now stands, on one line, such as `depends_on("py-six", when="@:6.0")`.
    pub written: String,
    /// A clause without a full stop, such as "6.2.0 no longer needs six".
    pub why: String,
    /// The file of the release that says so, such as `pyproject.toml`.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Version,
    /// The archive has another name than the recipe would give it.
    Url,
    NewDependency,
    DroppedDependency,
    /// Other versions of a dependency, which includes the floors of Python and CMake.
    Bounds,
    Backend,
    Licence,
    /// A patch was kept from the new version, which has its change.
    Patch,
}

/// A dependency of which the repositories have no version that will do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prerequisite {
    pub package: String,
    /// The versions that would do, as they follow `@`. Empty if any would.
    pub versions: String,
    /// Whether there is a recipe to update. Otherwise one has to be written.
    pub has_recipe: bool,
    /// A clause without a full stop.
    pub why: String,
}

/// A patch of the recipe, tried on the new release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    /// Its file name or its URL, as the recipe has it.
    pub name: String,
    #[serde(flatten)]
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "kebab-case")]
pub enum Fate {
    Applies,
    /// The release has all of its change. Only such a patch is bounded.
    Absorbed,
    /// The release has some of its hunks, and lacks others, such as this one.
    PartlyAbsorbed {
        file: String,
        hunk: String,
    },
    /// This hunk neither applies nor is in the release.
    Conflicts {
        file: String,
        hunk: String,
    },
    Untried {
        why: String,
    },
}

impl Revision {
    /// What the plan does, such as "add version 1.2, with 2 other changes".
    pub fn summary(&self) -> String {
        let version = &self.version;
        match self.changes.len().saturating_sub(1) {
            0 => format!("add version {version}"),
            others => format!(
                "add version {version}, with {}",
                text::count(others, "other change")
            ),
        }
    }
}

/// A clause without a full stop, and without the hunk.
impl fmt::Display for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the patch {} ", self.name)?;
        match &self.fate {
            Fate::Applies => f.write_str("still applies"),
            Fate::Absorbed => f.write_str("is absorbed: the release has its change"),
            Fate::PartlyAbsorbed { file, .. } => {
                write!(f, "is partly absorbed: {file} still lacks one of its hunks")
            }
            Fate::Conflicts { file, .. } => write!(f, "conflicts with the release's {file}"),
            Fate::Untried { why } => write!(f, "was not tried, since {why}"),
        }
    }
}

impl Patch {
    /// The hunk that keeps it from applying, if there is one.
    pub fn hunk(&self) -> Option<&str> {
        match &self.fate {
            Fate::PartlyAbsorbed { hunk, .. } | Fate::Conflicts { hunk, .. } => Some(hunk),
            Fate::Applies | Fate::Absorbed | Fate::Untried { .. } => None,
        }
    }
}

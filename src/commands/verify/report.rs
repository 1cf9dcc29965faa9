//! All that a `verify` found. Every format, and the dashboard, is a view of this.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::commands::overwrite::REPORT;
use crate::commands::{self, Exit};
use crate::files::{self, Versioned};
use crate::runner::Toolchain;
use crate::spack::Outcome;
use crate::spack::Spec;
use crate::spack::build_cache::Pushed;
use crate::spack::matrix::{Cell, Change};
use crate::spack::recipe::review::Finding;
use crate::text;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// By spec, then by toolchain.
    #[serde(deserialize_with = "redacted_cells")]
    pub results: Vec<Cell>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push: Option<Pushed>,
    /// What `--compare` named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compared_with: Option<String>,
    pub findings: Vec<Finding>,
    /// What the results do not cover. What they quote of a recipe is Markdown code.
    pub warnings: Vec<String>,
    pub interrupted: bool,
    /// Package → its recipe, from the top of the clone.
    #[serde(skip)]
    pub recipes: BTreeMap<String, PathBuf>,
    pub toolchains: Vec<Toolchain>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spack_version: Option<String>,
    pub spack_commit: Option<String>,
    pub packages_commit: Option<String>,
    pub packages: PathBuf,
    pub logs: PathBuf,
}

impl Versioned for Report {
    const VERSION: u64 = 1;
}

/// Reads stored cells. Redaction may have left a mark in a spec, where its brackets do not parse.
fn redacted_cells<'de, D: Deserializer<'de>>(stored: D) -> Result<Vec<Cell>, D::Error> {
    let mut cells = Vec::<Value>::deserialize(stored)?;
    for cell in &mut cells {
        if let Some(Value::String(spec)) = cell.get_mut("spec") {
            *spec = spec.replace(text::HIDDEN, "redacted");
        }
    }
    serde_json::from_value(cells.into()).map_err(D::Error::custom)
}

impl commands::Report for Report {
    fn exit(&self) -> Exit {
        let are_all_skipped = self.count(Outcome::Skipped) == self.results.len();
        // With no result, a warning is of a change that nothing could test.
        let has_changed = !self.results.is_empty() || !self.warnings.is_empty();
        let failed = self
            .results
            .iter()
            .filter(|it| it.outcome() == Outcome::Failed);
        // Such a failure may or may not be the change's.
        let is_undecided =
            self.compared_with.is_some() && failed.clone().any(|it| it.change.is_none());
        if self.interrupted {
            Exit::Interrupted
        } else if is_undecided
            || self.count(Outcome::Error) > 0
            || self.push.iter().any(|it| !it.errors.is_empty())
        {
            Exit::CouldNotWork
        } else {
            Exit::met_if(
                failed.clone().all(Cell::was_broken_already) && !(are_all_skipped && has_changed),
            )
        }
    }

    fn document(&self) -> Value {
        let mut document = json!(self);
        document["schema_version"] = json!(Self::VERSION);
        text::redact_json(&mut document);
        document
    }
}

impl Report {
    pub fn file(dir: &Path) -> PathBuf {
        dir.join(REPORT)
    }

    /// Reads the report in a run directory. `None` until the command has ended.
    pub fn load(dir: &Path) -> files::Result<Option<Self>> {
        files::load(&Self::file(dir))
    }

    pub fn save(&self, dir: &Path) -> files::Result<()> {
        let document = commands::Report::document(self);
        files::write(&Self::file(dir), format!("{document:#}\n"))
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.results
            .iter()
            .filter(|it| it.outcome() == outcome)
            .count()
    }

    /// The count of each outcome, such as `4 passed, 1 failed`.
    pub fn totals(&self) -> String {
        if self.results.is_empty() {
            let has_changed = !self.warnings.is_empty();
            return ["no change needs a build", "nothing could be built"][usize::from(has_changed)]
                .into();
        }
        let total = |outcome| match (outcome, self.count(outcome)) {
            (_, 0) => None,
            (Outcome::Error, count @ 2..) => Some(format!("{count} errors")),
            (Outcome::Concretized, count) => Some(format!("{count} concretized but not built")),
            (_, count) => Some(format!("{count} {outcome}")),
        };
        let totals: Vec<_> = Outcome::ALL.into_iter().filter_map(total).collect();
        totals.join(", ")
    }

    /// The count of each change, such as `against main: 1 regressed, 3 same`.
    pub fn changes(&self) -> Option<String> {
        let total = |change| {
            let cells = self.results.iter().filter(|it| it.change == Some(change));
            Some(cells.count())
                .filter(|it| *it > 0)
                .map(|it| format!("{it} {change}"))
        };
        let totals: Vec<_> = Change::ALL.into_iter().filter_map(total).collect();
        let base = text::plain(self.compared_with.as_ref().filter(|_| !totals.is_empty())?);
        Some(format!("against {base}: {}", totals.join(", ")))
    }

    /// Each spec, with its cell under each toolchain. A variant may exist under some only.
    pub fn rows(&self) -> impl Iterator<Item = (&Spec, Vec<Option<&Cell>>)> {
        self.results.chunk_by(|a, b| a.spec == b.spec).map(|row| {
            let under = |toolchain: &Toolchain| row.iter().find(|it| it.toolchain == *toolchain);
            (&row[0].spec, self.toolchains.iter().map(under).collect())
        })
    }

    /// Which checks ran, in a line for each set of them. Where cells differ, it names them.
    pub fn checks(&self) -> Vec<String> {
        let mut cells = BTreeMap::<_, Vec<_>>::new();
        for cell in &self.results {
            if let Some(line) = cell.checks.line() {
                cells.entry(line).or_default().push(cell.name());
            }
        }
        if cells.len() == 1 {
            return cells.into_keys().collect();
        }
        let line = |(line, names): (String, Vec<String>)| match &names[..] {
            [first, _, _, _, ..] => format!("{line}: {first} and {} more", names.len() - 1),
            _ => format!("{line}: {}", names.join(", ")),
        };
        cells.into_iter().map(line).collect()
    }

    /// The cells that have a cause to show.
    pub fn with_cause(&self) -> impl Iterator<Item = &Cell> {
        self.results.iter().filter(|it| !it.outcome().is_good())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_report_opens_although_a_secret_was_taken_out_of_a_spec() {
        let spec = format!("foo key=ghp_{}", "a1B2".repeat(9)).parse().unwrap();
        let report = Report {
            results: vec![Cell::error(
                &spec,
                Toolchain::default(),
                &commands::Interrupted,
            )],
            ..Report::default()
        };
        let dir = tempfile::tempdir().unwrap();
        report.save(dir.path()).unwrap();
        let stored = Report::load(dir.path()).unwrap().unwrap();
        assert_eq!(stored.results[0].spec.as_str(), "foo key=redacted");
    }

    #[test]
    fn the_sample_opens_whole() {
        crate::files::samples::assert_opens_whole::<Report>("report.json");
    }
}

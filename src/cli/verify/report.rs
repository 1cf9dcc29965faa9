//! All that a `verify` found. Every format is rendered from this.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::Exit;
use crate::runner::Toolchain;
use crate::spack::Spec;
use crate::spack::matrix::{Cell, Outcome};
use crate::spack::recipe::review::Finding;

const EXCERPT_LINES: usize = 30;

#[derive(Serialize)]
pub struct Report {
    /// By spec, then by toolchain.
    pub results: Vec<Cell>,
    pub findings: Vec<Finding>,
    /// What the results do not cover. What they quote of a recipe is Markdown code.
    pub warnings: Vec<String>,
    pub interrupted: bool,
    /// Package → its recipe, from the top of the clone.
    #[serde(skip)]
    pub recipes: BTreeMap<String, PathBuf>,
    pub toolchains: Vec<Toolchain>,
    pub spack_commit: Option<String>,
    pub packages_commit: Option<String>,
    pub packages: PathBuf,
    pub logs: PathBuf,
}

impl Report {
    pub fn document(&self) -> Value {
        let mut document = json!(self);
        document["schema_version"] = json!(1);
        crate::text::redact_json(&mut document);
        document
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.results
            .iter()
            .filter(|it| it.outcome() == outcome)
            .count()
    }

    pub(super) fn exit(&self) -> Exit {
        let are_all_skipped = self.count(Outcome::Skipped) == self.results.len();
        // With no result, a warning is of a change that nothing could test.
        let has_changed = !self.results.is_empty() || !self.warnings.is_empty();
        if self.count(Outcome::Error) > 0 {
            Exit::CouldNotWork
        } else if self.count(Outcome::Failed) > 0 || (are_all_skipped && has_changed) {
            Exit::NotMet
        } else {
            Exit::Met
        }
    }

    /// `4 passed, 1 failed`.
    pub fn totals(&self) -> String {
        if self.results.is_empty() {
            let has_changed = !self.warnings.is_empty();
            return ["no recipe has changed", "nothing could be built"][usize::from(has_changed)]
                .into();
        }
        let total = |outcome| match (outcome, self.count(outcome)) {
            (_, 0) => None,
            (Outcome::Error, count @ 2..) => Some(format!("{count} errors")),
            (_, count) => Some(format!("{count} {outcome}")),
        };
        let totals: Vec<_> = Outcome::ALL.into_iter().filter_map(total).collect();
        totals.join(", ")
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

    pub fn not_passed(&self) -> impl Iterator<Item = &Cell> {
        self.results
            .iter()
            .filter(|it| it.outcome() != Outcome::Passed)
    }
}

/// What a grid says after the outcome: the kind of failure, or the compilers and the tests.
pub fn remarks(cell: &Cell) -> Vec<String> {
    if cell.outcome() != Outcome::Passed {
        return cell.category().iter().map(ToString::to_string).collect();
    }
    let mut remarks: Vec<_> = cell.compilers.values().cloned().collect();
    remarks.dedup();
    if remarks.is_empty() {
        remarks.push("no compiler declared".into());
    }
    remarks.extend(cell.tests.as_ref().map(ToString::to_string));
    remarks
}

/// The cause, and the dependency that it is in.
pub fn cause(cell: &Cell) -> String {
    cell.full_cause()
}

/// The beginning of the excerpt, which is where the cause and its context are.
pub fn context(cell: &Cell) -> Vec<&str> {
    let lines = cell.excerpt().into_iter().flat_map(str::lines);
    lines.take(EXCERPT_LINES).collect()
}

//! One batch of cells that run side by side, and what each one's result becomes.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::{Cell, CellState, Matrix, Outcome, Queued, Share, Wanted, in_parallel, usable_cpus};
use crate::diagnosis::Category;
use crate::runner::Toolchain;
use crate::spack::recipe::changes::SkipIf;
use crate::spack::{Request, Result, Spec, Verification, WorkDir};
use crate::text;

/// A batch of cells that run side by side.
#[derive(Clone, Copy)]
pub(super) struct Round {
    /// How many cells come before it, after which its own are numbered.
    pub(super) earlier: usize,
    pub(super) is_of_flips: bool,
}

impl Round {
    pub(super) fn after(earlier: usize) -> Self {
        Self {
            earlier,
            is_of_flips: false,
        }
    }
}

impl Matrix<'_> {
    pub(super) async fn round(&self, wanted: &[Wanted<'_>], round: Round) -> Vec<Cell> {
        match self.cluster {
            Some(cluster) if !wanted.is_empty() => self.round_on(cluster, wanted, round).await,
            _ => self.round_here(wanted, round).await,
        }
    }

    pub(super) async fn round_here(&self, wanted: &[Wanted<'_>], round: Round) -> Vec<Cell> {
        let (earlier, are_flips) = (round.earlier, round.is_of_flips);
        let limits = self.project.limits;
        let share = match self.cells_at_once {
            Some(chosen) => Share::with(chosen.min(wanted.len()), usable_cpus(limits)),
            None => Share::of(wanted.len(), usable_cpus(limits), limits),
        };
        tracing::debug!(cells = wanted.len(), are_flips, ?share, "dividing the host");
        let mut queue = Vec::new();
        for (number, wanted) in (earlier + 1..).zip(wanted) {
            let toolchain = wanted.builder.layout.toolchain;
            let name = dir_name(number, &wanted.spec, toolchain);
            let work = WorkDir::new(&self.project.state_dir, &name);
            let request = Request {
                spec: &wanted.spec,
                recipe: &wanted.recipe,
                root: wanted.root,
                uses: wanted.dependent_of.map(Spec::name),
                dirs: &wanted.dirs,
                build_local_source: false,
                expect_files: &[],
                expect_commands: &[],
                script: None,
                extras: self.extras,
                comparison: None,
                jobs: share.jobs,
                transcript: work.log("all"),
                work,
            };
            let spec = wanted.spec.clone();
            self.warn_of(CellState::Planned { spec, toolchain }.save(request.work.path()));
            queue.push(Queued {
                name: Cell::name_of(&wanted.spec, toolchain),
                builder: wanted.builder,
                request,
            });
        }
        let conclude = async |queued: &Queued<'_>, result, elapsed| {
            self.conclude(queued, result, elapsed, are_flips).await
        };
        in_parallel(&queue, share.cells_at_once, self.progress, conclude, is_ok).await
    }

    /// Makes a result a cell, removes its jobs, and copies its logs.
    async fn conclude(
        &self,
        queued: &Queued<'_>,
        result: Result<Verification>,
        elapsed: Duration,
        is_flip: bool,
    ) -> Cell {
        let Request {
            spec, work, uses, ..
        } = &queued.request;
        let skip_if = self.skip_if.get(spec).copied();
        let skip_if = skip_if.or(is_flip.then_some(SkipIf::Conflict));
        let mut cell = match result {
            Ok(verification) => Cell::recorded(spec, with_skips(verification, skip_if)),
            Err(error) => Cell::error(spec, queued.builder.layout.toolchain, &error),
        };
        let (outcome, category) = (cell.outcome(), cell.category());
        tracing::debug!(cell = queued.name, %outcome, ?category, ?skip_if, "the cell has ended");
        let mut dependents = self.dependents.iter().filter(|_| uses.is_some());
        cell.dependent_of = (dependents.find(|it| it.spec == **spec)).map(|it| it.of.clone());
        cell.seconds = (elapsed.as_secs_f64() * 100.0).round() / 100.0;
        if work.logs().exists() {
            cell.work = Some(work.path().to_owned());
            let log = cell.log.or(Some(queued.request.transcript.clone()));
            cell.log = log.filter(|log| log.exists());
        }
        let removed = queued.builder.remove_jobs(work).await;
        self.warn_of(removed.map_err(|error| format!("{}: {error}", queued.name)));
        self.copy_logs(&mut cell, work.path().file_name().unwrap_or_default());
        self.warn_of(CellState::Ended(cell.clone().into()).save(work.path()));
        cell
    }

    /// Copies a cell's logs, without their secrets, to the directory `name` in [`Self::logs`].
    pub(super) fn copy_logs(&self, cell: &mut Cell, name: &OsStr) {
        let Some((logs, work)) = self.logs.zip(cell.work.as_ref()) else {
            return;
        };
        let copy = logs.join(name);
        let copied = text::copy_dir_redacted(&WorkDir::new(work, "").logs(), &copy);
        if copied.is_ok() {
            let name = cell.log.as_deref().and_then(Path::file_name);
            cell.log = name.map(|name| copy.join(name));
        }
        self.warn_of(copied.map_err(|error| format!("{}: {error}", cell.name())));
    }
}

/// Turns a failure into a skip if the recipe rules the compiler out, or if `skip_if` says so.
fn with_skips(mut verification: Verification, skip_if: Option<SkipIf>) -> Verification {
    let conflict = verification.conflict.clone();
    if let Some(conflict) = conflict.filter(|it| it.with_compiler || skip_if.is_some())
        && verification.failure.take().is_some()
    {
        verification.skip(conflict.reason);
    } else if skip_if == Some(SkipIf::Unsatisfiable)
        && verification.category() == Some(Category::Concretization)
    {
        verification.skip(verification.cause().unwrap_or_default().to_owned());
    }
    verification
}

/// How the progress marks a cell: `None` if it was skipped.
pub(super) fn is_ok(cell: &Cell) -> Option<bool> {
    (cell.outcome() != Outcome::Skipped).then(|| cell.outcome().is_good())
}

pub(super) fn dir_name(number: usize, spec: &Spec, toolchain: Toolchain) -> String {
    format!("{number:02}-{}-{toolchain}", spec.name())
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::diagnosis::Diagnosis;
    use crate::spack::{Failure, Phase};

    #[test]
    fn a_conflict_skips_only_where_it_may_and_the_skip_survives_storing() {
        for (with_compiler, skip_if, expected) in [
            (None, Some(SkipIf::Conflict), ["failed", "no way"]),
            (None, Some(SkipIf::Unsatisfiable), ["skipped", "no way"]),
            (Some(false), None, ["failed", "no way"]),
            (Some(false), Some(SkipIf::Conflict), ["skipped", "declared"]),
            (Some(true), None, ["skipped", "declared"]),
        ] {
            let conflict =
                with_compiler.map(|it| json!({"reason": "declared", "with_compiler": it}));
            let diagnosis = Diagnosis::new(Category::Concretization, "no way", None);
            let phase = Phase::Concretize;
            let failed = Verification {
                conflict: serde_json::from_value(json!(conflict)).unwrap(),
                failure: Some(Failure { phase, diagnosis }),
                ..Verification::default()
            };
            let cell = Cell::recorded(&"a".parse().unwrap(), with_skips(failed, skip_if));
            let stored = json!(cell);
            assert_eq!([&stored["outcome"], &stored["cause"]], expected);
            assert_eq!(stored["stage"].is_null(), expected[1] == "declared");
            assert_eq!(json!(Cell::deserialize(&stored).unwrap()), stored);
        }
    }
}

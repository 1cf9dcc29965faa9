//! Verifies specs with several toolchains, in parallel. One cell's end does not stop the rest.

mod cell;
mod change;
mod dependents;
mod parallel;
mod plan;
mod record;
mod remote;
mod share;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use super::Outcome;
pub use cell::Cell;
pub use change::{Base, Change};
pub use parallel::{Queued, in_parallel};
pub use plan::Plan;
pub use record::CellState;
pub use remote::CellWork;
pub use share::{Share, usable_cpus};

use super::environment::{Root, Roots};
use super::recipe::changes::{Dependent, SkipIf};
use super::{
    Builder, Cluster, Extras, Phase, Project, Repository, Request, Result, Spec, Verification,
    WorkDir,
};
use crate::diagnosis::Category;
use crate::progress::Progress;
use crate::runner::{Runner, Toolchain};
use crate::text;

/// A variant that is not flipped: every `CMakePackage` has it, so it says nothing about a recipe.
const NEVER_FLIPPED: &str = "ipo";

const MOST_CELLS: usize = 10_000;

/// What to verify specs with, and where.
pub struct Matrix<'a> {
    /// The cells' directories are made in its `state_dir`.
    pub project: &'a Project,
    pub runner: &'a Runner,
    /// The Slurm cluster that runs the cells, if this machine does not.
    pub cluster: Option<&'a Cluster>,
    pub toolchains: &'a [Toolchain],
    /// What an environment says of the specs, if they are its roots.
    pub roots: Option<&'a Roots>,
    pub extras: Extras,
    /// Also verify each spec with each of its boolean variants flipped.
    pub flip_variants: bool,
    /// They follow the specs, and are not built on one that did not pass.
    pub dependents: &'a [Dependent],
    /// The specs that nobody named, and what skips each where a named one would fail.
    pub skip_if: &'a HashMap<Spec, SkipIf>,
    /// How many cells run at once. `None` is as many as the host can hold.
    pub cells_at_once: Option<usize>,
    /// The directory that gets a redacted copy of each cell's logs.
    pub logs: Option<&'a Path>,
    pub progress: &'a Progress,
    pub cancel: &'a CancellationToken,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("there is no recipe for {name} in {}", repository.display())]
pub struct NoRecipe {
    name: String,
    repository: PathBuf,
    #[help]
    hint: String,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the matrix has {0} cells, and the limit is {MOST_CELLS}")]
#[diagnostic(help("divide the specs or the toolchains among several commands"))]
pub struct TooLarge(usize);

/// Refuses too many cells. Flipped variants do not count, since only concretizing finds them.
pub fn check_size(specs: &[Spec], toolchains: &[Toolchain]) -> std::result::Result<(), TooLarge> {
    match specs.len() * toolchains.len() {
        ..=MOST_CELLS => Ok(()),
        cells => Err(TooLarge(cells)),
    }
}

/// Refuses a spec whose package the repository does not have.
pub fn check_recipe(spec: &Spec, repository: &Repository) -> std::result::Result<(), NoRecipe> {
    if repository.contains(spec.name()) {
        return Ok(());
    }
    Err(no_recipe(spec, repository))
}

/// A cell that can be run.
struct Wanted<'a> {
    spec: Spec,
    builder: &'a Builder,
    root: Option<&'a Root>,
    dependent_of: Option<&'a Spec>,
    recipe: PathBuf,
    dirs: [PathBuf; 1],
}

impl<'a> Wanted<'a> {
    fn using(mut self, dependency: &'a Spec) -> Self {
        self.dependent_of = Some(dependency);
        self
    }
}

/// A batch of cells that run side by side.
#[derive(Clone, Copy)]
struct Round {
    /// How many cells come before it, after which its own are numbered.
    earlier: usize,
    is_of_flips: bool,
}

impl Round {
    fn after(earlier: usize) -> Self {
        Self {
            earlier,
            is_of_flips: false,
        }
    }
}

impl Matrix<'_> {
    /// Verifies every cell. They come by spec, then by toolchain, and a spec's flips follow it.
    /// The dependents come last.
    pub async fn verify(&self, specs: &[Spec]) -> Vec<Cell> {
        let repository = &self.project.repository;
        let (known, unknown): (Vec<_>, Vec<_>) = specs.iter().partition(|spec| match self.roots {
            Some(roots) => roots.recipe(spec).is_some(),
            None => repository.contains(spec.name()),
        });
        let dependents = self.dependents.iter().map(|it| &it.spec);
        let (mut cells, mut builders) = (Vec::new(), Vec::new());
        for &toolchain in self.toolchains {
            let lacking = |spec: &&Spec| Cell::error(spec, toolchain, &no_recipe(spec, repository));
            cells.extend(unknown.iter().map(lacking));
        }
        let mut plan = self.plan(specs);
        self.store(&mut plan, &cells);
        for &toolchain in self.toolchains {
            if known.is_empty() && self.dependents.is_empty() {
                continue;
            }
            let (progress, cancel) = (self.progress, self.cancel);
            match Builder::open(self.runner, self.project, toolchain, progress, cancel).await {
                Ok(builder) => builders.push(builder),
                Err(error) => {
                    let all = (known.iter().copied()).chain(dependents.clone());
                    cells.extend(all.map(|it| Cell::error(it, toolchain, &error)));
                    self.store(&mut plan, &cells);
                }
            }
        }

        let pairs = known
            .iter()
            .flat_map(|spec| builders.iter().map(move |builder| (spec, builder)));
        let wanted: Vec<_> = pairs
            .filter_map(|(spec, builder)| {
                let root = match self.roots {
                    Some(roots) => Some(roots.get(spec, builder.layout.toolchain)?),
                    None => None,
                };
                Some(self.want_root((*spec).clone(), builder, root))
            })
            .collect();
        let verified = self.round(&wanted, Round::after(0)).await;

        // Each row is known by the named spec that it follows, and by its turn among the flips.
        let named = specs.iter().chain(dependents).cloned();
        let mut rows: HashMap<_, _> = named.zip((0..).map(|at| (at, 0))).collect();
        let (mut flips, mut planned) = (Vec::new(), HashSet::new());
        for (cell, wanted) in verified.iter().zip(&wanted).filter(|_| self.flip_variants) {
            let named = rows.get(&wanted.spec).map_or(0, |row| row.0);
            for flipped in flipped(cell) {
                let row = rows
                    .entry(flipped.clone())
                    .or_insert((named, flips.len() + 1));
                if row.1 > 0 && planned.insert((row.1, cell.toolchain.name())) {
                    flips.push(self.want(flipped, wanted.builder));
                }
            }
        }
        if !flips.is_empty() {
            let cell = |it: &Wanted| (it.spec.clone(), it.builder.layout.toolchain);
            plan.add(flips.iter().map(cell), &rows);
            self.store(&mut plan, &[]);
        }
        cells.extend(verified);
        let round = Round {
            earlier: wanted.len(),
            is_of_flips: true,
        };
        cells.extend(self.round(&flips, round).await);
        let count = wanted.len() + flips.len();
        cells.extend(
            self.verify_dependents(&builders, &cells, count, &mut plan)
                .await,
        );
        let mut phases = cells.iter().filter_map(|cell| cell.failed_phase());
        let has_failed_build = phases.any(|it| it == Phase::Build);
        for builder in &builders {
            self.warn_of(builder.close(has_failed_build));
        }
        cells.sort_by_cached_key(|cell| {
            let column = self.toolchains.iter().position(|it| *it == cell.toolchain);
            (rows.get(&cell.spec).copied(), column)
        });
        cells
    }

    /// Reports a fault of the bookkeeping, on which no result depends.
    fn warn_of(&self, done: std::result::Result<(), impl ToString>) {
        if let Err(error) = done {
            self.progress.warn(error.to_string());
        }
    }

    /// Stores a cell that has ended, for the dashboard.
    pub fn save(&self, cell: &Cell) {
        if let Some(work) = &cell.work {
            self.warn_of(CellState::Ended(cell.clone().into()).save(work));
        }
    }

    fn want<'a>(&self, spec: Spec, builder: &'a Builder) -> Wanted<'a> {
        self.want_root(spec, builder, None)
    }

    fn want_root<'a>(
        &self,
        spec: Spec,
        builder: &'a Builder,
        root: Option<&'a Root>,
    ) -> Wanted<'a> {
        let recipe = root.and_then(|it| it.recipe.clone());
        let recipe = recipe.unwrap_or_else(|| self.project.repository.recipe(spec.name()));
        Wanted {
            dirs: [recipe.parent().unwrap_or(&recipe).to_owned()],
            spec,
            builder,
            root,
            dependent_of: None,
            recipe,
        }
    }

    async fn round(&self, wanted: &[Wanted<'_>], round: Round) -> Vec<Cell> {
        match self.cluster {
            Some(cluster) if !wanted.is_empty() => self.round_on(cluster, wanted, round).await,
            _ => self.round_here(wanted, round).await,
        }
    }

    async fn round_here(&self, wanted: &[Wanted<'_>], round: Round) -> Vec<Cell> {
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
    fn copy_logs(&self, cell: &mut Cell, name: &OsStr) {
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
fn is_ok(cell: &Cell) -> Option<bool> {
    (cell.outcome() != Outcome::Skipped).then(|| cell.outcome().is_good())
}

fn dir_name(number: usize, spec: &Spec, toolchain: Toolchain) -> String {
    format!("{number:02}-{}-{toolchain}", spec.name())
}

/// One spec for each boolean variant that the concretization chose and the user did not.
fn flipped(cell: &Cell) -> impl Iterator<Item = Spec> {
    let variants = cell
        .variants
        .iter()
        .filter(|(name, _)| *name != NEVER_FLIPPED);
    variants.filter_map(|(name, is_on)| cell.spec.with_variant(name, !is_on))
}

fn no_recipe(spec: &Spec, repository: &Repository) -> NoRecipe {
    let mut names = repository.names();
    names.retain(|name| name != spec.name());
    NoRecipe {
        name: spec.name().to_owned(),
        repository: repository.root.clone(),
        hint: match text::misspelt(spec.name(), names.iter().map(String::as_str)) {
            Some(name) => format!("did you mean {name}?"),
            None => "name the repository that has it with --packages".into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::diagnosis::Diagnosis;
    use crate::spack::Failure;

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

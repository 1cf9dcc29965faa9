//! Verifies specs with several toolchains, in parallel. One cell's end does not stop the rest.

mod cell;
mod change;
mod dependents;
mod parallel;
mod plan;
mod record;
mod remote;
mod round;
mod share;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

pub use super::Outcome;
pub use cell::Cell;
pub use change::{Base, Change};
pub use parallel::{Queued, in_parallel};
pub use plan::Plan;
pub use record::CellState;
pub use remote::CellWork;
use round::Round;
pub use share::{Share, usable_cpus};

use super::environment::{Root, Roots};
use super::recipe::changes::{Dependent, SkipIf};
use super::{Builder, Cluster, Extras, Phase, Project, Repository, Spec};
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

//! Verifies specs with several toolchains, in parallel. One cell's end does not stop the rest.

mod cell;
mod lanes;
mod record;
mod remote;
mod share;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use cell::{Cell, Outcome};
pub use lanes::{Lane, side_by_side};
pub use record::CellRecord;
pub use remote::CellWork;
pub use share::{MEMORY_PER_CELL, Share, usable_cpus};

use super::verify::remove_jobs;
use super::{
    Builder, Cluster, Extras, Phase, Project, Repository, Request, Result, Spec, Verification,
    WorkDir,
};
use crate::diagnosis::Category;
use crate::progress::Progress;
use crate::runner::{Runner, Toolchain};
use crate::text;

/// Spack gives every `CMakePackage` this variant, so it says nothing about a recipe.
const NEVER_FLIPPED: &str = "ipo";

const MOST_CELLS: usize = 10_000;

pub use super::recipe::changes::SkipIf as Excuse;

pub struct Matrix<'a> {
    /// The cells' directories are made in its `state_dir`.
    pub project: &'a Project,
    pub runner: &'a Runner,
    /// Runs the cells, in place of this machine.
    pub cluster: Option<&'a Cluster>,
    pub toolchains: &'a [Toolchain],
    pub extras: Extras,
    /// Also verify each spec with each of its boolean variants flipped.
    pub flip_variants: bool,
    pub excuses: &'a HashMap<Spec, Excuse>,
    /// In place of as many as the host can hold.
    pub cells_at_once: Option<usize>,
    /// Gets a redacted copy of each cell's logs.
    pub logs: Option<&'a Path>,
    pub progress: &'a Progress,
    pub cancel: &'a CancellationToken,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("there is no recipe for {name} in {}", repository.display())]
struct NoRecipe {
    name: String,
    repository: PathBuf,
    #[help]
    hint: String,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the matrix has {0} cells, and the limit is {MOST_CELLS}")]
#[diagnostic(help("divide the specs or the toolchains among several commands"))]
pub struct TooLarge(usize);

/// Flips do not count, since only the concretizations tell how many there are.
pub fn check_size(specs: &[Spec], toolchains: &[Toolchain]) -> std::result::Result<(), TooLarge> {
    match specs.len() * toolchains.len() {
        ..=MOST_CELLS => Ok(()),
        cells => Err(TooLarge(cells)),
    }
}

/// A cell that can be run.
struct Wanted<'a> {
    spec: Spec,
    builder: &'a Builder,
    recipe: PathBuf,
    dirs: [PathBuf; 1],
}

impl Matrix<'_> {
    /// The cells by spec, then by toolchain. A spec's flipped variants follow it.
    pub async fn verify(&self, specs: &[Spec]) -> Vec<Cell> {
        let repository = &self.project.repository;
        let (known, unknown): (Vec<_>, Vec<_>) = specs
            .iter()
            .partition(|spec| repository.contains(spec.name()));
        let (mut cells, mut builders) = (Vec::new(), Vec::new());
        for &toolchain in self.toolchains {
            let lacking = |spec: &&Spec| Cell::error(spec, toolchain, &no_recipe(spec, repository));
            cells.extend(unknown.iter().map(lacking));
            if known.is_empty() {
                continue;
            }
            let (progress, cancel) = (self.progress, self.cancel);
            match Builder::open(self.runner, self.project, toolchain, progress, cancel).await {
                Ok(builder) => builders.push(builder),
                Err(error) => {
                    cells.extend(known.iter().map(|it| Cell::error(it, toolchain, &error)));
                }
            }
        }

        let pairs = known
            .iter()
            .flat_map(|spec| builders.iter().map(move |builder| (spec, builder)));
        let wanted: Vec<_> = pairs
            .map(|(spec, builder)| self.want((*spec).clone(), builder))
            .collect();
        let verified = self.round(&wanted, 0).await;

        // Each row is known by the named spec that it follows, and by its turn among the flips.
        let mut rows: HashMap<_, _> = specs.iter().cloned().zip((0..).map(|at| (at, 0))).collect();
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
        cells.extend(verified);
        cells.extend(self.round(&flips, wanted.len()).await);
        let has_failed_build = cells.iter().any(|cell| cell.phase == Some(Phase::Build));
        for builder in &builders {
            self.close(builder, has_failed_build);
        }
        cells.sort_by_cached_key(|cell| {
            let column = self.toolchains.iter().position(|it| *it == cell.toolchain);
            (rows.get(&cell.spec).copied(), column)
        });
        cells
    }

    /// No result depends on the tidying, so a fault of it is only a warning.
    fn close(&self, builder: &Builder, keeps_files: bool) {
        if let Err(error) = builder.close(keeps_files) {
            self.progress.warn(error.to_string());
        }
    }

    fn want<'a>(&self, spec: Spec, builder: &'a Builder) -> Wanted<'a> {
        let recipe = self.project.repository.recipe(spec.name());
        Wanted {
            dirs: [recipe.parent().unwrap_or(&recipe).to_owned()],
            spec,
            builder,
            recipe,
        }
    }

    /// Only flips have `earlier` cells, whose concretizes told what there is to flip.
    async fn round(&self, wanted: &[Wanted<'_>], earlier: usize) -> Vec<Cell> {
        match self.cluster {
            Some(cluster) if !wanted.is_empty() => self.round_on(cluster, wanted, earlier).await,
            _ => self.round_here(wanted, earlier, earlier > 0).await,
        }
    }

    async fn round_here(
        &self,
        wanted: &[Wanted<'_>],
        earlier: usize,
        are_flips: bool,
    ) -> Vec<Cell> {
        let limits = self.project.limits;
        let share = match self.cells_at_once {
            Some(chosen) => Share::with(chosen.min(wanted.len()), usable_cpus(limits)),
            None => Share::of(wanted.len(), usable_cpus(limits), limits),
        };
        let mut lanes = Vec::new();
        for (number, wanted) in (earlier + 1..).zip(wanted) {
            let toolchain = wanted.builder.layout.toolchain;
            let name = dir_name(number, &wanted.spec, toolchain);
            let work = WorkDir::new(&self.project.state_dir, &name);
            let request = Request {
                spec: &wanted.spec,
                recipe: &wanted.recipe,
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
            lanes.push(Lane {
                name: cell::name(&wanted.spec, toolchain),
                builder: wanted.builder,
                request,
            });
        }
        for lane in &lanes {
            CellRecord::keep(lane, None);
        }
        let conclude = async |position: usize, result, elapsed| {
            self.conclude(&lanes[position], result, elapsed, are_flips)
                .await
        };
        side_by_side(
            &lanes,
            share.cells_at_once,
            self.progress,
            conclude,
            Cell::is_ok,
        )
        .await
    }

    async fn conclude(
        &self,
        lane: &Lane<'_>,
        result: Result<Verification>,
        elapsed: Duration,
        is_flip: bool,
    ) -> Cell {
        let Request {
            spec,
            work,
            transcript,
            ..
        } = &lane.request;
        let excuse = self.excuses.get(spec);
        let mut cell = match result {
            Ok(verification) => Cell::of(spec, verification, is_flip || excuse.is_some()),
            Err(error) => Cell::error(spec, lane.builder.layout.toolchain, &error),
        };
        if excuse == Some(&Excuse::Unsatisfiable) && cell.category == Some(Category::Concretization)
        {
            cell.outcome = Outcome::Skipped;
        }
        cell.seconds = (elapsed.as_secs_f64() * 100.0).round() / 100.0;
        if work.logs().exists() {
            cell.work = Some(work.path().to_owned());
            cell.log = cell
                .log
                .or(Some(transcript.clone()))
                .filter(|log| log.exists());
        }
        let removed = remove_jobs(lane.builder, work).await;
        let name = work.path().file_name().unwrap_or_default();
        for error in [removed, self.copy_logs(work, name, &mut cell)]
            .into_iter()
            .filter_map(Result::err)
        {
            self.progress.warn(format!("{}: {error}", lane.name));
        }
        CellRecord::keep(lane, Some(&cell));
        cell
    }

    /// Copies a cell's logs to where the user wants them, without their secrets.
    fn copy_logs(&self, work: &WorkDir, name: &OsStr, cell: &mut Cell) -> Result<()> {
        if let Some(dir) = self.logs.filter(|_| cell.work.is_some()) {
            let copy = dir.join(name);
            text::copy_dir_redacted(&work.logs(), &copy)?;
            let name = cell.log.as_deref().and_then(Path::file_name);
            cell.log = name.map(|name| copy.join(name));
        }
        Ok(())
    }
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
    let dirs = std::fs::read_dir(repository.packages_dir()).into_iter();
    let names = dirs.flatten().flatten();
    let names = names.map(|dir| repository.name_of(&dir.file_name().to_string_lossy()));
    let near = names
        .filter(|name| name != spec.name())
        .map(|name| {
            (
                strsim::osa_distance(&name, &spec.name().to_lowercase()),
                name,
            )
        })
        .min()
        .filter(|(distance, _)| *distance <= 2);
    NoRecipe {
        name: spec.name().to_owned(),
        repository: repository.root.clone(),
        hint: match near {
            Some((_, name)) => format!("did you mean {name}?"),
            None => "name the repository that has it with --packages".into(),
        },
    }
}

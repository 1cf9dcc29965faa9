//! The round of dependents, which follows the specs that they depend on.

use super::{Cell, Matrix, Outcome, Plan, Round};
use crate::diagnosis::Category;
use crate::spack::recipe::changes::Dependent;
use crate::spack::{Builder, Extras, Phase, Until, Verification};

impl Matrix<'_> {
    /// Verifies the dependents, apart from those whose dependency is not built in the `earlier` cells.
    /// Their directories are numbered after `count`.
    pub(super) async fn verify_dependents(
        &self,
        builders: &[Builder],
        earlier: &[Cell],
        count: usize,
        plan: &mut Plan,
    ) -> Vec<Cell> {
        let (mut cells, mut tried, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        for dependent in self.dependents {
            for builder in builders {
                let toolchain = builder.layout.toolchain;
                let is_its = |it: &&Cell| it.spec == dependent.of && it.toolchain == toolchain;
                let Some(below) = (earlier.iter().find(is_its)).filter(|it| !can_be_used(it))
                else {
                    tried.push((dependent, builder));
                    wanted.push(
                        self.want(dependent.spec.clone(), builder)
                            .using(&dependent.of),
                    );
                    continue;
                };
                let mut skipped = Verification {
                    toolchain,
                    ..Verification::default()
                };
                skipped.skip(format!("{} did not pass, so this is not built", below.spec));
                let mut cell = Cell::recorded(&dependent.spec, skipped);
                (cell.seconds, cell.dependent_of) = (0.0, Some(dependent.of.clone()));
                cells.push(cell);
            }
        }
        if !cells.is_empty() {
            self.store(plan, &cells);
        }
        let mut verified = self.round(&wanted, Round::after(count)).await;
        (self.skip_the_unwilling(&mut verified, &tried, count + wanted.len())).await;
        cells.extend(verified);
        cells
    }

    /// Skips each dependent that cannot be concretized with that very spec, and can with another
    /// version or variant of it. Users would get that other one, so nothing is broken.
    async fn skip_the_unwilling(
        &self,
        cells: &mut [Cell],
        tried: &[(&Dependent, &Builder)],
        count: usize,
    ) {
        let (mut doubtful, mut wanted) = (Vec::new(), Vec::new());
        for (cell, (dependent, builder)) in cells.iter_mut().zip(tried) {
            if let Some(unpinned) = &dependent.unpinned
                && cell.outcome() == Outcome::Failed
                && cell.category() == Some(Category::Concretization)
            {
                wanted.push(self.want(unpinned.clone(), builder).using(&dependent.of));
                doubtful.push((cell, &dependent.of));
            }
        }
        let trial = Matrix {
            extras: Extras {
                until: Some(Until::Concretize),
                ..Extras::default()
            },
            logs: None,
            ..*self
        };
        let others = trial.round(&wanted, Round::after(count)).await;
        for ((cell, of), other) in doubtful.into_iter().zip(others) {
            let mut nodes = other.unbuilt.iter().flatten();
            if let Some(taken) = nodes.find(|it| it.name == of.name()) {
                let cause = cell.cause().unwrap_or_default();
                let cause = format!(
                    "it cannot take {of}, and still concretizes with {}@{}: {cause}",
                    taken.name, taken.version
                );
                cell.verification.skip(cause);
                self.save(cell);
            }
        }
    }
}

/// Whether there is something to build on. Tests that have long failed must not hide dependents.
fn can_be_used(cell: &Cell) -> bool {
    cell.outcome().is_good()
        || (cell.outcome() == Outcome::Failed && cell.failed_phase() > Some(Phase::Build))
}

//! Cells as Slurm tasks. Each task is a matrix of one cell.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::round::{Round, dir_name, is_ok};
use super::{Cell, Matrix, Outcome, Wanted};
use crate::runner::slurm::{Node, Unit, Work};
use crate::runner::{ImageId, Toolchain};
use crate::spack::cluster::Submitted;
use crate::spack::environment::Root;
use crate::spack::recipe::changes::{Dependent, SkipIf};
use crate::spack::{Builder, Cluster, Error, Extras, Project, Result, Spec};

/// What one task is to verify.
#[derive(Serialize, Deserialize)]
pub struct CellWork {
    #[serde(rename = "parcel")]
    project: Submitted,
    spec: Spec,
    toolchain: Toolchain,
    /// With another image it is other work, of which a resume keeps no result.
    image: Option<ImageId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    root: Option<Root>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dependent_of: Option<Spec>,
    extras: Extras,
    /// How many cells come before it. A resume may find more flips to put there.
    earlier: usize,
    is_flip: bool,
    #[serde(rename = "excuse", default, skip_serializing_if = "Option::is_none")]
    skip_if: Option<SkipIf>,
}

/// What a task hands back.
#[derive(Serialize, Deserialize)]
pub struct Verified {
    cell: Cell,
    /// The root's variants, which a cell's JSON leaves out and the flips need.
    variants: BTreeMap<String, bool>,
}

impl Work for CellWork {
    const KIND: &str = "cell";
    const INCIDENTAL: &[&str] = &["earlier"];
    type Output = Verified;
    type Error = Error;

    async fn perform(self, node: &Node) -> Result<Verified> {
        let (runner, progress, cancel) = (&node.runner, &node.progress, &node.cancel);
        let verify = async |project: &Project| -> Result<Cell> {
            let builder = Builder::open(runner, project, self.toolchain, progress, cancel).await?;
            let skip_if = self.skip_if.map(|it| (self.spec.clone(), it));
            let dependent = self.dependent_of.clone().map(|of| Dependent {
                spec: self.spec.clone(),
                of,
                unpinned: None,
                is_inherited: false,
            });
            let matrix = Matrix {
                project,
                runner,
                cluster: None,
                toolchains: &[self.toolchain],
                roots: None,
                extras: self.extras,
                flip_variants: false,
                dependents: dependent.as_slice(),
                skip_if: &skip_if.into_iter().collect(),
                cells_at_once: None,
                logs: None,
                progress,
                cancel,
            };
            let mut wanted = matrix.want_root(self.spec.clone(), &builder, self.root.as_ref());
            wanted.dependent_of = self.dependent_of.as_ref();
            let round = Round {
                earlier: self.earlier,
                is_of_flips: self.is_flip,
            };
            let mut cells = matrix.round_here(&[wanted], round).await;
            matrix.warn_of(builder.close(false));
            Ok(cells.remove(0))
        };
        let cell = self.project.unpack(node, verify).await??;
        Ok(Verified {
            variants: cell.variants.clone(),
            cell,
        })
    }

    fn is_settled(verified: &Verified) -> bool {
        verified.cell.outcome() != Outcome::Error
    }
}

impl Matrix<'_> {
    pub(super) async fn round_on(
        &self,
        cluster: &Cluster,
        wanted: &[Wanted<'_>],
        round: Round,
    ) -> Vec<Cell> {
        let earlier = round.earlier;
        let unit = |(position, wanted): (usize, &Wanted)| {
            let toolchain = wanted.builder.layout.toolchain;
            let name = Cell::name_of(&wanted.spec, toolchain);
            Unit {
                work: CellWork {
                    project: cluster.submitted.clone(),
                    spec: wanted.spec.clone(),
                    toolchain,
                    image: Some(wanted.builder.image.clone()),
                    root: wanted.root.cloned(),
                    dependent_of: wanted.dependent_of.cloned(),
                    extras: self.extras,
                    earlier: earlier + position,
                    is_flip: round.is_of_flips,
                    skip_if: self.skip_if.get(&wanted.spec).copied(),
                },
                image: wanted.builder.image.clone(),
                progress: self.progress.part(&name),
                name,
            }
        };
        let units: Vec<_> = wanted.iter().enumerate().map(unit).collect();
        let is_ok = |verified: &Verified| is_ok(&verified.cell);
        let (mut ended, watched) = cluster
            .run(&units, self.cells_at_once, self.progress, is_ok)
            .await;
        let stop = watched.err().unwrap_or(Error::Cancelled);
        let cell = |(position, Unit { work, .. }): (usize, &Unit<CellWork>)| match ended
            .remove(&position)
        {
            Some(Ok(verified)) => self.receive(verified, earlier + position + 1),
            Some(Err(loss)) => Cell::error(&work.spec, work.toolchain, &loss),
            None => Cell::error(&work.spec, work.toolchain, &stop),
        };
        units.iter().enumerate().map(cell).collect()
    }

    /// Takes in a task's cell, and copies its logs from here, since the nodes may not see `logs`.
    fn receive(&self, Verified { mut cell, variants }: Verified, number: usize) -> Cell {
        cell.verification.variants = variants;
        let name = dir_name(number, &cell.spec, cell.toolchain);
        self.copy_logs(&mut cell, name.as_ref());
        cell
    }
}

//! Proofs as Slurm tasks, one for each toolchain.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Error, Order, Prover, Result, Verdict};
use crate::files::At;
use crate::runner::slurm::{Node, Unit, Work};
use crate::runner::{Image, ImageId};
use crate::spack::cluster::Submitted;
use crate::spack::{Cluster, Project};

/// An [`Order`] whose paths hold on any node.
#[derive(Serialize, Deserialize)]
pub struct ProofWork {
    #[serde(rename = "parcel")]
    project: Submitted,
    /// With another image it is other work, of which a resume keeps no result.
    image: Option<ImageId>,
    #[serde(flatten)]
    order: Order,
}

impl Work for ProofWork {
    const KIND: &str = "proof";
    type Output = Verdict;
    type Error = Error;

    async fn perform(self, node: &Node) -> Result<Verdict> {
        let prove = async |project: &Project| {
            let prover = Prover {
                runner: &node.runner,
                dir: &node.dir,
                limits: project.limits,
                progress: &node.progress,
                cancel: &node.cancel,
            };
            prover.prove(project, &self.order).await
        };
        self.project.unpack(node, prove).await?
    }

    fn is_settled(verdict: &Verdict) -> bool {
        match verdict {
            Verdict::Failed(failure) => !failure.category.is_host_fault(),
            proven => unseen(proven).is_none(),
        }
    }
}

/// A file that a verdict names, and that is not there.
fn unseen(verdict: &Verdict) -> Option<&Path> {
    let Verdict::Proven {
        proof, log, bundle, ..
    } = verdict
    else {
        return None;
    };
    let is_there = |path: &&PathBuf| {
        // NFS remembers that a file was missing, unless its directory is opened.
        drop(path.parent().map(std::fs::read_dir));
        path.exists()
    };
    let mut written = [proof, log].into_iter().chain(bundle);
    written.find(|path| !is_there(path)).map(PathBuf::as_path)
}

impl Prover<'_> {
    /// The verdicts in the orders' order. If one is missing, a resume keeps the others.
    pub async fn prove_on(&self, cluster: &Cluster, orders: &[Order]) -> Result<Vec<Verdict>> {
        let whole = |path: &Path| std::path::absolute(path).at("find", path);
        let mut units = Vec::new();
        for order in orders {
            let name = format!("{} ({})", order.spec, order.toolchain);
            let image = self.runner.image(Image::Builder(order.toolchain)).await?;
            units.push(Unit {
                work: ProofWork {
                    project: cluster.submitted.clone(),
                    image: Some(image.clone()),
                    order: Order {
                        out: whole(&order.out)?,
                        bundle: order.bundle.as_deref().map(whole).transpose()?,
                        ..order.clone()
                    },
                },
                image,
                progress: self.progress.part(&name),
                name,
            });
        }
        let is_ok = |verdict: &Verdict| Some(matches!(verdict, Verdict::Proven { .. }));
        let (ended, watched) = cluster.run(&units, None, self.progress, is_ok).await;
        watched?;
        let verdict = |(position, result): (usize, std::result::Result<Verdict, _>)| {
            let name = units[position].name.clone();
            let verdict = result.map_err(|loss| Error::Lost { name, loss })?;
            match unseen(&verdict) {
                Some(path) => Err(Error::Unseen(path.to_owned())),
                None => Ok(verdict),
            }
        };
        ended.into_iter().map(verdict).collect()
    }
}

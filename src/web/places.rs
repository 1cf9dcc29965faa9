//! Where a command's work is done: in its run directory, or in the directories of its Slurm tasks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::Result;
use super::entry::Files;
use super::memo::Memo;
use crate::files::Cache;
use crate::runner::slurm;
use crate::spack::matrix::Cell;
use crate::spack::{Cluster, WorkDir};

pub struct Places {
    pub root: PathBuf,
    /// Each directory, after its Slurm task's order, which is null without Slurm.
    pub dirs: Vec<(Arc<Value>, PathBuf)>,
}

impl Places {
    pub fn root_of(run_dir: &Path, cache: &Cache) -> PathBuf {
        Cluster::dir_of(cache, run_dir).unwrap_or_else(|| run_dir.to_owned())
    }

    pub fn of(run_dir: &Path, root: PathBuf, memo: &mut Memo) -> Result<Self> {
        if root == run_dir {
            let dirs = vec![(Arc::default(), root.clone())];
            return Ok(Self { root, dirs });
        }
        let mut dirs = Vec::new();
        for (file, dir) in slurm::units_in(&root) {
            let order = memo.of(&[&file], || Ok(slurm::work_ordered(&file).map(Arc::new)))?;
            dirs.extend(order.map(|order| (order, dir)));
        }
        dirs.sort_by_cached_key(|(it, _)| (it["earlier"].as_u64(), it["toolchain"].to_string()));
        Ok(Self { root, dirs })
    }

    /// A list of files that starts with what Slurm printed, if anything.
    pub fn files(&self) -> Files {
        let mut files = Files::below(&self.root);
        files.logs_in(&self.root.join("arrays"));
        files
    }

    /// The work directory that a cell names, although the cache may have moved since.
    pub fn work(&self, cell: &Cell) -> Option<WorkDir> {
        let name = cell.work.as_deref()?.file_name()?.to_str()?;
        // After a resume, the tasks of two flips may have directories of the same name.
        let is_its = |order: &Value| order.is_null() || order["spec"] == cell.spec.as_str();
        let own = self.dirs.iter().filter(|(order, _)| is_its(order));
        let mut all = own.map(|(_, it)| WorkDir::new(it, name));
        all.find(|work| work.path().is_dir())
    }
}

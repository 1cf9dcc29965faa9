//! `cell.json`: which cell a directory is for, and then its result. It is read while a matrix runs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Cell;
use crate::files::{self, Versioned};
use crate::runner::Toolchain;
use crate::spack::Spec;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum CellState {
    Ended(Box<Cell>),
    Planned { spec: Spec, toolchain: Toolchain },
}

#[derive(Serialize, Deserialize)]
struct Record {
    cell: CellState,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
}

impl CellState {
    pub fn spec(&self) -> &Spec {
        match self {
            Self::Ended(cell) => &cell.spec,
            Self::Planned { spec, .. } => spec,
        }
    }

    pub fn toolchain(&self) -> Toolchain {
        match self {
            Self::Ended(cell) => cell.toolchain,
            Self::Planned { toolchain, .. } => *toolchain,
        }
    }

    pub fn file(work: &Path) -> PathBuf {
        work.join("cell.json")
    }

    /// `None` if `work` is no cell's directory.
    pub fn load(work: &Path) -> files::Result<Option<Self>> {
        Ok(files::load(&Self::file(work))?.map(|Record { cell }| cell))
    }

    pub(super) fn save(self, work: &Path) -> files::Result<()> {
        files::save(&Self::file(work), &Record { cell: self })
    }
}

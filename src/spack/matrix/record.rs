//! `cell.json`: which cell a directory is for, and then its result. It is read while a matrix runs.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Cell;
use crate::files::{self, Versioned};
use crate::runner::Toolchain;
use crate::spack::Spec;

const FILE: &str = "cell.json";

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
    /// `None` if `work` is no cell's directory.
    pub fn load(work: &Path) -> files::Result<Option<Self>> {
        Ok(files::load(&work.join(FILE))?.map(|Record { cell }| cell))
    }

    pub(super) fn save(self, work: &Path) -> files::Result<()> {
        files::save(&work.join(FILE), &Record { cell: self })
    }
}

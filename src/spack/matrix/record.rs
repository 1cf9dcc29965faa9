//! `cell.json`: what a cell is, and then what became of it, for readers while the matrix runs.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cell, Lane};
use crate::files::{self, Versioned};

const FILE: &str = "cell.json";

#[derive(Serialize, Deserialize)]
pub struct CellRecord {
    /// A [`Cell`], which has only its spec and its toolchain until it has ended.
    pub cell: Value,
}

impl Versioned for CellRecord {
    const VERSION: u64 = 1;
}

impl CellRecord {
    pub fn load(work: &Path) -> files::Result<Option<Self>> {
        files::load(&work.join(FILE))
    }

    /// No result depends on the record, so failing to write it is only a warning.
    pub(super) fn keep(lane: &Lane<'_>, ended: Option<&Cell>) {
        let (request, builder) = (&lane.request, lane.builder);
        let planned = || json!({"spec": request.spec, "toolchain": builder.layout.toolchain});
        let cell = ended.map_or_else(planned, |cell| json!(cell));
        if let Err(error) = files::save(&request.work.path().join(FILE), &Self { cell }) {
            builder.progress.warn(error.to_string());
        }
    }
}

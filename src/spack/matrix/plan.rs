//! `plan.json`: every cell that a matrix will report, in the report's order, from its start on.
//!
//! A cell's own directory comes only with its round, and a cell that is never run has none.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Cell, CellState, Matrix};
use crate::files::{self, Versioned};
use crate::runner::Toolchain;
use crate::spack::Spec;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub toolchains: Vec<Toolchain>,
    /// Only those that ended without being run are ended here.
    pub cells: Vec<CellState>,
    /// Each dependent, and the spec that it was chosen for.
    pub dependents: HashMap<Spec, Spec>,
}

impl Versioned for Plan {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

impl Plan {
    pub fn file(dir: &Path) -> PathBuf {
        dir.join("plan.json")
    }

    pub fn load(dir: &Path) -> files::Result<Option<Self>> {
        files::load(&Self::file(dir))
    }

    /// Adds flips, and puts each cell in the row that `rows` gives its spec.
    pub(super) fn add<Row: Ord>(
        &mut self,
        flips: impl IntoIterator<Item = (Spec, Toolchain)>,
        rows: &HashMap<Spec, Row>,
    ) {
        let planned = |(spec, toolchain)| CellState::Planned { spec, toolchain };
        self.cells.extend(flips.into_iter().map(planned));
        self.cells.sort_by_cached_key(|cell| {
            let column = self
                .toolchains
                .iter()
                .position(|it| *it == cell.toolchain());
            (rows.get(cell.spec()), column)
        });
    }
}

impl Matrix<'_> {
    pub(super) fn plan(&self, specs: &[Spec]) -> Plan {
        let dependents = self.dependents.iter();
        let rows = specs.iter().chain(dependents.clone().map(|it| &it.spec));
        let cells = rows.flat_map(|spec| self.toolchains.iter().map(move |it| (spec, *it)));
        // An environment may have a root with some toolchains only.
        let is_wanted = |(spec, toolchain): &(&Spec, Toolchain)| {
            self.roots.is_none_or(|roots| {
                roots.get(spec, *toolchain).is_some() || roots.recipe(spec).is_none()
            })
        };
        let planned = |(spec, toolchain): (&Spec, _)| {
            let spec = spec.clone();
            CellState::Planned { spec, toolchain }
        };
        Plan {
            toolchains: self.toolchains.to_vec(),
            cells: cells.filter(is_wanted).map(planned).collect(),
            dependents: (dependents.map(|it| (it.spec.clone(), it.of.clone()))).collect(),
        }
    }

    /// Stores the plan, with the cells that have ended without being run.
    pub(super) fn store(&self, plan: &mut Plan, unrun: &[Cell]) {
        let unrun = unrun.iter().map(|it| ((&it.spec, it.toolchain.name()), it));
        let unrun: HashMap<_, _> = unrun.collect();
        for planned in &mut plan.cells {
            let (spec, toolchain) = (planned.spec().clone(), planned.toolchain());
            if let Some(cell) = unrun.get(&(&spec, toolchain.name())) {
                *planned = CellState::Ended(Cell::clone(cell).into());
            }
        }
        self.warn_of(files::save(&Plan::file(&self.project.state_dir), plan));
    }
}

#[test]
fn a_flip_comes_in_below_its_spec() {
    let (spec, toolchain) = (|text: &str| text.parse().unwrap(), Toolchain::default());
    let rows = [("a", (0, 0)), ("b", (1, 0)), ("a+x", (0, 1))];
    let rows: HashMap<Spec, _> = rows.map(|(text, row)| (spec(text), row)).into();
    let mut plan = Plan {
        toolchains: vec![toolchain],
        cells: Vec::new(),
        dependents: HashMap::new(),
    };
    for round in [&["a", "b"][..], &["a+x"]] {
        plan.add(round.iter().map(|it| (spec(it), toolchain)), &rows);
    }
    let order: Vec<_> = plan.cells.iter().map(|it| it.spec().clone()).collect();
    assert_eq!(order, ["a", "a+x", "b"].map(spec));
}

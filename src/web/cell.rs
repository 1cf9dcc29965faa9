//! A cell of a verification or of a session, as the page shows it.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::entry::Files;
use crate::spack::install::steps::Step;
use crate::spack::matrix::{Cell, CellState};
use crate::spack::{Outcome, WorkDir};

/// A cell's outcome, or why it has none.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Running,
    Interrupted,
    #[serde(untagged)]
    Ended(Outcome),
}

impl State {
    /// The state of work that has begun and not ended, by whether its command `is_live`.
    pub fn unfinished(is_live: bool) -> Self {
        if is_live {
            Self::Running
        } else {
            Self::Interrupted
        }
    }
}

pub struct Row {
    pub cell: CellState,
    pub state: State,
}

impl Row {
    pub fn ended(cell: Cell) -> Self {
        let state = if cell.is_interrupted() {
            State::Interrupted
        } else {
            State::Ended(cell.outcome())
        };
        let cell = CellState::Ended(cell.into());
        Self { cell, state }
    }

    /// A stored cell, in the state `unfinished` unless it has ended.
    pub fn of(cell: CellState, unfinished: State) -> Self {
        match cell {
            CellState::Ended(cell) => Self::ended(*cell),
            cell @ CellState::Planned { .. } => Self {
                cell,
                state: unfinished,
            },
        }
    }

    /// The cell's JSON, with its state as the outcome.
    pub fn document(&self) -> Value {
        let mut document = json!(self.cell);
        document["outcome"] = json!(self.state);
        document
    }

    /// The same, with the names of its graph and its log, which are added to `files`.
    pub fn linked(&self, files: &mut Files, work: &WorkDir, transcript: &Path) -> Value {
        let mut document = self.document();
        document["graph"] = json!(files.work(work));
        if self.state == State::Running {
            let steps = Step::under_way(work);
            document["building"] = json!(steps.iter().map(Step::to_string).collect::<Vec<_>>());
        }
        let mut log = None;
        if let CellState::Ended(cell) = &self.cell {
            // The path may be that of a copy, which `verify --logs` made.
            let name = cell.log.as_deref().and_then(Path::file_name);
            log = name.and_then(|name| files.log(&work.logs().join(name)));
            let place = cell.diagnosis().and_then(|it| it.place);
            if let Some(log) = &log {
                files.mark(log, place);
            }
        }
        document["log"] = json!(log.or(files.log(transcript)));
        document
    }
}

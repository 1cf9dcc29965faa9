//! The run directories of `verify` and `prove` as entries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Result;
use super::cell::{Row, State};
use super::entry::{Entry, Files, children};
use crate::commands::Report as _;
use crate::commands::verify::Report;
use crate::files::{Cache, Runs};
use crate::runner::slurm;
use crate::spack::matrix::{Cell, CellState};
use crate::spack::proof::ProofRecord;
use crate::spack::{Cluster, Outcome, WorkDir};

/// Where a command's work is done: in its run directory, or in the directories of its Slurm tasks.
struct Places {
    root: PathBuf,
    /// Each directory, after its Slurm task's order, which is null without Slurm.
    dirs: Vec<(Value, PathBuf)>,
}

impl Places {
    fn of(run_dir: &Path, cache: &Cache) -> Self {
        let Some(root) = Cluster::dir_of(cache, run_dir) else {
            return Self {
                root: run_dir.to_owned(),
                dirs: vec![(Value::Null, run_dir.to_owned())],
            };
        };
        let mut dirs = slurm::units_in(&root);
        dirs.sort_by_key(|(order, _)| (order["earlier"].as_u64(), order["toolchain"].to_string()));
        Self { root, dirs }
    }

    /// A list of files that starts with what Slurm printed, if anything.
    fn files(&self) -> Files {
        let mut files = Files::below(&self.root);
        files.logs_in(&self.root.join("arrays"));
        files
    }

    /// The work directory that a cell names, although the cache may have moved since.
    fn work(&self, cell: &Cell) -> Option<WorkDir> {
        let name = cell.work.as_deref()?.file_name()?.to_str()?;
        // After a resume, the tasks of two flips may have directories of the same name.
        let is_its =
            |(order, _): &&(Value, _)| order.is_null() || order["spec"] == cell.spec.as_str();
        let own = self.dirs.iter().filter(is_its);
        let mut all = own.map(|(_, it)| WorkDir::new(it, name));
        all.find(|work| work.path().is_dir())
    }

    /// The cells of a command that has left no report, each with its work directory.
    fn cells_so_far(&self, unfinished: State) -> Result<Vec<(Row, Option<WorkDir>)>> {
        let mut rows = Vec::new();
        for (order, dir) in &self.dirs {
            let before = rows.len();
            for path in children(dir).into_iter().filter(|path| path.is_dir()) {
                let work =
                    WorkDir::new(dir, &path.file_name().unwrap_or_default().to_string_lossy());
                let state = if work.logs().exists() {
                    unfinished
                } else {
                    State::Waiting
                };
                let row = CellState::load(&path)?.map(|cell| match cell {
                    CellState::Ended(cell) => Row::ended(*cell),
                    cell @ CellState::Planned { .. } => Row { cell, state },
                });
                rows.extend(row.map(|row| (row, Some(work))));
            }
            // A task that has not begun is known only by its order.
            if rows.len() == before
                && let Ok(cell) = CellState::deserialize(order)
            {
                let state = State::Waiting;
                rows.push((Row { cell, state }, None));
            }
        }
        Ok(rows)
    }
}

pub fn verification(dir: &Path, cache: &Cache) -> Result<Option<Entry>> {
    let (places, is_live) = (Places::of(dir, cache), Runs::at(dir).is_held());
    let report = Report::load(dir)?;
    let (rows, state) = if let Some(report) = &report {
        let row = |cell: &Cell| (Row::ended(cell.clone()), places.work(cell));
        (report.results.iter().map(row).collect(), gravest(report))
    } else {
        let state = State::unfinished(is_live);
        (places.cells_so_far(state)?, state)
    };
    if rows.is_empty() && report.is_none() && !is_live {
        return Ok(None);
    }

    let mut files = places.files();
    let mut details = report.as_ref().map_or(json!({}), Report::document);
    details["results"] = (rows.iter())
        .map(|(row, work)| match work {
            Some(work) => {
                let mut shown = row.linked(&mut files, work, &work.log("all"));
                shown["work"] = json!(work.path());
                shown
            }
            None => row.document(),
        })
        .collect();
    details["interrupted"] = (state == State::Interrupted).into();
    let mut seen = HashSet::new();
    let specs = rows.iter().map(|(row, _)| row.spec().as_str());
    let specs: Vec<_> = specs.filter(|spec| seen.insert(*spec)).collect();
    Ok(Some(Entry {
        title: match &specs[..] {
            [] if report.is_some() => "no recipe has changed".into(),
            [] => "starting".into(),
            [first, _, _, _, ..] => format!("{first} and {} more", specs.len() - 1),
            all => all.join(", "),
        },
        state: json!(state),
        started: Runs::started(dir),
        details,
        files,
    }))
}

fn gravest(report: &Report) -> State {
    if report.interrupted {
        return State::Interrupted;
    }
    let mut outcomes = [
        Outcome::Error,
        Outcome::Failed,
        Outcome::Passed,
        Outcome::Concretized,
    ]
    .into_iter();
    State::Ended((outcomes.find(|it| report.count(*it) > 0)).unwrap_or(Outcome::Skipped))
}

pub fn proof(dir: &Path, cache: &Cache) -> Result<Option<Entry>> {
    let is_live = Runs::at(dir).is_held();
    let Some(mut record) = ProofRecord::load(dir)? else {
        return Ok(None);
    };
    let places = Places::of(dir, cache);
    let mut files = places.files();
    for (_, dir) in &places.dirs {
        files.logs_in(dir);
        for child in children(dir) {
            let name = child.file_name().unwrap_or_default().to_string_lossy();
            files.work(&WorkDir::new(dir, &name));
        }
    }
    for verdict in record.results.iter_mut().filter(|it| it.is_object()) {
        let log = files.name_of(&verdict["causal_log"]);
        if let Some(log) = &log {
            files.mark(log, serde_json::from_value(verdict["place"].clone()).ok());
        }
        verdict["log"] = json!(log.or(files.name_of(&verdict["log"])));
    }
    let outcomes = || record.results.iter().map(|verdict| &verdict["outcome"]);
    let worst = outcomes().find(|it| *it != "proven").or(outcomes().next());
    Ok(Some(Entry {
        state: match worst {
            Some(worst) if record.results.len() >= record.expected => worst.clone(),
            _ => json!(State::unfinished(is_live)),
        },
        started: Runs::started(dir),
        details: json!({"results": record.results}),
        title: record.subject,
        files,
    }))
}

//! A run directory of `verify` as an entry, with an item for each cell.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Result;
use super::cell::{Row, State};
use super::entry::{Entry, Files, Item, List, children};
use super::memo::Memo;
use super::places::Places;
use crate::commands::Report as _;
use crate::commands::verify::{BASE_DIR, Report};
use crate::files::{Cache, Runs};
use crate::spack::matrix::{Cell, CellState, Plan};
use crate::spack::{Outcome, Spec, WorkDir};

/// A cell, ready to be sent.
#[derive(Clone)]
struct Shown {
    /// Its spec and its toolchain.
    name: Arc<(Spec, String)>,
    item: Arc<Item>,
}

/// Reads the cells of one run directory.
struct Cells<'a> {
    run_dir: &'a Path,
    places: Places,
}

pub fn entry(dir: &Path, cache: &Cache, memo: &mut Memo) -> Result<Option<Entry>> {
    let (root, is_live) = (Places::root_of(dir, cache), Runs::at(dir).is_held());
    let ended = memo.of(&[&Report::file(dir), &root], || {
        let Some(report) = Report::load(dir)? else {
            return Ok(None);
        };
        let places = Places::of(dir, root.clone(), &mut Memo::default())?;
        Ok(Some(Cells::at(dir, places).reported(&report)))
    })?;
    if ended.is_some() {
        return Ok(ended);
    }
    let (state, cells) = (
        State::unfinished(is_live),
        Cells::at(dir, Places::of(dir, root, memo)?),
    );
    let (details, shown) = cells.so_far(state, memo)?;
    Ok((is_live || !shown.is_empty()).then(|| cells.entry(state, details, &shown)))
}

impl<'a> Cells<'a> {
    fn at(run_dir: &'a Path, places: Places) -> Self {
        Self { run_dir, places }
    }

    fn entry(&self, state: State, mut details: Value, shown: &[Shown]) -> Entry {
        details["interrupted"] = (state == State::Interrupted).into();
        let mut seen = HashSet::new();
        let specs = shown.iter().map(|it| it.name.0.as_str());
        let specs: Vec<_> = specs.filter(|spec| seen.insert(*spec)).collect();
        Entry {
            title: match &specs[..] {
                [] if state == State::Running => "starting".into(),
                [] => "no change needs a build".into(),
                [first, _, _, _, ..] => format!("{first} and {} more", specs.len() - 1),
                all => all.join(", "),
            },
            state: json!(state),
            started: Runs::started(self.run_dir),
            details,
            files: self.places.files(),
            list: Some(List {
                key: "results",
                items: shown.iter().map(|it| Arc::clone(&it.item)).collect(),
            }),
        }
    }

    fn reported(&self, report: &Report) -> Entry {
        let shown = |cell: &Cell| {
            let work = self.places.work(cell);
            self.shown(&Row::ended(cell.clone()), work.as_ref(), None)
        };
        let mut details = report.document();
        details["results"].take();
        let shown: Vec<_> = report.results.iter().map(shown).collect();
        self.entry(gravest(report), details, &shown)
    }

    /// The cells of a command that has left no report, in the order that this will have.
    fn so_far(&self, unfinished: State, memo: &mut Memo) -> Result<(Value, Vec<Shown>)> {
        let plan = memo.of(&[&Plan::file(self.run_dir)], || self.plan())?;
        let begun = self.begun(plan.as_deref(), unfinished, memo)?;
        let Some(plan) = plan else {
            return Ok((json!({}), begun.into_iter().map(|(it, _)| it).collect()));
        };
        // Of two directories for one cell, the later one holds only a trial.
        let begun = begun.iter().rev().filter(|(_, has_begun)| *has_begun);
        let begun: HashMap<_, _> = begun.map(|(it, _)| (&it.name, it)).collect();
        let shown = (plan.cells.iter()).map(|it| begun.get(&it.name).copied().unwrap_or(it));
        Ok((plan.details.clone(), shown.cloned().collect()))
    }

    fn plan(&self) -> Result<Option<Arc<ShownPlan>>> {
        let Some(plan) = Plan::load(self.run_dir)? else {
            return Ok(None);
        };
        let shown = |cell: CellState| {
            let of = plan.dependents.get(cell.spec());
            self.shown(&Row::of(cell, State::Waiting), None, of)
        };
        Ok(Some(Arc::new(ShownPlan {
            details: json!({"toolchains": plan.toolchains}),
            cells: plan.cells.into_iter().map(shown).collect(),
            dependents: plan.dependents,
        })))
    }

    /// The cells that have a directory or a Slurm task, and whether each has got beyond waiting.
    fn begun(
        &self,
        plan: Option<&ShownPlan>,
        unfinished: State,
        memo: &mut Memo,
    ) -> Result<Vec<(Shown, bool)>> {
        let mut found = Vec::new();
        for (order, dir) in &self.places.dirs {
            let before = found.len();
            let mut paths = children(dir);
            // Their numbers have no fixed width.
            paths.sort_by_cached_key(|it| name_of(it).find('-'));
            for path in paths {
                let work = WorkDir::new(dir, name_of(&path));
                let read = |state| -> Result<_> {
                    let cell = path.is_dir().then(|| CellState::load(&path)).transpose()?;
                    Ok(cell.flatten().map(|cell| {
                        let of = plan.and_then(|it| it.dependents.get(cell.spec()));
                        let row = Row::of(cell, state);
                        (
                            self.shown(&row, Some(&work), of),
                            row.state != State::Waiting,
                        )
                    }))
                };
                found.extend(
                    match memo.of(&[&CellState::file(&path)], || read(State::Waiting))? {
                        // A running cell's logs and steps change, and its record does not.
                        Some((_, false)) if work.logs().exists() => read(unfinished)?,
                        known => known,
                    },
                );
            }
            // With no plan, a task that has not begun is known only by its order.
            if found.len() == before
                && plan.is_none()
                && let Ok(cell) = CellState::deserialize(&**order)
            {
                found.push((
                    self.shown(&Row::of(cell, State::Waiting), None, None),
                    false,
                ));
            }
        }
        Ok(found)
    }

    fn shown(&self, row: &Row, work: Option<&WorkDir>, dependent_of: Option<&Spec>) -> Shown {
        let mut files = Files::below(&self.places.root);
        let mut document = match work {
            Some(work) => row.linked(&mut files, work, &work.log("all")),
            None => row.document(),
        };
        if let Some(work) = work {
            document["work"] = json!(work.path());
        }
        if let Some(of) = dependent_of {
            document["dependent_of"] = json!(of);
        }
        if let CellState::Ended(cell) = &row.cell
            && let Some(base) = &cell.base
        {
            let log = base.log.as_ref();
            document["base"]["log"] = log.and_then(|it| self.base_log(it, &mut files)).into();
        }
        let name = (row.cell.spec().clone(), row.cell.toolchain().to_string());
        Shown {
            name: name.into(),
            item: Item::new(document, files),
        }
    }

    /// Lists the logs of a build without the change, and gives the name of the one at `path`.
    fn base_log(&self, path: &Path, files: &mut Files) -> Option<Value> {
        // The path may be that of a copy, which `verify --logs` made.
        let is_of_base = |dir: &&Path| dir.parent().is_some_and(|it| it.ends_with(BASE_DIR));
        let dir = path.ancestors().take(3).find(is_of_base)?;
        let work = WorkDir::new(&self.run_dir.join(BASE_DIR), name_of(dir));
        let row = Row::of(CellState::load(work.path()).ok()??, State::Waiting);
        Some(row.linked(files, &work, &work.log("all"))["log"].take())
    }
}

/// A [`Plan`], with its cells ready to be sent.
struct ShownPlan {
    details: Value,
    cells: Vec<Shown>,
    dependents: HashMap<Spec, Spec>,
}

fn name_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|it| it.to_str());
    name.unwrap_or_default()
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

//! The run directories of `verify` and `prove` as entries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Result;
use super::entry::{Entry, Files, children};
use crate::files::Runs;
use crate::files::{self, Cache, Versioned};
use crate::runner::slurm;
use crate::spack::matrix::CellState;
use crate::spack::proof::ProofRecord;
use crate::spack::{Cluster, WorkDir};

const REPORT: &str = "report.json";

/// `verify`'s report, which is written when it ends.
#[derive(Default, Serialize, Deserialize)]
struct Report {
    results: Vec<Value>,
    #[serde(default)]
    interrupted: bool,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Versioned for Report {
    const VERSION: u64 = 1;
}

/// Where a command's work is done: in its run directory, or in the directories of its Slurm tasks.
struct Places {
    root: PathBuf,
    /// Each with what its task was ordered to do, which is null without Slurm.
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

    /// With what Slurm printed, if anything.
    fn files(&self) -> Files {
        let mut files = Files::below(&self.root);
        files.logs_in(&self.root.join("arrays"));
        files
    }

    /// The work directory that a cell names, although the cache may have moved since.
    fn work(&self, cell: &Value) -> Option<WorkDir> {
        let name = Path::new(cell["work"].as_str()?).file_name()?.to_str()?;
        // After a resume, the tasks of two flips may have directories of the same name.
        let is_its = |(order, _): &&(Value, _)| order.is_null() || order["spec"] == cell["spec"];
        let own = self.dirs.iter().filter(is_its);
        let mut all = own.map(|(_, it)| WorkDir::new(it, name));
        all.find(|work| work.path().is_dir())
    }

    fn cells_so_far(&self, unfinished: &str) -> Result<Vec<Value>> {
        let mut cells = Vec::new();
        for (order, dir) in &self.dirs {
            let before = cells.len();
            for work in children(dir).into_iter().filter(|path| path.is_dir()) {
                if let Some(mut cell) = CellState::load(&work)?.map(|it| json!(it))
                    && let Some(fields) = cell.as_object_mut()
                {
                    let has_begun = WorkDir::new(&work, "").logs().exists();
                    let outcome = if has_begun { unfinished } else { "waiting" };
                    fields.entry("outcome").or_insert(outcome.into());
                    fields.insert("work".into(), json!(work));
                    cells.push(cell);
                }
            }
            if cells.len() == before && !order.is_null() {
                let (spec, toolchain) = (&order["spec"], &order["toolchain"]);
                cells.push(json!({"spec": spec, "toolchain": toolchain, "outcome": "waiting"}));
            }
        }
        Ok(cells)
    }
}

pub fn verification(dir: &Path, cache: &Cache) -> Result<Option<Entry>> {
    let places = Places::of(dir, cache);
    let is_live = Runs::at(dir).is_held();
    let report = files::load::<Report>(&dir.join(REPORT))?;
    let unfinished = if is_live { "running" } else { "interrupted" };
    let has_ended = report.is_some();
    let Report {
        mut results,
        interrupted,
        rest,
    } = report.unwrap_or_default();
    if !has_ended {
        results = places.cells_so_far(unfinished)?;
    }
    if results.is_empty() && !has_ended && !is_live {
        return Ok(None);
    }

    let (mut files, mut specs, mut seen) = (places.files(), Vec::new(), HashSet::new());
    for cell in &mut results {
        let spec = cell["spec"].as_str().unwrap_or_default().to_owned();
        specs.extend(seen.insert(spec.clone()).then_some(spec));
        if interrupted && cell["outcome"] == "error" && cell["cause"] == "interrupted" {
            cell["outcome"] = json!("interrupted");
        }
        if let Some(work) = places.work(cell) {
            files.cell(cell, &work, &work.log("all"));
        }
    }
    let outcomes = || results.iter().map(|cell| &cell["outcome"]);
    let gravest = ["error", "failed", "passed"].into_iter();
    let mut gravest = gravest.filter(|outcome| outcomes().any(|it| it == outcome));
    let state = if interrupted {
        "interrupted"
    } else {
        gravest.next().unwrap_or("skipped")
    };
    let mut details = Value::from(rest);
    details["results"] = results.into();
    details["interrupted"] = (interrupted || !(has_ended || is_live)).into();
    Ok(Some(Entry {
        title: match &specs[..] {
            [] if has_ended => "no recipe has changed".into(),
            [] => "starting".into(),
            [first, _, _, _, ..] => format!("{first} and {} more", specs.len() - 1),
            all => all.join(", "),
        },
        state: json!(if has_ended { state } else { unfinished }),
        started: Runs::started(dir),
        details,
        files,
    }))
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
            _ => json!(if is_live { "running" } else { "interrupted" }),
        },
        started: Runs::started(dir),
        details: json!({"results": record.results}),
        title: record.subject,
        files,
    }))
}

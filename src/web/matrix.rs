//! The run folders of `verify` and `prove` as entries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Result;
use super::entry::{Entry, Files, children};
use crate::files::{self, Cache, Versioned};
use crate::runner::slurm;
use crate::spack::matrix::CellRecord;
use crate::spack::proof::ProofRecord;
use crate::spack::{Cluster, RunFolder, WorkFolder};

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

/// Where a command's work is done: in its run folder, or in the folders of its Slurm tasks.
struct Places {
    root: PathBuf,
    /// Each with what its task was ordered to do, which is null without Slurm.
    folders: Vec<(Value, PathBuf)>,
}

impl Places {
    fn of(run_folder: &Path, cache: &Cache) -> Self {
        let Some(root) = Cluster::folder_of(cache, run_folder) else {
            return Self {
                root: run_folder.to_owned(),
                folders: vec![(Value::Null, run_folder.to_owned())],
            };
        };
        let mut folders = slurm::units_in(&root);
        folders
            .sort_by_key(|(order, _)| (order["earlier"].as_u64(), order["toolchain"].to_string()));
        Self { root, folders }
    }

    /// With what Slurm printed, if anything.
    fn files(&self) -> Files {
        let mut files = Files::below(&self.root);
        files.logs_in(&self.root.join("arrays"));
        files
    }

    /// The work folder that a cell names, although the cache may have moved since.
    fn work(&self, cell: &Value) -> Option<WorkFolder> {
        let name = Path::new(cell["work"].as_str()?).file_name()?.to_str()?;
        // After a resume, the tasks of two flips may have folders of the same name.
        let is_its = |(order, _): &&(Value, _)| order.is_null() || order["spec"] == cell["spec"];
        let own = self.folders.iter().filter(is_its);
        let mut all = own.map(|(_, it)| WorkFolder::new(it, name));
        all.find(|work| work.path().is_dir())
    }

    fn cells_so_far(&self, unfinished: &str) -> Result<Vec<Value>> {
        let mut cells = Vec::new();
        for (order, folder) in &self.folders {
            let before = cells.len();
            for work in children(folder).into_iter().filter(|path| path.is_dir()) {
                if let Some(CellRecord { mut cell }) = CellRecord::load(&work)?
                    && let Some(fields) = cell.as_object_mut()
                {
                    let has_begun = WorkFolder::new(&work, "").logs().exists();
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

pub fn verification(folder: &Path, cache: &Cache) -> Result<Option<Entry>> {
    let places = Places::of(folder, cache);
    let is_live = RunFolder::is_held(folder);
    let report = files::load::<Report>(&folder.join(REPORT))?;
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
        started: RunFolder::started(folder),
        details,
        files,
    }))
}

pub fn proof(folder: &Path, cache: &Cache) -> Result<Option<Entry>> {
    let is_live = RunFolder::is_held(folder);
    let Some(mut record) = ProofRecord::load(folder)? else {
        return Ok(None);
    };
    let places = Places::of(folder, cache);
    let mut files = places.files();
    for (_, folder) in &places.folders {
        files.logs_in(folder);
        for child in children(folder) {
            let name = child.file_name().unwrap_or_default().to_string_lossy();
            files.work(&WorkFolder::new(folder, &name));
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
        started: RunFolder::started(folder),
        details: json!({"results": record.results}),
        title: record.subject,
        files,
    }))
}

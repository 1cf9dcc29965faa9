//! A run directory of `prove` as an entry.

use std::path::Path;

use serde_json::json;

use super::Result;
use super::cell::State;
use super::entry::{Entry, children};
use super::memo::Memo;
use super::places::Places;
use crate::files::{Cache, Runs};
use crate::spack::WorkDir;
use crate::spack::proof::ProofRecord;

pub fn entry(dir: &Path, cache: &Cache, memo: &mut Memo) -> Result<Option<Entry>> {
    let is_live = Runs::at(dir).is_held();
    let Some(mut record) = ProofRecord::load(dir)? else {
        return Ok(None);
    };
    let places = Places::of(dir, Places::root_of(dir, cache), memo)?;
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
        list: None,
    }))
}

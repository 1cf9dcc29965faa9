//! What one dashboard shows: its entries, each named by a collection and an id.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::entry::{Entry, Files, children};
use super::{Error, Result, matrix, session};
use crate::files::{Cache, Runs};
use crate::repair::session::Dir;
use crate::skill::Watch;

pub enum Site {
    /// A project's session, and the user's recent verifications and proofs.
    Recipes {
        session: Dir,
        cache: Cache,
    },
    /// One run directory of `verify`.
    Verification {
        dir: PathBuf,
        cache: Cache,
    },
    Skills(Watch),
}

/// Reads one entry. `None` if there is nothing to show.
type Source<'a> = Box<dyn Fn() -> Result<Option<Entry>> + 'a>;

impl Site {
    pub(super) fn program(&self) -> &'static str {
        match self {
            Self::Recipes { .. } | Self::Verification { .. } => "spack-agent",
            Self::Skills(_) => "pkg-assistant",
        }
    }

    /// All entries, by their paths in the API. One that cannot be read keeps no other from being
    /// shown.
    pub(super) fn entries(&self) -> Vec<(String, Result<Entry>)> {
        let sources = self.sources().into_iter();
        let read = sources.filter_map(|(path, source)| Some((path, source().transpose()?)));
        read.collect()
    }

    pub(super) fn entry(&self, collection: &str, id: &str) -> Result<Entry> {
        let wanted = format!("{collection}/{id}");
        let found = self.sources().into_iter().find(|(path, _)| *path == wanted);
        let entry = found.map(|(_, source)| source()).transpose()?;
        entry.flatten().ok_or(Error::NotFound(wanted))
    }

    pub(super) fn overview(&self, entries: &[(String, Result<Entry>)]) -> Value {
        let headings = entries.iter().map(|(path, entry)| {
            let unreadable = |_| json!({"title": path, "state": "unreadable", "started": null});
            let mut heading = entry.as_ref().map_or_else(unreadable, Entry::heading);
            heading["path"] = json!(path);
            heading
        });
        json!({
            "program": self.program(),
            "version": env!("CARGO_PKG_VERSION"),
            "chat": false,
            "entries": headings.collect::<Vec<_>>(),
        })
    }

    fn sources(&self) -> Vec<(String, Source<'_>)> {
        let mut sources: Vec<(_, Source)> = Vec::new();
        match self {
            Self::Recipes { session, cache } => {
                for (id, dir) in [
                    ("current", session.clone()),
                    ("previous", session.previous()),
                ] {
                    let read = Box::new(move || session::entry(&dir));
                    sources.push((format!("sessions/{id}"), read));
                }
                let runs = children(&Runs::root(cache)).into_iter().rev();
                sources.extend(runs.filter_map(|dir| of_run(dir, cache)));
            }
            Self::Verification { dir, cache } => sources.extend(of_run(dir.clone(), cache)),
            Self::Skills(watch) => {
                for activity in ["run", "test"] {
                    for skill in watch.skills() {
                        let path = format!("{activity}s/{skill}");
                        sources.push((path, Box::new(move || skill_run(watch, &skill, activity))));
                    }
                }
            }
        }
        sources
    }
}

fn of_run(dir: PathBuf, cache: &Cache) -> Option<(String, Source<'_>)> {
    let (collection, read): (_, fn(&Path, &Cache) -> _) = match Runs::command(&dir)? {
        "verify" => ("verifications", matrix::verification),
        "prove" => ("proofs", matrix::proof),
        _ => return None,
    };
    let path = format!("{collection}/{}", dir.file_name()?.to_str()?);
    Some((path, Box::new(move || read(&dir, cache))))
}

fn skill_run(watch: &Watch, skill: &str, activity: &str) -> Result<Option<Entry>> {
    let Some(view) = watch.look(skill, activity)? else {
        return Ok(None);
    };
    let mut files = Files::below(&view.scratch);
    for (log, cause) in view.shard_logs() {
        files.log(&view.scratch.join(log));
        files.mark(log, cause);
    }
    let mut details = json!(view);
    let log = view.log.as_ref();
    details["log"] = json!(log.and_then(|log| files.log_below(log.parent()?, log)));
    Ok(Some(Entry {
        title: skill.to_owned(),
        state: json!(view.state),
        started: view.started,
        details,
        files,
    }))
}

//! What one dashboard shows: its entries, each named by a collection and an id.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::entry::{Entry, Files, children};
use super::{Error, Result, matrix, session};
use crate::files::Cache;
use crate::files::Runs;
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

enum Source<'a> {
    Session(Dir),
    Verification(PathBuf, &'a Cache),
    Proof(PathBuf, &'a Cache),
    Skill(&'a Watch, String, &'static str),
}

impl Site {
    pub(super) fn program(&self) -> &'static str {
        match self {
            Self::Recipes { .. } | Self::Verification { .. } => "spack-agent",
            Self::Skills(_) => "pkg-assistant",
        }
    }

    /// By their paths in the API. One that cannot be read keeps no other from being shown.
    pub(super) fn entries(&self) -> Vec<(String, Result<Entry>)> {
        let sources = self.sources().into_iter();
        let read = sources.filter_map(|(path, source)| Some((path, source.read().transpose()?)));
        read.collect()
    }

    pub(super) fn entry(&self, collection: &str, id: &str) -> Result<Entry> {
        let wanted = format!("{collection}/{id}");
        let found = self.sources().into_iter().find(|(path, _)| *path == wanted);
        let entry = found.map(|(_, source)| source.read()).transpose()?;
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
        match self {
            Self::Recipes { session, cache } => {
                let sessions = [
                    ("current".to_owned(), session.clone()),
                    ("previous".to_owned(), session.previous()),
                ];
                let sessions = sessions
                    .into_iter()
                    .map(|(id, dir)| (format!("sessions/{id}"), Source::Session(dir)));
                let runs = children(&Runs::root(cache)).into_iter().rev();
                let runs = runs.filter_map(|dir| Source::of_run(&dir, cache));
                sessions.chain(runs).collect()
            }
            Self::Verification { dir, cache } => Source::of_run(dir, cache).into_iter().collect(),
            Self::Skills(watch) => {
                let of_each = |activity| {
                    watch.skills().into_iter().map(move |skill| {
                        let path = format!("{activity}s/{skill}");
                        (path, Source::Skill(watch, skill, activity))
                    })
                };
                ["run", "test"].into_iter().flat_map(of_each).collect()
            }
        }
    }
}

impl<'a> Source<'a> {
    fn of_run(dir: &Path, cache: &'a Cache) -> Option<(String, Self)> {
        let (id, owned) = (dir.file_name()?.to_str()?, dir.to_owned());
        match Runs::command(dir)? {
            "verify" => Some((
                format!("verifications/{id}"),
                Self::Verification(owned, cache),
            )),
            "prove" => Some((format!("proofs/{id}"), Self::Proof(owned, cache))),
            _ => None,
        }
    }

    fn read(&self) -> Result<Option<Entry>> {
        match self {
            Self::Session(dir) => session::entry(dir),
            Self::Verification(dir, cache) => matrix::verification(dir, cache),
            Self::Proof(dir, cache) => matrix::proof(dir, cache),
            Self::Skill(watch, skill, activity) => skill_run(watch, skill, activity),
        }
    }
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

//! What one dashboard shows: its entries, each named by a collection and an id.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::entry::{Entry, Files, children};
use super::memo::Memo;
use super::{Result, campaign, proof, session, verification};
use crate::campaign::Dir as CampaignDir;
use crate::files::{Cache, Runs};
use crate::repair::session::Dir;
use crate::repair::update::{Record, Standing};
use crate::skill::Watch;

pub enum Site {
    /// A project's session, and the user's campaigns and recent updates, verifications and proofs.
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
pub(super) type Source<'a> = Box<dyn Fn(&mut Memo) -> Result<Option<Entry>> + 'a>;

impl Site {
    pub(super) fn program(&self) -> &'static str {
        match self {
            Self::Recipes { .. } | Self::Verification { .. } => "spack-agent",
            Self::Skills(_) => "pkg-assistant",
        }
    }

    /// Whether it has no entry at all.
    pub fn is_empty(&self) -> bool {
        let is_absent = |(_, read): &(_, Source)| matches!(read(&mut Memo::default()), Ok(None));
        self.sources().iter().all(is_absent)
    }

    pub(super) fn source(&self, wanted: &str) -> Option<Source<'_>> {
        let parts: Vec<_> = wanted.split('/').collect();
        if let (["campaigns", id, "packages", name], Self::Recipes { cache, .. }) =
            (&parts[..], self)
        {
            let dir = CampaignDir::all(cache)
                .into_iter()
                .find(|it| it.id() == *id)?;
            let name = (*name).to_owned();
            return Some(Box::new(move |_| campaign::package(&dir, &name)));
        }
        let mut sources = self.sources().into_iter();
        sources.find_map(|(path, source)| (path == wanted).then_some(source))
    }

    /// The entries that the overview lists, by their paths.
    pub(super) fn sources(&self) -> Vec<(String, Source<'_>)> {
        let mut sources: Vec<(_, Source)> = Vec::new();
        match self {
            Self::Recipes { session, cache } => {
                for (id, dir) in [
                    ("current", session.clone()),
                    ("previous", session.previous()),
                ] {
                    let read: Source = Box::new(move |_| session::entry(&dir));
                    sources.push((format!("sessions/{id}"), read));
                }
                sources.extend(Record::recent(cache).into_iter().filter_map(of_update));
                for dir in CampaignDir::all(cache) {
                    let path = format!("campaigns/{}", dir.id());
                    sources.push((path, Box::new(move |memo| campaign::entry(&dir, memo))));
                }
                let runs = children(&Runs::root(cache)).into_iter().rev();
                sources.extend(
                    runs.filter_map(|dir| of_run(dir.clone(), Runs::command(&dir)?, cache)),
                );
            }
            // An update stores its report as `verify` does.
            Self::Verification { dir, cache } => {
                sources.extend(of_run(dir.clone(), "verify", cache));
            }
            Self::Skills(watch) => {
                for activity in ["run", "test"] {
                    for skill in watch.skills() {
                        let path = format!("{activity}s/{skill}");
                        let read: Source = Box::new(move |_| skill_run(watch, &skill, activity));
                        sources.push((path, read));
                    }
                }
            }
        }
        sources
    }
}

/// A session of `update`, which is named by its command's directory and its own.
fn of_update<'a>((standing, dir): (Standing, PathBuf)) -> Option<(String, Source<'a>)> {
    let (command, own) = (dir.parent()?.file_name()?, dir.file_name()?);
    let path = format!("updates/{}-{}", command.display(), own.display());
    let read: Source = Box::new(move |_| {
        Ok(session::entry(&Dir::new(&dir))?.map(|mut entry| {
            entry.details["edits"] = json!(standing);
            entry
        }))
    });
    Some((path, read))
}

fn of_run<'a>(dir: PathBuf, command: &str, cache: &'a Cache) -> Option<(String, Source<'a>)> {
    let (collection, read): (_, fn(&Path, &Cache, &mut Memo) -> _) = match command {
        "verify" => ("verifications", verification::entry),
        "prove" => ("proofs", proof::entry),
        _ => return None,
    };
    let path = format!("{collection}/{}", dir.file_name()?.to_str()?);
    Some((path, Box::new(move |memo| read(&dir, cache, memo))))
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
        list: None,
    }))
}

//! Where a run's output and log go, and which files they may replace there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Mode, RunRequest};
use crate::files::seal::{self, Objection};
use crate::files::{self, At, Digest};
use crate::skill::error::{Error, Result};
use crate::skill::launcher::Launcher;
use crate::skill::log::Mark;
use crate::skill::record::Record;
use crate::skill::{EventId, paths, ranges};

/// Which files an output or a log may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// None but those of the run that is continued.
    Nothing,
    /// What this program wrote for the same input, if nobody has changed it.
    SameInput,
    Anything,
}

pub(super) struct Destinations {
    pub output: PathBuf,
    pub log: PathBuf,
    overwrite: Overwrite,
    /// The output is the workspace's "last test", whatever that was of.
    is_last_test: bool,
    /// The log is the workspace's "last log", which the user did not choose.
    is_last_log: bool,
    /// The file in the output's place that was found to be replaceable.
    replaced: Option<Digest>,
}

impl Destinations {
    /// The paths as asked, or as the `resumed` run had them, or in the workspace.
    pub fn of(
        launcher: &Launcher,
        request: &RunRequest,
        mode: Mode,
        resumed: Option<&Record>,
        mut taken: Vec<PathBuf>,
    ) -> Result<Self> {
        let dir = launcher.context.workspace.runs(launcher.skill);
        taken.extend(["tmp", "reports"].map(|name| dir.join(name)));
        let name = &launcher.skill.manifest.output.name;
        let default = dir.join(format!("{}{name}", mode.prefix()));
        let output = request.output.as_ref().or(resumed.map(|it| &it.output));
        let output = paths::destination(output.unwrap_or(&default), &taken)?;
        files::refuse_newer::<Record>(&Record::beside(&output))?;

        taken.extend([output.clone(), Record::beside(&output)]);
        let default = dir.join(format!("logs/{}.log", mode.activity()));
        let log = request.log.as_ref().or(resumed.map(|it| &it.log));
        let log = paths::destination(log.unwrap_or(&default), &taken)?;
        Ok(Self {
            is_last_test: matches!(mode, Mode::Test(_)) && request.output.is_none(),
            is_last_log: log == paths::absolute(&default)?,
            overwrite: request.overwrite,
            replaced: None,
            output,
            log,
        })
    }

    /// Refuses a run that would destroy something. `last` is the workspace's record so far.
    pub fn claim(&mut self, new: &Record, last: Option<&Record>) -> Result<()> {
        if self.overwrite != Overwrite::Anything {
            self.claim_output(new, last)?;
        }
        self.claim_log(new, last)
    }

    fn claim_output(&mut self, new: &Record, last: Option<&Record>) -> Result<()> {
        let beside = Record::beside(&self.output);
        let copy = files::load::<Record>(&beside).ok().flatten();
        if copy.is_none() && !seal::is_vacant(&beside) {
            return Err(Error::occupied(&beside, "--output", &Objection::NotOurs));
        }
        if seal::is_vacant(&self.output) {
            return Ok(());
        }
        self.replaced = Some(Digest::of_file(&self.output)?);
        let last = last.filter(|last| last.output == self.output);
        let mut makers = last.into_iter().chain(&copy);
        let reason = match makers.find(|it| it.output_digest == self.replaced) {
            None => Objection::NotOurs.to_string(),
            Some(maker) if maker.started == new.started || self.is_last_test => return Ok(()),
            Some(maker) => match loss(maker, new) {
                Some(reason) => reason,
                None if self.overwrite == Overwrite::Nothing => "it is another run's result".into(),
                None => return Ok(()),
            },
        };
        Err(Error::occupied(&self.output, "--output", &reason))
    }

    /// Refuses to replace somebody's log. The workspace's own is moved aside instead.
    fn claim_log(&self, new: &Record, last: Option<&Record>) -> Result<()> {
        let last = last.filter(|last| last.log == self.log);
        // The log of a run that was killed has grown beyond its seal.
        let is_unfinished = last.is_some_and(|last| last.finished.is_none());
        if seal::is_vacant(&self.log) || is_unfinished && Mark::begins(&self.log) {
            return Ok(());
        }
        let is_own = last.is_some_and(|last| last.started == new.started);
        let is_spared = self.overwrite == Overwrite::Nothing && !is_own;
        match seal::objection(&self.log, Some(new.sources.input.digest))? {
            None if !is_spared => Ok(()),
            _ if self.is_last_log => set_aside(&self.log),
            _ if self.overwrite == Overwrite::Anything => Ok(()),
            objection => {
                let objection = objection.unwrap_or(Objection::OtherInput);
                Err(Error::occupied(&self.log, "--log", &objection))
            }
        }
    }

    /// Refuses to replace a file that has come, or has changed, since the run began.
    pub fn confirm_output(&self) -> Result<()> {
        if self.overwrite == Overwrite::Anything
            || seal::is_vacant(&self.output)
            || self.replaced == Some(Digest::of_file(&self.output)?)
        {
            return Ok(());
        }
        let reason = "it was written while the shards ran, which are kept";
        Err(Error::occupied(&self.output, "--output", &reason))
    }
}

/// What the result of `old` has that the result of `new` would not.
fn loss(old: &Record, new: &Record) -> Option<String> {
    let (was, is) = (&old.sources.input, &new.sources.input);
    if old.skill != new.skill {
        return Some(format!("it is a result of the skill {}", old.skill));
    }
    if was.digest != is.digest {
        let version = (was.path == is.path).then_some("another version of ");
        let (version, input) = (version.unwrap_or_default(), was.path.display());
        return Some(format!("it is the result for {version}{input}"));
    }
    let events = |record: &Record| -> BTreeSet<EventId> {
        let shards = record.shards.iter();
        shards.flat_map(|shard| &shard.event_ids).copied().collect()
    };
    let left_out = Vec::from_iter(&events(old) - &events(new));
    (!left_out.is_empty()).then(|| {
        let ids = ranges(&left_out);
        format!("it holds events that this run leaves out: {ids}")
    })
}

/// Renames `run.log` to `run-DIGEST.log`.
fn set_aside(log: &Path) -> Result<()> {
    let stem = log.file_stem().unwrap_or_default().display();
    let kept = log.with_file_name(format!("{stem}-{}.log", Digest::of_file(log)?.short()));
    Ok(fs::rename(log, kept).at("move", log)?)
}

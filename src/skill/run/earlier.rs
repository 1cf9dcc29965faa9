//! What becomes of the last run: it is continued, or cleared away.

use std::path::Path;

use super::{Mode, Overwrite, RunRequest, cluster};
use crate::files;
use crate::runner::ImageId;
use crate::skill::error::{Error, Result};
use crate::skill::journal::Journal;
use crate::skill::launcher::Launcher;
use crate::skill::paths;
use crate::skill::record::Record;
use crate::skill::source::Source;

/// What a `run` does about the last one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Continues it if it has work at stake, and is refused if it cannot.
    Continue,
    /// Continues it even if it has finished, with its seed, output and log unless others are given.
    Resume,
    /// Discards it.
    Fresh,
}

/// The workspace's last run, and how it bears on this command.
pub(super) struct Last {
    pub record: Option<Record>,
    /// This command has to continue it.
    is_binding: bool,
    /// Its seed, output and log stand in for those that this command does not give.
    is_resumed: bool,
    /// It is not to be done again, if this command is the same.
    is_kept: bool,
}

impl Last {
    pub fn read(
        launcher: &Launcher,
        path: &Path,
        request: &RunRequest,
        mode: Mode,
    ) -> Result<Self> {
        let start = match mode {
            Mode::Run(start) => start,
            Mode::Test(_) => Start::Fresh,
        };
        let record = match Journal::load(path) {
            Err(files::Error::Damaged { .. }) if start == Start::Fresh => None,
            Err(error @ files::Error::Damaged { .. }) => return Err(Error::DamagedRun(error)),
            loaded => loaded?,
        };
        let is_binding = match start {
            Start::Fresh => false,
            _ if request.resources.slurm.is_none() && cluster::has_tasks(launcher) => {
                return Err(Error::OnSlurm);
            }
            Start::Resume if record.is_none() => {
                return Err(Error::NoRun(
                    launcher.context.workspace.runs(launcher.skill),
                ));
            }
            Start::Resume => true,
            Start::Continue => record.as_ref().is_some_and(Record::has_work_at_stake),
        };
        let is_kept = request.overwrite == Overwrite::Nothing;
        Ok(Self {
            is_resumed: start == Start::Resume || is_binding && is_kept,
            record,
            is_binding,
            is_kept,
        })
    }

    pub fn binding(&self) -> Option<&Record> {
        self.record.as_ref().filter(|_| self.is_binding)
    }

    pub fn resumed(&self) -> Option<&Record> {
        self.record.as_ref().filter(|_| self.is_resumed)
    }

    /// The record, if `new` goes on from it. It is an error if `new` has to, and cannot.
    pub fn continued_by(&self, new: &Record) -> Result<Option<&Record>> {
        let Some(last) = &self.record else {
            return Ok(None);
        };
        let differences = last.differences(new);
        if self.is_binding && !differences.is_empty() {
            return Err(Error::Changed(differences));
        }
        let is_kept = self.is_kept && last.finished.is_some() && differences.is_empty();
        let (is_binding, differences) = (self.is_binding, differences.len());
        tracing::debug!(
            is_binding,
            is_kept,
            differences,
            "the last run goes on if binding or kept"
        );
        Ok((is_binding || is_kept).then_some(last))
    }
}

/// The earlier run's shards under the new request, which gives the same results.
pub(super) fn continued(earlier: Record, new: Record) -> Result<Record> {
    let whole = earlier.delivered().filter(Source::is_intact);
    let mut shards = earlier.shards;
    if let Some(whole) = &whole
        && whole.path != new.output
    {
        paths::publish(&whole.path, &new.output)?;
    }
    for shard in shards.iter_mut().filter(|_| whole.is_none()) {
        shard.lose_output_if(|part| !part.is_intact());
        // The user's own tuning replaces a retry's.
        if earlier.config != new.config && !shard.is_done() {
            shard.changes.clear();
        }
    }
    Ok(Record {
        finished: whole.and(earlier.finished),
        output_digest: earlier.output_digest,
        shards,
        ..new
    })
}

/// Warns if the image differs from an earlier attempt's. A removed image cannot be had again, so
/// this is no error.
pub(super) fn warn_of_new_image(launcher: &Launcher, record: &Record, image: &ImageId) {
    let mut attempts = record.shards.iter().flat_map(|shard| &shard.attempts);
    if record.finished.is_none() && attempts.any(|attempt| attempt.image != *image) {
        launcher
            .context
            .progress
            .warn("the image has been rebuilt since the run began; the record names each shard's");
    }
}

/// Clears away the last run of this kind, and says how many jobs it had left.
pub(super) async fn discard(launcher: &Launcher<'_>, record: &Path, last: &Last) -> Result<usize> {
    if let Some(last) = &last.record
        && last.finished.is_none()
        && let done @ 1.. = last.shards_done()
    {
        let total = last.shards.len();
        launcher.context.progress.warn(format!(
            "starting afresh; the last run had finished {done} of {total} shards"
        ));
    }
    cluster::cancel_tasks(launcher).await?;
    let jobs = launcher.runner.remove_own().await?;
    Journal::remove(record)?;
    files::fresh_dir(&launcher.scratch)?;
    Ok(jobs)
}

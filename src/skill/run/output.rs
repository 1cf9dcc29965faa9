//! What a run hands over: one output, checked before it replaces anything, and one log.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::json;

use super::{Run, attempt, traces};
use crate::files::seal::{self, Comment};
use crate::files::{self, At, Digest};
use crate::skill::check::Completion;
use crate::skill::error::{Error, Result};
use crate::skill::launcher::{LOG, WORK};
use crate::skill::log::Mark;
use crate::skill::record::{Record, Shard};
use crate::skill::source::Source;
use crate::skill::{EventId, helper, paths, ranges};

const MERGE: &str = "merge";

impl Run<'_> {
    /// Puts the output in place, unless merging lost events.
    pub(super) async fn deliver(&self) -> Result<()> {
        let (launcher, record) = (self.launcher, self.record().clone());
        let manifest = &launcher.skill.manifest;
        let whole = match (record.shards.as_slice(), &manifest.output.helper) {
            ([_, _, ..], Some(merger)) => {
                let activity = launcher.context.progress.start(MERGE);
                let joined = self.merge(merger, &record.shards).await;
                let is_whole = joined.as_ref().is_ok_and(|(_, lost)| lost.is_empty());
                activity.finish(is_whole, "");
                let (whole, lost) = joined?;
                if !is_whole {
                    launcher.context.progress.warn(format!(
                        "the merger lost events: {}; it wrote {}",
                        ranges(&lost),
                        whole.display()
                    ));
                    self.write_log_of(&[Mark::Part(Source::take(&whole)?)])?;
                    return self.update(|record| record.lost_in_merge = lost);
                }
                whole
            }
            (shards, _) => {
                parts(shards)
                    .pop()
                    .ok_or_else(|| Error::NoRun(launcher.scratch.clone()))?
                    .path
            }
        };
        let digest = Digest::of_file(&whole)?;
        self.destinations.confirm_output()?;
        self.update(|record| record.output_digest = Some(digest))?;
        paths::publish(&whole, &record.output)?;
        let finished = Some(Timestamp::now());
        // The copy comes first, since the next run may discard a record that says "finished".
        let copy = Record {
            finished,
            output_digest: Some(digest),
            ..record
        };
        files::save(&Record::beside(&copy.output), &copy)?;
        self.update(|record| record.finished = finished)?;
        self.write_log()
    }

    /// Saves the record beside the output, and removes the parts. It is safe to repeat after a
    /// kill.
    pub(super) fn wrap_up(&self) -> Result<()> {
        let (launcher, record) = (self.launcher, self.record().clone());
        // The next run replaces the record in the workspace, and this copy stays with its output.
        files::save(&Record::beside(&record.output), &record)?;

        files::remove(&launcher.scratch.join(MERGE))?;
        for (index, shard) in record.shards.iter().enumerate() {
            for number in 0..shard.attempts.len() {
                let dir = launcher.scratch.join(attempt::name(index, number));
                files::remove(&dir.join(WORK))?;
            }
        }
        Ok(())
    }

    /// What the merger makes of the shards' parts, in a call of that `name`.
    async fn merged(&self, merger: &str, name: &str, shards: &[Shard]) -> Result<PathBuf> {
        let (launcher, manifest) = (self.launcher, &self.launcher.skill.manifest);
        let mut call = launcher.call(name, "merger")?;
        let dir = launcher.scratch.join(name).join("parts");
        files::create_dir(&dir)?;
        let (seen, mut listed) = (call.builder.show(&dir), Vec::new());
        for (index, (shard, part)) in shards.iter().zip(parts(shards)).enumerate() {
            let name = format!("{index:06}-{}", manifest.output.name);
            let copy = dir.join(&name);
            fs::hard_link(&part.path, &copy)
                .or_else(|_| fs::copy(&part.path, &copy).map(drop))
                .at("copy", &part.path)?;
            listed.push(json!({"output": format!("{seen}/{name}"), "event_ids": shard.event_ids}));
        }
        let (out, request) = (&manifest.output.name, json!({"parts": listed}));
        let reply = call.run(merger, Some(seen), out, &request).await?;
        helper::product(&reply.work, out).ok_or_else(|| reply.fault("it wrote nothing to --out"))
    }

    /// The merged output, and the events that are not in it.
    async fn merge(&self, merger: &str, shards: &[Shard]) -> Result<(PathBuf, Vec<EventId>)> {
        let (launcher, manifest) = (self.launcher, &self.launcher.skill.manifest);
        let whole = self.merged(merger, MERGE, shards).await?;
        let Some(extractor) = &manifest.completion else {
            let parts = parts(shards);
            let mut dropped = traces::dropped(parts.iter().map(|part| &*part.path), &whole)?;
            if !dropped.is_empty() {
                // A sum or a maximum can equal one part too, and is the same in any order.
                let reversed: Vec<_> = shards.iter().rev().cloned().collect();
                let other = self.merged(merger, "merge/reversed", &reversed).await?;
                if Digest::of_file(&other)? == Digest::of_file(&whole)? {
                    dropped.clear();
                }
            }
            let lost = dropped.iter().flat_map(|&index| &shards[index].event_ids);
            let lost: BTreeSet<_> = lost.copied().collect();
            return Ok((whole, Vec::from_iter(lost)));
        };
        let (log, script) = (self.record().log.clone(), &extractor.helper);
        let events: Vec<_> = self.events.values().copied().collect();
        let found = launcher.completed("merge/completion", script, &log, Some(&whole), &events);
        let lost = Completion::of(self.events.keys().copied(), found.await?).missing;
        Ok((whole, lost))
    }

    /// Writes the log afresh: every attempt that has ended, and where the results are.
    pub(super) fn write_log(&self) -> Result<()> {
        let record = self.record().clone();
        self.write_log_of(&match record.delivered() {
            Some(output) => vec![Mark::Output(output)],
            None => parts(&record.shards).into_iter().map(Mark::Part).collect(),
        })
    }

    fn write_log_of(&self, outputs: &[Mark]) -> Result<()> {
        let record = self.record();
        Ok(files::write_with(&record.log, |file| {
            file.write_all(self.heading.line().as_bytes())?;
            for (index, shard) in record.shards.iter().enumerate() {
                (0..shard.attempts.len())
                    .try_for_each(|number| self.copy_attempt(index, shard, number, file))?;
            }
            let mut marks = outputs.iter();
            marks.try_for_each(|mark| file.write_all(mark.line().as_bytes()))?;
            seal::append(file, Comment::Hash, Some(record.sources.input.digest))
        })?)
    }

    /// Adds a shard's latest attempt, for whoever follows the log.
    pub(super) fn append_to_log(&self, index: usize) -> Result<()> {
        let record = self.record();
        let shard = &record.shards[index];
        let mut file = File::options()
            .create(true)
            .append(true)
            .open(&record.log)
            .at("write", &record.log)?;
        Ok(self
            .copy_attempt(index, shard, shard.attempts.len() - 1, &mut file)
            .at("write", &record.log)?)
    }

    fn copy_attempt(
        &self,
        index: usize,
        shard: &Shard,
        number: usize,
        to: &mut File,
    ) -> io::Result<()> {
        let Some(ending) = &shard.attempts[number].ending else {
            return Ok(());
        };
        let mark = Mark::Attempt {
            shard: index + 1,
            attempt: number + 1,
            left_output: ending.output.is_some() && number + 1 == shard.attempts.len(),
            failure: ending.failure.clone(),
        };
        to.write_all(mark.line().as_bytes())?;
        let path = self
            .launcher
            .scratch
            .join(attempt::name(index, number))
            .join(LOG);
        let Some(mut log) = files::if_exists(File::open(path))? else {
            return Ok(());
        };
        let mut last = [b'\n'];
        if let Some(offset) = io::copy(&mut log, to)?.checked_sub(1) {
            log.read_exact_at(&mut last, offset)?;
        }
        // The next mark has to begin a line.
        to.write_all(if last == [b'\n'] { b"" } else { b"\n" })
    }
}

fn parts(shards: &[Shard]) -> Vec<Source> {
    shards
        .iter()
        .filter_map(|shard| shard.ending()?.output.clone())
        .collect()
}

//! How a run's record is stored, at a cost that is linear in its shards.
//!
//! A change to one shard of many is a line in a journal beside the record. Any other change writes
//! the whole record, which then names no journal or a new one. So whatever a kill leaves of an
//! earlier journal is never applied to it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::record::{Record, Shard};
use crate::files::{self, At, Result};

/// The most shards with which the whole record is written for each change.
const FEW: usize = 32;

/// The files that hold one record.
pub struct Journal {
    /// The record's own file.
    path: PathBuf,
    /// The journal that this file names, with its id.
    open: Option<(Uuid, File)>,
}

/// A journal's line: all that is known of one shard.
#[derive(Serialize, Deserialize)]
struct Line {
    journal: Uuid,
    /// Counted from 0.
    index: usize,
    shard: Shard,
}

fn beside(record: &Path) -> PathBuf {
    record.with_extension("journal.jsonl")
}

impl Journal {
    pub fn of(path: &Path) -> Self {
        let (path, open) = (path.to_owned(), None);
        Self { path, open }
    }

    /// The record at `path`, with all that its journal adds.
    pub fn load(path: &Path) -> Result<Option<Record>> {
        // In this order, a record that is rewritten meanwhile is only ever newer than the journal.
        let journal = beside(path);
        let file = files::if_exists(File::open(&journal)).at("read", &journal)?;
        let Some(mut record) = files::load::<Record>(path)? else {
            return Ok(None);
        };
        let Some((id, file)) = record.journal.take().zip(file) else {
            return Ok(Some(record));
        };
        for line in BufReader::new(file).split(b'\n') {
            // A kill or a full disk may have cut the last line short.
            let line = serde_json::from_slice::<Line>(&line.at("read", &journal)?).ok();
            if let Some(line) = line.filter(|it| it.journal == id)
                && let Some(shard) = record.shards.get_mut(line.index)
            {
                *shard = line.shard;
            }
        }
        Ok(Some(record))
    }

    pub fn remove(path: &Path) -> Result<()> {
        files::remove(path)?;
        files::remove(&beside(path))
    }

    /// Writes the whole record, which then needs no journal.
    pub fn save(&mut self, record: &Record) -> Result<()> {
        self.open = None;
        files::save(&self.path, record)?;
        files::remove(&beside(&self.path))
    }

    /// Stores a record in which only this shard has changed. It is on the disk when this returns.
    pub fn save_shard(&mut self, record: &Record, index: usize) -> Result<()> {
        if record.shards.len() <= FEW {
            return self.save(record);
        }
        // After an error it stays closed, so that no line follows half of one.
        let Some((journal, mut file)) = self.open.take() else {
            return self.begin(record);
        };
        let (shard, path) = (record.shards[index].clone(), beside(&self.path));
        let line = Line {
            journal,
            index,
            shard,
        };
        let mut line = serde_json::to_vec(&line).at("write", &path)?;
        line.push(b'\n');
        let written = file.write_all(&line).and_then(|()| file.sync_data());
        written.at("write", &path)?;
        self.open = Some((journal, file));
        Ok(())
    }

    /// Writes the whole record, and starts its journal.
    fn begin(&mut self, record: &Record) -> Result<()> {
        let (id, path) = (Uuid::new_v4(), beside(&self.path));
        let continued = Record {
            journal: Some(id),
            ..record.clone()
        };
        files::save(&self.path, &continued)?;
        files::write(&path, "")?;
        let file = File::options().append(true).open(&path);
        self.open = Some((id, file.at("write", &path)?));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::files::samples;

    /// A record of many shards, none of them begun, and one shard that is done.
    fn many(count: usize) -> (Record, Shard) {
        let sample = samples::path(1, "workspace/runs/toy/reports/run_record.json");
        let mut record = Journal::load(&sample).unwrap().unwrap();
        let done = record
            .shards
            .iter()
            .find(|it| it.is_done())
            .unwrap()
            .clone();
        record.shards = (0..).take(count).map(|id| Shard::of(vec![id])).collect();
        (record, done)
    }

    fn done_in(path: &Path) -> usize {
        Journal::load(path).unwrap().unwrap().shards_done()
    }

    #[test]
    fn the_sample_of_a_killed_run_opens_with_all_of_its_journal() {
        let path = samples::path(1, "killed-run/run_record.json");
        let record = Journal::load(&path).unwrap().unwrap();
        let begun = record.shards.iter().filter(|it| !it.attempts.is_empty());
        assert_eq!((record.shards_done(), begun.count()), (2, 3));
        let lines = fs::read_to_string(beside(&path)).unwrap();
        let last: serde_json::Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
        assert_eq!(samples::lost(&last["shard"], &record.shards[2]), [""; 0]);
    }

    #[test]
    fn a_journal_that_is_cut_anywhere_keeps_each_whole_line() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("run_record.json");
        let (mut journal, (mut record, done)) = (Journal::of(&path), many(FEW + 1));
        let mut stamps = Vec::new();
        for index in 0..4 {
            record.shards[index] = done.clone();
            journal.save_shard(&record, index).unwrap();
            assert_eq!(done_in(&path), index + 1);
            stamps.push(files::tree::stamp(&path));
        }
        stamps.dedup();
        assert_eq!(stamps.len(), 1, "the record is written once");

        let lines = fs::read_to_string(beside(&path)).unwrap();
        for length in (0..lines.len()).step_by(97) {
            fs::write(beside(&path), &lines[..length]).unwrap();
            let whole = lines[..=length].matches('\n').count();
            assert_eq!(done_in(&path), 1 + whole);
        }
    }

    #[test]
    fn a_journal_that_a_kill_has_left_does_not_change_a_later_record() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("run_record.json");
        let (mut journal, (fresh, done)) = (Journal::of(&path), many(FEW + 1));
        let mut record = fresh.clone();
        for index in 0..3 {
            record.shards[index] = done.clone();
            journal.save_shard(&record, index).unwrap();
        }
        let left = fs::read(beside(&path)).unwrap();

        journal.save(&fresh).unwrap();
        assert!(!beside(&path).exists());
        fs::write(beside(&path), &left).unwrap();
        assert_eq!(done_in(&path), 0);
        journal.save_shard(&fresh, 0).unwrap();
        fs::write(beside(&path), &left).unwrap();
        assert_eq!(done_in(&path), 0);
    }
}

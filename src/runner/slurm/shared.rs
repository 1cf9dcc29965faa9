//! The files that a submitter and its tasks share.
//!
//! ```text
//! program, task.sh        what each task runs; there until the batch is finished
//! arrays/NAME.json        the turns of an array's tasks, by index
//! arrays/NAME-INDEX.log   what Slurm and the task printed
//! arrays/NAME.toolchains  a copy of the user's toolchains, if there are any
//! units/KEY/order.json    what is to be done
//! units/KEY/lock          held by the task that is doing it
//! units/KEY/N/            a turn at it: ticket.json, events.jsonl, reply.json, and its own files
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::{self, Cache, Digest, Result, Versioned};
use crate::runner::{Backend, ImageId};

#[derive(Clone, Debug)]
pub(super) struct Dir(PathBuf);

/// One submission of one unit. Its path is the owner of the task's jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Turn(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub kind: String,
    pub name: String,
    pub work: Value,
    pub backend: Backend,
    pub cache: Cache,
    pub image: ImageId,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Array {
    pub turns: Vec<Turn>,
}

/// Written before `sbatch` is called, so that no task is ever unknown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    /// The Slurm job's name, which is its own.
    pub array: String,
    pub index: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub(super) enum Reply {
    Done {
        output: Value,
    },
    /// The node could not do the work.
    Fault {
        node: String,
        message: String,
        hint: Option<String>,
    },
}

impl Versioned for Order {
    const VERSION: u64 = 1;
}

impl Versioned for Array {
    const VERSION: u64 = 1;
}

impl Versioned for Ticket {
    const VERSION: u64 = 1;
}

impl Versioned for Reply {
    const VERSION: u64 = 1;
}

impl Dir {
    pub fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub fn program(&self) -> PathBuf {
        self.0.join("program")
    }

    pub fn script(&self) -> PathBuf {
        self.0.join("task.sh")
    }

    pub fn array(&self, name: &str) -> PathBuf {
        self.0.join(format!("arrays/{name}.json"))
    }

    /// The names of all that were ever submitted from here.
    pub fn arrays(&self) -> Vec<String> {
        let names = names_in(&self.0.join("arrays"));
        let stem = |name: String| name.strip_suffix(".json").map(str::to_owned);
        names.filter_map(stem).collect()
    }

    pub fn log(&self, array: &str, index: impl std::fmt::Display) -> PathBuf {
        self.0.join(format!("arrays/{array}-{index}.log"))
    }

    /// The latest turn at an order, or else the one before the first.
    pub fn last_turn(&self, order: &Order, incidental: &[&str]) -> Turn {
        let mut work = order.work.clone();
        if let Some(fields) = work.as_object_mut() {
            fields.retain(|name, _| !incidental.contains(&name.as_str()));
        }
        let key = Digest::of([&order.kind, &order.name, &work.to_string()]);
        Turn::last_in(&self.0.join("units").join(key.short()))
    }
}

/// For an onlooker: each unit's work, and the directory of its latest turn.
pub fn units_in(batch: &Path) -> Vec<(Value, PathBuf)> {
    let units = batch.join("units");
    let turns = names_in(&units).map(|key| Turn::last_in(&units.join(key)));
    let ordered = |turn: Turn| Some((files::load::<Order>(&turn.order()).ok()??.work, turn.0));
    turns.filter_map(ordered).collect()
}

impl Turn {
    fn last_in(unit: &Path) -> Self {
        let numbers = names_in(unit).filter_map(|name| name.parse::<u32>().ok());
        Self(unit.join(numbers.max().unwrap_or(0).to_string()))
    }

    fn number(path: &Path) -> Option<u32> {
        path.file_name()?.to_str()?.parse().ok()
    }

    /// One that has never been submitted.
    pub fn next(&self) -> Self {
        let last = self.0.parent().map(Self::last_in);
        let last = last.and_then(|last| Self::number(&last.0));
        let number = Self::number(&self.0).max(last).unwrap_or(0) + 1;
        Self(self.0.with_file_name(number.to_string()))
    }

    pub fn is_superseded(&self) -> bool {
        let last = self.0.parent().map(Self::last_in);
        last.is_some_and(|last| !self.follows_or_is(&last.0))
    }

    pub fn lock(&self) -> PathBuf {
        self.0.with_file_name("lock")
    }

    pub fn follows_or_is(&self, other: &Path) -> bool {
        other.parent() == self.0.parent() && Self::number(other) <= Self::number(&self.0)
    }

    pub fn order(&self) -> PathBuf {
        self.0.with_file_name("order.json")
    }

    pub fn ticket(&self) -> PathBuf {
        self.0.join("ticket.json")
    }

    pub fn events(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    pub fn reply(&self) -> PathBuf {
        self.0.join("reply.json")
    }

    pub fn read_reply(&self) -> Result<Option<Reply>> {
        // NFS remembers for a minute that a file was missing, unless its directory is opened.
        drop(fs::read_dir(&self.0));
        files::load(&self.reply())
    }
}

fn names_in(dir: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_the_same_at_another_position() {
        let turn = |spec: &str, earlier: usize| {
            let order = Order {
                kind: "cell".into(),
                name: String::new(),
                work: serde_json::json!({"spec": spec, "earlier": earlier}),
                backend: Backend::Host,
                cache: Cache::at("cache".into()),
                image: ImageId::host(),
            };
            Dir::at("batch".as_ref()).last_turn(&order, &["earlier"]).0
        };
        assert_eq!(turn("a+x", 2), turn("a+x", 5));
        assert_ne!(turn("a+x", 2), turn("a+y", 2));
    }

    #[test]
    fn only_the_latest_turn_stands_and_none_is_given_twice() {
        let unit = tempfile::tempdir().unwrap();
        let turn = |number: u32| Turn(unit.path().join(number.to_string()));
        for number in [9, 10] {
            files::create_dir(&turn(number).0).unwrap();
        }
        assert!(turn(9).is_superseded() && !turn(10).is_superseded());
        assert_eq!(turn(0).next().0, turn(11).0);
    }
}

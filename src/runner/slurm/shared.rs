//! The files that a submitter and its tasks share.
//!
//! ```text
//! program, task.sh        what each task runs; there until the batch is finished
//! arrays/NAME.json        the attempts of an array's tasks, by index
//! arrays/NAME-INDEX.log   what Slurm and the task printed
//! arrays/NAME.toolchains  a copy of the user's toolchains, if there are any
//! units/KEY/order.json    what is to be done
//! units/KEY/lock          held by the task that is doing it
//! units/KEY/N/            an attempt at it: ticket.json, events.jsonl, reply.json, and its own
//! files ```

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::loss::Fault;
use crate::files::{self, Cache, Digest, Result, RunDir, Versioned};
use crate::runner::{Backend, Customization, ImageId};

/// A batch's directory.
#[derive(Clone, Debug)]
pub(super) struct Dir(PathBuf);

/// One submission of one unit. Its path is the owner of the task's jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Attempt(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub kind: String,
    pub name: String,
    pub work: Value,
    pub backend: Backend,
    pub cache: Cache,
    pub image: ImageId,
    /// What the image was built with, which also names its store.
    #[serde(default, skip_serializing_if = "Customization::is_none")]
    pub customization: Customization,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Array {
    #[serde(rename = "turns")]
    pub attempts: Vec<Attempt>,
}

/// Which task an attempt is. It is written before `sbatch` is called, so that no task is ever
/// unknown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    /// The Slurm job's name, which is its own.
    pub array: String,
    pub index: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub(super) enum Reply {
    Done { output: Value },
    Fault(Fault),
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

    /// The same directory, with the lock that its submitter holds.
    pub fn run_dir(&self) -> RunDir {
        RunDir::at(&self.0, "lock")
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

    /// The names of all arrays that were ever submitted from here.
    pub fn arrays(&self) -> Vec<String> {
        let names = names_in(&self.0.join("arrays"));
        let stem = |name: String| name.strip_suffix(".json").map(str::to_owned);
        names.filter_map(stem).collect()
    }

    pub fn log(&self, array: &str, index: impl std::fmt::Display) -> PathBuf {
        self.0.join(format!("arrays/{array}-{index}.log"))
    }

    /// The latest attempt at an order, or else the one before the first.
    pub fn last_attempt(&self, order: &Order, incidental: &[&str]) -> Attempt {
        let mut work = order.work.clone();
        if let Some(fields) = work.as_object_mut() {
            fields.retain(|name, _| !incidental.contains(&name.as_str()));
        }
        let key = Digest::of([&order.kind, &order.name, &work.to_string()]);
        Attempt::last_in(&self.0.join("units").join(key.short()))
    }
}

/// Each unit of a batch: the file of its order, and the directory of its latest attempt.
pub fn units_in(batch: &Path) -> Vec<(PathBuf, PathBuf)> {
    let units = batch.join("units");
    let attempts = names_in(&units).map(|key| Attempt::last_in(&units.join(key)));
    attempts.map(|it| (it.order(), it.0)).collect()
}

/// The work that a unit's order asks for. `None` if the file cannot be read.
pub fn work_ordered(file: &Path) -> Option<Value> {
    Some(files::load::<Order>(file).ok()??.work)
}

impl Attempt {
    fn last_in(unit: &Path) -> Self {
        let numbers = names_in(unit).filter_map(|name| name.parse::<u32>().ok());
        Self(unit.join(numbers.max().unwrap_or(0).to_string()))
    }

    fn number(path: &Path) -> Option<u32> {
        path.file_name()?.to_str()?.parse().ok()
    }

    /// The next attempt at this unit, which has never been submitted.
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
        let attempt = |spec: &str, earlier: usize| {
            let order = Order {
                kind: "cell".into(),
                name: String::new(),
                work: serde_json::json!({"spec": spec, "earlier": earlier}),
                backend: Backend::Host,
                cache: Cache::at("cache".into()),
                image: ImageId::host(),
                customization: Customization::default(),
            };
            Dir::at("batch".as_ref())
                .last_attempt(&order, &["earlier"])
                .0
        };
        assert_eq!(attempt("a+x", 2), attempt("a+x", 5));
        assert_ne!(attempt("a+x", 2), attempt("a+y", 2));
    }

    #[test]
    fn only_the_latest_attempt_stands_and_none_is_given_twice() {
        let unit = tempfile::tempdir().unwrap();
        let attempt = |number: u32| Attempt(unit.path().join(number.to_string()));
        for number in [9, 10] {
            files::create_dir(&attempt(number).0).unwrap();
        }
        assert!(attempt(9).is_superseded() && !attempt(10).is_superseded());
        assert_eq!(attempt(0).next().0, attempt(11).0);
    }
}

//! Reads a site's entries again and again, and tells what has changed since an earlier reading.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::entry::Entry;
use super::memo::Memo;
use super::site::Source;
use super::{Error, Result, Site};
use crate::harness::kernel::locked;

/// Numbers the readings that found a change.
pub type Edition = i64;

pub struct Reader {
    /// By the entries' paths. Each has its own lock, so a large entry delays no other.
    kept: Mutex<HashMap<String, Arc<Mutex<Kept>>>>,
    /// It starts from the clock, so that an earlier server's editions are lower than all of ours.
    next: AtomicI64,
}

#[derive(Default)]
struct Kept {
    memo: Memo,
    last: Option<Arc<Reading>>,
}

/// An entry, and when its parts last changed.
pub struct Reading {
    pub entry: Entry,
    edition: Edition,
    /// Each field of the entry's head, and the edition since which it has that value.
    fields: BTreeMap<String, (Edition, Value)>,
    /// One for each of the entry's items.
    editions: Vec<Edition>,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            kept: Mutex::default(),
            next: Timestamp::now().as_microsecond().into(),
        }
    }

    /// All entries, by their paths in the API. One that cannot be read keeps no other from being
    /// shown.
    pub fn all(&self, site: &Site) -> Vec<(String, Result<Arc<Reading>>)> {
        let sources = site.sources();
        locked(&self.kept).retain(|kept, _| sources.iter().any(|(path, _)| kept.starts_with(path)));
        let read = |(path, source): (String, Source)| {
            let reading = self.read(&path, &source).transpose()?;
            Some((path, reading))
        };
        sources.into_iter().filter_map(read).collect()
    }

    pub fn one(&self, site: &Site, path: &str) -> Result<Arc<Reading>> {
        let reading = site.source(path).map(|it| self.read(path, &it));
        let reading = reading.transpose()?.flatten();
        reading.ok_or_else(|| Error::NotFound(path.to_owned()))
    }

    fn read(&self, path: &str, source: &Source) -> Result<Option<Arc<Reading>>> {
        let kept = Arc::clone(locked(&self.kept).entry(path.to_owned()).or_default());
        let mut kept = locked(&kept);
        let entry = source(&mut kept.memo);
        kept.memo.sweep();
        let last = kept.last.take();
        kept.last = entry?.map(|entry| match last {
            Some(last) if last.entry == entry => last,
            last => {
                let edition = self.next.fetch_add(1, Ordering::Relaxed);
                Reading::after(last.as_deref(), entry, edition).into()
            }
        });
        Ok(kept.last.clone())
    }
}

/// The headings of all `entries`.
pub fn overview(site: &Site, entries: &[(String, Result<Arc<Reading>>)]) -> Value {
    let headings = entries.iter().map(|(path, reading)| {
        let unreadable = |_| json!({"title": path, "state": "unreadable", "started": null});
        let mut heading = (reading.as_ref()).map_or_else(unreadable, |it| it.entry.heading());
        heading["path"] = json!(path);
        heading
    });
    json!({
        "program": site.program(),
        "version": env!("CARGO_PKG_VERSION"),
        "chat": false,
        "entries": headings.collect::<Vec<_>>(),
    })
}

impl Reading {
    fn after(last: Option<&Self>, entry: Entry, edition: Edition) -> Self {
        let of_item = |(index, item)| {
            let last = last.filter(|last| last.entry.items().get(index) == Some(item));
            last.map_or(edition, |last| last.editions[index])
        };
        let of_field = |(key, value): (&String, &Value)| {
            let same = last.and_then(|it| it.fields.get(key).filter(|it| it.1 == *value));
            (
                key.clone(),
                (same.map_or(edition, |it| it.0), value.clone()),
            )
        };
        Self {
            fields: (entry.head().as_object().into_iter().flatten().map(of_field)).collect(),
            editions: entry.items().iter().enumerate().map(of_item).collect(),
            entry,
            edition,
        }
    }

    /// What someone lacks who has the edition `known`: the fields and items that have changed since.
    pub fn since(&self, known: Edition) -> Value {
        let mut answer = json!({"edition": self.edition});
        if known == self.edition {
            return answer;
        }
        // A higher one is another server's, whose clock was ahead.
        let known = if known < self.edition { known } else { 0 };
        let (fresh, kept): (Vec<_>, Vec<_>) = self.fields.iter().partition(|it| it.1.0 > known);
        answer["fields"] = fresh.iter().map(|(key, it)| (*key, it.1.clone())).collect();
        answer["kept"] = kept.iter().map(|(key, _)| key.as_str()).collect();
        if let Some(list) = &self.entry.list {
            let items = list.items.iter().zip(&self.editions).enumerate();
            let changed = items.filter(|(_, (_, edition))| **edition > known);
            answer["list"] = json!({"key": list.key, "length": list.items.len()});
            answer["list"]["changed"] = changed.map(|(at, (item, _))| item.change(at)).collect();
        }
        answer
    }
}

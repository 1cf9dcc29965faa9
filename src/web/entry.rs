//! One thing on the dashboard, and the files that it lists. No other file can be asked for.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Error, Result};
use crate::diagnosis::{Pages, Place};
use crate::files::{At, untrusted};
use crate::spack::{Outline, WorkDir};
use crate::text;

const SPEC_FILE_LIMIT: u64 = 64 << 20;

/// A campaign or one of its packages, a session, a verification, a proof, or a skill's run or test.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub title: String,
    pub state: Value,
    pub started: Option<Timestamp>,
    pub details: Value,
    pub files: Files,
    pub list: Option<List>,
}

/// The part of an entry that may run to thousands of items, of which a poll sends the changed ones.
#[derive(Clone, PartialEq)]
pub struct List {
    /// Its key in the entry's JSON.
    pub key: &'static str,
    pub items: Vec<Arc<Item>>,
}

/// A verification's cell or a campaign's package, with its own files.
#[derive(PartialEq, Eq)]
pub struct Item {
    document: Value,
    files: Files,
}

/// An entry's logs and graphs, named by their paths from `root`. No link below it is followed.
#[derive(Clone, PartialEq, Eq)]
pub struct Files {
    root: PathBuf,
    logs: BTreeMap<String, Log>,
    /// Spec files, by the names of their work directories.
    graphs: BTreeMap<String, PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Log {
    bytes: u64,
    pub cause: Option<Place>,
    #[serde(skip)]
    root: PathBuf,
}

impl Entry {
    pub fn heading(&self) -> Value {
        cleaned(json!({"title": self.title, "state": self.state, "started": self.started}))
    }

    /// The entry without its list, and without the files of that.
    pub fn head(&self) -> Value {
        let mut document = cleaned(self.details.clone());
        for (key, value) in self.heading().as_object().into_iter().flatten() {
            document[key] = value.clone();
        }
        document["logs"] = json!(self.files.logs);
        document["graphs"] = self.files.graphs.keys().cloned().collect();
        document
    }

    pub fn document(&self) -> Value {
        let mut document = self.head();
        if let Some(List { key, items }) = &self.list {
            document[key] = items.iter().map(|item| item.document.clone()).collect();
            document["logs"] = json!(self.logs().collect::<BTreeMap<_, _>>());
            document["graphs"] = self.graphs().cloned().collect();
        }
        document
    }

    pub fn items(&self) -> &[Arc<Item>] {
        self.list.as_ref().map_or(&[], |list| &list.items)
    }

    fn all_files(&self) -> impl Iterator<Item = &Files> {
        let of_items = self.items().iter().map(|item| &item.files);
        std::iter::once(&self.files).chain(of_items)
    }

    pub fn logs(&self) -> impl Iterator<Item = (&String, &Log)> {
        self.all_files().flat_map(|files| &files.logs)
    }

    pub fn graphs(&self) -> impl Iterator<Item = &String> {
        self.all_files().flat_map(|files| files.graphs.keys())
    }

    pub fn log(&self, name: &str) -> Result<Pages> {
        let missing = || Error::NotFound(format!("log {name}"));
        let log = self.all_files().find_map(|files| files.logs.get(name));
        let log = log.ok_or_else(missing)?;
        Ok(Pages {
            file: untrusted::open(&log.root, name)?.ok_or_else(missing)?,
            cause: log.cause,
            is_growing: self.state == "running",
        })
    }

    pub fn graph(&self, name: &str) -> Result<Value> {
        let missing = || Error::NotFound(format!("graph {name}"));
        let listed = (self.all_files()).find_map(|it| Some((&it.root, it.graphs.get(name)?)));
        let (root, file) = listed.ok_or_else(missing)?;
        let bytes = untrusted::read(root, file, SPEC_FILE_LIMIT)?;
        let spec_file = serde_json::from_slice(&bytes.ok_or_else(missing)?).at("read", file)?;
        Ok(cleaned(json!(Outline::of(&spec_file))))
    }
}

impl Item {
    pub fn new(document: Value, files: Files) -> Arc<Self> {
        let document = cleaned(document);
        Arc::new(Self { document, files })
    }

    /// The path of the entry that tells more of it, if there is one.
    pub fn path(&self) -> Option<&str> {
        self.document["path"].as_str()
    }

    /// What a poll gets of the item at `index`. An excerpt is most of a cell, and its log has more.
    pub fn change(&self, index: usize) -> Value {
        let fields = self.document.as_object().into_iter().flatten();
        let item: BTreeMap<_, _> = fields.filter(|(key, _)| *key != "excerpt").collect();
        json!({"index": index, "item": item, "logs": self.files.logs})
    }
}

impl Files {
    pub fn below(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            logs: BTreeMap::new(),
            graphs: BTreeMap::new(),
        }
    }

    /// Lists a log if it is there, and gives its name.
    pub fn log(&mut self, path: &Path) -> Option<String> {
        self.log_below(&self.root.clone(), path)
    }

    pub fn log_below(&mut self, root: &Path, path: &Path) -> Option<String> {
        let name = path.strip_prefix(root).ok()?.to_str()?;
        let found = fs::symlink_metadata(untrusted::resolve(root, name).ok()??).ok()?;
        let log = found.is_file().then(|| Log {
            bytes: found.len(),
            cause: None,
            root: root.to_owned(),
        })?;
        self.logs.entry(name.to_owned()).or_insert(log);
        Some(name.to_owned())
    }

    /// Lists the `.log` files of a directory.
    pub fn logs_in(&mut self, dir: &Path) {
        for path in children(dir) {
            if path.extension().is_some_and(|ending| ending == "log") {
                self.log(&path);
            }
        }
    }

    /// Lists a verification's logs and its graph, and gives the graph's name.
    pub fn work(&mut self, work: &WorkDir) -> Option<String> {
        self.logs_in(&work.logs());
        let name = work.path().strip_prefix(&self.root).ok()?.to_str()?;
        let file = Some(work.spec_file()).filter(|file| file.is_file())?;
        let file = file.strip_prefix(&self.root).ok()?.to_owned();
        self.graphs.insert(name.to_owned(), file);
        Some(name.to_owned())
    }

    /// Records where a listed log's cause is, so that the page opens it there.
    pub fn mark(&mut self, name: &str, cause: Option<Place>) {
        if let Some(log) = self.logs.get_mut(name) {
            log.cause = cause;
        }
    }

    /// The listed log that a record means by `path`, although the directory may have moved since.
    pub fn name_of(&self, path: &Value) -> Option<String> {
        let path = Path::new(path.as_str()?);
        let names = self.logs.keys().filter(|name| path.ends_with(name));
        names.max_by_key(|name| name.len()).cloned()
    }
}

pub fn children(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Makes every string in `value` plain, and redacts it.
pub fn cleaned(value: Value) -> Value {
    match value {
        Value::String(text) => text::redact(&text::plain(&text)).into(),
        Value::Array(items) => items.into_iter().map(cleaned).collect(),
        Value::Object(fields) => (fields.into_iter().map(|(key, it)| (key, cleaned(it)))).collect(),
        other => other,
    }
}

//! A project's source, read with limits and without following links.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::files::tree::BYPRODUCTS;
use crate::files::{self, untrusted};

const MAX_FILES: usize = 200_000;
const MAX_BYTES: u64 = 64 << 20;
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Directories whose code is not what the project builds by default.
const SIDE_DIRS: &str = "test tests testing testsuite example examples demo demos doc docs \
    bench benchmark benchmarks contrib fuzz sample samples";

#[derive(Default)]
pub struct Tree {
    root: PathBuf,
    /// Relative paths, the shallowest first.
    files: Vec<String>,
}

impl Tree {
    pub fn open(root: &Path) -> Self {
        let entries = WalkDir::new(root).sort_by_file_name().into_iter();
        let entries = entries.filter_entry(|it| !BYPRODUCTS.iter().any(|s| it.file_name() == *s));
        let mut files: Vec<String> = (entries.flatten())
            .filter(|entry| entry.file_type().is_file())
            .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned()))
            .take(MAX_FILES)
            .collect();
        files.sort_by_key(|file| depth(file));
        let root = root.to_owned();
        Self { root, files }
    }

    /// The name of its top directory.
    pub fn name(&self) -> &str {
        let name = self.root.file_name().and_then(|it| it.to_str());
        name.unwrap_or_default()
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// The files outside tests, examples and the like.
    pub fn main_files(&self) -> impl Iterator<Item = &str> {
        let is_side = |dir: &str| SIDE_DIRS.split(' ').any(|it| it.eq_ignore_ascii_case(dir));
        self.files()
            .filter(move |file| !file.rsplit('/').skip(1).any(is_side))
    }

    pub fn has(&self, file: &str) -> bool {
        self.files().any(|it| it == file)
    }

    /// A file's text, which is empty if the file is absent or cannot be read.
    pub fn text(&self, file: &str) -> String {
        let bytes = untrusted::read(&self.root, file, MAX_TEXT_BYTES)
            .ok()
            .flatten();
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
    }

    /// A file as it is, or `None` if it is absent.
    pub fn bytes(&self, file: &str) -> files::Result<Option<Vec<u8>>> {
        untrusted::read(&self.root, file, MAX_BYTES)
    }

    /// The languages that the main files are written in.
    pub fn languages(&self) -> impl Iterator<Item = &'static str> {
        self.main_files().filter_map(language_of)
    }
}

pub fn language_of(file: &str) -> Option<&'static str> {
    match file.rsplit_once('.')?.1 {
        "c" => Some("c"),
        "cc" | "cpp" | "cxx" | "C" | "c++" => Some("cxx"),
        "f" | "F" | "for" | "f77" | "f90" | "F90" | "f95" | "F95" | "f03" | "F03" | "f08"
        | "F08" => Some("fortran"),
        _ => None,
    }
}

pub fn depth(file: &str) -> usize {
    file.matches('/').count()
}

pub fn base_name(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

/// `name` in `dir`, which may be empty, with `.` and `..` worked out.
pub fn join(dir: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in dir.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

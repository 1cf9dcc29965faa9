//! Finds skills: in `--skills-dir`, then in the workspace, then in the program itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use walkdir::WalkDir;

use super::definition::{Files, Origin};
use super::error::{Error, Result};
use super::{Skill, Workspace, manifest};
use crate::files::{self, At, written};

static BUILT_IN: Dir = include_dir!("$OUT_DIR/skills");
/// What `skill new` writes: a small skill that works.
static STARTER: Dir = include_dir!("$OUT_DIR/starter");
const LARGEST_SKILL: u64 = 16 << 20;
const MOST_ENTRIES: usize = 2000;
const STARTER_NAME: &str = "skill-name";

/// The skills' names and places. A broken skill is noticed when it is loaded, and harms no other.
pub struct Catalog(BTreeMap<String, Origin>);

impl Catalog {
    /// Lists the skills. Each of `dirs` holds skills, or is one.
    pub fn find(workspace: &Workspace, dirs: &[PathBuf]) -> Result<Self> {
        let mut found: BTreeMap<_, _> = (BUILT_IN.dirs())
            .map(|dir| (name_of(dir.path()), Origin::BuiltIn))
            .collect();
        let own = Some(workspace.skills()).filter(|dir| dir.is_dir());
        for dir in own.iter().chain(dirs.iter().rev()) {
            let dir = fs::canonicalize(dir).at("read", dir)?;
            let mut candidates = vec![dir.clone()];
            for entry in fs::read_dir(&dir).at("read", &dir)? {
                candidates.push(entry.at("read", &dir)?.path());
            }
            candidates.retain(|it| it.join("skill.yaml").exists() || it.join("SKILL.md").exists());
            for path in candidates {
                found.insert(name_of(&path), Origin::Dir(path));
            }
        }
        Ok(Self(found))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn load(&self, name: &str) -> Result<Skill> {
        tracing::debug!(name, origin = ?self.0.get(name), "loading a skill");
        match self.0.get(name) {
            Some(Origin::Dir(dir)) => Skill::read(dir),
            Some(Origin::BuiltIn) => {
                let files = BUILT_IN.get_dir(name).into_iter().flat_map(files::embedded);
                let own = files.map(|(path, bytes)| (path[name.len() + 1..].into(), bytes.into()));
                Skill::parse(name, &Origin::BuiltIn, own.collect())
            }
            None => {
                let known = self.names().collect::<Vec<_>>().join(", ");
                let hint =
                    format!("the skills are {known}; --skills-dir adds a directory of others");
                Err(Error::refused(
                    format!("there is no skill named {name:?}"),
                    hint,
                ))
            }
        }
    }
}

impl Skill {
    pub fn read(dir: &Path) -> Result<Self> {
        // `.` has a name too, and a link keeps the name that it was given.
        let dir = &match dir.file_name() {
            Some(_) => std::path::absolute(dir).at("read", dir)?,
            None => fs::canonicalize(dir).at("read", dir)?,
        };
        let is_wanted = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || name == "__pycache__")
        };
        let (mut files, mut size) = (Files::new(), 0);
        let entries = WalkDir::new(dir).follow_links(true).into_iter();
        for (count, entry) in entries.filter_entry(is_wanted).enumerate() {
            let entry = entry.at("read", dir)?;
            let path = entry.path();
            size += match entry.file_type() {
                kind if kind.is_dir() => 0,
                _ => fs::metadata(path).at("read", path)?.len(),
            };
            if size > LARGEST_SKILL || count > MOST_ENTRIES {
                let reason = format!(
                    "a skill may hold 16 MiB in {MOST_ENTRIES} files at most; name data in a path field"
                );
                return Err(Error::unusable(dir, reason));
            }
            if let (false, Ok(name)) = (entry.file_type().is_dir(), path.strip_prefix(dir)) {
                let bytes = written::bytes(path, LARGEST_SKILL)?;
                files.insert(name.to_string_lossy().into_owned(), bytes);
            }
        }
        Self::parse(&name_of(dir), &Origin::Dir(dir.clone()), files)
    }

    /// Writes a new skill into a directory of its name below `parent`.
    pub fn create(name: &str, parent: &Path) -> Result<Self> {
        if !manifest::is_name(name) {
            let hint = "use lower-case letters, digits, `-` and `_`, and begin with a letter";
            return Err(Error::refused(
                format!("{name:?} cannot be the name of a skill"),
                hint,
            ));
        }
        let dir = parent.join(name);
        if fs::symlink_metadata(&dir).is_ok() {
            let problem = format!("{} exists already", dir.display());
            return Err(Error::refused(
                problem,
                "remove it, or choose another place",
            ));
        }
        for (file, bytes) in files::embedded(&STARTER) {
            let text = String::from_utf8_lossy(bytes).replace(STARTER_NAME, name);
            files::write(&dir.join(file), text)?;
        }
        Self::read(&dir)
    }
}

fn name_of(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().display().to_string()
}

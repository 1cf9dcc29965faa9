//! `.spack-agent/`: where a session's files are, and the lock that gives it one controller.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, process};

use serde_json::Value;

use super::{Session, Step};
use crate::files::{self, At, HeldDir, RunDir};
use crate::repair::guard::{Edits, Snapshot};
use crate::repair::{Error, Result};
use crate::runner::Toolchain;
use crate::spack::WorkDir;
use crate::text;

const LOCK: &str = "session.lock";
const SESSION: &str = "session.json";
/// Keeps the logs, which are not redacted, out of a commit.
const IGNORE: &str = ".gitignore";
const PREVIOUS: &str = "previous";
/// Where the next `previous/` is gathered. After a crash, the next archive adds the rest to it.
const NEXT_PREVIOUS: &str = "previous.new";
/// Begins the name of each directory that keeps a session of another program, which is usually the
/// Python `spack-agent`. Nothing removes these.
const FOREIGN: &str = "python-session";
/// What a holder that has not signed the lock is called.
const UNKNOWN_HOLDER: &str = "another process";

/// A session's directory, which need not exist.
#[derive(Clone, Debug)]
pub struct Dir(RunDir);

impl Dir {
    pub fn new(path: &Path) -> Self {
        Self(RunDir::at(path, LOCK))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    fn child(&self, name: &str) -> Self {
        Self::new(&self.path().join(name))
    }

    /// Where the session before this one is kept.
    pub fn previous(&self) -> Self {
        self.child(PREVIOUS)
    }

    /// This directory, and those in it whose sessions a fresh run would replace.
    fn with_earlier(&self) -> [Self; 3] {
        [self.clone(), self.previous(), self.child(NEXT_PREVIOUS)]
    }

    /// The names of the directories that keep sessions which this program did not write.
    pub fn foreign_sessions(&self) -> Vec<String> {
        let mut names = self.names().unwrap_or_default();
        names.retain(|name| keeps_a_foreign_session(name));
        names.sort();
        names.iter().map(|it| it.display().to_string()).collect()
    }

    pub fn session_file(&self) -> PathBuf {
        self.path().join(SESSION)
    }

    /// `step_NN` and an ending, such as `.log`.
    pub fn step_file(&self, step: Step, ending: &str) -> PathBuf {
        self.path().join(format!("step_{step}{ending}"))
    }

    /// The script that a step handed in. `None` if it has none, or the user has deleted it.
    pub fn script(&self, step: Step) -> files::Result<Option<Vec<u8>>> {
        let file = self.step_file(step, ".sh");
        files::if_exists(fs::read(&file)).at("read", &file)
    }

    /// Where the guard keeps a record: the `baseline`, the `fence` or a [snapshot](Self::snapshot).
    pub fn guard(&self, name: &str) -> PathBuf {
        self.path().join("guard").join(name)
    }

    /// The guard's copy of the recipes: at the session's `start`, after its `draft`, once
    /// `updated`, or `before` the last plan. `plan` is `before`, until the guard has ruled.
    pub fn snapshot(&self, name: &str) -> files::Result<Option<Snapshot>> {
        Snapshot::open(&self.guard(name))
    }

    /// Each plan's edits, in a session that keeps them apart from the user's.
    pub fn edits(&self) -> Edits {
        Edits::at(self.guard("edits"))
    }

    /// The recipe as an update would write it, once its dependencies have been updated.
    pub fn proposal(&self) -> PathBuf {
        self.path().join("proposed_package.py")
    }

    /// What the agent remembers from one plan to the next.
    pub fn agent_memory(&self) -> PathBuf {
        self.path().join("agent")
    }

    /// Where a step is verified. Name the `toolchain` only if the session has several.
    pub fn work(&self, step: Step, toolchain: Option<Toolchain>) -> WorkDir {
        let name = toolchain.map_or(step.to_string(), |toolchain| format!("{step}/{toolchain}"));
        WorkDir::new(&self.path().join("work"), &name)
    }

    /// `None` if there is no session. One that another program wrote is an error.
    pub fn load(&self) -> Result<Option<Session>> {
        let path = self.session_file();
        match files::load::<Session>(&path) {
            Ok(Some(session)) if !session.is_consistent() => {
                Err(Error::damaged(path, "its attempts and goals do not agree"))
            }
            Err(files::Error::Damaged { .. }) if self.has_a_foreign_session()? => {
                Err(Error::ForeignSession(self.path().to_owned()))
            }
            Err(error @ files::Error::Damaged { .. }) => Err(Error::DamagedSession(error)),
            loaded => Ok(loaded?),
        }
    }

    /// Who holds the lock, if anyone does. Creates nothing.
    pub fn holder(&self) -> Option<String> {
        let signature = self.0.is_held().then(|| self.0.signature())?;
        Some(text::plain(signature.as_deref().unwrap_or(UNKNOWN_HOLDER)))
    }

    /// Takes the lock in the name of `command`, unless a newer version has a session here.
    pub fn hold(&self, command: &str) -> Result<Held> {
        let mut lock = self.0.hold()?.ok_or_else(|| Error::Busy {
            dir: self.path().to_owned(),
            holder: self.holder().unwrap_or(UNKNOWN_HOLDER.into()),
        })?;
        for dir in self.with_earlier() {
            files::refuse_newer::<Session>(&dir.session_file())?;
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        let (pid, host) = (process::id(), host.display());
        lock.sign(&format!(
            "`spack-agent {command}` (process {pid} on {host})"
        ))?;
        Ok(Held {
            dir: self.clone(),
            _lock: lock,
        })
    }

    /// Takes the lock and loads the session. If there is none, it fails and creates nothing.
    pub fn hold_session(&self, command: &str) -> Result<(Held, Session)> {
        let absent = || Error::NoSession(self.path().to_owned());
        if !self.session_file().exists() {
            return Err(absent());
        }
        let held = self.hold(command)?;
        Ok((held, self.load()?.ok_or_else(absent)?))
    }

    fn has_a_foreign_session(&self) -> files::Result<bool> {
        let file = self.session_file();
        let bytes = files::if_exists(fs::read(&file)).at("read", &file)?;
        Ok(bytes.is_some_and(|bytes| !is_ours(&bytes)))
    }

    fn names(&self) -> files::Result<Vec<OsString>> {
        let entries = fs::read_dir(self.path()).at("list", self.path())?;
        let names = entries.map(|entry| Ok(entry.at("list", self.path())?.file_name()));
        names.collect()
    }

    /// The names of what belongs to the session that is here now.
    fn session_names(&self) -> files::Result<Vec<OsString>> {
        let mut names = self.names()?;
        let others = [LOCK, IGNORE, PREVIOUS, NEXT_PREVIOUS].map(OsStr::new);
        names.retain(|name| !others.contains(&&**name) && !keeps_a_foreign_session(name));
        Ok(names)
    }

    fn move_all(&self, names: &[OsString], into: &Self) -> files::Result<()> {
        files::create_dir(into.path())?;
        for name in names {
            let (from, to) = (self.path().join(name), into.path().join(name));
            files::remove(&to)?;
            fs::rename(&from, to).at("move", from)?;
        }
        Ok(())
    }
}

/// Whether this program wrote a `session.json`: it has our keys, or it is broken and starts as ours
/// do, with `schema_version` and `state`.
fn is_ours(bytes: &[u8]) -> bool {
    match serde_json::from_slice::<Value>(bytes) {
        Ok(json) => json["schema_version"].is_u64() && json["goals"].is_array(),
        Err(_) => text::built_in(r#"^\{\s*"schema_version": *\d+,\s*"sta"#)
            .is_match(&String::from_utf8_lossy(bytes)),
    }
}

fn keeps_a_foreign_session(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(FOREIGN.as_bytes())
}

/// A session's directory that this process alone may write to.
pub struct Held {
    dir: Dir,
    _lock: HeldDir,
}

impl std::ops::Deref for Held {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        &self.dir
    }
}

impl Held {
    pub fn save(&self, session: &Session) -> files::Result<()> {
        let ignore = self.path().join(IGNORE);
        if !ignore.exists() {
            files::write(&ignore, "*\n")?;
        }
        files::save(&self.session_file(), session)
    }

    /// Moves the last session's files to `previous/`, in place of the ones before. Another
    /// program's sessions go to directories of their own, which are returned.
    pub fn archive(&self) -> files::Result<Vec<Dir>> {
        let kept = self.keep_foreign_sessions()?;
        let (next, mut names) = (self.child(NEXT_PREVIOUS), self.session_names()?);
        if names.is_empty() && !next.path().exists() {
            return Ok(kept);
        }
        // The session goes first: without it, the others are only leftovers.
        names.sort_by_key(|name| name != SESSION);
        self.move_all(&names, &next)?;
        files::remove(self.previous().path())?;
        fs::rename(next.path(), self.previous().path()).at("move", next.path())?;
        Ok(kept)
    }

    /// Removes everything but the sessions that this program did not write.
    pub fn empty(self) -> files::Result<()> {
        self.keep_foreign_sessions()?;
        let mut names = self.names()?;
        names.retain(|name| !keeps_a_foreign_session(name));
        names.sort_by_key(|name| (name == LOCK, name != SESSION));
        let mut paths = names.iter().map(|name| self.path().join(name));
        paths.try_for_each(|path| files::remove(&path))
    }

    /// Moves each session that this program did not write out of the way, and says where to.
    fn keep_foreign_sessions(&self) -> files::Result<Vec<Dir>> {
        let mut kept = Vec::new();
        for from in self.with_earlier() {
            if !from.has_a_foreign_session()? {
                continue;
            }
            let (mut to, mut number) = (self.child(FOREIGN), 1);
            while to.session_file().exists() {
                number += 1;
                to = self.child(&format!("{FOREIGN}-{number}"));
            }
            // The session goes last, so that after a crash the rest follows into the same place.
            let mut names = from.session_names()?;
            names.sort_by_key(|name| name == SESSION);
            from.move_all(&names, &to)?;
            kept.push(to);
        }
        Ok(kept)
    }
}

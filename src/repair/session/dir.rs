//! `.spack-agent/`: where a session's files are, and the lock that gives it one controller.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, process, thread};

use super::{Imported, Session, Step, imported};
use crate::files::{self, At, Lock, LockMode};
use crate::repair::{Error, Result};
use crate::runner::Toolchain;
use crate::spack::WorkDir;

const LOCK: &str = "session.lock";
const SESSION: &str = "session.json";
/// Keeps the logs, which are not redacted, out of a commit.
const IGNORE: &str = ".gitignore";
const PREVIOUS: &str = "previous";
/// A crash half-way through an archive leaves this directory, and the next one adds the rest to it.
const STAGING: &str = "previous.new";
/// Begins the names of the directories that keep the Python tool's sessions. Nothing removes them.
const IMPORTED: &str = "python-session";

#[derive(Clone, Debug)]
pub struct Dir(PathBuf);

impl Dir {
    pub fn new(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where the session before this one is kept.
    pub fn previous(&self) -> Self {
        Self(self.0.join(PREVIOUS))
    }

    /// Where the Python tool's sessions are kept, once they have made room.
    pub fn imported(&self) -> impl Iterator<Item = (String, Self)> {
        let mut names = self.names().unwrap_or_default();
        names.retain(|name| is_imported(name));
        names.sort();
        let open = |name: OsString| (name.display().to_string(), Self(self.0.join(name)));
        names.into_iter().map(open)
    }

    pub fn session_file(&self) -> PathBuf {
        self.0.join(SESSION)
    }

    /// `step_NN` and an ending, such as `.log`.
    pub fn step_file(&self, step: Step, ending: &str) -> PathBuf {
        self.0.join(format!("step_{step}{ending}"))
    }

    pub fn guard(&self, name: &str) -> PathBuf {
        self.0.join("guard").join(name)
    }

    /// What the agent remembers from one plan to the next.
    pub fn agent_memory(&self) -> PathBuf {
        self.0.join("agent")
    }

    /// With a `toolchain`, the directory of one of several.
    pub fn work(&self, step: Step, toolchain: Option<Toolchain>) -> WorkDir {
        let name = toolchain.map_or(step.to_string(), |toolchain| format!("{step}/{toolchain}"));
        WorkDir::new(&self.0.join("work"), &name)
    }

    pub fn load(&self) -> Result<Option<Session>> {
        let path = self.session_file();
        match files::load::<Session>(&path) {
            Ok(Some(session)) if !session.is_consistent() => {
                let reason = "its attempts and goals do not agree".into();
                Err(Error::DamagedSession(files::Error::Damaged {
                    path,
                    reason,
                }))
            }
            Err(error @ files::Error::Damaged { .. }) => Err(match Imported::read(self)? {
                Some(_) => Error::ImportedSession(self.0.clone()),
                None => Error::DamagedSession(error),
            }),
            loaded => Ok(loaded?),
        }
    }

    /// Who holds the lock, if anyone does. Creates nothing.
    pub fn holder(&self) -> Option<String> {
        let path = self.0.join(LOCK);
        let is_held = Lock::is_held(&path);
        let name = fs::read_to_string(&path).ok().filter(|it| !it.is_empty());
        is_held.then(|| name.map_or("another process".into(), |name| crate::text::plain(&name)))
    }

    /// Takes the lock in the name of `command`, unless a newer version has a session here.
    pub fn hold(&self, command: &str) -> Result<Held> {
        // `status` takes the lock for an instant, to see whether it is free.
        for _ in 0..10 {
            if let Some(mut lock) = Lock::try_take(&self.0.join(LOCK), LockMode::Exclusive)? {
                for dir in [&self.0, &self.0.join(PREVIOUS), &self.0.join(STAGING)] {
                    files::refuse_newer::<Session>(&dir.join(SESSION))?;
                }
                let host = nix::unistd::gethostname().unwrap_or_default();
                let (pid, host) = (process::id(), host.display());
                lock.sign(&format!(
                    "`spack-agent {command}` (process {pid} on {host})"
                ))?;
                return Ok(Held {
                    dir: self.clone(),
                    _lock: lock,
                });
            }
            thread::sleep(Duration::from_millis(20));
        }
        Err(Error::Busy {
            dir: self.0.clone(),
            holder: self.holder().unwrap_or_else(|| "another process".into()),
        })
    }

    fn names(&self) -> files::Result<Vec<OsString>> {
        let entries = fs::read_dir(self.path()).at("list", self.path())?;
        let names = entries.map(|entry| Ok(entry.at("list", self.path())?.file_name()));
        names.collect()
    }
}

fn is_imported(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(IMPORTED.as_bytes())
}

/// A directory that this process alone may write to.
pub struct Held {
    dir: Dir,
    _lock: Lock,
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

    /// Moves the last session's files to `previous/`, in place of the ones before. If it is the
    /// Python tool's, they go to a directory of their own, which is returned.
    pub fn archive(&self) -> files::Result<Option<PathBuf>> {
        let kept = self.keep_imported()?;
        let (staging, mut names) = (self.path().join(STAGING), self.session_names()?);
        if names.is_empty() && !staging.exists() {
            return Ok(kept);
        }
        // The session goes first: without it, the others are only leftovers.
        names.sort_by_key(|name| name != SESSION);
        self.move_all(&names, &staging)?;
        let previous = self.path().join(PREVIOUS);
        files::remove(&previous)?;
        fs::rename(&staging, &previous).at("move", staging)?;
        Ok(kept)
    }

    /// Leaves nothing but the Python tool's sessions.
    pub fn empty(self) -> files::Result<()> {
        self.keep_imported()?;
        let mut names = self.names()?;
        names.retain(|name| !is_imported(name));
        names.sort_by_key(|name| (name == LOCK, name != SESSION));
        let mut paths = names.iter().map(|name| self.path().join(name));
        paths.try_for_each(|path| files::remove(&path))
    }

    fn keep_imported(&self) -> files::Result<Option<PathBuf>> {
        let file = self.session_file();
        let bytes = files::if_exists(fs::read(&file)).at("read", &file)?;
        if !bytes.is_some_and(|bytes| imported::is_pythons(&bytes)) {
            return Ok(None);
        }
        let (mut dir, mut number) = (self.path().join(IMPORTED), 1);
        while dir.join(SESSION).exists() {
            number += 1;
            dir.set_file_name(format!("{IMPORTED}-{number}"));
        }
        // The session goes last, so that after a crash the rest follows into the same directory.
        let mut names = self.session_names()?;
        names.sort_by_key(|name| name == SESSION);
        self.move_all(&names, &dir)?;
        Ok(Some(dir))
    }

    /// What belongs to the session that is here now.
    fn session_names(&self) -> files::Result<Vec<OsString>> {
        let mut names = self.names()?;
        let is_other = |name: &OsStr| {
            [LOCK, IGNORE, PREVIOUS, STAGING]
                .iter()
                .any(|it| name == *it)
        };
        names.retain(|name| !is_other(name) && !is_imported(name));
        Ok(names)
    }

    fn move_all(&self, names: &[OsString], into: &Path) -> files::Result<()> {
        files::create_dir(into)?;
        for name in names {
            let (from, to) = (self.path().join(name), into.join(name));
            files::remove(&to)?;
            fs::rename(&from, to).at("move", from)?;
        }
        Ok(())
    }
}

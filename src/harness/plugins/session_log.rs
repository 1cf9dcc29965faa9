//! The session log: every event of every session, in an append-only SQLite file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::{Deserialize, Serialize};

use super::PRIVATE;
use crate::files::{self, At, Lock, LockMode};
use crate::harness::capability::Host;
use crate::harness::event::{Event, Record, SCHEMA_VERSION};
use crate::harness::kernel::{Capability, locked};
use crate::harness::tool::AgentId;
use crate::harness::{Error, Offer, Result, Settings, View};

pub const NAME: &str = "session-log";
/// Marks the file as ours: `SPAG`.
const APPLICATION: u32 = 0x5350_4147;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize)]
struct Place {
    path: Option<PathBuf>,
}

impl Settings for Place {}

pub struct SessionLog {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Capability for SessionLog {
    const NAME: &'static str = "session log";
}

pub fn offer() -> Offer {
    Offer::new(NAME, |place: Place, scope| {
        let usual = scope.get::<Host>()?.dir.join(SessionLog::FILE);
        let log = Arc::new(SessionLog::open(&place.path.unwrap_or(usual))?);
        scope.provide(Arc::clone(&log))?;
        scope.on(move |record: &Record| Ok(log.append(record)?));
        Ok(())
    })
    .inject::<Host>()
    .provides::<SessionLog>()
}

/// The lock on a session. While it lives, no other process adds to that session.
pub struct Claim {
    path: PathBuf,
    _lock: Lock,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub id: String,
    pub last_time: String,
    pub turns: u32,
    pub first_message: String,
}

impl SessionLog {
    pub const FILE: &str = "session.sqlite";

    /// Opens the log, and creates it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).at("find", path)?;
        let dir = path.parent().unwrap_or(&path);
        files::create_dir(dir)?;
        // Closing a file drops the process's locks on it, so one that is there is left to SQLite.
        if !path.exists() {
            File::options()
                .append(true)
                .create(true)
                .mode(PRIVATE)
                .open(&path)
                .at("write", &path)?;
        }
        let failed = |error| unusable(&path, &error);
        let mut connection = Connection::open(&path).map_err(failed)?;
        match prepare(&mut connection).map_err(failed)? {
            (APPLICATION, SCHEMA_VERSION) => {}
            (APPLICATION, found) if found > SCHEMA_VERSION => {
                let (found, known) = (found.into(), SCHEMA_VERSION.into());
                return Err(files::Error::Newer { path, found, known }.into());
            }
            _ => return Err(unusable(&path, &"it is some other database")),
        }
        // The write-ahead log needs memory that all writers share, which two hosts cannot have.
        // Where it cannot be had just now, the ordinary journal is as safe, only slower.
        if is_local(dir) {
            let _ =
                connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
        }
        let connection = Mutex::new(connection);
        Ok(Self { path, connection })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&locked(&self.connection)).map_err(|error| unusable(&self.path, &error))
    }

    fn append(&self, record: &Record) -> Result<()> {
        const INSERT: &str = "INSERT INTO events (session, sequence, time, agent, type, record) \
                              VALUES (?, ?, ?, ?, ?, ?)";
        let json = serde_json::json!(record);
        let text = |key: &str| json[key].as_str();
        let (time, agent, kind) = (text("time"), text("agent"), text("type"));
        let row = (
            &record.session,
            record.sequence,
            time,
            agent,
            kind,
            json.to_string(),
        );
        self.with(|connection| connection.execute(INSERT, row).map(drop))
    }

    /// The session with this id, or else the one that was last added to.
    pub fn find(&self, id: Option<&str>) -> Result<String> {
        const LAST: &str =
            "SELECT session FROM events WHERE ?1 IS NULL OR session = ?1 ORDER BY id DESC LIMIT 1";
        let found = self.with(|it| it.query_row(LAST, [id], |row| row.get(0)).optional())?;
        found.ok_or_else(|| {
            let which = id.map(|id| format!(" {id}")).unwrap_or_default();
            let hint = "`pkg-assistant sessions` lists those of a workspace";
            Error::new(
                format!("{} holds no session{which}", self.path.display()),
                Some(hint.into()),
            )
        })
    }

    /// Every session. The one that was last added to comes last.
    pub fn sessions(&self) -> Result<Vec<Summary>> {
        const ALL: &str = "\
            SELECT session, last, turns, record ->> 'text' FROM events JOIN (
                SELECT min(id) AS first_id, max(id) AS last_id, max(time) AS last, count(*) AS turns
                FROM events WHERE type = 'turn/start' AND agent = 'main' GROUP BY session
            ) ON id = first_id ORDER BY last_id";
        self.with(|connection| {
            let mut statement = connection.prepare(ALL)?;
            let rows = statement.query_map([], |row| {
                Ok(Summary {
                    id: row.get(0)?,
                    last_time: row.get(1)?,
                    turns: row.get(2)?,
                    first_message: row.get(3)?,
                })
            })?;
            rows.collect()
        })
    }

    pub fn messages(&self, count: u16) -> Result<Vec<String>> {
        const LAST: &str = "\
            SELECT record ->> 'text' FROM (
                SELECT id, record FROM events WHERE type = 'turn/start' AND agent = 'main'
                ORDER BY id DESC LIMIT ?
            ) ORDER BY id";
        self.with(|it| {
            it.prepare(LAST)?
                .query_map([count], |row| row.get(0))?
                .collect()
        })
    }

    /// Visits a session's records in order. The visitor must not log.
    pub fn replay(&self, session: &str, mut visit: impl FnMut(Record)) -> Result<()> {
        const EVENTS: &str = "SELECT record FROM events WHERE session = ? ORDER BY sequence";
        let connection = locked(&self.connection);
        let failed = |error| unusable(&self.path, &error);
        let mut statement = connection.prepare(EVENTS).map_err(failed)?;
        let rows = statement.query_map([session], |row| row.get::<_, String>(0));
        for row in rows.map_err(failed)? {
            let record = serde_json::from_str(&row.map_err(failed)?);
            let mut record: Record = record.map_err(|error| unusable(&self.path, &error))?;
            // A secret may have become known since, and the record is about to be shown or sent.
            record.event.redact(&record.agent);
            visit(record);
        }
        Ok(())
    }

    /// What the model saw in the session's request of this number. The first is 1.
    pub fn request(&self, session: &str, number: usize) -> Result<(AgentId, View)> {
        let mut views: HashMap<AgentId, View> = HashMap::new();
        let (mut seen, mut found) = (0, None);
        self.replay(session, |Record { agent, event, .. }| {
            let view = views.entry(agent.clone()).or_default();
            view.apply(&event);
            if let Event::Request { .. } = event {
                seen += 1;
                if seen == number {
                    found = Some((agent, view.clone()));
                }
            }
        })?;
        let hint = format!("it has {seen}, which count from 1");
        found.ok_or_else(|| Error::new(format!("{session} has no request {number}"), Some(hint)))
    }

    pub fn claim(&self, session: &str) -> Result<Claim> {
        let path = self.path.with_file_name(format!(".session-{session}.lock"));
        let lock = Lock::try_take(&path, LockMode::Exclusive)?.ok_or_else(|| {
            let hint = Some("end that one, or start a new session".into());
            Error::new(
                format!("the session {session} is open in another process"),
                hint,
            )
        })?;
        Ok(Claim { path, _lock: lock })
    }
}

/// Sets up an empty file. Returns whose file it is, and its version.
fn prepare(connection: &mut Connection) -> rusqlite::Result<(u32, u32)> {
    connection.busy_timeout(PATIENCE)?;
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let number = |sql| {
        setup
            .query_row(sql, [], |row| row.get::<_, i32>(0))
            .map(i32::cast_unsigned)
    };
    if number("SELECT count(*) FROM sqlite_schema")? == 0 {
        setup.execute_batch(include_str!("session_log.sql"))?;
        setup.pragma_update(None, "application_id", APPLICATION)?;
        setup.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    let found = (
        number("PRAGMA application_id")?,
        number("PRAGMA user_version")?,
    );
    setup.commit()?;
    Ok(found)
}

fn is_local(dir: &Path) -> bool {
    use nix::sys::statfs as fs;
    let local = [
        fs::EXT4_SUPER_MAGIC,
        fs::BTRFS_SUPER_MAGIC,
        fs::TMPFS_MAGIC,
        fs::OVERLAYFS_SUPER_MAGIC,
        fs::FsType(0x5846_5342), // XFS
        fs::FsType(0x2fc1_2fc1), // ZFS
    ];
    fs::statfs(dir).is_ok_and(|found| local.contains(&found.filesystem_type()))
}

fn unusable(path: &Path, reason: &dyn std::fmt::Display) -> Error {
    let hint = "move it aside, or name another file with --session-log";
    Error::new(
        format!("cannot use the session log {}: {reason}", path.display()),
        Some(hint.into()),
    )
}

//! The sessions of one `update` or `create`, and whether their edits stay in the user's checkout.
//!
//! They are kept in the cache, so that the checkout gains nothing but the edits. A record that is
//! under way, and that no process holds, is that of a command which was killed.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::report::top_of;
use crate::config::{Config, project};
use crate::context::Context;
use crate::files::{self, At, Cache, Digest, HeldDir, Lock, LockMode, RunDir, Versioned, paths};
use crate::repair::session::Dir;
use crate::repair::{Error, Result, release};
use crate::spack::recipe::{self, Recipe};
use crate::text;

const RECORD: &str = "update.json";
const LOCK: &str = "update.lock";
const DIFF: &str = "update.diff";
/// How many ended updates keep their logs, sources and stages.
const WITH_LOGS: usize = 10;
/// How long the others keep their sessions and diffs.
const LIFETIME: Duration = Duration::from_hours(90 * 24);

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The directory in which the command was given.
    given_in: PathBuf,
    pub state: State,
    /// One for each session: the named package's, and then those of its dependencies.
    sessions: Vec<Config>,
    /// The digest of the request that may go on with these sessions after a kill.
    #[serde(default)]
    request: Option<Digest>,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Underway,
    Kept,
    PutBack,
}

impl Record {
    /// Holds a directory for each update.
    pub fn root(cache: &Cache) -> PathBuf {
        paths::resolve_or_keep(&cache.join("updates"))
    }

    /// Every record, or why it cannot be read, with its directory, newest first.
    fn stored(cache: &Cache) -> impl Iterator<Item = (PathBuf, files::Result<Self>)> {
        let entries = fs::read_dir(Self::root(cache))
            .into_iter()
            .flatten()
            .flatten();
        let mut dirs: Vec<_> = entries.map(|it| it.path()).collect();
        dirs.sort_by(|a, b| b.cmp(a));
        (dirs.into_iter()).filter_map(|dir| Some((dir.clone(), Self::load(&dir).transpose()?)))
    }

    /// Those that can be read.
    fn all(cache: &Cache) -> impl Iterator<Item = (PathBuf, Self)> {
        Self::stored(cache).filter_map(|(dir, record)| Some((dir, record.ok()?)))
    }

    /// The records that cannot be read, with their directories: all, or those `since` a session's.
    pub fn unreadable(cache: &Cache, since: Option<&Config>) -> Vec<(PathBuf, files::Error)> {
        let is_its = |record: &Self| {
            let mut dirs = record.sessions.iter().map(|it| &it.state_dir);
            since.is_some_and(|since| dirs.any(|dir| *dir == since.state_dir))
        };
        let later = Self::stored(cache).take_while(|(_, it)| !it.as_ref().is_ok_and(is_its));
        (later.filter_map(|(dir, record)| Some((dir, record.err()?)))).collect()
    }

    fn load(dir: &Path) -> files::Result<Option<Self>> {
        files::load(&dir.join(RECORD))
    }

    /// The directories of the sessions that still have their logs, newest first.
    pub fn recent(cache: &Cache) -> Vec<(State, PathBuf)> {
        let dirs = |it: Self| (it.sessions.into_iter()).map(move |own| (it.state, own.state_dir));
        let records = Self::all(cache).take(WITH_LOGS);
        records.flat_map(|(_, record)| dirs(record)).collect()
    }

    /// The sessions of the updates that were made in the checkout around `dir`, or were asked for in
    /// `dir`, newest first. With no `package`, those of dependencies are left out.
    pub fn sessions(cache: &Cache, dir: &Path, package: Option<&str>) -> Vec<(State, Config)> {
        let (dir, mut found) = (paths::resolve_or_keep(dir), Vec::new());
        for (_, mut record) in Self::all(cache) {
            match package {
                Some(name) => record.sessions.retain(|it| it.goal.spec.name() == name),
                None => record.sessions.truncate(1),
            }
            let is_here =
                |it: &Config| record.given_in == dir || dir.starts_with(&it.workspace.packages);
            let sessions = record.sessions.into_iter().rev().filter(is_here);
            found.extend(sessions.map(|it| (record.state, it)));
        }
        found
    }

    /// The sessions of the last command whose edits were kept, and whose first session `is_meant`.
    pub fn last_kept(cache: &Cache, is_meant: impl Fn(&Config) -> bool) -> Vec<Config> {
        let mut kept = Self::all(cache).filter(|(_, it)| it.state == State::Kept);
        let last = kept.find(|(_, it)| it.sessions.first().is_some_and(&is_meant));
        last.map_or(Vec::new(), |(_, it)| it.sessions)
    }
}

/// An update that this process is making.
pub struct Underway {
    dir: HeldDir,
    record: Record,
    /// One for each recipe, since two updates of it would take each other's edits for the user's.
    locks: Vec<(PathBuf, Lock)>,
}

impl Underway {
    pub fn begin(cache: &Cache) -> Result<Self> {
        prune(cache);
        let (now, id) = (Timestamp::now(), uuid::Uuid::new_v4().to_string());
        let name = format!("{}-{}", now.strftime("%Y%m%d-%H%M%S%3f"), &id[..4]);
        let path = Record::root(cache).join(name);
        let dir = RunDir::at(&path, LOCK).hold()?;
        Ok(Self {
            dir: dir.ok_or_else(|| Error::BeingUpdated(path.display().to_string()))?,
            record: Record {
                given_in: paths::resolve_or_keep(Path::new(".")),
                state: State::Underway,
                sessions: Vec::new(),
                request: None,
            },
            locks: Vec::new(),
        })
    }

    /// Those of the `records` that are updates in `checkout` whose commands were killed.
    fn abandoned(
        records: impl Iterator<Item = (PathBuf, Record)>,
        checkout: &Path,
    ) -> Result<Vec<Self>> {
        let is_abandoned = |it: &Record| {
            let first = it.sessions.first();
            it.state == State::Underway && first.is_some_and(|it| it.workspace.packages == checkout)
        };
        let mut found = Vec::new();
        for (path, _) in records.filter(|(_, record)| is_abandoned(record)) {
            // It may have ended between the reading and the lock.
            if let Some(dir) = RunDir::at(&path, LOCK).hold()?
                && let Some(record) = Record::load(&path)?.filter(is_abandoned)
            {
                let locks = Vec::new();
                found.push(Self { dir, record, locks });
            }
        }
        Ok(found)
    }

    /// The killed update that `request` began in `checkout`, with its recipes' locks. There is none
    /// if somebody has added or removed one of its versions since.
    pub fn take_over(cache: &Cache, checkout: &Path, request: Digest) -> Result<Option<Self>> {
        let can_go_on =
            |it: &Self| it.record.request == Some(request) && it.sessions().iter().all(is_as_left);
        let Some(mut update) = Self::abandoned(Record::all(cache), checkout)?
            .into_iter()
            .find(can_go_on)
        else {
            return Ok(None);
        };
        for config in update.record.sessions.clone() {
            update.lock(cache, config.goal.spec.name(), &config.workspace.recipe)?;
        }
        Ok(Some(update))
    }

    /// Lets the same request take this update over, if it is killed from now on.
    pub fn allow_takeover(&mut self, request: Digest) {
        self.record.request = Some(request);
    }

    pub fn sessions(&self) -> &[Config] {
        &self.record.sessions
    }

    /// A directory for the next session, which is of `package`.
    pub fn state_dir(&self, package: &str) -> PathBuf {
        let number = self.record.sessions.len() + 1;
        self.dir.path().join(format!("{number:02}-{package}"))
    }

    /// Keeps other updates from a recipe, until this one has ended.
    pub fn lock(&mut self, cache: &Cache, package: &str, recipe: &Path) -> Result<()> {
        if self.locks.iter().all(|(locked, _)| locked != recipe) {
            let name = Digest::of([recipe.as_os_str().as_bytes()]).short();
            let lock =
                Lock::try_take(&cache.join("locks/updates").join(name), LockMode::Exclusive)?;
            let lock = lock.ok_or_else(|| Error::BeingUpdated(package.to_owned()))?;
            self.locks.push((recipe.to_owned(), lock));
        }
        Ok(())
    }

    /// Lists a session, before it edits anything.
    pub fn add(&mut self, config: &Config) -> Result<()> {
        let sessions = &mut self.record.sessions;
        let listed = sessions
            .iter_mut()
            .find(|it| it.state_dir == config.state_dir);
        match listed {
            Some(listed) => listed.clone_from(config),
            None => sessions.push(config.clone()),
        }
        self.save(State::Underway)
    }

    /// Leaves the edits in the checkout.
    pub fn keep(mut self) -> Result<()> {
        self.save(State::Kept)
    }

    /// Takes the edits out of the checkout, and gives the diff that makes them again, followed by
    /// `unmade`, with the file that keeps it. `None` if that is empty.
    pub async fn put_back(mut self, unmade: &str, context: &Context) -> Result<Option<KeptDiff>> {
        if self.record.request.take().is_some() {
            self.save(State::Underway)?;
        }
        let (mut patches, mut top) = (Vec::new(), PathBuf::new());
        // A session that was only taken up again belongs to an earlier update.
        let is_own = |it: &&Config| it.state_dir.starts_with(self.dir.path());
        for config in self.record.sessions.iter().filter(is_own).rev() {
            remove_jobs(config, context).await;
            top = top_of(config);
            // Another session may be of the same recipe, so a second go would find another diff.
            let file = config.state_dir.join("taken_back.diff");
            if !file.exists() && config.workspace.recipe.exists() {
                files::write(
                    &file,
                    Dir::new(&config.state_dir).edits().take_back_all(&top)?,
                )?;
            }
            patches.extend(files::if_exists(fs::read(&file)).at("read", &file)?);
        }
        patches.reverse();
        patches.push(unmade.into());
        let (diff, file) = (patches.concat(), self.dir.path().join(DIFF));
        if !diff.is_empty() {
            files::write(&file, &diff)?;
        }
        self.save(State::PutBack)?;
        Ok((!diff.is_empty()).then(|| KeptDiff {
            text: String::from_utf8_lossy(&diff).into_owned(),
            file,
            top,
        }))
    }

    fn save(&mut self, state: State) -> Result<()> {
        self.record.state = state;
        Ok(files::save(&self.dir.path().join(RECORD), &self.record)?)
    }
}

/// The edits that were taken out of a checkout.
pub struct KeptDiff {
    pub text: String,
    pub file: PathBuf,
    top: PathBuf,
}

impl KeptDiff {
    /// The command that makes them again.
    pub fn command(&self) -> String {
        let [top, file] = [&self.top, &self.file].map(|it| it.display().to_string());
        text::shell_line(["git", "-C", &top, "apply", &file])
    }
}

/// Whether the recipe has the goal's version just if the session has added it.
fn is_as_left(config: &Config) -> bool {
    let Ok(session) = Dir::new(&config.state_dir).load() else {
        return false;
    };
    let mut attempts = session.iter().flat_map(|it| &it.attempts);
    let recipe = Recipe::parse(&recipe::text_of(&config.workspace.recipe).unwrap_or_default());
    let has_version = release::unwritten(&config.goal.spec, &recipe).is_none();
    has_version == attempts.any(|it| it.plan.is_some() && it.stands())
}

/// Ends the jobs of a session that did not end by itself, since an agent may still be editing.
async fn remove_jobs(config: &Config, context: &Context) {
    let session = Dir::new(&config.state_dir).load().ok().flatten();
    if session.is_none_or(|it| it.attempts.last().is_some_and(|it| it.recipes.is_some())) {
        return;
    }
    // This is also what follows Ctrl+C.
    let context = Context {
        cancel: CancellationToken::new(),
        ..context.clone()
    };
    let removed = async {
        let backend = config.runner.backend;
        let runner = project::start_bare_runner(backend, &config.state_dir, &context).await?;
        Ok::<_, Error>(runner.remove_own().await?)
    };
    if let Err(error) = removed.await {
        context.progress.warn(error.to_string());
    }
}

/// Puts back the recipes of `checkout` that a killed update has left edited.
pub async fn put_back_abandoned(checkout: &Path, context: &Context) -> Result<()> {
    let warn = |dir: &Path, error: &files::Error| {
        context.progress.warn(format!(
            "{}; if that update was killed, look for its edits with `git status`, and then move {} \
             away",
            text::sentence(error),
            dir.display()
        ));
    };
    let records = Record::stored(&context.cache).filter_map(|(dir, record)| {
        let record = record.inspect_err(|error| warn(&dir, error)).ok()?;
        Some((dir, record))
    });
    for update in Underway::abandoned(records, checkout)? {
        let goal = &update.sessions()[0].goal;
        let is_draft = goal.url.is_some() || goal.build_local_source;
        let what = if is_draft { "draft of" } else { "update to" };
        let spec = goal.spec.clone();
        if let Some(diff) = update.put_back("", context).await? {
            context.progress.warn(format!(
                "the {what} {spec} was killed, so its edits are taken back; `{}` makes them again",
                diff.command()
            ));
        }
    }
    Ok(())
}

/// Removes what old updates take up. One that has yet to be put back is left whole.
fn prune(cache: &Cache) {
    for dir in RunDir::ended_in(&Record::root(cache), LOCK)
        .iter()
        .skip(WITH_LOGS)
    {
        let record = match Record::load(dir) {
            Ok(Some(record)) if record.state == State::Underway => continue,
            Ok(record) => record,
            Err(_) => continue,
        };
        let saved = fs::metadata(dir.join(RECORD)).and_then(|it| it.modified());
        let is_young = saved.is_ok_and(|it| it.elapsed().unwrap_or_default() < LIFETIME);
        // Another process may be removing it too, and the next update tries again.
        let Some(record) = record.filter(|_| is_young) else {
            let _ = files::remove(dir);
            continue;
        };
        for config in &record.sessions {
            let _ = remove_all_but_graphs(&config.state_dir.join("work"));
        }
    }
}

/// Empties a session's `work`, but for the graphs with which a later verification compares.
fn remove_all_but_graphs(work: &Path) -> files::Result<()> {
    let entries = fs::read_dir(work).at("list", work)?.flatten();
    let mut others = entries.filter(|it| it.file_name() != "previous");
    others.try_for_each(|it| files::remove(&it.path()))
}

#[test]
fn the_samples_open_whole() {
    use crate::files::samples::assert_opens_whole;
    use crate::repair::guard::Baseline;
    use crate::repair::session::Session;

    assert_opens_whole::<Record>("update/update.json");
    assert_opens_whole::<Record>("create/update.json");
    assert_opens_whole::<Session>("update/session.json");
    assert_opens_whole::<Baseline>("update/baseline.json");
}

//! The build cache through which a cluster's nodes, each with its own store, share what they build.
//!
//! Spack's binary caches know a package by its DAG hash, which ignores much of what it is built
//! from. Here a prefix is filed under the ledger's digest of its inputs, together with the digest of
//! its files, so one that is taken is worth as much as one in the node's own store. Every store has
//! the same path in its jobs, and so nothing is relocated.
//!
//! ```text
//! KEY.json           the entry, written last
//! KEY-PREFIX.tar     its files
//! KEY.lock           held by the task that is building it, which touches it meanwhile
//! KEY.failed         its build has failed, so nobody waits for it
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::ledger::{self, Ledger, MANIFEST};
use super::packed_prefix::{pack, unpack};
use crate::files::{self, Cache, Digest, Lock, LockMode, Versioned, tree};
use crate::runner::slurm;
use crate::spack::concretize::graph::Node;
use crate::spack::{Builder, DagHash, Error, Result, background};
use crate::text;

const NAME: &str = "the cluster's build cache";
const PAUSE: Duration = Duration::from_secs(1);
/// How long a lock may go untouched before its holder counts as dead. NFS can keep a lost node's.
const SILENCE: Duration = Duration::from_mins(5);
/// How long an entry that nobody uses is kept.
const KEPT: Duration = Duration::from_hours(30 * 24);
/// How often a prefix is packed before that is given up. A later build may be adding bytecode to it.
const TRIES: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Entry {
    prefix: Digest,
    /// The cluster's node that had it.
    host: String,
    is_from_binary_cache: bool,
}

impl Versioned for Entry {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

/// A node, and the path of its files without their extensions.
type Filed<'a> = (&'a Node, PathBuf);

/// One build's dealings with the cache. Those of a build that has no part in it do nothing.
pub struct ClusterCache<'a> {
    builder: &'a Builder,
    ledger: &'a Ledger<'a>,
    /// The nodes that are shared, dependencies first.
    nodes: Vec<Filed<'a>>,
    /// The locks of the nodes that others are waiting for.
    claims: BTreeMap<&'a DagHash, Lock>,
    /// The stale nodes whose prefixes have come from the cache.
    pub taken: Vec<&'a Node>,
}

impl<'a> ClusterCache<'a> {
    pub fn of(builder: &'a Builder, ledger: &'a Ledger<'a>) -> Self {
        let (layout, runner) = (&builder.layout, &builder.runner);
        // A proof builds all that it needs, and a stranger's recipes neither give nor get binaries.
        // Where volumes are in the cache, the nodes have one store already.
        let takes_part = runner.is_in_task()
            && !runner.backend().keeps_volumes_in_cache()
            && !layout.is_sealed
            && !layout.project.is_pull_request;
        let dir = slurm::builds(&layout.project.cache);
        let filed = |node: &'a Node| {
            let (inputs, prefix) = (ledger.inputs_and_caches(node), node.prefix_in(layout));
            let key = Digest::of([inputs.as_ref(), prefix.as_os_str().as_encoded_bytes()]);
            (node, dir.join(key.to_string()))
        };
        let nodes = ledger.graph.installable().filter(|_| takes_part);
        Self {
            builder,
            ledger,
            nodes: nodes.map(filed).collect(),
            claims: BTreeMap::new(),
            taken: Vec::new(),
        }
    }

    /// Waits until each stale dependency is in the cache, or is this task's to build.
    pub async fn wait_for_turn(&mut self) -> Result<()> {
        let (mut seen, mut passed_over) = (BTreeMap::new(), BTreeSet::new());
        while let Some((node, key)) = self.claim_all(&passed_over) {
            let stamp = tree::stamp(&key.with_extension("lock"));
            match seen.get(&node.hash) {
                Some((last, since)) if *last == stamp => {
                    if Instant::elapsed(since) > SILENCE {
                        let warning = format!("the task that was building {node} has gone silent");
                        self.builder.progress.warn(warning);
                        passed_over.insert(&node.hash);
                    }
                }
                earlier => {
                    if earlier.is_none() {
                        let note = format!("waiting for another task that is building {node}");
                        self.builder.progress.note(note);
                    }
                    seen.insert(&node.hash, (stamp, Instant::now()));
                }
            }
            let pause = self.builder.cancel.run_until_cancelled(sleep(PAUSE));
            pause.await.ok_or(Error::Cancelled)?;
        }
        Ok(())
    }

    /// Locks all that nobody has built, or else nothing, so that no two tasks wait for each other.
    /// Returns the dependency that is in the way.
    fn claim_all(&mut self, passed_over: &BTreeSet<&DagHash>) -> Option<Filed<'a>> {
        self.look_afresh();
        let (mut claims, mut doomed) = (BTreeMap::new(), BTreeSet::new());
        for &(node, ref key) in &self.nodes {
            if !self.ledger.is_stale(node) || entry(key).is_some() {
                continue;
            }
            // Tasks would otherwise queue up to fail one after the other.
            let follows_failure = node.dependencies.iter().any(|it| doomed.contains(it));
            if follows_failure || key.with_extension("failed").exists() {
                doomed.insert(&node.hash);
                continue;
            }
            let is_awaited = node != self.ledger.graph.root() && !passed_over.contains(&node.hash);
            match Lock::try_take(&key.with_extension("lock"), LockMode::Exclusive) {
                Ok(Some(lock)) => drop(claims.insert(&node.hash, lock)),
                Ok(None) if is_awaited => return Some((node, key.clone())),
                Ok(None) => {}
                // On a file system with no locks, a node may be built twice.
                Err(error) => tracing::debug!(%node, %error, "not claimed"),
            }
        }
        self.claims = claims;
        None
    }

    /// NFS remembers for a minute that a file was missing, unless its directory is opened.
    fn look_afresh(&self) {
        let dir = self.nodes.first().and_then(|(_, key)| key.parent());
        drop(dir.map(fs::read_dir));
    }

    /// Fills the stale dependencies' prefixes, which the ledger has emptied, from the cache.
    pub async fn take(&mut self) -> Result<()> {
        self.look_afresh();
        let mut built = BTreeSet::from([&self.ledger.graph.root().hash]);
        for &(node, ref key) in &self.nodes {
            if !self.ledger.is_stale(node) {
                continue;
            }
            // As in one store, whatever depends on a node that is built now is built too.
            let mut needs = node.dependencies.iter().chain([&node.hash]);
            let is_possible = !needs.any(|it| built.contains(it));
            let is_fit = |it: &Entry| !(it.is_from_binary_cache && node.needs_source_build);
            let Some(entry) = entry(key).filter(|it| is_possible && is_fit(it)) else {
                built.insert(&node.hash);
                continue;
            };
            let (archive, store) = (archive(key, entry.prefix), self.builder.store.dir.clone());
            let (prefix, digest) = (node.prefix.clone().unwrap_or_default(), entry.prefix);
            touch(&archive);
            let unpacked = move || unpack(&archive, digest, &store, &prefix);
            match background(&self.builder.cancel, unpacked).await {
                Ok(()) => {
                    touch(&key.with_extension("json"));
                    let host = text::plain(&entry.host);
                    let note = format!("took {node} from {NAME}, as built on {host}");
                    self.builder.progress.note(note);
                    self.taken.push(node);
                }
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                Err(error) => {
                    let why = text::sentence(&error);
                    let warning = format!("{node} is built again, since {NAME} failed: {why}");
                    self.builder.progress.warn(warning);
                    // This build's result takes its place. If it stays, the next task warns too.
                    let _ = files::remove(&key.with_extension("json"));
                    built.insert(&node.hash);
                }
            }
        }
        Ok(())
    }

    /// Awaits the build, and meanwhile puts each node into the cache as soon as it is finished.
    pub async fn give_during<T>(&mut self, build: impl Future<Output = T>) -> T {
        let ended = CancellationToken::new();
        let build = async {
            let _guard = ended.clone().drop_guard();
            build.await
        };
        let give = async {
            let mut left: Vec<_> = self.nodes.clone().into_iter().map(|it| (it, 0)).collect();
            while !left.is_empty() && !self.builder.cancel.is_cancelled() {
                let is_last = ended.is_cancelled();
                left = self.give_finished(left).await;
                if is_last {
                    break;
                }
                ended.run_until_cancelled(sleep(PAUSE)).await;
            }
        };
        tokio::join!(build, give).0
    }

    /// Gives those nodes that are finished, and returns the rest. Each comes with its failed tries.
    async fn give_finished(&mut self, nodes: Vec<(Filed<'a>, u32)>) -> Vec<(Filed<'a>, u32)> {
        // A database that cannot be read is the build's to report.
        let (finished, mut left) = (self.ledger.finished().unwrap_or_default(), Vec::new());
        for ((node, key), tries) in nodes {
            if self.claims.contains_key(&node.hash) {
                touch(&key.with_extension("lock"));
            }
            if self.ledger.is_stale(node) && !finished.contains(&node) {
                left.push(((node, key), tries));
                continue;
            }
            match self.give(node, &key).await {
                Ok(()) | Err(Error::Cancelled) => {}
                Err(_) if tries + 1 < TRIES => {
                    left.push(((node, key), tries + 1));
                    continue;
                }
                Err(error) => {
                    let why = text::sentence(&error);
                    let warning = format!("{node} is not in {NAME}, so others build it too: {why}");
                    self.builder.progress.warn(warning);
                }
            }
            self.claims.remove(&node.hash);
        }
        left
    }

    /// Packs a node that the cache lacks, if it can be vouched for.
    async fn give(&self, node: &Node, key: &Path) -> Result<()> {
        let prefix = self.ledger.prefix(node)?.filter(|_| entry(key).is_none());
        let Some(prefix) = prefix.filter(|it| it.join(MANIFEST).exists()) else {
            return Ok(());
        };
        if let Some(path) = self.ledger.inputs.changed_for(&[node]).await? {
            tracing::debug!(%node, path = %path.display(), "not shared: it may have read an edit");
            return Ok(());
        }
        let (recorded, files) = (self.ledger.recorded_prefix(node), key.to_owned());
        let packed = move || {
            let digest = recorded.map_or_else(|| ledger::digest(&prefix), Ok)?;
            pack(&prefix, &archive(&files, digest)).map(|()| digest)
        };
        let entry = Entry {
            prefix: background(&self.builder.cancel, packed).await?,
            host: slurm::node_name(),
            is_from_binary_cache: self.ledger.is_from_binary_cache(node),
        };
        files::save(&key.with_extension("json"), &entry)?;
        files::remove(&key.with_extension("failed"))?;
        tracing::debug!(%node, key = %key.display(), "shared with the other nodes");
        Ok(())
    }

    /// Tells other tasks not to wait for the nodes of which this `has_failed`.
    pub fn mark_failed(&self, has_failed: impl Fn(&Node) -> bool) {
        for (node, key) in &self.nodes {
            if self.ledger.is_stale(node) && has_failed(node) {
                // Without it they only wait longer.
                let _ = files::write(&key.with_extension("failed"), "");
            }
        }
    }
}

/// Removes the files that no task has used for a month.
pub fn remove_unused(cache: &Cache) {
    let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > KEPT);
    let listed = fs::read_dir(slurm::builds(cache)).into_iter().flatten();
    for file in listed.flatten() {
        if (file.metadata().and_then(|it| it.modified())).is_ok_and(is_old) {
            // Another command may be doing the same.
            let _ = files::remove(&file.path());
        }
    }
}

fn entry(key: &Path) -> Option<Entry> {
    files::load(&key.with_extension("json")).ok().flatten()
}

/// The archive's name has the prefix's digest, since two tasks may both give a node.
fn archive(key: &Path, prefix: Digest) -> PathBuf {
    let mut name = key.as_os_str().to_owned();
    name.push(format!("-{}.tar", prefix.short()));
    name.into()
}

/// Marks a file as in use. A failure costs at most a build.
fn touch(path: &Path) {
    let _ = File::open(path).and_then(|it| it.set_modified(SystemTime::now()));
}

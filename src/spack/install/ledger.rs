//! The controller's own record of what it built in a store, and the locks that keep it true.
//!
//! Spack trusts whatever its database lists. The ledger trusts a node only if the controller
//! built it from the same inputs, and the prefix still has the digest that was taken then.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use crate::files::watch::Edits;
use crate::files::{self, Cache, Digest, Lock, LockMode, Versioned, tree, untrusted};
use crate::hardware;
use crate::runner::{JobInfo, Volume};
use crate::spack::concretize::graph::{DagHash, Graph, Node};
use crate::spack::project::run_dir::is_abandoned;
use crate::spack::toolchain::builder::Builder;
use crate::spack::{Error, Result};

const STORE_LABEL: &str = "spack-agent.store";
const NODES_LABEL: &str = "spack-agent.nodes";
/// The last file that Spack writes of an install, after the recipe's own code has run.
const MANIFEST: &str = ".spack/install_manifest.json";
const DATABASE_LIMIT: u64 = 1 << 30;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Record {
    /// Written in place of the old record before a build, by the build that it names.
    Claimed {
        by: Digest,
        /// Of a dependency, so that any later verification can take over what was finished.
        #[serde(default)]
        basis: Option<Basis>,
    },
    Built {
        inputs: Digest,
        prefix: Digest,
    },
    /// Spack did without it, as it does without the build tools of what a binary cache has.
    Spared {
        inputs: Digest,
    },
}

/// A node's inputs as they were when its build began.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Basis {
    inputs: Digest,
    stamps: Digest,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

fn records(cache: &Cache, store: &Volume) -> PathBuf {
    // Two Podman installations, or the two backends, may each have a store of one name.
    let mut place = vec![store.dir.clone().into_os_string()];
    // So may each of the machines that share a home directory, and at the same path.
    let is_shared = |dir: &Path| hardware::network_file_system(dir).is_some();
    if is_shared(&cache.join("records")) && !is_shared(&store.dir) {
        place.extend(nix::unistd::gethostname());
    }
    let place = Digest::of(place.iter().map(|part| part.as_encoded_bytes()));
    cache.join(format!("records/{}-{}", store.name, place.short()))
}

/// Drops the records of a store that has been removed.
pub fn forget_store(cache: &Cache, store: &Volume) -> files::Result<()> {
    files::remove(&records(cache, store))
}

/// Holds the locks of a graph's nodes until it is dropped.
pub struct Ledger<'a> {
    builder: &'a Builder,
    graph: &'a Graph,
    inputs: &'a Inputs,
    dir: PathBuf,
    locks: Vec<Lock>,
    rebuild_root: bool,
    stale: BTreeSet<&'a DagHash>,
}

impl<'a> Ledger<'a> {
    /// Waits until the stale nodes are locked for this process alone, and the others are shared.
    pub async fn lock(
        builder: &'a Builder,
        graph: &'a Graph,
        inputs: &'a Inputs,
        rebuild_root: bool,
    ) -> Result<Ledger<'a>> {
        let mut ledger = Self {
            builder,
            graph,
            inputs,
            dir: records(&builder.layout.project.cache, &builder.store),
            locks: Vec::new(),
            rebuild_root,
            stale: BTreeSet::new(),
        };
        // What is stale is only known under the locks, and which locks to take depends on it.
        loop {
            let exclusive = std::mem::take(&mut ledger.stale);
            ledger.take_locks(&exclusive).await?;
            ledger.stale = ledger.find_stale()?;
            if ledger.stale == exclusive && !ledger.wait_for_orphan().await? {
                return Ok(ledger);
            }
        }
    }

    async fn take_locks(&mut self, exclusive: &BTreeSet<&DagHash>) -> Result<()> {
        self.locks.clear();
        // One order for everyone, so that no two processes wait for each other.
        let nodes: BTreeMap<_, _> = self.graph.installable().map(|n| (&n.hash, n)).collect();
        for (hash, node) in nodes {
            let path = self.dir.join(format!("{hash}.lock"));
            let mode = if exclusive.contains(hash) {
                LockMode::Exclusive
            } else {
                LockMode::Shared
            };
            let mut waiting = false;
            loop {
                if let Some(lock) = Lock::try_take(&path, mode)? {
                    self.locks.push(lock);
                    break;
                }
                if !std::mem::replace(&mut waiting, true) {
                    let note = format!("waiting for another verification that uses {node}");
                    self.builder.progress.note(note);
                }
                self.builder.pause().await?;
            }
        }
        Ok(())
    }

    /// A job outlives the locks of a killed controller. Says whether there was one to wait for.
    async fn wait_for_orphan(&self) -> Result<bool> {
        let mut waited = false;
        while !self.stale.is_empty() {
            let jobs = self.builder.runner.jobs().await?;
            let Some(orphan) = jobs.iter().find(|job| self.is_in_the_way(job)) else {
                break;
            };
            if is_abandoned(orphan) {
                self.builder.runner.remove(orphan).await?;
                waited = true;
            } else if !std::mem::replace(&mut waited, true) {
                self.builder.progress.note(format!(
                    "waiting for job {} of {}, which uses the same packages; \
                     `spack-agent reset` there removes it",
                    orphan.name, orphan.owner
                ));
            }
            self.builder.pause().await?;
        }
        Ok(waited)
    }

    fn is_in_the_way(&self, job: &JobInfo) -> bool {
        let label = |name| job.labels.get(name).map_or("", String::as_str);
        job.running
            && job.owner != self.builder.runner.owner()
            && label(STORE_LABEL) == self.builder.store.name
            && (self.stale.iter()).any(|hash| label(NODES_LABEL).contains(hash.short()))
    }

    /// The labels that make a job a holder of these locks.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let nodes: Vec<_> = self.graph.installable().map(|n| n.hash.short()).collect();
        BTreeMap::from([
            (STORE_LABEL.into(), self.builder.store.name.clone()),
            (NODES_LABEL.into(), nodes.join(" ")),
        ])
    }

    fn find_stale(&self) -> Result<BTreeSet<&'a DagHash>> {
        let installed = self.installed()?;
        let (mut stale, mut spared) = (BTreeSet::new(), Vec::new());
        for node in self.graph.installable() {
            let must_be_built = (self.rebuild_root && self.is_root(node))
                || (node.needs_source_build && self.is_from_binary_cache(node))
                || node.dependencies.iter().any(|hash| stale.contains(hash));
            let is_installed = installed.contains(node.hash.as_str());
            let is_needed = node.needs_source_build || self.is_root(node);
            if !must_be_built && !is_needed && self.is_spared(node) {
                spared.push(node);
            } else if must_be_built || !is_installed || !self.is_as_recorded(node) {
                stale.insert(&node.hash);
            }
        }
        // What is to be built now may need what an earlier build did not.
        for node in spared.into_iter().rev() {
            let mut building = self
                .graph
                .installable()
                .filter(|it| stale.contains(&it.hash));
            if building.any(|it| it.dependencies.contains(&node.hash)) {
                stale.insert(&node.hash);
            }
        }
        Ok(stale)
    }

    /// A record or a prefix that cannot be read vouches for nothing, and a rebuild replaces both.
    pub fn is_as_recorded(&self, node: &Node) -> bool {
        match self.read(node) {
            Some(Record::Built { inputs, prefix }) if inputs == self.inputs.of(node) => self
                .prefix_digest(node)
                .is_ok_and(|now| now == Some(prefix)),
            _ => self.is_spared(node),
        }
    }

    fn is_spared(&self, node: &Node) -> bool {
        let inputs = self.inputs.of(node);
        self.read(node) == Some(Record::Spared { inputs }) && matches!(self.prefix(node), Ok(None))
    }

    fn is_root(&self, node: &Node) -> bool {
        node.hash == self.graph.root().hash
    }

    /// What must be built, dependencies first.
    pub fn stale(&self) -> impl Iterator<Item = &'a Node> {
        let nodes = self.graph.installable();
        nodes.filter(|node| self.stale.contains(&node.hash))
    }

    pub fn stale_dependencies(&self) -> Vec<&'a Node> {
        self.stale().filter(|node| !self.is_root(node)).collect()
    }

    /// Whether nobody has touched the stale nodes since `build` claimed them.
    pub fn is_claimed_by(&self, build: Digest) -> bool {
        let is_claimed =
            |node| matches!(self.read(node), Some(Record::Claimed { by, .. }) if by == build);
        self.stale().all(is_claimed)
    }

    /// Forgets and deletes the stale nodes, so that whatever is there afterwards is `build`'s work.
    pub fn claim(&self, build: Digest) -> Result<()> {
        for node in self.stale() {
            // The claim comes last, or a kill could leave it on what remains of the old prefix.
            files::remove(&self.path(node))?;
            match self.prefix(node) {
                Ok(Some(prefix)) => files::remove(&prefix)?,
                Ok(None) => {}
                Err(files::Error::Refused { path, .. }) => files::remove(&path)?,
                Err(error) => return Err(error.into()),
            }
            let basis = self.basis(node);
            files::save(&self.path(node), &Record::Claimed { by: build, basis })?;
        }
        Ok(())
    }

    /// A root has none, since only an inspection may lead to its record.
    fn basis(&self, node: &Node) -> Option<Basis> {
        (!self.is_root(node)).then(|| Basis {
            inputs: self.inputs.of(node),
            stamps: self.inputs.stamps_of(node),
        })
    }

    /// The stale nodes that Spack has finished since the claim.
    pub fn finished(&self) -> Result<Vec<&'a Node>> {
        let installed = self.installed()?;
        let is_finished = |node: &&Node| {
            installed.contains(node.hash.as_str())
                && matches!(self.prefix(node), Ok(Some(_)))
                // The root's inspection says more of a missing manifest.
                && (self.is_root(node) || self.finished_at(node).is_some())
        };
        Ok(self.stale().filter(is_finished).collect())
    }

    fn finished_at(&self, node: &Node) -> Option<SystemTime> {
        let manifest = untrusted::open(&self.prefix(node).ok()??, MANIFEST).ok()??;
        manifest.metadata().and_then(|it| it.modified()).ok()
    }

    /// The dependencies that some build has finished unseen, from inputs that nobody has written
    /// since. After a loss of power they could lack what had not reached the disk, so a restart
    /// voids them.
    pub fn leftovers(&self) -> Result<Vec<&'a Node>> {
        let boot = UNIX_EPOCH + Duration::from_secs(sysinfo::System::boot_time());
        let is_left = |node: &&Node| {
            let Some(Record::Claimed { basis, .. }) = self.read(node) else {
                return false;
            };
            let claimed = self.path(node).metadata().and_then(|it| it.modified());
            basis.is_some() && basis == self.basis(node) && claimed.is_ok_and(|time| time > boot)
        };
        if self.stale_dependencies().is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.finished()?.into_iter().filter(is_left).collect())
    }

    pub fn take_over_leftovers(&mut self) -> Result<()> {
        (self.leftovers()?.into_iter()).try_for_each(|node| self.record(node))?;
        self.stale = self.find_stale()?;
        Ok(())
    }

    /// Records the finished dependencies, apart from those that may have read one of the `edits`.
    pub fn record_dependencies(&self, edits: &Edits) -> Result<()> {
        for node in self.finished()?.into_iter().filter(|it| !self.is_root(it)) {
            match self.finished_at(node) {
                Some(time) if self.inputs.held_until(node, time, edits) => self.record(node)?,
                _ => files::remove(&self.path(node))?,
            }
        }
        Ok(())
    }

    /// After a build that Spack calls a success: notes the dependencies that it did not begin,
    /// and returns a node that it has left unfinished all the same.
    pub fn settle(&self) -> Result<Option<&'a Node>> {
        let finished: BTreeSet<_> = self.finished()?.into_iter().map(|it| &it.hash).collect();
        for node in self.stale().filter(|it| !finished.contains(&it.hash)) {
            if self.is_root(node) || !matches!(self.prefix(node), Ok(None)) {
                return Ok(Some(node));
            }
            let inputs = self.inputs.of(node);
            files::save(&self.path(node), &Record::Spared { inputs })?;
        }
        Ok(None)
    }

    pub fn record(&self, node: &Node) -> Result<()> {
        if let Some(prefix) = self.prefix_digest(node)? {
            let inputs = self.inputs.of(node);
            files::save(&self.path(node), &Record::Built { inputs, prefix })?;
        }
        Ok(())
    }

    pub fn is_from_binary_cache(&self, node: &Node) -> bool {
        let prefix = self.prefix(node).ok().flatten();
        prefix.is_some_and(|prefix| prefix.join(".spack/binary_distribution").exists())
    }

    fn read(&self, node: &Node) -> Option<Record> {
        files::load(&self.path(node)).ok().flatten()
    }

    fn path(&self, node: &Node) -> PathBuf {
        self.dir.join(format!("{}.json", node.hash))
    }

    fn prefix(&self, node: &Node) -> files::Result<Option<PathBuf>> {
        match &node.prefix {
            Some(prefix) => untrusted::resolve(&self.builder.store.dir, prefix),
            None => Ok(None),
        }
    }

    fn prefix_digest(&self, node: &Node) -> files::Result<Option<Digest>> {
        // Python adds bytecode to a dependency's prefix when a later build imports from it.
        let digest = |prefix: PathBuf| tree::digest(&prefix, &["__pycache__"]);
        self.prefix(node)?.map(digest).transpose()
    }

    /// The hashes that Spack's database lists as installed.
    fn installed(&self) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct Index {
            database: Database,
        }
        #[derive(Deserialize)]
        struct Database {
            installs: BTreeMap<String, Install>,
        }
        #[derive(Deserialize)]
        struct Install {
            installed: bool,
        }
        let store = &self.builder.store;
        let Some(json) = untrusted::read(&store.dir, ".spack-db/index.json", DATABASE_LIMIT)?
        else {
            return Ok(BTreeSet::new());
        };
        let index: Index = serde_json::from_slice(&json).map_err(|error| Error::DamagedStore {
            volume: store.name.clone(),
            reason: error.to_string(),
        })?;
        let installs = index.database.installs.into_iter();
        let installed = installs.filter(|(_, install)| install.installed);
        Ok(installed.map(|(hash, _)| hash).collect())
    }
}

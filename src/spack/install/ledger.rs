//! The controller's own record of what it built in a store, and the locks that keep it true.
//!
//! Spack trusts whatever its database lists. The ledger trusts a node only if the controller
//! built it from the same inputs, and the prefix still has the digest that was taken then.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::inputs::Inputs;
use crate::files::watch::Edits;
use crate::files::{self, At, Digest, Lock, LockMode, Runs, Versioned, tree, untrusted};
use crate::runner::JobInfo;
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::toolchain::store;
use crate::spack::{Builder, DagHash, Error, Result, background};

const STORE_LABEL: &str = "spack-agent.store";
const NODES_LABEL: &str = "spack-agent.nodes";
/// The last file that Spack writes of an install, after the recipe's own code has run.
pub(super) const MANIFEST: &str = ".spack/install_manifest.json";
/// Ample time for the kernel to put a written file on the disk, which it does in about 30 seconds.
const WRITE_BACK: Duration = Duration::from_mins(2);
const ORPHAN_POLL: Duration = Duration::from_millis(250);

/// What is known of one node in a store.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Record {
    /// The build that it names has begun. It vouches for nothing. The file's time is when a
    /// controller last saw to that build.
    Claimed {
        by: Digest,
        /// Set for a dependency, so that any later verification can take over what was finished.
        #[serde(default)]
        basis: Option<Basis>,
    },
    /// The digests of its inputs, and of the prefix that they gave.
    Built { inputs: Digest, prefix: Digest },
    /// Spack did without it, as it does without the build tools of what a binary cache has.
    Spared { inputs: Digest },
}

/// A node's inputs as they were when its build began.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Basis {
    inputs: Digest,
    stamps: Digest,
    /// The checkout of recipes that the stamps are of.
    #[serde(default)]
    checkout: Option<PathBuf>,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

/// Holds the locks of a graph's nodes until it is dropped.
pub struct Ledger<'a> {
    builder: &'a Builder,
    pub graph: &'a Graph,
    pub inputs: &'a Inputs,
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
            dir: store::records(&builder.layout.project.cache, &builder.store),
            locks: Vec::new(),
            rebuild_root,
            stale: BTreeSet::new(),
        };
        // What is stale is only known under the locks, and which locks to take depends on it.
        loop {
            let exclusive = std::mem::take(&mut ledger.stale);
            ledger.take_locks(&exclusive).await?;
            ledger.stale = ledger.find_stale().await?;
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
            let path = store::lock(&self.dir, hash);
            let mode = if exclusive.contains(hash) {
                LockMode::Exclusive
            } else {
                LockMode::Shared
            };
            let on_wait = || {
                let note = format!("waiting for another verification that uses {node}");
                self.builder.progress.note(note);
            };
            let lock = self.builder.lock(&path, mode, on_wait).await?;
            self.locks.push(lock);
        }
        Ok(())
    }

    /// Waits for the job of a killed controller, which outlives its locks. Says if there was one.
    async fn wait_for_orphan(&self) -> Result<bool> {
        let mut waited = false;
        while !self.stale.is_empty() {
            let jobs = self.builder.runner.jobs().await?;
            let here = jobs.iter().find(|job| self.is_in_the_way(job));
            let (name, place) = if let Some(orphan) = here {
                if Runs::has_abandoned(&orphan.owner) {
                    tracing::debug!(job = orphan.name, orphan.owner, "removing an abandoned job");
                    self.builder.runner.remove(orphan).await?;
                    waited = true;
                }
                (orphan.name.clone(), orphan.owner.clone())
            } else {
                // It cannot be adopted from here, so even this owner's is in the way.
                let mut remote = self.builder.runner.remote_jobs().into_iter();
                let Some(job) = remote.find(|it| self.uses_stale(&it.labels)) else {
                    break;
                };
                (job.name, format!("{} on {}", job.owner, job.machine))
            };
            if !std::mem::replace(&mut waited, true) {
                self.builder.progress.note(format!(
                    "waiting for job {name} of {place}, which uses the same packages; \
                     `spack-agent reset` there removes it"
                ));
            }
            let pause = (self.builder.cancel).run_until_cancelled(tokio::time::sleep(ORPHAN_POLL));
            pause.await.ok_or(Error::Cancelled)?;
        }
        Ok(waited)
    }

    fn is_in_the_way(&self, job: &JobInfo) -> bool {
        job.running && job.owner != self.builder.runner.owner() && self.uses_stale(&job.labels)
    }

    /// Whether a job with these labels uses a node that is to be built.
    fn uses_stale(&self, labels: &BTreeMap<String, String>) -> bool {
        let label = |name| labels.get(name).map_or("", String::as_str);
        label(STORE_LABEL) == self.builder.store.name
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

    async fn find_stale(&self) -> Result<BTreeSet<&'a DagHash>> {
        let installed = store::installed(&self.builder.store, &self.builder.layout.padding())?;
        let (mut stale, mut spared) = (BTreeSet::new(), Vec::new());
        for node in self.graph.installable() {
            let reason = if self.rebuild_root && node == self.graph.root() {
                "a rebuild was asked for"
            } else if node.needs_source_build && self.is_from_binary_cache(node) {
                "it came from a binary cache"
            } else if node.dependencies.iter().any(|hash| stale.contains(hash)) {
                "a dependency is stale"
            } else if !node.needs_source_build && self.is_spared(node) {
                spared.push(node);
                continue;
            } else if !installed.contains(node.hash.as_str()) {
                "it is not installed"
            } else if !self.is_as_recorded(node).await? {
                "no record has these inputs and this prefix"
            } else {
                tracing::debug!(%node, hash = node.hash.short(), "reused, as recorded");
                continue;
            };
            tracing::debug!(%node, hash = node.hash.short(), reason, "stale");
            stale.insert(&node.hash);
        }
        // What is to be built now may need what an earlier build did not.
        for node in spared.into_iter().rev() {
            let mut building = (self.graph.installable()).filter(|it| stale.contains(&it.hash));
            if building.any(|it| it.dependencies.contains(&node.hash)) {
                tracing::debug!(%node, reason = "a stale node needs it", "stale");
                stale.insert(&node.hash);
            }
        }
        Ok(stale)
    }

    /// Whether a record has the node's inputs, and the digest that its prefix has now.
    pub async fn is_as_recorded(&self, node: &Node) -> Result<bool> {
        match self.read(node) {
            Some(Record::Built { inputs, prefix }) if inputs == self.origin(node) => {
                match self.prefix_digest(node, &self.builder.cancel).await {
                    Err(Error::Cancelled) => Err(Error::Cancelled),
                    // A prefix that cannot be read is replaced by a rebuild.
                    now => Ok(now.is_ok_and(|now| now == Some(prefix))),
                }
            }
            _ => Ok(self.is_spared(node)),
        }
    }

    /// The digest of the prefix that a record vouches for.
    pub fn recorded_prefix(&self, node: &Node) -> Option<Digest> {
        match self.read(node)? {
            Record::Built { prefix, .. } => Some(prefix),
            _ => None,
        }
    }

    /// The digest of a node's inputs. A binary from a cache stands only while that cache is trusted.
    fn origin(&self, node: &Node) -> Digest {
        if self.is_from_binary_cache(node) {
            self.inputs_and_caches(node)
        } else {
            self.inputs.of(node)
        }
    }

    /// The digest of a node's inputs, and of the settings under which a binary may stand in for them.
    pub fn inputs_and_caches(&self, node: &Node) -> Digest {
        let (inputs, layout) = (self.inputs.of(node), &self.builder.layout);
        let cache = layout.build_cache().into_iter();
        let cache = cache.flat_map(|it| [Digest::of([it.place.to_string()]), it.key_digest]);
        let settings = cache.chain(layout.project.environment.mirror_settings);
        settings.fold(inputs, |so_far, it| Digest::of([so_far, it]))
    }

    fn is_spared(&self, node: &Node) -> bool {
        let inputs = self.inputs.of(node);
        self.read(node) == Some(Record::Spared { inputs }) && matches!(self.prefix(node), Ok(None))
    }

    /// What must be built, dependencies first.
    pub fn stale(&self) -> impl Iterator<Item = &'a Node> {
        let nodes = self.graph.installable();
        nodes.filter(|node| self.is_stale(node))
    }

    pub fn is_stale(&self, node: &Node) -> bool {
        self.stale.contains(&node.hash)
    }

    pub fn stale_dependencies(&self) -> Vec<&'a Node> {
        self.stale()
            .filter(|node| *node != self.graph.root())
            .collect()
    }

    /// Whether nobody has touched the stale nodes since `build` claimed them.
    pub fn is_claimed_by(&self, build: Digest) -> bool {
        let is_claimed =
            |node| matches!(self.read(node), Some(Record::Claimed { by, .. }) if by == build);
        self.stale().all(is_claimed)
    }

    /// Forgets and deletes the stale nodes, so that whatever is there afterwards is `build`'s work.
    pub async fn claim(&self, build: Digest) -> Result<()> {
        for node in self.stale() {
            // The claim comes last, or a kill could leave it on what remains of the old prefix.
            files::remove(&self.path(node))?;
            match self.prefix(node) {
                Ok(Some(prefix)) => {
                    background(&self.builder.cancel, move || files::remove(&prefix)).await?;
                }
                Ok(None) => {}
                Err(files::Error::Refused { path, .. }) => files::remove(&path)?,
                Err(error) => return Err(error.into()),
            }
            let basis = self.basis(node);
            files::save(&self.path(node), &Record::Claimed { by: build, basis })?;
        }
        Ok(())
    }

    /// A dependency's basis. A root has none, since only an inspection may lead to its record.
    fn basis(&self, node: &Node) -> Option<Basis> {
        (node != self.graph.root()).then(|| Basis {
            inputs: self.inputs_and_caches(node),
            stamps: self.inputs.stamps_of(node),
            checkout: Some(self.builder.layout.project.packages.path.clone()),
        })
    }

    /// Whether a build began from the node's inputs, perhaps in another checkout, and nobody has
    /// written them there since.
    fn began_from_these(&self, node: &Node, then: &Basis) -> bool {
        let Some(now) = self.basis(node).filter(|it| it.inputs == then.inputs) else {
            return false;
        };
        match then.checkout.as_ref().zip(now.checkout.as_ref()) {
            Some((other, own)) if other != own => {
                self.inputs.stamps_in(node, own, other) == Some(then.stamps)
            }
            _ => now.stamps == then.stamps,
        }
    }

    /// The stale nodes that Spack has finished since the claim.
    pub fn finished(&self) -> Result<Vec<&'a Node>> {
        let installed = store::installed(&self.builder.store, &self.builder.layout.padding())?;
        let is_finished = |node: &&Node| {
            installed.contains(node.hash.as_str())
                && matches!(self.prefix(node), Ok(Some(_)))
                // The root's inspection says more of a missing manifest.
                && (*node == self.graph.root() || self.finished_at(node).is_some())
        };
        Ok(self.stale().filter(is_finished).collect())
    }

    fn finished_at(&self, node: &Node) -> Option<SystemTime> {
        let manifest = untrusted::open(&self.prefix(node).ok()??, MANIFEST).ok()??;
        manifest.metadata().and_then(|it| it.modified()).ok()
    }

    /// The dependencies that some build has finished and nobody has recorded, from inputs that
    /// nobody has written since.
    pub fn leftovers(&self) -> Result<Vec<&'a Node>> {
        let boot = UNIX_EPOCH + Duration::from_secs(sysinfo::System::boot_time());
        let is_left = |node: &&Node| {
            let Some(Record::Claimed { basis, .. }) = self.read(node) else {
                return false;
            };
            let seen = self.path(node).metadata().and_then(|it| it.modified()).ok();
            let times = self.finished_at(node).zip(seen);
            let is_whole = times.is_some_and(|(finished, seen)| is_whole(finished, seen, boot));
            is_whole && basis.is_some_and(|it| self.began_from_these(node, &it))
        };
        if self.stale_dependencies().is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.finished()?.into_iter().filter(is_left).collect())
    }

    pub async fn take_over_leftovers(&mut self) -> Result<()> {
        for node in self.leftovers()? {
            tracing::debug!(%node, "taking over what an earlier build finished");
            self.record(node).await?;
        }
        self.stale = self.find_stale().await?;
        Ok(())
    }

    /// Records the finished dependencies, apart from those that may have read one of the `edits`.
    ///
    /// Those that are left when `cancel` is cancelled keep their claims, as all do without `edits`.
    /// The next verification finds them among its [`Self::leftovers`].
    pub async fn record_dependencies(
        &self,
        edits: Option<&Edits>,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let mut finished = self.finished()?;
        finished.retain(|node| *node != self.graph.root());
        for path in finished.iter().map(|node| self.path(node)) {
            let seen = File::open(&path).and_then(|it| it.set_modified(SystemTime::now()));
            files::if_exists(seen).at("write", &path)?;
        }
        let edits = edits.ok_or(Error::Cancelled)?;
        for node in finished {
            let time = self.finished_at(node);
            if time.is_some_and(|time| self.inputs.held_until(node, time, edits)) {
                self.record_unless(node, cancel).await?;
            } else {
                tracing::debug!(%node, "not recorded, since it may have read an edit");
                files::remove(&self.path(node))?;
            }
        }
        Ok(())
    }

    /// After a build that Spack calls a success: notes the dependencies that it did not begin,
    /// and returns a node that it has left unfinished all the same.
    pub fn settle(&self) -> Result<Option<&'a Node>> {
        let finished: BTreeSet<_> = self.finished()?.into_iter().map(|it| &it.hash).collect();
        for node in self.stale().filter(|it| !finished.contains(&it.hash)) {
            if node == self.graph.root() || !matches!(self.prefix(node), Ok(None)) {
                return Ok(Some(node));
            }
            let inputs = self.inputs.of(node);
            files::save(&self.path(node), &Record::Spared { inputs })?;
        }
        Ok(None)
    }

    /// Vouches for a node. Nothing is written unless all of its prefix has been digested.
    pub async fn record(&self, node: &Node) -> Result<()> {
        self.record_unless(node, &self.builder.cancel).await
    }

    async fn record_unless(&self, node: &Node, cancel: &CancellationToken) -> Result<()> {
        if let Some(prefix) = self.prefix_digest(node, cancel).await? {
            let inputs = self.origin(node);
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

    pub(super) fn prefix(&self, node: &Node) -> files::Result<Option<PathBuf>> {
        match &node.prefix {
            Some(prefix) => untrusted::resolve(&self.builder.store.dir, prefix),
            None => Ok(None),
        }
    }

    async fn prefix_digest(
        &self,
        node: &Node,
        cancel: &CancellationToken,
    ) -> Result<Option<Digest>> {
        let prefix = self.prefix(node)?;
        background(cancel, move || prefix.as_deref().map(digest).transpose()).await
    }
}

/// A prefix's digest. Python adds bytecode to a dependency's when a later build imports from it.
pub(super) fn digest(prefix: &Path) -> files::Result<Digest> {
    tree::digest(prefix, &["__pycache__"])
}

/// Whether no loss of power can have cut an install short: either the machine has been up since its
/// build was last `seen`, or the install had had time to reach the disk by then.
fn is_whole(finished: SystemTime, seen: SystemTime, boot: SystemTime) -> bool {
    seen > boot || (seen.duration_since(finished)).is_ok_and(|age| age > WRITE_BACK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_voids_only_an_install_that_may_not_have_reached_the_disk() {
        let minute = |count| UNIX_EPOCH + Duration::from_mins(count);
        assert!(is_whole(minute(20), minute(10), minute(5)));
        assert!(is_whole(minute(20), minute(30), minute(40)));
        assert!(!is_whole(minute(20), minute(21), minute(40)));
        assert!(!is_whole(minute(20), minute(10), minute(40)));
    }
}

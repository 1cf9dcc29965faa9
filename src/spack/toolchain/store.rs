//! A toolchain's store: the name of its volume, Spack's database in it, and where its records are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::files::{self, Cache, Digest, untrusted};
use crate::hardware;
use crate::runner::{Customization, Toolchain, Volume};
use crate::spack::{DagHash, Error, Result};

/// What the name of every store's volume starts with.
pub const STORE_PREFIX: &str = "spack-agent-store-";
const DATABASE_LIMIT: u64 = 1 << 30;

/// The name of a store's volume, without `SPACK_AGENT_VOLUME_PREFIX`.
pub fn store_volume(toolchain: Toolchain, images: &Customization) -> String {
    format!("{STORE_PREFIX}{}", images.tag(toolchain))
}

/// An empty store for a pull request. The user's would do under an overlay, but the ledger has to
/// read what a build left.
pub(super) fn throwaway(scratch: &Path, toolchain: Toolchain) -> Result<Volume> {
    let dir = scratch.join(format!("store-{toolchain}"));
    files::create_dir(&dir)?;
    let id = Digest::of([dir.as_os_str().as_encoded_bytes()]).short();
    let name = format!("pull-request-{id}");
    Ok(Volume { name, dir })
}

/// The directory of the ledger's records and locks for a store.
pub fn records(cache: &Cache, store: &Volume) -> PathBuf {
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

/// The file among the `records` that is locked while a node is built or used.
pub fn lock(records: &Path, node: &DagHash) -> PathBuf {
    records.join(format!("{node}.lock"))
}

/// Drops the records of a store that has been removed.
pub fn forget_store(cache: &Cache, store: &Volume) -> files::Result<()> {
    files::remove(&records(cache, store))
}

/// The hashes that Spack's database lists as installed.
pub fn installed(store: &Volume, padding: &Path) -> Result<BTreeSet<String>> {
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
    let index = padding.join(".spack-db/index.json");
    let Some(json) = untrusted::read(&store.dir, index, DATABASE_LIMIT)? else {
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

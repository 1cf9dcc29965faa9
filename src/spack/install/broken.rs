//! The nodes whose builds have failed in one campaign, so that no other package builds them again.
//!
//! A node is known by the digest of its inputs, so a repaired recipe is another node. Its record is
//! written and read under the ledger's lock on it, so a build beside this one waits and finds it.
//! A copy of the log lies beside the record, since the failed build's directory may go before it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, slice};

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use crate::diagnosis::{Category, Diagnosis, diagnose_packages};
use crate::files::{self, At, Versioned, tree};
use crate::spack::Result;
use crate::spack::concretize::graph::Node;
use crate::spack::phase::Run;

#[derive(Serialize, Deserialize)]
struct Record {
    diagnosis: Diagnosis,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
    const IS_CACHE: bool = true;
}

fn path(run: &Run<'_>, ledger: &Ledger<'_>, node: &Node) -> Option<PathBuf> {
    let dir = run.builder.layout.project.broken_nodes.as_ref()?;
    Some(dir.join(format!("{}.json", ledger.inputs_and_caches(node))))
}

fn log_beside(record: &Path) -> PathBuf {
    record.with_extension("log")
}

/// The failure of a dependency that would have to be built, if it has failed before. Its log is put
/// among this verification's own, as if it had failed here.
pub fn known(run: &Run<'_>, ledger: &Ledger<'_>) -> Result<Option<Diagnosis>> {
    let found = ledger.stale_dependencies().into_iter().find_map(|node| {
        let path = path(run, ledger, node)?;
        let record: Record = files::load(&path).ok()??;
        tracing::debug!(%node, "not built, since it has failed in this campaign");
        Some((log_beside(&path), record.diagnosis))
    });
    let Some((kept, mut diagnosis)) = found else {
        return Ok(None);
    };
    let name = diagnosis.log.as_deref().and_then(Path::file_name);
    diagnosis.log = name.map(|name| run.work.logs().join(name));
    if let Some(own) = &diagnosis.log {
        tree::copy_file(&kept, own)?;
    }
    Ok(Some(diagnosis))
}

/// Records each node that has left one of the `logs` of a failure. `found` is the build's cause.
pub fn record(
    run: &Run<'_>,
    ledger: &Ledger<'_>,
    logs: &[(String, PathBuf)],
    found: &Diagnosis,
) -> Result<()> {
    let project = &run.builder.layout.project;
    if project.broken_nodes.is_none() {
        return Ok(());
    }
    let finished = ledger.finished()?;
    // As a dependency, the root would run no tests, and might come from a binary cache.
    let root_counts = !run.request.extras.test && project.build_cache.is_none();
    for node in ledger.stale().filter(|it| !finished.contains(it)) {
        let is_one = (ledger.stale()).all(|it| it == node || it.name != node.name);
        let diagnosis = match logs.iter().find(|(name, _)| *name == node.name) {
            _ if !is_one || node == ledger.graph.root() && !root_counts => continue,
            _ if found.package.as_ref() == Some(&node.name) => found.clone(),
            Some(log) => diagnose_packages(slice::from_ref(log), &[])?,
            None => continue,
        };
        let may_pass = diagnosis.category == Category::Fetch || diagnosis.category.is_host_fault();
        if let Some(path) = path(run, ledger, node).filter(|_| !may_pass) {
            if let Some(log) = &diagnosis.log {
                let mut log = File::open(log).at("read", log)?;
                files::write_with(&log_beside(&path), |to| io::copy(&mut log, to).map(drop))?;
            }
            files::save(&path, &Record { diagnosis })?;
        }
    }
    Ok(())
}

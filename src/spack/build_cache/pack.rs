//! Packs the installs of a verification that has passed, for the push that ends its command.

use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::directory::{Directory, Manifest, SPECS};
use crate::files::{self, Digest, Versioned, untrusted};
use crate::runner::{End, Mount, Network};
use crate::spack::concretize::graph::Node;
use crate::spack::install::{self, ledger::Ledger};
use crate::spack::phase::{PhaseResult, Run, last_line};
use crate::spack::{DagHash, Error, Phase, Result, Role, background, scripts};
use crate::text;

const JOB: &str = "pack";
const RECORD: &str = "packed.json";

/// What `pack.py` is to pack.
#[derive(Serialize, JsonSchema)]
pub struct Request {
    nodes: Vec<DagHash>,
}

/// What a verification has packed. It is stored in its directory.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Packed {
    /// Dependencies first.
    pub packages: Vec<Package>,
    /// The externals that the root links to or runs, which no cache can hold.
    pub externals: Vec<String>,
    /// Why nothing could be packed.
    pub problem: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Package {
    pub name: String,
    pub version: String,
    pub hash: DagHash,
    /// `None` if its recipe forbids passing binaries on.
    pub entry: Option<Entry>,
    /// The directory that it was built from, in place of a release.
    pub local_source: Option<PathBuf>,
    pub is_from_cache: bool,
}

/// A package's manifest, and where a cache keeps that.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub manifest: Manifest,
}

impl Versioned for Packed {
    const VERSION: u64 = 1;
}

impl Versioned for Entry {
    const VERSION: u64 = 1;
}

impl Packed {
    pub fn load(work: &Path) -> files::Result<Option<Self>> {
        files::load(&work.join(RECORD))
    }
}

/// The blobs of all verifications beside the one in `work`, which share most of their nodes.
pub(super) fn outbox(work: &Path) -> Directory {
    Directory(work.with_file_name("outbox"))
}

/// Packs every installed node of the graph. A fault here is the push's, and not the verification's.
pub async fn run(run: &mut Run<'_>, ledger: &Ledger<'_>) -> PhaseResult<()> {
    if !run.builder.layout.project.is_for_push {
        return Ok(());
    }
    run.start(JOB)?;
    let packed = match pack(run, ledger).await {
        Ok(packed) => packed,
        Err(Error::Cancelled) => return Err(Error::Cancelled.into()),
        Err(error) => Packed {
            problem: Some(text::redact(&text::plain(&text::sentence(&error)))),
            ..Packed::default()
        },
    };
    let count = text::count(packed.packages.len(), "package");
    run.finish(
        packed.problem.is_none(),
        packed.problem.as_ref().unwrap_or(&count),
    );
    Ok(files::save(&run.work.path().join(RECORD), &packed)?)
}

async fn pack(run: &Run<'_>, ledger: &Ledger<'_>) -> Result<Packed> {
    let (graph, layout) = (ledger.graph, &run.builder.layout);
    let outbox = outbox(run.work.path());
    let receipt = |node: &Node, prefix: Digest| {
        outbox
            .0
            .join(format!("{}-{}.json", node.hash, prefix.short()))
    };
    // A build tool that Spack did without has no prefix.
    let installed = graph
        .installable()
        .filter_map(|it| Some((it, ledger.recorded_prefix(it)?)));
    let installed: Vec<_> = installed
        .map(|(node, prefix)| (node, receipt(node, prefix)))
        .collect();
    let new: Vec<_> = installed
        .iter()
        .filter(|(_, receipt)| !receipt.exists())
        .collect();

    let mut withheld = Vec::new();
    if !new.is_empty() {
        withheld = ask_spack(
            run,
            ledger,
            new.iter().map(|(node, _)| node.hash.clone()).collect(),
        )
        .await?;
    }
    // After the job, so that this speaks of what the job has read.
    for node in graph.installable() {
        if !ledger.is_as_recorded(node).await? {
            return Err(Error::Unpacked(format!(
                "{node} has changed since it was verified"
            )));
        }
    }
    let left = Directory(run.work.phase(JOB).join("cache"));
    for (node, receipt) in new
        .into_iter()
        .filter(|(it, _)| !withheld.contains(&it.hash))
    {
        let entry = entry_of(node, &left)?;
        let (from, to, manifest) = (left.clone(), outbox.clone(), entry.manifest.clone());
        background(&run.builder.cancel, move || to.take_blobs(&manifest, &from)).await?;
        files::save(receipt, &entry)?;
    }
    files::remove(&left.0)?;

    let package = |(node, receipt): (&Node, PathBuf)| {
        let source = node.dev_path.as_ref();
        Result::Ok(Package {
            name: node.name.clone(),
            version: node.version.clone(),
            hash: node.hash.clone(),
            entry: files::load(&receipt)?,
            local_source: source
                .map(|it| layout.built_from(it).map_or(it.clone(), Mount::host_path)),
            is_from_cache: ledger.is_from_binary_cache(node),
        })
    };
    let external = |node: &Node| {
        Some(format!(
            "{node} in {}",
            node.external_prefix.as_ref()?.display()
        ))
    };
    Ok(Packed {
        packages: installed.into_iter().map(package).collect::<Result<_>>()?,
        externals: graph
            .run_time_of(graph.root())
            .into_iter()
            .filter_map(external)
            .collect(),
        problem: None,
    })
}

/// Runs the job, and returns the nodes that it has withheld.
async fn ask_spack(
    run: &Run<'_>,
    ledger: &Ledger<'_>,
    nodes: Vec<DagHash>,
) -> Result<Vec<DagHash>> {
    let mut job = install::job_named(run, ledger, Role::Use, JOB)?;
    run.work.clear(JOB)?;
    (job.network, job.gpus) = (Network::None, Vec::new());
    let request = run.scripts.request("pack.json", &Request { nodes })?;
    job.argv = run.scripts.spack_python("pack.py", [request]);
    let outcome = run
        .transcript
        .follow(&job.log, run.builder.run_once(&job))
        .await??;
    match scripts::report(&run.work.phase(JOB), "withheld.json", Phase::Build)? {
        Some(withheld) if outcome.end == End::Exited(0) => Ok(withheld),
        _ => Err(Error::Unpacked(last_line(&job)?)),
    }
}

/// The manifest that the job has left for a node.
fn entry_of(node: &Node, left: &Directory) -> Result<Entry> {
    let dir = Path::new(SPECS).join(&node.name);
    let end = format!("-{}.spec.manifest.json", node.hash);
    let files = untrusted::resolve(&left.0, &dir)?.and_then(|it| fs::read_dir(it).ok());
    let mut names = files
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.file_name());
    let path = names
        .find(|it| it.to_string_lossy().ends_with(&end))
        .map(|it| dir.join(it));
    let found = path.and_then(|path| Some((left.manifest(&path)?, path)));
    let (manifest, path) =
        found.ok_or_else(|| Error::Unpacked(format!("Spack left out {node}")))?;
    Ok(Entry { path, manifest })
}

//! What a verification has left of a package that failed, for the planners.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::origins::Examination;
use super::release;
use crate::files::{self, Lock, LockMode, untrusted};
use crate::runner::{Access, Mount};
use crate::spack::concretize::Report;
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::toolchain::store;
use crate::spack::{Builder, Layout, Phase, Result, WorkDir, scripts};

#[derive(Default)]
pub struct FailedNode {
    /// Language → `name@version`.
    pub compilers: BTreeMap<String, String>,
    /// Its source: as it was patched if its build failed, and else as its archive has it.
    pub source: Option<PathBuf>,
}

impl FailedNode {
    /// What `work` has of `package`, which is nothing if the spec was not concretized. The caller
    /// removes the job that this may take.
    pub async fn of(builder: &Builder, work: &WorkDir, package: &str) -> Result<Self> {
        let Some(graph) = graph(&builder.layout, work)? else {
            return Ok(Self::default());
        };
        // A build tool may be in a graph twice.
        let nodes = graph.installable().filter(|node| node.name == package);
        let staged = nodes.map(|node| (node, staged_source(&builder.layout, work, node)));
        let Some((node, staged)) = staged.max_by_key(|(_, source)| source.is_some()) else {
            return Ok(Self::default());
        };
        let compilers = graph.compilers_of(node);
        Ok(Self {
            compilers: (compilers.map(|(it, by)| (it.to_owned(), by.to_string()))).collect(),
            source: match staged {
                Some(source) => Some(source),
                None => unpacked_source(builder, work, node).await?,
            },
        })
    }
}

async fn unpacked_source(
    builder: &Builder,
    work: &WorkDir,
    node: &Node,
) -> Result<Option<PathBuf>> {
    let Some(archive) = Examination::archive_of(builder, work, node)? else {
        return Ok(None);
    };
    let (work, name) = (work.within("dependency"), archive.display().to_string());
    let unpacked = release::unpack(builder, &work, &name, Some(archive)).await?;
    Ok(unpacked.ok().map(|(_, source)| source))
}

/// The graph that was concretized in `work`.
pub fn graph(layout: &Layout, work: &WorkDir) -> Result<Option<Graph>> {
    let phase = Phase::Concretize;
    let file = scripts::report(&work.phase(phase.key()), "spec.json", phase)?;
    let parts = file.zip(Report::read(work)?);
    let mut graph = parts.and_then(|(file, it)| Graph::new(file, it.nodes).ok());
    if let Some(graph) = &mut graph {
        graph.pad(&layout.padding());
    }
    Ok(graph)
}

/// A node's prefix on this machine, and a lock that keeps it from being rebuilt. `None` if it is not
/// there, or is being built.
pub fn borrow_prefix(builder: &Builder, node: &Node) -> files::Result<Option<(PathBuf, Lock)>> {
    let records = store::records(&builder.layout.project.cache, &builder.store);
    let lock = Lock::try_take(&store::lock(&records, &node.hash), LockMode::Shared)?;
    let found = |prefix| untrusted::resolve(&builder.store.dir, prefix).ok()?;
    let prefix = node.prefix.as_ref().and_then(found);
    Ok(prefix.filter(|it| it.is_dir()).zip(lock))
}

/// The stage that a node's build has left, as a read-only mount at the path that its logs name.
pub fn stage(layout: &Layout, work: &WorkDir, node: &Node) -> Option<Mount> {
    let build = work.state(Phase::Build.key());
    // On the host, the controller itself may have made it a link.
    let stages = if layout.backend.isolates() {
        untrusted::resolve(&build.host_path(), "stage").ok()??
    } else {
        (layout.stages_elsewhere(work)).unwrap_or_else(|| build.host_path().join("stage"))
    };
    let name = format!("spack-stage-{}-{}-{}", node.name, node.version, node.hash);
    // Spack may put the user's name in between.
    let users = fs::read_dir(&stages).ok()?.flatten();
    let places = users.map(|it| PathBuf::from(it.file_name()));
    let mut places = [PathBuf::new()].into_iter().chain(places);
    places.find_map(|place| {
        let relative = place.join(&name);
        let is_plain = |c: char| c.is_alphanumeric() || "/._+-@=".contains(c);
        let dir = untrusted::resolve(&stages, &relative).ok()??;
        let is_usable = dir.is_dir() && relative.to_str()?.chars().all(is_plain);
        let target = build.target.join("stage").join(relative);
        is_usable.then(|| Mount::path(dir, target, Access::ReadOnly))
    })
}

fn staged_source(layout: &Layout, work: &WorkDir, node: &Node) -> Option<PathBuf> {
    untrusted::resolve(&stage(layout, work, node)?.host_path(), "spack-src").ok()?
}

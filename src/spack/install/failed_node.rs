//! What a verification has left of a dependency that failed, for the repair rules.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::origins::Examination;
use super::release;
use crate::files::untrusted;
use crate::spack::concretize::Report;
use crate::spack::concretize::graph::{Graph, Node};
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
        let phase = Phase::Concretize;
        let file = scripts::report(&work.phase(phase.key()), "spec.json", phase)?;
        let parts = file.zip(Report::read(work)?);
        let Some(graph) = parts.and_then(|(file, it)| Graph::new(file, it.nodes).ok()) else {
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

fn staged_source(layout: &Layout, work: &WorkDir, node: &Node) -> Option<PathBuf> {
    let build = work.phase(Phase::Build.key());
    // On the host, the controller itself may have made it a link.
    let stages = if layout.backend.isolates() {
        untrusted::resolve(&build, "stage").ok()??
    } else {
        build.join("stage")
    };
    let source = format!(
        "spack-stage-{}-{}-{}/spack-src",
        node.name, node.version, node.hash
    );
    // Spack may put the user's name in between.
    let users = fs::read_dir(&stages).ok()?.flatten();
    let places = users.map(|it| PathBuf::from(it.file_name()));
    let mut places = [PathBuf::new()].into_iter().chain(places);
    places.find_map(|it| untrusted::resolve(&stages, it.join(&source)).ok()?)
}

//! What a verification has left of a dependency that failed, for the repair rules.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::files::untrusted;
use crate::spack::concretize::Report;
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::{Layout, Phase, Result, WorkDir, scripts};

#[derive(Default)]
pub struct FailedNode {
    /// Language → `name@version`.
    pub compilers: BTreeMap<String, String>,
    /// Its source as it was patched. Only a build that failed leaves its stage.
    pub source: Option<PathBuf>,
}

impl FailedNode {
    /// Reads what `work` has of `package`, which is nothing if the spec was not concretized.
    pub fn read(layout: &Layout, work: &WorkDir, package: &str) -> Result<Self> {
        let phase = Phase::Concretize;
        let file = scripts::report(&work.phase(phase.key()), "spec.json", phase)?;
        let parts = file.zip(Report::read(work)?);
        let Some(graph) = parts.and_then(|(file, it)| Graph::new(file, it.nodes).ok()) else {
            return Ok(Self::default());
        };
        // A build tool may be in a graph twice.
        let nodes = graph.installable().filter(|node| node.name == package);
        let failed = nodes.map(|node| {
            let compilers = graph.compilers_of(node);
            Self {
                compilers: (compilers.map(|(it, by)| (it.to_owned(), by.to_string()))).collect(),
                source: staged_source(layout, work, node),
            }
        });
        Ok((failed.max_by_key(|it| it.source.is_some())).unwrap_or_default())
    }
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

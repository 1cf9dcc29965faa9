//! What the graph of a failed verification had for the package that is to be repaired.

use std::collections::BTreeMap;

use crate::spack::concretize::graph::Graph;

#[derive(Debug, Default)]
pub struct Attempted {
    /// `None` if the spec was not concretized.
    pub version: Option<String>,
    /// The package's boolean variants.
    pub variants: BTreeMap<String, bool>,
    /// Package → its version. Of one that the graph has twice, it is this package's own dependency.
    pub graph: BTreeMap<String, String>,
}

impl Attempted {
    pub fn of(graph: &Graph, package: &str) -> Self {
        let Some(node) = graph.installable().filter(|it| it.name == package).last() else {
            return Self::default();
        };
        let direct = (graph.nodes().iter()).filter(|it| node.dependencies.contains(&it.hash));
        let all = graph.nodes().iter().chain(direct);
        Self {
            version: Some(node.version.clone()),
            variants: node.variants.clone(),
            graph: (all.map(|it| (it.name.clone(), it.version.clone()))).collect(),
        }
    }
}

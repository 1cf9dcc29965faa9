//! A spec file as a picture needs it: the packages, and how each depends on others.

use serde::Serialize;

use super::spec_file::{SpecFile, SpecNode};
use crate::spack::DagHash;

#[derive(Debug, Serialize)]
pub struct Outline {
    /// The root comes first.
    nodes: Vec<Package>,
}

#[derive(Debug, Serialize)]
struct Package {
    name: String,
    version: String,
    hash: DagHash,
    external: bool,
    /// Such as `+shared`.
    variants: Vec<String>,
    dependencies: Vec<Dependency>,
}

#[derive(Debug, Serialize)]
struct Dependency {
    hash: DagHash,
    types: Vec<String>,
    provides: Vec<String>,
}

impl Outline {
    pub fn of(file: &SpecFile) -> Self {
        let nodes = file.spec.nodes.iter().map(Package::of).collect();
        Self { nodes }
    }
}

impl Package {
    fn of(node: &SpecNode) -> Self {
        let written = |(name, is_on)| format!("{}{name}", if is_on { '+' } else { '~' });
        let dependencies = node.dependencies.iter().map(|edge| Dependency {
            hash: edge.hash.clone(),
            types: edge.parameters.deptypes.clone(),
            provides: edge.parameters.virtuals.clone(),
        });
        Self {
            name: node.name.clone(),
            version: node.version.clone(),
            hash: node.hash.clone(),
            external: node.external.is_some(),
            variants: node.boolean_variants().map(written).collect(),
            dependencies: dependencies.collect(),
        }
    }
}

//! Spack's spec file, as far as the controller reads it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::spack::DagHash;
use crate::spack::toolchain::externals::{self, Externals, Tools};

#[derive(Deserialize)]
pub struct SpecFile {
    pub(super) spec: Body,
}

#[derive(Deserialize)]
pub(super) struct Body {
    /// The root comes first.
    pub nodes: Vec<SpecNode>,
}

#[derive(Deserialize)]
pub(super) struct SpecNode {
    pub name: String,
    pub version: String,
    pub hash: DagHash,
    pub external: Option<External>,
    /// Its variants and its compiler flags.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    #[serde(default)]
    pub dependencies: Vec<Edge>,
}

#[derive(Deserialize)]
pub(super) struct External {
    pub path: Option<PathBuf>,
    extra_attributes: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
pub(super) struct Edge {
    pub hash: DagHash,
    #[serde(default)]
    pub parameters: EdgeParameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct EdgeParameters {
    pub deptypes: Vec<String>,
    pub virtuals: Vec<String>,
}

impl SpecFile {
    /// What the image offered, as far as the spec file shows it.
    pub fn tools(self) -> Tools {
        let offered = |node: SpecNode| {
            let external = externals::External {
                spec: format!("{}@{}", node.name, node.version),
                extra_attributes: node.external?.extra_attributes?,
                ..Default::default()
            };
            Some((node.name, vec![external]))
        };
        let externals: Externals = self.spec.nodes.into_iter().filter_map(offered).collect();
        externals.into()
    }
}

impl SpecNode {
    pub fn boolean_variants(&self) -> impl Iterator<Item = (&String, bool)> {
        (self.parameters.iter()).filter_map(|(name, value)| Some((name, value.as_bool()?)))
    }

    /// The value of a variant that has a single one.
    pub fn variant(&self, name: &str) -> Option<&str> {
        self.parameters.get(name)?.as_str()
    }
}

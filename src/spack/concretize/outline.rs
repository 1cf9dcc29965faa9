//! A spec file as a picture needs it: the packages, and how each depends on others.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct Outline {
    /// The root comes first.
    nodes: Vec<Package>,
}

#[derive(Debug, Serialize)]
struct Package {
    name: Value,
    version: Value,
    hash: Value,
    external: bool,
    /// Such as `+shared`.
    variants: Vec<String>,
    dependencies: Vec<Dependency>,
}

#[derive(Debug, Serialize)]
struct Dependency {
    hash: Value,
    types: Vec<String>,
    provides: Vec<String>,
}

impl Outline {
    pub fn of(spec_file: &Value) -> Self {
        let nodes = items(&spec_file["spec"]["nodes"]).map(Package::of);
        Self {
            nodes: nodes.collect(),
        }
    }
}

impl Package {
    fn of(node: &Value) -> Self {
        let parameters = node["parameters"].as_object().into_iter().flatten();
        let variants = parameters.filter_map(|(name, value)| {
            let sign = if value.as_bool()? { '+' } else { '~' };
            Some(format!("{sign}{name}"))
        });
        let words = |list: &Value| Vec::deserialize(list).unwrap_or_default();
        let dependencies = items(&node["dependencies"]).map(|edge| Dependency {
            hash: edge["hash"].clone(),
            types: words(&edge["parameters"]["deptypes"]),
            provides: words(&edge["parameters"]["virtuals"]),
        });
        Self {
            name: node["name"].clone(),
            version: node["version"].clone(),
            hash: node["hash"].clone(),
            external: !node["external"].is_null(),
            variants: variants.collect(),
            dependencies: dependencies.collect(),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

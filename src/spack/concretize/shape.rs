//! A concrete spec without its hashes, which also change with the code of a recipe's methods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::PHASE;
use super::spec_file::{SpecFile, SpecNode};
use crate::spack::{DagHash, Error, Result, WorkDir, scripts};

/// The versions, variants, patches and edges of a graph.
pub struct Shape {
    pub hash: DagHash,
    /// `name@version` → each setting and each dependency of that node, in words.
    nodes: BTreeMap<String, BTreeSet<String>>,
    root: String,
}

impl Shape {
    /// Reads the graph that was concretized in `work`.
    pub fn read(work: &WorkDir) -> Result<Self> {
        let file = scripts::report(work.path(), "spec.json", PHASE)?;
        let missing = || Error::report(PHASE, work.spec_file(), "it is missing or empty");
        file.as_ref().and_then(Self::of).ok_or_else(missing)
    }

    fn of(file: &SpecFile) -> Option<Self> {
        let (all, mut nodes) = (&file.spec.nodes, BTreeMap::<_, BTreeSet<_>>::new());
        let name = |node: &SpecNode| format!("{}@{}", node.name, node.version);
        let names: BTreeMap<_, _> = all.iter().map(|it| (&it.hash, name(it))).collect();
        for node in all {
            let edges = node.dependencies.iter().filter_map(|edge| {
                let types = edge.parameters.deptypes.join(", ");
                Some(format!("^{} ({types})", names.get(&edge.hash)?))
            });
            let facts = nodes.entry(name(node)).or_default();
            facts.extend(node.parameters.iter().flat_map(settings).chain(edges));
        }
        let root = all.first()?;
        Some(Self {
            hash: root.hash.clone(),
            root: name(root),
            nodes,
        })
    }

    /// What each node has gained and lost since `earlier`, root first. A node that only one graph
    /// has shows as the edge to it.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut nodes: Vec<_> = self.nodes.iter().collect();
        nodes.sort_by_key(|(name, _)| **name != self.root);
        let mut changes = Vec::new();
        for (name, now) in nodes {
            let then = earlier.nodes.get(name).unwrap_or(now);
            changes.extend(now.difference(then).map(|it| format!("{name} gains {it}")));
            changes.extend(then.difference(now).map(|it| format!("{name} loses {it}")));
        }
        changes
    }
}

/// A variant, a set of flags or the patches, with an entry for each value.
fn settings((name, value): (&String, &Value)) -> Vec<String> {
    match value {
        Value::Bool(is_on) => vec![format!("{}{name}", if *is_on { '+' } else { '~' })],
        Value::Array(values) => values.iter().flat_map(|it| settings((name, it))).collect(),
        Value::String(text) => vec![format!("{name}={text}")],
        other => vec![format!("{name}={other}")],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shape(hash: &str, parameters: &Value, zlib: &str, types: &[&str]) -> Shape {
        let (own, other) = (hash.repeat(32), "z".repeat(32));
        let file = json!({"spec": {"nodes": [
            {"name": "zoo", "version": "1", "hash": own, "parameters": parameters,
             "dependencies": [{"hash": other, "parameters": {"deptypes": types}}]},
            {"name": "zlib", "version": zlib, "hash": other},
        ]}});
        Shape::of(&serde_json::from_value(file).unwrap()).unwrap()
    }

    #[test]
    fn all_but_a_hash_is_a_change() {
        let usual = json!({"shared": true, "patches": ["ab"], "cflags": []});
        let before = shape("a", &usual, "1.3", &["link"]);
        let changes = |now: Shape| now.changes_since(&before).join("; ");
        assert_eq!(changes(shape("b", &usual, "1.3", &["link"])), "");
        assert_eq!(
            changes(shape("a", &usual, "1.4", &["link"])),
            "zoo@1 gains ^zlib@1.4 (link); zoo@1 loses ^zlib@1.3 (link)"
        );
        assert_eq!(
            changes(shape("a", &usual, "1.3", &["build"])),
            "zoo@1 gains ^zlib@1.3 (build); zoo@1 loses ^zlib@1.3 (link)"
        );
        assert_eq!(
            changes(shape("a", &json!({"shared": false}), "1.3", &["link"])),
            "zoo@1 gains ~shared; zoo@1 loses +shared; zoo@1 loses patches=ab"
        );
    }
}

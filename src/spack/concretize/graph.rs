//! A concretized spec: Spack's spec file, joined with what `concretize.py` said of each node.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec_file::{Edge, SpecFile, SpecNode};
use crate::runner::Toolchain;
use crate::spack::result::NodeSummary;
use crate::spack::toolchain::externals::{self, Tools};
use crate::spack::{DagHash, Layout};

#[derive(Debug)]
pub struct Graph {
    /// Each node comes after its dependencies, so the root is last.
    nodes: Vec<Node>,
}

#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub version: String,
    pub hash: DagHash,
    /// Relative to the store. `None` for an external.
    pub prefix: Option<PathBuf>,
    pub external_prefix: Option<PathBuf>,
    /// The directory that it is built from, in place of a download.
    pub dev_path: Option<PathBuf>,
    /// Such as `cmake`, or `bundle` for one that only gathers dependencies.
    pub build_system: String,
    /// It is being verified or edited, so a binary from a cache would prove nothing.
    pub needs_source_build: bool,
    /// Its boolean variants.
    pub variants: BTreeMap<String, bool>,
    pub dependencies: Vec<DagHash>,
    /// Those of them that it links to or runs.
    pub run_time: Vec<DagHash>,
    /// The types of each dependency, such as `build` and `link`.
    pub types: BTreeMap<DagHash, Vec<String>>,
    /// Language → the node that compiles it.
    compilers: BTreeMap<String, DagHash>,
    /// The directories and files of its recipe, as jobs see them.
    pub recipe_files: Vec<PathBuf>,
    /// Patterns of libraries that its recipe says need not be found.
    pub unresolved_libraries: Vec<String>,
}

/// What `concretize.py` adds to a node of the spec file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeReport {
    pub(super) files: Vec<PathBuf>,
    prefix: Option<PathBuf>,
    unresolved_libraries: Vec<String>,
}

impl Graph {
    pub fn new(file: SpecFile, mut reports: BTreeMap<DagHash, NodeReport>) -> Result<Self, String> {
        let root = file.spec.nodes.first().ok_or("it has no nodes")?;
        let root = root.hash.clone();
        let mut pending = Vec::new();
        for node in file.spec.nodes {
            let report = reports.remove(&node.hash);
            let report = report.ok_or_else(|| format!("nothing is known of {}", node.name))?;
            pending.push(Node::new(node, report)?);
        }
        let (mut nodes, mut placed) = (Vec::new(), BTreeSet::new());
        while !pending.is_empty() {
            let ready = |node: &mut Node| node.dependencies.iter().all(|on| placed.contains(on));
            let layer: Vec<Node> = pending.extract_if(.., ready).collect();
            if layer.is_empty() {
                return Err("its nodes depend on themselves, or on ones that it lacks".into());
            }
            placed.extend(layer.iter().map(|node| node.hash.clone()));
            nodes.extend(layer);
        }
        let last = nodes.last_mut().filter(|last| last.hash == root);
        last.ok_or("it has more than one root")?.needs_source_build = true;
        Ok(Self { nodes })
    }

    /// Marks each node whose recipe draws on one of the `edited` directories.
    pub fn require_source_builds(&mut self, edited: &[PathBuf]) {
        for node in &mut self.nodes {
            let is_edited = node.recipe_files.iter().any(|file| edited.contains(file));
            node.needs_source_build |= is_edited;
        }
    }

    /// Puts a padded store's directories in front of each prefix.
    pub fn pad(&mut self, padding: &Path) {
        for prefix in self.nodes.iter_mut().filter_map(|it| it.prefix.as_mut()) {
            *prefix = padding.join(&prefix);
        }
    }

    pub fn root(&self) -> &Node {
        &self.nodes[self.nodes.len() - 1]
    }

    /// Dependencies first.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The nodes as a result lists them, root first.
    pub fn summary(&self) -> Vec<NodeSummary> {
        let summary = |node: &Node| NodeSummary {
            name: node.name.clone(),
            version: node.version.clone(),
            hash: node.hash.clone(),
            external: node.prefix.is_none(),
        };
        self.nodes.iter().rev().map(summary).collect()
    }

    /// The nodes that live in the store, dependencies first.
    pub fn installable(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.prefix.is_some())
    }

    /// All that a node links to or runs, however indirectly.
    pub fn run_time_of(&self, node: &Node) -> Vec<&Node> {
        let mut needed: BTreeSet<_> = node.run_time.iter().collect();
        let mut found = Vec::new();
        for other in self.nodes.iter().rev() {
            if needed.contains(&other.hash) {
                needed.extend(&other.run_time);
                found.push(other);
            }
        }
        found
    }

    pub fn compilers_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = (&'a str, &'a Node)> {
        node.compilers.iter().filter_map(|(language, hash)| {
            let compiler = self.nodes.iter().find(|node| node.hash == *hash)?;
            Some((language.as_str(), compiler))
        })
    }

    /// Language → `name@version`, for the root.
    pub fn compiler_names(&self) -> BTreeMap<String, String> {
        let compilers = self.compilers_of(self.root());
        (compilers.map(|(language, node)| (language.to_owned(), node.to_string()))).collect()
    }

    /// The packages that are built from a directory, each with the spec that says so.
    pub fn local_sources(&self) -> Vec<(&str, String)> {
        let mut pins = Vec::new();
        for node in &self.nodes {
            // It is a mount's target or in the cache, so it has no quote.
            let pin = |path: &PathBuf| format!("@={} dev_path='{}'", node.version, path.display());
            pins.extend((node.dev_path.as_ref()).map(|path| (node.name.as_str(), pin(path))));
        }
        pins
    }

    /// Why installing this graph would not show that `name` builds with `toolchain`.
    pub fn objection(&self, name: &str, toolchain: Toolchain, tools: &Tools) -> Option<String> {
        let root = self.root();
        if root.name != name {
            return Some(format!("concretization gave {root}, not {name}"));
        }
        if root.prefix.is_none() {
            return Some(format!(
                "{root} is configured as an external, so its recipe would not be built"
            ));
        }
        self.installable().find_map(|node| {
            let (language, compiler) = self.compilers_of(node).find(|(language, by)| {
                let own = tools.compiler(toolchain, language);
                by.name != own.package() || !externals::has_version(own, &by.version)
            })?;
            Some(format!(
                "{node} would compile {language} with {compiler}, \
                 which is not the {toolchain} toolchain's compiler"
            ))
        })
    }
}

impl Node {
    /// Whether Spack adds it to graphs by itself, to stand between a recipe and its tools.
    pub fn is_plumbing(&self) -> bool {
        let names = [
            "compiler-wrapper",
            "gcc-runtime",
            "intel-oneapi-runtime",
            "python-venv",
        ];
        names.contains(&self.name.as_str())
    }

    /// Where jobs find its prefix.
    pub fn prefix_in(&self, layout: &Layout) -> PathBuf {
        let mut prefix = layout.seen(&layout.store);
        prefix.extend(&self.prefix);
        prefix
    }

    fn new(node: SpecNode, report: NodeReport) -> Result<Self, String> {
        let prefix = report.prefix.filter(|_| node.external.is_none());
        // The controller deletes this directory before a rebuild.
        let is_own = |prefix: &PathBuf| {
            let mut parts = prefix.components();
            parts.all(|part| matches!(part, Component::Normal(_)))
                && prefix.to_string_lossy().ends_with(node.hash.as_str())
        };
        if node.external.is_none() && !prefix.as_ref().is_some_and(is_own) {
            return Err(format!("{} has no prefix of its own", node.name));
        }
        let mut compilers = BTreeMap::new();
        for edge in &node.dependencies {
            for language in externals::LANGUAGES {
                if edge.parameters.virtuals.iter().any(|name| name == language) {
                    compilers.insert(language.to_owned(), edge.hash.clone());
                }
            }
        }
        let at_run_time =
            |edge: &&Edge| (edge.parameters.deptypes.iter()).any(|it| it == "link" || it == "run");
        let run_time = node.dependencies.iter().filter(at_run_time);
        let run_time = run_time.map(|edge| edge.hash.clone()).collect();
        let types = |edge: &Edge| (edge.hash.clone(), edge.parameters.deptypes.clone());
        let variants = node.boolean_variants();
        Ok(Self {
            types: node.dependencies.iter().map(types).collect(),
            variants: (variants.map(|(name, is_on)| (name.clone(), is_on))).collect(),
            dev_path: node.variant("dev_path").map(PathBuf::from),
            build_system: node.variant("build_system").unwrap_or_default().to_owned(),
            name: node.name,
            version: node.version,
            hash: node.hash,
            prefix,
            external_prefix: node.external.and_then(|it| it.path),
            run_time,
            needs_source_build: false,
            dependencies: node.dependencies.into_iter().map(|on| on.hash).collect(),
            compilers,
            recipe_files: report.files,
            unresolved_libraries: report.unresolved_libraries,
        })
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `app` compiles C with `compiler`, an external.
    fn graph(compiler: &str, edit: impl Fn(&mut Value, &mut Value)) -> Result<Graph, String> {
        let (app, cc) = ("a".repeat(32), "c".repeat(32));
        let mut file = json!({"spec": {"nodes": [
            {"name": "app", "version": "1", "hash": app,
             "dependencies": [{"hash": cc, "parameters": {"virtuals": ["c"]}}]},
            {"name": compiler, "version": "14", "hash": cc, "external": {"path": "/usr"}},
        ]}});
        let report = |prefix| json!({"files": [], "prefix": prefix, "unresolved_libraries": []});
        let mut reports = json!({&app: report(Some(format!("x/app-{app}"))), &cc: report(None)});
        edit(&mut file["spec"]["nodes"], &mut reports[&app]);
        let file = serde_json::from_value(file).map_err(|error| error.to_string())?;
        Graph::new(file, serde_json::from_value(reports).unwrap())
    }

    fn objection(graph: &Graph, name: &str, toolchain: &str) -> Option<String> {
        graph.objection(name, Toolchain::named(toolchain), &Tools::default())
    }

    #[test]
    fn only_the_toolchains_own_compiler_will_do() {
        let by_gcc = graph("gcc", |_, _| {}).unwrap();
        assert_eq!(objection(&by_gcc, "app", "gcc"), None);
        assert_eq!(
            objection(&by_gcc, "app", "clang").unwrap(),
            "app@1 would compile c with gcc@14, which is not the clang toolchain's compiler"
        );
    }

    #[test]
    fn an_external_or_foreign_root_is_objected_to() {
        let external = graph("gcc", |nodes, _| nodes[0]["external"] = json!({})).unwrap();
        let cause = objection(&external, "app", "gcc").unwrap();
        assert!(cause.contains("external"), "{cause}");
        assert!(objection(&external, "other", "gcc").is_some());
    }

    #[test]
    fn a_prefix_must_be_the_nodes_own_directory_in_the_store() {
        let hash = "a".repeat(32);
        for prefix in [format!("/usr/{hash}"), format!("../{hash}"), "x".into()] {
            assert!(graph("gcc", |_, app| app["prefix"] = json!(prefix)).is_err());
        }
    }

    #[test]
    fn a_cycle_or_a_path_for_a_hash_is_refused() {
        let cycle = json!([{"hash": "a".repeat(32)}]);
        assert!(graph("gcc", |nodes, _| nodes[1]["dependencies"] = cycle.clone()).is_err());
        assert!(graph("gcc", |nodes, _| nodes[1]["hash"] = json!("../x")).is_err());
    }
}

//! Everything that a node is built from, including what Spack's hash ignores.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::Digest;
use crate::files::tree::{BYPRODUCTS, Stamps};
use crate::files::watch::{Contents, Edits, Watch};
use crate::runner::Backend;
use crate::spack::concretize::graph::{DagHash, Graph, Node};
use crate::spack::toolchain::builder::Builder;
use crate::spack::{Error, Phase, Result};

pub struct Inputs {
    /// A node's digest covers its dependencies' digests.
    digests: BTreeMap<DagHash, Digest>,
    /// Each node's own paths, and those of all that it depends on.
    paths: BTreeMap<DagHash, BTreeSet<PathBuf>>,
    contents: BTreeMap<PathBuf, Contents>,
    /// For a path, a file in it that was edited between the start of the concretization and its
    /// digest.
    raced: BTreeMap<PathBuf, PathBuf>,
}

impl Inputs {
    pub fn take(
        builder: &Builder,
        graph: &Graph,
        concretization_began: SystemTime,
    ) -> Result<Self> {
        let spack = builder.layout.project.spack.commit.as_deref();
        let (image, spack) = (builder.image.to_string(), spack.unwrap_or_default());
        let mut inputs = Self {
            digests: BTreeMap::new(),
            paths: BTreeMap::new(),
            contents: BTreeMap::new(),
            raced: BTreeMap::new(),
        };
        for node in graph.nodes() {
            let mut parts = vec![Digest::of([node.hash.as_str(), &image, spack])];
            let mut paths = BTreeSet::new();
            for path in paths_of(builder, node)? {
                parts.push(inputs.read(&path, concretization_began)?);
                paths.insert(path);
            }
            for dependency in &node.dependencies {
                parts.push(inputs.digests[dependency]);
                paths.extend(inputs.paths[dependency].iter().cloned());
            }
            inputs.digests.insert(node.hash.clone(), Digest::of(parts));
            inputs.paths.insert(node.hash.clone(), paths);
        }
        Ok(inputs)
    }

    fn read(&mut self, path: &Path, concretization_began: SystemTime) -> Result<Digest> {
        if !self.contents.contains_key(path) {
            let contents = Contents::of(path)?;
            let raced = contents.stamps.changed_since(concretization_began);
            (self.raced).extend(raced.map(|file| (path.to_owned(), file.to_owned())));
            self.contents.insert(path.to_owned(), contents);
        }
        Ok(self.contents[path].digest)
    }

    pub fn of(&self, node: &Node) -> Digest {
        self.digests[&node.hash]
    }

    /// Differs once one of a node's inputs has been written, whatever it holds by then.
    pub fn stamps_of(&self, node: &Node) -> Digest {
        let paths = self.paths[&node.hash].iter();
        Digest::of(paths.map(|path| self.contents[path].stamps.digest()))
    }

    /// An input that is no longer what the concretization read.
    pub fn changed(&self) -> Result<Option<PathBuf>> {
        self.changed_among(self.contents.keys())
    }

    /// As [`Self::changed`], of these nodes' inputs only.
    pub fn changed_for(&self, nodes: &[&Node]) -> Result<Option<PathBuf>> {
        self.changed_among(self.paths_for(nodes))
    }

    pub fn watch(&self, nodes: &[&Node]) -> Watch {
        let paths = self.paths_for(nodes).into_iter();
        let contents = paths.map(|path| (path.clone(), self.contents[path].clone()));
        Watch::start(contents.collect())
    }

    /// Whether a node that was finished at `time` can have read none of the `edits`.
    pub fn held_until(&self, node: &Node, time: SystemTime, edits: &Edits) -> bool {
        let mut edited = (self.paths[&node.hash].iter()).filter_map(|path| edits.get(path));
        edited.all(|last_sound| time < *last_sound)
    }

    fn paths_for(&self, nodes: &[&Node]) -> BTreeSet<&PathBuf> {
        nodes.iter().flat_map(|it| &self.paths[&it.hash]).collect()
    }

    fn changed_among<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p PathBuf>,
    ) -> Result<Option<PathBuf>> {
        for path in paths {
            let now = Stamps::take([path], BYPRODUCTS)?;
            let changed = self.contents[path].stamps.changes(&now).next();
            if let Some(file) = self.raced.get(path).map(PathBuf::as_path).or(changed) {
                return Ok(Some(file.to_owned()));
            }
        }
        Ok(None)
    }
}

fn paths_of(builder: &Builder, node: &Node) -> Result<Vec<PathBuf>> {
    let layout = &builder.layout;
    let local_source = node.dev_path.as_ref().map(|path| {
        let mounted = layout
            .built_from(path)
            .map(|from| from.path_in(Backend::Host));
        (path, mounted.or_else(|| layout.recipe_on_host(path)))
    });
    let recipe = node.recipe_files.iter();
    let recipe = recipe.map(|path| (path, layout.recipe_on_host(path)));
    let unreachable = |seen: &Path| Error::Report {
        phase: Phase::Concretize,
        file: seen.to_owned(),
        reason: format!("{node} is built from it, but it is in none of the mounted directories"),
    };
    recipe
        .chain(local_source)
        .map(|(seen, on_host)| on_host.ok_or_else(|| unreachable(seen)))
        .collect()
}

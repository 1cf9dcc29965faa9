//! Everything that a node is built from, including what Spack's hash ignores.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use crate::files::tree::{BYPRODUCTS, Stamps};
use crate::files::watch::{Contents, Edits};
use crate::files::{self, Digest};
use crate::runner::Mount;
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::toolchain::site_software;
use crate::spack::{Builder, DagHash, Error, Layout, Phase, Result, background};

/// The recipes and local sources of a graph, as they were just after its concretization.
pub struct Inputs {
    /// A node's digest covers its dependencies' digests.
    digests: BTreeMap<DagHash, Digest>,
    /// Each node's own paths, and those of all that it depends on.
    paths: BTreeMap<DagHash, BTreeSet<PathBuf>>,
    contents: BTreeMap<PathBuf, Contents>,
    /// For a path, a file in it that was edited between the start of the concretization and its
    /// digest.
    raced: BTreeMap<PathBuf, PathBuf>,
    cancel: CancellationToken,
}

impl Inputs {
    /// Digests the inputs of a graph whose concretization `began` then.
    pub async fn take(builder: &Builder, graph: &Graph, began: SystemTime) -> Result<Self> {
        let own = graph.nodes().iter().map(|it| paths_of(&builder.layout, it));
        let own = own.collect::<Result<Vec<_>>>()?;
        let all: BTreeSet<_> = own.iter().flatten().cloned().collect();
        let read = |path: PathBuf| Contents::of(&path).map(|it| (path, it));
        let read_all = move || all.into_iter().map(read).collect::<files::Result<_>>();
        let contents: BTreeMap<_, _> = background(&builder.cancel, read_all).await?;
        let raced = (contents.iter())
            .filter_map(|(path, it)| Some((path.clone(), it.stamps.changed_since(began)?.into())));
        let mut inputs = Self {
            digests: BTreeMap::new(),
            paths: BTreeMap::new(),
            raced: raced.collect(),
            contents,
            cancel: builder.cancel.clone(),
        };

        let spack = builder.layout.project.spack_identity();
        let (image, spack) = (builder.image.to_string(), spack.unwrap_or_default());
        for (node, own) in graph.nodes().iter().zip(own) {
            let mut parts = vec![Digest::of([node.hash.as_str(), &image, spack])];
            parts.extend(own.iter().map(|path| inputs.contents[path].digest));
            let external = (node.external_prefix.as_deref()).map(|it| (node.name.as_str(), it));
            parts.extend(site_software::digests(builder, external).await?);
            let mut paths = BTreeSet::from_iter(own);
            for dependency in &node.dependencies {
                parts.push(inputs.digests[dependency]);
                paths.extend(inputs.paths[dependency].iter().cloned());
            }
            inputs.digests.insert(node.hash.clone(), Digest::of(parts));
            inputs.paths.insert(node.hash.clone(), paths);
        }
        Ok(inputs)
    }

    /// The digest of all that a node is built from.
    pub fn of(&self, node: &Node) -> Digest {
        self.digests[&node.hash]
    }

    /// A digest that differs once an input of the node has been written, whatever it now holds.
    pub fn stamps_of(&self, node: &Node) -> Digest {
        let paths = self.paths[&node.hash].iter();
        Digest::of(paths.map(|path| self.contents[path].stamps.digest()))
    }

    /// [`Self::stamps_of`], as it would be now if the checkout `own` were the checkout `other`.
    pub fn stamps_in(&self, node: &Node, own: &Path, other: &Path) -> Option<Digest> {
        let moved = |path: &PathBuf| {
            path.strip_prefix(own)
                .map_or(path.clone(), |it| other.join(it))
        };
        let paths: BTreeSet<_> = self.paths[&node.hash].iter().map(moved).collect();
        let stamps = paths
            .iter()
            .map(|path| Some(Stamps::take([path], BYPRODUCTS).ok()?.digest()));
        Some(Digest::of(stamps.collect::<Option<Vec<_>>>()?))
    }

    /// An input that is no longer what the concretization read.
    pub async fn changed(&self) -> Result<Option<PathBuf>> {
        self.changed_among(self.contents.keys().collect()).await
    }

    /// As [`Self::changed`], of these nodes' inputs only.
    pub async fn changed_for(&self, nodes: &[&Node]) -> Result<Option<PathBuf>> {
        self.changed_among(self.paths_for(nodes)).await
    }

    /// What these nodes' inputs held, for a watch to compare them with.
    pub fn contents_for(&self, nodes: &[&Node]) -> BTreeMap<PathBuf, Contents> {
        let paths = self.paths_for(nodes).into_iter();
        let contents = paths.map(|path| (path.clone(), self.contents[path].clone()));
        contents.collect()
    }

    /// Whether a node that was finished at `time` can have read none of the `edits`.
    pub fn held_until(&self, node: &Node, time: SystemTime, edits: &Edits) -> bool {
        let mut edited = (self.paths[&node.hash].iter()).filter_map(|path| edits.get(path));
        edited.all(|last_sound| time < *last_sound)
    }

    fn paths_for(&self, nodes: &[&Node]) -> BTreeSet<&PathBuf> {
        nodes.iter().flat_map(|it| &self.paths[&it.hash]).collect()
    }

    async fn changed_among(&self, paths: BTreeSet<&PathBuf>) -> Result<Option<PathBuf>> {
        let roots: Vec<_> = paths.iter().copied().cloned().collect();
        let take = |root: PathBuf| Stamps::take([root], BYPRODUCTS);
        let take_all = move || roots.into_iter().map(take).collect::<files::Result<_>>();
        let stamps: Vec<_> = background(&self.cancel, take_all).await?;
        for (path, now) in paths.into_iter().zip(stamps) {
            let changed = self.contents[path].stamps.changes(&now).next();
            if let Some(file) = self.raced.get(path).map(PathBuf::as_path).or(changed) {
                return Ok(Some(file.to_owned()));
            }
        }
        Ok(None)
    }
}

/// The host's paths of a node's recipe, and of its local source.
fn paths_of(layout: &Layout, node: &Node) -> Result<Vec<PathBuf>> {
    let local_source = node.dev_path.as_ref().map(|path| {
        let mounted = layout.built_from(path).map(Mount::host_path);
        (path, mounted.or_else(|| layout.recipe_on_host(path)))
    });
    let recipe = node.recipe_files.iter();
    let recipe = recipe.map(|path| (path, layout.recipe_on_host(path)));
    let reason = format!("{node} is built from it, but it is in none of the mounted directories");
    let unreachable = |seen: &Path| Error::report(Phase::Concretize, seen, &reason);
    recipe
        .chain(local_source)
        .map(|(seen, on_host)| on_host.ok_or_else(|| unreachable(seen)))
        .collect()
}

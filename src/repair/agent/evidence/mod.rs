//! What a packager would look up about a failed verification, from what it has left behind.
//!
//! All of it was written by jobs, so a part that cannot be read is left out, and fails no plan.

mod build_log;
mod excerpt;
mod packages;
mod probes;
mod stage;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::path::PathBuf;

use serde::Serialize;

use super::sight::Sight;
use crate::diagnosis::Diagnosis;
use crate::files::{self, Lock, untrusted};
use crate::runner::{Access, Mount, Toolchain};
use crate::spack::concretize::graph::{Graph, Node};
use crate::spack::install::failed_node;
use crate::spack::{Builder, Layout, Phase, WorkDir};
use build_log::BuildLog;
pub use excerpt::without_chatter;
use stage::{LocalSource, Stage};

/// How many mounts may cover files in a stage, and in each prefix.
const COVERS_IN_A_STAGE: usize = 200;
const COVERS_IN_A_PREFIX: usize = 30;

/// What the prompt says of one toolchain's verification. Paths are as the agent sees them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Evidence {
    pub toolchain: Toolchain,
    pub stage: Option<PathBuf>,
    /// Whether the stage's source was a local tree, and so is not in it.
    pub is_local: bool,
    /// Whether the agent sees any prefix.
    pub has_prefixes: bool,
    /// The cause, the hint and the log around them.
    pub failure: String,
    /// The compiler's or linker's command that failed.
    pub failed_command: String,
    /// What Spack ran for the package, such as `cmake` with its arguments.
    pub commands: String,
    /// The compilers and flags that the commands do not show.
    pub environment: String,
    /// The failed probes in the configure step's own log.
    pub probes: String,
    /// The parts of the source that the failure points to.
    pub source: String,
    /// Each package of the graph, with its version and origin.
    pub packages: String,
}

/// What one toolchain's verification has left: its graph, its logs, a stage and prefixes.
pub struct Remains {
    layout: Layout,
    work: WorkDir,
    graph: Option<Graph>,
    /// The package that failed, or else the goal's.
    package: String,
    diagnoses: Vec<Diagnosis>,
    stage: Option<Mount>,
    /// Each with the lock that keeps other sessions from rebuilding it.
    prefixes: Vec<(Mount, Lock)>,
}

impl Remains {
    /// `reached` is the phase that failed, if the verification in `work` has ended.
    pub fn find(
        builder: &Builder,
        work: WorkDir,
        package: &str,
        reached: Option<Phase>,
        diagnoses: Vec<Diagnosis>,
    ) -> files::Result<Self> {
        let layout = &builder.layout;
        let graph = failed_node::graph(layout, &work).ok().flatten();
        let nodes = || graph.iter().flat_map(Graph::installable);
        let stage = (nodes().filter(|it| it.name == package))
            .find_map(|node| failed_node::stage(layout, &work, node));

        // Until the build is over, a prefix of the root's is an earlier build's, or half of one.
        let is_built = !matches!(
            reached,
            None | Some(Phase::Check | Phase::Concretize | Phase::Build)
        );
        let root = graph.as_ref().map(Graph::root);
        let mut prefixes = Vec::new();
        for node in nodes().filter(|it| is_built || Some(*it) != root) {
            if let Some((prefix, lock)) = failed_node::borrow_prefix(builder, node)? {
                let mount = Mount::path(prefix, node.prefix_in(layout), Access::ReadOnly);
                prefixes.push((mount, lock));
            }
        }
        Ok(Self {
            layout: layout.clone(),
            package: package.into(),
            work,
            graph,
            diagnoses,
            stage,
            prefixes,
        })
    }

    /// The version of a package in the graph.
    pub fn version_of(&self, package: &str) -> Option<&str> {
        let mut nodes = self.graph.iter().flat_map(|it| it.nodes().iter().rev());
        nodes.find(|it| it.name == package).map(|it| &*it.version)
    }

    /// The package that failed, and those of its dependencies that its recipe could bound.
    pub fn suspects(&self) -> Vec<&str> {
        let Some((graph, node)) = self.graph.as_ref().zip(self.node()) else {
            return Vec::new();
        };
        let is_chosen = |it: &&Node| {
            node.dependencies.contains(&it.hash)
                && !it.is_plumbing()
                && !["glibc", "musl"].contains(&&*it.name)
                && graph.compilers_of(node).all(|(_, by)| by != *it)
        };
        let dependencies = graph.nodes().iter().filter(is_chosen);
        let all = [node].into_iter().chain(dependencies);
        all.map(|it| &*it.name).collect()
    }

    pub fn package(&self) -> &str {
        &self.package
    }

    /// The failed package's source on this machine, as it was patched.
    pub fn source(&self) -> Option<PathBuf> {
        untrusted::resolve(&self.stage.as_ref()?.host_path(), "spack-src").ok()?
    }

    /// The evidence, and the mounts that it mentions. `told` is what the prompt has elsewhere.
    pub fn examine(&self, sight: &Sight, told: &str) -> files::Result<(Evidence, Vec<Mount>)> {
        let mut mounts = Vec::new();
        for (prefix, _) in &self.prefixes {
            mounts.extend(sight.show(prefix, COVERS_IN_A_PREFIX)?);
        }
        let mut evidence = Evidence {
            toolchain: self.layout.toolchain,
            is_local: self.local_source().is_some(),
            has_prefixes: !mounts.is_empty(),
            packages: packages::describe(self, &mounts),
            ..Evidence::default()
        };
        if let Some(stage) = &self.stage {
            let shown = sight.show(stage, COVERS_IN_A_STAGE)?;
            evidence.stage = shown.first().map(|it| self.layout.seen(it));
            mounts.extend(shown);
        }
        let Some(first) = self.diagnoses.first() else {
            return Ok((evidence, mounts));
        };

        let log = self.build_log(first);
        let failures = self.diagnoses.iter();
        let failures = failures.map(|it| excerpt::tidy(it, &log, told));
        evidence.failure = failures.collect::<Vec<_>>().join("\n");
        evidence.commands = log.commands();
        evidence.failed_command = log.failed_command();
        let stage = self.stage.as_ref().map(|it| Stage {
            dir: it.host_path(),
            seen: self.layout.seen(it),
            local: self.local_source(),
            sight,
        });
        if let Some(stage) = &stage {
            evidence.environment = stage.environment();
            evidence.source = stage.pointed_to(first, log.directory.as_deref());
        }
        let prefixes = self.prefixes.iter().map(|(prefix, _)| prefix);
        if let Some(libraries) = packages::with_symbol(&first.cause, prefixes) {
            evidence.packages = format!("{}\n\n{libraries}", evidence.packages);
        }
        if log.failed_to_configure() {
            let nested = stage.zip(log.configuring.as_ref());
            let nested = nested.and_then(|(stage, dir)| stage.open(&dir.join("config.log")));
            let own = nested.or_else(|| self.log(&format!("{}-configure", self.package)));
            let own = own.map(|it| probes::failed(it, &first.cause));
            evidence.probes = own.unwrap_or_default();
        }
        Ok((evidence, mounts))
    }

    /// The node that failed.
    fn node(&self) -> Option<&Node> {
        let mut nodes = self.graph.as_ref()?.nodes().iter().rev();
        nodes.find(|it| it.name == self.package)
    }

    fn local_source(&self) -> Option<LocalSource> {
        let seen = self.node()?.dev_path.clone()?;
        let mount = self.layout.built_from(&seen)?;
        Some(LocalSource {
            dir: mount.host_path(),
            shown: self.layout.seen(mount),
            seen,
        })
    }

    /// The package's own log, or else its part of the whole build's.
    fn build_log(&self, diagnosis: &Diagnosis) -> BuildLog {
        let names = [format!("{}-build", self.package), "build".into()];
        let read = |name: &String| {
            let is_causal = diagnosis.log.as_ref() == Some(&self.work.log(name));
            let line = diagnosis.line.filter(|_| is_causal);
            let file = self.log(name)?;
            Some(BuildLog::read(file, &self.package, diagnosis, line))
        };
        names.iter().find_map(read).unwrap_or_default()
    }

    fn log(&self, name: &str) -> Option<File> {
        untrusted::open(&self.work.logs(), format!("{name}.log")).ok()?
    }
}

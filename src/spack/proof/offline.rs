//! One build of the materials, in a new store and with no network, and the evidence of that.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::materials::Materials;
use super::resource::{Kind, Resource};
use super::{Error, Failure, Prover, Result, Step, Verdict};
use crate::files::{At, Digest, tree, untrusted};
use crate::runner::{ImageId, NetworkRecord, Toolchain, Volume};
use crate::spack::concretize::graph::Graph;
use crate::spack::{Builder, Checks, Layout, Phase, Spec, WorkDir, scripts, verify};

/// Two accounts that a build had no network: its own, and one from outside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Isolation {
    pub inside: Inside,
    #[serde(rename = "podman")]
    pub outside: NetworkRecord,
}

/// What `isolation.py` saw in the build's container, before it started Spack.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inside {
    pub interfaces: Vec<String>,
    pub routes: Vec<String>,
    pub net_admin: bool,
    pub in_store: Vec<String>,
}

impl Isolation {
    fn breach(&self) -> Option<String> {
        let (inside, outside) = (&self.inside, &self.outside);
        if outside.mode != "none" || !outside.addresses.is_empty() {
            let (witness, mode) = (outside.witness(), &outside.mode);
            Some(format!("{witness} records the network {mode:?}"))
        } else if inside.interfaces != ["lo"] {
            Some(format!("it has the interfaces {:?}", inside.interfaces))
        } else if let Some(route) = inside.routes.first() {
            Some(format!("it has the route {route:?}"))
        } else if inside.net_admin {
            Some("it may change its network".into())
        } else {
            let found = inside.in_store.first();
            found.map(|name| format!("its store already held {name:?}"))
        }
    }
}

/// A build that went well. Its store lasts until the prover tidies up.
pub struct Built {
    pub isolation: Isolation,
    pub installed: Vec<Resource>,
    /// Where on the host each of those is.
    pub paths: BTreeMap<String, PathBuf>,
    pub log: PathBuf,
    pub checks: Checks,
    pub warnings: Vec<String>,
}

/// What is built, and with what.
pub struct Build<'a> {
    pub spec: &'a Spec,
    pub toolchain: Toolchain,
    pub image: &'a ImageId,
    pub materials: &'a Materials,
}

impl Prover<'_> {
    /// A builder on the materials alone. Two with different `name`s share nothing writable.
    pub(super) async fn sealed(&self, build: &Build<'_>, name: &str) -> Result<Builder> {
        let (cache, limits) = (self.scratch().join(name), self.limits);
        let project = self.background(build.materials, move |it| it.project(&cache, limits));
        let project = project.await?;
        let store = self.runner.scratch_volume().await?;
        let sources = build.materials.downloads();
        let layout = Layout::sealed(project, build.toolchain, store.clone(), &sources);
        Ok(self.builder(layout, build.image, store))
    }

    pub(super) async fn build_offline(&self, build: &Build<'_>, name: &str) -> Step<Built> {
        let Materials { graph, plan, .. } = build.materials;
        let request = self.request(build.spec, &format!("{}-{name}", build.toolchain));
        let builder = self.sealed(build, name).await?;
        let result = verify::concretized(&builder, &request, graph, &plan.spec_file).await?;

        let isolation = self.isolation(&request.work).await?;
        if let Some(breach) = isolation.as_ref().and_then(Isolation::breach) {
            return Err(Error::NotIsolated(breach).into());
        }
        if let Some(failure) = result.failure {
            let failure = Failure::of_build(failure.diagnosis, &request.transcript);
            return Verdict::Failed(failure).stop();
        }
        let unseen = || Error::NotIsolated("its container left no account of itself".into());
        let isolation = isolation.ok_or_else(unseen)?;
        let mut nodes = graph.installable().map(ToString::to_string);
        if let Some(node) = nodes.find(|node| !result.built.contains(node)) {
            return Err(Error::NotIsolated(format!("{node} was not built here")).into());
        }
        let store = builder.store;
        let digests = self.background(graph, move |graph| installed(&store, graph));
        let (installed, paths) = digests.await?;
        Ok(Built {
            isolation,
            installed,
            paths,
            log: request.transcript,
            checks: result.checks,
            warnings: result.warnings,
        })
    }

    async fn isolation(&self, work: &WorkDir) -> Result<Option<Isolation>> {
        let outside = self.runner.network_record(&work.job_name("build")).await?;
        let inside = scripts::report(&work.phase("build"), "isolation.json", Phase::Build);
        let inside = inside.ok().flatten();
        Ok(inside.map(|inside| Isolation { inside, outside }))
    }
}

/// Digests every node's files and links, apart from `.spack`, which is full of times.
fn installed(store: &Volume, graph: &Graph) -> Result<(Vec<Resource>, BTreeMap<String, PathBuf>)> {
    let (mut resources, mut paths) = (Vec::new(), BTreeMap::new());
    for node in graph.installable() {
        let prefix = node.prefix.as_deref().unwrap_or_else(|| "".as_ref());
        let gone = || Error::Unusable(format!("the prefix of {node} has gone"));
        let prefix = untrusted::resolve(&store.dir, prefix)?.ok_or_else(gone)?;
        let dir = format!("{}-{}-{}", node.name, node.version, node.hash.short());
        let entries = tree::entries(&prefix, &[])?.into_iter();
        for (below, found) in entries.filter(|(below, _)| !below.starts_with(".spack")) {
            let path = prefix.join(&below);
            let (kind, digest) = if found.is_file() {
                (Kind::File, Digest::of_file(&path)?)
            } else if found.is_symlink() {
                let target = fs::read_link(&path).at("read", &path)?;
                (Kind::Link, Digest::of_bytes(target.as_os_str().as_bytes()))
            } else {
                continue;
            };
            let name = format!("{dir}/{}", below.display());
            resources.push(Resource::new(kind, &name, &digest));
            paths.insert(name, path);
        }
    }
    Ok((resources, paths))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn either_witness_can_show_a_breach() {
        let sound = json!({
            "inside": {"interfaces": ["lo"], "routes": [], "netAdmin": false, "inStore": []},
            "podman": {"mode": "none", "addresses": []},
        });
        let breach = |value| serde_json::from_value::<Isolation>(value).unwrap().breach();
        assert_eq!(breach(sound.clone()), None);
        for (witness, key, value) in [
            ("inside", "interfaces", json!(["lo", "tap0"])),
            ("inside", "routes", json!(["00000000 on tap0"])),
            ("inside", "netAdmin", json!(true)),
            ("inside", "inStore", json!([".spack-db"])),
            ("podman", "mode", json!("slirp4netns")),
            ("podman", "addresses", json!(["192.0.2.1"])),
        ] {
            let mut seen = sound.clone();
            seen[witness][key] = value;
            assert!(breach(seen).is_some(), "{key}");
        }
    }
}

//! The proof as it is stored: an in-toto Statement v1 with SLSA provenance v1.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::materials::{PACKAGES, Plan};
use super::offline::Build;
use super::resource::{Kind, Resource, compare};
use super::{Error, Facts, Isolation, Result};
use crate::files::archive::{self, Difference};
use crate::files::{self, At, Digest, tree, untrusted};
use crate::runner::Toolchain;
use crate::spack::concretize::graph::Graph;
use crate::spack::concretize::spec_file::SpecFile;
use crate::spack::{Checks, Spec};

const STATEMENT: &str = "https://in-toto.io/Statement/v1";
const PROVENANCE: &str = "https://slsa.dev/provenance/v1";
/// The version of this format.
const BUILD_TYPE: &str = "urn:spack-agent:offline-build:v1";
/// The checksum's key. It shows damage, and is no signature. Every version computes it alike.
const CHECKSUM: &str = "spackAgent_checksum";
const SIZE_LIMIT: u64 = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    pub(super) subject: Vec<Resource>,
    predicate_type: String,
    predicate: Provenance,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provenance {
    build_definition: Definition,
    run_details: Details,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    build_type: String,
    external_parameters: Asked,
    internal_parameters: Concretized,
    resolved_dependencies: Vec<Resource>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Asked {
    spec: Spec,
    toolchain: Toolchain,
}

#[derive(Debug, Serialize, Deserialize)]
struct Concretized {
    #[serde(flatten)]
    plan: Plan,
    compilers: BTreeMap<String, String>,
    externals: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Details {
    builder: Builder,
    metadata: Run,
    byproducts: Vec<Resource>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Builder {
    id: String,
    version: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    pub invocation_id: String,
    pub started_on: Timestamp,
    pub finished_on: Timestamp,
    #[serde(rename = "spackAgent_isolation")]
    pub isolation: Isolation,
    /// The files that differed between two builds, if there were two.
    #[serde(rename = "spackAgent_varying")]
    pub varying: Option<Vec<Difference>>,
}

impl Statement {
    pub(super) fn new(
        build: &Build<'_>,
        inputs: Vec<Resource>,
        installed: Vec<Resource>,
        log: Resource,
        run: Run,
    ) -> Self {
        let (spec, toolchain, graph) =
            (build.spec.clone(), build.toolchain, &build.materials.graph);
        let version = [("spack-agent".into(), env!("CARGO_PKG_VERSION").into())];
        let spack = (build.materials.release()).map(|it| ("spack".into(), it.version));
        let build_definition = Definition {
            build_type: BUILD_TYPE.into(),
            external_parameters: Asked { spec, toolchain },
            internal_parameters: Concretized {
                plan: Plan::clone(&build.materials.plan),
                compilers: graph.compiler_names(),
                externals: externals(graph),
            },
            resolved_dependencies: inputs,
        };
        let run_details = Details {
            builder: Builder {
                id: format!("urn:spack-agent:{}", run.isolation.outside.backend),
                version: version.into_iter().chain(spack).collect(),
            },
            metadata: run,
            byproducts: vec![log],
        };
        Self {
            kind: STATEMENT.into(),
            subject: installed,
            predicate_type: PROVENANCE.into(),
            predicate: Provenance {
                build_definition,
                run_details,
            },
        }
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let mut value = serde_json::to_value(self).at("write", path)?;
        value[CHECKSUM] = checksum(&mut value).into();
        Ok(files::write(path, format!("{value:#}\n"))?)
    }

    /// Reads a proof that need not be trusted, or says why it is not the one that was written.
    pub fn read(path: &Path) -> Result<std::result::Result<Self, String>> {
        let real = path.canonicalize().at("read", path)?;
        let (dir, name) = (real.parent().unwrap_or(&real), real.file_name());
        let bytes = untrusted::read(dir, name.unwrap_or_default(), SIZE_LIMIT)?;
        let mut value: Value = match serde_json::from_slice(&bytes.unwrap_or_default()) {
            Ok(value) => value,
            Err(error) => return Ok(Err(format!("it is damaged, or is no proof: {error}"))),
        };
        let Some(stated) = value.as_object_mut().and_then(|all| all.remove(CHECKSUM)) else {
            return Ok(Err(
                "it has no checksum, so it is damaged or no proof".into()
            ));
        };
        if stated != checksum(&mut value) {
            return Ok(Err("it has changed since it was written".into()));
        }
        let found = &value["predicate"]["buildDefinition"]["buildType"];
        if found != BUILD_TYPE {
            let (path, found) = (path.to_owned(), found.to_string());
            return Err(Error::OtherType { path, found });
        }
        Ok(serde_json::from_value(value).map_err(|error| format!("it is incomplete: {error}")))
    }

    /// Fails if the file is a proof or a bundle of a type that this program does not know.
    pub fn refuse_to_replace(path: &Path) -> Result<()> {
        if archive::is_archive(path).unwrap_or(false) {
            return Ok(archive::refuse_newer(path)?);
        }
        match Self::read(path) {
            Err(error @ Error::OtherType { .. }) => Err(error),
            _ => Ok(()),
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.predicate.build_definition.external_parameters.spec
    }

    pub fn toolchain(&self) -> Toolchain {
        (self.predicate.build_definition.external_parameters).toolchain
    }

    /// Whether a recipe's `dir`, in the checkout `packages`, is now as the proof lists it.
    pub fn lists(&self, packages: &Path, dir: &Path) -> Result<bool> {
        let own = Path::new(PACKAGES).join(dir.strip_prefix(packages).unwrap_or(dir));
        let mut listed = self.resources(&[Kind::Recipe]);
        listed.retain(|it| Path::new(&it.name).starts_with(&own));
        let mut found = Vec::new();
        for (name, _) in tree::entries(dir, tree::BYPRODUCTS)? {
            if dir.join(&name).is_file() {
                let digest = Digest::of_file(&dir.join(&name))?;
                let name = own.join(name).display().to_string();
                found.push(Resource::new(Kind::Recipe, &name, &digest));
            }
        }
        Ok(compare(&listed, &found).is_empty())
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.predicate.build_definition.internal_parameters.plan
    }

    pub(super) fn varying(&self) -> &[Difference] {
        let varying = &self.predicate.run_details.metadata.varying;
        varying.as_deref().unwrap_or_default()
    }

    /// Its inputs and its log, of the kinds that are `wanted`.
    pub(super) fn resources(&self, wanted: &[Kind]) -> Vec<Resource> {
        let inputs = &self.predicate.build_definition.resolved_dependencies;
        let all = inputs.iter().chain(&self.predicate.run_details.byproducts);
        let all = all.filter(|one| wanted.contains(&one.annotations.kind));
        all.cloned().collect()
    }

    /// What it says in words, and its own spec file does not bear out.
    pub(super) fn contradiction(&self, graph: &Graph) -> Option<String> {
        let concretized = &self.predicate.build_definition.internal_parameters;
        if concretized.compilers != graph.compiler_names()
            || concretized.externals != externals(graph)
        {
            return Some("its compilers or externals are not those of its spec file".into());
        }
        let tools = serde_json::from_str(&self.plan().spec_file).map(SpecFile::tools);
        graph.objection(
            self.spec().name(),
            self.toolchain(),
            &tools.unwrap_or_default(),
        )
    }

    /// Its gist, with the `isolation` and the `checks` that this process saw.
    pub(super) fn facts(&self, graph: &Graph, isolation: Isolation, checks: Checks) -> Facts {
        let checkouts = self.resources(&[Kind::Checkout]).into_iter();
        Facts {
            spec: self.spec().clone(),
            toolchain: self.toolchain(),
            dag_hash: graph.root().hash.clone(),
            built: graph.installable().map(ToString::to_string).collect(),
            compilers: graph.compiler_names(),
            externals: externals(graph),
            sources: self.resources(&[Kind::Source]).len(),
            checkouts: checkouts.map(|checkout| checkout.name).collect(),
            files: self.subject.len(),
            checks,
            isolation,
        }
    }
}

fn externals(graph: &Graph) -> Vec<String> {
    let externals = graph.nodes().iter().filter(|node| node.prefix.is_none());
    externals.map(ToString::to_string).collect()
}

/// The SHA-256 of the compact form with sorted keys, so that layout alone does not matter.
fn checksum(statement: &mut Value) -> String {
    statement.sort_all_objects();
    Digest::of_bytes(statement.to_string()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::samples;

    #[test]
    fn the_samples_open_whole_and_agree_with_themselves() {
        let (_, newest) = BUILD_TYPE.rsplit_once(":v").unwrap();
        let names = ["hello-gcc.proof.json", "apptainer/hello-gcc.proof.json"];
        let versions = 1..=newest.parse().unwrap();
        for path in versions.flat_map(|version| names.map(|name| samples::path(version, name))) {
            let proof = Statement::read(&path).unwrap().unwrap();
            let lost = samples::lost(&samples::stored(&path), &proof);
            assert_eq!(lost, [format!("/{CHECKSUM}")]);
            assert_eq!(proof.contradiction(&proof.plan().graph().unwrap()), None);
        }
    }
}

//! `skill.yaml` as it is written. The comments here are the descriptions in its JSON schema.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Field;
use crate::git::upstream;

pub const VERSION: u64 = 1;

/// How to run one package.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "skill.yaml")]
pub struct Manifest {
    #[schemars(range(min = 1, max = VERSION))]
    pub schema_version: u64,
    /// The name of the skill's directory.
    #[schemars(pattern(r"^[a-z][a-z0-9_-]{0,63}$"))]
    pub name: String,
    /// A checkout of the package, which is mounted when a job runs.
    pub upstream: Option<Upstream>,
    pub images: Images,
    /// Whether the package cannot run on CPUs alone.
    #[serde(default)]
    pub needs_gpu: bool,
    /// More threads than this gain one shard nothing.
    pub max_threads: Option<NonZero<usize>>,
    /// The program and its arguments. Each is a template, and no shell reads them.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// Variables for the command and the helpers. Each value is a template.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The probe, which lists and checks the input's events.
    pub input: Helper,
    pub output: Output,
    /// The completion extractor. Without one, only the log says which events are done, and no
    /// run is called complete.
    pub completion: Option<Helper>,
    /// The generator of sample input.
    pub sample: Option<Helper>,
    pub config: Fields,
    /// What a retry or `apply` may change. Everything else is physics.
    #[serde(default)]
    pub allowed_fields: Vec<Field>,
    pub estimation: Estimation,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    /// Where git clones it from.
    pub url: String,
    /// A full commit hash or a tag.
    pub pin: String,
}

/// Containerfiles, by their paths in the skill's directory.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Images {
    /// For the helpers, and for the package on CPUs.
    pub cpu: String,
    /// For the package on a GPU.
    pub gpu: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    /// A Python script in the skill's directory, which is called with `--in PATH --out PATH`.
    pub helper: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// The name of the one file that the command writes.
    pub name: String,
    /// The merger. Without one, a run is a single shard.
    pub helper: Option<String>,
}

/// The fields of the package's configuration that mean something to the engine.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    /// Gets each shard's list of event ids.
    #[serde(rename = "event_field")]
    pub events: Field,
    /// Holds the batch size.
    #[serde(rename = "batch_field")]
    pub batch: Option<Field>,
    /// Name files or directories, which are mounted read-only.
    #[serde(default, rename = "path_fields")]
    pub paths: Vec<Field>,
}

/// Formulas are minijinja expressions, or plain numbers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Estimation {
    /// The batch sizes that a plan chooses among.
    #[serde(default)]
    pub batch_sizes: Vec<NonZero<u32>>,
    /// Constants for the formulas.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// A shard's peak memory while it works on one event.
    pub host_memory_mib: Formula,
    /// The same for its GPU.
    pub gpu_memory_mib: Option<Formula>,
    /// The wall time of one event.
    pub seconds: Formula,
    /// The wall time of a shard before its first event.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub startup_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a formula or a number")]
pub enum Formula {
    Constant(f64),
    Expression(String),
}

impl Formula {
    pub(super) fn text(&self) -> String {
        match self {
            Self::Constant(number) => number.to_string(),
            Self::Expression(text) => text.clone(),
        }
    }
}

impl Manifest {
    /// What is wrong with it that its types do not rule out. `name` is its directory's.
    pub(super) fn problems(&self, name: &str) -> Vec<String> {
        let (config, estimation, output) = (&self.config, &self.estimation, &self.output.name);
        let mut problems = Vec::new();
        let mut require =
            |holds: bool, problem: &str| problems.extend((!holds).then(|| problem.into()));
        let other_name = format!("its `name` is not the directory's, {name}");
        require(self.name == name, &other_name);
        require(
            is_name(name),
            "a name has only a-z, 0-9, `-` and `_`, and begins with a letter",
        );
        require(!self.command.is_empty(), "`command` is empty");
        let is_plain = Path::new(output).file_name() == Some(output.as_ref());
        require(is_plain, "`output.name` is not a plain file name");
        let has_gpu = self.images.gpu.is_some();
        require(has_gpu || !self.needs_gpu, "`needs_gpu` needs `images.gpu`");
        require(
            !has_gpu || estimation.gpu_memory_mib.is_some(),
            "`images.gpu` needs `estimation.gpu_memory_mib`",
        );
        require(
            config.batch.is_some() != estimation.batch_sizes.is_empty(),
            "`config.batch_field` and `estimation.batch_sizes` need each other",
        );
        let are_few = estimation.batch_sizes.len() <= 64;
        require(are_few, "there are more than 64 `estimation.batch_sizes`");
        require(
            (0.0..f64::INFINITY).contains(&estimation.startup_seconds),
            "`estimation.startup_seconds` is not an amount of time",
        );
        require(
            config.batch.iter().all(|field| self.allows(field)),
            "`config.batch_field` is not in `allowed_fields`",
        );
        for field in config.paths.iter().chain([&config.events]) {
            let overlaps = |allowed: &Field| allowed.covers(field) || field.covers(allowed);
            let problem =
                format!("`{field}` says what is run, so it cannot be in `allowed_fields`");
            require(!self.allowed_fields.iter().any(overlaps), &problem);
        }
        require(
            (self.upstream.iter()).all(|it| upstream::is_reference(&it.pin)),
            "`upstream.pin` is not a commit hash or a tag",
        );
        problems
    }

    /// The batch sizes that a plan chooses among, largest first.
    pub(super) fn batch_sizes(&self) -> Vec<u32> {
        let sizes: BTreeSet<_> = self.estimation.batch_sizes.iter().collect();
        sizes.into_iter().rev().map(|size| size.get()).collect()
    }

    pub fn allows(&self, field: &Field) -> bool {
        self.allowed_fields
            .iter()
            .any(|allowed| allowed.covers(field))
    }
}

/// The content of `agent_interface/skill_schema.json`.
pub fn schema() -> Value {
    let mut schema = schemars::schema_for!(Manifest).to_value();
    schema.sort_all_objects();
    schema
}

pub(super) fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_is_current() {
        let published = include_str!("../../agent_interface/skill_schema.json");
        assert!(
            serde_json::from_str::<Value>(published).unwrap() == schema(),
            "run `pkg-assistant skill schema >agent_interface/skill_schema.json`"
        );
    }
}

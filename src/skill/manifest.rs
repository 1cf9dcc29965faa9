//! `skill.yaml` as it is written. The comments here are the descriptions in its JSON schema.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZero;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Field;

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

//! The resolved configuration. Every path is absolute and canonical.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::{As, DurationSecondsWithFrac};
use url::Url;

use crate::runner::broker::Allowance;
pub use crate::runner::broker::wire::WireApi;
use crate::runner::{Backend, Gpus, Limits, Network, ReadyMade, Toolchain};
use crate::spack::{Place, Repository, Spec};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub file: PathBuf,
    /// `.spack-agent`, beside the file. It may not exist yet.
    pub state_dir: PathBuf,
    pub workspace: Workspace,
    pub goal: Goal,
    pub agent: AgentSettings,
    pub runner: RunnerSettings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub source: PathBuf,
    /// The checkout that holds `repository`.
    pub packages: PathBuf,
    pub repository: Repository,
    /// The goal's `package.py`. Neither it nor its directory need exist yet.
    pub recipe: PathBuf,
    /// Always set with the host backend.
    pub host_spack: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub spec: Spec,
    /// Trimmed, with Unix line endings.
    pub context: String,
    /// A pull request's unresolved comments, which no file sets. `None` keeps those of the session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<String>,
    pub url: Option<String>,
    pub build_local_source: bool,
    /// Relative to the prefix, and inside it.
    pub expect_files: Vec<String>,
    pub expect_commands: Vec<String>,
    /// Also run the package's own tests.
    #[serde(default)]
    pub test: bool,
}

impl Goal {
    /// That the spec builds, and nothing more.
    pub fn of(spec: Spec) -> Self {
        Self {
            spec,
            context: String::new(),
            review: None,
            url: None,
            build_local_source: false,
            expect_files: Vec::new(),
            expect_commands: Vec::new(),
            test: false,
        }
    }

    /// Whether someone wants more than a recipe that builds.
    pub fn has_request(&self) -> bool {
        !self.context.is_empty() || self.review.is_some()
    }

    /// Whether the two are equal, apart from `review`.
    pub fn is_but_for_its_review(&self, other: &Self) -> bool {
        let review = other.review.clone();
        *other
            == Self {
                review,
                ..self.clone()
            }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentSettings {
    pub kind: AgentKind,
    pub model: Option<String>,
    #[serde(
        rename = "timeout_seconds",
        with = "As::<DurationSecondsWithFrac<f64>>"
    )]
    pub timeout: Duration,
    /// The recipe's directory first, then those of `writable_packages`. They may not exist yet.
    #[serde(rename = "writable_folders")]
    pub writable_dirs: Vec<PathBuf>,
    pub allow_weakening: bool,
    pub allow_tools: Vec<String>,
    pub deny_tools: Vec<String>,
    pub allow_all_paths: bool,
    pub allow_all_urls: bool,
    /// HTTP or HTTPS, with no credentials and no query.
    pub base_url: Option<Url>,
    pub api_key_env: Option<String>,
    /// In lower case: `host` or `*.domain`, and perhaps `:port`.
    pub allow_hosts: Vec<String>,
    /// Not empty when `kind` is [`AgentKind::Command`]. A program beside the file is absolute.
    pub command: Vec<String>,
    pub wire_api: WireApi,
    /// Model requests for each plan.
    pub max_requests: u32,
    /// For the built-in agent: a name, or a file's absolute path.
    pub profile: Option<String>,
    /// In a campaign, the tokens that all its agents share. No file sets it.
    #[serde(skip)]
    pub allowance: Option<Allowance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentKind {
    Copilot,
    Builtin,
    Command,
    Rules,
}

impl AgentKind {
    pub const ALL: [Self; 4] = [Self::Copilot, Self::Builtin, Self::Command, Self::Rules];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it is a program, which runs in a job.
    pub fn is_cli(self) -> bool {
        matches!(self, Self::Copilot | Self::Command)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunnerSettings {
    pub backend: Backend,
    /// At least one, and none twice.
    pub toolchains: Vec<Toolchain>,
    #[serde(
        rename = "heartbeat_seconds",
        with = "As::<DurationSecondsWithFrac<f64>>"
    )]
    pub heartbeat: Duration,
    pub max_iterations: u32,
    #[serde(
        rename = "solve_timeout_seconds",
        with = "As::<DurationSecondsWithFrac<f64>>"
    )]
    pub solve_timeout: Duration,
    pub limits: Limits,
    pub gpus: Gpus,
    pub network: Network,
    /// Without `SPACK_AGENT_VOLUME_PREFIX`.
    pub download_volume: String,
    pub spack_ref: Option<String>,
    pub spack_checkout: Option<PathBuf>,
    /// Supplies `builtin` behind a repository of the user's own.
    pub packages_checkout: Option<PathBuf>,
    pub spack_config: Option<PathBuf>,
    pub build_cache: Option<Place>,
    /// The public key that its packages must be signed with.
    pub build_cache_key: Option<PathBuf>,
    /// The secret key that signs what is pushed.
    pub signing_key: Option<PathBuf>,
    pub base_image: Option<String>,
    /// What apt or dnf adds to each toolchain's image.
    pub system_packages: Vec<String>,
    pub externals: Vec<ReadyMade>,
    /// The site's trees. Their paths are absolute, and keep their links.
    pub mounts: Vec<PathBuf>,
    /// In a campaign, the records of the nodes that have failed. No file sets it.
    #[serde(skip)]
    pub broken_nodes: Option<PathBuf>,
}

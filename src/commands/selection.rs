//! What the commands that need no configuration file build with, and where.

use std::path::{Path, PathBuf};

use super::parsers::{
    AnyToolchain, build_cache, cpus, dir, file, memory, one_of, system_packages, tree,
};
use super::{Result, refusal};
use crate::config::{self, AgentKind, AgentSettings, Config, RunnerSettings, Workspace, project};
use crate::context::Context;
use crate::files::{self, HeldDir, Runs};
use crate::hardware::Bytes;
use crate::repair::agent::Planner;
use crate::repair::update::put_back_abandoned;
use crate::runner::{Backend, Gpus, Network, ReadyMade, Runner, Toolchain};
use crate::spack::{self, Place, Project, Repository, Spec};

pub const DEFAULT_CONFIG: &str = "spack-agent.toml";

/// The flags that choose recipes, toolchains and limits. Each replaces the configuration's setting.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Where and with what")]
pub struct Selection {
    /// A clone of spack-packages, or another package repository [default: the one around here]
    #[arg(long, value_name = "DIR")]
    pub packages: Option<PathBuf>,

    /// What runs the jobs [default: the configuration's, or podman]
    #[arg(long, ignore_case = true, value_parser = one_of(&Backend::ALL, Backend::name))]
    pub backend: Option<Backend>,

    /// The compilers, separated by commas, perhaps with versions as in gcc@12 [default: gcc]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = AnyToolchain)]
    pub toolchain: Vec<Toolchain>,

    /// none, host, bridge, slirp4netns, pasta, or a Podman network's name
    #[arg(long, value_name = "MODE", value_parser = config::network_named)]
    pub network: Option<Network>,

    /// The CPUs to use [default: all]
    #[arg(long, value_name = "N", value_parser = cpus)]
    pub cpus: Option<f64>,

    /// The memory limit of each job, such as 32g
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory: Option<Bytes>,

    /// The GPUs of builds and tests: auto, all, none, or numbers such as 0,1 [default: none]
    #[arg(long, value_name = "WHICH")]
    pub gpus: Option<Gpus>,

    /// A version of Spack such as 1.1, or a branch, tag or commit [default: the tested commit]
    #[arg(long, value_name = "REF")]
    pub spack_ref: Option<String>,

    /// Your own checkout of Spack
    #[arg(long, value_name = "DIR", value_parser = dir)]
    pub spack_checkout: Option<PathBuf>,

    /// The clone of spack-packages that stands behind a repository of your own
    #[arg(long, value_name = "DIR", value_parser = dir)]
    pub packages_checkout: Option<PathBuf>,

    /// A directory of site configuration: mirrors, externals, repositories
    #[arg(long, value_name = "DIR", value_parser = dir)]
    pub spack_config: Option<PathBuf>,

    /// A build cache that dependencies may come from: a directory, or an http or https URL
    #[arg(long, value_name = "MIRROR", value_parser = build_cache)]
    pub build_cache: Option<Place>,

    /// The public GPG key that its packages must be signed with
    #[arg(long, value_name = "FILE", value_parser = file)]
    pub build_cache_key: Option<PathBuf>,

    /// What the images are built on, in place of Debian 13
    #[arg(long, value_name = "IMAGE")]
    pub base_image: Option<String>,

    /// Packages that apt or dnf adds to the images, separated by commas
    #[arg(long, value_name = "NAMES", value_parser = system_packages)]
    pub system_packages: Vec<String>,

    /// Ready-made externals to use in place of a long build, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of(ReadyMade::all(), ReadyMade::name))]
    pub externals: Vec<ReadyMade>,

    /// A directory of the site's software, which jobs see read-only at its own path; may be repeated
    #[arg(long = "mount", value_name = "DIR", value_parser = tree)]
    pub mounts: Vec<PathBuf>,
}

/// A resolved [`Selection`]: all that is needed to open a [`spack::Builder`].
pub(super) struct Setup {
    pub project: Project,
    /// Its jobs belong to `dir`. The command removes them before it ends.
    pub runner: Runner,
    /// At least one, and none twice.
    pub toolchains: Vec<Toolchain>,
    pub dir: HeldDir,
}

impl Selection {
    /// Obtains the checkouts, and starts a runner in a new run directory named after `command`.
    /// `spec` chooses among several repositories in one checkout.
    pub(super) async fn resolve(
        &self,
        file: &Path,
        spec: Option<&Spec>,
        command: &str,
        context: &Context,
    ) -> Result<Setup> {
        let (settings, workspace) = self.settings(file)?;
        // A result must not claim more than the backend did.
        let backend = settings.backend;
        let ignored = match (&self.network, &self.spack_checkout) {
            (Some(Network::None), _) if !backend.isolates() => Some("--network none"),
            (_, Some(_)) if backend.uses_host_spack() => Some("--spack-checkout"),
            _ if !backend.uses_images() && !settings.system_packages.is_empty() => {
                Some("--system-packages")
            }
            _ if !backend.uses_images() && !settings.externals.is_empty() => Some("--externals"),
            _ if !backend.isolates() && !settings.mounts.is_empty() => Some("--mount"),
            _ => None,
        };
        if let Some(flag) = ignored {
            let chooser = match self.backend {
                None => ", which the configuration file chooses",
                Some(_) => "",
            };
            return Err(refusal(
                format!("{flag} cannot take effect on the {backend} backend{chooser}"),
                "leave the flag out, or use --backend podman or apptainer",
            ));
        }
        let host_spack = workspace.as_ref().and_then(|it| it.host_spack.clone());
        let (packages, repository) = self.recipes(workspace, spec)?;
        put_back_abandoned(&packages, context).await?;

        let dir = Runs::create(&context.cache, command)?;
        tracing::debug!(
            command,
            %backend,
            toolchains = ?settings.toolchains,
            repository = %repository.root.display(),
            dir = %dir.path().display(),
            "resolved the selection"
        );
        // Jobs expect this mount, and nothing here is built from a local source.
        let source = dir.path().join("source");
        files::create_dir(&source)?;
        let workspace = Workspace {
            source,
            packages,
            repository,
            recipe: PathBuf::new(),
            host_spack,
        };
        Ok(Setup {
            project: project::obtain_for(&settings, &workspace, dir.path(), context).await?,
            runner: start_runner(&settings, &dir, context).await?,
            toolchains: settings.toolchains,
            dir,
        })
    }

    /// The checkout that is mounted, and the package repository in it.
    pub(super) fn recipes(
        &self,
        workspace: Option<Workspace>,
        spec: Option<&Spec>,
    ) -> Result<(PathBuf, Repository)> {
        Ok(match (&self.packages, workspace) {
            (Some(dir), _) => spack::locate(dir, spec)?,
            (None, Some(workspace)) => (workspace.packages, workspace.repository),
            (None, None) => spack::locate(Path::new("."), spec)?,
        })
    }

    /// The settings in force, and the configuration file's workspace if there is such a file.
    pub fn settings(&self, file: &Path) -> Result<(RunnerSettings, Option<Workspace>)> {
        let config = optional_config(file, self.backend)?;
        if config.is_none() && self.backend.is_some_and(Backend::uses_host_spack) {
            return Err(config::Error::NoHostSpack.into());
        }
        let (workspace, settings) = config.map(|it| (it.workspace, it.runner)).unzip();
        let (own, mut settings) = (self.clone(), settings.unwrap_or_default());
        if !own.toolchain.is_empty() {
            settings.toolchains.clear();
        }
        for toolchain in own.toolchain {
            if !settings.toolchains.contains(&toolchain) {
                settings.toolchains.push(toolchain);
            }
        }
        settings.backend = own.backend.unwrap_or(settings.backend);
        settings.network = own.network.unwrap_or(settings.network);
        settings.limits.cpus = own.cpus.or(settings.limits.cpus);
        settings.limits.memory = own.memory.or(settings.limits.memory);
        settings.gpus = own.gpus.unwrap_or(settings.gpus);
        settings.spack_ref = own.spack_ref.or(settings.spack_ref);
        settings.spack_checkout = own.spack_checkout.or(settings.spack_checkout);
        settings.packages_checkout = own.packages_checkout.or(settings.packages_checkout);
        settings.spack_config = own.spack_config.or(settings.spack_config);
        settings.build_cache = own.build_cache.or(settings.build_cache);
        settings.build_cache_key = own.build_cache_key.or(settings.build_cache_key);
        settings.base_image = own.base_image.or(settings.base_image);
        if !own.system_packages.is_empty() {
            let lists = own.system_packages.iter();
            let names = lists.flat_map(|list| list.split_whitespace());
            settings.system_packages = names.map(Into::into).collect();
        }
        if !own.externals.is_empty() {
            let chosen = ReadyMade::together(own.externals);
            settings.externals = chosen.map_err(|rivals| refusal(rivals, "name one of the two"))?;
        }
        if !own.mounts.is_empty() {
            settings.mounts = own.mounts;
        }
        Ok((settings, workspace))
    }
}

/// Loads a configuration file. `None` if it is missing, unless the user named it.
pub(super) fn optional_config(file: &Path, backend: Option<Backend>) -> Result<Option<Config>> {
    match Config::load_for(file, backend) {
        Err(config::Error::NotFound(_)) if file == Path::new(DEFAULT_CONFIG) => {
            tracing::debug!("no configuration file, so the defaults apply");
            Ok(None)
        }
        loaded => Ok(Some(loaded?)),
    }
}

/// The configuration file's agent, if there is one and it is set up.
pub(super) fn usable_agent(
    file: &Path,
    runner: &RunnerSettings,
    context: &Context,
) -> Result<Option<AgentSettings>> {
    let agent = optional_config(file, Some(runner.backend))?.map(|it| it.agent);
    let agent = agent.filter(|it| it.kind != AgentKind::Rules);
    // Most packages need no agent, so one that is not set up is no reason to stop.
    if let Some(Err(error)) = agent.as_ref().map(|it| Planner::new(it, runner.backend)) {
        let warning = format!("only the rules will repair a failure: {error}");
        context.progress.warn(warning);
        return Ok(None);
    }
    Ok(agent)
}

/// Starts a runner for the run in `dir`, and removes the jobs of runs that were killed.
pub(super) async fn start_runner(
    settings: &RunnerSettings,
    dir: &HeldDir,
    context: &Context,
) -> Result<Runner> {
    let runner = project::start_runner_for(settings, dir.path(), context).await?;
    if spack::remove_abandoned_jobs(&runner).await? > 0 {
        let note = "removed the jobs that a killed command left";
        context.progress.note(note);
    }
    Ok(runner)
}

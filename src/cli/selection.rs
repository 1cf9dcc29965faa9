//! The flags of the commands that need no configuration file, and what they resolve to.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Result;
use super::args::DEFAULT_CONFIG;
use crate::config::{self, Config, RunnerSettings, Workspace, project};
use crate::context::Context;
use crate::files;
use crate::files::Runs;
use crate::hardware::Bytes;
use crate::runner::{Backend, Gpus, Network, Runner, Toolchain};
use crate::spack::{self, Choices, Project, Repository, Spec};

/// Each flag replaces the setting of the configuration file, if there is one.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Where and with what")]
pub struct Selection {
    /// A clone of spack-packages, or another package repository [default: the one around here]
    #[arg(long, value_name = "DIR")]
    pub packages: Option<PathBuf>,

    /// The compiler families, separated by commas [default: gcc]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = toolchain())]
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

    /// A branch, tag or commit of Spack [default: the tested commit]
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

    /// What the images are built on, in place of Debian 13
    #[arg(long, value_name = "IMAGE")]
    pub base_image: Option<String>,

    /// `packages` is a pull request's.
    #[arg(skip)]
    pub is_pull_request: bool,
}

/// All that a command without a session needs to open a [`spack::Builder`].
pub struct Setup {
    pub project: Project,
    /// Its jobs belong to `dir`. The command removes them before it ends.
    pub runner: Runner,
    /// At least one, and none twice.
    pub toolchains: Vec<Toolchain>,
    pub dir: crate::files::HeldDir,
}

impl Selection {
    /// `spec` chooses among several repositories in one checkout, and `command` names the
    /// directory.
    pub async fn resolve(
        &self,
        file: &Path,
        spec: Option<&Spec>,
        command: &str,
        context: &Context,
    ) -> Result<Setup> {
        let (settings, workspace) = self.settings(file)?;
        if settings.backend == Backend::Host {
            self.check_host()?;
        }
        let host_spack = workspace.as_ref().and_then(|it| it.host_spack.clone());
        let (packages, repository) = self.recipes(workspace, spec)?;

        let dir = Runs::create(&context.cache, command)?;
        // Jobs expect this mount, and nothing here is built from a local source.
        let source = dir.path().join("source");
        files::create_dir(&source)?;
        let choices = Choices {
            source,
            packages,
            repository,
            host_spack,
            spack_ref: settings.spack_ref.clone(),
            spack_checkout: settings.spack_checkout.clone(),
            packages_checkout: settings.packages_checkout.clone(),
            site: settings.spack_config.clone(),
            state_dir: dir.path().to_owned(),
            download_volume: settings.download_volume.clone(),
            network: settings.network.clone(),
            limits: settings.limits,
            gpus: settings.gpus.clone(),
            solve_timeout: settings.solve_timeout,
        };
        let project = Project::obtain(choices, &context.cache, &context.progress, &context.cancel);
        let mut project = project.await?;
        project.is_pull_request = self.is_pull_request;
        let runner = start_runner(&settings, &dir, context).await?;
        Ok(Setup {
            project,
            runner,
            toolchains: settings.toolchains,
            dir,
        })
    }

    /// The checkout that is mounted, and the package repository in it.
    pub fn recipes(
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
        let config = match Config::load(file) {
            Err(config::Error::NotFound(_)) if file == Path::new(DEFAULT_CONFIG) => None,
            loaded => Some(loaded?),
        };
        let (workspace, settings) = config.map(|it| (it.workspace, it.runner)).unzip();
        Ok((self.applied_to(settings.unwrap_or_default()), workspace))
    }

    fn applied_to(&self, mut settings: RunnerSettings) -> RunnerSettings {
        if !self.toolchain.is_empty() {
            settings.toolchains.clear();
        }
        for toolchain in &self.toolchain {
            if !settings.toolchains.contains(toolchain) {
                settings.toolchains.push(*toolchain);
            }
        }
        settings.network = self.network.clone().unwrap_or(settings.network);
        settings.limits.cpus = self.cpus.or(settings.limits.cpus);
        settings.limits.memory = self.memory.or(settings.limits.memory);
        settings.gpus = self.gpus.clone().unwrap_or(settings.gpus);
        settings.spack_ref = self.spack_ref.clone().or(settings.spack_ref);
        settings.spack_checkout = self.spack_checkout.clone().or(settings.spack_checkout);
        settings.packages_checkout =
            (self.packages_checkout.clone()).or(settings.packages_checkout);
        settings.spack_config = self.spack_config.clone().or(settings.spack_config);
        settings.base_image = self.base_image.clone().or(settings.base_image);
        settings
    }

    /// Refuses what would make a result claim more than the host backend did.
    fn check_host(&self) -> std::result::Result<(), NeedsPodman> {
        match (&self.network, &self.spack_checkout) {
            (Some(Network::None), _) => Err(NeedsPodman("--network none")),
            (_, Some(_)) => Err(NeedsPodman("--spack-checkout")),
            _ => Ok(()),
        }
    }
}

/// A runner for the run in `dir`, which has first cleaned up after runs that were killed.
pub async fn start_runner(
    settings: &RunnerSettings,
    dir: &crate::files::HeldDir,
    context: &Context,
) -> Result<Runner> {
    let runner = project::start_runner_for(settings, dir.path(), context).await?;
    if spack::remove_abandoned_jobs(&runner).await? > 0 {
        let note = "removed the jobs that a killed command left";
        context.progress.note(note);
    }
    Ok(runner)
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} cannot take effect on the host backend, which the configuration file chooses")]
#[diagnostic(help("leave the flag out, or set runner.backend = \"podman\""))]
struct NeedsPodman(&'static str);

pub fn toolchain() -> impl TypedValueParser<Value = Toolchain> {
    PossibleValuesParser::new(Toolchain::ALL.map(Toolchain::name)).try_map(|name| {
        let mut all = Toolchain::ALL.into_iter();
        all.find(|toolchain| toolchain.name().eq_ignore_ascii_case(&name))
            .ok_or("not a toolchain")
    })
}

fn cpus(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.parse().ok().filter(|it| config::CPUS.contains(it));
    number.ok_or("give a positive number, such as 12 or 1.5")
}

fn memory(text: &str) -> std::result::Result<Bytes, String> {
    match text.parse::<Bytes>().map_err(|error| error.to_string())? {
        size if size < config::MIN_MEMORY => {
            Err("that is too little; add a unit, as in 32g".into())
        }
        size => Ok(size),
    }
}

pub fn dir(text: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(text)?;
    std::fs::canonicalize(text)
}

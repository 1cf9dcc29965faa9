//! The commands on a configuration file: `init` and `config`.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::parsers::one_of;
use super::{Exit, Report, Result};
use crate::config::{self, AgentKind, Config, project};
use crate::context::Context;
use crate::git::upstream::Checkout;
use crate::repair;
use crate::runner::{self, Access, Backend, Image, Source, Toolchain, Volume};
use crate::spack::{self, Layout, Project, Role, Spec};

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The spec to install, such as zlib@1.3.1
    spec: Spec,

    /// The project being packaged
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,

    /// A clone of spack-packages, or another package repository
    #[arg(long, value_name = "DIR")]
    packages: PathBuf,

    /// Who plans the repairs [default: copilot]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    #[arg(value_parser = one_of(&AgentKind::ALL, AgentKind::name))]
    agent: Option<AgentKind>,

    /// Replace an existing file
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
pub struct Written {
    pub file: PathBuf,
}

impl Report for Written {}

/// Writes a commented configuration file.
pub fn init(file: &Path, backend: Option<Backend>, request: &Init) -> Result<Written> {
    let init = config::Init {
        source: request.source.clone(),
        packages: request.packages.clone(),
        spec: request.spec.clone(),
        agent: request.agent,
        backend,
    };
    config::init(file, &init, request.force)?;
    Ok(Written { file: file.into() })
}

/// A configuration, with all that follows from it.
#[derive(Serialize)]
pub struct Resolved {
    #[serde(flatten)]
    config: Config,
    images: Vec<String>,
    volumes: Vec<String>,
    /// The checkouts that a run would clone first. Until then, the mounts are not known.
    missing_checkouts: Vec<&'static str>,
    checkouts: Checkouts,
    pub mounts: Vec<Mount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dag: Vec<Dag>,
}

#[derive(Serialize)]
struct Checkouts {
    #[serde(flatten)]
    found: Option<FoundCheckouts>,
}

#[derive(Serialize)]
struct FoundCheckouts {
    spack: Spack,
    packages: Checkout,
    builtin: Option<Checkout>,
    compiler_wrapper: Option<Checkout>,
}

#[derive(Serialize)]
struct Spack {
    #[serde(flatten)]
    checkout: Checkout,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
}

/// One mount of a build job.
#[derive(Serialize)]
pub struct Mount {
    pub source: String,
    pub target: PathBuf,
    pub access: Access,
}

/// The spec as one toolchain concretizes it, or why it does not.
#[derive(Serialize)]
pub struct Dag {
    pub toolchain: Toolchain,
    pub graph: String,
    pub cause: Option<String>,
}

impl Report for Resolved {
    fn exit(&self) -> Exit {
        Exit::met_if(self.dag.iter().all(|dag| dag.cause.is_none()))
    }
}

/// Resolves a configuration. Only with `concretizes` does it clone anything or run a job.
pub async fn show(
    file: &Path,
    backend: Option<Backend>,
    concretizes: bool,
    context: &Context,
) -> Result<Resolved> {
    let config = Config::load_for(file, backend)?;
    let mut dag = Vec::new();
    if concretizes {
        for (toolchain, preview) in Box::pin(repair::concretize(&config, context)).await? {
            dag.push(Dag {
                toolchain,
                graph: preview.concretizer_output,
                cause: preview.failure.map(|failure| failure.diagnosis.cause),
            });
        }
    }
    let missing = project::missing_checkouts(&config, context);
    let project = if missing.is_empty() {
        Some(project::obtain(&config, context).await?)
    } else {
        None
    };
    let found = project.clone().map(|project| FoundCheckouts {
        spack: Spack {
            checkout: project.spack,
            version: project.release.map(|release| release.version),
        },
        packages: project.packages,
        builtin: project.builtin.map(|builtin| builtin.checkout),
        compiler_wrapper: project.compiler_wrapper,
    });
    let custom = config.runner.images();
    let stores = (config.runner.toolchains.iter()).map(|it| spack::store_volume(*it, &custom));
    let volumes = stores.chain([config.runner.download_volume.clone()]);
    Ok(Resolved {
        images: images(&config).iter().map(|it| custom.name(*it)).collect(),
        volumes: volumes.map(|name| runner::volume_name(&name)).collect(),
        missing_checkouts: missing
            .iter()
            .map(|(upstream, _)| upstream.name())
            .collect(),
        checkouts: Checkouts { found },
        mounts: project.map(|it| mounts(it, &config)).unwrap_or_default(),
        dag,
        config,
    })
}

/// The images that a run needs.
pub(super) fn images(config: &Config) -> Vec<Image> {
    if !config.runner.backend.uses_images() {
        return Vec::new();
    }
    let toolchains = &config.runner.toolchains;
    let agent = toolchains.first().and_then(|it| config.agent.image(*it));
    let mut images: Vec<_> = toolchains.iter().copied().map(Image::Builder).collect();
    images.extend(agent.filter(|it| !images.contains(it)));
    images
}

fn mounts(project: Project, config: &Config) -> Vec<Mount> {
    let (backend, toolchain) = (config.runner.backend, config.runner.toolchains[0]);
    if !backend.isolates() {
        return Vec::new();
    }
    // Only their names are shown, so the volumes need not exist.
    let volume = |name: &str| Volume {
        name: runner::volume_name(name),
        dir: "/nonexistent".into(),
    };
    let store = volume(&spack::store_volume(toolchain, &config.runner.images()));
    let downloads = volume(&project.download_volume);
    let layout = Layout::new(project, toolchain, backend, store, downloads);
    let shown = |mount: runner::Mount| Mount {
        source: match mount.source {
            Source::Path(path) => path.display().to_string(),
            Source::Volume(volume) => format!("volume {}", volume.name),
            Source::Empty => "an empty directory".into(),
            Source::Hidden(_) => "hidden".into(),
        },
        target: mount.target,
        access: mount.access,
    };
    layout.mounts(Role::Build).into_iter().map(shown).collect()
}

//! `image`: carries images from a host that can build them to one that cannot.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::overwrite::Force;
use super::parsers::{AnyToolchain, file, one_of, system_packages};
use super::selection::optional_config;
use super::{Report, Result, Selection, refusal};
use crate::config::project;
use crate::context::Context;
use crate::files::{self, At, RunDir, Runs, tree};
use crate::hardware::Bytes;
use crate::runner::{Backend, Image, ImageId, NamedImage, ReadyMade, Runner, Toolchain};
use crate::skill::{self, Catalog, Device, Workspace};

#[derive(Debug, clap::Subcommand)]
pub enum Request {
    /// Write images to one file, for a cluster that has no Podman; missing ones are built first
    Export(Box<Export>),
    /// Take in the images of such a file, for Apptainer if there is no Podman
    Import {
        #[arg(value_parser = file)]
        file: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
pub struct Export {
    /// Where they go, such as images.tar
    file: PathBuf,

    /// The toolchains, separated by commas [default: the configuration's or gcc, and none with --skill]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = AnyToolchain)]
    toolchain: Vec<Toolchain>,

    /// Also the first toolchain's image for an agent's CLI [default: if the configuration has one]
    #[arg(long)]
    agent: bool,

    /// The skills of pkg-assistant, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    skill: Vec<String>,

    /// Leave out the skills' images for GPUs, which may be far larger
    #[arg(long, requires = "skill")]
    cpu_only: bool,

    /// The workspace of pkg-assistant, which may have skills of your own
    #[arg(long, value_name = "DIR", default_value = "workspaces")]
    workspace: PathBuf,

    /// A directory of further skills; may be repeated
    #[arg(long, value_name = "DIR")]
    skills_dir: Vec<PathBuf>,

    /// What the toolchains' images are built on, in place of Debian 13
    #[arg(long, value_name = "IMAGE")]
    base_image: Option<String>,

    /// Packages that apt or dnf adds to them, separated by commas
    #[arg(long, value_name = "NAMES", value_parser = system_packages)]
    system_packages: Vec<String>,

    /// Ready-made externals to add to them, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of(ReadyMade::all(), ReadyMade::name))]
    externals: Vec<ReadyMade>,

    #[command(flatten)]
    force: Force,
}

/// The images that went into a file, or came out of it.
#[derive(Serialize)]
pub struct Carried {
    pub file: PathBuf,
    pub size: Bytes,
    /// The backend that has them now, after an import.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    pub images: Vec<Listed>,
}

#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub id: ImageId,
}

impl Report for Carried {}

pub async fn image(
    config: &Path,
    backend: Option<Backend>,
    request: &Request,
    context: &Context,
) -> Result<Carried> {
    let configured = optional_config(config, backend)?;
    let has_agent = configured
        .as_ref()
        .is_some_and(|it| it.agent.runs_copilot());
    let named = configured.map(|it| it.runner.backend);
    let named = named.filter(|it| *it != Backend::default());
    // The machine that exports need not have the backend that is to run them.
    let is_export = matches!(request, Request::Export(_));
    let backend = backend.or(named);
    let backend = backend.filter(|it| !is_export || it.is_installed());
    let backend = backend.unwrap_or_else(Backend::at_hand);
    if !backend.uses_images() {
        let problem = format!("the {backend} backend has no images");
        return Err(refusal(
            problem,
            "give `--backend podman` or `--backend apptainer`",
        ));
    }
    let dir = Runs::create(&context.cache, "image")?;
    let scratch = dir.path().join(RunDir::SCRATCH);
    files::create_dir(&scratch)?;
    let runner = project::start_bare_runner(backend, dir.path(), context).await?;
    let (file, images, backend) = match request {
        Request::Export(it) => {
            let images = export(config, it, has_agent, &runner, &scratch, context);
            (&it.file, Box::pin(images).await, None)
        }
        Request::Import { file } => {
            let images = import(file, &runner, &scratch, context);
            (file, Box::pin(images).await, Some(backend))
        }
    };
    files::remove(dir.path())?;
    let listed = |it: &NamedImage| Listed {
        name: it.name().to_owned(),
        id: it.id(),
    };
    Ok(Carried {
        images: images?.iter().map(listed).collect(),
        size: Bytes(tree::size(file)),
        file: file.clone(),
        backend,
    })
}

async fn export(
    config: &Path,
    request: &Export,
    has_agent: bool,
    bare: &Runner,
    scratch: &Path,
    context: &Context,
) -> Result<Vec<NamedImage>> {
    let file = &request.file;
    request.force.check_export(file, "images")?;
    // Before builds that may take an hour.
    let whole = std::path::absolute(file).at("write", file)?;
    let parent = whole.parent().unwrap_or(&whole);
    files::create_dir(parent)?;
    tempfile::tempfile_in(parent).at("write", file)?;
    let catalog = Catalog::find(&Workspace::at(&request.workspace)?, &request.skills_dir)?;
    let skills = request.skill.iter().map(|name| catalog.load(name));
    let skills = skills.collect::<std::result::Result<Vec<_>, _>>()?;

    let mut images = Vec::new();
    if skills.is_empty() || !request.toolchain.is_empty() || request.agent {
        let selection = Selection {
            backend: Some(bare.backend()),
            toolchain: request.toolchain.clone(),
            base_image: request.base_image.clone(),
            system_packages: request.system_packages.clone(),
            externals: request.externals.clone(),
            ..Selection::default()
        };
        let (settings, _) = selection.settings(config)?;
        let runner = project::start_runner_for(&settings, scratch, context).await?;
        let toolchains = settings.toolchains.iter().copied();
        let agent = toolchains
            .clone()
            .next()
            .filter(|_| request.agent || has_agent);
        for image in toolchains
            .map(Image::Builder)
            .chain(agent.map(Image::Agent))
        {
            images.push(runner.named_image(image).await?);
        }
    }
    let devices = [
        Some(Device::Cpu),
        (!request.cpu_only).then_some(Device::Gpu),
    ];
    for skill in &skills {
        for device in devices.into_iter().flatten() {
            images.push(skill::named_image(bare, skill, device).await?);
        }
    }
    bare.export(&images, scratch, file).await?;
    Ok(images)
}

async fn import(
    file: &Path,
    runner: &Runner,
    scratch: &Path,
    context: &Context,
) -> Result<Vec<NamedImage>> {
    let images = runner.import(file, scratch).await?;
    let kept = runner.images().await?;
    for image in &images {
        if kept.iter().any(|it| it.id == image.id() && it.outdated) {
            context.progress.warn(format!(
                "{} is not defined here as it was there, so it serves only to check proofs; \
                 export it with this version of spack-agent, and the same toolchain files",
                image.name()
            ));
        }
    }
    Ok(images)
}

//! `cache`: the volumes, images and directories that outlive a session.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::overwrite::Force;
use super::selection::optional_config;
use super::{Exit, Interrupted, Report, Result, refusal, sources};
use crate::campaign::{self, Checkouts};
use crate::config::{RunnerSettings, project};
use crate::context::Context;
use crate::files::archive::Difference;
use crate::files::{self, Cache, Digest, Runs, background, tree};
use crate::hardware::Bytes;
use crate::progress::Progress;
use crate::repair::update::Record;
use crate::runner::{self, Backend, ImageInfo, Runner, Volume, slurm};
use crate::spack::install::downloads;
use crate::spack::install::fetch::Purpose;
use crate::spack::toolchain::metadata;
use crate::spack::{self, Cluster};
use crate::text::count;

/// The owner of a runner that belongs to no session.
const OWNER: &str = "cache";

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Request {
    /// Show the volumes, images and checkouts, with their sizes
    List,
    /// Put source archives into the download volume, where Spack finds them by checksum
    Add {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List the sources that specs need, and that neither the download volume nor a mirror has
    Missing(sources::Request),
    /// Download the sources that specs need, and build nothing
    Fetch(sources::Request),
    /// Write the download volume's sources to one file, for a CI cache or another host
    Export {
        file: PathBuf,
        #[command(flatten)]
        force: Force,
    },
    /// Add the sources in such a file to the download volume
    Import { file: PathBuf },
    /// Remove outdated images, Spack's indexes, finished campaigns and the logs of `verify` and `prove`
    Prune(Prune),
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Prune {
    /// Also remove the stores, so that everything is built again
    #[arg(long)]
    stores: bool,
    /// Also remove the download volume
    #[arg(long)]
    downloads: bool,
    /// Also remove the current images
    #[arg(long)]
    images: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Done {
    Listed {
        items: Vec<Item>,
    },
    Added {
        volume: String,
        added: Vec<Archive>,
    },
    Sources(sources::Report),
    Exported {
        volume: String,
        exported: usize,
        #[serde(skip)]
        file: PathBuf,
    },
    Imported {
        #[serde(skip)]
        volume: String,
        #[serde(flatten)]
        sources: downloads::Imported,
    },
    Pruned {
        removed: Vec<Item>,
    },
}

impl Report for Done {
    fn exit(&self) -> Exit {
        match self {
            Self::Sources(report) => report.exit,
            _ => Exit::Met,
        }
    }
}

/// A volume, an image or a directory.
#[derive(Serialize)]
pub struct Item {
    pub kind: &'static str,
    pub name: String,
    pub size: Bytes,
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Archive {
    pub file: PathBuf,
    pub sha256: Digest,
}

pub async fn cache(
    file: &Path,
    backend: Option<Backend>,
    request: &Request,
    context: &Context,
) -> Result<Done> {
    let open = async || {
        let (mut settings, owner) = match optional_config(file, backend)? {
            Some(config) => (config.runner, config.state_dir),
            None => (RunnerSettings::default(), OWNER.into()),
        };
        settings.backend = backend.unwrap_or(settings.backend);
        let runner = project::start_runner_for(&settings, &owner, context).await?;
        Result::Ok((runner, settings))
    };
    let downloads = async || {
        let (runner, settings) = open().await?;
        Result::Ok(runner.volume(&settings.download_volume).await?)
    };
    let sources = async |request, purpose| {
        let report = Box::pin(sources::sources(file, &request, purpose, context)).await;
        report.map(Done::Sources)
    };
    // Each may go through gigabytes, and must not keep Ctrl+C waiting.
    let work: Box<dyn FnOnce() -> files::Result<Done> + Send> = match request.clone() {
        Request::List => {
            let (runner, _) = open().await?;
            let (volumes, images) = (runner.volumes().await?, runner.images().await?);
            let cache = context.cache.clone();
            Box::new(move || list(&volumes, &images, &cache))
        }
        Request::Add { files } => {
            let volume = downloads().await?;
            Box::new(|| add(volume, files))
        }
        Request::Missing(request) => return sources(request, Purpose::List).await,
        Request::Fetch(request) => return sources(request, Purpose::Fetch).await,
        Request::Export { file, force } => {
            force.check_export(&file, "downloads")?;
            let volume = downloads().await?;
            Box::new(|| export(volume, file))
        }
        Request::Import { file } => {
            let (volume, progress) = (downloads().await?, context.progress.clone());
            Box::new(move || import(volume, &file, &progress))
        }
        Request::Prune(also) => {
            let (runner, settings) = open().await?;
            return prune(&runner, &settings, also, context).await;
        }
    };
    Ok(background::run(&context.cancel, work)
        .await
        .ok_or(Interrupted)??)
}

fn list(volumes: &[Volume], images: &[ImageInfo], cache: &Cache) -> files::Result<Done> {
    let mut items = Vec::new();
    for volume in volumes {
        let archives = downloads::list(volume)?.len();
        items.push(Item {
            note: (archives > 0).then(|| count(archives, "archive")),
            ..Item::volume(volume)
        });
    }
    items.extend(images.iter().map(Item::image));
    let checkouts = std::fs::read_dir(cache.join("upstream")).into_iter();
    let checkouts = checkouts.flatten().flatten();
    let mut dirs: Vec<_> = checkouts.map(|it| ("checkout", it.path())).collect();
    dirs.sort();
    dirs.push(("indexes", metadata::root(cache)));
    dirs.push(("logs", Runs::root(cache)));
    dirs.push(("updates", Record::root(cache)));
    dirs.push(("campaigns", campaign::Dir::root(cache)));
    dirs.push(("slurm", slurm::root(cache)));
    dirs.retain(|(_, path)| path.is_dir());
    items.extend(dirs.iter().map(|(kind, path)| Item::dir(kind, path)));
    Ok(Done::Listed { items })
}

fn add(volume: Volume, archives: Vec<PathBuf>) -> files::Result<Done> {
    let mut added = Vec::new();
    for file in archives {
        let sha256 = downloads::add(&volume, &file)?;
        added.push(Archive { file, sha256 });
    }
    let volume = volume.name;
    Ok(Done::Added { volume, added })
}

fn export(volume: Volume, file: PathBuf) -> files::Result<Done> {
    Ok(Done::Exported {
        exported: downloads::export(&volume, &file)?,
        volume: volume.name,
        file,
    })
}

fn import(volume: Volume, file: &Path, progress: &Progress) -> files::Result<Done> {
    let (sources, volume) = (downloads::import(&volume, file)?, volume.name);
    for Difference { name, reason } in &sources.left_out {
        progress.warn(format!("left out {name}: {reason}"));
    }
    Ok(Done::Imported { volume, sources })
}

async fn prune(
    runner: &Runner,
    settings: &RunnerSettings,
    also: Prune,
    context: &Context,
) -> Result<Done> {
    let cache = &context.cache;
    check_idle(runner, context).await?;
    // Found by their prefix, since a store may outlive its toolchain's file.
    let stores = runner::volume_name(spack::STORE_PREFIX);
    let downloads = runner::volume_name(&settings.download_volume);
    let mut removed = Vec::new();
    for volume in runner.volumes().await? {
        let is_unwanted = if volume.name == downloads {
            also.downloads
        } else {
            also.stores && volume.name.starts_with(&stores)
        };
        if is_unwanted {
            removed.push(Item::volume(&volume));
            runner.remove_volume(&volume).await?;
            spack::forget_store(cache, &volume)?;
        }
    }
    for image in runner.images().await? {
        if image.outdated || also.images {
            runner.remove_image(&image.id).await?;
            removed.push(Item::image(&image));
        }
    }
    let mut dirs = vec![("indexes", metadata::root(cache))];
    dirs.extend(also.stores.then(|| ("slurm", slurm::builds(cache))));
    dirs.extend(also.images.then(|| ("slurm", slurm::images(cache))));
    let runs = [Runs::ended(cache), Cluster::finished(cache)].concat();
    dirs.extend(runs.into_iter().map(|run| ("logs", run)));
    let campaigns = [campaign::Dir::finished(cache), Checkouts::idle(cache)].concat();
    dirs.extend(campaigns.into_iter().map(|dir| ("campaigns", dir)));
    for (kind, dir) in dirs.iter().filter(|(_, dir)| dir.exists()) {
        removed.push(Item::dir(kind, dir));
        files::remove(dir)?;
    }
    Ok(Done::Pruned { removed })
}

/// Fails if a job or a Slurm task may be using the cache.
async fn check_idle(runner: &Runner, context: &Context) -> Result<()> {
    if let Some(dir) = slurm::live_batch(&context.cache).await? {
        return Err(refusal(
            format!(
                "the Slurm tasks of {} may still need the cache",
                dir.display()
            ),
            "wait for them or cancel them; without a `squeue` to ask, remove that directory",
        ));
    }
    if let Some(live) = (campaign::Dir::all(&context.cache).iter()).find(|it| it.is_live()) {
        let problem = format!("the campaign {} is running, and needs the cache", live.id());
        return Err(refusal(problem, "wait for it, or stop it"));
    }
    spack::remove_abandoned_jobs(runner).await?;
    let mut jobs = runner.jobs().await?;
    // The other backends' jobs use the same indexes, and may be staged among them.
    for backend in Backend::ALL {
        if backend != runner.backend()
            && backend.may_have_jobs(&context.cache)
            && let Ok(other) = project::start_bare_runner(backend, Path::new(OWNER), context).await
        {
            jobs.extend(other.jobs().await?);
        }
    }
    let Some(job) = jobs.into_iter().find(|job| job.running) else {
        return Ok(());
    };
    let (name, owner) = (job.name, job.owner);
    Err(refusal(
        format!("job {name} of {owner} is running, and may be using the cache"),
        "wait for it, or remove it with `spack-agent reset` there",
    ))
}

impl Item {
    fn dir(kind: &'static str, path: &Path) -> Self {
        Self {
            kind,
            name: path.display().to_string(),
            size: Bytes(tree::size(path)),
            note: None,
        }
    }

    fn volume(volume: &Volume) -> Self {
        Self {
            name: volume.name.clone(),
            ..Self::dir("volume", &volume.dir)
        }
    }

    fn image(image: &ImageInfo) -> Self {
        Self {
            kind: "image",
            name: image.name.clone(),
            size: image.size,
            note: (image.outdated.then(|| "outdated".into())).or(image.customization.clone()),
        }
    }
}

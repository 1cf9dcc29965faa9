//! `cache`: the volumes, images and directories that outlive a session.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::args::{CacheCommand, Prune};
use super::output::{Output, count, table};
use super::{Exit, Result};
use crate::config::{self, Config, project};
use crate::context::Context;
use crate::files::Runs;
use crate::files::archive::Difference;
use crate::files::{self, tree};
use crate::hardware::Bytes;
use crate::runner::{self, Backend, Runner, Toolchain, slurm};
use crate::spack::install::downloads;
use crate::spack::toolchain::metadata;
use crate::spack::{self};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("job {name} of {owner} is running, and may be using the cache")]
#[diagnostic(help("wait for it, or remove it with `spack-agent reset` there"))]
struct InUse {
    name: String,
    owner: String,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the Slurm tasks of {} may still need the cache", .0.display())]
#[diagnostic(help(
    "wait for them or cancel them; without a `squeue` to ask, remove that directory"
))]
struct Queued(PathBuf);

#[derive(Serialize)]
struct Item {
    kind: &'static str,
    name: String,
    size: Bytes,
    note: Option<String>,
}

pub async fn run(
    file: &Path,
    command: &CacheCommand,
    output: Output,
    context: &Context,
) -> Result<Exit> {
    let (runner, downloads) = match Config::load(file) {
        Ok(config) => {
            let runner = project::start_runner(&config, context).await?;
            (runner, config.runner.download_volume)
        }
        // Without a file there are the defaults, unless the user named one.
        Err(config::Error::NotFound(_)) if file == Path::new(super::args::DEFAULT_CONFIG) => {
            let runner = project::start_caretaker(Backend::Podman, Path::new("cache"), context);
            (runner.await?, downloads::DEFAULT_VOLUME.to_owned())
        }
        Err(error) => return Err(error.into()),
    };
    match command {
        CacheCommand::List => {
            let items = list(&runner, context).await?;
            output.report(&json!({"items": items}), || {
                describe(&items, "nothing is cached")
            });
        }
        CacheCommand::Add { files } => add(&runner, &downloads, files, output).await?,
        CacheCommand::Export { file, force } => {
            force.spare_export(file)?;
            let volume = runner.volume(&downloads).await?;
            let sources = downloads::export(&volume, file)?;
            output.report(&json!({"volume": volume.name, "exported": sources}), || {
                format!("wrote {} to {}\n", count(sources, "source"), file.display())
            });
        }
        CacheCommand::Import { file } => {
            let volume = runner.volume(&downloads).await?;
            let imported = downloads::import(&volume, file)?;
            for Difference { name, reason } in &imported.left_out {
                context.progress.warn(format!("left out {name}: {reason}"));
            }
            output.report(&imported, || {
                let (added, kept) = (count(imported.added, "source"), imported.already_there);
                format!("added {added} to {}; it had {kept} already\n", volume.name)
            });
        }
        CacheCommand::Prune(what) => {
            let items = prune(&runner, &downloads, what, context).await?;
            output.report(&json!({"removed": items}), || {
                describe(&items, "nothing to remove")
            });
        }
    }
    Ok(Exit::Met)
}

async fn list(runner: &Runner, context: &Context) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for volume in runner.volumes().await? {
        let archives = downloads::list(&volume)?.len();
        items.push(Item {
            note: (archives > 0).then(|| count(archives, "archive")),
            ..Item::dir("volume", volume.name, &volume.dir)
        });
    }
    items.extend(runner.images().await?.iter().map(Item::image));
    let checkouts = std::fs::read_dir(context.cache.join("upstream"));
    let checkouts = checkouts
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| ("checkout", it.path()));
    let mut dirs: Vec<_> = checkouts.collect();
    dirs.sort();
    dirs.push(("indexes", metadata::root(&context.cache)));
    dirs.push(("logs", Runs::root(&context.cache)));
    dirs.push(("slurm", slurm::root(&context.cache)));
    for (kind, path) in dirs.iter().filter(|(_, path)| path.is_dir()) {
        items.push(Item::dir(kind, path.display().to_string(), path));
    }
    Ok(items)
}

async fn add(runner: &Runner, volume: &str, files: &[PathBuf], output: Output) -> Result<()> {
    let volume = runner.volume(volume).await?;
    let (mut added, mut text) = (Vec::new(), String::new());
    for file in files {
        let checksum = downloads::add(&volume, file)?;
        added.push(json!({"file": file.to_string_lossy(), "sha256": checksum}));
        let _ = writeln!(text, "{checksum}  {}", file.display());
    }
    let _ = writeln!(
        text,
        "added {} to {}",
        count(files.len(), "file"),
        volume.name
    );
    output.report(&json!({"volume": volume.name, "added": added}), || text);
    Ok(())
}

async fn prune(
    runner: &Runner,
    downloads: &str,
    what: &Prune,
    context: &Context,
) -> Result<Vec<Item>> {
    if let Some(dir) = slurm::live_batch(&context.cache).await? {
        return Err(Queued(dir).into());
    }
    spack::remove_abandoned_jobs(runner).await?;
    // Jobs of the host backend use the same indexes, and may be staged among them.
    let host = project::start_caretaker(Backend::Host, Path::new("cache"), context).await?;
    let mut jobs = runner.jobs().await?.into_iter().chain(host.jobs().await?);
    if let Some(job) = jobs.find(|job| job.running) {
        let (name, owner) = (job.name, job.owner);
        return Err(InUse { name, owner }.into());
    }
    let stores = [spack::store_volume, spack::pull_request_store_volume];
    let stores = stores.map(|name| Toolchain::ALL.map(name)).concat();
    let mut names = Vec::from_iter(what.downloads.then_some(downloads));
    names.extend(stores.iter().map(String::as_str).filter(|_| what.stores));
    let names: Vec<_> = names.into_iter().map(runner::volume_name).collect();

    let mut removed = Vec::new();
    for volume in runner.volumes().await? {
        if names.contains(&volume.name) {
            removed.push(Item::dir("volume", volume.name.clone(), &volume.dir));
            runner.remove_volume(&volume).await?;
            spack::forget_store(&context.cache, &volume)?;
        }
    }
    for image in runner.images().await? {
        if image.outdated || what.images {
            runner.remove_image(&image.id).await?;
            removed.push(Item::image(&image));
        }
    }
    let indexes = metadata::root(&context.cache);
    if indexes.exists() {
        removed.push(Item::dir(
            "indexes",
            indexes.display().to_string(),
            &indexes,
        ));
        files::remove(&indexes)?;
    }
    let copies = slurm::images(&context.cache);
    if what.images && copies.exists() {
        removed.push(Item::dir("slurm", copies.display().to_string(), &copies));
        files::remove(&copies)?;
    }
    let runs = Runs::ended(&context.cache).into_iter();
    for run in runs.chain(spack::Cluster::finished(&context.cache)) {
        removed.push(Item::dir("logs", run.display().to_string(), &run));
        files::remove(&run)?;
    }
    Ok(removed)
}

impl Item {
    fn dir(kind: &'static str, name: String, path: &Path) -> Self {
        Self {
            kind,
            name,
            size: Bytes(tree::size(path)),
            note: None,
        }
    }

    fn image(image: &runner::ImageInfo) -> Self {
        Self {
            kind: "image",
            name: image.name.clone(),
            size: image.size,
            note: image.outdated.then(|| "outdated".into()),
        }
    }
}

fn describe(items: &[Item], when_empty: &str) -> String {
    if items.is_empty() {
        return format!("{when_empty}\n");
    }
    let row = |item: &Item| {
        let note = item.note.as_ref().map(|note| format!(" ({note})"));
        let name = format!("{}{}", item.name, note.unwrap_or_default());
        vec![item.kind.to_owned(), item.size.to_string(), name]
    };
    table(0, &items.iter().map(row).collect::<Vec<_>>())
}

//! From a configuration to what verifications need: the checkouts, and a runner.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Config, RunnerSettings, Workspace};
use crate::context::Context;
use crate::files::{self, Digest, tree};
use crate::git::upstream::{Checkout, Upstream};
use crate::runner::{self, Backend, Runner};
use crate::spack::release::choice;
use crate::spack::{BuildCache, Builtin, Project, Reach, Release, Result};

pub async fn start_runner(config: &Config, context: &Context) -> Result<Runner> {
    start_runner_for(&config.runner, &config.state_dir, context).await
}

/// A runner whose jobs belong to the session or run in `dir`.
pub async fn start_runner_for(
    settings: &RunnerSettings,
    dir: &Path,
    context: &Context,
) -> Result<Runner> {
    let settings = runner::Settings {
        backend: settings.backend,
        owner: dir.display().to_string(),
        cache: context.cache.clone(),
        heartbeat: settings.heartbeat,
        images: settings.images(),
    };
    Ok(Runner::start(settings, context.progress.clone(), context.cancel.clone()).await?)
}

/// A runner with no configuration, to inspect or remove the jobs of the session in `state_dir`.
pub async fn start_bare_runner(
    backend: Backend,
    state_dir: &Path,
    context: &Context,
) -> Result<Runner> {
    let settings = RunnerSettings {
        backend,
        ..RunnerSettings::default()
    };
    start_runner_for(&settings, state_dir, context).await
}

/// Finds the checkouts, and clones those that are missing if `context` allows it.
pub async fn obtain(config: &Config, context: &Context) -> Result<Project> {
    obtain_for(
        &config.runner,
        &config.workspace,
        &config.state_dir,
        context,
    )
    .await
}

/// [`obtain`], for settings that need not come from a file. `workspace.recipe` is not used.
pub async fn obtain_for(
    settings: &RunnerSettings,
    workspace: &Workspace,
    state_dir: &Path,
    context: &Context,
) -> Result<Project> {
    let (cache, progress, cancel) = (&context.cache, &context.progress, &context.cancel);
    let (place, key) = (
        settings.build_cache.as_ref(),
        settings.build_cache_key.as_deref(),
    );
    let build_cache = BuildCache::of(place, key, &settings.network)?;
    let host_spack = (workspace.host_spack.clone()).filter(|_| settings.backend.uses_host_spack());
    let reference = settings.spack_ref.as_deref();
    let spack = if let Some(launcher) = &host_spack {
        if reference.is_some() {
            progress.warn("the host backend runs its own Spack, and ignores runner.spack_ref");
        }
        Checkout::open(launcher.ancestors().nth(2).unwrap_or(launcher))?
    } else {
        choice::obtain(settings.spack_checkout.as_deref(), reference, context).await?
    };
    let release = match (Release::at(&spack.path), &host_spack) {
        (None, Some(launcher)) => Release::of_launcher(launcher).await,
        (release, _) => release,
    };
    let mut project = Project {
        source: workspace.source.clone(),
        packages: Checkout::open(&workspace.packages)?,
        repository: workspace.repository.clone(),
        builtin: None,
        spack,
        release,
        host_spack,
        compiler_wrapper: Upstream::CompilerWrapper.cached(cache),
        is_pull_request: false,
        base: None,
        site: settings.spack_config.clone(),
        mounts: settings.mounts.clone(),
        externals: settings.externals.clone(),
        environment: Reach::default(),
        build_cache,
        is_for_push: false,
        signing_key: settings.signing_key.clone(),
        broken_nodes: settings.broken_nodes.clone(),
        state_dir: state_dir.to_owned(),
        cache: cache.clone(),
        download_volume: settings.download_volume.clone(),
        network: settings.network.clone(),
        limits: settings.limits,
        gpus: settings.gpus.clone(),
        solve_timeout: settings.solve_timeout,
    };
    // Before a clone of spack-packages, which takes minutes.
    project.check_spack()?;
    if workspace.repository.needs_builtin() {
        let own = settings.packages_checkout.as_deref();
        let checkout = Upstream::SpackPackages.obtain(cache, own, None, progress, cancel);
        project.builtin = Some(Builtin::find_in(checkout.await?)?);
        project.check_spack()?;
    }
    if let Some(warning) = project.release.as_ref().and_then(Release::warning) {
        progress.warn(warning);
    }
    project.check_paths()?;
    Ok(project)
}

/// The checkouts that [`obtain`] would have to clone, each with its version.
pub fn missing_checkouts(config: &Config, context: &Context) -> Vec<(Upstream, String)> {
    let settings = &config.runner;
    let needs_spack = !settings.backend.uses_host_spack() && settings.spack_checkout.is_none();
    let needs_packages =
        config.workspace.repository.needs_builtin() && settings.packages_checkout.is_none();
    let (cache, packages, mut missing) = (&context.cache, Upstream::SpackPackages, Vec::new());
    if needs_spack && let Some(version) = choice::missing(cache, settings.spack_ref.as_deref()) {
        missing.push((Upstream::Spack, version));
    }
    if needs_packages && packages.cached(cache).is_none() {
        missing.push((packages, packages.pin().to_owned()));
    }
    missing
}

/// The digest of the directories that the agent may edit.
pub fn recipes_digest(config: &Config) -> files::Result<Digest> {
    let dirs = config.agent.writable_dirs.iter();
    let digests = dirs.map(|dir| tree::digest(dir, tree::BYPRODUCTS));
    Ok(Digest::of(digests.collect::<files::Result<Vec<_>>>()?))
}

/// The digest of the settings that a resume may change, and that choose what builds a recipe.
pub fn settings_digest(config: &Config) -> Digest {
    runner_digest(&config.runner)
}

/// [`settings_digest`], for settings that need not come from a file.
pub fn runner_digest(it: &RunnerSettings) -> Digest {
    let checkouts = (&it.spack_checkout, &it.packages_checkout, &it.spack_config);
    let settings = (checkouts, &it.spack_ref, &it.base_image);
    let mut parts = vec![serde_json::to_string(&settings).unwrap_or_default()];
    parts.extend(it.mounts.iter().map(|tree| tree.display().to_string()));
    let images = it.images();
    // The name of a base image is among the settings already, unless the environment gives it.
    parts.extend(images.base.filter(|_| it.base_image.is_none()));
    parts.extend(images.additions.into_iter().map(|addition| addition.name));
    let toolchains = BTreeSet::from_iter(&it.toolchains).into_iter();
    parts.extend(toolchains.filter_map(|toolchain| toolchain.users_text()));
    parts.extend(it.build_cache.iter().map(ToString::to_string));
    parts.extend(
        it.build_cache_key
            .iter()
            .filter_map(|key| Some(Digest::of_file(key).ok()?.to_string())),
    );
    Digest::of(parts)
}

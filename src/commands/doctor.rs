//! `doctor`: what this host can and cannot do. It builds, pulls and clones nothing.

use std::path::Path;

use secrecy::SecretString;
use serde::Serialize;

use super::skills::Skills;
use super::{ErrorReport, Exit, Report, configuration, model};
use crate::config::{self, Config, project};
use crate::context::Context;
use crate::git::upstream::Upstream;
use crate::harness::{Catalogue, Layers};
use crate::runner::{Backend, Finding, Gpus, Image, ImageState, Level, Runner, Toolchain};
use crate::spack::Release;
use crate::{files, hardware};

const TOPIC: &str = "backend";
const REQUEST: &str = "ask an administrator for Apptainer and unprivileged user namespaces \
    (user.max_user_namespaces above 0), or for Podman 4.3 or later and a range in /etc/subuid and \
    /etc/subgid; until then, `--backend host` runs jobs with no isolation and no proofs";

#[derive(Serialize)]
pub struct Checkup {
    /// No finding is a problem.
    ready: bool,
    pub findings: Vec<Finding>,
}

impl Checkup {
    fn of(findings: Vec<Finding>) -> Self {
        let ready = findings.iter().all(|it| it.level != Level::Problem);
        Self { ready, findings }
    }
}

impl Report for Checkup {
    fn exit(&self) -> Exit {
        if self.ready {
            return Exit::Met;
        }
        Exit::CouldNotWork
    }
}

/// Checks the host against the configuration file, or against the defaults if that does not load.
pub async fn doctor(file: &Path, chosen: Option<Backend>, context: &Context) -> Checkup {
    let loaded = Config::load_for(file, chosen);
    let mut findings = vec![match &loaded {
        Ok(config) => Finding::ok("configuration", config.file.display().to_string()),
        Err(config::Error::NotFound(_)) => {
            let file = file.display();
            let detail = format!("there is no {file}, so the defaults are checked");
            Finding::ok("configuration", detail)
        }
        Err(error) => problem("configuration", error),
    }];
    let (config, host) = (loaded.as_ref().ok(), hardware::probe(file));
    let (cpus, free, memory) = (host.cpus, host.free_memory, host.memory);
    let resources = format!("{cpus} CPUs, {free} of {memory} free");
    findings.push(Finding::ok("hardware", resources));
    findings.extend(backend(config, chosen, context).await);
    findings.extend(checkouts(config, context).await);
    findings.extend(model::of_planner(config, context).await);
    Checkup::of(findings)
}

/// Checks what `pkg-assistant` needs: its backend, and the model that `layers` configure.
pub async fn assistant(
    skills: &Skills,
    catalogue: &Catalogue,
    layers: Layers,
    api_key: Option<SecretString>,
    context: &Context,
) -> Checkup {
    let backend = skills.backend;
    let runner = project::start_bare_runner(backend, Path::new("doctor"), context).await;
    let mut findings = of_jobs(backend, runner.as_ref(), &skills.gpus, context).await;
    findings.push(model::of_assistant(catalogue, layers, api_key, context).await);
    Checkup::of(findings)
}

async fn backend(
    config: Option<&Config>,
    chosen: Option<Backend>,
    context: &Context,
) -> Vec<Finding> {
    let backend = config.map_or(chosen.unwrap_or_default(), |config| config.runner.backend);
    let runner = match config {
        Some(config) => project::start_runner(config, context).await,
        None => project::start_bare_runner(backend, Path::new("doctor"), context).await,
    };
    let gpus = config.map_or(&Gpus::None, |config| &config.runner.gpus);
    let mut findings = of_jobs(backend, runner.as_ref(), gpus, context).await;
    let Ok(runner) = runner else { return findings };
    let usual = vec![Image::Builder(Toolchain::default())];
    for image in config.map_or(usual, configuration::images) {
        let (state, image) = (
            runner.image_state(image),
            runner.customization().name(image),
        );
        findings.push(match state.await {
            Ok(ImageState::Current(_)) => Finding::ok("image", format!("{image} is current")),
            Ok(ImageState::Outdated) => Finding::ok("image", format!("{image} will be rebuilt")),
            Ok(ImageState::Missing) => Finding::ok("image", format!("{image} will be built")),
            Err(error) => problem("image", &error),
        });
    }
    findings
}

/// Whether a backend's jobs can run with these GPUs, and whether another's can.
async fn of_jobs(
    backend: Backend,
    runner: Result<&Runner, &(impl miette::Diagnostic + Sync)>,
    gpus: &Gpus,
    context: &Context,
) -> Vec<Finding> {
    let mut findings = match runner {
        Ok(runner) => runner.findings().await,
        Err(error) => vec![problem(backend.name(), error)],
    };
    // Whoever has chosen to do without containers is told of them by that backend.
    if backend.isolates() {
        let works = obstacle(&findings).is_none();
        findings.extend(choice(backend, works, context).await);
    }
    if let Ok(runner) = runner {
        findings.extend(runner.gpu_findings(gpus).await);
    }
    findings
}

/// Which backends work here, given whether the `chosen` one does.
async fn choice(chosen: Backend, works: bool, context: &Context) -> Vec<Finding> {
    let mut others = Vec::new();
    for other in Backend::ALL {
        if other == chosen || !other.isolates() {
            continue;
        }
        let findings = match project::start_bare_runner(other, Path::new("doctor"), context).await {
            Ok(runner) => runner.findings().await,
            Err(error) => vec![problem(other.name(), &error)],
        };
        others.push((other, obstacle(&findings).cloned()));
    }
    advice(chosen, works, &others)
}

/// The first finding that keeps jobs from running.
fn obstacle(findings: &[Finding]) -> Option<&Finding> {
    findings.iter().find(|it| it.level == Level::Problem)
}

/// Says which backend to use, or else what each lacks. The `others` come with their obstacles.
fn advice(chosen: Backend, works: bool, others: &[(Backend, Option<Finding>)]) -> Vec<Finding> {
    let working = others.iter().find(|(_, obstacle)| obstacle.is_none());
    match working {
        Some((other, _)) if works => {
            let detail = format!("{chosen} works here, and so does {other}");
            vec![Finding::ok(TOPIC, detail)]
        }
        None if works => vec![Finding::ok(TOPIC, format!("{chosen} works here"))],
        Some((other, _)) => {
            let detail = format!("{chosen} does not work here, and {other} does");
            let remedy = format!("give `--backend {other}` to each command");
            vec![Finding::warning(TOPIC, detail, remedy)]
        }
        None => {
            let lacks = others.iter().filter_map(|(other, obstacle)| {
                let Finding { detail, remedy, .. } = obstacle.as_ref()?;
                let detail = format!("{other} does not work here: {detail}");
                Some(Finding::warning(TOPIC, detail, remedy.clone()?))
            });
            let none = Finding::warning(TOPIC, "only the host backend works here", REQUEST);
            lacks.chain([none]).collect()
        }
    }
}

async fn checkouts(config: Option<&Config>, context: &Context) -> Vec<Finding> {
    let absent = |(upstream, version): (_, String)| missing_checkout(upstream, &version, context);
    let (spack, release) = if let Some(config) = config {
        let missing = project::missing_checkouts(config, context);
        if !missing.is_empty() {
            return missing.into_iter().map(absent).collect();
        }
        match project::obtain(config, context).await {
            Ok(project) => (project.spack, project.release),
            Err(error) => return vec![problem("spack", &error)],
        }
    } else if let Some(cached) = Upstream::Spack.cached(&context.cache) {
        let release = Release::at(&cached.path);
        (cached, release)
    } else {
        return vec![absent((Upstream::Spack, Upstream::Spack.pin().into()))];
    };
    let commit = spack.commit.as_deref().unwrap_or("no commit");
    let detail = format!("{} ({commit:.12})", spack.path.display());
    let Some(release) = release else {
        return vec![Finding::ok("spack", detail)];
    };
    let detail = format!("{release} in {detail}");
    vec![match (release.check(), release.warning()) {
        (Err(error), _) => problem("spack", &error),
        (_, Some(warning)) => Finding::warning("spack", detail, warning),
        _ => Finding::ok("spack", detail),
    }]
}

fn missing_checkout(upstream: Upstream, version: &str, context: &Context) -> Finding {
    let (name, place) = (upstream.name(), upstream.place(&context.cache, version));
    let place = place.display();
    let obstacle = if files::offline() {
        "no checkout, and SPACK_AGENT_OFFLINE forbids cloning"
    } else if which::which("git").is_err() {
        "no checkout, and no git to clone one"
    } else {
        return Finding::ok(name, format!("will be cloned into {place}"));
    };
    let remedy = format!("put a checkout of spack/{name} at {version} in {place}");
    Finding::problem(name, obstacle, remedy)
}

fn problem(topic: &str, error: &dyn miette::Diagnostic) -> Finding {
    let ErrorReport { message, hint } = ErrorReport::of(error);
    let remedy = hint.unwrap_or_else(|| "mend that, and run `spack-agent doctor` again".into());
    Finding::problem(topic, message, remedy)
}

//! `doctor`: what this host can and cannot do. It builds, pulls and clones nothing.

use std::path::Path;

use console::style;
use serde_json::json;

use super::output::{self, Output, table};
use super::{Exit, Fault, Result, settings};
use crate::config::{self, AgentKind, Config, project};
use crate::context::Context;
use crate::files;
use crate::git::upstream::Upstream;
use crate::hardware::{self, Hardware};
use crate::repair::agent::Planner;
use crate::runner::{Backend, Finding, Gpus, Image, ImageState, Level, Toolchain};

pub async fn run(file: &Path, output: Output, context: &Context) -> Result<Exit> {
    let (config, finding) = match Config::load(file) {
        Ok(config) => {
            let finding = Finding::ok("configuration", config.file.display().to_string());
            (Some(config), finding)
        }
        Err(config::Error::NotFound(_)) => {
            let detail = format!(
                "there is no {}, so the defaults are checked",
                file.display()
            );
            (None, Finding::ok("configuration", detail))
        }
        Err(error) => (None, problem("configuration", error)),
    };
    let config = config.as_ref();
    let Hardware {
        cpus,
        memory,
        free_memory,
        ..
    } = hardware::probe(file);
    let resources = format!("{cpus} CPUs, {free_memory} of {memory} free");
    let mut findings = vec![finding, Finding::ok("hardware", resources)];
    findings.extend(backend(config, context).await);
    findings.extend(checkouts(config, context).await);
    findings.extend(config.map(agent));

    let is_ready = findings.iter().all(|it| it.level != Level::Problem);
    output.report(&json!({"ready": is_ready, "findings": findings}), || {
        table(0, &findings.iter().flat_map(rows).collect::<Vec<_>>())
    });
    Ok(if is_ready {
        Exit::Met
    } else {
        Exit::CouldNotWork
    })
}

async fn backend(config: Option<&Config>, context: &Context) -> Vec<Finding> {
    let runner = match config {
        Some(config) => project::start_runner(config, context).await,
        None => project::start_caretaker(Backend::Podman, Path::new("doctor"), context).await,
    };
    let runner = match runner {
        Ok(runner) => runner,
        Err(error) => return vec![problem("podman", error)],
    };
    let mut findings = runner.findings().await;
    let gpus = config.map_or(&Gpus::None, |config| &config.runner.gpus);
    findings.extend(runner.gpu_findings(gpus).await);
    for image in config.map_or(vec![Image::Builder(Toolchain::Gcc)], settings::images) {
        findings.push(match runner.image_state(image).await {
            Ok(ImageState::Current(_)) => Finding::ok("image", format!("{image} is current")),
            Ok(ImageState::Outdated) => Finding::ok("image", format!("{image} will be rebuilt")),
            Ok(ImageState::Missing) => Finding::ok("image", format!("{image} will be built")),
            Err(error) => problem("image", error),
        });
    }
    findings
}

async fn checkouts(config: Option<&Config>, context: &Context) -> Vec<Finding> {
    let missing = match config {
        Some(config) => project::missing_checkouts(config, context),
        None => Vec::from_iter(
            Upstream::Spack
                .cached(&context.cache)
                .is_none()
                .then_some(Upstream::Spack),
        ),
    };
    let absent = |upstream: &Upstream| {
        let (name, pin) = (upstream.name(), upstream.pin());
        let place = context.cache.join("upstream").join(name);
        let remedy = format!(
            "put a checkout of spack/{name} at {pin} in {}",
            place.display()
        );
        if files::offline() {
            Finding::problem(
                name,
                "no checkout, and SPACK_AGENT_OFFLINE forbids cloning",
                remedy,
            )
        } else if which::which("git").is_err() {
            Finding::problem(name, "no checkout, and no git to clone one", remedy)
        } else {
            Finding::ok(name, format!("will be cloned into {}", place.display()))
        }
    };
    if !missing.is_empty() {
        return missing.iter().map(absent).collect();
    }
    let spack = match config {
        Some(config) => match project::obtain(config, context).await {
            Ok(project) => Some(project.spack),
            Err(error) => return vec![problem("spack", error)],
        },
        None => Upstream::Spack.cached(&context.cache),
    };
    let found = spack.map(|checkout| {
        let commit = checkout.commit.as_deref().unwrap_or("no commit");
        Finding::ok(
            "spack",
            format!("{} ({commit:.12})", checkout.path.display()),
        )
    });
    Vec::from_iter(found)
}

fn agent(config: &Config) -> Finding {
    let kind = config.agent.kind;
    if kind == AgentKind::Rules {
        return Finding::ok("agent", "rules, which need no model");
    }
    match Planner::new(&config.agent, config.runner.backend) {
        Ok(_) => Finding::ok(
            "agent",
            format!("{} is set up; no model was asked", kind.name()),
        ),
        Err(error) => problem("agent", error),
    }
}

fn problem(topic: &str, error: impl Into<Fault>) -> Finding {
    let fault = error.into();
    let remedy = fault.help().map(|hint| hint.to_string());
    let remedy = remedy.unwrap_or_else(|| "mend that, and run `spack-agent doctor` again".into());
    Finding::problem(topic, output::message(&fault), remedy)
}

fn rows(finding: &Finding) -> Vec<Vec<String>> {
    let mark = match finding.level {
        Level::Ok => style("✓").green(),
        Level::Warning => style("!").yellow(),
        Level::Problem => style("✗").red(),
    };
    let remedy = finding
        .remedy
        .iter()
        .map(|it| format!("{} {it}", style("hint:").cyan()));
    let lines = finding.detail.lines().map(str::to_owned).chain(remedy);
    let mut head = Some(format!("{mark} {}", finding.topic));
    lines
        .map(|line| vec![head.take().unwrap_or_default(), line])
        .collect()
}

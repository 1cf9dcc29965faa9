//! The `[runner]` table.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::value::Value;
use super::{Checked, Document, RunnerSettings, Workspace};
use crate::git::upstream;
use crate::hardware::Bytes;
use crate::runner::{Backend, Gpus, Limits, Network, Toolchain};
use crate::spack::install::downloads;
use crate::spack::{Repository, SOLVE_TIMEOUT};

const HEARTBEAT: Duration = Duration::from_secs(10);
const MAX_ITERATIONS: u32 = 5;
/// Podman's own minimum.
pub const MIN_MEMORY: Bytes = Bytes(6 << 20);
pub const CPUS: RangeInclusive<f64> = 0.01..=65536.0;
const BACKENDS: [(&str, Backend); 2] = [("podman", Backend::Podman), ("host", Backend::Host)];
const NETWORKS: [(&str, Network); 6] = [
    ("default", Network::Default),
    ("none", Network::None),
    ("host", Network::Host),
    ("bridge", Network::Bridge),
    ("slirp4netns", Network::Slirp4netns),
    ("pasta", Network::Pasta),
];

impl Default for RunnerSettings {
    fn default() -> Self {
        Self {
            backend: Backend::Podman,
            toolchains: vec![Toolchain::Gcc],
            heartbeat: HEARTBEAT,
            max_iterations: MAX_ITERATIONS,
            solve_timeout: SOLVE_TIMEOUT,
            limits: Limits::default(),
            gpus: Gpus::None,
            network: Network::Default,
            download_volume: downloads::DEFAULT_VOLUME.into(),
            spack_ref: None,
            spack_checkout: None,
            packages_checkout: None,
            spack_config: None,
            base_image: None,
        }
    }
}

pub fn resolve(document: &Document, workspace: &Workspace) -> Checked<RunnerSettings> {
    let settings = RunnerSettings {
        backend: backend(document, workspace)?,
        toolchains: document
            .read("runner.toolchain", toolchains)?
            .unwrap_or(vec![Toolchain::Gcc]),
        heartbeat: document
            .read("runner.poll_seconds", Value::seconds)?
            .unwrap_or(HEARTBEAT),
        max_iterations: document
            .read("runner.max_iterations", Value::count)?
            .unwrap_or(MAX_ITERATIONS),
        solve_timeout: document
            .read("runner.solve_timeout_seconds", Value::seconds)?
            .unwrap_or(SOLVE_TIMEOUT),
        limits: Limits {
            cpus: document.read("runner.cpus", |value| value.number(CPUS))?,
            memory: document.read("runner.memory", memory)?,
        },
        gpus: document.read("runner.gpus", gpus)?.unwrap_or_default(),
        network: document
            .read("runner.network", network)?
            .unwrap_or_default(),
        download_volume: document
            .read("runner.download_volume", download_volume)?
            .unwrap_or(downloads::DEFAULT_VOLUME.into()),
        spack_ref: document.read("runner.spack_ref", reference)?,
        spack_checkout: document.read("runner.spack_checkout", spack_checkout)?,
        packages_checkout: document.read("runner.packages_checkout", packages_checkout)?,
        spack_config: document.read("runner.spack_config", Value::dir)?,
        base_image: document.read("runner.base_image", image)?,
    };
    if settings.backend == Backend::Host {
        check_host(document, &settings)?;
    }
    Ok(settings)
}

fn backend(document: &Document, workspace: &Workspace) -> Checked<Backend> {
    let has_spack = workspace.host_spack.is_some();
    let Some(value) = document.get("runner.backend") else {
        return Ok(if has_spack {
            Backend::Host
        } else {
            Backend::Podman
        });
    };
    match value.choice(&BACKENDS)? {
        Backend::Host if !has_spack => Err(value.mistake(
            "is \"host\", but there is no workspace.host_spack_executable",
            "set that to the bin/spack to use",
        )),
        backend => Ok(backend),
    }
}

/// Refuses what would make a result claim more than the host backend did.
fn check_host(document: &Document, settings: &RunnerSettings) -> Checked<()> {
    let hint = "remove the key, or set runner.backend = \"podman\"";
    if let Some(value) = document
        .get("runner.network")
        .filter(|_| settings.network == Network::None)
    {
        return Err(value.mistake(
            "is \"none\", but the host backend cannot cut off the network",
            hint,
        ));
    }
    match document.get("runner.spack_checkout") {
        Some(value) => Err(value.mistake(
            "chooses a Spack, but the host backend runs workspace.host_spack_executable",
            hint,
        )),
        None => Ok(()),
    }
}

fn toolchains(value: Value) -> Checked<Vec<Toolchain>> {
    let choices = Toolchain::ALL.map(|toolchain| (toolchain.name(), toolchain));
    let mut chosen = Vec::new();
    for item in value.items() {
        // As `--toolchain gcc,clang` is written.
        for word in item.line()?.split(',') {
            let toolchain = item.choose(word.trim(), &choices)?;
            if !chosen.contains(&toolchain) {
                chosen.push(toolchain);
            }
        }
    }
    if chosen.is_empty() {
        return Err(value.mistake(
            "is an empty list",
            "name at least one, or leave the key out for gcc",
        ));
    }
    Ok(chosen)
}

fn memory(value: Value) -> Checked<Bytes> {
    match value
        .scalar()?
        .parse()
        .map_err(|error| value.because(&error))?
    {
        size if size < MIN_MEMORY => Err(value.mistake(
            format!("is {size}, less than the {MIN_MEMORY} that a container needs"),
            "add a unit, as in \"32g\", or leave the key out for no limit",
        )),
        size => Ok(size),
    }
}

fn network(value: Value) -> Checked<Network> {
    let name = value.line()?;
    network_named(name).map_err(|hint| value.mistake(format!("cannot be {name:?}"), hint))
}

/// The error is a hint.
pub fn network_named(name: &str) -> Result<Network, String> {
    let distance = |mode| strsim::osa_distance(&name.to_ascii_lowercase(), mode);
    match NETWORKS.into_iter().find(|(mode, _)| distance(*mode) <= 1) {
        Some((mode, network)) if distance(mode) == 0 => Ok(network),
        Some((mode, _)) => Err(format!(
            "did you mean {mode:?}? if a network really has this name, give its id"
        )),
        None if is_podman_name(name) => Ok(Network::Named(name.to_owned())),
        None => Err(format!(
            "give {}, or a Podman network's name",
            NETWORKS.map(|it| it.0).join(", ")
        )),
    }
}

fn gpus(value: Value) -> Checked<Gpus> {
    let words = value.items().into_iter().map(Value::scalar);
    match words.collect::<Checked<Vec<_>>>()?.as_slice() {
        [] => Ok(Gpus::None),
        words => (words.join(",").parse()).map_err(|error| value.because(&error)),
    }
}

fn download_volume(value: Value) -> Checked<String> {
    match value.line()? {
        name if !is_podman_name(name) => Err(value.mistake(
            "is not the name of a volume",
            "use letters, digits, `_`, `.` and `-`, starting with a letter or digit; it is not a path",
        )),
        name if name.starts_with("spack-agent-store-") => {
            Err(value.mistake("is the name of a store volume", "choose another"))
        }
        name => Ok(name.to_owned()),
    }
}

fn is_podman_name(name: &str) -> bool {
    name.len() <= 200
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn image(value: Value) -> Checked<String> {
    let name = value.argument()?;
    if name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_.-/:@".contains(c))
    {
        return Ok(name);
    }
    Err(value.mistake(
        "is not the name of an image",
        "write one such as localhost/site-debian:13",
    ))
}

fn reference(value: Value) -> Checked<String> {
    match value.line()? {
        text if upstream::is_reference(text) => Ok(text.to_owned()),
        text => Err(value.because(&upstream::Error::BadReference(text.to_owned()))),
    }
}

fn spack_checkout(value: Value) -> Checked<PathBuf> {
    let path = value.dir()?;
    if path.join("bin/spack").is_file() {
        return Ok(path);
    }
    let fault = format!("names {}, which has no bin/spack", path.display());
    Err(value.mistake(fault, "name the top directory of a Spack checkout"))
}

fn packages_checkout(value: Value) -> Checked<PathBuf> {
    let path = value.dir()?;
    let is_builtin =
        |root: &PathBuf| Repository::open(root).is_ok_and(|it| it.namespace == "builtin");
    if Repository::find_in(&path).iter().any(is_builtin) {
        return Ok(path);
    }
    let fault = format!("names {}, which has no builtin repository", path.display());
    Err(value.mistake(fault, "name the top directory of a clone of spack-packages"))
}

//! The `[runner]` table.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::value::{
    Checked, Text, argument, because, count, directory, each, line, number, optional, refuse,
    seconds,
};
use super::{RunnerSettings, Workspace, build_cache, site};
use crate::files::written::forms::{Fault, Keyed, Problem};
use crate::git::upstream;
use crate::hardware::Bytes;
use crate::runner::{Addition, Backend, Gpus, Limits, Network, Toolchain, is_image_name};
use crate::spack::install::downloads;
use crate::spack::{Repository, SOLVE_TIMEOUT};

const HEARTBEAT: Duration = Duration::from_secs(10);
const MAX_ITERATIONS: u32 = 5;
/// The least memory that Podman gives a container.
pub const MIN_MEMORY: Bytes = Bytes(6 << 20);
pub const CPUS: RangeInclusive<f64> = 0.01..=65536.0;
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
            toolchains: vec![Toolchain::default()],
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
            build_cache: None,
            build_cache_key: None,
            signing_key: None,
            base_image: None,
            system_packages: Vec::new(),
            externals: Vec::new(),
            mounts: Vec::new(),
            broken_nodes: None,
        }
    }
}

/// The table as written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    backend: Option<Keyed<Backend>>,
    toolchain: Option<Keyed<Vec<Text>>>,
    poll_seconds: Option<Keyed<f64>>,
    max_iterations: Option<Keyed<i64>>,
    solve_timeout_seconds: Option<Keyed<f64>>,
    cpus: Option<Keyed<f64>>,
    /// A number or text.
    memory: Option<Keyed<Value>>,
    network: Option<Text>,
    /// Numbers or text.
    gpus: Keyed<Vec<Value>>,
    download_volume: Option<Text>,
    base_image: Option<Text>,
    system_packages: Keyed<Vec<Text>>,
    externals: Keyed<Vec<Text>>,
    mounts: Keyed<Vec<Text>>,
    spack_ref: Option<Text>,
    spack_checkout: Option<Text>,
    packages_checkout: Option<Text>,
    spack_config: Option<Text>,
    build_cache: Option<Text>,
    build_cache_key: Option<Text>,
    signing_key: Option<Text>,
}

impl Table {
    /// A `backend` from the command line replaces the table's.
    pub fn resolve(
        &self,
        workspace: &Workspace,
        dir: &Path,
        backend: Option<Backend>,
    ) -> Checked<RunnerSettings> {
        let default = RunnerSettings::default();
        let settings = RunnerSettings {
            broken_nodes: None,
            backend: backend.map_or_else(|| self.backend(workspace.host_spack.is_some()), Ok)?,
            toolchains: optional(&self.toolchain, toolchains)?.unwrap_or(default.toolchains),
            heartbeat: optional(&self.poll_seconds, seconds)?.unwrap_or(HEARTBEAT),
            max_iterations: optional(&self.max_iterations, count)?.unwrap_or(MAX_ITERATIONS),
            solve_timeout: optional(&self.solve_timeout_seconds, seconds)?.unwrap_or(SOLVE_TIMEOUT),
            limits: Limits {
                cpus: optional(&self.cpus, |value| number(value, CPUS))?,
                memory: optional(&self.memory, memory)?,
            },
            gpus: gpus(&self.gpus)?,
            network: optional(&self.network, network)?.unwrap_or_default(),
            download_volume: optional(&self.download_volume, volume)?
                .unwrap_or(default.download_volume),
            spack_ref: optional(&self.spack_ref, reference)?,
            spack_checkout: optional(&self.spack_checkout, |it| spack_checkout(it, dir))?,
            packages_checkout: optional(&self.packages_checkout, |it| packages_checkout(it, dir))?,
            spack_config: optional(&self.spack_config, |it| directory(it, dir))?,
            build_cache: optional(&self.build_cache, |it| build_cache::place(it, dir))?,
            build_cache_key: optional(&self.build_cache_key, |it| build_cache::key(it, dir))?,
            signing_key: optional(&self.signing_key, |it| build_cache::key(it, dir))?,
            base_image: optional(&self.base_image, image)?,
            system_packages: each(&self.system_packages.1, system_packages)?.concat(),
            externals: site::externals(&self.externals)?,
            mounts: site::mounts(&self.mounts, dir)?,
        };
        if settings.backend == Backend::Host {
            self.check_host(&settings.network)?;
        }
        Ok(settings)
    }

    fn backend(&self, has_spack: bool) -> Checked<Backend> {
        match &self.backend {
            Some(value @ Keyed(_, Backend::Host)) if !has_spack => Err(value.fault(
                "is \"host\", but there is no workspace.host_spack_executable",
                "set that to the bin/spack to use",
            )),
            Some(Keyed(_, backend)) => Ok(*backend),
            None if has_spack => Ok(Backend::Host),
            None => Ok(Backend::Podman),
        }
    }

    /// Refuses what would make a result claim more than the host backend did.
    fn check_host(&self, network: &Network) -> Checked<()> {
        let hint = "remove the key, or use --backend podman or apptainer";
        if *network == Network::None {
            let fault = "is \"none\", but the host backend cannot cut off the network";
            refuse(self.network.as_ref(), fault, hint)?;
        }
        let fault = "adds to an image, but the host backend has none";
        refuse(self.system_packages.1.first(), fault, hint)?;
        refuse(self.externals.1.first(), fault, hint)?;
        let fault = "has no use, since the host backend sees every directory and protects none";
        refuse(self.mounts.1.first(), fault, hint)?;
        let fault = "is a secret, and the host backend cannot keep a recipe from reading it";
        refuse(self.signing_key.as_ref(), fault, hint)?;
        let fault = "chooses a Spack, but the host backend runs workspace.host_spack_executable";
        refuse(self.spack_checkout.as_ref(), fault, hint)
    }
}

fn toolchains(list: &Keyed<Vec<Text>>) -> Checked<Vec<Toolchain>> {
    let mut chosen = Vec::new();
    for item in &list.1 {
        // As `--toolchain gcc,clang` is written.
        for word in line(item)?.split(',').map(str::trim) {
            let toolchain: Toolchain = word.parse().map_err(|error| {
                if word.contains('@') {
                    return because(item, &error);
                }
                let known = Toolchain::all().iter().map(|it| it.name()).collect();
                Fault::from(Problem::UnknownChoice(word.to_owned(), known)).at(item.0.clone())
            })?;
            if !chosen.contains(&toolchain) {
                chosen.push(toolchain);
            }
        }
    }
    if chosen.is_empty() {
        let hint = "name at least one, or leave the key out for gcc";
        return Err(list.fault("is an empty list", hint));
    }
    Ok(chosen)
}

/// A number or text without its quotes, and short enough for an error to repeat.
fn unquoted(value: &Value) -> String {
    let text = value.as_str().map_or(value.to_string(), str::to_owned);
    crate::text::truncate(text.trim(), 4096)
}

fn memory(value: &Keyed<Value>) -> Checked<Bytes> {
    let size = unquoted(&value.1).parse::<Bytes>();
    match size.map_err(|error| because(value, &error))? {
        size if size < MIN_MEMORY => Err(value.fault(
            format!("is {size}, less than the {MIN_MEMORY} that a container needs"),
            "add a unit, as in \"32g\", or leave the key out for no limit",
        )),
        size => Ok(size),
    }
}

fn network(value: &Text) -> Checked<Network> {
    let name = line(value)?;
    network_named(name).map_err(|hint| value.fault(format!("cannot be {name:?}"), hint))
}

/// A mode, or the name of a Podman network. The error is a hint.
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

fn gpus(list: &Keyed<Vec<Value>>) -> Checked<Gpus> {
    let words: Vec<_> = list.1.iter().map(unquoted).collect();
    if words.is_empty() {
        return Ok(Gpus::None);
    }
    (words.join(",").parse()).map_err(|error| because(list, &error))
}

fn volume(value: &Text) -> Checked<String> {
    match line(value)? {
        name if !is_podman_name(name) => Err(value.fault(
            "is not the name of a volume",
            "use letters, digits, `_`, `.` and `-`, starting with a letter or digit; it is not a path",
        )),
        name if name.starts_with(crate::spack::STORE_PREFIX) => {
            Err(value.fault("is the name of a store volume", "choose another"))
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

fn image(value: &Text) -> Checked<String> {
    let name = argument(value)?;
    if is_image_name(&name) {
        return Ok(name);
    }
    Err(value.fault(
        "is not the name of an image",
        "write one such as localhost/site-debian:13",
    ))
}

fn system_packages(value: &Text) -> Checked<Vec<String>> {
    Addition::system_packages(line(value)?).map_err(|hint| value.fault("cannot be used", hint))
}

fn reference(value: &Text) -> Checked<String> {
    match line(value)? {
        text if upstream::is_reference(text) => Ok(text.to_owned()),
        text => Err(because(
            value,
            &upstream::Error::BadReference(text.to_owned()),
        )),
    }
}

fn spack_checkout(value: &Text, dir: &Path) -> Checked<PathBuf> {
    let path = directory(value, dir)?;
    if path.join("bin/spack").is_file() {
        return Ok(path);
    }
    let fault = format!("names {}, which has no bin/spack", path.display());
    Err(value.fault(fault, "name the top directory of a Spack checkout"))
}

fn packages_checkout(value: &Text, dir: &Path) -> Checked<PathBuf> {
    let path = directory(value, dir)?;
    let is_builtin =
        |root: &PathBuf| Repository::open(root).is_ok_and(|it| it.namespace == "builtin");
    if Repository::find_in(&path).iter().any(is_builtin) {
        return Ok(path);
    }
    let fault = format!("names {}, which has no builtin repository", path.display());
    Err(value.fault(fault, "name the top directory of a clone of spack-packages"))
}

//! What Podman can and cannot do on this host.

use std::path::Path;

use podman_api::models::{HostInfo, Info, StoreInfo};

use super::base::Base;
use super::service::{STORAGE_REMEDY, SUBUID_REMEDY};
use super::{Podman, workarounds};
use crate::runner::error::Result;
use crate::runner::{
    End, Finding, Image, ImageId, ImageState, Job, Network, Outcome, Runner, Toolchain, trial,
};

const OLDEST: (u32, u32) = (4, 3);
const LIMITS_REMEDY: &str = "an ordinary user needs cgroup v2 and a systemd user session with the \
    cpu and memory controllers, which an administrator can delegate and, with `loginctl \
    enable-linger`, keep for batch jobs; until then, limit the whole command, as Slurm does";
const VFS_REMEDY: &str = "set driver = \"overlay\" under [storage] in \
    ~/.config/containers/storage.conf, then run `podman system reset`, which removes all your \
    images, containers and volumes";

impl Podman {
    pub async fn findings(&self, runner: &Runner) -> Vec<Finding> {
        let info = match self.info().await {
            Ok(info) => info,
            Err(error) => return vec![Finding::of("podman", &error)],
        };
        let mut findings = vec![version(info)];
        if let Some(host) = &info.host {
            findings.extend([user(host), runtime(host)]);
        }
        if let Some(store) = &info.store {
            findings.extend(room(store));
        }
        findings.push(match &self.base_source().await {
            Ok(base) => Finding::ok("base image", describe(base)),
            Err(error) => Finding::of("base image", error),
        });
        match self.trial_image().await {
            Some(image) => findings.extend(self.trials(&image, runner).await),
            None => findings.push(Finding::warning(
                "containers",
                "not tried, and neither are limits and the network: there is no image yet",
                "run this again after the first build",
            )),
        }
        findings
    }

    /// The first two numbers of Podman's version.
    pub(super) async fn release(&self) -> Result<(u32, u32)> {
        Ok(release(self.info().await?).1)
    }

    /// An image for trial jobs, if one is on this host already.
    pub async fn trial_image(&self) -> Option<ImageId> {
        let builder = self.image_state(Image::Builder(Toolchain::default())).await;
        match (builder, self.base_source().await) {
            (Ok(ImageState::Current(id)), _) | (_, Ok(Base::Present(_, id))) => Some(id),
            _ => None,
        }
    }

    async fn trials(&self, image: &ImageId, runner: &Runner) -> Vec<Finding> {
        let limits = match self.trial(image, Network::None, runner).await {
            Ok(outcome) if outcome.end == End::Exited(0) && outcome.warnings.is_empty() => {
                Finding::ok("limits", "CPU and memory limits take effect")
            }
            Ok(outcome) if outcome.end == End::Exited(0) => {
                Finding::warning("limits", "CPU or memory limits are ignored", LIMITS_REMEDY)
            }
            ended => {
                let remedy = "`podman run --init` has to work; it needs catatonit and runc or crun";
                return vec![trial::failed("containers", ended, remedy)];
            }
        };
        let network = match self.trial(image, Network::Default, runner).await {
            Ok(outcome) if outcome.end == End::Exited(0) && self.needs_slirp() => Finding::ok(
                "network",
                "slirp4netns, since Podman's default does not work",
            ),
            Ok(outcome) if outcome.end == End::Exited(0) => {
                Finding::ok("network", "Podman's default")
            }
            ended => {
                let remedy = "choose the network \"host\" or \"none\"";
                trial::failed("network", ended, remedy)
            }
        };
        vec![
            Finding::ok("containers", "a trial job ran"),
            limits,
            network,
        ]
    }

    async fn trial(&self, image: &ImageId, network: Network, runner: &Runner) -> Result<Outcome> {
        let job = Job {
            network,
            limits: trial::LIMITS,
            ..trial::job(self.private_dir(), image, &["true"])
        };
        trial::run(&job, runner).await
    }
}

/// Podman's version, and its first two numbers.
fn release(info: &Info) -> (&str, (u32, u32)) {
    let text = info.version.as_ref().and_then(|v| v.version.as_deref());
    let text = text.unwrap_or("unknown");
    let mut numbers = text.split('.').map(|number| number.parse().unwrap_or(0));
    let found = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    (text, found)
}

fn version(info: &Info) -> Finding {
    let (text, found) = release(info);
    let detail = format!("version {text}");
    if found < OLDEST {
        let remedy = format!("upgrade to {}.{} or later", OLDEST.0, OLDEST.1);
        return Finding::warning("podman", detail, remedy);
    }
    Finding::ok("podman", detail)
}

fn user(host: &HostInfo) -> Finding {
    if host.security.as_ref().and_then(|s| s.rootless) != Some(true) {
        return Finding::ok("user", "root");
    }
    let ranges = host.id_mappings.as_ref().and_then(|m| m.uidmap.as_ref());
    if ranges.is_some_and(|ranges| ranges.len() > 1) {
        return Finding::ok("user", "rootless, with a subuid range");
    }
    let detail = "rootless, with no subuid range, so images cannot be built";
    Finding::problem("user", detail, SUBUID_REMEDY)
}

fn runtime(host: &HostInfo) -> Finding {
    let name = host.oci_runtime.as_ref().and_then(|r| r.name.as_deref());
    let cgroups = host.cgroup_version.as_deref().unwrap_or("unknown");
    if workarounds::needs_runc(host) {
        let remedy = "install runc, or set runtime = \"runc\" under [engine] in containers.conf";
        return Finding::problem("runtime", "crun refuses this host's hybrid cgroups", remedy);
    }
    let name = name.unwrap_or("unknown");
    Finding::ok("runtime", format!("{name}, cgroup {cgroups}"))
}

/// Whether Podman's storage is fit for images.
pub(super) fn room(store: &StoreInfo) -> [Finding; 2] {
    let root = Path::new(store.graph_root.as_deref().unwrap_or("/"));
    [storage(store, root), Finding::disk(root)]
}

fn storage(store: &StoreInfo, root: &Path) -> Finding {
    let driver = store.graph_driver_name.as_deref().unwrap_or("unknown");
    let detail = format!("{driver} in {}", root.display());
    if let Some(name) = crate::hardware::network_file_system(root) {
        let detail = format!("{detail}, which is on {name} and cannot hold images");
        return Finding::problem("storage", detail, STORAGE_REMEDY);
    }
    if driver == "vfs" {
        let detail = format!("{detail}, which copies the whole image for every job");
        return Finding::warning("storage", detail, VFS_REMEDY);
    }
    Finding::ok("storage", detail)
}

fn describe(base: &Base) -> String {
    match base {
        Base::Present(name, _) => format!("{name}, on this host"),
        Base::Pull(name) => format!("{name} will be pulled"),
        Base::PullOrMake => "Debian's will be pulled, or else made with mmdebstrap".into(),
        Base::Make => "will be made from Debian's packages with mmdebstrap".into(),
    }
}

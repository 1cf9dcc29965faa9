//! Turns a [`Job`] into the request that creates its container.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use podman_api::models::{
    ContainerMount, LinuxDevice, LinuxResources, NamedVolume, Namespace, OverlayVolume, PosixRlimit,
};
use podman_api::opts::{ContainerCreateOpts, ImageVolumeMode, SystemdEnabled};
use serde_json::json;

use super::workarounds;
use crate::files::{At, Digest};
use crate::runner::container::{self, CAPABILITIES, Contents, existing};
use crate::runner::error::{Error, Result};
use crate::runner::job_dir::Dir;
use crate::runner::{Access, Job, Limits, Mount, Network, Source, hidden};

pub(super) const OWNER_LABEL: &str = "spack-agent.owner";
pub(super) const NAME_LABEL: &str = "spack-agent.job";
pub(super) const DIR_LABEL: &str = "spack-agent.folder";
/// Goes before each of the job's own labels.
pub(super) const LABEL_PREFIX: &str = "spack-agent.label.";

const CPU_PERIOD: u32 = 100_000;

/// The cgroup controllers that Podman can use.
#[derive(Clone, Copy)]
pub(super) struct Controllers {
    pub cpu: bool,
    pub memory: bool,
    pub pids: bool,
}

pub(super) struct Spec<'a> {
    job: &'a Job,
    labels: BTreeMap<String, String>,
    name: String,
    env: BTreeMap<String, String>,
    resources: LinuxResources,
    mounts: Vec<ContainerMount>,
    volumes: Vec<NamedVolume>,
    overlays: Vec<OverlayVolume>,
}

impl<'a> Spec<'a> {
    /// Describes a job's container. `scratch` is a private directory that has to last until the
    /// container has started.
    pub fn new(
        job: &'a Job,
        owner: &str,
        dir: &Dir,
        scratch: &Path,
        controllers: Controllers,
    ) -> Result<Self> {
        let own = job.labels.iter();
        let mut labels: BTreeMap<_, _> = own
            .map(|(key, value)| (format!("{LABEL_PREFIX}{key}"), value.clone()))
            .collect();
        labels.insert(OWNER_LABEL.into(), owner.into());
        labels.insert(NAME_LABEL.into(), job.name.clone());
        labels.insert(DIR_LABEL.into(), dir.id.to_string());
        // Podman stores a container's environment, so these go through a file.
        let secrets = scratch.join("secrets");
        fs::write(&secrets, container::secret_exports(job)?).at("write", &secrets)?;
        let contents = Contents::of(job, dir, &secrets);
        let mut spec = Self {
            job,
            labels,
            name: container_name(owner, &job.name),
            env: contents.env,
            resources: resources(job.limits, controllers)?,
            mounts: Vec::new(),
            volumes: Vec::new(),
            overlays: Vec::new(),
        };

        for mount in &contents.mounts {
            spec.add(mount, scratch)?;
        }
        Ok(spec)
    }

    fn add(&mut self, mount: &Mount, scratch: &Path) -> Result<()> {
        let destination = Some(text(&mount.target));
        let access = match mount.access {
            Access::ReadOnly => "ro",
            Access::ReadWrite | Access::Overlay => "rw",
        };
        let plain = |kind: &str, source: String, options: &[&str]| ContainerMount {
            destination: destination.clone(),
            options: Some(options.iter().map(ToString::to_string).collect()),
            source: Some(source),
            _type: Some(kind.into()),
            uid_mappings: None,
            gid_mappings: None,
        };
        match (&mount.source, mount.access) {
            (Source::Hidden(path), _) if path.is_file() => {
                let note = text(&hidden::note(scratch)?);
                self.mounts.push(plain("bind", note, &["bind", "ro"]));
            }
            (Source::Hidden(path), _) if !path.is_dir() => {}
            (Source::Empty | Source::Hidden(_), _) => {
                // By default Podman fills it with a copy of what it hides.
                let options = ["rw", "notmpcopyup", "exec", "mode=1777"];
                self.mounts.push(plain("tmpfs", "tmpfs".into(), &options));
            }
            (Source::Volume(volume), kind) => {
                let option = if kind == Access::Overlay { "O" } else { access };
                self.volumes.push(NamedVolume {
                    dest: destination,
                    is_anonymous: None,
                    name: Some(volume.name.clone()),
                    options: Some(vec![option.into()]),
                });
            }
            (Source::Path(path), Access::Overlay) => {
                // The kernel's overlay options cannot hold a comma or a colon.
                let link = scratch.join(self.overlays.len().to_string());
                symlink(existing(path)?, &link).at("create", &link)?;
                self.overlays.push(OverlayVolume {
                    destination,
                    options: None,
                    source: Some(text(&link)),
                });
            }
            (Source::Path(path), _) => {
                let source = text(&existing(path)?);
                self.mounts.push(plain("bind", source, &["rbind", access]));
            }
        }
        Ok(())
    }

    pub fn request(&self, network: &Network) -> ContainerCreateOpts {
        let job = self.job;
        // podman-api misspells the key for no-new-privileges, so the container sets it itself.
        let entrypoint = ["/usr/bin/setpriv", "--no-new-privs"];
        let ulimits = workarounds::ulimits().map(|(name, limit)| PosixRlimit {
            hard: Some(limit),
            soft: Some(limit),
            type_: Some(name.into()),
        });
        let mut request = ContainerCreateOpts::builder()
            .name(&self.name)
            .labels(&self.labels)
            .image(job.image.to_string())
            .image_volume_mode(ImageVolumeMode::Ignore)
            .init(true)
            // Podman would otherwise sync the whole disk as it unmounts a root that is thrown away.
            .volatile(true)
            .systemd(SystemdEnabled::False)
            .entrypoint(entrypoint.iter().chain(&container::wrapper(job)))
            .command(&job.argv)
            .work_dir(text(&job.workdir))
            .env(&self.env)
            .env_host(false)
            .http_proxy(false)
            .mounts(self.mounts.clone())
            .volumes(self.volumes.clone())
            .overlay_volumes(self.overlays.clone())
            .read_only_fs(job.read_only_root)
            .drop_capabilities(["ALL"])
            .add_capabilities(CAPABILITIES)
            // Relabelling would change the user's checkouts, and fails on NFS.
            .selinux_opts(["disable"])
            // Podman's default mapping, in which the container's root is the user.
            .user_namespace(namespace("host"))
            .user("0:0")
            .pid_namespace(namespace("private"))
            .net_namespace(namespace(network.into()))
            .resource_limits(self.resources.clone())
            .devices(job.gpus.iter().map(|gpu| device(gpu.device.clone())))
            .r_limits(ulimits)
            .stop_timeout(0);
        if let Network::Named(name) = network {
            request = request.networks([(name, json!({}))]);
        }
        request.build()
    }
}

/// A device to pass in. Podman takes a CDI name in place of a path.
fn device(path: Option<String>) -> LinuxDevice {
    LinuxDevice {
        path,
        file_mode: None,
        gid: None,
        major: None,
        minor: None,
        type_: None,
        uid: None,
    }
}

/// A container's name. It is the same for the same job, so that Podman refuses a second one.
pub(super) fn container_name(owner: &str, job: &str) -> String {
    let readable = job.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let unique = Digest::of([owner, job]).short();
    format!("spack-agent-{readable:.40}-{unique}")
}

fn resources(limits: Limits, controllers: Controllers) -> Result<LinuxResources> {
    let memory = limits.memory.filter(|_| controllers.memory);
    let cpus = limits.cpus.filter(|_| controllers.cpu);
    let quota = |cpus: f64| format!("{:.0}", cpus * f64::from(CPU_PERIOD)).parse::<i64>();
    let resources = json!({
        // `swap` counts memory and swap together, so this allows no swap.
        "memory": memory.map(|bytes| json!({"limit": bytes.0, "swap": bytes.0})),
        "cpu": cpus.map(|cpus| json!({"period": CPU_PERIOD, "quota": quota(cpus).ok()})),
        "pids": controllers.pids.then(|| json!({"limit": -1})),
    });
    serde_json::from_value(resources).map_err(|error| Error::Start(format!("bad limits: {error}")))
}

fn namespace(mode: &str) -> Namespace {
    Namespace {
        nsmode: Some(mode.into()),
        value: None,
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

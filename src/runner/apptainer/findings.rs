//! What Apptainer can and cannot do on this host.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::jobs::{NETWORK_NAMESPACES, USER_NAMESPACES};
use super::{Apptainer, mounts};
use crate::hardware::{self, Card};
use crate::runner::error::{Error, Result};
use crate::runner::{Access, End, Finding, Gpu, ImageId, Job, Level, Mount, Runner, trial};
use crate::text;

/// The oldest version that gets no warning.
const OLDEST: (u32, u32) = (1, 3);
/// What a trial takes of this machine, in place of an image.
const SYSTEM: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];

/// The kernel's settings that forbid a namespace when they are 0.
const SWITCHES: [(&str, &str); 3] = [
    ("user.max_user_namespaces", USER_NAMESPACES),
    (
        "kernel.unprivileged_userns_clone",
        "ask an administrator to set it to 1; no subuid range is needed",
    ),
    ("user.max_net_namespaces", NETWORK_NAMESPACES),
];

const LIMITS_REMEDY: &str = "Apptainer needs cgroup v2 and a systemd user session with the cpu and \
    memory controllers, which an administrator can delegate; until then, limit the whole command, \
    as Slurm does";
const GPU_REMEDY: &str = "`apptainer exec --nv` has to find `nvidia-smi` on PATH and the driver's \
    libraries in `ldconfig -p`; ask an administrator about nvliblist.conf if it does not";

impl Apptainer {
    pub async fn findings(&self, runner: &Runner) -> Vec<Finding> {
        let program = match self.program() {
            Ok(program) => program,
            Err(error) => return vec![Finding::of("apptainer", &error)],
        };
        let mut findings = vec![version(program).await];
        findings.extend(SWITCHES.into_iter().filter_map(|(name, remedy)| {
            let value = fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?;
            let forbidden = || Finding::problem("namespaces", format!("{name} is 0"), remedy);
            (value.trim() == "0").then(forbidden)
        }));
        let may_work = findings.iter().all(|it| it.level != Level::Problem);
        findings.extend([self.storage(program), Finding::disk(&self.store.dir)]);
        if may_work {
            findings.extend(self.trials(runner).await);
        }
        findings
    }

    /// An image for trial jobs, if the store has one.
    pub fn trial_image(&self) -> Option<ImageId> {
        let mut images = self.store.list().ok()?.into_iter();
        Some(images.find(|image| !image.outdated)?.id)
    }

    /// Tries a GPU with `--nv`.
    pub async fn attach_gpu(&self, card: Card, image: &ImageId, runner: &Runner) -> Result<Gpu> {
        let gpu = Gpu { card, device: None };
        match trial::gpu_fault(&gpu, self.private_dir(), image, runner).await? {
            None => Ok(gpu),
            Some(why) => Err(Error::GpuUnusable {
                index: gpu.card.index,
                reason: format!("with --nv, {why}"),
                remedy: GPU_REMEDY,
            }),
        }
    }

    /// Runs a job of this machine's own programs, so that the answer comes before any image does.
    async fn trials(&self, runner: &Runner) -> Vec<Finding> {
        let system = SYSTEM.into_iter().filter(|dir| Path::new(dir).exists());
        let job = Job {
            mounts: (system.map(|dir| Mount::path(dir, dir, Access::ReadOnly))).collect(),
            read_only_root: false,
            limits: trial::LIMITS,
            ..trial::job(self.private_dir(), &ImageId::host(), &["true"])
        };
        let limits = match trial::run(&job, runner).await {
            Ok(outcome) if outcome.end == End::Exited(0) && outcome.warnings.is_empty() => {
                Finding::ok("limits", "CPU and memory limits take effect")
            }
            Ok(outcome) if outcome.end == End::Exited(0) => {
                Finding::warning("limits", "CPU or memory limits are ignored", LIMITS_REMEDY)
            }
            ended => {
                let remedy = "ask an administrator why `apptainer exec --fakeroot` cannot mount";
                return vec![trial::failed("containers", ended, remedy)];
            }
        };
        vec![
            Finding::ok("containers", "a trial job ran"),
            limits,
            Finding::ok("network", "this host's own, or none"),
        ]
    }

    fn storage(&self, program: &Path) -> Finding {
        let dir = &self.store.dir;
        let detail = format!("directories in {}", dir.parent().unwrap_or(dir).display());
        let parallel = hardware::network_file_system(dir).filter(|name| *name != "NFS");
        match parallel.filter(|_| mounts::fuse_overlayfs(program).is_none()) {
            Some(name) => Finding::warning(
                "storage",
                format!("{detail}, which is on {name}, where an overlay needs FUSE"),
                "ask an administrator for access to /dev/fuse, or set XDG_CACHE_HOME to a \
                 directory on NFS or a local disk",
            ),
            None => Finding::ok("storage", detail),
        }
    }
}

async fn version(program: &Path) -> Finding {
    let mut command = Command::new(program);
    let output = command.arg("--version").stdin(Stdio::null()).output().await;
    let said = match &output {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout),
        _ => {
            let said = output.map_or_else(|it| it.to_string().into_bytes(), |it| it.stderr);
            let reason = text::one_line(&String::from_utf8_lossy(&said), 200);
            let detail = format!("`apptainer --version` fails: {reason}");
            return Finding::problem("apptainer", detail, "ask an administrator to mend it");
        }
    };
    let version = text::plain(said.split_whitespace().last().unwrap_or("unknown"));
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let detail = format!("version {version}");
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST {
        let remedy = format!(
            "ask an administrator for {}.{} or later",
            OLDEST.0, OLDEST.1
        );
        return Finding::warning("apptainer", detail, remedy);
    }
    Finding::ok("apptainer", detail)
}

//! Finds the name by which the Container Device Interface (CDI) passes a GPU into a container.

use std::path::PathBuf;
use std::{env, fs};

use super::Podman;
use crate::hardware::Card;
use crate::runner::error::{Error, Result};
use crate::runner::{Gpu, ImageId, Runner, trial};

const KIND: &str = "nvidia.com/gpu";
const SPEC_DIRS: [&str; 2] = ["/etc/cdi", "/var/run/cdi"];
/// A key that `nvidia-ctk` writes from 1.19.1 on, and the first Podman that knows it. An older one
/// passes over the whole file, and says only that it knows no such device.
const NEW_KEY: (&str, (u32, u32)) = ("additionalGids", (5, 1));

const GENERATE: &str = "install the NVIDIA Container Toolkit and run `sudo nvidia-ctk cdi generate \
    --output=/etc/cdi/nvidia.yaml`, again after each change of driver";
const GENERATE_OLDER: &str = "upgrade Podman to 5.1, or write that file again with `sudo \
    nvidia-ctk cdi generate --feature-flag=no-additional-gids-for-device-nodes --output=FILE`";

impl Podman {
    /// Finds a GPU's CDI name by trying each. A name can be listed and yet fail, or lead to another
    /// GPU, so only a container can tell.
    pub async fn attach_gpu(
        &self,
        card: Card,
        is_alone: bool,
        image: &ImageId,
        runner: &Runner,
    ) -> Result<Gpu> {
        let kind = env::var("SPACK_AGENT_CDI_KIND").ok();
        let kind = kind.as_deref().filter(|it| !it.is_empty()).unwrap_or(KIND);
        // Slurm renumbers GPUs, older toolkits know only numbers, and WSL has only `all`.
        let names = [card.uuid.clone(), card.index.to_string()];
        let mut reason = format!("Podman knows no CDI device {kind}={}", card.index);
        for name in names.into_iter().chain(is_alone.then(|| "all".into())) {
            let device = format!("{kind}={name}");
            let gpu = Gpu {
                card: card.clone(),
                device: Some(device.clone()),
            };
            match trial::gpu_fault(&gpu, self.private_dir(), image, runner).await? {
                None => return Ok(gpu),
                Some(why) if why.contains("unresolvable CDI") => {}
                Some(why) => reason = format!("with {device}, {why}"),
            }
        }
        let mut remedy = GENERATE;
        if let Some(file) = self.unreadable_spec(kind).await? {
            let (file, key) = (file.display(), NEW_KEY.0);
            reason = format!("this Podman cannot read {file}, which has the key {key}");
            remedy = GENERATE_OLDER;
        }
        Err(Error::GpuUnusable {
            index: card.index,
            reason,
            remedy,
        })
    }

    /// A CDI specification of this kind that is too new for this Podman.
    async fn unreadable_spec(&self, kind: &str) -> Result<Option<PathBuf>> {
        if self.release().await? >= NEW_KEY.1 {
            return Ok(None);
        }
        let files = SPEC_DIRS.iter().flat_map(fs::read_dir).flatten().flatten();
        let is_too_new = |text: String| text.contains(kind) && text.contains(NEW_KEY.0);
        let mut paths = files.map(|file| file.path());
        Ok(paths.find(|path| fs::read_to_string(path).is_ok_and(is_too_new)))
    }
}

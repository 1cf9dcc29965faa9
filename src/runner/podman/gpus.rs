//! Finds the name by which the Container Device Interface (CDI) passes a GPU into a container.

use std::{env, fs};

use super::Podman;
use crate::hardware::Card;
use crate::runner::error::{Error, Result};
use crate::runner::{End, Gpu, ImageId, Runner};
use crate::text;

const KIND: &str = "nvidia.com/gpu";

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
            let mut job = self.trial_job(image, &["nvidia-smi", "-L"]);
            job.gpus = vec![gpu.clone()];
            let end = super::findings::try_job(&job, runner).await?.end;
            let said = text::plain(&fs::read_to_string(&job.log).unwrap_or_default());
            let why = match end {
                End::Exited(0) if said.contains(&card.uuid) => return Ok(gpu),
                End::Cancelled => return Err(Error::Cancelled),
                End::CouldNotStart(why) if why.contains("unresolvable CDI") => continue,
                End::CouldNotStart(why) => why,
                End::Exited(0) => "`nvidia-smi` in the container does not list it".into(),
                End::TimedOut => "`nvidia-smi` in the container does not answer".into(),
                End::Exited(_) | End::OutOfMemory => {
                    let line = said.lines().next().unwrap_or("it printed nothing");
                    format!("`nvidia-smi` in the container fails: {line}")
                }
            };
            reason = format!("with {device}, {why}");
        }
        let index = card.index;
        Err(Error::GpuUnusable { index, reason })
    }
}

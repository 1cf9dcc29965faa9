//! Tries each GPU in a container, to find those that a job can really use.

use super::error::Result;
use super::{Engine, Finding, Gpu, Gpus, ImageId, Runner};
use crate::hardware::{self, Card, Cards};

impl Runner {
    /// The GPUs for jobs in `image`, each tried in a container. One that fails is an error even
    /// with `auto`, since work that was meant for a GPU may take days without.
    pub async fn usable_gpus(&self, wanted: &Gpus, image: &ImageId) -> Result<Vec<Gpu>> {
        if *wanted == Gpus::None {
            return Ok(Vec::new());
        }
        let cards = hardware::cards();
        let mut usable = Vec::new();
        for card in wanted.choose(&cards)? {
            usable.push(self.attach(card, &cards, image).await?);
        }
        tracing::debug!(%wanted, found = cards.gpus.len(), usable = usable.len(), "chose GPUs");
        Ok(usable)
    }

    /// What `doctor` says of each GPU. One that fails is a problem only if it is `wanted`.
    pub async fn gpu_findings(&self, wanted: &Gpus) -> Vec<Finding> {
        let cards = hardware::cards();
        let chosen = match wanted.choose(&cards) {
            Ok(chosen) => chosen,
            Err(error) => return vec![Finding::of("gpu", &error)],
        };
        let remedy = "`nvidia-smi` has to list the GPU";
        let faults = cards.gpu_faults.iter();
        let mut findings: Vec<_> = faults
            .map(|it| Finding::warning("gpu", it, remedy))
            .collect();
        if cards == Cards::default() {
            return vec![Finding::ok("gpu", "none found; jobs use the CPU")];
        }
        let image = match self.engine() {
            Engine::Podman(podman) => podman.trial_image().await,
            Engine::Apptainer(_, apptainer) => apptainer.trial_image(),
            Engine::Host(_) => Some(ImageId::host()),
        };
        for card in &cards.gpus {
            let (index, name, free) = (card.index, &card.name, card.free_memory);
            let detail = format!("{index}: {name}, {free} of {} free", card.memory);
            let Some(image) = &image else {
                let detail = format!("{detail}; not tried, since there is no image yet");
                let remedy = "run this again after the first build";
                findings.push(Finding::warning("gpu", detail, remedy));
                continue;
            };
            findings.push(match self.attach(card.clone(), &cards, image).await {
                Ok(_) => Finding::ok("gpu", detail),
                Err(error) if chosen.contains(card) => Finding::of("gpu", &error),
                Err(error) => Finding::of("gpu", &error).tolerated(),
            });
        }
        findings
    }

    async fn attach(&self, card: Card, cards: &Cards, image: &ImageId) -> Result<Gpu> {
        match self.engine() {
            Engine::Podman(podman) => {
                let is_alone = cards.gpus.len() == 1;
                podman.attach_gpu(card, is_alone, image, self).await
            }
            Engine::Apptainer(_, apptainer) => apptainer.attach_gpu(card, image, self).await,
            Engine::Host(_) => Ok(Gpu { card, device: None }),
        }
    }
}

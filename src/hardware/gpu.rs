//! NVIDIA GPUs, from the driver's management library, which is loaded only if it is there.

use std::env;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use serde::Serialize;

use super::Bytes;

/// The variable by which Slurm grants GPUs. The management library ignores it.
pub const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Card {
    /// As `nvidia-smi` numbers it.
    pub index: u32,
    pub uuid: String,
    pub name: String,
    pub memory: Bytes,
    pub free_memory: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Cards {
    /// Those that this process may use.
    pub gpus: Vec<Card>,
    /// Why there may be others. A machine with no driver has no fault.
    pub gpu_faults: Vec<String>,
}

pub fn cards() -> Cards {
    let mut cards = Cards::default();
    match list(&mut cards) {
        Ok(()) | Err(NvmlError::LibloadingError(_)) => {}
        Err(error) => (cards.gpu_faults).push(format!("the NVIDIA driver does not work: {error}")),
    }
    if let Ok(visible) = env::var(VISIBLE_GPUS) {
        let had_some = !cards.gpus.is_empty();
        cards.gpus.retain(|card| is_visible(card, &visible));
        if had_some && cards.gpus.is_empty() {
            (cards.gpu_faults).push(format!("{VISIBLE_GPUS}={visible:?} names no whole GPU"));
        }
    }
    cards
}

fn list(cards: &mut Cards) -> Result<(), NvmlError> {
    let library = Nvml::init()?;
    for index in 0..library.device_count()? {
        match describe(&library, index) {
            Ok(card) => cards.gpus.push(card),
            // It belongs to another job.
            Err(NvmlError::NoPermission) => {}
            Err(error) => (cards.gpu_faults).push(format!("GPU {index} does not answer: {error}")),
        }
    }
    Ok(())
}

fn describe(library: &Nvml, index: u32) -> Result<Card, NvmlError> {
    let device = library.device_by_index(index)?;
    let memory = device.memory_info()?;
    Ok(Card {
        index,
        uuid: device.uuid()?,
        name: device.name()?,
        memory: Bytes(memory.total),
        free_memory: Bytes(memory.free),
    })
}

/// Whether a list names this card. CUDA takes numbers and the beginnings of UUIDs, and stops at an
/// entry such as `-1`.
fn is_visible(card: &Card, visible: &str) -> bool {
    let mut verdicts = visible.split(',').map(str::trim).map_while(|entry| {
        let by_number = entry.parse().ok().map(|index: u32| index == card.index);
        by_number.or_else(|| (entry.starts_with("GPU-")).then(|| card.uuid.starts_with(entry)))
    });
    verdicts.any(|is_named| is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_visible_by_number_or_uuid_until_a_bad_entry() {
        let card = Card {
            index: 1,
            uuid: "GPU-abcd".into(),
            name: String::new(),
            memory: Bytes(0),
            free_memory: Bytes(0),
        };
        for list in ["1", "0, 1", "GPU-ab", "GPU-ff,1,-1"] {
            assert!(is_visible(&card, list), "{list}");
        }
        for list in ["", "0", "11", "-1,1", "GPU-ff", "NoDevFiles", "MIG-abcd"] {
            assert!(!is_visible(&card, list), "{list}");
        }
    }
}

//! NVIDIA GPUs, from the driver's management library, which is loaded only if it is there.

use std::{env, fs};

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use serde::Serialize;

use super::Bytes;

/// The variable by which Slurm grants GPUs. The management library ignores it.
pub const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

/// How the UUIDs of a whole GPU and of a part of one (MIG) begin.
const WHOLE: &str = "GPU-";
const PART: &str = "MIG-";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Card {
    /// As `nvidia-smi` numbers it. A part of a GPU has the number of the whole.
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
    /// Why others that are there cannot be used. A machine with no GPU has no fault.
    pub gpu_faults: Vec<String>,
}

/// A GPU, or why it cannot be used.
type Found = Result<Card, String>;

/// The GPUs that this process may open, in the order of the bus. CUDA counts only these.
struct Openable {
    all: Vec<Found>,
    /// Whether CUDA's numbers follow that order. By default it puts the fastest first.
    is_in_order: bool,
}

pub fn cards() -> Cards {
    let visible = env::var(VISIBLE_GPUS).ok();
    let named = visible.as_deref().map(entries);
    if named.as_ref().is_some_and(Vec::is_empty) {
        return Cards::default();
    }
    let is_set = |name| env::var_os(name).is_some();
    let is_granted = is_set("SLURM_JOB_GPUS") || is_set("SLURM_STEP_GPUS");
    let found = match Nvml::init().and_then(|library| list(&library, named.as_deref())) {
        Ok(found) => found,
        Err(NvmlError::LibloadingError(_)) if is_granted => {
            let fault = "Slurm has granted a GPU, and NVIDIA's driver is not installed";
            vec![Err(fault.into())]
        }
        Err(NvmlError::LibloadingError(_)) => Vec::new(),
        // A cluster's nodes often have one system image, and so the library, with or without a GPU.
        Err(NvmlError::DriverNotLoaded) if named.is_none() && !is_granted && !is_on_the_bus() => {
            Vec::new()
        }
        Err(error) => vec![Err(format!("the NVIDIA driver does not work: {error}"))],
    };
    let mut cards = Cards::default();
    for one in found {
        match one {
            Ok(card) if cards.gpus.contains(&card) => {}
            Ok(card) => cards.gpus.push(card),
            Err(fault) => cards.gpu_faults.push(fault),
        }
    }
    cards
}

/// Whether the machine has one of NVIDIA's display controllers, as every GPU is.
fn is_on_the_bus() -> bool {
    let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten();
    devices.flatten().any(|device| {
        let read = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default();
        read("vendor").trim() == "0x10de" && read("class").starts_with("0x03")
    })
}

/// The numbers and UUIDs in [`VISIBLE_GPUS`]. CUDA stops at any other entry, such as `-1`.
fn entries(visible: &str) -> Vec<&str> {
    let is_valid =
        |it: &&str| it.parse::<usize>().is_ok() || it.starts_with(WHOLE) || it.starts_with(PART);
    let all = visible.split(',').map(str::trim);
    all.take_while(is_valid).collect()
}

/// The GPUs that are `named`, or else all that this process may open.
fn list(library: &Nvml, named: Option<&[&str]>) -> Result<Vec<Found>, NvmlError> {
    let (mut all, mut models) = (Vec::new(), Vec::new());
    for index in 0..library.device_count()? {
        let device = library.device_by_index(index);
        // It belongs to another job.
        if matches!(device, Err(NvmlError::NoPermission)) {
            continue;
        }
        let card = device.and_then(|device| {
            let card = describe(&device, index)?;
            let generation = device.cuda_compute_capability().ok();
            models.push((card.memory, generation.map(|it| (it.major, it.minor))));
            Ok(card)
        });
        all.push(card.map_err(|error| format!("GPU {index} does not answer: {error}")));
    }
    let Some(named) = named else { return Ok(all) };
    models.dedup();
    // Slurm means its numbers in the order of the bus, whatever CUDA would make of them.
    let is_in_order = models.len() < 2
        || env::var("CUDA_DEVICE_ORDER").is_ok_and(|order| order == "PCI_BUS_ID")
        || env::var_os("SLURM_JOB_ID").is_some();
    let part = |uuid: &str| {
        let device = library.device_by_uuid(uuid);
        let card = device.and_then(|it| describe(&it, it.mig_parent_device()?.index()?));
        card.map_err(|error| format!("{uuid} does not answer: {error}"))
    };
    Ok(Openable { all, is_in_order }.select(named, part))
}

fn describe(device: &Device, index: u32) -> Result<Card, NvmlError> {
    let memory = device.memory_info()?;
    Ok(Card {
        index,
        uuid: device.uuid()?,
        name: device.name()?,
        memory: Bytes(memory.total),
        free_memory: Bytes(memory.free),
    })
}

impl Openable {
    /// What CUDA takes these entries for. It stops at one that names nothing.
    fn select(&self, named: &[&str], part: impl Fn(&str) -> Found) -> Vec<Found> {
        let has_all = (0..self.all.len()).all(|number| named.contains(&&*number.to_string()));
        let has_numbers = named.iter().any(|it| it.parse::<usize>().is_ok());
        let list = named.join(",");
        if has_numbers && !has_all && !self.is_in_order {
            return vec![Err(format!(
                "{VISIBLE_GPUS}={list} is ambiguous, since CUDA numbers unlike GPUs by their \
                 speed; name them by UUID, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            ))];
        }
        let find = |entry: &&str| match entry.parse::<usize>() {
            Ok(number) => self.all.get(number).cloned(),
            Err(_) if entry.starts_with(PART) => Some(part(entry)),
            Err(_) => {
                let mut cards = self.all.iter().flatten();
                let card = cards.find(|card| card.uuid.starts_with(entry));
                card.cloned().map(Ok)
            }
        };
        let found: Vec<_> = named.iter().map_while(find).collect();
        if found.is_empty() && !self.all.is_empty() {
            return vec![Err(format!(
                "{VISIBLE_GPUS}={list} names no GPU that is here"
            ))];
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(index: u32, uuid: &str) -> Card {
        Card {
            index,
            uuid: uuid.into(),
            name: String::new(),
            memory: Bytes(0),
            free_memory: Bytes(0),
        }
    }

    /// A job that may open the GPUs 2, 3 and 5 of its node, of which the last is broken.
    fn selected(visible: &str, is_in_order: bool) -> String {
        let all = vec![
            Ok(card(2, "GPU-abcd")),
            Ok(card(3, "GPU-ef01")),
            Err("broken".into()),
        ];
        let part = |uuid: &str| Ok(card(3, uuid));
        let found = Openable { all, is_in_order }.select(&entries(visible), part);
        let words = found
            .into_iter()
            .map(|it| it.map_or_else(|fault| fault, |it| it.uuid));
        words.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn numbers_count_only_the_gpus_of_the_job() {
        for (visible, expected) in [
            ("0", "GPU-abcd"),
            ("1, 0", "GPU-ef01 GPU-abcd"),
            ("GPU-ef", "GPU-ef01"),
            ("MIG-77,0", "MIG-77 GPU-abcd"),
            ("0,2", "GPU-abcd broken"),
            ("1,-1,0", "GPU-ef01"),
            ("1,7,0", "GPU-ef01"),
            ("3", "CUDA_VISIBLE_DEVICES=3 names no GPU that is here"),
        ] {
            assert_eq!(selected(visible, true), expected, "{visible}");
        }
    }

    #[test]
    fn a_number_among_unlike_gpus_is_not_guessed_at() {
        assert!(selected("1", false).contains("CUDA_DEVICE_ORDER=PCI_BUS_ID"));
        assert_eq!(selected("GPU-ab", false), "GPU-abcd");
        assert_eq!(selected("0,1,2", false), "GPU-abcd GPU-ef01 broken");
    }

    #[test]
    fn the_usual_ways_to_hide_every_gpu_name_none() {
        for visible in ["", "-1", "-1,1", "NoDevFiles", "none"] {
            assert_eq!(entries(visible), [""; 0], "{visible}");
        }
    }
}

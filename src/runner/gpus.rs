//! Which GPUs were asked for.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::error::{Error, Result};
use crate::hardware::{Card, Cards};

#[derive(Clone, Debug, Default, PartialEq, Eq, DeserializeFromStr, SerializeDisplay)]
pub enum Gpus {
    /// Every one that is there, which may be none. Each must work.
    Auto,
    /// At least one, and every one must work.
    All,
    #[default]
    None,
    /// As `nvidia-smi` numbers them. At least one, and none twice.
    Numbered(Vec<u32>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("{0:?} is not a choice of GPUs")]
#[diagnostic(help("write auto, all, none, or numbers as `nvidia-smi` shows them, such as 0,1"))]
pub struct GpusError(String);

/// A GPU that a job can use. Only `Runner::usable_gpus` makes one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gpu {
    #[serde(flatten)]
    pub card: Card,
    /// Its name in the Container Device Interface. The host backend needs none.
    pub(super) device: Option<String>,
}

impl FromStr for Gpus {
    type Err = GpusError;

    fn from_str(text: &str) -> std::result::Result<Self, GpusError> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "all" => Self::All,
            "none" => Self::None,
            list => {
                let mut numbers = Vec::new();
                for word in list.split(',') {
                    let number = word.trim().parse().map_err(|_| GpusError(text.into()))?;
                    if !numbers.contains(&number) {
                        numbers.push(number);
                    }
                }
                Self::Numbered(numbers)
            }
        })
    }
}

impl fmt::Display for Gpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::All => f.pad("all"),
            Self::None => f.pad("none"),
            Self::Numbered(numbers) => f.pad(&joined(numbers)),
        }
    }
}

impl Gpus {
    /// Whether it is an error to run without a GPU.
    pub fn insists(&self) -> bool {
        matches!(self, Self::All | Self::Numbered(_))
    }

    /// The cards that this choice means.
    pub(super) fn choose(&self, cards: &Cards) -> Result<Vec<Card>> {
        let missing = |what: String| {
            let found = joined(cards.gpus.iter().map(|card| card.index));
            let why = match (cards.gpu_faults.is_empty(), found.is_empty()) {
                (false, _) => cards.gpu_faults.join("; "),
                (true, true) => "no NVIDIA GPU was found".into(),
                (true, false) => format!("those at hand are numbered {found}"),
            };
            Error::NoGpu { what, why }
        };
        let find = |&number: &u32| {
            let card = cards.gpus.iter().find(|card| card.index == number);
            card.cloned()
                .ok_or_else(|| missing(format!("GPU {number}")))
        };
        match self {
            Self::None => Ok(Vec::new()),
            Self::All if cards.gpus.is_empty() || !cards.gpu_faults.is_empty() => {
                Err(missing("all GPUs".into()))
            }
            Self::Auto if !cards.gpu_faults.is_empty() => Err(missing("the GPUs".into())),
            Self::Auto | Self::All => Ok(cards.gpus.clone()),
            Self::Numbered(numbers) => numbers.iter().map(find).collect(),
        }
    }
}

/// The value that shows CUDA exactly these GPUs, however they are numbered where the job runs.
pub(super) fn visible(gpus: &[Gpu]) -> String {
    joined(gpus.iter().map(|gpu| &gpu.card.uuid))
}

/// Serializes only which GPUs these are, since a job is the same job whatever memory is free now.
pub(super) fn identify<S: Serializer>(gpus: &[Gpu], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_str(&visible(gpus))
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    let words: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    words.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_read_and_written() {
        for (text, clean) in [("Auto", "auto"), (" all", "all"), ("1, 0,1", "1,0")] {
            assert_eq!(text.parse::<Gpus>().unwrap().to_string(), clean);
        }
        for text in ["", "0,", "-1", "0-3", "all,0", "yes", "1.5"] {
            assert_eq!(text.parse::<Gpus>(), Err(GpusError(text.into())));
        }
    }
}

//! Sizes, as people write and read them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The units of size. Each is 1024 of the one before, however it is spelled, as in Podman.
const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[diagnostic(help("write a number and a unit, such as \"32g\", \"1.5 GiB\" or \"512m\""))]
pub enum BytesError {
    #[error("{0:?} is not a size")]
    Malformed(String),
    #[error("{0:?} is too large a size")]
    TooLarge(String),
}

impl FromStr for Bytes {
    type Err = BytesError;

    fn from_str(text: &str) -> Result<Self, BytesError> {
        let malformed = || BytesError::Malformed(text.to_owned());
        let trimmed = text.trim();
        let unit = trimmed.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &trimmed[..trimmed.len() - unit.len()];
        let scale = scale_of(unit.trim_start()).ok_or_else(malformed)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return Err(malformed());
        }
        // Whole numbers throughout, since a float cannot hold every size.
        let digit = |byte: u8| u64::from(byte - b'0');
        let part = (fraction.bytes().rev()).fold(0, |sum, byte| (sum + digit(byte) * scale) / 10);
        whole
            .bytes()
            .try_fold(0u64, |sum, byte| {
                sum.checked_mul(10)?.checked_add(digit(byte))
            })
            .and_then(|whole| whole.checked_mul(scale)?.checked_add(part))
            .map(Self)
            .ok_or_else(|| BytesError::TooLarge(text.to_owned()))
    }
}

fn scale_of(unit: &str) -> Option<u64> {
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let power = match unit {
        "" => 0,
        "k" | "ki" => 1,
        "m" | "mi" => 2,
        "g" | "gi" => 3,
        "t" | "ti" => 4,
        "p" | "pi" => 5,
        _ => return None,
    };
    Some(1024u64.pow(power))
}

/// Rounded to a tenth of the largest unit that fits: `32 GiB`, `1.5 MiB`, `12 B`.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenths_of = |power: usize| {
            let scale = 1u128 << (10 * power);
            (u128::from(self.0) * 10 + scale / 2) / scale
        };
        let power = (0..UNITS.len())
            .find(|&power| tenths_of(power) < 10240)
            .unwrap_or(UNITS.len() - 1);
        let (tenths, unit) = (tenths_of(power), UNITS[power]);
        f.pad(&match tenths % 10 {
            0 => format!("{} {unit}", tenths / 10),
            tenth => format!("{}.{tenth} {unit}", tenths / 10),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_unit_is_binary() {
        for text in [
            "32g",
            "32G",
            "32 GiB",
            "32gb",
            "32Gi",
            " 32\u{a0}GB ",
            "32768m",
        ] {
            assert_eq!(text.parse(), Ok(Bytes(32 << 30)), "{text}");
        }
        assert_eq!("1.5g".parse(), Ok(Bytes(3 << 29)));
        assert_eq!(".25k".parse(), Ok(Bytes(256)));
        assert_eq!("0.1k".parse(), Ok(Bytes(102)));
        assert_eq!("18446744073709551615".parse(), Ok(Bytes(u64::MAX)));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "", "g", ".", "-1g", "1,5g", "1.2.3g", "1e3", "32 gigs", "1ib", "٣g",
        ] {
            let expected = BytesError::Malformed(text.into());
            assert_eq!(text.parse::<Bytes>(), Err(expected));
        }
        for text in ["18446744073709551616", "16384p"] {
            let expected = BytesError::TooLarge(text.into());
            assert_eq!(text.parse::<Bytes>(), Err(expected));
        }
    }

    #[test]
    fn sizes_are_shown_in_the_largest_unit() {
        for (bytes, shown) in [
            (0, "0 B"),
            (1023, "1023 B"),
            (1536, "1.5 KiB"),
            ((1 << 30) - 1, "1 GiB"),
            (32 << 30, "32 GiB"),
            (u64::MAX, "16384 PiB"),
        ] {
            assert_eq!(Bytes(bytes).to_string(), shown);
        }
    }
}

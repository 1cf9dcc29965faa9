//! Spack's hash of a concretized node.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Thirty-two base-32 digits. It names lock and record files, so it is checked on the way in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct DagHash(String);

impl DagHash {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The seven characters that Spack shows.
    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl TryFrom<String> for DagHash {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let base32 = |byte: u8| matches!(byte, b'a'..=b'z' | b'2'..=b'7');
        if text.len() == 32 && text.bytes().all(base32) {
            Ok(Self(text))
        } else {
            Err(format!("{text:?} is not a DAG hash"))
        }
    }
}

impl fmt::Display for DagHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

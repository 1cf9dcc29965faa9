//! The kinds of agent, and what the calls of each may do.

use serde::{Deserialize, Serialize};

use super::tool::Effect;

/// A kind of agent. Its rights are fixed in the program, so that no layer of configuration can
/// widen them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Main,
    Code,
    Web,
}

impl Role {
    pub fn permits(self, effect: Effect) -> bool {
        use Effect::{Delegate, Draft, Edit, Fetch, Read, Run};
        match self {
            Self::Main => matches!(effect, Read | Run | Edit | Delegate),
            Self::Code => matches!(effect, Read | Run | Draft | Delegate),
            Self::Web => matches!(effect, Read | Fetch),
        }
    }
}

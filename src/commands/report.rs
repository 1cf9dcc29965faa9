//! What every command's result can do.

use serde::Serialize;
use serde_json::{Value, json};

/// How a command ended. The values are the programs' exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Met = 0,
    CouldNotWork = 1,
    /// The work was done, and the goal was not met.
    NotMet = 2,
    Interrupted = 130,
}

impl Exit {
    pub fn met_if(is_met: bool) -> Self {
        if is_met { Self::Met } else { Self::NotMet }
    }
}

/// The result of a command.
pub trait Report: Serialize {
    fn exit(&self) -> Exit {
        Exit::Met
    }

    /// The JSON that `--json` prints and a tool returns.
    fn document(&self) -> Value {
        json!(self)
    }
}

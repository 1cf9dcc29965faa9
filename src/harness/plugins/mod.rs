//! The plugins that every agent is made of. They meet only through capabilities.

mod agent_loop;
mod budget;
mod files;
mod gate;
mod guard;
mod journal;
mod network;
mod prompt;
mod provider;
pub mod session_log;
mod sub_agents;
mod thread;
mod tools;
mod transcript;

pub use agent_loop::Loop;
#[cfg(test)]
pub use files::Disk;
pub use gate::Gate;
pub use journal::Journal;
pub use prompt::Prompt;
pub(super) use provider::OPENAI;
pub use session_log::{Claim, SessionLog};
pub use thread::Thread;
pub use tools::Tools;

use super::Offer;

/// The mode of a conversation's files: they are their owner's alone, also in a group's directory.
const PRIVATE: u32 = 0o600;

pub fn standard() -> Vec<Offer> {
    vec![
        provider::offer(),
        budget::offer().required(),
        gate::offer().required(),
        guard::offer().required(),
        agent_loop::offer().required(),
        journal::offer().required(),
        tools::offer().required(),
        prompt::offer().required(),
        session_log::offer(),
        transcript::offer(),
        network::offer(),
        files::offer(),
        sub_agents::offer(),
    ]
}

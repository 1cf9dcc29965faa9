//! The main agent's tools and gate, with no model and no log, for an agent in another program.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::capability::{Approver, Provider};
use super::conversation::{host, need};
use super::event::ToolCall;
use super::kernel::{Kernel, Key};
use super::plugins::{Gate, session_log};
use super::tool::{Call, Failure, Output, Tool};
use super::{Agent, Config, Result, Role, Setup};

pub struct Toolbox {
    gate: Arc<Gate>,
    agent: Agent,
    _kernel: Mutex<Kernel>,
}

impl Toolbox {
    pub fn open(config: &Config) -> Result<Self> {
        let mut plugins = config.plugins();
        plugins.retain(|it| ![session_log::NAME, "transcript"].contains(&it.name));
        let mut lost = vec![Key::of::<dyn Provider>()];
        while let Some(index) = (plugins.iter()).position(|it| {
            it.inject
                .iter()
                .chain(&it.provides)
                .any(|key| lost.contains(key))
        }) {
            lost.extend(plugins.remove(index).provides);
        }
        plugins.insert(0, host(&Setup::new(PathBuf::new())));
        let kernel = Kernel::start(plugins)?;
        let gate = need::<Gate>(&kernel)?;
        gate.check_names(&config.declared_tools())?;
        Ok(Self {
            gate,
            agent: Agent::new(Role::Main, "", Vec::new()),
            _kernel: Mutex::new(kernel),
        })
    }

    pub fn tools(&self) -> Vec<Tool> {
        self.gate.visible(&self.agent)
    }

    /// Passes a call through the gate and runs it. Each call may have a person of its own to ask.
    pub async fn call(
        &self,
        asked: &ToolCall,
        approver: Arc<dyn Approver>,
        call: Call,
    ) -> std::result::Result<Output, Failure> {
        let gate = self.gate.asking(approver);
        let mut log = |_| Ok(());
        let admitted = gate.admit(&self.agent, &mut log, asked, &call.cancel);
        let (action, _) = admitted.await.map_err(|(_, failure)| failure.redacted())?;
        action.run(call).await
    }
}

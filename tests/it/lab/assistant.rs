//! The lab, for `pkg-assistant`.

use std::process::Command;

use super::{Finished, Lab, Running, Terminal, podman};

const ASSISTANT: &str = env!("CARGO_BIN_EXE_pkg-assistant");

impl Lab {
    pub fn for_skills() -> Self {
        Self::new("lab")
    }

    pub fn assistant(&self, args: &[&str]) -> Finished {
        self.start_assistant(args).finish()
    }

    pub fn start_assistant(&self, args: &[&str]) -> Running {
        Running::start(self.assistant_command(args))
    }

    pub fn assistant_command(&self, args: &[&str]) -> Command {
        self.launch(ASSISTANT, args)
    }

    /// With `typed` on its standard input, which is no terminal.
    pub fn assistant_reading(&self, typed: &str, args: &[&str]) -> Finished {
        self.write("typed", typed);
        let shell = ["-c", r#"exec "$0" "$@" <typed"#, ASSISTANT];
        Running::start(self.launch("sh", &[&shell, args].concat())).finish()
    }

    pub fn assistant_on_terminal(&self, args: &[&str]) -> Terminal {
        Terminal::start(self.launch("setsid", &[&["--ctty", ASSISTANT], args].concat()))
    }

    /// The ids of the containers of a skill's `run`, running or not.
    pub fn shard_containers(&self, skill: &str) -> Vec<String> {
        let owner = self.path(format!("workspaces/runs/{skill}/tmp/run"));
        let filter = format!("label=spack-agent.owner={}", owner.display());
        let ids = podman(&["ps", "--all", "--quiet", "--filter", &filter]);
        ids.lines().map(str::to_owned).collect()
    }
}

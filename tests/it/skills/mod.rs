//! `pkg-assistant`: the engine, on the skill that `skill new` writes, and the jets skill.

mod agent;
mod authoring;
mod checks;
mod forms;
mod gpus;
mod jets;
mod keeping;
mod resume;
mod runs;
mod slurm;

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use serde_json::Value;

use crate::lab::{Finished, Lab, Running, wait_until};

const SKILL: &str = "workspaces/skills/toy";
pub const OUTPUT: &str = "workspaces/runs/toy/sums.txt";
pub const SUMS: &str = "0 3.0\n1 15.0\n2 7.0\n3 17.0\n";

/// A new skill, with four events and a configuration.
pub struct Toy {
    lab: Lab,
    backend: &'static str,
}

impl Toy {
    pub fn on(backend: &'static str) -> Self {
        let toy = Self {
            lab: Lab::for_skills(),
            backend,
        };
        toy.assistant(&["skill", "new", "toy"]).exits(0);
        toy.write("in.txt", "0 1 2\n1 4 5 6\n2 7\n3 8 9\n");
        toy.write("config.yaml", "gain: 1.0\nbatch_size: 100  # by hand\n");
        if backend == "host" {
            // This machine's Python may have no YAML reader.
            toy.edit_launcher("import yaml", "import json");
            let reader = "{k: json.loads(v) for k, v in (line.split(': ') for line in file)}";
            toy.edit_launcher("yaml.safe_load(file)", reader);
        }
        toy
    }

    pub fn edit_skill(&self, file: &str, old: &str, new: &str) {
        self.edit(format!("{SKILL}/{file}"), old, new);
    }

    pub fn edit_launcher(&self, old: &str, new: &str) {
        self.edit_skill("scripts/launch.py", old, new);
    }

    /// Gives the launcher Python to run before it writes anything.
    pub fn prelude(&self, code: &str) {
        self.edit_launcher(
            "with open(input_path)",
            &format!("{code}\nwith open(input_path)"),
        );
    }

    /// The shard with event 2 then waits while its directory has a `gate`, if `batch_size` is 100.
    fn add_gate(&self) {
        self.prelude(
            "import os, time
if 2 in wanted and config['batch_size'] == 100:
    open('gate', 'w').close()
    while os.path.exists('gate'):
        time.sleep(0.02)",
        );
    }

    /// Waits until the attempt is at its gate, and gives the file to remove.
    fn gate(&self, running: &Running, attempt: &str) -> PathBuf {
        let gate = self.path(format!("workspaces/runs/toy/tmp/run/{attempt}/work/gate"));
        wait_until("the gate", || {
            assert!(!running.has_said("error:"));
            gate.exists()
        });
        gate
    }

    /// Leaves only the log to say which events are done.
    pub fn drop_extractor(&self) {
        let entry = "completion:\n  helper: scripts/completed.py\n";
        self.edit_skill("skill.yaml", entry, "");
    }

    /// `line` is split as a shell would split it.
    pub fn begin(&self, line: &str) -> Running {
        let words = shlex::split(&format!(
            "{line} --skill toy --json --backend {}",
            self.backend
        ))
        .unwrap();
        self.start_assistant(&words.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn call(&self, line: &str) -> Finished {
        self.begin(line).finish()
    }

    fn run(&self, options: &str) -> Finished {
        self.call(&format!(
            "run --input in.txt --config config.yaml {options}"
        ))
    }

    fn record(&self) -> Value {
        self.json("workspaces/runs/toy/reports/run_record.json")
    }

    /// The output is right, and each shard took this many attempts.
    #[track_caller]
    fn has_summed_in(&self, attempts: &[usize]) {
        assert_eq!(self.attempts(), attempts);
        assert_eq!(self.read(OUTPUT), SUMS);
    }

    pub fn attempts(&self) -> Vec<usize> {
        let record = self.record();
        let shards = record["shards"].as_array().unwrap().iter();
        shards
            .map(|shard| shard["attempts"].as_array().unwrap().len())
            .collect()
    }
}

impl Deref for Toy {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl DerefMut for Toy {
    fn deref_mut(&mut self) -> &mut Lab {
        &mut self.lab
    }
}

impl Drop for Toy {
    fn drop(&mut self) {
        if self.backend == "podman" && std::thread::panicking() {
            let mut remove = std::process::Command::new("podman");
            let _ = remove
                .args(["rm", "--force"])
                .args(self.shard_containers("toy"))
                .output();
        }
    }
}

//! `--executor slurm`, on a real Slurm that each test starts for itself.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::lab::{Lab, SCRATCH, podman, stdout_of, wait_until};

mod campaigns;
mod cells;

pub struct Slurm {
    script: Child,
    config: String,
    /// The nodes' own disk.
    pub node: tempfile::TempDir,
}

impl Slurm {
    /// Starts two nodes with four CPUs each, the first with two made-up GPUs.
    /// `settings` are lines of `slurm.conf`.
    pub fn start(lab: &mut Lab, settings: &[&str]) -> Self {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/local-slurm"))
            .args(settings)
            .args(["sh", "-c", r#"echo "$SLURM_CONF"; cat"#])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let config = lines.next().expect("Slurm starts").unwrap();
        lab.env.insert("SLURM_CONF".into(), config.clone());
        let node = tempfile::tempdir_in(SCRATCH).unwrap();
        let path = node.path().display().to_string();
        lab.env.insert("SPACK_AGENT_NODE_DIR".into(), path);
        Self {
            script,
            config,
            node,
        }
    }

    /// As [`Slurm::start`], with volumes, and so stores, that no node shares with another.
    pub fn with_own_volumes(lab: &mut Lab) -> Self {
        let prefix = "SPACK_AGENT_VOLUME_PREFIX";
        let script = format!("#!/bin/sh\necho export {prefix}=${prefix}$SLURMD_NODENAME-\n");
        lab.write_program("prolog", &script);
        let setting = format!("TaskProlog={}", lab.path("prolog").display());
        Self::start(lab, &[&setting])
    }

    /// Puts `unsteady_slurm.sh` in front of the program's calls, in the lab's directory `slurm`.
    pub fn unsettle(lab: &mut Lab) {
        let script = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/it/stand_in/unsteady_slurm.sh"
        );
        let dir = lab.path("slurm");
        std::fs::create_dir(&dir).unwrap();
        for name in ["sbatch", "scancel", "scontrol", "squeue"] {
            std::os::unix::fs::symlink(script, dir.join(name)).unwrap();
        }
        lab.put_first_on_path(dir);
    }

    pub fn command(&self, line: &str) -> String {
        let words: Vec<_> = line.split(' ').collect();
        let mut command = Command::new(words[0]);
        stdout_of(command.args(&words[1..]).env("SLURM_CONF", &self.config))
    }

    /// Every task that has been submitted, in this format of `squeue`, sorted.
    pub fn tasks(&self, format: &str) -> Vec<String> {
        let listed = self.command(&format!("squeue -h --array --states=all --format={format}"));
        let mut lines: Vec<_> = listed.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    pub fn is_idle(&self) -> bool {
        self.command("squeue -h").is_empty()
    }

    pub fn wait_until_idle(&self) {
        wait_until("the end of the tasks", || self.is_idle());
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.script.wait();
    }
}

/// How many containers belong to something in the lab's directory.
pub fn containers(lab: &Lab) -> usize {
    let owner = r#"--format={{index .Labels "spack-agent.owner"}}"#;
    let owners = podman(&["ps", "--all", "--filter=label=spack-agent.owner", owner]);
    let own = |owner: &&str| owner.starts_with(lab.root().to_str().unwrap());
    owners.lines().filter(own).count()
}

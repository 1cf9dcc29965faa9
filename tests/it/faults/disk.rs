//! A disk that fills up: a small tmpfs on one of the lab's directories.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{PROVE, SHARDS, Traces};
use crate::lab::{Lab, stdout_of};
use crate::skills::{SUMS, Toy};

const HINT: &str = "make room";
const NO_SPACE: &str = "No space left on device";

struct Disk {
    dir: PathBuf,
    /// Runs a command in Podman's namespace, the only place where an ordinary user can mount.
    launcher: Vec<String>,
}

impl Disk {
    /// Mounts a disk of 4 MiB on `dir`, with what that held.
    fn mount(lab: &mut Lab, dir: &str) -> Self {
        if !nix::unistd::geteuid().is_root() {
            lab.launcher = vec!["podman".into(), "unshare".into()];
        }
        let disk = Self {
            dir: lab.path(dir),
            launcher: lab.launcher.clone(),
        };
        fs::create_dir_all(&disk.dir).unwrap();
        disk.shell(r#"cd "$0"; mount -t tmpfs -o size=4m tmpfs "$0"; cp -R . "$0""#);
        disk
    }

    fn fill(&self) {
        self.shell(r#"! head -c 8M /dev/zero >"$0/filling""#);
    }

    fn enlarge(&self) {
        self.shell(r#"mount -o remount,size=64m "$0""#);
    }

    fn read(&self, name: &str) -> String {
        self.shell(&format!(r#"cat "$0/{name}""#))
    }

    fn shell(&self, script: &str) -> String {
        stdout_of(&mut self.command(script))
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("env");
        command.args(&self.launcher).args(["sh", "-ec", script]);
        command.arg(&self.dir);
        command
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = self.command(r#"umount --lazy "$0""#).output();
    }
}

#[test]
fn a_build_that_fills_the_disk_keeps_its_dependencies_and_costs_no_model_call() {
    for (case, message) in [("large", "the disk that holds"), ("loud", ".log")] {
        let mut lab = Lab::replayed(case);
        let traces = Traces::of(&mut lab);
        let disk = Disk::mount(&mut lab, ".spack-agent");
        lab.agent("exit 1");
        let run = lab.exec(&["run", "--quiet"]);
        run.exits(1).says(message).says(HINT);
        assert_eq!(lab.status()["state"], "interrupted");

        disk.enlarge();
        let resumed = lab.exec(&["run", "--resume", "--quiet", "--json"]);
        let resumed = resumed.verified().outcomes(&["passed"]);
        assert_eq!(resumed.last()["built"], json!(["hello@1.0"]));
        traces.are_gone();
    }
}

#[test]
fn what_a_lost_build_installed_before_the_last_boot_is_not_trusted() {
    let mut lab = Lab::replayed("large");
    let _traces = Traces::of(&mut lab);
    let disk = Disk::mount(&mut lab, ".spack-agent");
    lab.exec(&["run", "--quiet"]).exits(1).says(HINT);

    let records = lab.path("cache/spack-agent/records");
    let long_ago = ["-exec", "touch", "--date=@1", "{}", "+"];
    stdout_of(Command::new("find").arg(records).args(long_ago));
    disk.enlarge();
    let built = lab.resume().verified().last()["built"].clone();
    assert!(built.as_array().unwrap().len() > 1, "{built}");
}

#[test]
fn a_rule_that_cannot_write_the_recipe_gets_its_turn_again() {
    let mut lab = Lab::replayed("implicit");
    lab.agent("exit 1");
    lab.set("runner.max_iterations", 1);
    lab.write("source/g.c", "int main(void) { return puts(\"\"); }\n");
    let error = "g.c:1:23: error: implicit declaration of function 'puts' [-Wimplicit-function-declaration]";
    for log in ["install.log", "stage.log"] {
        lab.write(format!("spack/failure-logs/implicit/{log}"), error);
    }
    let (name, recipe) = ("spack_repo/builtin/packages/hello/package.py", lab.recipe());
    let before = lab.read(recipe);
    let disk = Disk::mount(&mut lab, "packages");
    disk.fill();
    lab.run().exits(1).says(NO_SPACE);
    assert_eq!(disk.read(name), before);

    disk.enlarge();
    let resumed = lab.resume().exits(2).outcomes(&["failed"; 2]);
    assert_eq!(resumed.json()["model_calls"], 0);
    assert!(disk.read(name).contains("stdio.h"));
}

#[test]
fn a_proof_that_does_not_fit_is_kept_and_leaves_the_earlier_one_alone() {
    let mut lab = Lab::replayed("pass");
    let traces = Traces::of(&mut lab);
    lab.write("out/p.json", "a proof");
    lab.write("out/p.log", "its log");
    let disk = Disk::mount(&mut lab, "out");
    disk.fill();
    // Room for the log, and not for the proof.
    disk.shell(r#"truncate --size=-4K "$0/filling""#);
    let failed = lab.exec(&[&PROVE[..], &["--out=out/p.json", "--force"]].concat());
    let failed = failed.exits(1).says(NO_SPACE).says(HINT);
    assert_eq!(disk.read("p.json") + &disk.read("p.log"), "a proofits log");

    let (_, kept) = failed.stderr.split_once("is kept as ").unwrap();
    let (kept, _) = kept.split_once(", beside").unwrap();
    assert_ne!(lab.json(kept)["subject"].as_array().unwrap().len(), 0);
    assert!(lab.read(kept.replace(".json", ".log")).contains("hello"));
    traces.are_gone();
}

#[test]
fn a_shard_that_fills_the_disk_costs_no_other_shard() {
    let mut toy = Toy::on("podman");
    let traces = Traces::of(&mut toy);
    toy.prelude("if 2 in wanted: open('large', 'wb').write(bytes(8 << 20))");
    let disk = Disk::mount(&mut toy, "workspaces/runs");
    toy.call(SHARDS).exits(1).says(HINT);

    disk.enlarge();
    let resumed = toy.call(&format!("{SHARDS} --resume"));
    resumed.exits(0).says("shards kept from before: 2");
    assert_eq!(disk.read("toy/sums.txt"), SUMS);
    traces.are_gone();
}

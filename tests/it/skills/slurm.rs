//! Shards as tasks of a real Slurm.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{OUTPUT, SUMS, Toy};
use crate::lab::wait_until;
use crate::slurm::{Slurm, containers};
use crate::stand_in::gpus::Gpus;

const RUN: &str = "run --input in.txt --config config.yaml --executor slurm";

fn gated(backend: &'static str, settings: &[&str]) -> (Toy, Slurm) {
    let mut toy = Toy::on(backend);
    toy.add_gate();
    let slurm = Slurm::start(&mut toy.lab, settings);
    (toy, slurm)
}

#[test]
fn shards_give_what_they_give_here_although_a_task_is_cancelled() {
    let (toy, slurm) = gated("podman", &["MaxArraySize=3"]);
    let running = toy.begin(&format!(
        "{RUN} --shards 4 --memory 100m --account dune --sbatch-arg '--comment a b'"
    ));
    let first = toy.gate(&running, "shard-003/attempt-1");
    fs::write(first.with_file_name("debris"), "").unwrap();
    slurm.command("scancel 1_2");
    wait_until("the second task", || {
        !first.with_file_name("debris").exists() && first.exists()
    });
    fs::remove_file(first).unwrap();

    running
        .finish()
        .exits(0)
        .says("shard 3: its Slurm task was lost: it was cancelled; submitting it again");
    toy.has_summed_in(&[1; 4]);
    toy.call("check").exits(0);
    slurm.wait_until_idle();
    assert_eq!(slurm.tasks("%c/%m/%a/%k"), ["1/356M/dune/a b"; 5]);
    assert_eq!(slurm.tasks("%K"), ["0", "0", "0", "1", "2"]);
    assert_eq!(containers(&toy), 0);
}

#[test]
fn neither_ctrl_c_nor_a_kill_leaves_a_container() {
    let (toy, slurm) = gated("podman", &[]);
    let running = toy.begin(&format!("{RUN} --shards 1"));
    toy.gate(&running, "shard-001/attempt-1");
    assert_eq!(containers(&toy), 1);
    running.stop(Signal::SIGINT).exits(130);
    assert_eq!(
        (slurm.tasks("%T"), containers(&toy)),
        (vec!["CANCELLED".into()], 0)
    );

    let running = toy.begin(&format!("{RUN} --resume --resubmit 0"));
    toy.gate(&running, "shard-001/attempt-2");
    slurm.command("scancel --full --signal=KILL 2");
    let summary = running.finish().exits(2).json();
    assert_eq!(summary["shards"][0]["failure"]["error_class"], "lost");
    wait_until("the container's removal", || containers(&toy) == 0);
}

#[test]
fn an_ordinary_users_command_takes_over_its_tasks_and_submits_only_the_lost_one() {
    let (mut toy, slurm) = gated("host", &[]);
    let user = toy.lab.hand_to_an_ordinary_user();
    let running = toy.begin(&format!("{RUN} --shards 4"));
    let gate = toy.gate(&running, "shard-003/attempt-1");
    running.stop(Signal::SIGKILL);
    slurm.command("scancel 1_2");
    slurm.wait_until_idle();
    fs::remove_file(&gate).unwrap();
    toy.run("").exits(1).says("shards are with Slurm");

    let running = toy.begin(&format!("{RUN} --shards 4 --resubmit 0"));
    wait_until("the new task", || fs::remove_file(&gate).is_ok());
    running
        .finish()
        .exits(0)
        .says("shard 3: its Slurm task was lost");
    assert_eq!(
        (slurm.tasks("%i").len(), toy.read(OUTPUT)),
        (5, SUMS.into())
    );
    let mut places = slurm.tasks("%U/%N");
    places.dedup();
    assert_eq!(places, ["node1", "node2"].map(|it| format!("{user}/{it}")));
}

#[test]
fn a_refused_submission_costs_no_task_that_runs() {
    let (mut toy, _slurm) = gated("host", &[]);
    Slurm::unsettle(&mut toy.lab);
    toy.write("slurm/limit", "1");
    let running = toy.begin(&format!("{RUN} --shards 2"));
    let gate = toy.gate(&running, "shard-002/attempt-1");
    let is_done = |shard: usize| toy.record()["shards"][shard]["attempts"][0]["ending"].is_object();
    wait_until("the first shard", || is_done(0));
    assert!(running.has_said("QOSMaxSubmitJobPerUserLimit; trying again"));
    fs::remove_file(toy.path("slurm/limit")).unwrap();
    running.stop(Signal::SIGKILL);
    toy.write(
        "workspaces/runs/toy/tmp/run/shard-001/attempt-1/work/sums.txt",
        "spoilt",
    );

    let running = toy.begin(&format!("{RUN} --resume --sbatch-arg=--misspelt"));
    wait_until("the refusal", || running.has_said("sbatch failed"));
    fs::remove_file(gate).unwrap();
    running.finish().exits(1).says("error: sbatch failed");
    assert!(is_done(1));
}

/// The directory of a turn at the only unit.
fn turn(toy: &Toy, number: &str) -> PathBuf {
    let mut units = fs::read_dir(toy.path("workspaces/runs/toy/tmp/run/slurm/units")).unwrap();
    units.next().unwrap().unwrap().path().join(number)
}

#[test]
fn a_slow_controller_runs_no_task_twice_and_loses_none() {
    let (mut toy, slurm) = gated("host", &[]);
    Slurm::unsettle(&mut toy.lab);
    for fault in [
        "scontrol.once",
        "sbatch.late",
        "scancel.down",
        "squeue.down",
    ] {
        toy.write(format!("slurm/{fault}"), "");
    }
    // Slurm's shortest time limit is a minute.
    toy.write("slurm/squeue.sed", "s/CANCELLED/TIMEOUT/");
    let running = toy.begin(&format!("{RUN} --shards 1 --resubmit 0"));
    wait_until("the end of the task that was given up", || {
        assert!(!running.has_said("error:"));
        slurm.tasks("%T") == ["FAILED", "RUNNING"]
    });
    toy.gate(&running, "shard-001/attempt-1");
    assert!(!turn(&toy, "1").join("reply.json").exists());

    slurm.command("scancel 2");
    slurm.wait_until_idle();
    assert!(running.has_said("squeue failed") && !running.has_said("shard 1 failed"));
    fs::remove_file(toy.path("slurm/squeue.down")).unwrap();
    let ended = running.finish().exits(2).says("give a longer --time");
    assert_eq!(
        ended.json()["shards"][0]["failure"]["error_class"],
        "timed_out"
    );
}

#[test]
fn a_result_outlasts_a_read_error_and_ctrl_c() {
    let (toy, slurm) = gated("host", &[]);
    let running = toy.begin(&format!("{RUN} --shards 1"));
    let gate = toy.gate(&running, "shard-001/attempt-1");
    let [events, reply, aside] =
        ["events.jsonl", "reply.json", "aside"].map(|name| turn(&toy, "1").join(name));
    // A directory in a file's place cannot be read.
    fs::remove_file(&events).unwrap();
    fs::create_dir(&events).unwrap();
    wait_until("a warning", || running.has_said("events.jsonl: "));

    let pid = Pid::from_raw(running.pid());
    kill(pid, Signal::SIGSTOP).unwrap();
    fs::remove_file(gate).unwrap();
    wait_until("the reply", || fs::rename(&reply, &aside).is_ok());
    fs::create_dir(&reply).unwrap();
    kill(pid, Signal::SIGCONT).unwrap();
    wait_until("a warning", || running.has_said("reply.json: "));
    running.stop(Signal::SIGINT).exits(130);

    fs::remove_dir(&reply).unwrap();
    fs::rename(aside, reply).unwrap();
    let running = toy.begin(&format!("{RUN} --resume --sbatch-arg=--misspelt"));
    running.finish().exits(0);
    assert_eq!((toy.attempts(), slurm.tasks("%i").len()), (vec![1], 1));
    assert_eq!(toy.read(OUTPUT), SUMS);
}

#[test]
fn a_shard_that_no_rule_can_shrink_gets_a_larger_task() {
    let mut toy = Toy::on("podman");
    let slurm = Slurm::start(&mut toy.lab, &[]);
    toy.prelude("ballast = b'x' * (170 * 2**20)");
    toy.edit("config.yaml", "100", "1");
    toy.call(RUN)
        .exits(0)
        .says("retrying shard 1 with more memory");
    assert_eq!(slurm.tasks("%m"), ["410M", "624M"]);
}

#[test]
fn an_input_that_changed_while_the_submitter_was_away_spoils_no_output() {
    let (toy, slurm) = gated("host", &[]);
    let running = toy.begin(&format!("{RUN} --shards 1"));
    let gate = toy.gate(&running, "shard-001/attempt-1");
    running.stop(Signal::SIGKILL);
    toy.edit("in.txt", "8 9", "9 9");
    fs::remove_file(&gate).unwrap();
    slurm.wait_until_idle();
    toy.edit("in.txt", "9 9", "8 9");

    let running = toy.begin(&format!("{RUN} --resume"));
    wait_until("a new task", || {
        fs::remove_file(&gate).is_ok() || toy.path(OUTPUT).exists()
    });
    running.finish().exits(0);
    assert_eq!(toy.read(OUTPUT), SUMS);
}

#[test]
fn a_node_with_its_own_storage_and_no_runtime_directory_loads_the_image_and_uses_its_gpu() {
    let gpus = Gpus::new();
    gpus.install(&[("0", 0), ("1", 1)]);
    let mut toy = super::gpus::toy_with(&gpus, "podman");
    let slurm = Slurm::start(&mut toy.lab, &[]);
    let storage = NodeStorage::new();
    toy.prelude("import os");
    toy.edit_launcher("total * config[\"gain\"]", "*os.listdir('/gpu')");
    toy.call(&format!("{RUN} --gpus 1"))
        .exits(1)
        .says("Slurm chooses the GPUs");

    // What Podman 5 leaves in a runtime directory that outlasts a reboot.
    let own = slurm
        .node
        .path()
        .join(format!("spack-agent-{}", nix::unistd::getuid()));
    let outdated = own.join("run/libpod/tmp/alive");
    toy.write(&outdated, "the id of an earlier boot");

    // The first task to ask gets the second GPU.
    slurm.command("sbatch --gres=gpu:1 --output=/dev/null --wrap=sleep${IFS}3600");
    wait_until("the first GPU's job", || slurm.tasks("%T") == ["RUNNING"]);
    let config = storage.0.path().join("storage.conf").display().to_string();
    let export =
        format!("--export=ALL,CONTAINERS_STORAGE_CONF={config},XDG_RUNTIME_DIR=/run/user/none");
    let run = toy
        .call(&format!(
            "{RUN} --shards 2 --gpus all --sbatch-arg {export}"
        ))
        .exits(0);
    assert_eq!(toy.read(OUTPUT), "0 1\n1 1\n2 1\n3 1\n");
    let attempt = &toy.record()["shards"][0]["attempts"][0];
    assert_eq!(
        json!([attempt["device"], attempt["gpu"]]),
        json!(["gpu", "GPU-standin-1"]),
        "{}",
        run.stderr
    );
    let images = storage
        .podman()
        .args(["images", "--quiet", "--no-trunc"])
        .output()
        .unwrap();
    let image = attempt["image"].as_str().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&images.stdout).trim(),
        format!("sha256:{image}")
    );
    assert!(own.join("run").is_dir());
    assert!(!fs::read_to_string(outdated).is_ok_and(|it| it.contains("earlier")));
}

/// An empty storage for Podman, as a node has that has never run a task.
struct NodeStorage(tempfile::TempDir);

impl NodeStorage {
    fn new() -> Self {
        // Podman wants a short path.
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let at = dir.path().display();
        let config = format!(
            "[storage]\ndriver = 'overlay'\ngraphroot = '{at}/images'\nrunroot = '{at}/run'\n"
        );
        fs::write(dir.path().join("storage.conf"), config).unwrap();
        Self(dir)
    }

    fn podman(&self) -> std::process::Command {
        let mut command = std::process::Command::new("podman");
        command.env(
            "CONTAINERS_STORAGE_CONF",
            self.0.path().join("storage.conf"),
        );
        command
    }
}

impl Drop for NodeStorage {
    fn drop(&mut self) {
        // Podman leaves its layers' directory mounted.
        let layers = self.0.path().join("images/overlay");
        let _ = std::process::Command::new("umount").arg(layers).output();
    }
}

#[test]
fn odd_paths_work_on_the_host_and_in_a_task_unless_a_search_path_would_split_them() {
    let mut toy = Toy::on("host");
    toy.lab.take_odd_name();
    toy.lab.point("XDG_CACHE_HOME", "cache");
    let _slurm = Slurm::start(&mut toy.lab, &[]);
    toy.call(&format!("{RUN} --memory 100m")).exits(0);
    assert_eq!(toy.read(OUTPUT), SUMS);

    let variable = "env: {PYTHONPATH: '{{ skill }}/scripts'}\nsample:";
    toy.edit_skill("skill.yaml", "sample:", variable);
    let refused = toy.run("").exits(1);
    refused.says("the skill puts it on PYTHONPATH, where no name can have a colon");
}

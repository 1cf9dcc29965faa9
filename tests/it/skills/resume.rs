//! A run that was killed goes on where it was, and only with what it began with.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use nix::sys::signal::Signal;

use super::{OUTPUT, Toy};
use crate::lab::{Running, wait_until};

const GATE: &str = "workspaces/runs/toy/tmp/run/shard-003/attempt-1/work/gate";
const HOST_RESUME: &str =
    "run --resume --skill toy --input in.txt --config config.yaml --backend host";

/// A run whose third shard of four waits, in its first attempt, until `GATE` is removed.
fn stalled(toy: &Toy) -> Running {
    toy.add_gate();
    let running = toy.begin("run --input in.txt --config config.yaml --shards 4 --cpus 1");
    toy.gate(&running, "shard-003/attempt-1");
    running
}

#[test]
fn after_sigkill_a_resume_repeats_no_shard_and_gives_the_same_output() {
    let toy = Toy::on("podman");
    let running = stalled(&toy);
    toy.run("").exits(1).says("another `run` is at work");
    running.stop(Signal::SIGKILL);
    assert!(!toy.path(OUTPUT).exists());
    fs::remove_file(toy.path(GATE)).unwrap();
    toy.assistant(&HOST_RESUME.split(' ').collect::<Vec<_>>())
        .exits(1)
        .says(r#"the backend was "podman", and is "host""#);
    toy.run("").exits(0).says("adopting the job of shard 3");
    toy.has_summed_in(&[1; 4]);
    toy.call("check").exits(0);
    assert!(toy.shard_containers("toy").is_empty());
}

#[test]
fn a_run_of_many_shards_is_resumed_from_its_journal() {
    const JOURNAL: &str = "workspaces/runs/toy/reports/run_record.journal.jsonl";
    let toy = Toy::on("host");
    let lines = |end: &str| {
        (0..33)
            .map(|id| format!("{id} 1{end}\n"))
            .collect::<Vec<_>>()
    };
    toy.write("in.txt", &lines("").concat());
    toy.drop_extractor();
    toy.add_gate();
    let running = toy.begin("run --input in.txt --config config.yaml --shards 33 --cpus 1");
    toy.gate(&running, "shard-003/attempt-1");
    running.stop(Signal::SIGKILL);
    assert_eq!(toy.attempts()[..3], [1, 0, 0]);
    toy.write(JOURNAL, &(toy.read(JOURNAL) + r#"{"journal":"#));

    fs::remove_file(toy.path(GATE)).unwrap();
    let resumed = toy.run("").exits(0).says("shards kept from before: 2");
    resumed.says("adopting the job of shard 3");
    assert_eq!(toy.attempts(), [1; 33]);
    assert_eq!(toy.read(OUTPUT), lines(".0").concat());
    assert!(!toy.path(JOURNAL).exists());
}

#[test]
fn a_resume_takes_new_tuning_but_no_new_input_physics_or_seed() {
    let toy = Toy::on("host");
    toy.run("--resume").exits(1).says("no run to resume");
    stalled(&toy).stop(Signal::SIGINT).exits(130);
    for (file, old, new, complaint) in [
        ("in.txt", "8 9", "9 8", "in.txt has changed"),
        ("config.yaml", "1.0", "2.0", "`gain` was 1.0, and is 2.0"),
        (
            "workspaces/skills/toy/scripts/launch.py",
            "total *",
            "total /",
            "the skill has changed",
        ),
    ] {
        toy.edit(file, old, new);
        toy.run("--resume").exits(1).says(complaint);
        toy.edit(file, new, old);
    }
    toy.run("--resume --seed 1").exits(1).says("the seed was 0");

    toy.write(
        "workspaces/runs/toy/tmp/run/shard-001/attempt-1/work/sums.txt",
        "spoilt",
    );
    toy.edit("config.yaml", "100", "10");
    for _ in 0..2 {
        toy.run("--resume").exits(0);
        toy.has_summed_in(&[2, 1, 2, 1]);
    }
}

#[test]
fn the_same_command_goes_on_and_only_fresh_discards_a_run() {
    let toy = Toy::on("host");
    let stopped = stalled(&toy).stop(Signal::SIGINT).exits(130);
    stopped.says("2 of 4 shards have finished, and are kept; to go on, give the same command");
    let before = toy.record();
    toy.write("b.txt", "0 1\n");
    let other = "run --input b.txt --config config.yaml --output b.out";
    for refused in [toy.call(other), toy.run("--seed 1")] {
        refused.exits(1).says("cannot continue").says("--fresh");
    }
    assert_eq!(toy.record(), before);

    let running = toy.begin("run --input in.txt --config config.yaml --shards 4 --cpus 1");
    fs::remove_file(toy.gate(&running, "shard-003/attempt-2")).unwrap();
    running.finish().exits(0).says("kept from before: 2");
    toy.has_summed_in(&[1, 1, 2, 1]);

    toy.prelude("wanted -= {2, 3}");
    toy.edit("config.yaml", "100", "10");
    toy.run("--shards 2").exits(2);
    toy.call(other).exits(1);
    toy.call(&format!("{other} --fresh")).exits(0);
    toy.write("workspaces/runs/toy/reports/run_record.json", "{");
    toy.call(other).exits(1).says("--fresh discards it");
    toy.call(&format!("{other} --fresh")).exits(0);
}

#[test]
fn an_edit_is_noticed_although_it_is_undone_before_a_shard_ends() {
    let toy = Toy::on("host");
    let running = stalled(&toy);
    toy.edit("in.txt", "2 7", "2 8");
    wait_until("the warning", || running.has_said("in.txt changed while"));
    toy.edit("in.txt", "2 8", "2 7");
    fs::remove_file(toy.path(GATE)).unwrap();
    running.finish().exits(1);
    assert!(!toy.path(OUTPUT).exists());
}

#[test]
fn a_resume_counts_the_memory_that_its_orphans_held() {
    let mut toy = Toy::on("host");
    stalled(&toy).stop(Signal::SIGKILL);
    // The program gets a view of its own, in which this file says how much memory is free.
    let mount = r#"mount --bind meminfo /proc/meminfo && exec "$@""#;
    let launcher = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        "sh",
    ];
    toy.lab.launcher = launcher.map(str::to_owned).into();
    toy.write("meminfo", "MemTotal: 1048576 kB\nMemAvailable: 1024 kB\n");

    let running = toy.begin("run --input in.txt --config config.yaml --resume");
    wait_until("the adoption", || {
        running.has_said("adopting") || running.has_said("error:")
    });
    toy.edit("meminfo", "1024 kB", "2048 kB");
    fs::remove_file(toy.path(GATE)).unwrap();
    let resumed = running.finish().exits(0).says("the limit is 2 MiB");
    assert!(!resumed.stderr.contains("the limit is 1 MiB"));
}

#[test]
fn a_touch_or_a_chmod_during_a_run_costs_nothing() {
    let toy = Toy::on("host");
    let running = stalled(&toy);
    let input = File::open(toy.path("in.txt")).unwrap();
    input.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    input
        .set_permissions(Permissions::from_mode(0o755))
        .unwrap();
    fs::remove_file(toy.path(GATE)).unwrap();
    running.finish().exits(0).says("in.txt was touched");
    toy.has_summed_in(&[1; 4]);
}

#[test]
fn an_edit_during_a_run_costs_only_the_shards_that_may_have_seen_it() {
    const SOURCE: &str = "workspaces/packages/toy/physics.py";
    for (file, old, new) in [("in.txt", "8 9", "9 9"), (SOURCE, "g = 1", "g = 2")] {
        let toy = Toy::on("host");
        toy.edit_skill("skill.yaml", "# upstream:", "upstream:");
        toy.write(SOURCE, "g = 1");
        let running = stalled(&toy);
        toy.edit(file, old, new);
        fs::remove_file(toy.path(GATE)).unwrap();
        let complaint = format!("{file} changed while shards were running");
        running.finish().exits(1).says(&complaint);
        toy.call("check").exits(2);
        toy.run("--resume").exits(1).says("has changed");

        toy.edit(file, new, old);
        toy.edit("config.yaml", "100", "10");
        toy.run("--resume").exits(0);
        toy.has_summed_in(&[1, 1, 2, 1]);
    }
}

#[test]
fn a_number_with_many_digits_is_no_change_of_physics() {
    let toy = Toy::on("host");
    toy.edit("config.yaml", "1.0", "1.602176634e-30");
    toy.run("").exits(0);
    toy.run("--resume").exits(0);
}

//! A run's state is the latest command's, and "complete" only while `check` would say so.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Dashboard;
use crate::lab::wait_until;
use crate::skills::{OUTPUT, SUMS, Toy};

const RUN: &str = "run --input in.txt --config config.yaml --shards 2";

/// The state, and how many events are shown as done.
fn progress(run: &Value) -> (&str, u64) {
    let shards = run["shards"].as_array().unwrap().iter();
    let done = shards.map(|shard| shard["completed"].as_u64().unwrap());
    (run["state"].as_str().unwrap(), done.sum())
}

#[test]
fn neither_an_earlier_record_nor_a_lost_output_is_shown_as_complete() {
    let toy = Toy::on("host");
    let dashboard = Dashboard::of(toy.start_assistant(&Dashboard::ARGS));
    let look = || dashboard.get("runs/toy");
    toy.call(RUN).exits(0);
    assert_eq!(progress(&look()), ("complete", 4));
    toy.write(OUTPUT, &SUMS.replace('3', "4"));
    assert_eq!(progress(&look()), ("incomplete", 0));
    toy.write(OUTPUT, SUMS);
    assert_eq!(progress(&look()), ("complete", 4));
    fs::remove_file(toy.path(OUTPUT)).unwrap();
    assert_eq!(progress(&look()), ("incomplete", 0));

    toy.call(RUN).exits(0);
    toy.write("bad.txt", "x\n");
    toy.call(&RUN.replace("in.txt", "bad.txt")).exits(1);
    let refused = look();
    assert_eq!(progress(&refused), ("refused", 0));
    assert!(refused["cause"].to_string().contains("whole numbers"));
    assert_eq!(refused["input"], json!(toy.path("bad.txt")));
    assert_eq!(refused["earlier"]["state"], "complete");

    let stall = "import time\nopen('here', 'w')\ntime.sleep(600)\nevents, errors =";
    toy.edit_skill("scripts/probe.py", "events, errors =", stall);
    let running = toy.begin(RUN);
    let here = toy.path("workspaces/runs/toy/tmp/run/probe/work/here");
    wait_until("the probe", || here.exists());
    assert_eq!(progress(&look()), ("running", 0));
    let stopped = running.stop(Signal::SIGINT).exits(130);
    stopped.says("hint: to go on, give the same command again");
    assert_eq!(progress(&look()), ("interrupted", 0));
    toy.edit_skill("scripts/probe.py", stall, "events, errors =");

    toy.drop_extractor();
    toy.call(RUN).exits(0);
    assert_eq!(progress(&look()), ("unconfirmed", 4));
    toy.edit_skill("scripts/merge.py", "[\"parts\"]", "[\"parts\"][:-1]");
    toy.call(RUN).exits(2);
    assert_eq!(progress(&look()), ("failed", 2));
}

#[test]
fn a_run_is_held_against_the_plan_and_a_resumed_shard_is_no_retry() {
    let toy = Toy::on("host");
    let dashboard = Dashboard::of(toy.start_assistant(&Dashboard::ARGS));
    let look = || dashboard.get("runs/toy");
    toy.prelude(
        "import os, time\nif 'attempt-1' in output_path: print('stalled'); time.sleep(600)",
    );
    let layout = "--input in.txt --cpus 1 --memory 1g --shards";
    toy.call(&format!("plan {layout} 1")).exits(0);
    let running = toy.begin(&format!("run {layout} 1"));
    wait_until("the shard", || look()["shards"][0]["state"] == "running");
    running.stop(Signal::SIGINT).exits(130);
    toy.call(&format!("run --resume {layout} 1")).exits(0);
    let run = look();
    assert_eq!(toy.attempts(), [2]);
    let shard = &run["shards"][0];
    assert_eq!([&shard["retries"], &shard["resumes"]], [0, 1]);
    assert_eq!(run["departures"], json!([]));

    toy.call(&format!("plan {layout} 2")).exits(0);
    assert_eq!(look()["departures"], json!(["2 shards"]));
}
